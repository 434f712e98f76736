"""What the text around a list says about when it is used, and with which toolkit."""

import os
import re
from bisect import bisect_right
from collections.abc import Iterator
from functools import cached_property
from typing import Literal

from cuspect.arch.toolkits import Toolkit, toolkit_of
from cuspect.arch.versions import Version
from cuspect.lint.source import Site, Source

# `selected`: the script chooses among lists by toolkit or target. `sometimes`: under some other condition.
Use = Literal["always", "sometimes", "selected"]

_IGNORE_MARK = re.compile(r"cuspect: *ignore")
_TEST_FILE = re.compile(r"test_.*\.py$|.*_test\.py$|conftest\.py$")
_BRANCH = re.compile(
    r"(?i)[\s\-{%}(]*(?:(?:el(?:se)? ?)?if(?:n?eq|n?def)?|else|case|match|try|except)\b|\s*[^\s(]+\)"
)
_INLINE_BRANCH = re.compile(r"\bif\b|\belse\b|\]\]? *(?:&&|\|\|)|# *\[|\$<")
_LATER_BRANCH = re.compile(r"(?i)\s*(?:el(?:se|if)|except)")
_OPENS = re.compile(r"(?i)\s*if(?:n?eq|n?def)?\b")
_CLOSES = re.compile(r"(?i)\s*(?:endif|fi)\b")
_FUNCTION = re.compile(r"\s*def ")
_ABOUT_TOOLKIT = re.compile(
    r"(?i)(?:cuda|nvcc|ctk|toolkit)[\w.() -]{0,24}(?:ver|major|minor)|\b1[0-9]\.[0-9]|\bcu(?:da)?1\d"
)
_NAMED_VERSION = re.compile(
    r"(?i)\b(?:cuda|ctk|nvcc|cu)(?:[ _-]?(?:toolkit|version|ver))?\W{0,6}(1\d)\.?(\d)?(?!\d)"
)
_VERSION_VARIABLE = r"(?:cuda(?:toolkit|_compiler)?_ver(?:sion)?|desired_cuda)\b"
_EQUALS_RELEASE = r"""["}]* +(?:==?|\w*EQUAL) +\W?(1\d\.\d)\W*(?:then)?"""
_VERSION_TEST = re.compile(rf"(?i)\s*(?:el(?:se)?)?if[^\w!]+\w*{_VERSION_VARIABLE}{_EQUALS_RELEASE}")
_VERSION_CASE = re.compile(rf"(?i)\s*case \W*\w*{_VERSION_VARIABLE}")
_CASE_LABEL = re.compile(r"\s*\"?(1\d\.\d)[.*\"]*\)")
_NUMBERED_NAME = re.compile(r"""\s*["']?\w*\d\w*["']? *(?:[:?+]?=|:)|.*(?i:set) *\( *\w*\d""")
_BASE_IMAGE = re.compile(r"(?im)^FROM (?:--\S+ )*(?:\S*?cuda[:-]?(\d\d\.\d)\S*devel)?")
_EASYCONFIG_CUDA = re.compile(r"""\(["']CUDA["'], *["'](\d\d\.\d)""")
_MOST_ROWS_UP = 150
_NEARBY_ROWS = 4


class Context:
    def __init__(self, source: Source) -> None:
        self.source = source

    @property
    def is_test(self) -> bool:
        """Tests feed wrong lists to code on purpose."""
        return bool(_TEST_FILE.match(os.path.basename(self.source.path)))

    def is_ignored(self, site: Site) -> bool:
        """By a mark on the list's lines, or in a comment of its own above them."""
        first, last = self.source.first_row_of_command(site.span[0]), self.source.row_of(site.span[1])
        if re.match(rf"\W*(?:(?i:rem) +)?{_IGNORE_MARK.pattern}", self.source.row(first - 1)):
            return True
        return any(_IGNORE_MARK.search(self.source.row(row)) for row in range(first, last + 1))

    def pinned_release(self, site: Site) -> Version | None:
        """That of a Dockerfile's stage, or an easyconfig's dependency."""
        places, versions = self._pins
        index = bisect_right(places, site.span[0]) - 1
        return Version.parse(versions[index]) if index >= 0 and versions[index] else None

    def branch_toolkit(self, site: Site) -> Toolkit | None:
        """The one release that the branch around the list is taken for, as under `12.8)`."""
        row = self.source.row_of(site.span[0])
        lines = (self.source.row(row), *self._enclosing(row))
        innermost, outer, *_ = [*filter(_BRANCH.match, lines), "", ""]
        match = _VERSION_TEST.fullmatch(innermost) or (
            _VERSION_CASE.match(outer) and _CASE_LABEL.match(innermost)
        )
        return toolkit_of(Version.parse(match[1])) if match else None

    @cached_property
    def _pins(self) -> tuple[list[int], list[str]]:
        if self.source.language == "easyconfig" and (match := _EASYCONFIG_CUDA.search(self.source.text)):
            return [0], [match[1]]
        stages = list(_BASE_IMAGE.finditer(self.source.text)) if self.source.language == "docker" else []
        return [stage.start() for stage in stages], [stage[1] for stage in stages]

    def names_other_toolkit(self, site: Site, toolkit: Toolkit) -> bool:
        """Whether the lines nearby, as in a job matrix or a guide, speak of another release."""
        first, last = self.source.first_row_of_command(site.span[0]), self.source.row_of(site.span[1])
        below = _NEARBY_ROWS if self.source.language in ("yaml", "config") else 0
        rows = (self.source.row(row) for row in range(first - _NEARBY_ROWS, last + below + 1))
        named = _NAMED_VERSION.findall(
            "\n".join([self.source.path, *(row for row in rows if not row.startswith("FROM"))])
        )
        return any(not f"{toolkit.version}.".startswith(f"{major}.{minor}") for major, minor in named)

    def use_of(self, site: Site) -> Use:
        source, start = self.source, site.span[0]
        statement = source.command_before(start) + " " + source.after(site.span[1])
        enclosing = list(self._enclosing(source.row_of(start)))
        conditions = [line for line in enclosing if _BRANCH.match(line)]
        if source.language != "docs" and (_INLINE_BRANCH.search(statement) or _BRANCH.match(statement)):
            conditions.append(statement)
        if any(_ABOUT_TOOLKIT.search(line) for line in conditions):
            return "selected"
        if site.dialect.name == "nvcc":
            # Flags named after a target or a release, like GENCODE_SM70, wait to be picked.
            if any(_NUMBERED_NAME.match(line) for line in (statement, *enclosing[:1])):
                return "selected"
            in_function = any(map(_FUNCTION.match, enclosing))
            if in_function and os.path.basename(source.path) != "setup.py":
                return "sometimes"
        return "sometimes" if conditions or source.in_docstring(start) else "always"

    def _enclosing(self, row: int) -> Iterator[str]:
        """The lines that open the blocks around a row, innermost first, by indentation or `endif`."""
        indent = _indent(self.source.row(row))
        closed, seeking_if = 0, False
        for above in range(row - 1, max(row - _MOST_ROWS_UP, -1), -1):
            line = self.source.row(above)
            if not line.strip() or line.lstrip().startswith("#"):
                continue
            is_open = False
            if self.source.language in ("make", "cmake", "shell"):
                opens = bool(_OPENS.match(line)) and not line.rstrip().endswith((" fi", ";fi", "endif()"))
                is_open = not closed and (opens or bool(_LATER_BRANCH.match(line)))
                closed = max(0, closed + bool(_CLOSES.match(line)) - opens)
            if is_open or _indent(line) < indent or (seeking_if and _indent(line) == indent):
                yield line
                indent = min(indent, _indent(line))
                seeking_if = bool(_LATER_BRANCH.match(line))


def _indent(line: str) -> int:
    return len(line) - len(line.lstrip())
