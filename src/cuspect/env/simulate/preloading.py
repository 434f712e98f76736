"""Libraries that a framework's Python code opens by path, or has cuda-pathfinder find."""

import posixpath
import re
from collections.abc import Iterator, Sequence

from cuspect.env.simulate.process import Simulation
from cuspect.loader.search import Library
from cuspect.nvidia.libraries import MAJORS, family_of, read_name, soname_in, stem_of

_MAJORS = tuple(major for major in reversed(MAJORS) if major >= 12)
_SONAME = r"lib[\w+-]+\.so[.\d]*"
# As in `_load("cublas", ["libcublas.so.12", "libcublasLt.so.12"])`.
_FOLDER_AND_NAMES = r"""["'](?P<folder>\w+)["'],\s*\[(?P<names>\s*["']lib[^\]]*)\]"""
_LOADER_STEP = rf"""load_nvidia_dynamic_lib\(["'](?P<stem>\w+)  # through cuda-pathfinder
    | (?<![\w.])(?P<module>[\w.]+)\.load_library\(\)  # another wheel's loader
    | ["'](?P<own>{_SONAME})["']"""
_DOES_WITHOUT = r"DynamicLibNotFoundError|except[^:\n]*\b(Exception|RuntimeError)\b|except:"


def preload_listed(simulation: Simulation, sites: Sequence[str], source: str, why: str) -> bool:
    """Each library from the folder under `nvidia` that the source gives for it. False if it lists none."""
    lists = list(re.finditer(_FOLDER_AND_NAMES, re.sub("#.*", "", simulation.tree.read_text(source))))
    for listed in lists:
        for name in re.findall(_SONAME, listed["names"]):
            paths = (f"{site}/nvidia/{listed['folder']}/lib/{name}" for site in sites)
            if path := next(filter(simulation.tree.exists, paths), None):
                simulation.try_open(path, why=why)
    return bool(lists)


def follow_loader(simulation: Simulation, sites: Sequence[str], source: str, seen: set[str]) -> list[str]:
    """A wheel's `load.py` calls those of other wheels, and opens its own library.

    Gives the stems of the libraries that it insists on, and that cuda-pathfinder would not find.
    """
    if source in seen:
        return []
    seen.add(source)
    directory, code = posixpath.dirname(source), re.sub("#.*", "", simulation.tree.read_text(source))
    absent = []
    for step in re.finditer(_LOADER_STEP, code, re.VERBOSE):
        if step["stem"]:
            is_found = find_library(simulation, sites, step["stem"], is_real=True)
            absent += [] if is_found or re.search(_DOES_WITHOUT, code) else [step["stem"]]
        elif step["module"]:
            others = (f"{site}/{step['module'].replace('.', '/')}/load.py" for site in sites)
            if other := next(filter(simulation.tree.exists, others), None):
                absent += follow_loader(simulation, sites, other, seen)
        elif paths := simulation.tree.glob(directory, f"lib*/{step['own']}"):
            simulation.open(paths[0])
    return absent


def find_library(simulation: Simulation, sites: Sequence[str], stem: str, *, is_real: bool) -> Library | None:
    """cuda-pathfinder's search: what is loaded, NVIDIA's wheels, conda, the loader's search, the toolkit.

    It is asked for `nvrtc` and not for a release, so it can answer with another CUDA major's.
    A package's own search of this kind goes through ctypes, which passes over PATH on Windows.
    """
    # It opens these first, and in the same way, so that the loader's search has no say in them.
    family = family_of(f"lib{stem}.so")
    for dependency in (one for one in (family.first if family else ()) if one != stem):
        find_library(simulation, sites, dependency, is_real=is_real)
    if loaded := next((one for name, one in simulation.process.names.items() if _is_own(name, stem)), None):
        return loaded
    places = (_windows_places if simulation.tree.is_windows else _places)(simulation, sites, stem)
    caller = simulation.search.program if is_real or not simulation.tree.is_windows else None
    attempts = (
        simulation.open(place, None if "/" in place else caller, why="cuda-pathfinder's search")
        for place in places
    )
    found = next(filter(None, attempts), None)
    if found:
        folder = [posixpath.dirname(found.path)]
        simulation.extend_search(folder, folder)
    # NVRTC 13.0 has no search path that leads to its other half, so that is opened for it.
    if found and stem == "nvrtc" and not (found.file.rpath or found.file.runpath):
        for path in simulation.tree.glob(posixpath.dirname(found.path), "libnvrtc-builtins.so.*")[-1:]:
            simulation.open(path, why="cuda-pathfinder's search")
    return found


def _is_own(name: str, stem: str) -> bool:
    return stem_of(name) == stem and not read_name(name).is_bundled


def _places(simulation: Simulation, sites: Sequence[str], stem: str) -> Iterator[str]:
    tree, variables, pattern = simulation.tree, simulation.system.variables, f"lib{stem}.so*"
    inside = ("nvvm/lib64",) if stem == "nvvm" else ("lib64", "lib")

    def within(prefix: str | None) -> list[str]:
        return (
            [path for inner in inside for path in tree.glob(prefix, f"{inner}/{pattern}")] if prefix else []
        )

    for folder in ("cu[0-9][0-9]/lib", "*/lib", "*/nvvm/lib64"):
        for site in sites:
            yield from reversed(tree.glob(site, f"nvidia/{folder}/{pattern}"))
    yield from within(variables.get("CONDA_PREFIX"))
    yield from dict.fromkeys(filter(None, (soname_in(stem, (major,)) for major in _MAJORS)))
    yield from within(variables.get("CUDA_PATH") or variables.get("CUDA_HOME"))
    # NVVM is never in the loader's search, so it is looked for in the toolkit whose runtime is.
    for major in _MAJORS if stem == "nvvm" else ():
        if runtime := simulation.search.find(f"libcudart.so.{major}"):
            directory = posixpath.dirname(tree.resolve(runtime.path))
            yield from within(directory.partition("/targets/")[0].removesuffix("/lib64"))


def _windows_places(simulation: Simulation, sites: Sequence[str], stem: str) -> Iterator[str]:
    variables = simulation.system.variables

    def within(home: str | None, *folders: str) -> list[str]:
        globs = (f"{folder}/{stem}[6_]*.dll" for folder in folders if home)
        paths = (path for one in globs for path in reversed(simulation.tree.glob(home or "", one)))
        return [path for path in paths if stem_of(posixpath.basename(path)) == stem]

    for site in sites:
        yield from within(f"{site}/nvidia", "*/bin/x86_64", "*/bin", "*/nvvm/bin")
    yield from within(variables.get("CONDA_PREFIX"), "Library/bin/x64", "Library/bin", "Library/nvvm/bin")
    yield from dict.fromkeys(filter(None, (soname_in(stem, (major,)) for major in _MAJORS)))
    toolkit = variables.get("CUDA_PATH") or variables.get("CUDA_HOME")
    yield from within(toolkit, "bin/x64", "bin", "nvvm/bin/x64", "nvvm/bin")
