"""The one table of NVIDIA's libraries. A new CUDA major is a row of `_SUFFIXES`."""

import re
from functools import lru_cache
from typing import Literal, NamedTuple

DRIVER = "libcuda.so.1"
DRIVER_LINK = "libcuda.so"
MANAGEMENT = "libnvidia-ml.so.1"

# The programs of a whole toolkit. nvcc runs these.
COMPILER_PARTS = ("cudafe++", "cicc", "ptxas", "fatbinary", "nvlink")
# Each has a package of its own, which conda and NVIDIA's repositories call cuda-NAME.
TOOLS = ("nvdisasm", "cuobjdump")
PROGRAMS = (*COMPILER_PARTS, *TOOLS)

# What follows `.so.`, from each CUDA release on. The number need not be the CUDA major.
_SUFFIXES: dict[tuple[int, ...], str] = {
    (10, 0): "cudart 10.0 nvrtc 10.0 cublas 10.0 cufft 10.0 curand 10.0 cusolver 10.0 cusparse 10.0 cudnn 7",
    (10, 1): "cudart 10.1 nvrtc 10.1 cublas 10 cufft 10 curand 10 cusolver 10 cusparse 10 nccl 2",
    (10, 2): "cudart 10.2 nvrtc 10.2",
    (11, 0): "cudart 11.0 nvrtc 11.0 cublas 11 cublasLt 11 cusparse 11 cudnn 8 nvvm 4",
    (11, 1): "nvrtc 11.1 cusolver 11",
    (11, 2): "nvrtc 11.2",
    (11, 4): "cufile 0",
    (12, 0): "cudart 12 nvrtc 12 cublas 12 cublasLt 12 cufft 11 cusparse 12 cudnn 9 cupti 12 nvJitLink 12",
    (13, 0): "cudart 13 nvrtc 13 cublas 13 cublasLt 13 cufft 12 cusolver 12 cupti 13 nvJitLink 13",
}
MAJORS = tuple(sorted({release[0] for release in _SUFFIXES}))


class Family(NamedTuple):
    """The libraries whose name, without `lib` and a release, matches `stem`.

    A program cannot do without a "core" one. A "feature" serves some GPUs or uses, and is loaded on all.
    A report follows those and the "driver", and no "add-on" or "driver-extra".
    `wheel` and `conda` name its packages, and a container gets it with the `capability`.
    `symbols` matches the start of its functions. `header` holds `macros` that spell its version, and `text`
    finds that in its constants. `number` says whether its soname ends in the CUDA major, or in a release of
    its own. One for `any_cuda` calls no other, and so serves every major. `first` are loaded before it.
    """

    label: str
    stem: str
    role: Literal["core", "feature", "driver", "add-on", "driver-extra"]
    wheel: str = ""
    conda: str = ""
    symbols: str = ""
    number: Literal["major", "own", "other"] = "other"
    kernels: Literal["core", "feature"] | None = None
    any_cuda: bool = False
    header: str = ""
    macros: tuple[str, ...] = ()
    text: bytes = b""
    capability: str = ""
    first: tuple[str, ...] = ()


def _math(label: str, stem: str, header: str = "", **more: object) -> Family:
    name = label.lower()
    macros = tuple(f"{name.upper()}_VER_{part}" for part in ("MAJOR", "MINOR", "PATCH"))
    family = Family(label, stem, "core", f"nvidia-{name}", f"lib{name}", name, kernels="core")
    return family._replace(header=header or f"{name}.h", macros=macros)._replace(**more)  # type: ignore[arg-type]


def _parts(prefix: str) -> tuple[str, ...]:
    return f"{prefix}_MAJOR", f"{prefix}_MINOR", f"{prefix}_PATCH"


_RELEASE = rb"release \d+\.\d+, V(\d+\.\d+\.\d+)"

# fmt: off
CUBLAS = _math("cuBLAS", "cublas(?:Lt)?", "cublas_api.h", number="major", first=("cublasLt",))
CUDNN = _math("cuDNN", "cudnn(?:_[a-z_]+)?", "cudnn_version.h", macros=_parts("CUDNN"), conda="cudnn",
              number="own", first=("cublasLt",))
NVJITLINK = Family("nvJitLink", "nvJitLink", "core", "nvidia-nvjitlink", "libnvjitlink", "nvjitlink", "major",
                   text=_RELEASE)
TENSORRT = Family("TensorRT", r"nvinfer\w*|nvonnxparser", "add-on", "tensorrt", number="own", kernels="core")
FAMILIES = (
    Family("the driver", "cuda", "driver", symbols="cu[A-Z]", capability="compute"),
    Family("NVML", "nvidia-ml", "driver", symbols="nvml", capability="utility"),
    Family("NVDEC", "nvcuvid", "driver-extra", symbols="cuvid", capability="video"),
    Family("NVENC", "nvidia-encode", "driver-extra", symbols="NvEnc", capability="video"),
    Family("optical flow", "nvidia-opticalflow", "driver-extra", symbols="NvOF", capability="video"),
    Family("the CUDA runtime", "cudart", "core", "nvidia-cuda-runtime", "cuda-cudart", "cuda", "major",
           header="cuda_runtime_api.h", macros=("CUDART_VERSION",)),
    CUBLAS,
    CUDNN,
    _math("NCCL", "nccl", macros=_parts("NCCL"), conda="nccl", any_cuda=True,
          text=rb"NCCL version (\d+\.\d+\.\d+)"),
    Family("NVRTC", "nvrtc(?:-builtins)?", "core", "nvidia-cuda-nvrtc", "cuda-nvrtc", "nvrtc", "major",
           text=_RELEASE),
    NVJITLINK,
    _math("cuSPARSE", "cusparse", first=("nvJitLink",)),
    _math("cuSPARSELt", "cusparseLt", "cusparseLt.h", role="feature", kernels="feature", conda="cusparselt"),
    _math("cuSOLVER", "cusolver", "cusolver_common.h", first=("nvJitLink", "cusparse", "cublasLt", "cublas")),
    _math("cuFFT", "cufft"),
    _math("cuRAND", "curand", any_cuda=True),
    Family("NVSHMEM", "nvshmem_host", "feature", "nvidia-nvshmem", kernels="feature", any_cuda=True),
    Family("CUPTI", "cupti", "feature", "nvidia-cuda-cupti", "cuda-cupti", "cupti", "major", "feature", True),
    Family("cuFile", "cufile", "feature", "nvidia-cufile", "libcufile", kernels="feature", any_cuda=True),
    Family("NVVM", "nvvm", "feature", "nvidia-nvvm", "cuda-nvvm", any_cuda=True),
    Family("NVTX", "nvToolsExt", "feature", "nvidia-nvtx", "cuda-nvtx", "nvtx"),
    Family("tools", r"cufile_rdma|checkpoint|nvperf_\w+|nvshmem_\w+|nccl_(?:ep|m2n)"
           r"|nvinfer_builder_resource\w*", "add-on", kernels="feature"),
    TENSORRT,
    Family("NPP", "npp[a-z]+", "add-on", "nvidia-npp", "libnpp", number="major", kernels="core"),
    Family("nvJPEG", "nvjpeg", "add-on", "nvidia-nvjpeg", "libnvjpeg", number="major", kernels="core"),
    Family("cuTENSOR", "cutensor(?:Mg|Mp)?", "add-on", "cutensor", "cutensor", number="own", kernels="core"),
    Family("others", "cufft(?:w|Mp)|cusolver(?:Mg|Mp)|cutensornet|cudss|custatevec|cudensitymat|nvjpeg2k"
           r"|nvtiff|nvcomp\w*", "add-on", kernels="core"),
)
# fmt: on

# Each with a pattern for its functions.
DRIVER_LIBRARIES = {DRIVER_LINK: "cu[A-Z]", "nvcuda.dll": "cu[A-Z]", "nvml.dll": "nvml"} | {
    f"lib{family.stem}.so.1": family.symbols for family in FAMILIES if family.capability
}

# The driver's other libraries, which no report follows, by their capability.
_MORE_OF_THE_DRIVER = {
    "compute": "nvidia-(?:ptxjitcompiler|fatbinaryloader|nvvm|opencl|compiler)|cudadebugger",
    "utility": "nvidia-cfg",
    "video": "vdpau_nvidia",
    "graphics": r"nvoptix|nvidia-(?:rtcore|e?glcore|glsi|glvkspirv|tls|fbc)|(?:GLX|EGL|GLES\w+)_nvidia",
}

# auditwheel and delvewheel add a hash to the name of each library that they bundle.
_NAME = r"""(?x) (?:lib)?(?P<stem>.+?) (?:_static\w*)? (?P<hash>[-.][0-9a-f]{8})?
    (?: \.so(?:\.(?P<suffix>\d+(?:\.\d+)*))? | \.a
      | (?:64)?(?:_(?P<dll>\d+))?[_\d]*(?P<dll_hash>-[0-9a-f]{8,})?\.dll )"""
_DRIVER_DLLS = {
    "cuda": "nvcuda.dll",
    "nvidia-ml": "nvml.dll",
    "nvcuvid": "nvcuvid.dll",
    "nvidia-encode": "nvEncodeAPI64.dll",
}
_STEMS = "|".join(f"({family.stem})" for family in FAMILIES)
# A stem's alternatives each begin with a plain letter.
_FIRST_LETTERS = tuple({word[0] for family in FAMILIES for word in family.stem.split("|")})


class Name(NamedTuple):
    """libcudnn_ops-0a1b2c3d.so.9.1 has the stem `cudnn_ops` and the numbers (9, 1), and is bundled."""

    stem: str
    numbers: tuple[int, ...] = ()
    is_bundled: bool = False
    family: Family | None = None


@lru_cache(maxsize=1 << 14)
def read_name(file_name: str) -> Name:
    """Of any library, on Linux or Windows."""
    # A wheel may hold thousands of cubins, and the pattern is slow to give up on a long name.
    if ".so" not in file_name and not file_name.endswith((".a", ".dll")):
        return Name(file_name)
    if stem := next((stem for stem, dll in _DRIVER_DLLS.items() if dll == file_name), None):
        return read_name(f"lib{stem}.so.1")
    if not (parts := re.fullmatch(_NAME, file_name)):
        return Name(file_name)
    known = re.fullmatch(_STEMS, parts["stem"])
    family = FAMILIES[known.lastindex - 1] if known and known.lastindex else None
    suffix = parts["suffix"] or _suffix_of_dll(parts["stem"], parts["dll"] or "")
    numbers = tuple(map(int, filter(None, suffix.split("."))))
    return Name(parts["stem"], numbers, bool(parts["hash"] or parts["dll_hash"]), family)


def _suffix_of_dll(stem: str, digits: str) -> str:
    """Windows drops the dot: cudart64_110.dll is libcudart.so.11.0, and nvrtc64_120_0.dll libnvrtc.so.12."""
    if len(digits) < 2 or (len(digits) == 2 and digits < "40"):
        return digits
    is_major_only = stem == "nvvm" or (stem in ("nvrtc", "nvJitLink") and int(digits) >= 120)
    return digits[:-1] if is_major_only else f"{digits[:-1]}.{digits[-1]}"


def dll_name(soname: str) -> str:
    """What Windows calls one of NVIDIA's libraries. Any other name stays as it is."""
    stem, numbers, _, family = read_name(soname)
    if not (family and soname.startswith("lib") and ".so" in soname):
        return soname
    if stem in _DRIVER_DLLS or not numbers:
        return _DRIVER_DLLS.get(stem, f"{stem}.dll")
    digits = "".join(map(str, numbers[: 1 if family.number == "own" else 2]))
    if stem in ("nvrtc", "nvJitLink", "nvvm"):
        digits += "_0" if numbers[1:] else "0_0"
    return f"{stem}{'' if family in (NVJITLINK, TENSORRT) else '64'}_{digits}.dll"


def stem_of(file_name: str) -> str:
    return read_name(file_name).stem


def any_family_of(file_name: str) -> Family | None:
    """Also of static libraries and add-ons. Most other names are ruled out without parsing them."""
    return read_name(file_name).family if file_name.removeprefix("lib").startswith(_FIRST_LETTERS) else None


def family_of(file_name: str) -> Family | None:
    """Only of the shared libraries that a report follows."""
    family = read_name(file_name).family if _may_be_nvidias(file_name) else None
    is_shared = not file_name.endswith(".a")
    return family if family and family.role in ("core", "feature", "driver") and is_shared else None


def _may_be_nvidias(file_name: str) -> bool:
    """It spares parsing the names of thousands of files."""
    return file_name.startswith(("cu", "n") if file_name.endswith(".dll") else ("libcu", "libn"))


def is_core_library(file_name: str) -> bool:
    return (family := family_of(file_name)) is not None and family.role == "core"


def belongs_to_driver(file_name: str) -> bool:
    return file_name.startswith(("libcuda.so", "libnvidia-", "libnvcuvid.", *_DRIVER_DLLS.values()))


def capability_of(file_name: str) -> str | None:
    """What NVIDIA_DRIVER_CAPABILITIES must hold for a container to get this library of the driver."""
    name = read_name(file_name)
    others = (one for one, stems in _MORE_OF_THE_DRIVER.items() if re.fullmatch(stems, name.stem))
    return (name.family and name.family.capability) or next(others, None)


def is_cuda_library(file_name: str) -> bool:
    """NVIDIA's, or the CUDA half of torch."""
    is_known = _may_be_nvidias(file_name) and read_name(file_name).family is not None
    return is_known or file_name.removeprefix("lib").startswith(("nvidia-", "c10_cuda", "torch_cuda"))


def soname_in(stem: str, cuda: tuple[int, ...]) -> str | None:
    """`cufft` is libcufft.so.11 in CUDA 12. A major alone stands for its last release."""
    suffix = None
    for release, text in _SUFFIXES.items():
        if release[: len(cuda)] <= cuda:
            words = text.split()
            suffix = dict(zip(words[::2], words[1::2], strict=True)).get(stem, suffix)
    return suffix and f"lib{stem}.so.{suffix}"


def major_of(file_name: str) -> int | None:
    """The CUDA major, for the libraries that bear it in their name."""
    name = read_name(file_name)
    return name.numbers[0] if name.family and name.family.number == "major" and name.numbers else None


def majors_of(file_name: str) -> list[int]:
    """All the CUDA majors that have a library of this name."""
    name = read_name(file_name)
    if major := major_of(file_name):
        return [major]
    sonames = ((release[0], soname_in(name.stem, release)) for release in _SUFFIXES)
    is_bound = name.family is not None and name.family.number != "own" and not name.family.any_cuda
    return sorted(
        {
            major
            for major, one in sonames
            if is_bound and one and read_name(one).numbers[:1] == name.numbers[:1]
        }
    )


def is_driver_function(symbol: str) -> bool:
    return re.match("cu[A-Z]|nvml[A-Z]", symbol) is not None
