"""The true version of a library, found without running it."""

import os
import re

from cuspect.env.loader.dynamic import SharedObject
from cuspect.env.loader.families import Family, belongs_to_driver
from cuspect.env.probes.distributions import Distribution
from cuspect.env.releases import cuda_release
from cuspect.env.system import read_if_present

_CUDNN_CONSTANTS = ("cudnn_graph_version", "cudnn_ops_infer_version", "cudnn_adv_infer_version")


def library_version(family: Family, path: str, file: SharedObject, owner: Distribution | None) -> str | None:
    """From the best source that has one. A header comes last, since it may belong to another copy."""
    # torch's own version says nothing of a library that it bundles.
    if owner and family.package and re.search(family.package, owner.name):
        return owner.version
    return (
        _from_file_name(os.path.basename(os.path.realpath(path)), file)
        or _from_contents(family, file)
        or _from_header(family, path)
    )


def _from_file_name(name: str, file: SharedObject) -> str | None:
    version = name.partition(".so.")[2]
    if belongs_to_driver(name):  # WSL's and Jetson's are all called `.so.1.1`.
        return version if re.match(r"\d{3,}\.", version) else None
    # `.so.11.0` can be a soname, which all of CUDA 11 shares.
    return version if version.count(".") >= (2 if name == file.soname else 1) else None


def _from_contents(family: Family, file: SharedObject) -> str | None:
    if family.text and (text := file.tables.search_constants(family.text)):
        return text
    if family.label == "nvJitLink":
        entries = (re.fullmatch(r"__nvJitLinkCreate_(\d+)_(\d+)", symbol) for symbol in file.tables.exports)
        newest = max(((int(entry[1]), int(entry[2])) for entry in entries if entry), default=None)
        return f"{newest[0]}.{newest[1]}" if newest else None
    if family.label == "cuDNN" and len(constant := file.tables.constant(_CUDNN_CONSTANTS)) == 4:
        return f"{constant[2]}.{constant[1]}.{constant[0]}"
    return None


def _from_header(family: Family, path: str) -> str | None:
    prefix = os.path.dirname(os.path.dirname(os.path.realpath(path)))
    return (
        header_version(os.path.join(prefix, "include", family.header), family.macros)
        if family.header
        else None
    )


def header_version(path: str, macros: tuple[str, ...]) -> str | None:
    """One macro holds a release as 13020 does. Several hold a part each."""
    text = read_if_present(path)
    parts = [
        match[1] for macro in macros if (match := re.search(rf"define\s+{macro}(?:LEVEL)?\s+(\d+)", text))
    ]
    if len(parts) < len(macros):
        return None
    return cuda_release(int(parts[0])) if len(parts) == 1 else ".".join(parts)
