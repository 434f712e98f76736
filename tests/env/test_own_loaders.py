"""Packages whose Python code picks or opens their binaries, each held against its real import."""

import zipfile

import pytest

from cuspect import check_binaries
from cuspect.core.findings import exit_status
from tests.env.extensions import module, row, small_torch, source
from tests.env.libraries import library
from tests.env.machines import finding, problems

PICKS_BY_TORCH = """
import ctypes, os, torch, torch.version
ctypes.CDLL(f"{os.path.dirname(__file__)}/torch-{torch.version.__version__[:3]}/libfast.so")
"""
OPENS_ITS_LIBRARY = "import ctypes, os; ctypes.CDLL(os.path.dirname(__file__) + '/libops.so')"


def torch_with_blas(machine):
    """The name of a library that only importing torch loads."""
    small_torch(machine)
    blas = library(machine.site / "torch/lib/libblas-of-torch.so")
    library(blas.parent / "libtorch_global_deps.so", needs=[blas.name], rpath="$ORIGIN")
    source(machine, "torch/__init__.py", OPENS_ITS_LIBRARY.replace("libops", "lib/libtorch_global_deps"))
    return blas.name


@pytest.mark.parametrize(
    ("series", "pin", "answer"),
    [(("2.6", "2.7"), "<2.8", "yes"), (("2.5", "2.6"), "<2.7", "no"), (("2.5", "2.6"), "", "unknown")],
)
@pytest.mark.parametrize("has_common_part", [False, True])
def test_a_directory_for_each_series_of_torch(gpu, series, pin, answer, has_common_part):
    small_torch(gpu)
    builds = [library(gpu.site / f"fast/torch-{one}/libfast.so", needs=["libc10_cuda.so"]) for one in series]
    builds += [library(gpu.site / "fast/libcommon.so", needs=["libc10_cuda.so"])] * has_common_part
    gpu.package("fast", "1.0", [*builds, source(gpu, "fast/__init__.py", PICKS_BY_TORCH)], [f"torch{pin}"])
    report = gpu.report()
    assert row(report, "fast").imports == answer
    assert bool(gpu.really("import fast")[1]) == (answer != "yes")
    assert answer != "no" or "fast requires torch<2.7" in finding(report, "missing-symbol").message


def test_a_default_build_serves_the_other_series(gpu):
    small_torch(gpu)
    folders = ("torch-2.5", "torch-2.6", "stable")
    builds = [library(gpu.site / f"fast/{one}/libfast.so", needs=["libc10_cuda.so"]) for one in folders]
    start = "import torch; " + OPENS_ITS_LIBRARY.replace("libops", "stable/libfast")
    gpu.package("fast", "1.0", [*builds, source(gpu, "fast/__init__.py", start)], ["torch"])
    assert not gpu.really("import fast")[1] and row(gpu.report(), "fast").imports == "yes"


@pytest.mark.parametrize(
    "opened",
    [
        "sys.prefix + '/lib/libtbb.so.12'",
        "__file__.split('/lib/')[0] + '/lib/libtbb.so.12'",
        "'libtbb.so.12', bool(__file__)",
        "'libtbb.so.12') if False else ctypes.CDLL(sys.prefix + '/lib/libtbb.so.12'",
        "sys.prefix and 'libm.so.6'",
    ],
)
def test_a_library_that_a_wheel_puts_into_the_prefix(gpu, opened):
    gpu.package("tbb", "2022.1", [library(gpu.prefix / "lib/libtbb.so.12")])
    start = source(gpu, "fast/__init__.py", f"import ctypes, sys\nctypes.CDLL({opened})\nfrom . import _C")
    gpu.package(
        "fast", "1.0", [module(gpu, "fast/_C", needs=["libcuda.so.1", "libtbb.so.12"]), start], ["tbb"]
    )
    imports = not gpu.really("import fast")[1]
    assert imports == ("/lib/" in opened) == (row(gpu.report(), "fast").imports == "yes")


@pytest.mark.parametrize(
    ("user", "expected"),
    [("import torch, ops", {"needs-preloading": "warning"}), ("import ops", {"missing-library": "error"})],
)
def test_a_library_whose_users_import_torch_first(gpu, user, expected):
    own = library(gpu.site / "ops/libops.so", needs=["libcuda.so.1", torch_with_blas(gpu)])
    gpu.package("ops", "1.0", [own, source(gpu, "ops/__init__.py", OPENS_ITS_LIBRARY)])
    gpu.package("layers", "1.0", [source(gpu, "layers/__init__.py", user)], ["ops"])
    report = gpu.report()
    assert (problems(report), bool(gpu.really("import layers")[1])) == (expected, "torch" not in user)
    assert gpu.really("import ops")[1] and row(report, "ops").imports != "yes"


@pytest.mark.parametrize("variable", ["LD_LIBRARY_PATH", "LD_PRELOAD"])
def test_a_stale_copy_counts_only_where_it_beats_the_packages_own_search_path(gpu, variable):
    wheels, names = gpu.wheel_directory(), ["libcusparse.so.12", "libnvJitLink.so.13"]
    linker = library(wheels / names[1], defines=["nvJitLinkNew"])
    sparse = library(wheels / names[0], needs=names[1:], uses=["nvJitLinkNew"], runpath="$ORIGIN")
    gpu.package("nvidia-cusparse", "12.6", [sparse, linker])
    binary = module(gpu, "fast/_C", needs=names, rpath="$ORIGIN/../nvidia/cu13/lib")
    gpu.package("fast", "1.0", [binary, source(gpu, "fast/__init__.py", "from . import _C")])
    stale = library(gpu.directory / "stale" / names[1])
    is_preloaded = variable == "LD_PRELOAD"
    changed = {variable: str(stale) if is_preloaded else f"{stale.parent}:{gpu.variables[variable]}"}
    assert bool(gpu.really("import fast", **changed)[1]) == is_preloaded
    assert problems(gpu.report(**changed)) == ({"missing-symbol": "error"} if is_preloaded else {})
    gpu.package("lint", "1.0", [source(gpu, "lint/__init__.py", "# 'libcusparse' is found by dlopen.")])
    assert bool(problems(gpu.report(**changed))) == is_preloaded
    by_path = OPENS_ITS_LIBRARY.replace("libops.so", "../nvidia/cu13/lib/libcusparse.so.12")
    gpu.package("solver", "1.0", [source(gpu, "solver/__init__.py", by_path)])
    assert gpu.really("import solver", **changed)[1]
    assert problems(gpu.report(**changed)) == {"missing-symbol": "error"}


def test_a_wheel_without_a_build_for_this_torch_does_not_pass(gpu):
    small_torch(gpu)
    built = library(gpu.directory / "libfast.so", needs=["libc10_cuda.so"])
    with zipfile.ZipFile(wheel := gpu.directory / "fast-1.0-py3-none-any.whl", "w") as archive:
        for series in ("2.5", "2.6"):
            archive.write(built, f"fast/torch-{series}/libfast.so")
        archive.writestr("fast/__init__.py", PICKS_BY_TORCH)
        archive.writestr("fast-1.0.dist-info/METADATA", "Name: fast\nVersion: 1.0\n")
    report = check_binaries(wheel, python=gpu.python)
    assert ([one.imports for one in report.imports], exit_status(report.findings)) == (["unknown"], 2)


def test_a_wheel_of_libraries_is_not_blamed_for_the_code_around_it(gpu):
    start = source(gpu, "chem/__init__.py", "import ctypes; ctypes.CDLL('libcusolver.so.12')")
    gpu.package("chem-cuda", "1.0", [start])
    gpu.package("chem-xc-cuda", "1.0", [library(gpu.site / "chem/deps/libxc.so", needs=["libcuda.so.1"])])
    blamed = [one.subject.name for one in gpu.report().findings if one.code == "missing-library"]
    assert blamed == ["chem-cuda"]


@pytest.mark.parametrize(
    ("requires", "imports"), [("tensorflow; extra == 'tf'", "yes"), ("tensorflow", "no")]
)
def test_a_back_end_for_an_absent_framework_is_spare_beside_one_that_loads(gpu, requires, imports):
    small_torch(gpu)
    for_tensorflow = library(gpu.site / "deep/libop.so", needs=["libtensorflow_framework.so.2"])
    files = [
        for_tensorflow,
        library(gpu.site / "deep/libdeep_c.so", needs=[for_tensorflow.name], rpath="$ORIGIN"),
        library(gpu.site / "deep/libops.so", needs=["libc10_cuda.so"]),
        source(gpu, "deep/__init__.py", f"import torch; {OPENS_ITS_LIBRARY}"),
    ]
    gpu.package("deep", "1.0", files, [requires])
    assert not gpu.really("import deep")[1]
    assert (row(gpu.report(), "deep").imports == "yes") == (imports == "yes")


def test_a_module_beside_a_package_that_requires_torch_may_count_on_torch(gpu):
    files = [
        module(gpu, "tracer", needs=["libcuda.so.1", torch_with_blas(gpu)]),
        source(gpu, "tools_for_it/__init__.py", "pass"),
    ]
    gpu.package("tools-for-it", "1.0", files, ["torch"])
    assert problems(gpu.report()) == {"needs-preloading": "warning"}


@pytest.mark.parametrize("has_loader", [True, False])
def test_a_plug_in_gets_its_packages_library_and_not_the_systems(gpu, has_loader):
    gpu.cache(library(gpu.root / "opt/cuda/libcore.so.0", uses=["core_old"]))
    core = library(gpu.site / "net/libcore.so.0", needs=["libcuda.so.1"])
    start = OPENS_ITS_LIBRARY.replace("libops.so", core.name) if has_loader else ""
    plug_in = module(gpu, "net/_C", needs=[core.name])
    gpu.package("net", "1.0", [core, plug_in, source(gpu, "net/__init__.py", f"{start}\nfrom . import _C")])
    assert (row(gpu.report(), "net").imports == "yes") == has_loader == (not gpu.really("import net")[1])


@pytest.mark.parametrize("opened", ["libcore.so.0", "libother.so"])
def test_a_stale_variable_does_not_beat_a_library_that_is_opened_by_its_path(gpu, opened):
    gpu.search(library(gpu.directory / "stale/libcore.so.0", uses=["core_old"]).parent)
    files = [
        library(gpu.site / "net/libcore.so.0", needs=["libcuda.so.1"]),
        library(gpu.site / "net/libother.so"),
        module(gpu, "net/_C", needs=["libcore.so.0"], runpath="$ORIGIN"),
        source(gpu, "net/__init__.py", f"{OPENS_ITS_LIBRARY.replace('libops.so', opened)}\nfrom . import _C"),
    ]
    gpu.package("net", "1.0", files)
    imports = not gpu.really("import net")[1]
    assert imports == ("core" in opened) == (row(gpu.report(), "net").imports == "yes")


@pytest.mark.parametrize(
    ("lines", "imports"),
    [
        (["import torch", "from . import _C"], True),
        (["from . import tools", "from . import _C"], True),
        (["import layers", "from . import _C", "import torch"], True),
        (
            ["try:", "    import torch", "except OSError:", "    pass", "from . import _C", "import torch"],
            True,
        ),
        (["from . import _C", "import torch"], False),
        (["from . import _C, tools"], False),
    ],
)
def test_torch_helps_only_what_is_imported_after_it(gpu, lines, imports):
    files = [
        module(gpu, "fast/_C", needs=["libcuda.so.1", torch_with_blas(gpu)]),
        source(gpu, "fast/tools.py", "import torch"),
        source(gpu, "fast/__init__.py", "\n".join(lines)),
    ]
    gpu.package("layers", "1.0", [source(gpu, "layers/__init__.py", "import torch")], ["torch"])
    record = gpu.package("fast", "1.0", files, ["torch"])
    expected = {} if imports else {"needs-preloading": "warning"}
    assert (not gpu.really("import fast")[1], problems(gpu.report())) == (imports, expected)
    with zipfile.ZipFile(wheel := gpu.directory / "fast-1.0-py3-none-any.whl", "w") as archive:
        for path in (*files, record / "METADATA"):
            archive.write(path, path.relative_to(gpu.site))
    checked = check_binaries(wheel, python=gpu.python)
    assert (checked.imports[0].imports, problems(checked)) == ("yes" if imports else "unknown", expected)


@pytest.mark.parametrize("imported", ["from .pt import _ops", "from .tf import _ops"])
def test_a_back_end_that_is_always_imported_is_not_spare(gpu, imported):
    small_torch(gpu)
    files = [
        module(gpu, "deep/tf/_ops", needs=["libtensorflow_framework.so.2"]),
        module(gpu, "deep/pt/_ops", needs=["libc10.so", "libc10_cuda.so"], uses=["_ZN3c104GoneEv"]),
        module(gpu, "deep/_core", needs=["libcuda.so.1"]),
        source(gpu, "deep/__init__.py", f"import torch\nfrom . import _core\n{imported}"),
    ]
    gpu.package("deep", "1.0", files, ["torch"])
    assert gpu.really("import deep")[1] and row(gpu.report(), "deep").imports == "no"


def test_a_package_with_kernels_of_its_own_does_without_the_torch_of_its_plug_in(gpu):
    files = [
        module(gpu, "net/engine", needs=["libcuda.so.1"]),
        module(gpu, "net/for_torch", needs=["libc10.so"]),
        source(gpu, "net/__init__.py", "try:\n    from . import engine\nexcept ImportError:\n    pass"),
    ]
    gpu.package("net", "1.0", files)
    assert not gpu.really("from net import engine")[1] and problems(gpu.report()) == {}


def test_a_main_module_is_no_plug_in(gpu):
    small_torch(gpu)
    files = [
        module(gpu, "attn/helper", needs=["libcuda.so.1"]),
        module(gpu, "attn/_C", needs=["libc10.so"], uses=["_ZN3c104GoneEv"]),
        source(gpu, "attn/__init__.py", "if True:\n    import torch\n    from . import _C"),
    ]
    gpu.package("attn", "1.0", files)
    assert gpu.really("import attn")[1] and row(gpu.report(), "attn").imports == "no"


@pytest.mark.parametrize("requires", ["", "Requires-Dist: torchvision\n"])
def test_a_wheel_that_imports_an_absent_torch_does_not_pass(gpu, requires):
    with zipfile.ZipFile(wheel := gpu.directory / "fast-1.0-py3-none-any.whl", "w") as archive:
        archive.write(library(gpu.directory / "libfast.so", needs=["libcuda.so.1"]), "fast/libfast.so")
        archive.writestr("fast/__init__.py", "import torch")
        archive.writestr("fast-1.0.dist-info/METADATA", f"Name: fast\nVersion: 1.0\n{requires}")
    report = check_binaries(wheel, python=gpu.python)
    assert (report.imports[0].imports == "no") == (not requires)
    assert requires or "torch" in finding(report, "missing-dependency").fix


def test_an_own_library_may_bear_its_whole_release(gpu):
    own = library(gpu.site / "sim/libnoise.so.2.0.1")
    (own.parent / "libnoise.so.2").unlink(missing_ok=True)
    start = source(
        gpu, "sim/__init__.py", f"{OPENS_ITS_LIBRARY.replace('libops.so', own.name)}\nfrom . import _C"
    )
    gpu.package("sim", "1.0", [own, start, module(gpu, "sim/_C", needs=["libcuda.so.1", "libnoise.so.2"])])
    assert not gpu.really("import sim")[1] and problems(gpu.report()) == {}
