"""One benchmark: its builds, in turn, and their comparison."""

from collections.abc import Callable
from pathlib import Path

from cuspect.errors import InputError
from cuspect.findings import Finding, sort_findings
from cuspect.trace.bench.cache import BaselineCache
from cuspect.trace.bench.plan import Plan
from cuspect.trace.bench.results import Benchmark, Verdict
from cuspect.trace.bench.side import Side, SideError, build_side
from cuspect.trace.compare.results import TraceDiff
from cuspect.trace.diff import diff_traces

SLICES_FOLDER = "slices"

Progress = Callable[[str], None]


def measure(plan: Plan, directory: Path, cache: BaselineCache, progress: Progress) -> Benchmark:
    configuration, current = plan.configuration, plan.workspace.current
    suffixes = ["", *(f"-{number}" for number in range(2, configuration.repeats + 1))]
    baselines = [Side(plan.baseline, "baseline", directory / f"baseline{it}.digest") for it in suffixes]
    currents = [Side(current, "current tree", directory / f"current{it}.digest") for it in suffixes]
    reused = cache.restore(baselines[0].digest)
    findings = _build_all(plan, list(zip(baselines, currents, strict=True)), cache, progress)
    diff = None
    if not findings:
        try:
            diff = _compare(plan, baselines, currents, progress)
            findings += diff.findings
        except InputError as error:
            findings.append(Finding("bench-build-failed", "error", f"The sides cannot be compared: {error}"))
    if plan.baseline.commits == current.commits:
        message = f"The baseline, {configuration.baseline}, is the same as the current tree."
        findings.append(Finding("bench-same-revision", "note", message, "Name another with --baseline REF."))
    return Benchmark(
        id=configuration.id,
        name=configuration.title,
        verdict=_verdict(diff),
        matrix=tuple(other.id for other in plan.workspace.settings.configurations),
        directory=str(directory),
        baseline=configuration.baseline,
        baseline_commit=plan.baseline.commit,
        baseline_reused=reused,
        current_commit=current.parent or current.commit,
        uncommitted_changes=current.uncommitted,
        compiler=f"nvcc {plan.toolchain.compiler.version} ({plan.toolchain.compiler.path})",
        project=f"{plan.project.name} {plan.project.identity[:12]}" if plan.project else None,
        targets=configuration.target_list,
        repeats=configuration.repeats,
        jobs=configuration.jobs,
        diff=diff,
        findings=sort_findings(findings),
    )


def _build_all(
    plan: Plan, rounds: list[tuple[Side, Side]], cache: BaselineCache, progress: Progress
) -> list[Finding]:
    """A failure ends the repeats, but the other side of its round is still built and kept."""
    failures: list[Finding] = []
    for number, pair in enumerate(rounds):
        # Taking turns at going first keeps a machine that slows down from favouring one side.
        for side in pair[::-1] if number % 2 else pair:
            if side.digest.exists():
                continue
            try:
                outside_files = build_side(plan, side, progress)
            except SideError as error:
                failures += error.findings
            else:
                if side is rounds[0][0]:
                    cache.keep(side.digest, outside_files)
        if failures:
            break
    return failures


def _compare(plan: Plan, baselines: list[Side], currents: list[Side], progress: Progress) -> TraceDiff:
    settings = plan.workspace.settings
    slices = settings.slices(plan.configuration)
    return diff_traces(
        [side.digest for side in baselines],
        [side.digest for side in currents],
        threshold=plan.configuration.threshold,
        slices=slices,
        scope=plan.configuration.scope,
        output=currents[0].digest.with_name(SLICES_FOLDER) if slices else None,
        settings=settings.path,
        progress=progress,
    )


def _verdict(diff: TraceDiff | None) -> Verdict:
    if diff is None:
        return "failed"
    if diff.regressions:
        return "regressed"
    return "improved" if diff.improvements else "unchanged"
