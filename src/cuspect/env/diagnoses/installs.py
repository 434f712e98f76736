"""Packages that are damaged, left over, of the wrong build or out of step."""

import posixpath
from collections import defaultdict
from collections.abc import Iterator, Sequence

from cuspect.core.findings import Severity
from cuspect.env.diagnoses.readiness import Remark, does_not_import, does_not_use_gpu, limited, not_examined
from cuspect.env.diagnoses.shared_files import is_among
from cuspect.env.fixes.safety import installed_again, other_release
from cuspect.env.model.cuda_choice import unused_wheels
from cuspect.env.model.faults import Claim, Fault, of_package
from cuspect.env.model.loading import LoadFailure
from cuspect.env.model.report import EnvReport
from cuspect.env.model.steps import GetBuild, Install, Manual, Remove, Step, by_hand
from cuspect.nvidia.wheels import named_major, wheel_major
from cuspect.output.wording import listed
from cuspect.packages.contents import is_named_a_module
from cuspect.packages.model import MissingFiles, Pin
from cuspect.packages.releases import numbers, public_version


def missing_files(report: EnvReport) -> Iterator[Fault | Remark]:
    fatal = [failure for failure in report.failures if failure.role == "main"]
    fatal += (use.failure for use in report.gpu_uses if use.failure and use.has_profile and report.gpus)
    for gone in report.missing_files:
        hurt = [one for one in fatal if one.path in gone.paths or is_among(one.absent, gone.paths)]
        fault = _files_gone(report, gone, hurt)
        yield fault
        yield from (limited(name, f"files of {gone.package} are gone") for name in fault.stops)
        # What a compiled module imports cannot be read from it.
        names = map(posixpath.basename, gone.paths)
        has_module = any(is_named_a_module(name) and "test" not in name for name in names)
        package = report.package(gone.package)
        for name in filter(report.row, package.required_by if package and has_module else ()):
            yield not_examined(name, f"a module of {gone.package} is gone", "imports")
        if gone.stops_import:
            # Python takes an empty directory for a package.
            remark = does_not_use_gpu if report.was_imported(gone.package) else does_not_import
            yield remark(gone.package, "its files are gone")


def _files_gone(report: EnvReport, gone: MissingFiles, hurt: Sequence[LoadFailure]) -> Fault:
    users = list(dict.fromkeys(one.package for one in hurt if one.package))
    message = (
        f"{gone.package} has {listed(list(map(posixpath.basename, gone.paths)), 3)} on record, "
        f"but not in {posixpath.dirname(gone.paths[0])}. "
        "Uninstalling a package that shared the files is the usual cause."
    )
    message += f" That stops {listed(users, 3)}." if users else ""
    fix = (installed_again(package),) if (package := report.package(gone.package)) else ()
    severity: Severity = "error" if gone.stops_import or hurt else "warning"
    claims = [Claim("files", gone.package)] if gone.stops_import else []
    claims += (Claim("deleted", f"{one.package} {one.library}") for one in hurt)
    stops = (*users, *_users_of_files(report, gone.package))
    subject = of_package(gone.package)
    return Fault("missing-files", severity, subject, message, fix, claims=tuple(claims), stops=stops)


def _users_of_files(report: EnvReport, name: str) -> list[str]:
    """The package, the project that it is a part of, and those that load it if it is a wheel of NVIDIA's."""
    package = report.package(name)
    users = [name, *(package.required_by if package and wheel_major(name) else ())]
    users += [use.package for use in report.gpu_uses if not set(users).isdisjoint(use.covers)]
    return [one for one in users if report.row(one)]


def leftovers(report: EnvReport) -> Iterator[Fault]:
    """NVIDIA's wheels for another CUDA major than torch's, which no other package has a use for."""
    current = numbers(report.torch_cuda)[:1]
    by_major = defaultdict(list)
    for name in unused_wheels(report, current[0]) if current else ():
        by_major[wheel_major(name)].append(name)
    imported = (library for library in report.libraries if library.loaded != "first-use")
    mapped = {copy.package for library in imported for copy in library.copies if copy.mapped}
    disputed = {name for overwrite in report.overwrites for name in overwrite.packages}
    for major, unused in by_major.items():
        if not disputed.issuperset(unused) and not _has_user(report, major):
            loaded = [name for name in unused if name in mapped]
            effect = (
                f"The import loads {listed(loaded, 3)} all the same."
                if loaded
                else "They only take up space."
            )
            message = (
                f"torch is built for CUDA {current[0]}, and nothing requires these wheels for CUDA {major}: "
                f"{listed(unused, 5)}. {effect}"
            )
            severity: Severity = "warning" if loaded else "note"
            yield Fault("leftover-wheels", severity, of_package(unused[0]), message, (Remove(tuple(unused)),))


def _has_user(report: EnvReport, major: int | None) -> bool:
    """A package that is named for a major uses the wheels of its major without requiring them."""
    others = (package for package in report.packages if not package.name.startswith("nvidia-"))
    is_named = any(named_major(f"{package.name} {package.version}") == major for package in others)
    return is_named or major in (
        *(use.cuda for use in report.gpu_uses),
        *(one.cuda for one in report.linked or ()),
    )


def torch_is_cpu_only(report: EnvReport) -> bool:
    return report.torch is not None and not (report.torch.cuda or report.torch.other_backend)


def hardware_named(report: EnvReport) -> str | None:
    """What makes a CPU build worth a word."""
    if report.gpus:
        return report.gpus[0].name
    return "an NVIDIA driver" if report.driver and (report.driver.version or report.driver.cuda) else None


def cpu_only_torch(report: EnvReport) -> Iterator[Fault]:
    if not (report.torch and torch_is_cpu_only(report) and (hardware := hardware_named(report))):
        return
    projects = {one.package: one.name for one in report.projects if one.needs_cuda_torch}
    stopped = (one.package for one in report.failures if (one.cause, one.role) == ("cuda-torch", "main"))
    users = [*projects.values(), *sorted(set(filter(None, stopped)) - projects.keys())]
    message = f"torch {report.torch.version} is a CPU-only build, though this machine has {hardware}."
    message += f" A CUDA build is needed by {listed(users, 3)}." if users else ""
    severity: Severity = "error" if users else "warning"
    follows = (Claim("build", "torch"),) * bool((row := report.row("torch")) and row.hides)
    fix, claims = (GetBuild("torch"),), (Claim("cpu-build", "torch"),)
    yield Fault("cpu-only-torch", severity, of_package("torch"), message, fix, (), claims, follows)


def companions(report: EnvReport) -> Iterator[Fault]:
    for project in report.projects:
        release = public_version(project.version)
        for name, version in project.companions:
            # A source checkout has no release, or calls itself 0.0.0, and matches anything.
            if version and public_version(version) != release and any(numbers(release)):
                message = f"{name} is {version}, but {project.package} is {project.version}; they must match."
                if project.check_disabled_by:
                    message += f" {project.check_disabled_by} is set, so it will import and then misbehave."
                # Its makers publish it where they like, and perhaps not for every release.
                text = f"install {name}=={release} from where you got it, or uninstall it"
                fix = Manual("install", text, packages=(name,))
                yield Fault("companion-mismatch", "error", of_package(project.package), message, (fix,))


def _doubts(report: EnvReport, pin: Pin, on_imports: Sequence[Pin]) -> Iterator[Remark]:
    """Whether a package suits torch is seen by linking it."""
    if any(pin[:3] == one[:3] for one in on_imports):
        yield not_examined(pin.package, f"it requires {pin.on}{pin.specifier}", "imports")
    elif pin.binding and pin.on != "torch":
        reason = f"{pin.package} requires another {pin.on}"
        yield from (not_examined(name, reason) for name in (pin.package, pin.on) if report.row(name))


def pins(report: EnvReport) -> Iterator[Fault | Remark]:
    """Running a framework with another release than it pins is common, unless they share an ABI."""
    of_wheels = defaultdict(list)
    on_imports = [pin for package in report.linked or () for pin in package.unmet_bounds]
    of_projects = [pin for project in report.projects for pin in project.pins if pin.met is False]
    for pin in sorted({one[:3]: one for one in sorted((*on_imports, *of_projects))}.values()):
        if wheel_major(pin.on) and not pin.binding:
            of_wheels[pin.package].append(pin)
            continue
        message = f"{pin.package} requires {pin.on}{pin.specifier}, but {pin.installed} is installed."
        yield from _doubts(report, pin, on_imports)
        # Moving torch would change its CUDA build and break its other partners, so the partner moves.
        fix = (
            GetBuild(pin.package, "torch")
            if pin.on == "torch"
            else other_release(report, pin.on, pin.specifier)
        )
        follows = (Claim("pin", f"{pin.package} {pin.on}"), Claim("pin", pin.on))
        severity: Severity = "warning" if pin.binding else "note"
        yield Fault("unmet-pin", severity, of_package(pin.package), message, (fix,), follows=follows)
    for package, wheels in of_wheels.items():
        found = [f"{pin.on}{pin.specifier} (installed: {pin.installed})" for pin in wheels]
        message = f"The extra of {package} that brings NVIDIA's libraries requires {listed(found, 2)}."
        step: Step = Install(tuple(pin.on + pin.specifier for pin in wheels))
        if report.torch_cuda:
            step = by_hand(
                f"if {package} misbehaves, give it an environment of its own: torch pins these wheels too"
            )
        yield Fault(
            "unmet-pin",
            "note",
            of_package(package),
            message,
            (step,),
            follows=tuple(Claim("pin", pin.on) for pin in wheels),
        )
