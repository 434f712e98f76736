"""What torch was built with, read from its files."""

import os
import re
from collections.abc import Iterable

from cuspect.env.loader.dynamic import SharedObjects
from cuspect.env.probes.distributions import required_name
from cuspect.env.probes.inventory import Inventory
from cuspect.env.report import Torch
from cuspect.env.system import python_constant

_TARGET = rb"(?:sm|compute)_\d+[af]?"
_TARGET_LIST = rb"\0(%s(?: %s)+)\0" % (_TARGET, _TARGET)


def probe_torch(inventory: Inventory) -> Torch | None:
    distribution = inventory.get("torch")
    directory = inventory.locate("torch", distribution)
    if directory is None:
        return None
    version_file = os.path.join(directory, "version.py")
    # The package's metadata lacks the `+cu130` and the CUDA version.
    version = python_constant(version_file, "__version__") or (distribution.version if distribution else None)
    if version is None:
        return None
    backends = {"hip": "ROCm", "xpu": "XPU"}
    cuda = python_constant(version_file, "cuda")
    other_backend = next((name for key, name in backends.items() if python_constant(version_file, key)), None)
    if not os.path.isfile(version_file) and "+cpu" not in version:
        tag = re.search(r"\+cu(\d+)(\d)", version)
        cuda, other_backend = (f"{tag[1]}.{tag[2]}", None) if tag else (None, "an unknown backend")
    files = SharedObjects()
    core_path = os.path.join(directory, "lib", "libc10.so")
    # conda keeps the libraries in its own lib, and links only some of them into the package.
    homes = (os.path.dirname(path) for path in (core_path, os.path.realpath(core_path)))
    core = files.usable(core_path)
    bindings = next(filter(None, (files.usable(f"{home}/libtorch_python.so") for home in homes)), None)
    cudnn_pins = (
        re.search(r"==\s*([\d.]+)", line.partition(";")[0])
        for line in (distribution.requirements if distribution else ())
        if re.fullmatch(r"nvidia-cudnn(-cu\d+)?", required_name(line))
    )
    return Torch(
        version=version,
        path=directory,
        cuda=cuda,
        other_backend=other_backend,
        cxx11_abi=_has_cxx11_abi(core.tables.exports) if core else None,
        targets=tuple(((bindings and bindings.tables.search_constants(_TARGET_LIST)) or "").split()),
        cudnn=next((pin[1] for pin in cudnn_pins if pin), None),
    )


def _has_cxx11_abi(symbols: Iterable[str]) -> bool:
    """Only torch's own symbols tell. Old builds also export parts of a newer libstdc++."""
    return any(symbol.startswith("_ZN3c10") and "__cxx11" in symbol for symbol in symbols)
