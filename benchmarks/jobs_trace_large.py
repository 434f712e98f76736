"""Time and memory on 5 GB of traces with distinct names, and on one trace of 1 GB."""

import lzma
import re
import shutil
from collections.abc import Iterator
from pathlib import Path

from benchmarks.harness import CUSPECT, Job
from benchmarks.jobs_trace import HEAVY, MEMORY_LIMIT, SLICES, write_traces


def jobs(inputs: Path, scratch: Path) -> Iterator[Job]:
    heavy = lzma.decompress(HEAVY.read_bytes())
    for name, copies in (("1 GB", 18), ("5 GB", 91)):
        directory = write_traces(scratch / name, (_renamed(heavy, copy) for copy in range(copies)))
        yield from _large_jobs(f"{name} with distinct names", directory)
        shutil.rmtree(directory)
    for name, copies in (("220 MB", 4), ("1 GB", 19)):
        yield from _large_jobs(f"one trace of {name}", _write_one(scratch / f"one of {name}", heavy, copies))


def _large_jobs(name: str, directory: Path) -> Iterator[Job]:
    for words, options in (("report", ()), ("diff", (directory,))):
        command = (CUSPECT, "trace", words, directory, *options)
        yield Job(f"trace {words}, {name}", command, max_megabytes=MEMORY_LIMIT)
        yield Job(
            f"trace {words}, 11 slices, {name}", (*command, "--slices", SLICES), max_megabytes=MEMORY_LIMIT
        )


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
