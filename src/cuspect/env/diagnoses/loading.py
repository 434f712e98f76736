"""Whether each package and program loads, by the model and, with --load, by trying."""

import posixpath
from collections import defaultdict
from collections.abc import Iterator, Sequence

from cuspect.core.findings import SEVERITIES, Severity, Subject
from cuspect.env.diagnoses.readiness import (
    Remark,
    does_not_import,
    does_not_use_gpu,
    limited,
    not_examined,
    understood,
)
from cuspect.env.fixes.wording import try_in_python
from cuspect.env.model.faults import Claim, Fault, of_package
from cuspect.env.model.loading import (
    ABSENCE_CAUSES,
    RELEASE_CAUSES,
    VERSION_CAUSES,
    Cause,
    ImportTrial,
    LinkedPackage,
    LoadFailure,
)
from cuspect.env.model.report import EnvReport
from cuspect.env.model.steps import GetBuild, ImportFirst, Manual
from cuspect.nvidia.libraries import DRIVER, belongs_to_driver, dll_name, family_of
from cuspect.output.wording import listed
from cuspect.packages.model import Package

_CODES: dict[str, tuple[Cause, ...]] = {
    "wrong-platform": ("python", "processor"),
    "built-for-numpy-1": ("numpy",),
    "broken-library": ("damaged",),
    "executable-stack": ("executable-stack",),
    "missing-dependency": ("dependency",),
    "mixed-cuda": ("cuda-check",),
    "visual-cpp-runtime": ("vc-runtime",),
    "stale-variable": ("variable",),
    "missing-library": ABSENCE_CAUSES,
    "missing-version": VERSION_CAUSES,
}
_LEADS = {"main": "cannot load", "gpu": "cannot load its GPU code", "optional": "has a part that cannot load"}
# The fix for these brings another build, and with it other device code.
_OF_WRONG_BUILD = (*RELEASE_CAUSES, "cuda-major", "cuda-check", "rocm-torch", "python", "processor")
_LONGEST_ERROR = 600


def load_failures(report: EnvReport) -> Iterator[Fault | Remark]:
    """A wrong copy of a CUDA library gets one fault, that of the package which it hurts most."""
    by_cause = defaultdict(list)
    for failure in sorted(report.failures, key=lambda one: SEVERITIES.index(_severity(report, one))):
        if not _is_left_to_its_profile(report, failure):
            by_cause[_cause_of(failure)].append(failure)
    for first, *others in by_cause.values():
        yield load_fault(report, first, others)
        yield from filter(None, (_remark(report, one) for one in (first, *others)))


def _is_of_a_copy(failure: LoadFailure) -> bool:
    return bool(failure.path and family_of(failure.library or ""))


def _cause_of(failure: LoadFailure) -> tuple[str | None, str | None]:
    """Failures that share it get one fault."""
    if failure.cause == "vc-runtime":
        return failure.cause, failure.path and posixpath.dirname(failure.path)
    return (failure.path, None) if _is_of_a_copy(failure) else (failure.library, failure.package)


def _has_profile(report: EnvReport, package: str | None) -> bool:
    uses = (use for use in report.gpu_uses if use.has_profile)
    return package == "torch" or any(package in (use.package, *use.covers) for use in uses)


def _is_left_to_its_profile(report: EnvReport, failure: LoadFailure) -> bool:
    """That says how the package opens its GPU code, which linking alone does not show."""
    name = failure.package
    uses = [use for use in report.gpu_uses if name in (use.package, *use.covers)]
    if failure.role != "gpu" or any(use.through_imports for use in uses) or not _has_profile(report, name):
        return False
    is_played = failure.cause == "library" or any(use.failure and not use.lacking for use in uses)
    return is_played or not report.was_imported(name or "")


def _remark(report: EnvReport, failure: LoadFailure) -> Remark | None:
    linked = report.row(failure.package)
    if linked is None or linked.failure != failure:
        return None
    from cuspect.env.diagnoses.loading_words import describe

    cause = describe(report, linked, failure).cause
    framework = report.row(linked.framework)
    if failure.role == "optional":
        return limited(linked.name, f"a part cannot load: {cause}")
    if (
        framework
        and framework.failure
        and framework.failure.role == "main"
        and failure.cause not in _CODES["wrong-platform"]
    ):
        cause = f"{framework.name} does not import"
    return (does_not_import if failure.role == "main" else does_not_use_gpu)(linked.name, cause)


def load_fault(
    report: EnvReport,
    failure: LoadFailure,
    alike: Sequence[LoadFailure] = (),
    linked: LinkedPackage | None = None,
) -> Fault:
    """`linked` is for a package that is not in the report."""
    from cuspect.env.diagnoses.loading_fixes import remedy
    from cuspect.env.diagnoses.loading_words import describe

    name = failure.package or posixpath.basename(failure.binary)
    linked = (
        linked or report.row(name) or LinkedPackage(name, (report.package(name) or Package(name, "")).version)
    )
    cause, evidence = describe(report, linked, failure)
    hint, fix, choices = remedy(report, linked, failure)
    lead = _LEADS[failure.role] if failure.moment == "import" else "fails at its first use of the GPU"
    pin = f"{name} requires {failure.supplier}{linked.pin}." if linked.pin and failure.supplier else ""
    victims = _victims(report, name, failure, alike)
    also = f"That also stops {listed(victims, 3)}." if victims else ""
    sentences = (f"{name} {linked.version}".strip(), f"{lead}: {cause}.", evidence, hint, pin, also)
    return Fault(
        _code(failure),
        _severity(report, failure),
        Subject("library", failure.library or "") if _is_of_a_copy(failure) else Subject(linked.kind, name),
        " ".join(filter(None, sentences)),
        fix,
        choices,
        claims=(
            *_claims(name, failure, alike),
            *([Claim("releases", linked.unmet.on)] if linked.unmet else []),
            *([Claim("pin", f"{name} {failure.supplier}")] if pin else []),
        ),
        follows=_root_causes(report, name, linked, failure),
        stops=(name, *victims),
    )


def _root_causes(
    report: EnvReport, name: str, linked: LinkedPackage, failure: LoadFailure
) -> tuple[Claim, ...]:
    """What would explain the failure, if another fault claims it."""
    follows = [Claim("library", DRIVER)] if failure.library in (DRIVER, dll_name(DRIVER)) else []
    follows.append(Claim("deleted", f"{name} {failure.library}"))
    if any(failure.binary in one.paths for one in report.overwrites):
        follows.append(Claim("files", name))
    # Another release of it is unlikely to bring a library of NVIDIA's along.
    if not any(map(family_of, failure.absent)):
        follows.append(Claim("releases", name))
    if failure.cause == "cuda-torch" and failure.role != "main":
        follows.append(Claim("cpu-build", "torch"))
    follows += (
        Claim("library", f"{need} {library}") for need in linked.needs for library in failure.absent[:1]
    )
    if linked.framework and failure.cause not in _CODES["wrong-platform"]:
        follows.append(Claim("loading", linked.framework))
    # With a library absent, torch does not get as far as loading the others.
    torch = report.row("torch")
    if _is_of_a_copy(failure) and torch and torch.failure and torch.failure.cause == "library":
        follows.append(Claim("loading", "torch"))
    return tuple(follows)


def _victims(report: EnvReport, name: str, failure: LoadFailure, alike: Sequence[LoadFailure]) -> list[str]:
    users = (use.package for use in report.gpu_uses if failure.library and use.wrong_copy == failure.library)
    return [one for one in dict.fromkeys((*(one.package for one in alike), *users)) if one and one != name]


def _claims(name: str, failure: LoadFailure, alike: Sequence[LoadFailure]) -> Iterator[Claim]:
    if failure.role != "main" or failure.moment != "import":
        yield Claim("part", name)
        yield from (Claim("gpu-library", f"{name} {one}") for one in failure.absent if failure.role == "gpu")
        return
    yield Claim("loading", name)
    yield from (Claim("loading", one.package) for one in alike if one.moment == "import")
    yield from (Claim("library", f"{name} {library}") for library in failure.absent)
    if failure.cause == "variable":
        yield from (Claim("variable", failure.wanted), Claim("search", name))
    if failure.cause in _OF_WRONG_BUILD:
        yield Claim("build", name)


def _code(failure: LoadFailure) -> str:
    """NVIDIA's libraries name their versions after themselves, so there a missing one is a missing symbol."""
    if (failure.symbol and failure.cause != "vc-runtime") or (
        failure.cause == "version" and _is_of_a_copy(failure)
    ):
        return "missing-symbol"
    return next((code for code, causes in _CODES.items() if failure.cause in causes), "missing-symbol")


def _severity(report: EnvReport, failure: LoadFailure) -> Severity:
    if failure.moment != "import":
        return "error" if _code(failure) == "missing-symbol" else "warning"
    # Where there is no GPU, the driver's absence is no fault of a package.
    if failure.role == "main" and (
        report.gpus or failure.path or not belongs_to_driver(failure.library or "")
    ):
        return "error"
    return "warning" if failure.role == "gpu" and report.gpus else "note"


def package_imports(report: EnvReport) -> Iterator[Fault | Remark]:
    """What is to be said of the packages besides the failures of the loader."""
    if report.linked is None:
        yield not_examined(None, "its binaries were not linked", "imports")
    for trial in report.observation.trials if report.observation else ():
        linked = report.row(trial.package) or LinkedPackage(trial.package, "")
        if trial.fails_on_gpu:
            yield does_not_use_gpu(trial.package, "its first use of the GPU failed")
        if trial.error and not (linked.failure and linked.failure.role == "main"):
            yield from _raised(report, linked, trial)
    for package in report.linked or ():
        if package.doubt:
            yield not_examined(package.name, _overwritten(report, package.name) or package.doubt, "imports")
        elif not (package.failure and package.failure.role == "main"):
            yield from _loads(report, package)


def _overwritten(report: EnvReport, name: str) -> str | None:
    """Then the files that raised a doubt are not its own."""
    winners = (one.on_disk for one in report.overwrites if name in one.packages)
    return next((f"{winner} overwrote it" for winner in winners if winner not in (None, name)), None)


def _needs_preloading(package: LinkedPackage, statement: str) -> Iterator[Fault | Remark]:
    yield not_examined(package.name, f"only after {statement}", "imports")
    yield preloading_fault(package.name, statement)


def preloading_fault(name: str, statement: str) -> Fault:
    message = f"The binaries of {name} load only if `{statement}` has run before it is imported."
    return Fault("needs-preloading", "warning", of_package(name), message, (ImportFirst(statement),))


def _loads(report: EnvReport, package: LinkedPackage) -> Iterator[Fault | Remark]:
    name = package.name
    if package.only_after:
        yield from _needs_preloading(package, package.only_after)
    if package.needs_driver and not (report.gpus or report.was_imported(name)):
        yield does_not_import(name, "it needs the NVIDIA driver, and there is none")
    elif package.gpu_code_needs_driver and not report.gpus:
        yield does_not_use_gpu(name, "its GPU code loads only where the driver is installed")
    if package.hides:
        yield does_not_use_gpu(name, "a CPU build that hides a CUDA build")
        message = (
            f"{name} {package.version} has no CUDA code, and Python imports it in place of the "
            f"CUDA build in {package.hides}, which comes later on the import path."
        )
        fix = Manual("remove", "uninstall the first copy, or take its directory off the import path")
        yield Fault(
            "cpu-only-build", "warning", of_package(name), message, (fix,), claims=(Claim("build", name),)
        )
    elif _has_profile(report, name):
        return
    elif package.opens_libraries or any(one.package == name for one in report.projects):
        yield not_examined(
            name,
            "opens libraries by itself, and has no profile"
            if package.opens_libraries
            else "how it finds the GPU is not known",
        )
    elif package.cuda_code == "left-out":
        yield from _without_cuda(report, package)
    else:
        yield (
            understood(name)
            if package.cuda_code == "present"
            else not_examined(name, "it has no CUDA code of its own")
        )


def _without_cuda(report: EnvReport, package: LinkedPackage) -> Iterator[Fault | Remark]:
    yield does_not_use_gpu(package.name, "a CPU build")
    if report.gpus and report.torch_cuda:
        message = (
            f"{package.name} {package.version} was built without its CUDA code, so it has no kernels "
            f"for {report.gpus[0].name}, though torch is a CUDA build."
        )
        fix, claim = (GetBuild(package.name, "with-cuda"),), (Claim("build", package.name),)
        yield Fault("cpu-only-build", "warning", of_package(package.name), message, fix, (), claim, claim)


def _raised(report: EnvReport, linked: LinkedPackage, trial: ImportTrial) -> Iterator[Fault | Remark]:
    if trial.timed_out:
        yield not_examined(trial.package, "the import did not finish in time", "imports")
        return
    error = " ".join((trial.error or "").split())
    yield does_not_import(trial.package, error if len(error) < 60 else error.partition(":")[0])
    fix = try_in_python(report, trial.statement)
    yield Fault(
        "import-failed",
        "error",
        of_package(trial.package),
        f"{trial.statement} {error[:_LONGEST_ERROR]}",
        (fix,),
        claims=(Claim("loading", trial.package),),
        follows=(Claim("loading", linked.framework),) if linked.framework else (),
    )
