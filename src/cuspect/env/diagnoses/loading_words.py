"""Says why a binary cannot load: a few words for the table, and the evidence for the finding."""

import posixpath
import re
from importlib.util import find_spec
from typing import NamedTuple

from cuspect.elf.mangling import are_abi_twins, short_name, uses_cxx11_abi
from cuspect.env.model.loading import (
    ABSENCE_CAUSES,
    VERSION_CAUSES,
    WINDOWS_CAUSES,
    Cause,
    LinkedPackage,
    LoadFailure,
)
from cuspect.env.model.report import EnvReport
from cuspect.loader.outcomes import SEARCH_PATH_RULES

MKL_SYMBOL = "iJIT_NotifyEvent"
FFMPEG_LIBRARY = re.compile(r"lib(av|sw)[a-z]+\.so|(av|sw)[a-z]+-\d+\.dll")
_STRING = re.compile(r"std::(__cxx11::)?basic_string<char, std::char_traits<char>, std::allocator<char> ?>")
_LONGEST_SIGNATURE = 120
_ABI_NAMES = {True: "the C++11 ABI", False: "the old C++ ABI"}
_AGES: dict[Cause, str] = {
    "newer-release": "a newer",
    "older-release": "an older",
    "other-release": "another",
}


class Wording(NamedTuple):
    cause: str
    evidence: str


def readable(symbol: str) -> str:
    """With its parameters, if there is a demangler and they fit a line."""
    if symbol.startswith(("_Z", "?")) and find_spec("pydemumble"):
        from cuspect.core.demangling import demangled

        whole = _STRING.sub(r"std::\1string", demangled([symbol]).get(symbol, ""))
        if 0 < len(whole) <= _LONGEST_SIGNATURE:
            return whole
    return short_name(symbol)


def describe(report: EnvReport, package: LinkedPackage, failure: LoadFailure) -> Wording:
    binary = asker = (
        "Its Python code" if "/lib-dynload/_ctypes." in failure.binary else own_name(failure.binary)
    )
    if failure.needed_by and failure.needed_by != failure.binary:
        asker = f"{binary} loads {posixpath.basename(failure.needed_by)}, which"
    thing = readable(failure.symbol) if failure.symbol else failure.library
    if failure.cause in WINDOWS_CAUSES:
        from cuspect.env.diagnoses.windows_loading import describe_on_windows

        return describe_on_windows(failure, asker)
    if failure.cause in VERSION_CAUSES:
        return _of_version(report, failure, f"{asker} needs {failure.wanted or thing}")
    if failure.cause in ABSENCE_CAUSES:
        return _of_absence(report, package, failure, f"{asker} needs {thing}")
    if failure.cause == "dependency":
        return _of_dependency(failure)
    if wording := _of_own_check(report, failure, binary):
        return wording
    if failure.cause == "cxx-abi":
        return _of_abi(report, package, failure, binary)
    if failure.symbol or failure.cause in _AGES:
        return _of_symbol(report, package, failure, f"{asker} needs {thing}")
    if failure.cause == "damaged" and failure.library and failure.path != failure.binary and failure.why:
        evidence = f"The search for it stops at {_copy(report, failure)} which is not a shared library."
        return Wording(f"{failure.library} is damaged", evidence)
    return _of_file(report, failure, own_name(failure.path or failure.binary))


def _of_own_check(report: EnvReport, failure: LoadFailure, binary: str) -> Wording | None:
    """The package's Python code refuses this torch before the loader is asked."""
    if failure.cause == "cuda-check":
        torch = f"{_release(report, 'torch')}, which is for CUDA {report.torch_cuda}"
        return Wording(f"built for CUDA {failure.wanted}", f"Its import refuses {torch}.")
    if failure.cause in _AGES and failure.offered and not failure.symbol:
        evidence = f"It has a library for each torch up to {failure.offered}, such as {binary}"
        return Wording("built for another torch", f"{evidence}, and none for {_release(report, 'torch')}.")
    if failure.cause == "other-release" and failure.wanted and not failure.symbol:
        evidence = f"Its import leaves out {binary}, except with torch {failure.wanted}."
        return Wording("built for another torch", evidence)
    return None


def _of_dependency(failure: LoadFailure) -> Wording:
    if failure.offered:
        return Wording(f"it refuses {failure.supplier} {failure.offered}", "Its import checks that release.")
    return Wording(f"{failure.supplier} is not installed", "It always imports that.")


def _of_file(report: EnvReport, failure: LoadFailure, name: str) -> Wording:
    if failure.cause == "python":
        return Wording(f"built for Python {failure.wanted}", f"Python {failure.offered} cannot use {name}.")
    if failure.cause == "processor":
        return Wording(f"built for {failure.wanted}", f"Python on {failure.offered} cannot use {name}.")
    if failure.cause == "numpy":
        return Wording("built for NumPy 1", f"numpy {failure.offered} refuses {name}.")
    if failure.cause == "executable-stack":
        return Wording("needs an executable stack", f"{name} asks for one, which glibc refuses from 2.41 on.")
    owners = (one.package for one in report.missing_files if failure.path in one.paths)
    if owner := next((one for one in owners if one != failure.package), None):
        return Wording(f"a module of {owner} is gone", f"It imports {name}, which is missing.")
    return Wording("a binary is damaged", f"{name} is missing, cut short or not a library for this system.")


def _of_absence(report: EnvReport, package: LinkedPackage, failure: LoadFailure, needs: str) -> Wording:
    torch = _release(report, "torch")
    if failure.cause == "no-framework":
        return Wording(f"{failure.supplier} is not installed", f"{needs}.")
    if failure.cause == "cuda-torch":
        return Wording("built for a CUDA torch", f"{needs}, and {torch} is not a CUDA build.")
    if failure.cause == "rocm-torch":
        return Wording("built for AMD's ROCm", f"{needs}, which is not here.")
    if failure.cause == "cuda-major":
        cause = f"built for {'another torch and ' if package.pin else ''}CUDA {failure.wanted}"
        return Wording(cause, f"{needs}, and {torch} is for CUDA {report.torch_cuda}.")
    absent = "FFmpeg" if FFMPEG_LIBRARY.match(failure.library or "") else failure.library
    return Wording(f"{absent} is not found", f"{needs}, and the loader finds it nowhere.")


def _of_version(report: EnvReport, failure: LoadFailure, needs: str) -> Wording:
    if failure.cause == "glibc":
        have = glibc_here(report, failure)
        return Wording("built for a newer glibc", f"{needs}, and the system has {have or 'an older one'}.")
    stem = (failure.library or "").partition(".so")[0]
    cause = f"an older {stem} wins" if failure.good_copy else f"built for a newer {stem}"
    if failure.cause == "libstdc++" and is_from_conda(report, failure):
        cause = f"conda's older {stem} wins"
    lacks = f"ends at {failure.offered}" if failure.offered else "lacks it"
    return Wording(cause, f"{needs}, and {_copy(report, failure)} {lacks}.{_better(report, failure)}")


def _of_abi(report: EnvReport, package: LinkedPackage, failure: LoadFailure, binary: str) -> Wording:
    torch = report.torch if failure.supplier == "torch" else None
    is_twin = are_abi_twins(failure.symbol or "", failure.offered or "")
    has_new = bool(torch.cxx11_abi if torch and not is_twin else uses_cxx11_abi(failure.offered or ""))
    supplier = _release(report, failure.supplier or failure.library)
    evidence = f"{binary} uses {_ABI_NAMES[not has_new]}, and {supplier} {_ABI_NAMES[has_new]}"
    also = f"another {failure.supplier} and " if package.pin else ""
    lacks = f", so {readable(failure.symbol)} is undefined" if failure.symbol else ""
    return Wording(f"built for {also}the other C++ ABI", f"{evidence}{lacks}.")


def _of_symbol(report: EnvReport, package: LinkedPackage, failure: LoadFailure, needs: str) -> Wording:
    is_built_here = (installed := report.package(package.name)) and installed.origin
    if failure.cause == "python":
        return Wording("built for another Python", f"{needs}, which this Python lacks.")
    if failure.cause in _AGES:
        cause = f"built for {_AGES[failure.cause]} {failure.supplier}"
        return Wording(cause, f"{needs}, which {_release(report, failure.supplier)} lacks.")
    if failure.symbol == MKL_SYMBOL:
        return Wording("built for an older MKL", f"{needs}, which MKL dropped in 2024.1.")
    if failure.library and not failure.path:
        return Wording(f"not linked to {failure.library}", f"{needs}, which is a function of that library.")
    if not failure.path:
        return Wording("a symbol is missing", f"{needs}, which none of its libraries defines.")
    cause = "built for a newer driver" if failure.cause == "driver" else f"the wrong {failure.library} loads"
    if failure.cause != "driver" and not (failure.good_copy or (package.version and not is_built_here)):
        cause = f"built for another release of {failure.library}"
    return Wording(cause, f"{needs}, which {_copy(report, failure)} lacks.{_better(report, failure)}")


def _copy(report: EnvReport, failure: LoadFailure) -> str:
    rule = (
        f"the {report.search_variable} entry {failure.found_in}"
        if failure.rule in SEARCH_PATH_RULES
        else failure.why
    )
    copy = _with_version(report, failure.path)
    return f"{copy}, found through {rule}," if rule else copy


def _better(report: EnvReport, failure: LoadFailure) -> str:
    return (
        f" {_with_version(report, failure.good_copy)} has it, but is not the copy that loads."
        if failure.good_copy
        else ""
    )


def _with_version(report: EnvReport, path: str | None) -> str:
    copies = (copy for library in report.libraries for copy in library.copies)
    version = next((copy.version for copy in copies if copy.path == path), None)
    return f"{path} (version {version})" if version else str(path)


def glibc_here(report: EnvReport, failure: LoadFailure) -> str:
    """A library's newest version can be older than its glibc, since not every release adds one."""
    libc = report.host.libc if report.host else ""
    return libc if libc.startswith("glibc ") else (failure.offered or "").replace("GLIBC_", "glibc ")


def is_from_conda(report: EnvReport, failure: LoadFailure) -> bool:
    """In a conda environment, or in the conda that a virtual environment was made from."""
    python, path, supplier = report.python, failure.path or "", report.package(failure.supplier)
    return (
        bool(python and python.kind == "conda" and path.startswith(f"{python.prefix}/"))
        or bool(supplier and supplier.manager == "conda")
        or bool(re.search(r"/((ana|mini)conda|(mini|mamba)forge|conda)\d?/", path))
    )


def own_name(path: str) -> str:
    """`torchvision/_C.so`."""
    return re.split(r"/(?:site|dist)-packages/", posixpath.normpath(path))[-1]


def _release(report: EnvReport, name: str | None) -> str:
    package = report.torch if name == "torch" else report.package(name)
    return f"{name} {package.version}" if package else str(name)
