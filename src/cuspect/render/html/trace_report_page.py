"""The page of `cuspect trace report`: a flame graph above the tables."""

from collections.abc import Iterable, Mapping

from cuspect.render.html.figures import Cell, Page, Part, Tiles, Tree
from cuspect.render.trace_report_view import report_view
from cuspect.trace.paths import include_name
from cuspect.trace.results import CallNode, TraceReport
from cuspect.trace.timeline import MICROSECONDS

_LEGEND = {
    "phase": Cell("phase", colour="series-3"),
    "header": Cell("header", colour="series-0"),
    "template": Cell("template", colour="series-1"),
    "kernel": Cell("kernel", colour="series-2"),
    "other": Cell("other", colour="other"),
}


def trace_report_page(report: TraceReport) -> Page:
    parts: list[Part] = [*report_view(report)]
    if report.tree:
        parts.insert(0 if report.why else 1, Tiles("icicle", [_flames(report)], list(_LEGEND.values())))
    return Page("Where the compile time goes", ", ".join(report.compilers), parts)


def _flames(report: TraceReport) -> Tree:
    kinds: dict[str, str] = {
        cost.name: cost.kind for cost in (*report.headers, *report.templates, *report.kernels)
    }
    kinds.update((phase.name, "phase") for phase in report.phases)
    tree = Tree("Flame graph", "The whole build", "microseconds")
    _add_calls(tree, Tree.ROOT, report.tree, kinds)
    return tree


def _add_calls(tree: Tree, parent: int, calls: Iterable[CallNode], kinds: Mapping[str, str]) -> None:
    for name, seconds, children in calls:
        own = round((seconds - sum(child.seconds for child in children)) * MICROSECONDS)
        node = tree.add(parent, include_name(name), own, _LEGEND[kinds.get(name, "other")].colour)
        _add_calls(tree, node, children, kinds)
