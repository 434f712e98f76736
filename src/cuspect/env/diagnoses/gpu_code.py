"""Installed code that cannot run on the GPU or driver, and the build to install in its place."""

import posixpath
from collections import defaultdict
from collections.abc import Iterator, Sequence

from cuspect.arch.compilers import first_release
from cuspect.arch.coverage import toolkits_for
from cuspect.arch.targets import Capability
from cuspect.core.findings import Subject
from cuspect.env.diagnoses.readiness import Remark, does_not_use_gpu, limited
from cuspect.env.fixes.safety import installed_again
from cuspect.env.fixes.shells import shell_of
from cuspect.env.model.faults import Claim, Fault
from cuspect.env.model.hardware import known_hardware, supports_gpus
from cuspect.env.model.report import DeviceCodeGap, EnvReport
from cuspect.env.model.steps import Fix, GetBuild, Manual, Or, Step, by_hand, look, on_driver
from cuspect.output.wording import listed
from cuspect.packages.published_torch import TORCH_NAMES, TORCH_PARTNERS
from cuspect.packages.releases import numbers


def device_code(report: EnvReport) -> Iterator[Fault | Remark]:
    """One fault for each package, since an old GPU fails a dozen libraries at once."""
    by_package = defaultdict(list)
    for gap in sorted(
        report.device_code_gaps, key=lambda gap: (not gap.essential, gap.is_nvidia, gap.needs_driver or 0)
    ):
        by_package[_user_of(report, gap)].append(gap)
    for package, gaps in sorted(by_package.items(), key=lambda entry: entry[0] != "torch"):
        first = gaps[0]
        alike = [
            name
            for name, others in by_package.items()
            if name and name != package and _shares_cause(report, package, first, name, others[0])
        ]
        yield _fault(report, package, gaps, alike)
        if package and first.essential:
            yield does_not_use_gpu(package, _reason(first))
        elif package:
            yield limited(package, f"{posixpath.basename(first.path)} {_reason(first)}")


def _shares_cause(
    report: EnvReport, package: str | None, gap: DeviceCodeGap, name: str, other: DeviceCodeGap
) -> bool:
    """A driver of an older major stops all alike, and the fix for torch replaces its partners too."""
    if _is_newer_major(report, gap):
        return _is_newer_major(report, other)
    is_same = gap.essential and gap.gpu == other.gpu and not (gap.needs_driver or other.needs_driver)
    return package == "torch" and name in TORCH_PARTNERS and is_same


def _fault(
    report: EnvReport, package: str | None, gaps: Sequence[DeviceCodeGap], alike: Sequence[str]
) -> Fault:
    first, *others = dict.fromkeys(posixpath.basename(gap.path) for gap in gaps)
    subject, is_fatal = package or gaps[0].path, gaps[0].essential
    file = f"{first}: " * (first != posixpath.basename(subject))
    message = f"{'' if is_fatal else 'Part of '}{subject} cannot run here. {file}{gaps[0].problem}"
    if also := [*alike] or others:
        message += f" It is the same for {listed(also, 4)}."
    follows = [Claim("build", package), Claim("gpu-code", package)]
    follows += [Claim("old-driver", "torch")] if _is_newer_major(report, gaps[0]) else []
    row = report.row(package)
    # Few programs use every part of a package that only came along with another.
    is_aside = all(gap.came_along and gap.gpu and not gap.needs_driver for gap in gaps)
    return Fault(
        "cannot-run-here",
        "error" if is_fatal else "note" if is_aside else "warning",
        Subject(row.kind if row else "package", package) if package else Subject("library", first),
        message,
        other_build(report, gaps[0]._replace(package=package)),
        claims=tuple(Claim("gpu-code", name) for name in (package, *alike)),
        follows=tuple(follows),
    )


def _is_newer_major(report: EnvReport, gap: DeviceCodeGap) -> bool:
    _, driver = known_hardware(report)
    return bool(driver and gap.needs_driver and numbers(gap.toolkit)[:1] > (driver.cuda.major,))


def _user_of(report: EnvReport, gap: DeviceCodeGap) -> str | None:
    """The package that the user knows. NVIDIA's libraries count for the project that loads them."""
    if gap.package in TORCH_NAMES and report.package("torch"):
        return "torch"
    if not gap.is_nvidia or report.row(gap.package):
        return gap.package
    owner = report.package(gap.package or "")
    askers = {owner.name, *owner.required_by} if owner else set()
    askers |= {use.package for use in report.gpu_uses if askers.intersection(use.covers)}
    projects = [project.package for project in report.projects]
    return next(iter([name for name in projects if name in askers] or projects), gap.package)


def _reason(gap: DeviceCodeGap) -> str:
    if gap.needs_driver:
        return f"needs driver {gap.needs_driver} or later"
    return f"has no code for {gap.gpu}" if gap.gpu else "has damaged device code"


def other_build(report: EnvReport, gap: DeviceCodeGap) -> Fix:
    """A rebuild only of what no index supplied, and another CUDA major only where there is no choice."""
    if gap.needs_driver:
        return _for_this_driver(report, gap, gap.needs_driver)
    if gap.capability is None:
        package = report.package(gap.package or "")
        return (installed_again(package) if package else by_hand("install it again"),)
    return _for_this_gpu(report, gap, Capability(*numbers(gap.capability)))


def _for_this_driver(report: EnvReport, gap: DeviceCodeGap, branch: int) -> Fix:
    upgrade = [on_driver(f"install driver {branch} or later")] if supports_gpus(branch, report) else []
    _, driver = known_hardware(report)
    if driver and _is_newer_major(report, gap):
        return _build(report, gap, f"for CUDA {driver.cuda.major}", driver.cuda.major), *map(Or, upgrade)
    compat = on_driver("on a data-centre GPU, install the cuda-compat package of that release")
    ways = [*upgrade, by_hand(f"install a build of {_name(gap)} that has machine code for the GPU"), compat]
    return ways[0], *map(Or, ways[1:])


def _for_this_gpu(report: EnvReport, gap: DeviceCodeGap, gpu: Capability) -> Fix:
    toolkit, capable = numbers(gap.toolkit), [tuple(known.version) for known in toolkits_for(gpu)]
    if gap.package in TORCH_NAMES and report.torch:
        toolkit = numbers(report.torch.cuda) or toolkit
    if toolkit and capable and toolkit[0] > (last := capable[-1][0]):
        return (_build(report, gap, f"for CUDA {last}, since CUDA {toolkit[0]} dropped {gap.gpu}", last),)
    if gap.is_nvidia and gap.package not in TORCH_NAMES and toolkit and capable and toolkit >= capable[0]:
        return (
            by_hand(
                f"install a release of this NVIDIA library that supports {gap.gpu}; later ones drop old GPUs"
            ),
        )
    return _build_with_code(report, gap, gpu, toolkit)


def _build_with_code(report: EnvReport, gap: DeviceCodeGap, gpu: Capability, toolkit: tuple[int, ...]) -> Fix:
    """For a GPU that `toolkit` has not dropped, though it may not know it yet."""
    first = first_release(gpu)
    is_new = bool(toolkit and first and toolkit < tuple(first))
    wanted = f"that has code for {gap.gpu}" + f", which takes CUDA {first} or later" * is_new
    if gap.package in TORCH_NAMES and gap.essential:
        return (GetBuild("torch", wanted=wanted),)
    package = report.package(gap.package)
    if not gap.is_nvidia and (package.origin or not package.version if package else report.run):
        how = f"CUDA {first} or later and " * is_new + _flags(report)
        return Manual("rebuild", f"delete its old build, and compile it with {how}"), Or(
            by_hand(f"install a build {wanted}")
        )
    return (
        Manual(
            "install",
            f"install a {'later ' * is_new}build of {_name(gap)} {wanted}",
            packages=(gap.package or "",),
        ),
        look(f"cuspect check, given a download and --gpu {gpu}, tells whether it does"),
    )


def _flags(report: EnvReport) -> str:
    """For all the GPUs, or the next build would fail on another."""
    gpus = sorted({gpu.capability for gpu in known_hardware(report)[0]})
    numbers, quote = [f"{gpu.major}{gpu.minor}" for gpu in gpus], shell_of(report).quote
    others = [f"in CMake, -DCMAKE_CUDA_ARCHITECTURES={quote(';'.join(numbers))}"]
    others += [f"with torch, TORCH_CUDA_ARCH_LIST={quote(';'.join(map(str, gpus)))}"] * bool(report.torch)
    flags = " ".join(f"-gencode arch=compute_{one},code=sm_{one}" for one in numbers)
    return f"{flags} ({'; '.join(others)})"


def _name(gap: DeviceCodeGap) -> str:
    return (
        "NVIDIA's library"
        if gap.is_nvidia and gap.package not in TORCH_NAMES
        else gap.package or posixpath.basename(gap.path)
    )


def _build(report: EnvReport, gap: DeviceCodeGap, wanted: str, major: int) -> Step:
    if gap.package is None or (gap.is_nvidia and gap.package.startswith(("nvidia-", "lib", "cuda-"))):
        what = "the package that uses NVIDIA's libraries" if gap.is_nvidia else "the package"
        return by_hand(f"install a build of {what} {wanted}")
    return GetBuild(
        "torch" if gap.package in TORCH_PARTNERS and report.torch else gap.package, cuda=major, wanted=wanted
    )
