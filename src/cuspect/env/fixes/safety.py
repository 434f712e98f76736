"""Keeps a fix from doing harm. A step that is not known to be safe says what is needed, with no command."""

from collections.abc import Collection, Iterator, Sequence
from itertools import product

from cuspect.env.model.report import EnvReport
from cuspect.env.model.steps import Fix, Install, Manual, Or, Rebuild, Remove, Step
from cuspect.nvidia.wheels import shares_libraries, wheel_major
from cuspect.output.wording import listed
from cuspect.packages.distributions import required_name
from cuspect.packages.model import Package
from cuspect.packages.pins import excludes, is_met
from cuspect.packages.published_torch import INDEX, TORCH_PARTNERS, is_release
from cuspect.packages.releases import tag_of


def made_safe(report: EnvReport, fix: Fix) -> Fix:
    """Nothing is removed before all that takes its place is installed."""
    steps = [_checked(report, step, fix) for step in fix if not isinstance(step, Remove)]
    removals = [step for step in fix if isinstance(step, Remove)]
    is_change = any(_changes_packages(report, step) or _asks_for_a_release(report, step) for step in fix)
    if report.python and report.python.project and is_change:
        others = (step for step in steps if not isinstance(step, Install | Rebuild))
        return _in_project(report.python.project, (*steps, *removals)), *others
    return _with_removal(report, steps, removals, fix) if removals else tuple(steps)


def _with_removal(report: EnvReport, steps: Sequence[Step], removals: Sequence[Remove], fix: Fix) -> Fix:
    removal = Remove(
        tuple(dict.fromkeys(name for step in removals for name in step.packages)),
        tuple(install for step in removals for install in step.restores),
    )
    restores = [_checked(report, one, fix) for one in (*removal.restores, *_sharing_files(report, removal))]
    # pip cannot bring back what somebody built, and must not remove what conda installed.
    is_precious = any(
        one.origin or one.manager == "conda" for one in map(report.package, removal.packages) if one
    )
    if is_precious or any(isinstance(step, Manual) and step.packages for step in (*steps, *restores)):
        again = " and install again what shares their files" if restores else ""
        tool = " with conda" if _is_condas(report, removal) else ""
        text = f"{'then ' if steps else ''}uninstall {listed(removal.packages, 9)}{tool}{again}"
        return (*steps, Manual("remove", text))
    # The first install proves that the second can be had.
    whole = (*steps, *restores[len(removal.restores) :], removal, *restores)
    return tuple(sorted(whole, key=lambda step: isinstance(step, Or)))


def _is_condas(report: EnvReport, removal: Remove) -> bool:
    return all(one.manager == "conda" for one in report.packages if one.name in removal.packages)


def installed_again(package: Package) -> Install:
    install = brings_requirements(package)._replace(again=True)
    return install._replace(requirements=(package.conda_release,)) if package.conda_release else install


def other_release(report: EnvReport, name: str, specifier: str) -> Install:
    """With the tool that installed the present one, since neither knows of the other's files."""
    present = report.package(name)
    return Install((name + specifier,), manager=present.manager if present else "pip")


def brings_requirements(package: Package, note: str = "") -> Install:
    """Naming the installed release brings back what it requires."""
    if package.manager == "conda":
        return Install(
            (f"{'pytorch' if package.name == 'torch' else package.name}={package.version}",), note, "conda"
        )
    tag = tag_of(package.version)
    is_from_torch = package.name in ("torch", *TORCH_PARTNERS) and tag and is_release(package.version)
    return Install(
        (f"{package.name}=={package.version}",), note, index_url=f"{INDEX}/{tag}" if is_from_torch else None
    )


def _sharing_files(report: EnvReport, removal: Remove) -> list[Install]:
    gone = set(removal.packages)
    restored = {required_name(line) for one in removal.restores for line in one.requirements}
    sharing = {name for clash in report.overwrites if gone & set(clash.packages) for name in clash.packages}
    return [installed_again(one) for one in map(report.package, sorted(sharing - gone - restored)) if one]


def is_installed(report: EnvReport, step: Install) -> bool:
    present = list(map(brings_requirements, report.packages))
    is_same = {line for one in present for line in one.requirements}.issuperset(step.requirements)
    return is_same and step.index_url in (None, *(one.index_url for one in present))


def _changes_packages(report: EnvReport, step: Step) -> bool:
    if isinstance(step, Rebuild):
        return not ((package := report.package(step.package)) and package.origin)
    return isinstance(step, Remove) or (isinstance(step, Install) and not is_installed(report, step))


def _asks_for_a_release(report: EnvReport, step: Step) -> bool:
    packages = (
        map(report.package, step.packages) if isinstance(step, Manual) and step.kind == "install" else ()
    )
    return any(one and not one.origin for one in packages)


def _in_project(file: str, fix: Fix) -> Manual:
    changes = [change for step in fix for change in _project_changes(step)]
    names = tuple(name for step in fix for name in touched(step))
    there = f". There, {'; '.join(changes)}" if changes else ""
    text = f"the change belongs in {file}, since the next sync would undo any other{there}"
    return Manual("install", text, packages=names)


def _project_changes(step: Step) -> Iterator[str]:
    if isinstance(step, Install) and not step.again:
        source = f" from {step.index_url}" if step.index_url else ""
        yield f"require {' and '.join(step.requirements)}{source}"
        yield from ["declare CUDA under system-requirements"] if step.manager == "conda" else ()
    elif isinstance(step, Remove):
        yield f"drop {listed(step.packages, 9)}, with an override if another package requires it"
        yield "then make the environment anew"
    elif isinstance(step, Rebuild):
        settings = " ".join(map("=".join, step.variables))
        yield f"have {step.package} built from source{f' with {settings}' if settings else ''}"


def touched(step: Step) -> tuple[str, ...]:
    """The packages that a step changes."""
    match step:
        case Install(requirements):
            return tuple(map(required_name, requirements))
        case Rebuild(package):
            return (package,)
        case Remove(packages) | Manual(packages=packages):
            return packages
    return ()


def _checked(report: EnvReport, step: Step, fix: Fix) -> Step:
    if isinstance(step, Or):
        return Or(_checked(report, step.step, fix))
    leaving = [name for one in fix if isinstance(one, Remove) for name in one.packages]
    if isinstance(step, Install) and (text := next(objections(report, step, leaving), None)):
        return Manual("install", text, packages=touched(step))
    is_pixi = report.python is not None and "/.pixi/envs/" in report.python.prefix
    if is_pixi and isinstance(step, Install | Rebuild) and not _changes_packages(report, step):
        return Manual("install", "in the project's directory", "pixi reinstall")
    return step


def objections(report: EnvReport, step: Install, leaving: Collection[str] = ()) -> Iterator[str]:
    """Why the step must not be run as it stands, if the `leaving` packages are removed too."""
    installed = [one for one in map(report.package, touched(step)) if one and one.manager == step.manager]
    wanted, is_same = " and ".join(step.requirements), is_installed(report, step)
    if any(line.endswith("=") for line in step.requirements):  # No record tells its release.
        yield f"install {listed(touched(step), 9)} again, from where it came"
    for package in installed:
        if _is_not_from_the_index(package, step, is_same=is_same):
            place = (package.origin and package.origin.place) or "where it came from"
            again = f"{package.name} again{'' if step.again else ', with what it requires,'}"
            yield f"install {again if is_same else wanted} from {place}"
    if is_same:
        return
    if (machine := report.host and report.host.machine) not in (None, "", "x86_64"):
        yield f"install a build of {listed(touched(step), 9)} for {machine}; on x86-64, that is {wanted}"
    if step.manager == "pip":
        source = f" from {step.index_url}" if step.index_url else ""
        moved = _moved_by_an_extra(report, step)
        for conflict in (*_broken_pins(report, step), *moved, *_overwritten_wheels(report, step, leaving)):
            yield f"{wanted}{source} would mend it, but {conflict}. Change both, or use two environments"


def _is_not_from_the_index(package: Package, step: Install, *, is_same: bool) -> bool:
    """The index that the step would ask may then have something else under that name."""
    return bool(package.origin) or (step.again and is_same and "+" in package.version and not step.index_url)


def _broken_pins(report: EnvReport, step: Install) -> Iterator[str]:
    version = report.python_version
    for line in step.requirements:
        present = report.package(required_name(line)) or Package("", "")
        for user, pin in present.pinned_by:
            if user not in touched(step) and excludes(pin, line, version) and is_met(pin, present.version):
                yield f"{user} requires {pin.partition(';')[0].strip()}"


def _moved_by_an_extra(report: EnvReport, step: Install) -> Iterator[str]:
    """The extra that brings NVIDIA's wheels may ask for other releases than another package does."""
    asking = {required_name(line) for line in step.requirements if "[" in line}
    for project in (one for one in report.projects if one.package in asking):
        unmet = tuple(
            pin.on + pin.specifier for pin in project.pins if pin.met is False and wheel_major(pin.on)
        )
        others = (one for one in _broken_pins(report, Install(unmet)) if not one.startswith(tuple(asking)))
        yield from others


def _overwritten_wheels(report: EnvReport, step: Install, leaving: Collection[str]) -> Iterator[str]:
    """Some of NVIDIA's wheels write to the same files for every CUDA major."""
    for new, old in product(touched(step), report.packages):
        if shares_libraries(new, old.name) and old.required_by and old.name not in leaving:
            yield f"it would overwrite {old.name}, which {listed(old.required_by, 2)} needs"
