"""`trace record`: run a build and keep a trace of each compile."""

import os
import shlex
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import IO, NamedTuple

from cuspect.errors import InputError, UsageError
from cuspect.files import StrPath
from cuspect.findings import Finding, sort_findings
from cuspect.trace.record.compilers import Compiler
from cuspect.trace.record.diagnosis import explain_gaps
from cuspect.trace.record.session import Build, run_traced
from cuspect.trace.record.store import TraceStore


class RecordedUnit(NamedTuple):
    """One traced compile. Its trace is `name` plus `.json`, in the recording's directory."""

    name: str
    sources: tuple[str, ...]
    exit_code: int


class Recording(NamedTuple):
    """`exit_code` is the build's."""

    directory: str
    exit_code: int
    compilers: tuple[Compiler, ...]
    units: tuple[RecordedUnit, ...]
    findings: tuple[Finding, ...]


def record_build(
    command: str | Sequence[StrPath],
    output: StrPath,
    *,
    cwd: StrPath = os.curdir,
    root: StrPath | None = None,
    append: bool = False,
    stdout: IO[bytes] | int | None = None,
) -> Recording:
    """Run a build, unchanged, and leave a time trace of each nvcc compile in the directory `output`.

    `command` is a list of words, or a line for the shell. Paths in reports are relative to `root`, which
    is inferred by default. An earlier recording in `output` is replaced, unless `append` is set.
    """
    words = ["sh", "-c", command] if isinstance(command, str) else [os.fspath(word) for word in command]
    if not words:
        raise UsageError("name the build command, as in: cuspect trace record -o traces -- make")
    for given in (cwd, root or cwd):
        if not os.path.isdir(given):
            raise UsageError(f"{given} is not a directory")
    directory = Path(output)
    try:
        directory.mkdir(parents=True, exist_ok=True)
    except OSError as error:
        raise InputError(f"cannot use {directory} as the directory for traces: {error.strerror}") from error
    store = TraceStore(directory, append)
    build = Build(words, Path(cwd), os.environ, Path(root) if root else None, stdout=stdout)
    outcome = run_traced(build, directory, store.add)
    store.settle_names()
    compiles = sorted(store.compiles.items())
    return Recording(
        os.fspath(output),
        outcome.exit_code,
        tuple(sorted({Compiler(compile.compiler, compile.version) for _, compile in compiles})),
        tuple(RecordedUnit(name, compile.sources, compile.exit_code) for name, compile in compiles),
        sort_findings([*explain_gaps(outcome), *_other_traces(store, append)]),
    )


def _other_traces(store: TraceStore, append: bool) -> Iterator[Finding]:
    place = str(store.directory)
    if store.earlier and not store.compiles:
        message = "The traces here are from an earlier recording, not from this build."
        yield Finding("stale-traces", "warning", message, "Record a build from clean.", place)
    elif (dropped := store.earlier - store.compiles.keys()) and not append:
        yield Finding(
            "recording-replaced",
            "note",
            f"This build did not compile {len(dropped)} of the {len(store.earlier)} units recorded here "
            f"before, such as {min(dropped)}. Their old traces were removed.",
            "Build from clean, or pass --append to update a recording after an incremental build.",
            place,
        )
    if strangers := store.strangers():
        yield Finding(
            "stale-traces",
            "warning",
            f"A report would also count other traces that lie here ({len(strangers)} in all).",
            f"Record into an empty directory, or move them, starting with {shlex.quote(str(strangers[0]))}",
            place,
        )
