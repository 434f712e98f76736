"""The answer that a report leads with: whether each GPU package imports, and whether it uses the GPU.

A diagnosis yields a `Remark` beside its fault, made by one of the functions here.
"""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from typing import Literal, NamedTuple

from cuspect.core.findings import SEVERITIES, Subject
from cuspect.env.model.faults import Fault
from cuspect.env.model.loading import LinkedPackage
from cuspect.env.model.report import Answer, EnvReport, Readiness

Question = Literal["imports", "gpu"]

_WORST_FIRST: tuple[Answer, ...] = ("no", "unknown", "yes")


class Remark(NamedTuple):
    """One diagnosis's answer for a package, or with None for all. The `reason` is a few words."""

    package: str | None
    question: Question
    answer: Answer
    reason: str = ""
    limited: bool = False


def does_not_import(package: str, reason: str) -> Remark:
    return Remark(package, "imports", "no", reason)


def does_not_use_gpu(package: str | None, reason: str) -> Remark:
    return Remark(package, "gpu", "no", reason)


def not_examined(package: str | None, reason: str, question: Question = "gpu") -> Remark:
    return Remark(package, question, "unknown", reason)


def understood(package: str) -> Remark:
    """How it reaches the GPU is known, so it does unless another remark says otherwise."""
    return Remark(package, "gpu", "yes")


def limited(package: str, reason: str) -> Remark:
    """It uses the GPU only in part, or only on a condition."""
    return Remark(package, "gpu", "unknown", reason, limited=True)


def readiness(
    report: EnvReport, remarks: Iterable[Remark], faults: Sequence[Fault] = ()
) -> tuple[Readiness, ...]:
    """A row for each project and each package that a remark names. The worst answer wins, then the first."""
    by_package = defaultdict(list)
    for remark in remarks:
        by_package[remark.package].append(remark)
    general = by_package.pop(None, [])
    versions = {package.name: package.version for package in report.packages}
    versions |= {project.package: project.version for project in report.projects}
    linked = {package.name: package for package in report.linked or ()}
    versions |= {name: package.version for name, package in linked.items()}
    versions |= {"torch": report.torch.version} if report.torch else {}
    names = dict.fromkeys([*(project.package for project in report.projects), *linked, *map(str, by_package)])
    rows: dict[str, Readiness | None] = {}

    def row_of(name: str) -> Readiness | None:
        if name not in rows:
            rows[name] = None  # Packages can require each other.
            package = linked.get(name) or LinkedPackage(name, "")
            # An extension's answer follows its framework's, even if that requires it.
            needs = [one for one in package.needs if linked.get(one, package).framework != name]
            needed = filter(None, map(row_of, filter(names.__contains__, (package.framework or "", *needs))))
            inherited = (remark for need in needed for remark in _inherited(report, package, need))
            all_ = [*by_package.get(name, ()), *general, *inherited]
            row = _row(report, name, versions.get(name, ""), all_)
            causes = (rows.get(need) for need in (package.framework or "", *package.needs))
            subject = _cause(row, faults, filter(None, causes)) if row.reason else None
            rows[name] = row._replace(kind=package.kind, subject=subject)
        return rows[name]

    return tuple(filter(None, map(row_of, names)))


def _cause(row: Readiness, faults: Sequence[Fault], needs: Iterable[Readiness]) -> Subject | None:
    """Its own fault, or else that of a package which it needs, or of the machine. Notes come last."""
    own = [one for one in faults if row.package in (one.subject.name, *one.stops)]
    # The driver's faults reach beyond the packages whose own findings were folded into them.
    general = [
        one
        for one in faults
        if one.subject.kind == "driver" or (one.subject.kind in ("image", "environment") and not one.stops)
    ]
    inherited = [need.subject for need in needs if need.subject and "no" in (need.imports, need.gpu)]
    errors, warnings, notes = (
        [one.subject for one in (*own, *general) if one.severity == level] for level in SEVERITIES
    )
    first = [one.subject for one in own if one.severity == "error"]
    return next(iter((*first, *inherited, *errors, *warnings, *notes)), None)


def _inherited(report: EnvReport, package: LinkedPackage, need: Readiness) -> Iterator[Remark]:
    """No package says yes while something that it needs says no."""
    name, is_framework = package.name, need.package == package.framework
    if not is_framework and any(
        job.package == need.package and job.weight == "unused" for job in report.compiles
    ):
        return
    if need.imports == "no" and report.was_imported(name):
        yield limited(name, f"it requires {need.package}, which does not import")
    elif need.imports == "no" and (is_framework or need.package in package.imported):
        yield does_not_import(name, f"{need.package} does not import")
    elif need.imports == "no":
        yield not_examined(name, f"it requires {need.package}, which does not import", "imports")
    elif is_framework and need.gpu != "yes" and not need.limited and report.gpus:
        yield Remark(name, "gpu", need.gpu, f"through {need.package}: {need.reason}")
    elif need.gpu == "no":
        yield limited(name, f"it requires {need.package}, which does not use the GPU")


def _row(report: EnvReport, package: str, version: str, remarks: Sequence[Remark]) -> Readiness:
    imports = _worst(remarks, "imports") or Remark(package, "imports", "yes")
    gpu = _worst(remarks, "gpu") or not_examined(package, "how it finds the GPU is not known")
    if imports.answer == "no":
        return Readiness(package, version, "no", "no", imports.reason)
    if not report.gpus and (gpu.answer == "yes" or gpu.limited):
        gpu = does_not_use_gpu(package, "no GPU is visible")
    if imports.answer == "unknown" and not report.was_imported(package):
        return Readiness(
            package, version, "unknown", "no" if gpu.answer == "no" else "unknown", imports.reason
        )
    if imports.answer == "unknown" and gpu.answer != "no":
        return Readiness(package, version, "yes", "unknown", imports.reason)
    return Readiness(package, version, "yes", gpu.answer, gpu.reason, gpu.limited)


def _worst(remarks: Sequence[Remark], question: Question) -> Remark | None:
    answers = (remark for remark in remarks if remark.question == question)
    return min(answers, key=lambda remark: (_WORST_FIRST.index(remark.answer), remark.limited), default=None)
