"""Reads one file and finds its lists."""

import io
import os
from collections.abc import Mapping

from cuspect.arch.dialects import VARIABLES, dialect_named
from cuspect.arch.syntax.base import NumberedDialect
from cuspect.errors import LimitError, UsageError
from cuspect.files import MAX_TEXT_BYTES
from cuspect.lint.assignments import AssignmentFinder
from cuspect.lint.flags import flag_sites
from cuspect.lint.source import Site, Source
from cuspect.lint.tree import language_of

# Every flag and known variable holds one of these, so most files are never decoded.
_SIGNS = (
    "cuda_arch",
    "cudaarchs",
    "compute_cap",
    "compute-cap",
    "=compute_",
    "-arch",
    "-gencode",
    "-generate-code",
)


class Scanner:
    """`variables` names the project's own list variables and their dialects."""

    def __init__(self, variables: Mapping[str, str]) -> None:
        dialects = {}
        for name, dialect_name in {**VARIABLES, **variables}.items():
            dialect = dialect_named(dialect_name)
            if not isinstance(dialect, NumberedDialect) or not name.strip():
                raise UsageError(f"lint.variables: '{name}' needs no entry, as nvcc's flags are always found")
            dialects[name.lower()] = dialect
        self._assignments = AssignmentFinder(dialects)
        self._signs = [sign.lower().encode() for sign in (*_SIGNS, *variables)]

    def read(self, path: str) -> Source | None:
        """None for a file that cannot hold a list."""
        if (language := language_of(path)) is None:
            return None
        with open(path, "rb") as file:
            is_script = language == "shell" and "." not in os.path.basename(path)
            if is_script and file.peek(2)[:2] != b"#!":
                return None
            if os.fstat(file.fileno()).st_size > MAX_TEXT_BYTES:
                raise LimitError(f"not read, as it is larger than the limit of {MAX_TEXT_BYTES >> 20} MiB")
            data = file.read()
        lower = data.lower()
        if not any(sign in lower for sign in self._signs):
            return None
        # Lists are ASCII, so a comment in another encoding does no harm.
        text = io.TextIOWrapper(io.BytesIO(data), "utf-8-sig", "replace").read()
        return Source(path, "python" if is_script and "python" in text.partition("\n")[0] else language, text)

    def sites(self, source: Source) -> list[Site | None]:
        """None stands for a list that is built at run time."""
        return [*self._assignments.sites(source), *flag_sites(source)]
