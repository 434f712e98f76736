"""Whether a package imports. Each verdict is held against the real import."""

import shutil
import subprocess
import sys

import pytest

from cuspect.env.saved.reading import parse_report
from cuspect.env.views.report_view import env_view
from cuspect.output.markdown import to_markdown
from cuspect.output.text import to_text
from tests.env.extensions import (
    ERROR,
    NEW_STRING,
    OLD_STRING,
    module,
    row,
    small_torch,
    source,
    with_versions,
)
from tests.env.libraries import library
from tests.env.machines import finding, problems
from tests.support import REPOSITORY, run


def judged(machine, statement="import torch, fast", **variables):
    report = machine.report(**variables)
    assert row(report, "fast").imports == ("no" if machine.really(statement, **variables)[1] else "yes")
    return report


def fast(machine, requires=("torch",), **options):
    files = [module(machine, "fast/_C", **options), source(machine, "fast/__init__.py", "from . import _C")]
    machine.package("fast", "1.0", files, requires)
    return files[0]


@pytest.mark.parametrize(
    ("symbol", "reason", "shown"),
    [
        (
            ERROR + OLD_STRING,
            "built for the other C++ ABI",
            "c10::Error::Error(c10::SourceLocation, std::string)",
        ),
        ("_ZN3c104cuda9SetDeviceEi", "built for another torch", "c10::cuda::SetDevice(int)"),
        ("_ZN2at3sumEN3c108optionalIiEE", "built for an older torch", "at::sum(c10::optional<int>)"),
        ("aoti_torch_abi_version", "built for a newer torch", "aoti_torch_abi_version"),
        ("PyFuture_Function", "built for another Python", "PyFuture_Function"),
        ("forgotten_kernel", "a symbol is missing", "forgotten_kernel"),
    ],
)
def test_a_missing_symbol_has_its_cause(machine, symbol, reason, shown):
    small_torch(machine)
    fast(machine, needs=["libc10.so"], uses=[symbol])
    report = judged(machine)
    assert (row(report, "fast").reason, problems(report)) == (reason, {"missing-symbol": "error"})
    assert shown in finding(report, "missing-symbol").message
    assert "fast/_C" in finding(report, "missing-symbol").message


def test_a_broken_pin_alone_is_no_failure(machine):
    small_torch(machine)
    fast(machine, ["torch==2.1.0"], needs=["libc10.so"], uses=[ERROR + NEW_STRING])
    assert "error" not in problems(judged(machine)).values()


@pytest.mark.parametrize(
    ("cuda", "needs", "reason"),
    [
        (None, "libc10_cuda.so", "built for a CUDA torch"),
        ("13.0", "libcudart.so.11.0", "built for CUDA 11"),
        ("13.0", "libtorch_hip.so", "built for AMD's ROCm"),
        ("13.0", "libavutil.so.1", "FFmpeg is not found"),
    ],
)
def test_a_missing_library_has_its_cause(machine, cuda, needs, reason):
    small_torch(machine, cuda=cuda)
    fast(machine, needs=["libc10.so", needs])
    assert row(judged(machine), "fast").reason == reason


def test_without_its_framework(machine):
    fast(machine, ["torch>=2.4"], needs=["libc10.so"])
    assert finding(judged(machine, "import fast"), "missing-library").fix.endswith("install 'torch>=2.4'")


def test_a_newer_glibc(machine):
    small_torch(machine)
    libc = with_versions(machine.directory / "libc.so.6", "GLIBC_2.99", defines=["future"])
    fast(machine, needs=["libc10.so", libc], uses=["future"])
    report = judged(machine)
    assert row(report, "fast").reason == "built for a newer glibc"
    assert "GLIBC_2.99, and the system has glibc 2." in finding(report, "missing-version").message


def test_an_older_libstdcxx_wins_and_the_fix_works(machine):
    small_torch(machine)
    old = with_versions(machine.directory / "old/libstdc++.so.6", "GLIBCXX_3.4.9", "GLIBCXX_3.4.10")
    wait = "_ZNSt6thread4joinEv"
    new = with_versions(machine.directory / "new/libstdc++.so.6", "GLIBCXX_3.4.11", defines=[wait])
    fast(machine, needs=["libc10.so", new], uses=[wait])
    path = f"{old.parent}:{new.parent}"
    fault = finding(judged(machine, LD_LIBRARY_PATH=path), "missing-version")
    assert all(part in fault.message for part in (str(old), "ends at GLIBCXX_3.4.10", f"{new} has it"))
    assert fault.steps[0].command == f"export LD_LIBRARY_PATH={new.parent}" and fault.steps[0].tried
    assert problems(judged(machine, LD_LIBRARY_PATH=new.parent)) == {}


def test_another_python_unless_there_is_a_build_for_this_one(machine):
    small_torch(machine)
    other = fast(machine, needs=["libc10.so"], suffix=".cpython-39-x86_64-linux-gnu.so")
    assert row(judged(machine), "fast").reason == "built for Python 3.9"
    machine.package("fast", "1.0", [other, module(machine, "fast/_C", needs=["libc10.so"])])
    assert problems(judged(machine)) == {}


@pytest.mark.parametrize(
    ("damage", "reason"),
    [
        (lambda data: data[:18] + b"\xb7" + data[19:], "built for aarch64"),
        (lambda data: data[:40], "a binary is damaged"),
    ],
)
def test_a_file_that_cannot_be_mapped(machine, damage, reason):
    small_torch(machine)
    path = fast(machine, needs=["libc10.so"])
    data = damage(path.read_bytes())
    path.unlink()
    path.write_bytes(data)
    assert row(judged(machine), "fast").reason == reason


def test_plug_ins_and_alternative_builds_stay_quiet(machine):
    small_torch(machine)
    files = [
        module(machine, "fast/_C", needs=["libc10.so"]),
        module(machine, "fast/ops_cu11", needs=["libcudart.so.11.0"]),
        module(machine, "fast/ops_cu13", needs=["libcudart.so.13"]),
        library(machine.site / "fast/lib/libfast_sox.so", needs=["libc10.so", "libsox.so.99"]),
        library(machine.site / "fast/addon_torch21.so", needs=["libc10.so"], uses=[ERROR + OLD_STRING]),
        source(machine, "fast/__init__.py", "from . import _C\ntry:\n from . import ops_cu11\nexcept: pass"),
    ]
    machine.package("fast", "1.0", files)
    assert [one.code for one in judged(machine).findings] == ["no-gpu"]


@pytest.mark.parametrize(
    "line", ["from .inner import ops", "from fast.inner.ops import *", "import fast.inner.ops", ""]
)
def test_any_module_that_the_import_reaches_counts(machine, line):
    small_torch(machine)
    files = [module(machine, f"fast/{name}", needs=["libc10.so"]) for name in ("one", "two")]
    files += [
        module(machine, "fast/inner/ops", needs=["libgone.so.1"]),
        source(machine, "fast/inner/__init__.py"),
    ]
    files += [source(machine, "fast/__init__.py", "from . import api"), source(machine, "fast/api.py", line)]
    machine.package("fast", "1.0", files)
    judged(machine)


@pytest.mark.parametrize("preloads", [True, False])
def test_a_sibling_counts_only_if_the_package_opens_it(machine, preloads):
    small_torch(machine)
    core = library(machine.site / "fast/lib/libcore.so", needs=["libc10.so"])
    first = "import ctypes; ctypes.CDLL(__path__[0] + '/lib/libcore.so')\n" * preloads
    files = [
        core,
        module(machine, "fast/_C", needs=[core]),
        source(machine, "fast/__init__.py", first + "from . import _C"),
    ]
    machine.package("fast", "1.0", files)
    assert row(judged(machine), "fast").imports == ("yes" if preloads else "no")


@pytest.mark.parametrize(
    ("numpy", "core", "imports"), [("2.1", "", "no"), ("1.26", "", "yes"), ("2.1", "numpy._core", "yes")]
)
@pytest.mark.parametrize("requires", [["numpy"], []])
def test_a_module_for_numpy_1(machine, numpy, core, imports, requires):
    small_torch(machine)
    machine.package("numpy", numpy)
    names = f'const char *old = "numpy.core._multiarray_umath", *new = "{core}";'
    fast(
        machine,
        requires,
        needs=["libc10.so"],
        uses=["PyCapsule_GetPointer", "PyImport_ImportModule"],
        source=names,
    )
    assert row(machine.report(), "fast").imports == imports


def test_a_broken_torch_is_told_once(machine):
    small_torch(machine)
    fast(machine, needs=["libc10.so"])
    library(machine.site / "torch/lib/libc10.so", needs=["libgomp.so.99"])
    report = judged(machine)
    assert row(report, "fast").reason == "torch does not import"
    assert "libgomp.so.99" in finding(report, "missing-library").message


@pytest.mark.parametrize("how", ["editable", "egg"])
def test_a_package_without_a_list_of_files(machine, how):
    small_torch(machine)
    fast(machine, needs=["libc10.so"], uses=[ERROR + OLD_STRING])
    home = machine.directory / "fast-1.0.egg"
    home.mkdir()
    shutil.move(machine.site / "fast", home)
    source(machine, "fast.pth", f"{home}\n")
    record = machine.package("fast", "1.0")
    if how == "egg":
        shutil.move(record, home / "EGG-INFO")
    else:
        machine.write(
            record / "direct_url.json", f'{{"dir_info": {{"editable": true}}, "url": "file://{home}"}}'
        )
    fix = finding(judged(machine), "missing-symbol").fix
    assert "--no-build-isolation" in fix and ("install setuptools" in fix) == (how != "egg")
    source(machine, "setuptools/__init__.py")
    assert "setuptools" not in finding(judged(machine), "missing-symbol").fix


def test_load_imports_each_apart_and_explains_the_same_way(machine):
    small_torch(machine)
    fast(machine, needs=["libc10.so"])
    for name, code in (
        ("crash", "import os; os.abort()"),
        ("late", "import ctypes; ctypes.CDLL(__path__[0] + '/x.bin')"),
    ):
        files = [
            module(machine, f"{name}/_C", needs=["libc10.so"]),
            source(machine, f"{name}/__init__.py", code),
        ]
        machine.package(name, "1.0", files)
    library(machine.site / "late/x.so", needs=["libc10.so"], uses=[ERROR + OLD_STRING]).rename(
        machine.site / "late/x.bin"
    )
    report = machine.report(load_seconds=60)
    assert {one.package: one.imports for one in report.readiness} == {
        "torch": "yes",
        "fast": "yes",
        "crash": "no",
        "late": "no",
    }
    assert row(report, "late").reason == "built for the other C++ ABI"
    assert "crashed" in finding(report, "import-failed").message


def test_the_single_file_needs_no_demangler(machine):
    small_torch(machine)
    fast(machine, needs=["libc10.so"], uses=["_ZN3c104cuda9SetDeviceEi"])
    single = machine.directory / "env.pyz"
    run(sys.executable, REPOSITORY / "scripts/build_single_file.py", single)
    done = subprocess.run(
        [machine.python, single, "--python", machine.python], capture_output=True, text=True
    )
    assert done.returncode == 1 and "needs c10::cuda::SetDevice, which torch 2.7.0 lacks" in done.stdout


def test_an_executable_stack_on_a_new_glibc(machine, monkeypatch):
    small_torch(machine)
    fast(machine, needs=["libc10.so"], options=["-Wl,-z,execstack"])
    judged(machine)
    monkeypatch.setattr("cuspect.loader.process.FIRST_TO_REFUSE_EXECUTABLE_STACKS", (2, 0))
    assert "--clear-execstack" in finding(machine.report(), "executable-stack").fix


def test_what_was_not_examined_is_no_pass(machine):
    small_torch(machine)
    machine.install_driver()
    healthy = f"No problems found in 1 package of {machine.prefix}."
    assert to_text(env_view(machine.report())).splitlines()[1] == healthy
    rocket = module(machine, "rocket", needs=["libcuda.so.1"], uses=["dlopen"])
    machine.package("rocket", "0.3", [rocket])
    assert to_text(env_view(machine.report())).splitlines()[1].endswith("Not examined: rocket.")
    source(machine, "torch/__init__.py", "import time; time.sleep(100)")
    assert row(machine.report(load_seconds=1), "torch").imports == "unknown"


@pytest.mark.parametrize("width", [None, 60, 33])
def test_the_table_is_read_back(machine, width):
    small_torch(machine)
    fast(machine, needs=["libc10.so"], uses=[ERROR + OLD_STRING])
    machine.package(
        "fast-rocket", "0.3+cu130", [module(machine, "rocket", needs=["libcuda.so.1"], uses=["dlopen"])]
    )
    report = machine.report()
    for text in (to_text(env_view(report), width), to_markdown(env_view(report))):
        pasted = parse_report(text)
        assert pasted.readiness == tuple(one._replace(subject=None) for one in report.readiness)
        assert (pasted.host.libc, pasted.host.machine, pasted.torch.cxx11_abi) == (
            report.host.libc,
            report.host.machine,
            True,
        )
        broken = "\n".join(line[n : n + 29] for line in text.splitlines() for n in range(0, len(line), 29))
        assert [one[:4] for one in parse_report(broken).readiness] == [one[:4] for one in report.readiness]
