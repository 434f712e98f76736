"""Finds every copy of the CUDA libraries, in the places where they hide, and says what each one is."""

import os
from collections import defaultdict
from collections.abc import Iterable, Iterator

from cuspect.env.loader.dynamic import SharedObject
from cuspect.env.loader.families import DRIVER, family_of
from cuspect.env.loader.imports import wheel_libraries
from cuspect.env.loader.search import Search
from cuspect.env.loader.versions import library_version
from cuspect.env.probes.inventory import Inventory
from cuspect.env.report import Copy, DriverKind
from cuspect.env.system import files_matching, names_in

_INSIDE_A_PREFIX = ("lib", "lib64", "targets/*/lib")
_DRIVERS_INSIDE_A_PREFIX = ("lib*/stubs", "targets/*/lib/stubs", "compat", "compat/lib*", "cuda-compat")
_SYSTEM_PREFIXES = ("/usr/local/cuda*", "/opt/cuda")
_STUB_BYTES = 1 << 20
_STUB_FUNCTIONS = 200


def find_copies(
    search: Search, inventory: Inventory, prefixes: Iterable[str], also: Iterable[str]
) -> dict[str, dict[SharedObject, str]]:
    """For each soname, one path to each distinct file."""
    copies: dict[str, dict[SharedObject, str]] = defaultdict(dict)
    for path in dict.fromkeys((*also, *_candidates(search, inventory, prefixes))):
        file = search.files.usable(path) if family_of(os.path.basename(path)) else None
        if file and file.machine == search.program.file.machine:
            name = file.soname if file.soname and family_of(file.soname) else os.path.basename(path)
            copies[name].setdefault(file, path)
    return copies


def _candidates(search: Search, inventory: Inventory, prefixes: Iterable[str]) -> Iterator[str]:
    system = search.system
    yield from wheel_libraries(inventory)
    for path in (claim.path for distribution in inventory.distributions for claim in distribution.claims):
        # Profilers and the like keep private copies of these, which are nobody's concern.
        if (family := family_of(os.path.basename(path))) and not family.optional:
            yield path
    yield from (path for name, paths in search.cache.items() if family_of(name) for path in paths)
    directories = [*search.library_path, *search.default_directories, system.root + "/usr/lib/wsl/lib"]
    directories += (os.path.join(site, "torch", "lib") for site in inventory.path)
    for prefix in (*prefixes, *(path for pattern in _SYSTEM_PREFIXES for path in system.glob(pattern))):
        directories += (path for inner in _INSIDE_A_PREFIX for path in files_matching(prefix, inner))
        for inner in _DRIVERS_INSIDE_A_PREFIX:
            yield from files_matching(prefix, f"{inner}/libcuda.so*")
    for directory in dict.fromkeys(map(os.path.realpath, directories)):
        yield from (os.path.join(directory, name) for name in names_in(directory) if family_of(name))


class Describer:
    """Tells a file's version, owner and kind, reading each file once."""

    def __init__(self, search: Search, inventory: Inventory) -> None:
        self._files = search.files
        self._inventory = inventory
        self._known: dict[str, Copy] = {}

    def __call__(self, path: str) -> Copy:
        if path not in self._known:
            self._known[path] = self._describe(path)
        return self._known[path]

    def _describe(self, path: str) -> Copy:
        real, file, owner = os.path.realpath(path), self._files.usable(path), self._inventory.owner(path)
        name = file.soname if file and file.soname and family_of(file.soname) else os.path.basename(path)
        family = family_of(name)
        if not file or not family:
            return Copy(real, None, owner.name if owner else None)
        version = library_version(family, path, file, owner)
        is_driver = name.startswith(DRIVER.removesuffix(".1"))
        kind = _driver_kind(path, real, file) if is_driver else None
        return Copy(real, version, owner.name if owner else None, driver_kind=kind)


def _driver_kind(path: str, real: str, file: SharedObject) -> DriverKind:
    folders = {*os.path.normpath(path).split(os.sep)[-3:-1], *real.split(os.sep)[-3:-1]}
    # A stub says nothing of itself, but it is tiny, needs not even libc, and has every function.
    hollow = (
        not file.needed and os.path.getsize(path) < _STUB_BYTES and len(file.tables.exports) > _STUB_FUNCTIONS
    )
    if "/usr/lib/wsl/" in real:
        return "wsl"
    if "stubs" in folders or hollow:
        return "stub"
    return "compat" if folders & {"compat", "cuda-compat"} else "native"
