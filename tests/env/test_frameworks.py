"""Whether each framework uses the GPU. Where a library is opened by name, the real loader is the judge."""

import pytest

from cuspect.core.errors import InputError
from cuspect.env.model.assumed import assume
from cuspect.fs.disk import HostTree
from cuspect.packages.distributions import Distribution
from cuspect.packages.inventory import Inventory
from cuspect.packages.profile import parse_profile
from cuspect.packages.supplied_profiles import confine
from tests.env.extensions import module, small_torch, source, with_versions
from tests.env.libraries import library
from tests.env.machines import finding, predicted, problems

OPENER = 'void *dlopen(const char *, int); int start(void) {{ return !!dlopen("{}", 1); }}'
JAX_PRELOADS = """import ctypes, os
def _load(folder, names):
    for name in names:
        if os.path.exists(path := f"{__path__[0]}/../../nvidia/{folder}/lib/{name}"):
            ctypes.CDLL(path)
_load("cuda_runtime", ["libcudart.so.12"])
_load("cublas", ["libcublas.so.12"])
_load("cusparse", ["libcusparse.so.12"])
_load("cusolver", ["libcusolver.so.11"])
_load("cufft", ["libcufft.so.11"])
_load("cudnn", ["libcudnn.so.9"])
"""
CUDA_12 = {
    "cuda-runtime": "libcudart.so.12",
    "cublas": "libcublas.so.12",
    "cusparse": "libcusparse.so.12",
    "cusolver": "libcusolver.so.11",
    "cufft": "libcufft.so.11",
    "cudnn": "libcudnn.so.9",
}


def answer(report, package):
    [row] = [row for row in report.readiness if row.package == package]
    return row.gpu, row.reason


def wheel(machine, component, soname, version="12.9.1", major=12):
    path = library(machine.wheel_directory(component.replace("-", "_")) / soname, defines=[f"of_{major}"])
    machine.package(f"nvidia-{component}-cu{major}", version, [path])
    return path


def install_jax(machine, cudnn_version="9.10.2", preloads=True):
    for component, soname in CUDA_12.items():
        wheel(machine, component, soname, cudnn_version if component == "cudnn" else "12.9.1")
    plugin = machine.site / "jax_plugins" / "xla_cuda12"
    machine.write(plugin / "__init__.py", JAX_PRELOADS if preloads else "")
    machine.package("jax-cuda12-pjrt", "0.8.0", [library(plugin / "xla_cuda_plugin.so")])
    pins = ['nvidia-cudnn-cu12<10.0,>=9.8; extra == "with-cuda"']
    machine.package("jax-cuda12-plugin", "0.8.0", requires=pins)
    machine.package("jax", "0.8.0")
    machine.write(machine.site / "nvidia/cuda_nvcc/nvvm/libdevice/libdevice.10.bc", "")
    machine.program(
        machine.site / "nvidia/cuda_nvcc/bin/ptxas", "echo 'Cuda compilation tools, release 12.9, V12.9.86'"
    )


def test_jax_preloads_what_its_source_lists(gpu):
    install_jax(gpu)
    report = gpu.report()
    assert problems(report) == {} and answer(report, "jax")[0] == "yes"
    mapped, _ = gpu.really("import jax_plugins.xla_cuda12")
    assert len(mapped) == len(CUDA_12) and mapped == {
        p for p in predicted(report, "first-use") if "site" in p
    }
    assert answer(gpu.report(JAX_PLATFORMS="cpu"), "jax") == ("no", "JAX_PLATFORMS turns it off")


def test_a_jax_that_preloads_nothing_misses_the_wheels(gpu):
    install_jax(gpu, preloads=False)
    assert "nvidia/cusolver/lib" in finding(gpu.report(), "missing-library").fix


def test_a_pin_under_an_extra_holds(gpu):
    install_jax(gpu, "9.1.0.70")
    report = gpu.report()
    assert problems(report) == {"cudnn-too-old": "error"} and answer(report, "jax")[0] == "no"
    assert finding(report, "cudnn-too-old").fix.endswith("--no-deps 'nvidia-cudnn-cu12<10.0,>=9.8'")


def test_frameworks_for_two_majors_cannot_share(gpu):
    gpu.install_torch()
    install_jax(gpu)
    clash = finding(gpu.report(), "overwritten-files")
    assert "torch (CUDA 13) and jax (CUDA 12) cannot share" in clash.message
    assert "nvidia-cudnn-cu13==9.24.0.43" in clash.fix and "'jax[cuda13]==0.8.0'" in clash.fix


def test_pathfinder_hands_out_the_newest_major(gpu):
    gpu.install_torch()
    wheel(gpu, "cuda-nvrtc", "libnvrtc.so.12")
    core = [library(gpu.site / "cupy" / "core.so")]
    gpu.package("cupy-cuda12x", "14.0.0", core, ["cuda-pathfinder"])
    gpu.package("nvidia-cuda-nvrtc", "13.0.88", [library(gpu.wheel_directory() / "libnvrtc.so.13")])
    mixed = finding(gpu.report(), "mixed-cuda")
    assert "cupy-cuda12x gets libnvrtc.so.13" in mixed.message and "cupy-cuda13x" in mixed.fix


def install_onnxruntime(machine, start=""):
    provider = machine.site / "onnxruntime/capi/libonnxruntime_providers_cuda.so"
    machine.write(machine.site / "onnxruntime/__init__.py", start)
    machine.package("onnxruntime-gpu", "1.28.0", [library(provider, needs=["libcublas.so.13"])])
    return f"import ctypes; ctypes.CDLL('{provider}')"


def test_onnxruntime_needs_help_to_find_the_wheels(gpu):
    load = install_onnxruntime(gpu.install_torch())
    assert "libcublas.so.13" in gpu.really(load)[1] and gpu.really(f"import torch; {load}")[1] == ""
    report = gpu.report()
    assert problems(report) == {"needs-preloading": "warning"}
    assert str(gpu.wheel_directory()) in finding(report, "needs-preloading").fix
    gpu.search(gpu.wheel_directory())
    assert problems(gpu.report()) == {} and gpu.really(load)[1] == ""


def test_onnxruntimes_own_call_is_only_a_note(gpu):
    install_onnxruntime(gpu.install_torch(), "def preload_dlls(): pass")
    report = gpu.report()
    assert problems(report) == {}
    assert answer(report, "onnxruntime-gpu") == ("unknown", "only after onnxruntime.preload_dlls()")


def test_libraries_that_only_python_code_names_must_be_found_too(gpu):
    capi = gpu.install_torch().site / "onnxruntime/capi"
    files = [
        library(capi / "libonnxruntime_providers_cuda.so", source='const char *name = "libcuda.so.1";'),
        gpu.write(capi / "_ld_preload.py", 'from ctypes import CDLL\n_blas = CDLL("libcublas.so.13")\n'),
    ]
    gpu.package("onnxruntime-gpu", "1.15.1", files)
    load = "import onnxruntime.capi._ld_preload"
    assert "libcublas.so.13" in gpu.really(load)[1] and gpu.really(f"import torch; {load}")[1] == ""
    report = gpu.report()
    assert answer(report, "onnxruntime-gpu") == ("unknown", "only after import torch")
    assert problems(report) == {"needs-preloading": "warning"}


def test_a_cpu_build_that_came_along_is_a_note(gpu):
    gpu.package("onnxruntime", "1.23.2")
    assert problems(gpu.report()) == {"cpu-only-build": "warning"}
    gpu.package("speech", "1.0", requires=["onnxruntime"])
    report = gpu.install_torch().report()
    assert problems(report) == {} and answer(report, "onnxruntime") == ("no", "a CPU build")


def test_a_bundled_cudnn_does_not_find_the_wheels_parts(gpu):
    gpu.install_torch().write(gpu.site / "ctranslate2/specs/model_spec.py", "try:\n    import torch\n")
    bundled = gpu.site / "ctranslate2.libs"
    front = library(bundled / "libcudnn-74a4c495.so.9", source=OPENER.format("libcudnn_ops.so.9"))
    core = library(bundled / "libctranslate2-0a1b2c3d.so.4", needs=[front])
    module = library(gpu.site / "ctranslate2/_ext.abi3.so", needs=[core], rpath=str(bundled))
    gpu.package("ctranslate2", "4.6.0", [front, core, module])
    start = f"import ctypes; import torch; assert ctypes.CDLL('{module}').start()"
    fault = finding(gpu.report(), "missing-library")
    assert "needs libcudnn_ops.so.9, which" in fault.message and "nvidia/cudnn/lib" in fault.fix
    assert gpu.really(start)[1]
    gpu.search(gpu.wheel_directory("cudnn"))
    assert "missing-library" not in problems(gpu.report()) and not gpu.really(start)[1]


def test_parts_that_a_later_cudnn_left_behind_are_not_opened(machine):
    machine.install_torch(cudnn_minor=1)
    library(machine.wheel_directory("cudnn") / "libcudnn_ext.so.9", needs=["libcublasLt.so.14"])
    assert problems(machine.report()) == {}


def test_tensorflow_needs_no_libraries_without_a_driver(machine):
    framework = library(
        machine.site / "tensorflow/libtensorflow_framework.so.2", runpath="$ORIGIN/../nvidia/cudnn/lib"
    )
    machine.write(machine.site / "tensorflow/python/platform/build_info.py", "[('is_cuda_build', True)]")
    machine.package("tensorflow", "2.20.0", [framework], ['nvidia-cudnn-cu12>=9.3; extra == "and-cuda"'])
    assert problems(machine.report()) == {}
    machine.install_driver()
    assert finding(machine.report(), "missing-library").fix.endswith("'tensorflow[and-cuda]==2.20.0'")


@pytest.mark.parametrize(
    ("source", "override", "expected"),
    [("", "", "no"), ("_find_cuda_libs", "", "yes"), ("", "132", "yes"), ("_find_cuda_libs", "131", "no")],
)
def test_bitsandbytes_picks_by_torchs_cuda(gpu, source, override, expected):
    gpu.install_torch().write(gpu.site / "bitsandbytes/cextension.py", source)
    gpu.package("bitsandbytes", "0.50.0", [library(gpu.site / "bitsandbytes/libbitsandbytes_cuda132.so")])
    assert answer(gpu.report(BNB_CUDA_VERSION=override), "bitsandbytes")[0] == expected


@pytest.mark.parametrize(
    ("name", "needs", "expected"),
    [
        ("lib/libggml-cuda.so", ["libcudart.so.13"], "yes"),
        ("lib/libggml-cuda.so", ["libcudart.so.12"], "no"),
        ("lib/libllama.so", [], "no"),
        ("lib/libggml-vulkan.so", [], "unknown"),
        ("elsewhere/libllama.so", [], "unknown"),
    ],
)
def test_builds_of_llama_cpp(gpu, name, needs, expected):
    gpu.search(library(gpu.directory / "cuda/libcudart.so.13").parent)
    gpu.package("llama-cpp-python", "0.3.16", [library(gpu.site / "llama_cpp" / name, needs=needs)])
    assert answer(gpu.report(), "llama-cpp-python")[0] == expected


@pytest.mark.parametrize("start", ["from . import specs", "\ndef __getattr__(name):\n    pass"])
def test_a_file_that_is_imported_on_demand_does_not_bring_torch(gpu, start):
    gpu.install_torch().write(gpu.site / "ctranslate2/specs/model_spec.py", "try:\n    import torch\n")
    core = library(
        gpu.site / "ctranslate2.libs/libctranslate2-0a.so.4", source=OPENER.format("libcublas.so.13")
    )
    gpu.package("ctranslate2", "4.9.5", [core, gpu.write(gpu.site / "ctranslate2/__init__.py", start)])
    expected = ("yes", "") if "specs" in start else ("unknown", "only after import torch")
    assert answer(gpu.report(), "ctranslate2") == expected


def test_a_loaders_library_may_have_nvidias_linked_in(gpu, cuda):
    core = gpu.write(gpu.site / "libcudf/lib64/libcudf.so", "")
    core.write_bytes(cuda.library(cuda.compile("80 90")).read_bytes())
    gpu.package(
        "libcudf-cu13", "25.8.0", [core, gpu.write(gpu.site / "libcudf/load.py", '_load("libcudf.so")')]
    )
    gpu.package("cudf-cu13", "25.8.0")
    assert answer(gpu.report(), "cudf-cu13")[0] == "yes"


@pytest.mark.parametrize(
    ("caught", "fails"), [("ModuleNotFoundError", True), ("DynamicLibNotFoundError", False)]
)
def test_a_library_that_a_loader_insists_on(gpu, caught, fails):
    code = f'try:\n    load_nvidia_dynamic_lib("nvJitLink")\nexcept {caught}:\n    pass\n'
    gpu.package("cudf-cu12", "26.2.0", [gpu.write(gpu.site / "libcudf/load.py", code)])
    assert problems(gpu.report()) == {}
    gpu.package("cuda-pathfinder", "1.3")
    report = gpu.report()
    assert problems(report) == ({"missing-library": "error"} if fails else {})
    assert not fails or "nvidia-nvjitlink-cu12" in finding(report, "missing-library").fix


def test_a_loader_takes_a_library_from_the_search_path(gpu):
    gpu.package("cuda-pathfinder", "1.3")
    gpu.package(
        "cudf-cu12", "26.2.0", [gpu.write(gpu.site / "libcudf/load.py", 'load_nvidia_dynamic_lib("cufile")')]
    )
    assert gpu.report().readiness[0].imports == "unknown"
    gpu.search(library(gpu.directory / "cuda/libcufile.so.0").parent)
    assert problems(gpu.report()) == {}


def test_rapids_loaders_call_each_other(gpu):
    path = wheel(gpu, "cufile", "libcufile.so.0")
    gpu.write(gpu.site / "libcudf/load.py", 'libkvikio.load_library()\n_load("libcudf.so")')
    gpu.write(gpu.site / "libkvikio/load.py", 'import cuda.pathfinder\nload_nvidia_dynamic_lib("cufile")')
    core = library(gpu.site / "libcudf/lib64/libcudf.so")
    gpu.package("libcudf-cu12", "26.10.0", [core], ["cuda-pathfinder"])
    gpu.package("cudf-cu12", "26.10.0")
    report = gpu.report()
    assert problems(report) == {}, report.findings
    assert predicted(report) == {str(path)}


@pytest.mark.parametrize("place", ["binary", "python"])
def test_a_package_without_a_profile(gpu, place):
    if place == "binary":
        path = library(gpu.site / "rocket/core.so", source=OPENER.format("libcublas.so.12"))
    else:
        path = gpu.write(gpu.site / "rocket/__init__.py", 'import ctypes\nctypes.CDLL("libcublas.so.12")')
    gpu.package("rocket", "0.3", [path])
    report = gpu.report()
    assert problems(report) == {"missing-library": "warning"}
    assert "nvidia-cublas-cu12" in finding(report, "missing-library").fix
    gpu.search(library(gpu.directory / "cuda/libcublas.so.12").parent)
    report = gpu.report()
    assert problems(report) == {} and answer(report, "rocket")[0] == "unknown"


@pytest.mark.parametrize("line", ['opens = ["libcublas.so.12"]', 'preload-call = "import os"'])
def test_a_wrong_gpu_table_is_refused(line):
    with pytest.raises(InputError, match=r"not a CUDA library|must have the form"):
        parse_profile(f'name = "R"\npackages = ["r"]\n[gpu]\n{line}', "r.toml")


def test_an_unknown_release_is_held_to_the_general_rule(gpu):
    path = library(gpu.site / "tensorflow/core.so", source=OPENER.format("libcudnn.so.8"))
    gpu.package("tensorflow", "3.0", [path])
    assert "libcudnn.so.8" in finding(gpu.report(), "missing-library").message
    gpu.search(library(gpu.directory / "cuda/libcudnn.so.8").parent)
    assert answer(gpu.report(), "tensorflow") == ("unknown", "this release's layout is not understood")


def test_a_cpu_torchvision_beside_a_cuda_torch(gpu):
    gpu.install_torch().package("torchvision", "0.29.1+cpu")
    assert "torchvision for torch 2.14.1 and CUDA 13.0" in finding(gpu.report(), "cpu-only-build").fix


def test_a_cupy_that_an_extra_brought_along_may_lean_on_torch(gpu):
    gpu.install_torch().package("cupy-cuda13x", "13.6.0", [library(gpu.site / "cupy/core.so")])
    library(gpu.wheel_directory() / "libnvrtc.so.13")
    own = gpu.site / "torch/lib/libtorch_cuda.so"
    library(own, needs=["libnvrtc.so.13"], rpath=str(gpu.wheel_directory()))
    assert problems(gpu.report()) == {"needs-preloading": "warning"}
    gpu.package("ray", "2.50", requires=['cupy-cuda13x; extra == "cgraph"'])
    gpu.package("server", "1.0", requires=["ray[cgraph]>=2"])
    assert problems(gpu.report()) == {}


def test_nvrtc_without_a_way_to_its_builtins(torch_machine):
    machine, name = torch_machine, "libnvrtc-builtins.so.13.0"
    nvrtc = library(machine.wheel_directory() / "libnvrtc.so.13", source=OPENER.format(name))
    machine.package("nvidia-cuda-nvrtc", "13.0.88", [nvrtc])
    library(machine.site / "torch/lib/libtorch_cuda.so", needs=[nvrtc], rpath=str(nvrtc.parent))
    assert name in finding(machine.report(), "missing-library").message
    library(machine.wheel_directory() / "builtins.so").rename(nvrtc.parent / name)
    machine.search(nvrtc.parent)
    assert problems(machine.report()) == {}


@pytest.mark.parametrize(("facts", "is_kept"), [("rocket/build.py", True), ("../../../secrets.txt", False)])
def test_a_checkouts_gpu_table_keeps_to_its_package(facts, is_kept):
    profile = parse_profile(f'name = "R"\npackages = ["rocket"]\n[gpu]\nfacts = "{facts}"', "r.toml")
    package = Distribution("rocket", "1.0", "pip", "/nowhere/rocket-1.0.dist-info")
    confined, dropped = confine(profile, package, Inventory(HostTree(), [package], ()), is_genuine=True)
    assert (confined.gpu is not None, dropped) == (is_kept, () if is_kept else ("gpu",))


@pytest.mark.parametrize("code", ["missing-version", "missing-library", "broken-library"])
def test_gpu_code_can_fail_for_other_reasons_than_cudas_libraries(gpu, code):
    gpu.install_torch().search(gpu.wheel_directory())
    newer = with_versions(gpu.directory / "new/libstdc++.so.6", "GLIBCXX_3.4.99", defines=["newer"])
    provider = gpu.site / "onnxruntime/capi/libonnxruntime_providers_cuda.so"
    if code == "missing-version":
        library(provider, needs=["libcublas.so.13", newer], uses=["newer"])
    else:
        library(provider, needs=["libcublas.so.13", "libother.so.1"])
    if code == "broken-library":
        gpu.write(gpu.wheel_directory() / "libother.so.1", "junk" * 99)
    own = [source(gpu, "onnxruntime/__init__.py"), module(gpu, "onnxruntime/capi/state")]
    gpu.package("onnxruntime-gpu", "1.28.0", [*own, provider])
    assert "OSError" in gpu.really(f"import ctypes; ctypes.CDLL('{provider}')")[1]
    report = gpu.report()
    assert problems(report) == {code: "error"} and answer(report, "onnxruntime-gpu")[0] == "no"
    assert finding(gpu.report(load_seconds=30), code).severity == "error"


def test_a_damaged_plugin_is_installed_again(gpu):
    install_jax(gpu)
    plugin = gpu.site / "jax_plugins/xla_cuda12/xla_cuda_plugin.so"
    plugin.write_bytes(plugin.read_bytes()[:500])
    report = gpu.report()
    assert answer(report, "jax")[0] == "no"
    assert finding(report, "broken-library").fix.endswith("--no-deps jax-cuda12-pjrt==0.8.0")
    gpu.uninstall("jax-cuda12-pjrt")
    gpu.package("jax-cuda12-plugin", "0.8.0", [library(gpu.site / "jax_cuda12_plugin/_versions.so")])
    assert answer(gpu.report(), "jax")[0] == "unknown"


def test_the_library_that_is_picked_for_torchs_cuda_has_to_load(gpu):
    small_torch(gpu)
    newer = with_versions(gpu.directory / "new/libc.so.6", "GLIBC_2.99", defines=["newer"])
    own = gpu.site / "bitsandbytes"
    files = [
        source(gpu, "bitsandbytes/__init__.py"),
        library(own / "libbitsandbytes_cpu.so"),
        library(own / "libbitsandbytes_cuda131.so", needs=["libcudart.so.13"]),
        library(own / "libbitsandbytes_cuda130.so", needs=["libcudart.so.13"]),
    ]
    gpu.package("bitsandbytes", "0.48.0", files, ["torch"])
    assert answer(gpu.report(), "bitsandbytes")[0] == "yes"
    old = library(own / "libbitsandbytes_cuda118.so", needs=["libcudart.so.11.0"])
    assert "libcudart.so.11.0" in gpu.really(f"import torch, ctypes; ctypes.CDLL('{old}')")[1]
    assert finding(gpu.report(BNB_CUDA_VERSION=118), "missing-library").fix.startswith(
        "unset BNB_CUDA_VERSION"
    )
    library(files[-1], needs=["libcudart.so.13", newer], uses=["newer"])
    assert "GLIBC_2.99" in gpu.really(f"import torch, ctypes; ctypes.CDLL('{files[-1]}')")[1]
    assert answer(gpu.report(), "bitsandbytes") == ("no", "built for a newer glibc")


def test_a_project_that_links_to_its_libraries_is_judged_by_linking(gpu):
    binaries = [module(gpu, "pycuda/_driver", needs=["libcurand.so.10"]), module(gpu, "pycuda/_struct")]
    gpu.package("pycuda", "2025.1", [source(gpu, "pycuda/__init__.py"), *binaries])
    assert "libcurand.so.10" in gpu.really("import pycuda._driver")[1]
    assert answer(gpu.report(), "pycuda") == ("no", "libcurand.so.10 is not found")


def test_kepler_needs_a_build_for_cuda_11(machine):
    machine.package("cupy-cuda12x", "13.0", [library(machine.site / "cupy/core.so")])
    assert "cupy-cuda11x" in finding(machine.report(assumed=assume("K80")), "missing-library").fix


def test_a_driver_that_is_too_old_for_torch_may_serve_a_static_runtime(machine):
    machine.install_torch().install_driver("550.54.15", 12040)
    static = library(machine.site / "xgboost/lib/libxgboost.so", source='const char *name = "libcuda.so.1";')
    machine.package("xgboost", "3.0.0", [static])
    report = machine.report()
    assert (answer(report, "torch")[0], answer(report, "xgboost")[0]) == ("no", "yes")


def test_a_deleted_library_that_a_framework_opens_is_one_finding(gpu):
    install_jax(gpu)
    (gpu.wheel_directory("cufft") / "libcufft.so.11").unlink()
    report = gpu.report()
    assert problems(report) == {"missing-files": "error"} and answer(report, "jax")[0] == "no"


def test_condas_cupy_states_its_cuda_and_lacks_features_without_their_libraries(gpu):
    gpu.write(gpu.site / "cupy/.data/_wheel.json", '{"packaging": "conda", "cuda": "12.x", "cudnn": {}}')
    gpu.package("cupy", "13.4.1", [library(gpu.site / "cupy_backends/cuda/libs/nvrtc.so")])
    report = gpu.report(assumed=assume("H100", "570"))
    assert all(name in finding(report, "missing-library").fix for name in ("nvrtc-cu12", "cublas-cu12"))
    gpu.search(library(gpu.directory / "cuda/libnvrtc.so.12").parent)
    report = gpu.report()
    note = finding(report, "missing-library")
    assert note.severity == "note" and "cannot find libcublas.so.12" in note.message
    for name in ("cublas.so.12", "cufft.so.11", "curand.so.10", "cusparse.so.12", "cusolver.so.11"):
        library(gpu.directory / f"cuda/lib{name}")
    assert "missing-library" not in [one.code for one in gpu.report().findings]


def test_an_extra_does_not_take_torchs_cudnn_away(gpu):
    small_torch(gpu, cuda="12.4")
    gpu.package("torch", "2.7.0", gpu.site.glob("torch/**/*.so*"), ["nvidia-cudnn-cu12==9.1.0.70"])
    gpu.package("nvidia-cudnn-cu12", "9.1.0.70", [library(gpu.site / "nvidia/cudnn/lib/libcudnn.so.9")])
    facts = "[('cuda_version', '12.3'), ('cudnn_version', '8'), ('is_cuda_build', True)]"
    gpu.write(gpu.site / "tensorflow/python/platform/build_info.py", facts)
    framework = library(gpu.site / "tensorflow/libtensorflow_framework.so.2")
    gpu.package("tensorflow", "2.16.1", [framework], ['nvidia-cudnn-cu12==8.9.7.29; extra == "and-cuda"'])
    assert finding(gpu.report(), "missing-library").fix == "install tensorflow in an environment of its own"
