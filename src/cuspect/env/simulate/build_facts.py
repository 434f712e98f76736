"""Which build of a framework is installed, by its files, its binaries and its metadata."""

import re
from collections.abc import Iterable, Mapping, Sequence
from contextlib import suppress
from typing import NamedTuple

from cuspect.core.errors import InputError
from cuspect.env.model.gpu_use import Build
from cuspect.fs.tree import Tree
from cuspect.loader.files import SharedObjects, is_pe, sections_named
from cuspect.loader.search import Library
from cuspect.nvidia.libraries import (
    CUDNN,
    DRIVER,
    dll_name,
    family_of,
    is_core_library,
    major_of,
    read_name,
    soname_in,
    stem_of,
)
from cuspect.nvidia.wheels import named_major, wheel_major, wheel_name
from cuspect.packages.distributions import Distribution, required_name
from cuspect.packages.inventory import Inventory
from cuspect.packages.model import Torch
from cuspect.packages.profile import GpuRule
from cuspect.packages.releases import numbers

_LIBRARY_NAME = re.compile(rb"lib(?:(?:cu|nv|nccl)[A-Za-z_-]*\.so(?:\.\d+)+|cuda\.so)")
_DLL_NAME = re.compile(rb"(?:cu|nv)[A-Za-z_-]*(?:64)?_[\d_]+\.dll|nvcuda\.dll")
_CUDA_KEY = '(?:cuda_version|cuda(?=":))'
# Some linkers keep strings in sections of their own.
_CONSTANTS = (b".rodata", b".rodata.str1.1", b".rodata.str1.8")
_LABEL = re.compile(r"\+cuda(?P<cuda>1\d)\.cudnn(?P<major>\d)(?P<minor>\d)\b")


class BuildFacts(NamedTuple):
    """`binary` is the file that reaches the GPU, and `holders` the packages whose metadata speaks for it."""

    build: Build
    binary: str | None = None
    holders: Sequence[Distribution] = ()
    choices: tuple[str, ...] = ()
    variable: str | None = None


def read_build(rule: GpuRule, main: Distribution, inventory: Inventory, files: SharedObjects) -> BuildFacts:
    for_cuda = _cuda_packages(rule, inventory)
    holders = [main, *for_cuda] if main in for_cuda else [*for_cuda, main]
    binaries = [path for pattern in rule.binaries for path in reversed(inventory.files_like(pattern))]
    says = re.search(r"is_cuda_build\W+(True|False)", _facts_text(rule, inventory))
    if says and says[1] == "False":
        return BuildFacts("cpu")
    is_stated = says or _stated(_CUDA_KEY, rule, inventory)
    if any(found.native_files for found in for_cuda) or (is_stated and binaries):
        return BuildFacts("cuda", next(iter(binaries), None), holders)
    if binary := _cuda_binary(files, binaries):
        return BuildFacts("cuda", binary, holders)
    if any(map(inventory.files_like, rule.other_backends)):
        return BuildFacts("other")
    # If the CUDA code lies in some other file, this is a release that the profile does not describe.
    is_plain = any(map(files.usable, binaries)) and not any(
        uses_cuda(files, path) for path in main.native_files
    )
    is_for_cpu = is_plain or any(map(inventory.named_like, rule.cpu_packages))
    return BuildFacts("cpu" if is_for_cpu else "unknown" if rule.binaries else "cuda", None, holders)


def _cuda_packages(rule: GpuRule, inventory: Inventory) -> list[Distribution]:
    """One name can serve both builds, with a label such as `+cuda11.cudnn86` in the version."""
    labelled = (found for found in inventory.named_like_any(rule.cpu_packages) if "+cu" in found.version)
    return [*inventory.named_like_any(rule.cuda_packages), *labelled]


def _cuda_binary(files: SharedObjects, binaries: Sequence[str]) -> str | None:
    """The first that uses CUDA, or else a damaged one, which may have."""
    damaged = (path for path in binaries if not (files.usable(path) or path in files.tree.unread))
    return next((path for path in binaries if uses_cuda(files, path)), None) or next(damaged, None)


def read_build_for_torch(
    rule: GpuRule, inventory: Inventory, torch: Torch | None, variables: Mapping[str, str]
) -> BuildFacts:
    """Of a package that holds a library for each CUDA release, and picks by torch's."""
    paths = inventory.files_like(rule.by_cuda or "")
    builds = {tag[1]: path for path in paths if (tag := re.search(r"\D(\d+)\.(?:so|dll)$", path))}
    if not builds:
        return BuildFacts("cpu" if any(map(inventory.files_like, rule.binaries)) else "unknown")
    override = variables.get(rule.cuda_variable or "")
    wanted = override or "".join(map(str, numbers(torch.cuda if torch else None)[:2]))
    file, _, sign = (rule.takes_any_minor_if or "").partition(":")
    is_lenient = bool(file) and any(
        sign in inventory.tree.read_text(one) for one in inventory.files_like(file)
    )
    settles = not override and is_lenient and any(tag[:2] == wanted[:2] for tag in builds)
    if not wanted or wanted in builds or settles:
        return BuildFacts("cuda", builds.get(wanted))
    return BuildFacts("unmatched", None, (), tuple(builds), rule.cuda_variable if override else None)


def uses_cuda(files: SharedObjects, path: str) -> bool:
    file = files.usable(path)
    if file is None:
        return False
    if any(family_of(name) or name.endswith(("_cuda.so", "_cuda.dll")) for name in file.needed):
        return True
    names = named_libraries(files.tree, path)
    return has_device_code(files.tree, path) or any(
        name in (DRIVER, dll_name(DRIVER)) or is_core_library(name) for name in names
    )


def has_device_code(tree: Tree, path: str) -> bool:
    with suppress(OSError, InputError), tree.open(path) as source:
        return any(sections_named(source, b".nv_fatbin"))
    return False


def holds_text(library: Library, text: str) -> bool:
    with suppress(InputError):
        return library.file.search_constants(b"(%s)" % re.escape(text).encode()) is not None
    return False


def named_libraries(tree: Tree, path: str) -> list[str]:
    """The CUDA libraries whose whole names are among a binary's constants, ready for dlopen."""
    names: list[bytes] = []
    with suppress(OSError, InputError), tree.open(path) as source:
        pattern = _DLL_NAME if is_pe(source) else _LIBRARY_NAME
        for span in sections_named(source, *_CONSTANTS):
            names += (match[0] for match in source.matches(pattern, *span))
    return sorted(filter(family_of, {name.decode() for name in names}))


def built_for(
    rule: GpuRule, facts: BuildFacts, inventory: Inventory, names: Iterable[str]
) -> tuple[int, ...]:
    """The CUDA release or major. `names` are the libraries that the binary needs or names."""
    if stated := _stated(_CUDA_KEY, rule, inventory):
        return stated
    labels = " ".join(f"{holder.name} {holder.version}" for holder in facts.holders)
    if named := named_major(labels):
        return (named,)
    in_names = set(filter(None, map(major_of, names)))
    required = (required_name(line) for holder in facts.holders for line in holder.requirements)
    majors = in_names or set(filter(None, map(wheel_major, required)))
    return tuple(majors) if len(majors) == 1 else ()


def soname_for(
    stem: str, cuda: tuple[int, ...], rule: GpuRule, facts: BuildFacts, inventory: Inventory
) -> str | None:
    """cuDNN has releases of its own, so the framework has to say which it wants."""
    if stem == "cudnn":
        pinned = re.search(r"[=>~]=\s*(\d+)", pin_on("libcudnn.so", facts) or "")
        if major := _stated("cudnn_version", rule, inventory)[:1] or numbers(pinned[1] if pinned else None):
            return f"libcudnn.so.{major[0]}"
    return soname_in(stem, cuda) if cuda else None


def pin_on(soname: str, facts: BuildFacts) -> str | None:
    """The requirement on the wheel that holds a library, under any extra."""
    family = family_of(soname)
    component = family.wheel.removeprefix("nvidia-") if family and family.wheel else stem_of(soname)
    labels = " ".join(holder.version for holder in facts.holders)
    if component == "cudnn" and (built := _LABEL.search(labels)):
        major = int(built["major"])
        return f"{wheel_name(CUDNN.wheel, int(built['cuda']))}>={major}.{built['minor']},<{major + 1}"
    wheel = rf"nvidia[-_](?:cuda[-_])?(?:{component})(?:[-_]cu\d\d)?\s*\(?[<>=~]"
    lines = (line.partition(";")[0] for holder in facts.holders for line in holder.requirements)
    return next((re.sub(r"[\s()]", "", line) for line in lines if re.match(wheel, line)), None)


def _stated(key: str, rule: GpuRule, inventory: Inventory) -> tuple[int, ...]:
    """On Windows it may be the end of a DLL's name, such as `64_112`."""
    stated = re.search(rf"\b{key}\W+(?:(64_\d+)|(\d+(?:\.\d+)?))", _facts_text(rule, inventory))
    return (read_name(f"any{stated[1]}.dll").numbers if stated[1] else numbers(stated[2])) if stated else ()


def _facts_text(rule: GpuRule, inventory: Inventory) -> str:
    return "".join(map(inventory.tree.read_text, inventory.files_like(rule.facts))) if rule.facts else ""
