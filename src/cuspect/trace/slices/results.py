"""The tables that slices give."""

from typing import NamedTuple


class Times(NamedTuple):
    """Seconds in all, for each event, for each distinct source, and of the longest event."""

    total: float
    per_event: float
    per_source: float
    longest: float


class SliceRow(NamedTuple):
    event: str
    key: str
    inclusive: Times
    exclusive: Times
    events: int
    traces: int
    sources: int


class ComparedRow(NamedTuple):
    baseline: SliceRow
    current: SliceRow


class SliceComparison(NamedTuple):
    """Differences in time alone, as CCCL computes them. They take no part in the verdict."""

    baseline: tuple[SliceRow, ...]
    worse: tuple[ComparedRow, ...]
    better: tuple[ComparedRow, ...]
    matched_traces: int


class SliceResult(NamedTuple):
    """`parents` holds the ids of the slices that this one is nested in."""

    id: str
    title: str
    parents: tuple[str, ...]
    filter: str
    timing: str
    sort: str
    rows: tuple[SliceRow, ...]
    comparison: SliceComparison | None
    warnings: tuple[str, ...]

    def times(self, row: SliceRow) -> Times:
        return row.inclusive if self.timing == "inclusive" else row.exclusive

    def selected(self, row: SliceRow) -> float:
        """The figure that the slice sorts by."""
        total, per_event, per_source, longest = self.times(row)
        return {"total": total, "avg": per_event, "avg-root-tu": per_source, "max": longest}[self.sort]
