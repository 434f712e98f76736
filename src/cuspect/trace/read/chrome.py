"""Reads the Chrome trace JSON of nvcc and clang a piece at a time, so that memory stays flat."""

import re
from collections import defaultdict
from collections.abc import Iterator
from typing import IO

import msgspec
import numpy as np

from cuspect.errors import LimitError
from cuspect.trace.events import KERNEL, PTXAS, TEMPORARY_DETAIL, phase_of
from cuspect.trace.numbering import Integers, Numbering
from cuspect.trace.read.batch import Batch, Facts, IncompleteTraceError, Lane, NotATraceError, lane_number

PIECE_BYTES = 1 << 20
MAX_PIECE_BYTES = 64 << 20

_BETWEEN_EVENTS = re.compile(rb'\}\s{0,200},(?=\s{0,200}\{\s{0,200}")')
_OPENING, _CLOSING = b'{"traceEvents":[', b"]}"
_TRACE_START = re.compile(rb'\s*\{.*?"(?:traceEvents|inputFiles)"', re.DOTALL)
_COMPILER_WORDS = re.compile(rb'"inputFiles"|"detail"|"ExecuteCompiler"')
_BYTE_ORDER_MARK = b"\xef\xbb\xbf"
_ARCHITECTURE_LABEL = re.compile(r" \[(\w+_\d+\w*)\]$")


class _Arguments(msgspec.Struct, frozen=True, gc=False):
    detail: str = ""
    name: str = ""


class _Event(msgspec.Struct, gc=False):
    # In the order in which nvcc writes them, which decodes fastest.
    args: _Arguments = _Arguments()
    dur: float = -1
    name: str = ""
    ph: str = "X"
    pid: int = 0
    tid: int = 0
    ts: float = -1


class _OtherData(msgspec.Struct, rename="camel"):
    input_files: list[str] = []


class _Piece(msgspec.Struct, rename="camel"):
    trace_events: list[_Event]
    other_data: _OtherData | None = None


_decode = msgspec.json.Decoder(_Piece).decode


def split_label(label: str) -> tuple[str, str]:
    """The source and the architecture in a lane's label."""
    found = _ARCHITECTURE_LABEL.search(label)
    return (label[: found.start()], found[1]) if found else (label, "")


def read_batches(file: IO[bytes], facts: Facts) -> Iterator[Batch]:
    """The events of a trace. What it says of its source and its lanes is added to `facts`."""
    reader = _Reader(facts)
    for piece in _pieces(file):
        if piece.other_data and piece.other_data.input_files:
            facts.source = piece.other_data.input_files[0]
        batch = reader.batch(piece.trace_events)
        # nvcc 12.8 names the source only in the labels of its lanes.
        labels = (split_label(lane.label) for lane in facts.lanes.values())
        facts.source = facts.source or next((source for source, architecture in labels if architecture), "")
        yield batch
    if not facts.source and not any(map(phase_of, reader.names)):
        raise NotATraceError("it holds no event of nvcc or clang")


def _pieces(file: IO[bytes]) -> Iterator[_Piece]:
    pending = file.read(PIECE_BYTES).removeprefix(_BYTE_ORDER_MARK)
    if not pending:
        raise IncompleteTraceError("it is empty")
    if not (_TRACE_START.match(pending) and _COMPILER_WORDS.search(pending)):
        raise NotATraceError("it is not a time trace of nvcc or clang")
    opening = b""
    while block := file.read(PIECE_BYTES):
        cut = _BETWEEN_EVENTS.search(block)
        # A cut inside a string or a nested value cannot decode, and a later one is tried.
        piece = cut and _try_decode(b"".join((opening, pending, block[: cut.start() + 1], _CLOSING)))
        if cut and piece:
            yield piece
            opening, pending = _OPENING, block[cut.end() :]
        elif len(pending) > MAX_PIECE_BYTES:
            raise LimitError(f"no complete event was found in {MAX_PIECE_BYTES >> 20} MiB of it")
        else:
            pending += block + file.read(len(pending))
    piece = _try_decode(opening + pending)
    if piece is None:
        raise IncompleteTraceError("its JSON is truncated or damaged")
    yield piece


def _try_decode(text: bytes) -> _Piece | None:
    try:
        return _decode(text)
    except msgspec.ValidationError as error:
        raise NotATraceError(f"it is not a time trace of nvcc or clang: {error}") from error
    except (msgspec.DecodeError, UnicodeDecodeError, RecursionError):
        return None


class _Reader:
    def __init__(self, facts: Facts) -> None:
        self.facts = facts
        self.names: Numbering[str] = Numbering()
        self.open_events: defaultdict[int, list[_Event]] = defaultdict(list)

    def batch(self, events: list[_Event]) -> Batch:
        timed = [event for event in events if event.dur >= 0 and event.ts >= 0 and event.ph == "X"]
        if len(timed) < len(events):
            timed += filter(None, map(self.untimed, [event for event in events if event.ph != "X"]))
        names = [event.name for event in timed]
        if unwanted := {name for name in set(names) if _is_unwanted(name)}:
            timed = [event for event in timed if event.name not in unwanted]
            names = [event.name for event in timed]
        name = self.names.numbers(names)
        details = [event.args.detail for event in timed]
        for special in self.names.keys() & (KERNEL, *TEMPORARY_DETAIL):
            for index in np.flatnonzero(name == self.names[special]).tolist():
                details[index] = timed[index].args.name if special == KERNEL else ""
        try:
            with np.errstate(invalid="raise"):
                start = np.array([event.ts for event in timed], float).astype(np.int64)
                duration = np.array([event.dur for event in timed], float).astype(np.int64)
        except FloatingPointError as error:
            raise NotATraceError("its times are out of range") from error
        return Batch(list(self.names), name, start, duration, _lanes(timed), details)

    def untimed(self, event: _Event) -> _Event | None:
        """Note a lane's names, and join the beginning and the end of one of clang's headers."""
        number = lane_number(event.pid, event.tid)
        if event.ph == "M" and event.name == "process_name":
            self.facts.lanes.setdefault(number, Lane()).tool = event.args.name
        elif event.ph == "M" and event.name == "thread_name":
            self.facts.lanes.setdefault(number, Lane()).label = event.args.name
        elif event.ph == "b" and event.ts >= 0:
            self.open_events[number].append(event)
        elif event.ph == "e" and self.open_events[number]:
            opened = self.open_events[number].pop()
            opened.dur = max(0, event.ts - opened.ts)
            return opened
        return None


def _lanes(events: list[_Event]) -> Integers:
    pids, tids = [event.pid for event in events], [event.tid for event in events]
    if events and pids.count(pids[0]) == tids.count(tids[0]) == len(events):
        return np.full(len(events), lane_number(pids[0], tids[0]))
    return np.fromiter(map(lane_number, pids, tids), np.int64, len(events))


def _is_unwanted(name: str) -> bool:
    """clang adds up each kind of event in a row named `Total ...`."""
    return not name or (name.startswith("Total ") and name not in PTXAS)
