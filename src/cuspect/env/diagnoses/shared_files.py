"""Packages that write to the same files, and frameworks for different CUDA majors in one environment."""

import posixpath
import re
from collections.abc import Collection, Iterable, Iterator, Sequence

from cuspect.core.findings import Severity
from cuspect.env.diagnoses.readiness import Remark, does_not_use_gpu, not_examined
from cuspect.env.fixes.safety import brings_requirements, installed_again
from cuspect.env.model.cuda_choice import cuda_major, major_in_use, unused_wheels
from cuspect.env.model.faults import Claim, Fault, of_package
from cuspect.env.model.loading import LoadFailure
from cuspect.env.model.report import EnvReport
from cuspect.env.model.steps import Fix, GetBuild, Manual, Remove, Step
from cuspect.nvidia.libraries import stem_of
from cuspect.nvidia.wheels import named_major, wheel_major
from cuspect.output.wording import listed
from cuspect.packages.model import Overwrite, Package
from cuspect.packages.pins import is_met

Results = Iterator[Fault | Remark]

_BOUND_TO_ONE_CUDA = ("cusparse", "cusolver", "cudnn", "cusparseLt")
_NAMED_FOR_THE_GPU = re.compile(r"(?<!^nvidia)-(gpu|cuda)(-|$)")
_NAMED_FOR_THE_CPU = re.compile(r"-(cpu|(no|non|without)-?(gpu|cuda))(?=-|$)")


def overwrites(report: EnvReport) -> Results:
    contested = _contested(report)
    if contested:
        pair, more = " and ".join(contested[0].packages), ", like other pairs," if contested[1:] else ""
        cause = f"{pair}{more} write to the same files, and the last install wins."
        yield from _cannot_share(report, _majors(report), "overwritten-files", "error", cause)
    for overwrite in report.overwrites:
        yield from _overwrite(report, overwrite) if overwrite not in contested else ()


def mixed_cuda(report: EnvReport) -> Results:
    """No file is overwritten, but one framework's search leads it to the wheels of another's CUDA."""
    majors = _majors(report)
    taken = [
        (use.package, one.soname, one.package or one.path)
        for use in report.gpu_uses
        for one in use.of_other_cuda
    ]
    taken += [
        ("torch", library.soname, library.package or "")
        for library in report.libraries
        if "torch" in majors
        and library.loaded == "import"
        and stem_of(library.soname) in _BOUND_TO_ONE_CUDA
        and wheel_major(library.package) in set(majors.values()) - {majors["torch"]}
    ]
    disputed = {name for overwrite in report.overwrites for name in overwrite.packages}
    taken = [one for one in taken if one[0] not in disputed]
    if taken and not _contested(report):
        gets = {package: f"{package} gets {soname} from {source}" for package, soname, source in taken[::-1]}
        cause = f"{'; '.join(sorted(gets.values()))}, which is for the other CUDA."
        involved = majors if "torch" in gets else {"torch", *gets}
        yield from _cannot_share(report, involved, "mixed-cuda", "warning", cause)


def _majors(report: EnvReport) -> dict[str, int]:
    """The CUDA major of each framework."""
    majors = {use.package: use.cuda for use in report.gpu_uses if use.cuda and use.has_profile}
    torch = major_in_use(report) if report.torch_cuda else None
    return {"torch": torch, **majors} if torch else majors


def _contested(report: EnvReport) -> list[Overwrite]:
    """The overwrites in which each side has a framework that needs it."""
    majors = set(_majors(report).values())
    return [one for one in report.overwrites if len(set(map(wheel_major, one.packages)) & majors) > 1]


def _cannot_share(
    report: EnvReport, involved: Collection[str], code: str, severity: Severity, cause: str
) -> Results:
    majors = {name: major for name, major in _majors(report).items() if name in involved}
    kept = cuda_major(report)
    sides = [
        f"{', '.join(name for name in majors if majors[name] == major)} (CUDA {major})"
        for major in sorted(set(majors.values()), reverse=True)
    ]
    lead = (
        f"{' and '.join(sides)} cannot share this environment" if sides[1:] else f"{sides[0]} is out of place"
    )
    for name in majors:
        yield not_examined(name, "can get libraries made for another CUDA major")
    others = [name for name, major in majors.items() if major != kept]
    subject, fix = of_package(next(iter(others or majors))), _move_to(report, kept, others)
    yield Fault(code, severity, subject, f"{lead}: {cause}", fix, stops=tuple(majors))


def _move_to(report: EnvReport, kept: int, others: Sequence[str]) -> Fix:
    """Builds of the `others` for the CUDA major that is `kept`, and the removal of what only they used."""
    homeless = "{0} has no known build for CUDA {1}: give it an environment of its own".format
    fix: list[Step] = [
        GetBuild(name, cuda=kept, otherwise=(Manual("install", homeless(name, kept), packages=(name,)),))
        for name in others
    ]
    staying = {kept, *(major for name, major in _majors(report).items() if name not in others)}
    leaving = [*others, *(name for use in report.gpu_uses if use.package in others for name in use.covers)]
    wheels = [one for one in unused_wheels(report, kept, leaving or [""]) if wheel_major(one) not in staying]
    fix += [Remove(tuple(wheels))] if wheels else []
    return tuple(fix)


def _overwrite(report: EnvReport, overwrite: Overwrite) -> Results:
    intended = intended_owner(report, overwrite)
    package = report.package(intended)
    users = (package.required_by if package else ()) or ("torch",) * _suits_torch(report, intended)
    is_framework, is_intact = _is_gpu_build(intended, overwrite), overwrite.on_disk == intended
    message = _whose_files(overwrite)
    if is_framework and not is_intact:
        is_cpu = overwrite.on_disk and not _is_gpu_build(overwrite.on_disk, overwrite)
        reason = "the CPU build overwrote the GPU build" if is_cpu else "another build overwrote it"
        message = f"{intended} cannot use the GPU: {reason}. {message}"
        yield from (does_not_use_gpu(name, reason) for name in overwrite.packages)
    elif is_framework:
        gone = (name for name in overwrite.packages if name != intended and report.row(name))
        yield from (not_examined(name, f"{intended} overwrote it") for name in gone)
    elif users:
        message += f" {intended} is the one required by {listed(users, 3)}."
    is_needed = users or is_framework
    yield Fault(
        "overwritten-files",
        "warning" if not is_needed else "note" if is_intact else "error",
        of_package(intended),
        message,
        untangle(report, overwrite),
        claims=tuple(
            Claim("files", name) for name in overwrite.packages if name != intended or not is_intact
        ),
        stops=overwrite.packages,
    )


def _whose_files(overwrite: Overwrite) -> str:
    files = listed([posixpath.basename(path) for path in overwrite.paths], 2)
    return (
        f"{' and '.join(overwrite.packages)} each install {files} "
        f"in {posixpath.dirname(overwrite.paths[0])}. "
        f"The files that are there now come from {overwrite.on_disk or 'none of these packages'}."
    )


def intended_owner(report: EnvReport, overwrite: Overwrite) -> str:
    """The user's own build, the one for torch, the GPU build for the CUDA in use, or the most required."""
    major = cuda_major(report)

    def merit(name: str) -> tuple[int, ...]:
        package, is_for_gpu = report.package(name) or Package(name, ""), _is_gpu_build(name, overwrite)
        users, rivals = package.required_by, set(overwrite.packages) - {name}
        has_framework = wheel_major(name) in _majors(report).values()
        fits = has_framework or (is_for_gpu and named_major(name) in (None, major))
        return (
            bool(package.origin and package.origin.place) and name == overwrite.on_disk,
            "torch" in users,
            _suits_torch(report, name),
            fits,
            # conda has chosen its build for the CUDA that is there, whatever it is called.
            package.manager == "conda" and not any(named_major(one) in (None, major) for one in rivals),
            is_for_gpu,
            bool((row := report.row(name)) and not row.doubt and row.cuda_code == "present"),
            len(users),
            name == overwrite.on_disk,
        )

    return max(overwrite.packages, key=merit)


def untangle(report: EnvReport, overwrite: Overwrite) -> Fix:
    kept = intended_owner(report, overwrite)
    # The other build may have brought its own releases of what both depend on.
    package = (
        report.package(kept) if _is_gpu_build(kept, overwrite) and _has_unmet_pin(report, kept) else None
    )
    removal = Remove(tuple(name for name in overwrite.packages if name != kept))
    return (brings_requirements(package), removal) if package else (removal,)


def _has_unmet_pin(report: EnvReport, name: str) -> bool:
    pins = ((one.version, pin) for one in report.packages for user, pin in one.pinned_by if user == name)
    return not all(is_met(pin, version) for version, pin in pins)


def mend_files(report: EnvReport, failure: LoadFailure) -> Fix:
    """For a library that a package has on record, and that was overwritten, deleted or damaged."""
    names = {failure.library, *failure.absent} if failure.rule != "preload" else set()
    for clash in report.overwrites:
        if names & set(map(posixpath.basename, clash.paths)) and (
            failure.path is None or failure.supplier in clash.packages
        ):
            return untangle(report, clash)
    hurt = [one.package for one in report.missing_files if is_among(names, one.paths)]
    owners = [failure.supplier] if failure.cause == "damaged" else hurt
    return tuple(installed_again(package) for package in map(report.package, owners) if package)


def is_among(libraries: Iterable[str | None], paths: Iterable[str]) -> bool:
    """A record may have only the file that a soname's link leads to."""
    starts = tuple(f"{name}." for name in libraries)
    return any(f"{posixpath.basename(path)}.".startswith(starts) for path in paths)


def _is_gpu_build(name: str, overwrite: Overwrite) -> bool:
    """Of a framework: by its own name, or by that of its rival."""
    if _NAMED_FOR_THE_CPU.search(name):
        return False
    has_cpu_twin = any(_NAMED_FOR_THE_CPU.sub("", one) == name != one for one in overwrite.packages)
    is_named = _NAMED_FOR_THE_GPU.search(name) or named_major(name) is not None
    return wheel_major(name) is None and bool(is_named or has_cpu_twin)


def _suits_torch(report: EnvReport, wheel: str) -> bool:
    return bool(report.torch and wheel.endswith(f"-cu{(report.torch.cuda or '').partition('.')[0]}"))
