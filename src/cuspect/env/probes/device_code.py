"""Whether the installed device code runs on this machine's GPUs, as `check` judges it."""

import posixpath
from collections import defaultdict
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import TYPE_CHECKING

from cuspect.core.findings import Finding
from cuspect.env.model.hardware import known_hardware
from cuspect.env.model.report import DeviceCodeGap, EnvReport
from cuspect.env.probes.screening import screen
from cuspect.fatbin.units import DeviceCode
from cuspect.fs.system import is_dll
from cuspect.nvidia.libraries import belongs_to_driver
from cuspect.packages.inventory import Inventory
from cuspect.packages.profile import Profile
from cuspect.verdicts.roles import is_feature_library, is_nvidia_library, matches_any

if TYPE_CHECKING:
    from cuspect.verdicts.findings import Problem
    from cuspect.verdicts.packages import Module, ModuleOnGpu

# For a tree that was scanned as it was read: a library's device code, and the error if it is damaged.
# It gives None for a library that it has not seen.
KnownCode = Callable[[str], tuple[DeviceCode | None, Finding | None] | None]


def device_code_gaps(
    report: EnvReport,
    inventory: Inventory,
    imported: Sequence[str],
    mapped: Mapping[str, Sequence[str]],
    profiles: Sequence[Profile],
    known: KnownCode | None = None,
) -> list[DeviceCodeGap]:
    """For the libraries of every package. Of NVIDIA's, only the copies that would load count.

    `mapped` has the files of each package and program. A library of conda's counts for those that load it.
    """
    tree, loaded = inventory.tree, set(map(inventory.tree.resolve, imported))
    is_watched = report.observation is not None and report.observation.source == "run"
    opened = (tree.resolve(one.path) for one in report.libraries if one.path and one.loaded == "first-use")
    files = _by_package(inventory, {*loaded, *opened}, is_watched)
    programs = {one.name for one in report.linked or () if one.kind == "program"}
    for name, maps in mapped.items():
        real = [path for path in map(tree.resolve, maps) if name in programs or _is_condas(inventory, path)]
        _count_for(name, real, files, inventory, loaded)
        loaded |= set(real) if name in programs else set()
    spared = [pattern for profile in profiles for pattern in profile.optional_packages]
    optional = [pattern for profile in profiles for pattern in profile.optional_modules]
    gaps: list[DeviceCodeGap] = []
    for package, members in files.items():
        if not matches_any(package or "", spared):
            gaps += _package_gaps(report, inventory, package, list(members), loaded, optional, known)
    return gaps


def _by_package(inventory: Inventory, used: set[str], only_used: bool) -> dict[str | None, dict[str, None]]:
    """The libraries that are `used`, and each package's own."""
    files: dict[str | None, dict[str, None]] = defaultdict(dict)
    for path in sorted(used):
        files[inventory.recorded_in(path)][path] = None
    for found in () if only_used else inventory.distributions:
        if inventory.is_used(found):
            paths = (
                inventory.tree.resolve(path) for path in found.native_files if ".so" in path or is_dll(path)
            )
            own = (path for path in paths if found.claims or inventory.recorded_in(path) == found.name)
            files[found.name] |= {path: None for path in own if not _is_nvidia(path)}
    return files


def _is_condas(inventory: Inventory, path: str) -> bool:
    owner = inventory.owner(path) if "-packages/" not in path else None
    return owner is not None and not owner.is_python and not _is_nvidia(path)


def _is_nvidia(path: str) -> bool:
    return is_nvidia_library(posixpath.basename(path))


def _count_for(
    name: str,
    paths: Sequence[str],
    files: dict[str | None, dict[str, None]],
    inventory: Inventory,
    loaded: set[str],
) -> None:
    """Moves `paths` to the package or program that maps them. An owner keeps what is `loaded` anyway."""
    for owner in {inventory.recorded_in(path) for path in paths} - {name, None}:
        files[owner] = {path: None for path in files[owner] if path not in paths or path in loaded}
    files[None] = {path: None for path in files[None] if path not in paths}
    files[name] |= dict.fromkeys(paths)


def _package_gaps(
    report: EnvReport,
    inventory: Inventory,
    package: str | None,
    paths: Sequence[str],
    loaded: set[str],
    optional: Sequence[str],
    known: KnownCode | None,
) -> Iterator[DeviceCodeGap]:
    tree, (gpus, driver) = inventory.tree, known_hardware(report)
    read = {path: known and known(path) for path in paths if _is_judged(path) and tree.is_file(path)}
    looks = {path: "doubtful" if found else screen(tree, path, gpus, driver) for path, found in read.items()}
    if "doubtful" not in looks.values():
        return

    from cuspect.verdicts.device_code import read_library
    from cuspect.verdicts.packages import Module

    codes: dict[str, DeviceCode] = {}
    for path, look in looks.items():
        if look == "doubtful":
            code, damage = read[path] or read_library(tree, path, gpus, sample=1)
            codes |= {path: code} if code and code.units else {}
            if damage and (code or path in loaded):
                yield DeviceCodeGap(path, package, path in loaded, damage.message)
        elif not isinstance(look, str):
            codes[path] = look
    modules = [
        Module(code, name, path in loaded, matches_any(name, optional))
        for path, code in codes.items()
        for name in [_module_name(inventory, path)]
    ]
    came_along = _came_along(inventory, package)
    for gap in _gaps_on_gpus(report, package, modules):
        yield gap._replace(came_along=came_along)


def _came_along(inventory: Inventory, package: str | None) -> bool:
    found = inventory.get(package or "")
    return found is not None and inventory.is_required(found.name) and not inventory.is_requested(found)


def _is_judged(path: str) -> bool:
    name = posixpath.basename(path)
    return not (belongs_to_driver(name) or is_feature_library(name))


def _gaps_on_gpus(
    report: EnvReport, package: str | None, modules: Sequence["Module"]
) -> Iterator[DeviceCodeGap]:
    from cuspect.verdicts.findings import module_problems
    from cuspect.verdicts.packages import judge_package

    gpus, driver = known_hardware(report)
    for gpu in gpus:
        verdict = judge_package(modules, gpu, driver)
        for one in verdict.modules:
            is_fatal = one.verdict == "fails" and (one.module.required or not verdict.works)
            for problem in module_problems(one, driver, strict=False):
                if problem.finding.severity == "error":
                    yield gap_of(package, one, problem)._replace(essential=is_fatal)


def _module_name(inventory: Inventory, path: str) -> str:
    sites = (f"{inventory.tree.resolve(site)}/" for site in inventory.path)
    return min((path.removeprefix(site) for site in sites), key=len, default=path)


def gap_of(package: str | None, judged: "ModuleOnGpu", problem: "Problem") -> DeviceCodeGap:
    from cuspect.verdicts.fixes import toolkit_behind

    code, gpu = judged.module.code, judged.outcome.gpu
    toolkit = toolkit_behind(code.units or code.evidence)
    return DeviceCodeGap(
        code.binary.path,
        package,
        essential=True,
        problem=problem.finding.message,
        gpu=gpu.label,
        capability=str(gpu.capability),
        needs_driver=problem.needs if problem.cause == "driver" else None,
        toolkit=str(toolkit) if toolkit else None,
        is_nvidia=judged.module.is_nvidia,
    )
