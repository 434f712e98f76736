"""Which packages hold device code, or link to CUDA or to a framework."""

import posixpath
import re
from collections.abc import Collection, Iterable, Iterator, Sequence
from contextlib import suppress
from typing import NamedTuple
from weakref import WeakKeyDictionary

from cuspect.core.errors import InputError
from cuspect.fs.tree import Tree
from cuspect.loader.files import SharedObjects, needs_of, sections_named
from cuspect.nvidia.libraries import is_cuda_library
from cuspect.packages.contents import Contents
from cuspect.packages.distributions import Distribution
from cuspect.packages.inventory import Inventory
from cuspect.packages.model import Torch
from cuspect.packages.releases import numbers
from cuspect.packages.shipped import framework_of

_NAMED_FOR_A_PROCESSOR = re.compile(r"[-+]([cg]pu|cuda)\b")
# A package's modules are built together, so the largest few speak for hundreds.
_SAMPLED = 2
_LINKER_SCRIPT, _LARGEST_SCRIPT = rb"\A[^\0]*\b(INPUT|GROUP) *\(", 8192
_FOR_ONE_TORCH = re.compile(r"torch[-_]?(\d)[_.]?(\d+)")


class Binary(NamedTuple):
    """`inner` is its path from where it is imported. `uses_cuda` also counts what its siblings do for it."""

    path: str
    inner: str
    needed: tuple[str, ...] = ()
    uses_cuda: bool = False

    @property
    def name(self) -> str:
        return posixpath.basename(self.path)

    @property
    def framework(self) -> str | None:
        return next(filter(None, map(framework_of, self.needed)), None)


# Each trial of a fix asks for these again.
_known: WeakKeyDictionary[Contents, Sequence[Binary]] = WeakKeyDictionary()
_in_conda: WeakKeyDictionary[Inventory, set[str]] = WeakKeyDictionary()


def is_library_wheel(contents: Contents) -> bool:
    """One of NVIDIA's that only holds libraries for others to load."""
    names = map(posixpath.basename, contents.binaries)
    return contents.name.startswith("nvidia-") and not any(
        re.search(r"\.(cpython-|abi3|pyd$)", n) for n in names
    )


def read_binaries(packages: Iterable[Contents], outside: Collection[str] = ()) -> dict[str, list[Binary]]:
    """`outside` are libraries of no Python package that use CUDA, by their names before `.so`."""
    found = {one.name: list(_read_all(one)) for one in packages}
    needed = (name for binaries in found.values() for one in binaries for name in one.needed if outside)
    return _with_users(found, [name for name in needed if name.partition(".so")[0] in outside])


def condas_cuda_users(inventory: Inventory) -> set[str]:
    """conda keeps a project's libraries apart from its modules, which then show no sign of CUDA."""
    if inventory not in _in_conda:
        records = (one for one in inventory.distributions if not one.is_python and one.mentions_cuda)
        paths = (claim.path for one in records for claim in one.claims if "-packages/" not in claim.path)
        names = {path: posixpath.basename(path) for path in paths if ".so" in path}
        own = (path for path, name in names.items() if not (is_cuda_library(name) or framework_of(name)))
        users = (path for path in own if _read(inventory.tree, path, "").uses_cuda)
        _in_conda[inventory] = {names[path].partition(".so")[0] for path in users}
    return _in_conda[inventory]


def _read_all(contents: Contents) -> Sequence[Binary]:
    if contents not in _known:
        read = (_read(contents.tree, *entry) for entry in contents.binaries.items())
        _known[contents] = [one for one in read if not _is_linker_script(contents.tree, one)]
    return _known[contents]


def binaries_of(contents: Contents, files: SharedObjects) -> list[Binary]:
    """Without looking for device code, which would unpack a wheel's members once more."""
    binaries = []
    for path, inner in contents.binaries.items():
        needed = file.needed if (file := files.usable(path)) else ()
        binaries.append(Binary(path, inner, needed, any(map(is_cuda_library, needed))))
    binaries = [one for one in binaries if not _is_linker_script(contents.tree, one)]
    return _with_users({contents.name: binaries})[contents.name]


def _is_linker_script(tree: Tree, binary: Binary) -> bool:
    """A text that is named like a library, for builds to link against."""
    status = None if binary.needed else tree.find(binary.path)
    is_small = status is not None and status.size < _LARGEST_SCRIPT
    return is_small and re.search(_LINKER_SCRIPT, tree.read_bytes(binary.path)) is not None


def cpu_build_doubt(contents: Contents, files: SharedObjects) -> str | None:
    """For a package without CUDA code that could be the CPU build of a project which has some."""
    found = contents.distribution
    own = [path for path, inner in contents.binaries.items() if ".libs/" not in inner]
    if not own or found.name.startswith(("nvidia-", "cuda-")):
        return None
    # What came along with another package is seldom meant for the GPU, whatever its description says.
    is_chosen = not contents.inventory.is_required(found.name)
    is_likely = bool(_NAMED_FOR_A_PROCESSOR.search(f"{found.name} {found.version}")) or (
        is_chosen and found.mentions_cuda
    )
    if is_chosen and not is_likely:
        largest = sorted(own, key=lambda path: -(status.size if (status := files.tree.find(path)) else 0))
        with suppress(InputError):
            sampled = filter(None, map(files.usable, largest[:_SAMPLED]))
            is_likely = any(file.search_constants(rb"(CUDA)") for file in sampled)
    return "it speaks of CUDA, but none of its binaries links to it" if is_likely else None


def named_torch(binary: Binary) -> tuple[int, ...]:
    """The series of torch in the path of one of several builds."""
    named = _FOR_ONE_TORCH.search(binary.inner)
    return tuple(map(int, named.groups())) if named else ()


def entry_points(binaries: Sequence[Binary], torch: Torch | None) -> Iterator[Binary]:
    """All but the libraries that are there for others, and the builds that are named for another torch."""
    needed = {name.partition(".so")[0].lower() for one in binaries for name in one.needed}
    series = numbers(torch.version)[:2] if torch else ()
    for binary in binaries:
        is_for_other = len(binaries) > 1 and named_torch(binary) not in ((), series)
        is_library = binary.name.startswith("lib") or binary.name.endswith(".dll")
        is_beneath = is_library and binary.name.partition(".so")[0].lower() in needed
        if not (is_for_other or ".libs/" in binary.inner or is_beneath):
            yield binary


def unmet_pin(contents: Contents, name: str, release: str | None, python_version: str) -> str | None:
    """The releases of `name` that the package requires, unless `release` is among them."""
    if lines := contents.distribution.requirements_on(name):
        from cuspect.packages.pins import judge_pin

        installed = Distribution(name, release, "pip", "") if release else None
        pin = judge_pin(contents.name, lines, installed, python_version)
        return pin.specifier if pin and not pin.met else None
    return None


def _with_users(found: dict[str, list[Binary]], outside: Collection[str] = ()) -> dict[str, list[Binary]]:
    """Whatever needs a library that uses CUDA, from any package, uses it too."""
    known = -1
    while len(users := [b.name for binaries in found.values() for b in binaries if b.uses_cuda]) > known:
        known, all_users = len(users), {*users, *outside}
        for binaries in found.values():
            # A package's own library comes before another's of the same name.
            names = all_users - {b.name for b in binaries} | {b.name for b in binaries if b.uses_cuda}
            binaries[:] = [b if names.isdisjoint(b.needed) else b._replace(uses_cuda=True) for b in binaries]
    return found


def _read(tree: Tree, path: str, inner: str) -> Binary:
    binary = Binary(path, inner)
    try:
        with tree.open(path) as source:
            needed = needs_of(source)
            binary = Binary(path, inner, needed, any(map(is_cuda_library, needed)))
            if not binary.uses_cuda and any(sections_named(source, b".nv_fatbin")):
                return binary._replace(uses_cuda=True)
    except (OSError, InputError) as error:
        tree.note(path, error)
    return binary
