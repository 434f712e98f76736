"""Whether a wheel would import: in a Python environment, or on the machine of a saved report."""

import os
from collections.abc import Callable, Container, Iterator, Sequence
from functools import partial

from cuspect.check.results import PackageImport
from cuspect.check.wheel_fixes import for_the_wheel
from cuspect.check.wheel_tags import Interpreter, refusal
from cuspect.check.wheels import Candidate, candidates_in, is_wheel, named_tags, open_candidate
from cuspect.core.errors import InputError
from cuspect.core.files import StrPath
from cuspect.core.findings import Finding, unjudged
from cuspect.env.backslashes import with_backslashes
from cuspect.env.model.loading import LinkedPackage
from cuspect.env.model.report import EnvReport, Host
from cuspect.env.saved.diff_findings import cut_report, short_answer
from cuspect.env.services import (
    Environment,
    import_finding,
    link_to_report,
    preloading_finding,
    python_series,
)
from cuspect.fs.location import Location
from cuspect.output.wording import listed
from cuspect.packages.contents import Contents
from cuspect.packages.inventory import Inventory

_Judged = tuple[PackageImport | None, list[Finding]]

# The probes that a verdict on an import rests on.
_DECISIVE = ("Python", "host", "packages", "libraries", "imports", "torch")


def check_imports(
    paths: Sequence[str], python: StrPath | None, reports: Sequence[EnvReport], earlier: Sequence[Finding]
) -> tuple[list[PackageImport], list[Finding]]:
    """`earlier` are the findings of the scan."""
    errors = [finding for finding in earlier if finding.severity == "error" and finding.path]
    wheels, findings = _packages_in(paths, {finding.path for finding in errors}, python)
    damaged = {Location.of(one.path or "").path for one in errors if one.code != "unsupported-input"}
    verdicts: list[_Judged] = []
    if python is not None:
        there = Environment(os.fspath(python))
        link_there = partial(_link_in, there)
        judged = [_judge(path, there.report, there.series, link_there, is_linked=True) for path in wheels]
        verdicts += _unless_incomplete(judged, there.report, damaged)
    for report in reports:
        series, link = _series_of(report), partial(_link_to_report, report)
        judged = [_judge(path, report, series, link, is_linked=False) for path in filter(is_wheel, wheels)]
        verdicts += _unless_incomplete(judged, report, damaged)
        findings += [cut_report("What it lacks was not judged.")] * report.partial
        findings += (
            [short_answer("The wheels were not held against them.")] if judged and report.short else []
        )
    return [one for one, _ in verdicts if one], findings + [one for _, more in verdicts for one in more]


def _packages_in(
    paths: Sequence[str], unread: set[str | None], python: StrPath | None
) -> tuple[list[str], list[Finding]]:
    """The packages to judge, and findings on those that could not be installed as they are."""
    found = dict.fromkeys(
        one for path in paths if path not in unread for one in candidates_in(path, python is None)
    )
    wheels = [one for one in found if isinstance(one, str) and one not in unread]
    findings = [_inside_archive(one) for one in found if isinstance(one, Location)]
    findings += (_misnamed(path) for path in wheels if is_wheel(path) and not named_tags(path))
    return wheels, findings


def _series_of(report: EnvReport) -> str:
    if not report.python:
        return ""
    paths = f"{report.python.executable} {report.torch.path if report.torch else ''}"
    return python_series(report.python.version, paths)


def _inside_archive(member: Location) -> Finding:
    message = f"Not examined for import: it holds {member.name}, which is linked only once it is unpacked."
    return Finding("unsupported-input", "error", message, "Unpack it, and name the result.", member.path)


def _misnamed(path: str) -> Finding:
    message = "Installers refuse this file name, so the wheel was judged by the tags inside it."
    return Finding("misnamed-wheel", "note", message, "Give it the name that it was built with.", path)


def _unless_incomplete(
    judged: Sequence[_Judged], report: EnvReport, damaged: Container[str]
) -> Iterator[_Judged]:
    """What was not examined, of the wheel or of the environment, leaves no verdict of yes."""
    gaps = [f"{one.probe}: {one.reason}" for one in report.probe_failures if one.probe in _DECISIVE]
    gaps += (f"{one.path}: {one.reason}" for one in report.unread)
    # A report that was pasted as text keeps only its findings.
    gaps = gaps or [one.code for one in unjudged(report.findings) if not report.probe_failures]
    gaps += (f"{one.name}: {one.doubt}" for one in report.linked or () if one.name == "torch" and one.doubt)
    if gaps and judged:
        message = f"The environment was not wholly examined ({listed(gaps, 4)})."
        fix = "Mend that, or see what cuspect env says of the environment."
        yield None, [Finding("examination-incomplete", "error", message, fix)]
    for verdict, findings in judged:
        if verdict and verdict.imports != "no" and (gaps or verdict.path in damaged):
            reason = "the environment was not wholly examined" if gaps else "part of it was not read"
            verdict = verdict._replace(imports="unknown", reason=reason)
        yield verdict, findings


def _link_in(environment: Environment, candidate: Candidate) -> LinkedPackage:
    return environment.link(candidate.tree, candidate.distribution)


def _link_to_report(report: EnvReport, candidate: Candidate) -> LinkedPackage:
    own = candidate.distribution
    return link_to_report(Contents(Inventory(candidate.tree, [own], ["/"]), own), report)


def _judge(
    path: str, report: EnvReport, series: str, link: Callable[[Candidate], LinkedPackage], *, is_linked: bool
) -> _Judged:
    host, version = report.host or Host(), report.python.version if report.python else ""
    python = Interpreter(
        version, series, host.machine, host.libc, report.is_windows or host.os.startswith("Windows")
    )
    try:
        with open_candidate(path, on_windows=python.is_windows) as candidate:
            own = candidate.distribution
            refused = refusal(os.path.basename(path), candidate.tags, candidate.requires_python, python)
            package = LinkedPackage(own.name, own.version, failure=refused) if refused else link(candidate)
    except (OSError, InputError) as error:
        code = "unreadable-input" if isinstance(error, OSError) else "corrupt-input"
        reason = error.strerror if isinstance(error, OSError) else error
        return None, [Finding(code, "error", f"Cannot tell whether it imports: {reason}.", path=path)]
    verdict = PackageImport(path, package.name, package.version, "yes" if is_linked else "unknown")
    if not version:
        verdict = verdict._replace(reason="the report names no Python")
    broken = [one for one in report.linked or () if one.name == package.framework and one.failure]
    findings = []
    for one in (*broken[:1], package):
        if one.failure:
            finding, cause = import_finding(report, one, one.failure)
            finding = for_the_wheel(finding, report, one, one.failure) if one is package else finding
            if report.is_windows:
                finding, cause = with_backslashes((finding, cause))
            findings.append(finding._replace(path=path))
            if one.failure.role == "main":
                reason = cause if one is package else f"{one.name} does not import"
                return verdict._replace(imports="no", reason=reason), findings
    if package.only_after:
        findings.append(preloading_finding(report, package.name, package.only_after)._replace(path=path))
        verdict = verdict._replace(imports="unknown", reason=f"only after {package.only_after}")
    if package.doubt:
        message = f"Cannot tell whether it imports: {package.doubt}."
        findings.append(Finding("package-not-examined", "error", message, path=path))
        verdict = verdict._replace(imports="unknown", reason=package.doubt)
    if package.pin:
        message = f"{package.name} requires torch{package.pin}, so installing it replaces the torch there."
        fix = f"Choose the release of {package.name} for torch {report.torch and report.torch.version}."
        findings.append(Finding("unmet-pin", "warning", message, fix, path))
    return verdict, findings
