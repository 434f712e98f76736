"""The array arithmetic against plain loops, on spans that nest, touch, coincide and overlap."""

from hypothesis import given
from hypothesis import strategies as st

from cuspect.trace.report import report_traces
from cuspect.trace.slices.spec import SliceOptions
from tests.trace.made import CLASS, event, write_trace

SPANS = st.lists(
    st.tuples(st.integers(1, 2), st.integers(0, 20), st.integers(0, 12), st.sampled_from("abc")),
    min_size=1,
    max_size=25,
)


def trace_of(tmp_path_factory, spans):
    events = [event(CLASS, start, length, f"{name} [{name}<0>]", pid) for pid, start, length, name in spans]
    return write_trace(tmp_path_factory.getbasetemp() / "spans.json", events)


def ticks(spans):
    return {(pid, tick) for pid, start, length, _ in spans for tick in range(start, start + length)}


@given(SPANS)
def test_a_templates_time_is_what_its_events_cover(tmp_path_factory, spans):
    report = report_traces(trace_of(tmp_path_factory, spans), top=None)
    expected = {name: len(ticks(span for span in spans if span[3] == name)) for *_, name in spans}
    assert {row.name: round(row.seconds * 1e6) for row in report.templates} == expected


@given(SPANS)
def test_exclusive_time_lacks_what_the_direct_children_cover(tmp_path_factory, spans):
    ordered = sorted(spans, key=lambda span: (span[0], span[1], -span[2]))
    children = [[] for _ in ordered]
    for index, (pid, start, length, _) in enumerate(ordered):
        around = [
            earlier
            for earlier, (lane, begin, extent, _) in enumerate(ordered[:index])
            if lane == pid and begin + extent >= start + max(length, 1)
        ]
        if around and ordered[around[-1]][:3] != (pid, start, length):
            children[around[-1]].append(ordered[index])
    expected = dict.fromkeys((span[3] for span in spans), 0)
    for (_, _, length, name), inside in zip(ordered, children, strict=True):
        expected[name] += length - len(ticks(inside))
    report = report_traces(trace_of(tmp_path_factory, spans), slices=SliceOptions("all", "exclusive"))
    assert {row.key[0]: round(row.exclusive.total * 1e6) for row in report.slices[0].rows} == expected
