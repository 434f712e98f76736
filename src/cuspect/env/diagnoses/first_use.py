"""Whether each package uses the GPU: its build, and the libraries that it opens when it first needs them."""

import posixpath
import re
from collections.abc import Iterator

from cuspect.core.findings import Severity, Subject
from cuspect.env.diagnoses.installs import hardware_named, torch_is_cpu_only
from cuspect.env.diagnoses.loading import load_fault
from cuspect.env.diagnoses.readiness import Remark, does_not_use_gpu, limited, not_examined, understood
from cuspect.env.diagnoses.search_changes import displace
from cuspect.env.model.cuda_choice import cuda_major
from cuspect.env.model.faults import Claim, Fault, of_package
from cuspect.env.model.gpu_use import AFTER_TORCH, GpuUse, Supply, with_lacking
from cuspect.env.model.loading import LinkedPackage, LoadFailure
from cuspect.env.model.report import EnvReport, Library
from cuspect.env.model.steps import Fix, GetBuild, ImportFirst, Install, Manual, Or, SetVariable, search_first
from cuspect.loader.outcomes import SEARCH_PATH_RULES
from cuspect.nvidia.libraries import CUDNN, family_of
from cuspect.nvidia.wheels import wheel_folder, wheel_major
from cuspect.output.wording import listed

Results = Iterator[Fault | Remark]


def gpu_uses(report: EnvReport) -> Results:
    yield from _torch(report, "torch") if report.torch else ()
    for use in report.gpu_uses:
        for result in _judge(report, use):
            if isinstance(result, Remark):
                yield from (result._replace(package=name) for name in (use.package, *use.covers))
            else:
                # Where another package overwrote it, what is on disk is not what the metadata describes.
                yield result._replace(
                    follows=(*result.follows, Claim("files", use.package)), stops=(use.package, *use.covers)
                )


def _torch(report: EnvReport, package: str) -> Results:
    torch = report.torch
    if torch is None:
        yield not_examined(package, "how it finds the GPU without torch is not known")
    elif torch_is_cpu_only(report):
        yield does_not_use_gpu(package, "a CPU build" if package == "torch" else "torch is a CPU build")
    elif torch.cuda:
        yield understood(package)
    else:
        yield not_examined(package, f"torch is built for {torch.other_backend}")


def _judge(report: EnvReport, use: GpuUse) -> Results:
    if use.build == "cpu":
        yield from _cpu_build(report, use)
    elif use.build == "unmatched":
        yield from _no_build_for_torch(report, use)
    elif use.build != "cuda":
        reason = "not built for CUDA" if use.build == "other" else "this release's layout is not understood"
        yield not_examined(use.package, reason)
    elif use.through_torch and not use.failure:
        yield from _torch(report, use.package)
    elif use.variable:
        yield does_not_use_gpu(use.package, f"{use.variable} turns it off")
    elif use.failure:
        yield from (_lacking if use.lacking else _refused)(report, use, use.failure)
    elif use.wrong_copy:
        yield does_not_use_gpu(use.package, f"the wrong {use.wrong_copy} loads")
    elif use.too_old:
        for supply in use.too_old:
            yield from _too_old(report, use, supply)
    elif not use.has_profile:
        yield not_examined(use.package, "opens libraries by itself, and has no profile")
    else:
        yield from _works(report, use)


def _works(report: EnvReport, use: GpuUse) -> Results:
    yield understood(use.package)
    if use.does_without and report.gpus:
        yield from _lacks_features(report, use)
    if use.only_after:
        yield limited(use.package, f"only after {use.only_after}")
        needs = listed(use.preloaded, 2)
        message = f"{use.package} finds {needs} only if `{use.only_after}` has run, and otherwise has no GPU."
        from cuspect.env.diagnoses.absent_libraries import findable

        # A call that its makers provide is the documented way. Most programs do not happen to import torch.
        is_by_chance = use.only_after == AFTER_TORCH
        # On Windows, that is how most people supply these libraries.
        is_worrying = is_by_chance and not report.is_windows
        yield Fault(
            "needs-preloading",
            _severity(report, use, "warning" if is_worrying else "note"),
            of_package(use.package),
            message,
            (ImportFirst(use.only_after),),
            findable(report, use) if is_by_chance else (),
            (Claim("part", use.package),),
        )


def _lacks_features(report: EnvReport, use: GpuUse) -> Results:
    from cuspect.env.diagnoses.absent_libraries import supply

    yield limited(use.package, f"cannot find {listed(use.does_without, 1)}")
    if failure := with_lacking(use, use.does_without).failure:
        _, fix, choices = supply(report, LinkedPackage(use.package, ""), failure, use)
        message = f"{_release(report, use)} cannot find {listed(use.does_without, 3)}, so it lacks features."
        yield Fault("missing-library", "note", of_package(use.package), message, fix, choices)


def _severity(report: EnvReport, use: GpuUse, usual: Severity) -> Severity:
    """What came along with another package, beside a framework that has the GPU, may be meant for the CPU."""
    has_other = bool(report.torch_cuda) or any(
        other.build == "cuda" and other.has_profile and not other.lacking for other in report.gpu_uses
    )
    return "note" if use.is_dependency and has_other else usual


def _cpu_build(report: EnvReport, use: GpuUse) -> Results:
    yield does_not_use_gpu(use.package, use.cpu_build)
    hardware = hardware_named(report)
    if hardware and (fault := _over_condas_build(report, use)):
        yield fault
    elif hardware:
        message = f"{_release(report, use)} is {use.cpu_build}, so it runs on the CPU, "
        message += f"though this machine has {hardware}."
        if use.required_by:
            message += f" It is required by {listed(use.required_by, 3)}."
            message += " Installing or upgrading that brings the CPU build back."
        is_meant = use.usually_on_cpu or (use.required_by and not _wants_gpu(report, use))
        severity = "note" if is_meant else _severity(report, use, "warning")
        is_published = use.has_profile or use.usually_on_cpu
        fix = (GetBuild(use.package, "cuda" if is_published else "with-cuda"),)
        claim = (Claim("build", use.package),)
        claims = (*claim, Claim("cpu-build", use.package))
        yield Fault("cpu-only-build", severity, of_package(use.package), message, fix, (), claims, claim)


def _over_condas_build(report: EnvReport, use: GpuUse) -> Fault | None:
    """conda takes its own build for installed, so asking it for that changes nothing."""
    twins = {one.manager: one for one in report.packages if one.name == use.package}
    if (
        "pip" not in twins
        or "conda" not in twins
        or "cuda" not in (twins["conda"].keep_as or "").partition("=")[2]
    ):
        return None
    message = (
        f"{use.package} {twins['pip'].version} from pip is {use.cpu_build}, "
        f"and has taken the place of conda's CUDA build, {twins['conda'].version}."
    )
    fix = Manual("remove", f"uninstall {use.package} with pip, then install conda's with --force-reinstall")
    claims = (Claim("build", use.package), Claim("cpu-build", use.package))
    return Fault("cpu-only-build", "warning", of_package(use.package), message, (fix,), claims=claims)


def _wants_gpu(report: EnvReport, use: GpuUse) -> bool:
    """The user chose the package, or installed NVIDIA's libraries that nothing else would use."""
    has_libraries = any(wheel_major(package.name) for package in report.packages)
    has_other = bool(report.torch_cuda) or any(one.build == "cuda" for one in report.gpu_uses)
    return use.is_requested or (has_libraries and not has_other)


def _no_build_for_torch(report: EnvReport, use: GpuUse) -> Results:
    wanted = report.variables.get(use.variable or "") or report.torch_cuda
    asker = f"{use.variable}={wanted}" if use.variable else f"torch's CUDA {wanted}"
    releases = ", ".join(f"{tag[:-1]}.{tag[-1]}" for tag in use.choices)
    message = (
        f"{_release(report, use)} has no library for {asker}, only for {releases}, so it cannot use the GPU."
    )
    same_major = [tag for tag in use.choices if tag[:2] == (wanted or "")[:2] and not use.variable]
    others = (Or(SetVariable(use.cuda_variable, tag)) for tag in same_major[-1:] if use.cuda_variable)
    choices = ((SetVariable(use.variable, None),),) if use.variable else ()
    yield does_not_use_gpu(use.package, f"has no library for {asker}")
    severity: Severity = "error" if report.gpus else "warning"
    fix: Fix = (GetBuild(use.package, "torch"), *others)
    yield Fault("no-build-for-cuda", severity, of_package(use.package), message, fix, choices)


def _lacking(report: EnvReport, use: GpuUse, failure: LoadFailure) -> Results:
    yield does_not_use_gpu(use.package, f"cannot find {listed(use.lacking, 1)}")
    if use.may_stop_import and not report.was_imported(use.package):
        yield not_examined(use.package, f"cannot find {listed(use.lacking, 1)}", "imports")
    if use.runs_on_cpu and not hardware_named(report):
        return
    from cuspect.env.diagnoses.absent_libraries import supply

    whole = failure._replace(also_absent=(*failure.also_absent, *use.does_without))
    hint, fix, choices = supply(report, LinkedPackage(use.package, ""), whole, use)
    verb = "cannot use the GPU: it needs" if use.has_profile else "opens"
    message = f"{_release(report, use)} {verb} {listed(use.lacking, 3)}, which it cannot find. {hint}".strip()
    severity: Severity = "error" if report.gpus and use.has_profile else "warning"
    if use.falls_back and not any(map(report.library, use.lacking)):
        severity = _severity(report, use, severity)
    follows = (
        Claim("search", use.package),
        Claim("deleted", f"{use.package} {failure.library}"),
        *(Claim("library", f"{use.package} {one}") for one in use.lacking),
        *(Claim("gpu-library", f"{use.package} {one}") for one in use.lacking if not use.has_profile),
    )
    yield Fault(
        "missing-library",
        severity,
        of_package(use.package),
        message,
        fix,
        choices,
        (Claim("part", use.package),),
        follows,
    )


def _refused(report: EnvReport, use: GpuUse, failure: LoadFailure) -> Results:
    """The file with its GPU code does not load."""
    from cuspect.env.diagnoses.loading_words import describe

    yield does_not_use_gpu(use.package, describe(report, LinkedPackage(use.package, ""), failure).cause)
    if hardware_named(report) or not use.runs_on_cpu:
        fault = load_fault(report, failure)
        stopped = (Claim("loading", name) for name in (use.package, *use.covers))
        severity: Severity = "error" if report.gpus else "warning"
        if use.cuda_variable and use.cuda_variable in report.variables:  # That may have picked the file.
            fault = fault._replace(choices=((SetVariable(use.cuda_variable, None),), *fault.choices))
        yield fault._replace(severity=severity, follows=(*fault.follows, *stopped))


def _too_old(report: EnvReport, use: GpuUse, supply: Supply) -> Results:
    label = family.label if (family := family_of(supply.soname)) else supply.soname
    source = (
        f"from {supply.package}" if supply.package else f"at {posixpath.dirname(supply.path)} ({supply.why})"
    )
    message = (
        f"{_release(report, use)} requires {supply.pin}, and refuses the {label} {supply.version} {source}."
    )
    wheel, pin = report.package(supply.package), supply.pin or ""
    winner = Library(supply.soname, supply.path, rule=supply.rule, found_in=supply.found_in)
    fix: Fix = (Install((pin,), alone=wheel is not None),)
    if wheel is None and (supply.rule in SEARCH_PATH_RULES or not use.finds_wheels):
        # Its directory may hold the rest of the toolkit, which has to stay in the search.
        fix += (search_first(f"{use.site}/{wheel_folder(supply.soname, use.cuda or cuda_major(report))}"),)
    elif wheel and wheel.manager == "conda":
        fix = (Install((wheel.name + re.sub(r"^[\w.-]*", "", pin),), manager="conda"),)
    elif wheel and "torch" in wheel.required_by:
        message += " torch pins that release, though it does run with a later one of the same major."
    yield does_not_use_gpu(use.package, f"{label} {supply.version} is too old")
    yield Fault(
        "cudnn-too-old" if family is CUDNN else "library-too-old",
        "error",
        Subject("library", supply.soname),
        message,
        fix,
        displace(report, winner) if wheel is None else (),
        (Claim("part", use.package), Claim("pin", supply.package)),
    )


def _release(report: EnvReport, use: GpuUse) -> str:
    package = report.package(use.package)
    return f"{use.package} {package.version}" if package else use.package
