"""Plays through one process that imports every installed framework and then uses the GPU."""

import os
from collections.abc import Iterator, Sequence

from cuspect.env.loader.cudnn import VersionOf, use_cudnn
from cuspect.env.loader.families import DRIVER, MANAGEMENT, family_of, is_core_library
from cuspect.env.loader.linker import Linker, Loaded
from cuspect.env.loader.search import LIBRARY_PATH, Requester
from cuspect.env.loader.torch import import_torch, use_torch
from cuspect.env.probes.distributions import Distribution
from cuspect.env.probes.inventory import Inventory
from cuspect.env.profile import Profile
from cuspect.env.releases import numbers
from cuspect.env.report import LinkFailure, Moment, Torch
from cuspect.env.system import files_matching


def play_imports(
    linker: Linker,
    inventory: Inventory,
    profiles: Sequence[Profile],
    torch: Torch | None,
    version_of: VersionOf,
) -> None:
    followed = torch is not None and import_torch(linker, torch.path, torch.cuda, inventory.path)
    for profile in profiles:
        for pattern in profile.loads:
            for path in _in_first_site(inventory, pattern):
                linker.open(path)
    linker.failures += _stranded_packages(linker, inventory)

    linker.moment = "first-use"
    use_torch(linker)
    for profile in profiles:
        _open_by_name(linker, inventory, profile)
    if not followed and not any(profile.loads or profile.opens for profile in profiles):
        _open_wheels(linker, inventory)
    use_cudnn(linker, version_of)
    _use_nvrtc(linker, version_of)
    runtime = next((loaded for name, loaded in linker.names.items() if name.startswith("libcudart")), None)
    for name in (DRIVER, MANAGEMENT):
        linker.open(name, runtime)


def wheel_libraries(inventory: Inventory, pattern: str = "lib*.so.*") -> Iterator[str]:
    """The CUDA libraries in the directories of NVIDIA's wheels, whether on record or not."""
    for site in inventory.path:
        yield from (
            path
            for path in files_matching(site, f"nvidia/*/lib/{pattern}")
            if family_of(os.path.basename(path))
        )


def _in_first_site(inventory: Inventory, pattern: str) -> list[str]:
    return next(filter(None, (files_matching(site, pattern) for site in inventory.path)), [])


def _open_by_name(linker: Linker, inventory: Inventory, profile: Profile) -> None:
    """The libraries that a framework gives to dlopen, or to cuda-pathfinder."""
    for package, names in profile.opens.items():
        if distribution := inventory.get(package):
            callers = _in_first_site(inventory, profile.opened_by) if profile.opened_by else []
            caller = linker.open(callers[0]) if callers else None
            for name in names:
                opened = _open_for(distribution, name.removesuffix("?"), caller, linker, inventory)
                # A package with no native code of its own calls none of them.
                if not opened and not name.endswith("?") and distribution.claims:
                    needed_by = caller.path if caller else package
                    linker.failures.append(
                        LinkFailure("not-found", name, needed_by, package, loaded="first-use")
                    )


def _open_for(
    distribution: Distribution, name: str, caller: Loaded | None, linker: Linker, inventory: Inventory
) -> Loaded | None:
    if name in linker.names or not distribution.requirements_on("cuda-pathfinder"):
        return linker.open(name, caller)
    variables = linker.search.system.variables
    conda, home = variables.get("CONDA_PREFIX"), variables.get("CUDA_PATH") or variables.get("CUDA_HOME")
    places = [
        *wheel_libraries(inventory, name),
        *([f"{conda}/lib/{name}"] if conda else []),
        name,
        *(f"{home}/{inner}/{name}" for inner in ("lib64", "lib") if home),
    ]
    return next(filter(None, (linker.open(place, why="cuda-pathfinder's search") for place in places)), None)


def _use_nvrtc(linker: Linker, version_of: VersionOf) -> None:
    for name, nvrtc in list(linker.names.items()):
        if name.startswith("libnvrtc.so") and len(release := numbers(version_of(nvrtc.path))) > 1:
            linker.open(f"libnvrtc-builtins.so.{release[0]}.{release[1]}", nvrtc)


def _open_wheels(linker: Linker, inventory: Inventory) -> None:
    """With no framework to say how, open the wheels' top libraries by path, as their users do."""
    files = {path: file for path in wheel_libraries(inventory) if (file := linker.search.files.usable(path))}
    beneath = {name for file in files.values() for name in file.needed}
    top = [path for path, file in files.items() if file.soname not in beneath]
    # cuda-pathfinder also opens by path what those need, and does so first.
    below = [path for path in files if path not in top] if inventory.get("cuda-pathfinder") else []
    # TensorFlow reaches the wheels through its RUNPATH, which LD_LIBRARY_PATH beats.
    asks_by_name = inventory.named_like("tensorflow*")
    earlier = len(linker.failures)
    for path in (*sorted(below, key=lambda path: len(files[path].needed)), *top):
        name = files[path].soname or os.path.basename(path)
        if name not in linker.names and not name.startswith("libcudnn_"):
            found = linker.search.find(name, linker.search.program) if asks_by_name else None
            linker.open(name if found and found.why == LIBRARY_PATH else path, why="its wheel's directory")
    linker.failures[earlier:] = [
        failure
        for failure in linker.failures[earlier:]
        if is_core_library(os.path.basename(failure.needed_by))
        and (failure.kind != "not-found" or _is_nowhere(failure.soname, inventory))
    ]


def _is_nowhere(name: str, inventory: Inventory) -> bool:
    """Of a library that the search does not find. One that a package holds may well get preloaded."""
    return is_core_library(name) and not (inventory.holds(name) or any(wheel_libraries(inventory, name)))


def _stranded_packages(linker: Linker, inventory: Inventory) -> Iterator[LinkFailure]:
    """Packages all of whose CUDA extensions need a library that is nowhere.

    One that can load is enough, since packages ship builds for several CUDA releases side by side.
    A package that also has extensions without CUDA may never import the others.
    """

    def lacks(extension: Requester) -> str | None:
        needs = (name for name in extension.file.needed if is_core_library(name))
        return next(
            (n for n in needs if not linker.can_find(n, extension) and _is_nowhere(n, inventory)), None
        )

    known = {failure.needed_by for failure in linker.failures}
    for distribution in inventory.distributions:
        extensions = [
            Requester(claim.path, file)
            for claim in distribution.claims
            if _is_extension(claim.path) and (file := linker.search.files.usable(claim.path))
        ]
        users = [one for one in extensions if any(map(is_core_library, one.file.needed))]
        if users and all(one.path not in known and lacks(one) for one in users):
            moment: Moment = "import" if len(users) == len(extensions) else "never"
            name = lacks(users[0]) or ""
            yield LinkFailure("not-found", name, users[0].path, distribution.name, loaded=moment)


def _is_extension(path: str) -> bool:
    name = os.path.basename(path)
    return name.endswith(".so") and (not name.startswith("lib") or ".cpython-" in name or ".abi3." in name)
