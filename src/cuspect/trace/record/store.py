"""The directory that a recording fills."""

import json
import os
from contextlib import suppress
from pathlib import Path

import msgspec

from cuspect.trace.record.naming import first_free, unit_name, unit_names
from cuspect.trace.record.sidecar import SIDECAR_SUFFIX, Compile

_TRACE_SUFFIXES = (".json", ".json.zst", ".json.gz", ".json.xz")


class TraceStore:
    """An earlier recording goes only when a new trace arrives, so a build that did nothing loses nothing."""

    def __init__(self, directory: Path, append: bool) -> None:
        self.directory = directory
        self.compiles: dict[str, Compile] = {}
        self.earlier = {
            str(path.relative_to(directory)).removesuffix(SIDECAR_SUFFIX)
            for path in directory.rglob(f"*{SIDECAR_SUFFIX}")
        }
        self._append = append

    def __contains__(self, name: object) -> bool:
        """Whether a name is in use. Files that no recording wrote are never replaced."""
        replaceable = name in self.earlier and name not in self.compiles
        return not replaceable and os.path.lexists(self.directory / f"{name}.json")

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
            parked = (self.directory / f"{old}.json").rename(self.directory / f".{os.getpid()}-{number}.json")
            lifted.append((parked, new, self.compiles.pop(old)))
            self._remove(old)
        for parked, new, compile in lifted:
            self._place(parked, first_free(new, self), compile)

    def strangers(self) -> list[Path]:
        """Traces that no recording wrote, and that a report on this directory would count."""
        return sorted(
            path
            for path in self.directory.rglob("*.json")
            if not os.path.exists(str(path).removesuffix(".json") + SIDECAR_SUFFIX) and _is_trace(path)
        )

    def _place(self, trace: Path, name: str, compile: Compile) -> None:
        self._remove(name)
        target = self.directory / f"{name}.json"
        target.parent.mkdir(parents=True, exist_ok=True)
        # As in nvcc's own traces, a byte that is not UTF-8 becomes a question mark.
        text = json.dumps(msgspec.structs.asdict(compile), ensure_ascii=False, indent=1)
        partial = target.with_suffix(".partial")
        partial.write_text(text + "\n", encoding="utf-8", errors="replace")
        trace.replace(target)
        partial.replace(self.directory / f"{name}{SIDECAR_SUFFIX}")
        self.compiles[name] = compile

    def _remove(self, name: str) -> None:
        if not os.path.exists(self.directory / f"{name}{SIDECAR_SUFFIX}"):
            return
        for suffix in (*_TRACE_SUFFIXES, SIDECAR_SUFFIX):
            (self.directory / f"{name}{suffix}").unlink(missing_ok=True)
        with suppress(OSError):
            for parent in list(Path(name).parents)[:-1]:
                (self.directory / parent).rmdir()


def _is_trace(path: Path) -> bool:
    with suppress(OSError), open(path, "rb") as file:
        return b'"traceEvents"' in file.read(4096)
    return False
