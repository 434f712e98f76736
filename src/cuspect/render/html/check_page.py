"""The page of `cuspect check`: every file against every GPU."""

from functools import cache

from cuspect.check.results import BEST_TO_WORST, CheckReport, GpuSummary, GpuVerdict
from cuspect.render.check_view import cell, conclusion
from cuspect.render.document import Findings, Heading
from cuspect.render.html.figures import Cell, Matrix, Page, Part
from cuspect.render.inventory_wording import common_root, compact_targets, short_paths
from cuspect.render.wording import counted

_LEGEND = {
    "native": Cell("native", "has machine code for it", "good"),
    "jit": Cell("jit", "the driver compiles its PTX", "note"),
    "partial": Cell("n/m", "n of m units are served", "warning"),
    "unknown": Cell("unknown", "cannot be judged", "unknown"),
    "fails": Cell("fails", "cannot run", "error"),
}
_NO_VERDICT = Cell("-", "only code that its host program picks, and none for this GPU", "other", -1)


def check_page(report: CheckReport) -> Page:
    parts: list[Part] = [*conclusion(report)]
    if report.files:
        parts += [Heading("Coverage" if report.gpus else "Files"), _matrix(report)]
    subject = common_root([file.path for file in report.files])
    return Page("Device code check", subject, [*parts, Findings(report.findings)])


def _matrix(report: CheckReport) -> Matrix:
    names = short_paths([file.path for file in report.files])
    # Thousands of files share a few verdicts and lists of targets.
    mark, targets = cache(_mark), cache(compact_targets)
    marked = [(file, list(map(mark, file.gpus))) for file in report.files]
    marked.sort(key=lambda row: sorted((mark.rank for mark in row[1]), reverse=True), reverse=True)
    used = {mark.colour for _, marks in marked for mark in marks}
    return Matrix(
        columns=[Cell("file"), *map(_column, report.gpus), Cell("built for")],
        rows=[[Cell(names[file.path], file.path), *marks, targets(file.targets)] for file, marks in marked],
        align="n" + "m" * len(report.gpus) + "n",
        legend=[entry for entry in (*_LEGEND.values(), _NO_VERDICT) if entry.colour in used],
    )


def _column(gpu: GpuSummary) -> Cell:
    return Cell(gpu.name, str(gpu.capability)) if gpu.name else Cell(str(gpu.capability))


def _mark(verdict: GpuVerdict) -> Cell:
    if not verdict.units:
        return _NO_VERDICT
    hint = f"{verdict.verdict}: {verdict.served:,} of {counted(verdict.units, 'unit')} served"
    if verdict.oldest_driver:
        hint += f", with driver {verdict.oldest_driver} or later"
    return Cell(cell(verdict), hint, _LEGEND[verdict.verdict].colour, BEST_TO_WORST.index(verdict.verdict))
