"""Small traces made to order, and real ones with an edit."""

import json

from tests.support import DATA

TRACES = DATA / "traces"

HEADER = "Processing Header File"
CLASS = "Instantiating Template Class"


def event(name, start, duration, detail=None, pid=7):
    arguments = {} if detail is None else {"args": {"detail": detail}}
    return {**arguments, "dur": duration, "name": name, "ph": "X", "pid": pid, "tid": 0, "ts": start}


def write_trace(path, events, source="/src/unit.cu"):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(json.dumps({"otherData": {"inputFiles": [source]}, "traceEvents": [{}, *events]}))
    return path


def write_unit(path, templates=(), headers=(), host=1_000_000, preprocessing=100_000, source="/src/unit.cu"):
    """50 common headers, then `headers` as (path, time) and `templates` as (name, count, time)."""
    pieces = [(HEADER, f"/usr/include/common{n}.h", 100 + n) for n in range(50)]
    pieces += [(HEADER, name, time) for name, time in headers]
    pieces += [
        (CLASS, f"{name} [{name}<{n}>]", time) for name, count, time in templates for n in range(count)
    ]
    events, now = [event("gcc (preprocessing 1)", 0, preprocessing, pid=5)], preprocessing + 1
    for name, detail, time in pieces:
        events.append(event(name, now, time, detail))
        now += time
    events.append(event("CUDA C++ Front-End", preprocessing, now - preprocessing + 1))
    return write_trace(path, [*events, event("gcc (compiling)", now + 1, host, pid=9)], source)


def write_edited(original, path, *replacements):
    text = original.read_text()
    for old, new in replacements:
        assert old in text
        text = text.replace(old, new)
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(text)
    return path


def write_sidecar(trace, **fields):
    defaults = {"compiler": "/opt/nvcc", "version": "13.0.88", "arguments": [], "exit_code": 0}
    trace.with_suffix(".compile.json").write_text(json.dumps({**defaults, **fields}))


def codes(result):
    return [finding.code for finding in result.findings]
