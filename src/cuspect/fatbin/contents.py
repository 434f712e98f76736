"""Whether a container holds kernels, found by opening as little of it as possible."""

import re
from collections.abc import Iterable
from math import inf
from typing import NamedTuple

from cuspect.elf.headers import read_header
from cuspect.fatbin import cubin, ptx
from cuspect.fatbin.layout import Entry
from cuspect.fatbin.payloads import Payloads
from cuspect.fs.source import Source

# Every kernel, and nothing else, has a constant bank for its parameters, named in the first bytes.
_BANK_PREFIX = b"\0.nv.constant0."
_BANK = re.compile(rb"\.nv\.constant0\.([^\0]+)")
_NAMES_START = b"\0.shstrtab\0"
_ELF_HEADER_SIZE = 64
_CODE_SECTION = b"\0.text."
# A file compiled with --enable-tile gets this kernel if it has no Tile kernel of its own.
_TILE_PLACEHOLDER = b"__$dummy_kernel"
_LARGEST_PLACEHOLDER = 1 << 12
_NOTE_REACH = 1 << 22


class Contents(NamedTuple):
    """`kernels` are those of one image. `opaque` means that no image is of a kind that can be opened."""

    kernels: tuple[bytes, ...] = ()
    has_functions: bool = False
    maker: cubin.Maker | None = None
    opaque: bool = False


def open_container(
    payloads: Payloads, source: Source, entries: Iterable[Entry], wanted: float = 1
) -> Contents:
    """Kernels can be compiled out for some targets, so a container is empty only if all its images are.

    PTX can run to tens of megabytes, and is read only until it has shown the `wanted` number of kernels.
    """
    seen = Contents(opaque=True)
    for entry in entries:
        kind = entry.image.target.kind
        if kind == "sass":
            found = _open_cubin(payloads.heads(source, entry))
        elif kind == "ptx" and not (seen.kernels or seen.has_functions):
            heads = [payloads.whole(source, entry)] if wanted == inf else payloads.heads(source, entry)
            found = _open_ptx(heads, wanted)
        elif kind == "tile" and entry.size <= _LARGEST_PLACEHOLDER:
            found = Contents(opaque=_TILE_PLACEHOLDER not in payloads.whole(source, entry))
        else:
            continue
        seen = Contents(
            found.kernels or seen.kernels,
            seen.has_functions or found.has_functions,
            seen.maker or found.maker,
            seen.opaque and found.opaque,
        )
        # PTX often comes first, and only a cubin names the toolkit.
        if found.kernels and kind == "sass":
            break
    return seen


def _open_cubin(heads: Iterable[bytes]) -> Contents:
    head, maker = b"", None
    for head in heads:
        maker = cubin.find_maker(head, read_header(Source.of_bytes(head)))
        if _names_end(head) and (maker or _BANK_PREFIX not in head or len(head) > _NOTE_REACH):
            break
    end = _names_end(head) or len(head)
    kernels = tuple(dict.fromkeys(_BANK.findall(head, 0, end)))
    if kernels == (_TILE_PLACEHOLDER,):
        return Contents(maker=maker)
    return Contents(kernels, head.find(_CODE_SECTION, 0, end) >= 0, maker)


def _names_end(head: bytes) -> int:
    """Section names usually come first, followed by symbol names that start alike. 0 if not seen so."""
    if not head.startswith(_NAMES_START, _ELF_HEADER_SIZE):
        return 0
    return max(0, head.find(_NAMES_START, _ELF_HEADER_SIZE + 1))


def names_its_unit(kernel: bytes) -> bool:
    """CUB puts an EmptyKernel into every unit."""
    return b"EmptyKernel" not in kernel


def _open_ptx(heads: Iterable[bytes], wanted: float) -> Contents:
    text, kernels = b"", list[bytes]()
    for text in heads:
        if sum(map(names_its_unit, kernels := ptx.find_kernels(text))) >= wanted:
            break
    return Contents(
        tuple(kernels), bool(kernels) or ptx.defines_functions(text), opaque=b".version" not in text
    )
