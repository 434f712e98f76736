"""Reads one file down to its binaries, through any archives around them."""

import os
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import TYPE_CHECKING, Any, Generic, NamedTuple, Protocol, TypeVar

from cuspect.binary import ar, formats
from cuspect.binary.containers import Container, Detail, Examine, Origin, find_containers
from cuspect.binary.fatbin import Entry
from cuspect.binary.formats import Format
from cuspect.binary.limits import MAX_NESTING, Budget
from cuspect.binary.source import Source, open_source
from cuspect.binary.walk import unreadable
from cuspect.errors import InputError, LimitError
from cuspect.findings import Finding

if TYPE_CHECKING:
    from zipfile import ZipInfo

Summary = TypeVar("Summary")
Summary_co = TypeVar("Summary_co", covariant=True)


class Binary(NamedTuple):
    """A file that may hold device code. A static library is one binary, whose containers name their member.

    `is_loadable` is False for objects and static libraries, which still have a link ahead of them.
    """

    path: str
    format: Format
    size: int
    packed_size: int
    is_loadable: bool


class Visitor(Protocol[Detail, Summary_co]):
    """What a command wants to know about one binary. A new visitor is made for each."""

    def examine(self, source: Source, entries: Iterator[Entry], origin: Origin | None, /) -> Detail: ...

    def summarise(self, binary: Binary, containers: list[Container[Detail]], /) -> Summary_co | None: ...


class Reader(Generic[Summary]):
    """Collects a summary of each binary, and a finding for each thing that cannot be read."""

    def __init__(self, visitor: Callable[[], Visitor[Any, Summary]]) -> None:
        self._visitor = visitor
        self.summaries: list[Summary] = []
        self.findings: list[Finding] = []

    def read_file(self, path: str, named: bool, members: "list[ZipInfo] | None" = None) -> None:
        """`members` limits a zip file to some of its members."""
        with self._reporting(path), open_source(path) as source:
            if members is None:
                self.read(source, path, named)
            else:
                self._budget = Budget(source.size)
                self._read_zip(source, members, path, depth=0)

    def read(self, source: Source, path: str, named: bool = True) -> None:
        self._budget = Budget(source.size)
        self._read(source, path, source.size, 0, named)

    @contextmanager
    def _reporting(self, path: str) -> Iterator[None]:
        try:
            yield
        except OSError as error:
            self.findings.append(unreadable(path, error))
        except LimitError as error:
            self.findings.append(Finding("input-too-large", "error", f"Refused: {error}.", path=path))
        except InputError as error:
            fix = "Download, copy or build it again."
            self.findings.append(Finding("corrupt-input", "error", f"Damaged: {error}.", fix, path))

    def _read(self, source: Source, path: str, packed_size: int, depth: int, named: bool = False) -> bool:
        """Whether the content was of any interest."""
        format = formats.identify(source, path)
        if format is None:
            return False
        if format not in formats.PACKAGES:
            binary = Binary(path, format, source.size, packed_size, formats.is_loadable(source, format))
            self._read_binary(source, binary, on_disk=depth == 0)
            return True
        # Checkpoints and data sets are archives too, so unasked only packages are opened.
        if not (named or path.lower().endswith(formats.PACKAGE_SUFFIXES)):
            return False
        if depth >= MAX_NESTING:
            raise LimitError(f"archives are nested more than {MAX_NESTING} deep")
        if format == "zip":
            from cuspect.binary import zips

            self._read_zip(source, zips.list_members(source), path, depth)
        else:
            self._read_tar(source, format, path, depth)
        return True

    def _read_zip(self, source: Source, members: "list[ZipInfo]", path: str, depth: int) -> None:
        from cuspect.binary import zips

        for member in members:
            if not member.filename.endswith(formats.SOURCE_SUFFIXES):
                with self._reporting(inner := f"{path}!{member.filename}"):
                    content, stream = zips.open_member(source, member, self._budget)
                    if self._read(content, inner, member.compress_size, depth + 1) and stream:
                        stream.finish()

    def _read_tar(self, source: Source, format: Format, path: str, depth: int) -> None:
        from cuspect.binary import tars

        stream = tars.decompress(source, format, self._budget) if format in formats.CODECS else None
        if stream and not path.lower().endswith(formats.PACKAGE_SUFFIXES):
            inner_format = formats.identify(stream.source, path)
            if inner_format not in ("tar", None):
                raise OSError(0, f"it is compressed with {format}; decompress it first")
            if inner_format is None:
                return
        for name, content in tars.read_members(stream.source if stream else source, self._budget):
            if stream:
                self._budget.require(content.size)
            if not name.endswith(formats.SOURCE_SUFFIXES):
                with self._reporting(inner := f"{path}!{name.removeprefix('./')}"):
                    self._read(content, inner, content.size, depth + 1)
        if stream:
            stream.finish()

    def _read_binary(self, source: Source, binary: Binary, on_disk: bool) -> None:
        visitor = self._visitor()
        if binary.format == "ar":
            containers = self._read_library(source, binary.path, on_disk, visitor.examine)
        else:
            containers = find_containers(source, binary.format, visitor.examine)
        if (summary := visitor.summarise(binary, containers)) is not None:
            self.summaries.append(summary)

    def _read_library(
        self, source: Source, path: str, on_disk: bool, examine: Examine[Detail]
    ) -> list[Container[Detail]]:
        containers = []
        linked: set[str] = set()
        for name, content in ar.read_members(source):
            with self._reporting(f"{path}!{name}"):
                if content is not None:
                    containers += _in_member(content, name, examine)
                elif not on_disk or "\0" in name:
                    raise OSError(0, "a thin archive only names its members, which lie outside it")
                elif name not in linked:
                    linked.add(name)
                    with open_source(os.path.join(os.path.dirname(os.path.realpath(path)), name)) as target:
                        containers += _in_member(target, name, examine)
        return containers


def _in_member(
    source: Source, name: str, examine: Examine[Detail], nested: bool = False
) -> list[Container[Detail]]:
    format = formats.identify(source, name)
    if format == "ar" and not nested:
        members = ((inner, content) for inner, content in ar.read_members(source) if content)
        return [
            c for inner, content in members for c in _in_member(content, f"{name}!{inner}", examine, True)
        ]
    if format not in ("elf", "pe", "fatbin"):
        return []
    containers = find_containers(source, format, examine)
    for container in containers:
        container.member = name
    return containers
