"""Reports, comparisons and digests of real traces, copied and renamed to reach each size.

ctadvisor is a peer where the inputs hold `ctadvisor/bin/ctadvisor` (conda-forge's `cuda-ctadvisor`).
"""

import lzma
import re
import shutil
import sys
from collections.abc import Iterator
from pathlib import Path

from benchmarks.harness import CUSPECT, Job, Peer
from cuspect.workers import core_count

TRACES = Path(__file__).parent.parent / "tests" / "data" / "traces"
SLICES = TRACES / "slices.json"
MEMORY_LIMIT = 1500

_LOAD_ALL = """\
import json, pathlib, sys
for path in pathlib.Path(sys.argv[1]).rglob("*.json"):
    with open(path) as file:
        json.load(file)
"""


def jobs(inputs: Path, scratch: Path) -> Iterator[Job]:
    heavy = lzma.decompress((TRACES / "heavy.cu.o.json.xz").read_bytes())
    ordinary = [lzma.decompress(path.read_bytes()) for path in sorted(TRACES.glob("current/*/*.xz"))]
    ctadvisor = inputs / "ctadvisor" / "bin" / "ctadvisor"
    for name, traces, has_targets in (
        ("12 MB", ordinary, False),
        ("205 MB", [heavy, *ordinary] * 3, True),
        ("210 MB of small traces", ordinary * 16, True),
        ("2 GB", [heavy, *ordinary] * 30, True),
    ):
        directory = _write(scratch / name, iter(traces))
        peers = [Peer("json.load", (sys.executable, "-c", _LOAD_ALL, directory), 1 if has_targets else None)]
        if ctadvisor.exists():
            command = (ctadvisor, "--thread-number", str(core_count()), "--trace-file-path", directory)
            peers.append(Peer("ctadvisor", command, 3 if has_targets else None))
        yield from _main_jobs(name, directory, peers)
        if name == "205 MB":
            yield from _other_jobs(name, directory, scratch)
        shutil.rmtree(directory)

    for name, copies in (("1 GB", 18), ("5 GB", 91)):
        directory = _write(scratch / name, (_renamed(heavy, copy) for copy in range(copies)))
        yield from _large_jobs(f"{name} with distinct names", directory)
        shutil.rmtree(directory)
    for name, copies in (("220 MB", 4), ("1 GB", 19)):
        yield from _large_jobs(f"one trace of {name}", _write_one(scratch / f"one of {name}", heavy, copies))


def _main_jobs(name: str, directory: Path, peers: list[Peer]) -> Iterator[Job]:
    report, path = (CUSPECT, "trace", "report", directory), repr(str(directory))
    api = f"from cuspect.trace.report import report_traces; report_traces({path})"
    yield Job(f"trace report, {name}", report, api, peers, MEMORY_LIMIT)
    api = f"from cuspect.trace.diff import diff_traces; diff_traces({path}, {path})"
    command = (CUSPECT, "trace", "diff", directory, directory)
    yield Job(
        f"trace diff, {name} a side", command, api, [Peer("trace report", report, 1 / 2.2)], MEMORY_LIMIT
    )


def _other_jobs(name: str, directory: Path, scratch: Path) -> Iterator[Job]:
    digest, report = scratch / "build.digest", (CUSPECT, "trace", "report")
    api = (
        f"from cuspect.trace.digest import digest_traces; digest_traces({str(directory)!r}, {str(digest)!r})"
    )
    yield Job(f"trace digest, {name}", (CUSPECT, "trace", "digest", directory, "-o", digest), api)
    if digest.exists():
        yield Job(f"trace report, digest of {name}", (*report, digest))
    yield Job(f"trace report --why, {name}", (*report, directory, "--why", "cuda::std::tuple"))
    yield Job(f"trace report --perfetto, {name}", (*report, directory, "--perfetto", scratch / "perfetto"))
    yield Job(f"trace report, 11 slices, {name}", (*report, directory, "--slices", SLICES))
    command = (CUSPECT, "trace", "diff", directory, directory, "--slices", SLICES)
    yield Job(f"trace diff, 11 slices, {name} a side", command)


def _large_jobs(name: str, directory: Path) -> Iterator[Job]:
    for words, options in (("report", ()), ("diff", (directory,))):
        command = (CUSPECT, "trace", words, directory, *options)
        yield Job(f"trace {words}, {name}", command, max_megabytes=MEMORY_LIMIT)
        yield Job(
            f"trace {words}, 11 slices, {name}", (*command, "--slices", SLICES), max_megabytes=MEMORY_LIMIT
        )


def _write(directory: Path, traces: Iterator[bytes]) -> Path:
    directory.mkdir()
    for number, trace in enumerate(traces):
        (directory / f"{number}.cu.o.json").write_bytes(trace)
    return directory


def _renamed(trace: bytes, copy: int) -> bytes:
    """Namespaces get new names of the same length, which keeps mangled names valid."""
    for namespace in (b"cuda", b"thrust", b"demo"):
        renamed = namespace[:-2] + b"%02d" % copy
        trace = trace.replace(namespace + b"::", renamed + b"::")
        trace = trace.replace(b"%d%s" % (len(namespace), namespace), b"%d%s" % (len(namespace), renamed))
    return trace


def _write_one(directory: Path, trace: bytes, copies: int) -> Path:
    """The same compile again and again, under new names, in the same lanes of one trace."""
    head, _, events = trace.rstrip().removesuffix(b"]}").partition(b"[ {}")
    directory.mkdir()
    with open(directory / "one.cu.o.json", "wb") as file:
        file.write(head + b"[ {}")
        for copy in range(copies):
            file.write(_delayed(_renamed(events, copy), copy * 200_000_000))
        file.write(b"]}")
    return directory


def _delayed(events: bytes, microseconds: int) -> bytes:
    return re.sub(rb'"ts" ?: ?(\d+)', lambda found: b'"ts":%d' % (int(found[1]) + microseconds), events)
