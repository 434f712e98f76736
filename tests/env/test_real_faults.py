"""Faults of real environments, each as a small stand-in beside a near case that must stay as it is."""

import json
import shlex

import pytest

from cuspect.env.fixes.wording import worded
from cuspect.env.model.assumed import assume
from cuspect.env.model.steps import Install
from cuspect.env.views.report_view import env_view
from cuspect.output.text import to_text
from tests.env.extensions import module, row, small_torch, source, with_versions
from tests.env.libraries import library
from tests.env.machines import finding, problems
from tests.support import cuspect

OTHER_PYTHON = ".cpython-38-x86_64-linux-gnu.so"


def package(machine, name, start="from . import _C", requires=(), files=(), needs=(), **options):
    binary = module(machine, f"{name}/_C", needs=["libcuda.so.1", *needs], **options)
    files = [binary, source(machine, f"{name}/__init__.py", start), *files]
    return machine.package(name, "1.0", files, requires)


def test_conda_is_told_to_keep_what_uses_cuda(machine):
    for name in ("pycuda-2025.1-py312_1", "pytorch-2.9.1-cuda129_1", "libcurand-10.3-h_0", "libmagma-2-h_0"):
        record = {"depends": ["cuda-version >=12"], "files": []}
        machine.write(machine.prefix / f"conda-meta/{name}.json", json.dumps(record))
    report = machine.report()

    def specs(*wanted):
        [step] = worded(report, (Install(wanted, manager="conda"),))
        return shlex.split(step.command.partition("conda-forge")[2])

    assert specs("cuda-version=12.2") == ["cuda-version=12.2", "pycuda", "pytorch=*=*cuda*"]
    assert specs("pytorch=2.8") == ["pytorch=2.8", "pycuda"]


@pytest.mark.parametrize("start", ["from . import _C", "import _stray"])
def test_a_module_for_another_python_matters_only_if_it_is_imported(gpu, start):
    package(gpu, "fast", start, files=[module(gpu, "_stray", OTHER_PYTHON)])
    report, fails = gpu.report(), bool(gpu.really("import fast")[1])
    assert fails == ("_stray" in start) == (row(report, "fast").imports == "no")
    assert ("_stray" in report.row("fast").modules) == fails
    assert not fails or "it needs a build for Python 3." in finding(report, "wrong-platform").fix


def test_a_requirement_for_another_system_is_not_absent(gpu):
    requires = ['colorama; sys_platform == "win32"', 'old; python_version < "3"', 'new; python_version > "3"']
    package(gpu, "fast", requires=requires, needs=["libgone.so.1"])
    assert gpu.report().row("fast").absent == ("new",)


@pytest.mark.parametrize("name", ["libgomp-0a1b2c3d.so.1", "libcudart-0a1b2c3d.so.12"])
def test_bundled_libraries_that_are_gone_are_installed_again(gpu, name):
    small_torch(gpu)
    bundled = library(gpu.site / "fast.libs" / name)
    package(gpu, "fast", files=[bundled], needs=[name], rpath="$ORIGIN/../fast.libs")
    bundled.unlink()
    report = gpu.report()
    assert row(report, "fast").imports == "no"
    assert all("--force-reinstall --no-deps fast==1.0" in one.fix for one in report.findings)


@pytest.mark.parametrize(
    ("pin", "fix"), [("", "'nvidia-nvjitlink>13.1.80,<14'"), ("==13.4.1", "torch==2.14.1")]
)
def test_a_wheel_that_is_too_old_for_another(gpu, pin, fix):
    gpu.install_torch().uninstall("nvidia-nvjitlink")
    old = library(gpu.wheel_directory() / "libnvJitLink.so.13", options=["-Wl,--default-symver"])
    gpu.package("nvidia-nvjitlink", "13.1.80", [old])
    metadata = next(gpu.site.glob("torch-*/METADATA"))
    metadata.write_text(f"Requires-Dist: nvidia-nvjitlink{pin}\n{metadata.read_text()}")
    assert fix in finding(gpu.report(), "missing-symbol").fix


def test_a_supplier_other_than_torch_moves_to_its_pin(gpu):
    gpu.package("base", "2.0", [library(gpu.site / "base/libbase.so")])
    options = {"needs": ["libbase.so"], "uses": ["base_start"], "rpath": "$ORIGIN/../base"}
    package(gpu, "fast", requires=["base==1.*"], **options)
    assert finding(gpu.report(), "missing-symbol").fix.endswith("install 'base==1.*'")


@pytest.mark.parametrize(
    ("needs", "words"),
    [
        (["libcudnn.so", "libcublas.so"], "install cuDNN for CUDA 13 and the toolkit of CUDA 13, and put"),
        (["libcudss.so.99"], "install NVIDIA's wheel or conda package that holds libcudss.so.99"),
    ],
)
def test_words_for_libraries_that_no_known_wheel_holds(gpu, needs, words):
    package(gpu, "fast", needs=needs)
    report = gpu.report()
    assert problems(report) == {"missing-library": "error"} and words in report.findings[0].fix


@pytest.mark.parametrize(
    ("gone", "severity"),
    [("*.py", "error"), ("__init__.py", "error"), ("*.so", "error"), ("b.py", "warning")],
)
def test_a_package_whose_files_are_gone(gpu, gone, severity):
    files = [source(gpu, "cuda_fast/b.py", "pass"), source(gpu, "cuda_fast/empty.py")]
    package(gpu, "cuda_fast", files=files)
    files[1].unlink()
    assert problems(gpu.report()) == {}
    for path in (gpu.site / "cuda_fast").glob(gone):
        path.unlink()
    report = gpu.report()
    assert problems(report) == {"missing-files": severity}
    assert row(report, "cuda-fast").imports == ("no" if severity == "error" else "yes")


@pytest.mark.parametrize("start", ["try:\n    import holder\nexcept ImportError:\n    pass\n", ""])
def test_a_library_that_an_imported_package_loads(gpu, start):
    held = library(gpu.site / "holder/libheld.so.1")
    loader = source(gpu, "holder/__init__.py", f"import ctypes; ctypes.CDLL({str(held)!r})")
    gpu.package("holder", "1.0", [held, loader])
    package(gpu, "fast", f"{start}from . import _C", needs=[held.name])
    assert (row(gpu.report(), "fast").imports == "no") == bool(gpu.really("import fast")[1]) == (not start)


def test_a_library_that_is_looked_up_by_its_stem(gpu):
    code = "from ctypes import CDLL, util\nCDLL(util.find_library('cusolver'))"
    package(gpu, "fast", files=[source(gpu, "fast/lib/cusolver.py", code)])
    assert row(gpu.report(), "fast").gpu == "no"
    gpu.search(library(gpu.directory / "toolkit/libcusolver.so.12").parent)
    assert problems(gpu.report()) == {}


def test_a_namesake_in_a_gpu_package_does_not_make_a_gpu_package(gpu):
    package(gpu, "fast", files=[library(gpu.site / "fast/libxc.so", needs=["libcuda.so.1"])])
    files = [
        library(gpu.site / "plain/libxc.so"),
        module(gpu, "plain/_C", needs=["libxc.so"], rpath="$ORIGIN"),
    ]
    gpu.package("plain", "1.0", files)
    assert [one.package for one in gpu.report().readiness] == ["fast"]


@pytest.mark.parametrize(("numpy", "checks"), [("2.2.6", True), ("2.0.2", True), ("2.2.6", False)])
def test_a_package_that_refuses_a_numpy_outside_its_pin(gpu, numpy, checks):
    gpu.package("numpy", numpy)
    guard = "if numpy_version > (2, 0):\n    why = 'too new'\n    raise ImportError(why)\n" * checks
    package(gpu, "fast", f"numpy_version = ({numpy[0]}, {numpy[2]})\n{guard}", ["numpy<2.1"])
    report, fails = gpu.report(), bool(gpu.really("import fast")[1])
    assert (row(report, "fast").imports == "no") == fails == (checks and numpy == "2.2.6")
    assert not fails or finding(report, "missing-dependency").fix.endswith("install 'numpy<2.1'")


def test_a_plug_in_for_one_cuda_over_that_for_another(machine):
    machine.install_driver("550.54.14", 12040)
    machine.package("openmm", "8.6.1", [source(machine, "openmm/__init__.py")])
    for major in (12, 13):
        plug_in = library(machine.site / "OpenMM.libs/libOpenMMCUDA.so", defines=[f"for_{major}"])
        machine.package(f"openmm-cuda-{major}", "8.6.1", [plug_in])
    found = finding(machine.report(), "overwritten-files")
    assert found.severity == "error" and "uninstall -y openmm-cuda-13" in found.fix


def test_a_package_that_only_its_name_ties_to_cuda_is_linked(gpu):
    files = [
        module(gpu, "pool/_C", needs=["liblogger.so"]),
        source(gpu, "pool/__init__.py", "from . import _C"),
    ]
    gpu.package("pool-cu12", "1.0", files, ["logger"])
    package(gpu, "fast", requires=["pool-cu12"], needs=["liblogger.so"])
    report = gpu.report()
    assert [one.imports for one in report.readiness] == ["no", "no"]
    assert "pool-cu12==1.0" in finding(report, "missing-library").fix


@pytest.mark.parametrize(("name", "count"), [("libcutensor.so.2", 0), ("libown.so", 1)])
def test_nvidias_own_libraries_may_name_nvrtc(gpu, name, count):
    code = 'void *dlopen(const char *, int); void *start(void) { return dlopen("libnvrtc.so.12", 1); }'
    gpu.package("thing-cu12", "1.0", [library(gpu.site / "thing/lib" / name, source=code)])
    assert len(problems(gpu.report())) == count


def test_an_environment_without_its_configuration(machine):
    (machine.prefix / "pyvenv.cfg").unlink()
    for named in (machine.prefix, machine.python):
        done = cuspect("env", "--python", named)
        assert done.returncode == 2 and "pyvenv.cfg is gone" in done.stderr


def test_check_does_not_pass_on_a_report_that_was_cut(gpu, cuda):
    text, binary = to_text(env_view(gpu.report())), cuda.library(cuda.compile("80 90"))
    for kept, status in ((text, 0), (text[: text.index("Python and host")], 2)):
        done = cuspect("check", binary, "--env", gpu.write(gpu.directory / "report.txt", kept))
        assert done.returncode == status and ("report is missing" in done.stdout) == bool(status)


@pytest.mark.parametrize(
    ("code", "imports"),
    [
        ('root = distribution("fast").locate_file("fast")', "no"),
        ("for one in found.files:\n    root = found.locate_file(one)", "yes"),
    ],
)
def test_finding_its_own_files_is_no_search_of_the_wheels(machine, code, imports):
    machine.install_driver()
    machine.package("nvidia-cublas", "13.1", [library(machine.wheel_directory() / "libcublas.so.13")])
    files = [library(machine.site / "fast/libfast.so", needs=["libcublas.so.13"])]
    files.append(source(machine, "fast/__init__.py", f"{code}\nctypes.CDLL(root)"))
    machine.package("fast", "1.0", files, ["nvidia-cublas"])
    assert row(machine.report(), "fast").imports == imports


@pytest.mark.parametrize(("finder", "fails"), [(["cuda-pathfinder"], False), ([], True)])
def test_a_wheel_of_bare_libraries_gets_what_its_user_loads_for_it(machine, finder, fails):
    machine.install_driver()
    machine.package("nvidia-cublas", "13.1", [library(machine.wheel_directory() / "libcublas.so.13")])
    machine.package("bare", "1.0", [library(machine.site / "kit/libbare.so.0", needs=["libcublas.so.13"])])
    machine.package(
        "user", "1.0", [source(machine, "kit/__init__.py", "ctypes.CDLL(path)")], ["bare", *finder]
    )
    assert ("libcublas.so.13" in row(machine.report(), "bare").reason) == fails


@pytest.mark.parametrize("build", ["cpu_py311_h2e5ca9d_0", "py311h2e5ca9d_0_cpu", "py311h2e5ca9d_0"])
def test_condas_name_for_a_build_tells_that_it_is_for_the_cpu(gpu, build):
    gpu.write(gpu.prefix / f"conda-meta/dynamics-6.1-{build}.json", json.dumps({"depends": [], "files": []}))
    module(gpu, "dynamics/_core")
    source(gpu, "dynamics/__init__.py")
    report = gpu.report()
    rows = [(one.package, one.version, one.reason) for one in report.readiness]
    assert (rows, problems(report)) == ([("dynamics", "6.1", "a CPU build")] * ("cpu" in build), {})


@pytest.mark.parametrize(("linked", "card", "chosen"), [(12, "H100", 12), (11, "B200", 13)])
def test_a_cuda_torch_is_chosen_for_the_major_of_its_extensions(gpu, linked, card, chosen):
    small_torch(gpu, cuda=None)
    package(gpu, "fast", requires=["torch"], needs=["libc10_cuda.so", f"libcudart.so.{linked}"])
    assert f"CUDA {chosen}" in finding(gpu.report(assumed=assume(card, "580")), "cpu-only-torch").fix


@pytest.mark.parametrize(
    ("installed", "wanted", "helps"),
    [("13.0.0", "13.1", True), ("13.0.0", "13.2", False), ("13.1.5", "13", False)],
)
def test_a_wheel_goes_back_to_torchs_pin_where_that_can_help(gpu, installed, wanted, helps):
    small_torch(gpu)
    metadata = next(gpu.site.glob("torch-*/METADATA"))
    metadata.write_text(f"Requires-Dist: nvidia-cublas==13.1.0\n{metadata.read_text()}")
    gpu.package("nvidia-cublas", installed, [library(gpu.wheel_directory() / "libcublas.so.13")])
    options = {"needs": ["libcublas.so.13"], "uses": ["cublasNew"], "rpath": "$ORIGIN/../nvidia/cu13/lib"}
    package(gpu, "fast", requires=[f"nvidia-cublas>={wanted}"], **options)
    assert ("install torch==2.7.0" in finding(gpu.report(), "missing-symbol").fix) == helps


@pytest.mark.parametrize("gpu_build", ["chat-cuda", "chat-gpu", "chat-cuda-nightly", "chat-turbo"])
def test_the_gpu_build_stays_whatever_it_is_called(gpu, gpu_build):
    plug_in = library(gpu.site / "chat/libchat-cuda.so", needs=["libcuda.so.1"])
    gpu.package(gpu_build, "1.0", [plug_in, module(gpu, "chat/_C", defines=["has_cuda"])])
    gpu.package("chat", "1.0", [module(gpu, "chat/_C")])
    steps = finding(gpu.report(), "overwritten-files").steps
    assert [step.command.split()[-1] for step in steps if step.kind == "remove"] == ["chat"]


@pytest.mark.parametrize("cpu_build", ["chat-cpu", "chat-non-cuda", "chat-nogpu"])
def test_a_name_can_deny_the_gpu(gpu, cpu_build):
    gpu.package(cpu_build, "1.0", [module(gpu, "chat/_C")])
    gpu.package("chat", "1.0", [module(gpu, "chat/_C", needs=["libcuda.so.1"], defines=["has_cuda"])])
    report = gpu.report()
    steps = finding(report, "overwritten-files").steps
    assert [step.command.split()[-1] for step in steps if step.kind == "remove"] == [cpu_build]
    assert problems(report) == {}


def test_a_record_that_python_does_not_use_may_have_lost_a_module(gpu):
    of_conda = {
        "depends": ["cuda-version >=12"],
        "files": [f"{gpu.site.relative_to(gpu.prefix)}/base/api.so"],
    }
    gpu.write(gpu.prefix / "conda-meta/base-0.9-py311_0.json", json.dumps(of_conda))
    site, gpu.site = gpu.site, gpu.directory / "later/site-packages"
    gpu.package("base", "0.8", [lost := module(gpu, "base/api"), source(gpu, "base/__init__.py", "pass")])
    lost.unlink()
    gpu.write(site / "later.pth", str(gpu.site))
    gpu.site = site
    gpu.package("base", "1.0", [source(gpu, "base/__init__.py", "api = 1")])
    package(gpu, "fast", "from base import api", requires=["base"])
    assert not gpu.really("import fast")[1] and problems(gpu.report()) == {}


def test_a_harmless_pin_is_not_blamed_for_a_stale_library(gpu):
    gpu.package("base", "1.0.1", [library(gpu.site / "base/libbase.so")])
    helper = library(gpu.site / "fast/libhelper.so", defines=["helper_new"])
    linking = {"needs": ["libbase.so", helper.name], "uses": ["helper_new"]}
    package(
        gpu, "fast", requires=["base==1.0.0"], files=[helper], runpath="$ORIGIN:$ORIGIN/../base", **linking
    )
    assert not gpu.really("import fast")[1]
    gpu.search(library(gpu.directory / "stale" / helper.name).parent)
    assert finding(gpu.report(), "missing-symbol").fix.startswith("export LD_LIBRARY_PATH=")


def test_a_wheels_own_library_comes_before_its_namesake_of_condas(gpu):
    library(gpu.prefix / "lib/libtable.so.23.1", needs=["libcuda.so.1"])
    record = {"depends": ["__cuda"], "files": ["lib/libtable.so.23.1"]}
    gpu.write(gpu.prefix / "conda-meta/libtable-23.1-h0_cuda.json", json.dumps(record))
    own = library(gpu.site / "table/libtable.so.23")
    gpu.package("table", "23.0", [own, module(gpu, "table/_C", needs=[own.name], rpath="$ORIGIN")])
    assert gpu.report().row("table") is None


@pytest.mark.parametrize("start", ["from base import api", "def later():\n    from base import api"])
def test_a_module_that_a_requirement_has_lost(gpu, start):
    lost = module(gpu, "base/api")
    source(gpu, "base/api.pyi")
    gpu.package(
        "cuda-base", "1.0", [lost, module(gpu, "base/other"), source(gpu, "base/__init__.py", "pass")]
    )
    package(gpu, "fast", start, requires=["cuda-base"])
    lost.unlink()
    fails, answer = bool(gpu.really("import fast")[1]), row(gpu.report(), "fast")
    assert fails == ("def" not in start)
    assert (answer.imports, answer.reason) == ("no" if fails else "unknown", "a module of cuda-base is gone")
    assert finding(gpu.report(), "missing-files").fix.endswith("--no-deps cuda-base==1.0")


def test_an_old_libstdcxx_stops_a_package_through_what_it_requires_here(gpu):
    versions, name = ("GLIBCXX_3.4", "GLIBCXX_3.4.29"), "libstdc++.so.6"
    new = with_versions(gpu.directory / "new" / name, *versions, defines=["new_stream"])
    old = with_versions(gpu.directory / "old" / name, versions[0], defines=["old_stream"])
    binary = module(gpu, "base/_C", uses=["new_stream"], options=["-Wl,--no-as-needed", str(new)])
    gpu.package("base", "1.0", [binary, source(gpu, "base/__init__.py", "from . import _C")])
    package(gpu, "fast", "import base", requires=["base"])
    gpu.search(new.parent)
    assert not (gpu.really("import fast")[1] or problems(gpu.report()))
    report = gpu.report(LD_PRELOAD=str(old))
    assert gpu.really("import fast", LD_PRELOAD=str(old))[1] and row(report, "fast").imports == "no"
    assert finding(report, "missing-version").fix.startswith("unset LD_PRELOAD")
    package(gpu, "fast", "pass", requires=["base; sys_platform == 'win32'"])
    assert problems(gpu.report(LD_PRELOAD=str(old))) == {}


def test_a_module_uses_cuda_through_a_library_of_condas(gpu):
    core = library(gpu.prefix / "lib/libtable_cuda.so.23", needs=["libcuda.so.1"])
    record = {"depends": ["__cuda"], "files": ["lib/libtable_cuda.so.2.3.0"]}
    core.with_name("libtable_cuda.so.2.3.0").write_bytes(core.read_bytes())
    gpu.write(gpu.prefix / "conda-meta/libtable-23.0-h0_cuda.json", json.dumps(record))
    gpu.package("table", "23.0", [module(gpu, "table/_cuda", needs=[core.name], rpath=str(core.parent))])
    assert row(gpu.report(), "table").gpu == "yes"


@pytest.mark.parametrize(("file", "imports"), [("__init__", "unknown"), ("late", "yes")])
def test_what_takes_its_libraries_from_torch_needs_them_without_torch_too(gpu, file, imports):
    texts = {"__init__": "", file: 'import ctypes; ctypes.CDLL("libcudnn.so.9")'}
    gpu.package(
        "nvidia-cudnn-frontend",
        "1.14",
        [source(gpu, f"cudnn/{name}.py", texts[name]) for name in texts]
        + [module(gpu, "cudnn/_compiled", needs=["libcuda.so.1"])],
    )
    report = gpu.report()
    assert row(report, "nvidia-cudnn-frontend").imports == imports
    assert "nvidia-cudnn-cu13" in finding(report, "missing-library").fix


def test_an_unmet_pin_on_a_supplier_explains_the_suppliers_own_failure_too(gpu):
    gpu.package("base", "2.0", [library(gpu.site / "base/libbase.so", needs=["libcuda.so.1"])])
    options = {"needs": ["libbase.so"], "uses": ["base_old"], "rpath": "$ORIGIN/../base"}
    gpu.package("libfast", "0.9", [library(gpu.site / "libfast/libfast.so", **options)], ["base==1.*"])
    package(gpu, "fast", requires=["libfast==1.0"], needs=["libfast.so"], rpath="$ORIGIN/../libfast")
    only = finding(gpu.report(), "missing-symbol")
    assert "fast requires libfast==1.0, and 0.9 is installed" in only.message
    assert only.fix.endswith("install libfast==1.0")


def test_pips_cpu_build_over_condas_cuda_build(gpu):
    record = {"depends": ["cuda-version >=12"], "files": []}
    gpu.write(gpu.prefix / "conda-meta/lightgbm-4.4.0-cuda_py311_3.json", json.dumps(record))
    files = [library(gpu.site / "lightgbm/lib/lib_lightgbm.so"), source(gpu, "lightgbm/__init__.py", "pass")]
    gpu.package("lightgbm", "4.6.0", files)
    found = finding(gpu.report(), "cpu-only-build")
    assert (found.severity, found.steps[0].kind) == ("warning", "remove")
    assert "4.6.0 from pip is a CPU build" in found.message


@pytest.mark.parametrize(
    ("bounds", "installed", "severity"),
    [
        (">=5.28.0", "3.20.3", "warning"),
        (" (>=2.0,<2.7)", "1.26.4", "warning"),
        (">=5.28", "5.26.1", "note"),
        (">=24.0", "23.2", "note"),
        (">=5", "0.1.dev1+g0a1b", None),
        ("~=0.30.1", "0.29", "note"),
        ("<2", "2.0.1", "note"),
        ("<0.62", "0.65.0", "note"),
        ("==4.*", "5.0", "note"),
        (">=5.28.0", "5.28", None),
        ("<2.3", "2.4", None),
        ("==1.13.1", "1.13.3", None),
        (">=5", "0.0.0", None),
        (">=5; python_version < '3'", "3.0", None),
        (">=5; extra == 'all'", "3.0", None),
    ],
)
def test_a_release_far_outside_the_bounds_leaves_the_import_in_doubt(gpu, bounds, installed, severity):
    gpu.package("wire", installed, [source(gpu, "wire/__init__.py", "pass")])
    package(gpu, "fast", "import wire", requires=[f"wire{bounds}"])
    package(gpu, "lazy", "def later():\n    import wire", requires=[f"wire{bounds}"])
    report = gpu.report()
    found = [(one.subject.name, one.severity) for one in report.findings if one.code == "unmet-pin"]
    assert found == ([("fast", severity)] if severity else [])
    assert [one.imports for one in report.readiness] == ["unknown" if severity else "yes", "yes"]
    assert not severity or "install 'wire" in finding(report, "unmet-pin").fix


def test_a_module_for_another_python_beside_libraries_that_pose_as_modules(gpu):
    small_torch(gpu)
    files = [library(gpu.site / f"ao/{name}.abi3.so", needs=["libc10_cuda.so"]) for name in ("_C", "_C_more")]
    files += [module(gpu, "ao/new/extra", OTHER_PYTHON), source(gpu, "ao/__init__.py", "import torch")]
    gpu.package("ao", "1.0", files, ["torch"])
    assert not gpu.really("import ao")[1] and problems(gpu.report()) == {}


@pytest.mark.parametrize(
    ("start", "imports"),
    [
        ("import torch", "no"),
        ("from .tools import x", "no"),
        ("import gone.away", "unknown"),
        ("import os, json, __main__", "yes"),
        ("try:\n    import torch\nexcept OSError:\n    raise\nexcept ImportError:\n    pass", "yes"),
        ("try:\n    # It is needed.\n    import torch\n\nexcept ImportError:\n    raise OSError", "no"),
        ("try:\r\n    import torch\r\nexcept ImportError:\r\n    raise\r\n", "no"),
        ("try:\n    import torch\nexcept ImportError as e:\n    if not e.name:\n        raise", "yes"),
        ("try:\n    if False:\n        import torch\nexcept ImportError:\n    raise", "yes"),
        ("'''\nimport gone\n'''", "yes"),
        ("try:\n    import gone\nexcept ImportError:\n    pass", "yes"),
        ("import sys; sys.path.append(__path__[0] + '/bundled')\nimport gone", "yes"),
    ],
)
def test_a_module_that_is_imported_and_not_required(gpu, start, imports):
    files = [source(gpu, "fast/tools.py", "import torch"), source(gpu, "fast/bundled/gone.py", "pass")]
    package(gpu, "fast", start, files=files)
    assert (row(gpu.report(), "fast").imports, not gpu.really("import fast")[1]) == (
        imports,
        imports == "yes",
    )


@pytest.mark.parametrize(
    ("text", "imports"), [("/* GNU ld script */\nINPUT(libparts.so)\n", "yes"), ("", "no")]
)
def test_a_linker_script_is_no_damaged_library(gpu, text, imports):
    package(gpu, "fast", files=[source(gpu, "fast/lib64/libfast.so", text)])
    assert row(gpu.report(), "fast").imports == imports


@pytest.mark.parametrize("start", ["from . import core", "from . import core\nif core: from . import passes"])
def test_modules_that_were_published_broken_matter_only_if_they_are_imported(gpu, start):
    files = [module(gpu, f"ir/{name}", uses=["never_defined"]) for name in ("passes", "dialects")]
    files += [module(gpu, "ir/core", needs=["libcuda.so.1"]), source(gpu, "ir/__init__.py", start)]
    gpu.package("ir", "1.0", files)
    imports = not gpu.really("import ir")[1]
    assert (row(gpu.report(), "ir").imports == "yes") == imports == ("passes" not in start)


def test_a_second_package_of_the_wheel_may_be_for_torch(gpu):
    files = [module(gpu, "sim_torch/ops"), source(gpu, "sim_torch/__init__.py", "import torch")]
    package(gpu, "sim", files=files)
    assert not gpu.really("import sim")[1] and problems(gpu.report()) == {}


@pytest.mark.parametrize(("driver", "fix"), [("580", "pip install torch"), ("535", "torch for CUDA 12")])
def test_an_absent_torch_is_chosen_for_the_driver(gpu, driver, fix):
    package(gpu, "fast", "import torch")
    assert fix in finding(gpu.report(assumed=assume("A100", driver)), "missing-dependency").fix


def test_a_bound_on_another_part_of_a_namespace_does_not_count(gpu):
    for part in ("auth", "wire"):
        record = gpu.package(f"big-{part}", "1.0", [source(gpu, f"big/{part}/__init__.py", "pass")])
        gpu.write(record / "RECORD", (record / "RECORD").read_text() + f"{record.name}/RECORD,,\n")
    package(gpu, "fast", "import big.wire", requires=["big-auth>=2", "big-wire>=2"])
    assert "big-wire" in finding(gpu.report(), "unmet-pin").message


def test_a_library_that_is_both_linked_and_opened_gets_one_finding(gpu):
    files = [
        module(gpu, "llm/_C"),
        library(gpu.site / "llm/cuda/libback.so", needs=["libcublas.so.12"]),
        source(gpu, "llm/__init__.py", "from . import _C\ndef load(ctypes): ctypes.CDLL('libcublas.so.12')"),
    ]
    gpu.package("llm", "1.0", files)
    assert "libcublas.so.12" in finding(gpu.report(), "missing-library").message


def from_conda(machine, record, holder, files=()):
    machine.write(record / "INSTALLER", "conda")
    listed = [str(path.relative_to(machine.prefix)) for path in (record / "METADATA", *files)]
    machine.write(machine.prefix / f"conda-meta/{holder}.json", json.dumps({"depends": [], "files": listed}))


def test_condas_build_comes_back_from_the_package_that_has_its_files(gpu):
    shared = module(gpu, "array/_C", needs=["libcuda.so.1"])
    from_conda(gpu, gpu.package("array", "13.4", [shared]), "array-core-13.4-h0_0", [shared])
    gpu.package("array-cuda11x", "13.6", [module(gpu, "array/_C", needs=["libcudart.so.11.0"])])
    report = gpu.report()
    assert list(problems(report)) == ["overwritten-files"]
    *_, removal, again = (step.command for step in finding(report, "overwritten-files").steps)
    assert removal.endswith("array-cuda11x") and again.endswith("array-core=13.4")


def test_a_partner_of_condas_torch_comes_from_conda(gpu):
    small_torch(gpu)
    gpu.torch_version("2.7.0.post303", "13.0")
    from_conda(gpu, gpu.site / "torch-2.7.0.dist-info", "pytorch-2.7.0-cuda130_303")
    package(gpu, "torchvision", requires=["torch==2.7.0"], needs=["libc10.so"], uses=["_ZN3c104GoneEv"])
    report = gpu.report()
    assert list(problems(report)) == ["missing-symbol"] and "requires" not in report.findings[0].message
    assert "'torchvision=*=cuda*' pytorch=2.7.0" in report.findings[0].fix


def test_an_extension_follows_the_framework_that_requires_it(gpu):
    core = library(gpu.site / "tensorflow/libtensorflow_framework.so.2")
    gpu.package("tensorflow", "2.16.1", [core], ["files"])
    plug_in = library(gpu.site / "files/libfiles.so", needs=[core.name, "libcuda.so.1"])
    gpu.package("files", "0.37", [plug_in])
    assert [one.gpu for one in gpu.report().readiness] == ["no", "no"]


def test_a_partner_of_condas_torch_for_the_cpu_gets_no_cuda(machine):
    small_torch(machine, cuda=None)
    from_conda(machine, machine.site / "torch-2.7.0.dist-info", "pytorch-2.7.0-cpu_8")
    package(machine, "torchvision", needs=["libc10.so"], uses=["_ZN3c104GoneEv"])
    fix = finding(machine.report(), "missing-symbol").fix
    assert "torchvision" in fix and "pytorch-gpu" not in fix


def test_condas_torch_does_not_import_without_its_module(gpu):
    small_torch(gpu)
    from_conda(gpu, gpu.site / "torch-2.7.0.dist-info", "pytorch-2.7.0-cuda130_303")
    assert row(gpu.report(), "torch").imports == "yes"
    next(gpu.site.glob("torch/_C.*")).unlink()
    assert gpu.really()[1] and row(gpu.report(), "torch").imports == "no"


def test_the_source_of_a_compiled_module_tells_what_that_imports(gpu):
    files = [module(gpu, "fast/core"), source(gpu, "fast/core.py", "import cython, torch")]
    small_torch(gpu)
    package(gpu, "fast", "from . import core, _C", files=files)
    assert row(gpu.report(), "fast").imports == "yes" and not gpu.really("import fast")[1]


def test_condas_choice_of_cuda_comes_before_the_systems(gpu):
    gpu.search(library(gpu.directory / "cuda/libcudart.so.13").parent)
    gpu.write(gpu.prefix / "conda-meta/cuda-version-12.9-h0_3.json", json.dumps({"depends": [], "files": []}))
    from_conda(gpu, gpu.package("numba-cuda", "0.5.0"), "numba-cuda-0.5.0-h0_0")
    assert "cuda-version=12" in finding(gpu.report(), "missing-library").fix
