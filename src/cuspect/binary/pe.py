"""The section table of a Windows DLL, executable or COFF object."""

import struct
from typing import NamedTuple

from cuspect.binary.source import Source
from cuspect.errors import InputError

MAGIC = b"MZ"
OBJECT_MAGICS = (b"\x64\x86", b"\x64\xaa")

_HEADER = struct.Struct("<2xH12xH2x")
_SECTION = struct.Struct("<8s8xII12xI")
_SIGNATURE = b"PE\0\0"
_SIGNATURE_POINTER = 0x3C
_EXECUTABLE = 0x20000000


class Section(NamedTuple):
    name: bytes
    offset: int
    size: int
    executable: bool


def header_offset(source: Source) -> int | None:
    """Where the COFF header of an image lies, or None for a file that merely starts with `MZ`."""
    offset = int.from_bytes(source.peek(_SIGNATURE_POINTER, 4), "little")
    return offset + len(_SIGNATURE) if source.peek(offset, len(_SIGNATURE)) == _SIGNATURE else None


def read_sections(source: Source) -> list[Section]:
    start = header_offset(source) if source.peek(0, len(MAGIC)) == MAGIC else 0
    if start is None:
        raise InputError("the PE signature is missing")
    count, optional_size = _HEADER.unpack(source.read(start, _HEADER.size, "the PE header"))
    table = source.read(start + _HEADER.size + optional_size, count * _SECTION.size, "the section table")
    rows = [row for row in _SECTION.iter_unpack(table) if row[2]]
    return [
        Section(_name(source, start, name), offset, size, bool(flags & _EXECUTABLE))
        for name, size, offset, flags in rows
    ]


def _name(source: Source, header: int, name: bytes) -> bytes:
    """The first eight bytes, all that an image keeps. An object keeps long names after its symbols."""
    name = name.rstrip(b"\0")
    if name[:1] != b"/" or not name[1:].isdigit():
        return name
    symbols, count = struct.unpack("<II", source.read(header + 8, 8, "the PE header"))
    return source.peek(symbols + 18 * count + int(name[1:]), 8).partition(b"\0")[0]
