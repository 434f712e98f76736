"""The directory that a recording fills."""

import os
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

import msgspec

from cuspect.trace.record.naming import first_free, unit_name, unit_names
from cuspect.trace.record.sidecar import SIDECAR_SUFFIX, Compile, may_be_trace, sidecar_path, write_sidecar

_TRACE_SUFFIXES = (".json", ".json.zst", ".json.gz", ".json.xz")


class TraceStore:
    """An earlier recording goes only when a new trace arrives, so a build that did nothing loses nothing."""

    def __init__(self, directory: Path, append: bool) -> None:
        self.directory = directory
        self.compiles: dict[str, Compile] = {}
        self.earlier = set(_recorded_names(directory))
        self._append = append

    def __contains__(self, name: object) -> bool:
        """Whether a name is in use. Files that no recording into this directory wrote are never replaced."""
        replaceable = name in self.earlier and name not in self.compiles
        files = (self.directory / f"{name}{suffix}" for suffix in (*_TRACE_SUFFIXES, SIDECAR_SUFFIX))
        return not replaceable and any(map(os.path.lexists, files))

    def add(self, trace: Path, compile: Compile) -> None:
        if not self.compiles and not self._append:
            for name in self.earlier:
                self._remove(name)
        self._place(trace, first_free(unit_name(compile), self), compile)

    def settle_names(self) -> None:
        """Replace the numbers that told compiles apart, which follow the order in which they ended."""
        moves = [
            (old, new)
            for old, new in zip(self.compiles, unit_names(list(self.compiles.values())), strict=True)
            if old != new
        ]
        lifted = []
        for number, (old, new) in enumerate(moves):
            parked = self.directory / f".{os.getpid()}-{number}.json"
            _move(self.directory / f"{old}.json", parked)
            self._prune(old)
            lifted.append((parked, new, self.compiles.pop(old)))
        for parked, new, compile in lifted:
            self._place(parked, first_free(new, self), compile)

    def strangers(self) -> list[Path]:
        """Traces that are no part of this recording, and that a report on its directory would count."""
        ours = {self.directory / f"{name}.json" for name in (*self.earlier, *self.compiles)}
        return sorted(filter(may_be_trace, set(self.directory.rglob("*.json")) - ours))

    def _place(self, trace: Path, name: str, compile: Compile) -> None:
        if name in self.earlier:
            self._remove(name)
        write_sidecar(trace, msgspec.structs.replace(compile, name=name))
        _move(trace, self.directory / f"{name}.json")
        self.compiles[name] = compile

    def _remove(self, name: str) -> None:
        for suffix in (*_TRACE_SUFFIXES, SIDECAR_SUFFIX):
            (self.directory / f"{name}{suffix}").unlink(missing_ok=True)
        self._prune(name)

    def _prune(self, name: str) -> None:
        with suppress(OSError):
            for parent in list(Path(name).parents)[:-1]:
                (self.directory / parent).rmdir()


def _move(trace: Path, target: Path) -> None:
    """The sidecar arrives last, so its presence means that the trace is complete."""
    target.parent.mkdir(parents=True, exist_ok=True)
    trace.replace(target)
    sidecar_path(trace).replace(sidecar_path(target))


def _recorded_names(directory: Path) -> Iterator[str]:
    """Leaves out the recordings in subdirectories, and files that are only named like a sidecar."""
    for path in filter(Path.is_file, directory.rglob(f"*{SIDECAR_SUFFIX}")):
        name = str(path.relative_to(directory)).removesuffix(SIDECAR_SUFFIX)
        with suppress(OSError, msgspec.DecodeError, UnicodeDecodeError):
            stored = msgspec.json.decode(path.read_bytes(), type=Compile).name
            if stored.encode() == name.encode(errors="replace"):
                yield name
