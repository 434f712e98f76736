"""Loads its libraries in the way that recent releases of torch do. Installed as torch/__init__.py."""

import ctypes
import glob
import os
import sys

from torch.version import cuda


def _preload_cuda_deps(required=True):
    wheels = [
        ("cublas", "libcublasLt.so.*[0-9]"),
        ("cublas", "libcublas.so.*[0-9]"),
        ("cudnn", "libcudnn.so.*[0-9]"),
        ("cuda_runtime", "libcudart.so.*[0-9]"),
        ("nvjitlink", "libnvJitLink.so.*[0-9]"),
        ("cusparse", "libcusparse.so.*[0-9]"),
        ("nccl", "libnccl.so.*[0-9]"),
    ]
    for folder, pattern in wheels:
        places = [
            os.path.join(glob.escape(site), "nvidia", inner, "lib", pattern)
            for site in sys.path
            for inner in (folder, f"cu{cuda.split('.')[0]}")
        ]
        found = [path for place in places for path in glob.glob(place)]
        if found:
            ctypes.CDLL(found[0])
        elif required:
            raise ValueError(pattern)


def _load():
    directory = os.path.join(os.path.dirname(__file__), "lib")
    if not os.environ.get("TORCH_USE_RTLD_GLOBAL"):
        try:
            ctypes.CDLL(os.path.join(directory, "libtorch_global_deps.so"), ctypes.RTLD_GLOBAL)
            with open("/proc/self/maps") as maps:
                if "libcudart.so" in maps.read():
                    _preload_cuda_deps(required=False)
        except OSError:
            _preload_cuda_deps()
            ctypes.CDLL(os.path.join(directory, "libtorch_global_deps.so"), ctypes.RTLD_GLOBAL)
    return ctypes.CDLL(os.path.join(directory, "libtorch_python.so"))


library = _load()
