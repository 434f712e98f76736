"""Tells what a file is from its first bytes."""

from typing import Literal

from cuspect.binary import ar, elf, fatbin, pe
from cuspect.binary.source import Source
from cuspect.errors import InputError

Format = Literal["elf", "pe", "ar", "fatbin", "cubin", "ptx", "zip", "tar", "gzip", "bzip2", "xz", "zstd"]

CODECS: tuple[Format, ...] = ("gzip", "bzip2", "xz", "zstd")
PACKAGES: tuple[Format, ...] = ("zip", "tar", *CODECS)

ZIP_SUFFIXES = (".whl", ".zip", ".conda", ".egg", ".jar", ".nupkg")
PACKAGE_SUFFIXES = (*ZIP_SUFFIXES, ".tar", ".tgz", ".txz", ".tar.gz", ".tar.bz2", ".tar.xz", ".tar.zst")

# Most files of an install tree, and never device code. Not opening them is most of a tree scan's speed.
SOURCE_SUFFIXES = (".py", ".pyc", ".pyi", ".h", ".hpp", ".cuh", ".inl", ".cu", ".cpp", ".json", ".txt", ".md")

_MAGICS: tuple[tuple[bytes, Format], ...] = (
    (ar.MAGIC, "ar"),
    (ar.THIN_MAGIC, "ar"),
    (fatbin.MAGIC[:4], "fatbin"),
    (b"PK\x03\x04", "zip"),
    (b"PK\x05\x06", "zip"),
    (b"\x1f\x8b\x08", "gzip"),
    (b"\xfd7zXZ\0", "xz"),
    (b"\x28\xb5\x2f\xfd", "zstd"),
)
_HEAD_BYTES = 1024


def identify(source: Source, name: str) -> Format | None:
    """None for a file that cannot hold device code."""
    head, name = source.peek(0, _HEAD_BYTES), name.lower()
    if head and elf.MAGIC.startswith(head[: len(elf.MAGIC)]):
        return "cubin" if int.from_bytes(head[18:20], "little") == elf.EM_CUDA else "elf"
    if head[257:262] == b"ustar":
        return "tar"
    for magic, known in _MAGICS:
        if head.startswith(magic):
            return known
    if head.startswith(b"BZh") and head[4:10] == b"1AY&SY":
        return "bzip2"
    if _is_windows_binary(source, head, name):
        return "pe"
    if name.endswith(".ptx") or (b".version" in head and b".target" in head):
        return "ptx"
    if name.endswith(".tar"):
        return "tar"
    if name.endswith(PACKAGE_SUFFIXES):
        raise InputError("its name says that it is an archive, but its content is not one")
    if head and name.endswith((".cubin", ".fatbin")):
        raise InputError("its name says that it is device code, but its content is not")
    return None


def _is_windows_binary(source: Source, head: bytes, name: str) -> bool:
    if head.startswith(pe.MAGIC):
        return name.endswith((".dll", ".pyd")) or pe.header_offset(source) is not None
    return head.startswith(pe.OBJECT_MAGICS) and name.endswith((".obj", ".o"))


def is_loadable(source: Source, format: Format) -> bool:
    if format == "elf":
        return int.from_bytes(source.peek(16, 2), "little") != elf.ET_REL
    return source.peek(0, len(pe.MAGIC)) == pe.MAGIC if format == "pe" else format != "ar"
