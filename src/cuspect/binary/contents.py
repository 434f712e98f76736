"""Whether a container holds kernels, found by opening as little of it as possible."""

import re
from collections.abc import Iterable
from itertools import islice
from typing import NamedTuple

from cuspect.binary import cubin, elf, ptx
from cuspect.binary.fatbin import Entry
from cuspect.binary.payloads import Payloads
from cuspect.binary.source import Source

# Every kernel, and nothing else, has a constant bank for its parameters, named in the first bytes.
_BANK_PREFIX = b"\0.nv.constant0."
_BANK = re.compile(rb"\.nv\.constant0\.([^\0]+)")
_NAMES_START = b"\0.shstrtab\0"
_ELF_HEADER_SIZE = 64
_CODE_SECTION = b"\0.text."
_SAMPLE_SIZE = 4
_NOTE_REACH = 1 << 22


class Contents(NamedTuple):
    """`kernels` may be only a sample. `opaque` means that no image is of a kind that can be opened."""

    kernels: tuple[bytes, ...] = ()
    has_functions: bool = False
    maker: cubin.Maker | None = None
    opaque: bool = False


def open_container(payloads: Payloads, source: Source, entries: Iterable[Entry]) -> Contents:
    """Kernels can be compiled out for some targets, so a container is empty only if all its images are."""
    has_functions, maker, opaque = False, None, True
    for entry in entries:
        kind = entry.image.target.kind
        if kind not in ("sass", "ptx") or (kind == "ptx" and has_functions):
            continue
        found = (
            _open_cubin(payloads.heads(source, entry))
            if kind == "sass"
            else _open_ptx(payloads.whole(source, entry))
        )
        maker = maker or found.maker
        if found.kernels:
            return found._replace(maker=maker)
        has_functions |= found.has_functions
        opaque &= found.opaque
    return Contents((), has_functions, maker, opaque)


def _open_cubin(heads: Iterable[bytes]) -> Contents:
    head, maker, sample_size = b"", None, None
    for head in heads:
        header = elf.read_header(Source.of_bytes(head))
        maker = cubin.find_maker(head, header)
        # An old device link is only recognised by its kernels, so all of its inputs' are needed.
        is_old_input = header.abi_version <= cubin.OLD_ABI and header.type == elf.ET_REL
        sample_size = None if is_old_input else _SAMPLE_SIZE
        if _names_end(head) and (maker or _BANK_PREFIX not in head or len(head) > _NOTE_REACH):
            break
    end = _names_end(head) or len(head)
    start = head.find(_BANK_PREFIX, 0, end)
    banks = islice(_BANK.finditer(head, start, end), sample_size) if start >= 0 else ()
    return Contents(
        tuple(dict.fromkeys(bank[1] for bank in banks)), head.find(_CODE_SECTION, 0, end) >= 0, maker
    )


def _names_end(head: bytes) -> int:
    """Section names usually come first, followed by symbol names that start alike. 0 if not seen so."""
    if not head.startswith(_NAMES_START, _ELF_HEADER_SIZE):
        return 0
    return max(0, head.find(_NAMES_START, _ELF_HEADER_SIZE + 1))


def _open_ptx(text: bytes) -> Contents:
    return Contents(
        tuple(ptx.find_kernels(text)), ptx.defines_functions(text), opaque=b".version" not in text
    )
