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
_PARAMETER_BANK = re.compile(rb"\0\.nv\.constant0\.([^\0]+)(?=\0)")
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
        if kind not in ("sass", "ptx"):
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
    head, maker = b"", None
    kernels: list[bytes] = []
    for head in heads:
        header = elf.read_header(Source.of_bytes(head))
        maker = maker or cubin.find_maker(head, header)
        if header.abi_version <= cubin.OLD_ABI and header.type == elf.ET_REL:
            # An old device link is only recognised by its kernels, so all of its inputs' are needed.
            kernels = _PARAMETER_BANK.findall(head)
            continue
        kernels = kernels or [match[1] for match in islice(_PARAMETER_BANK.finditer(head), _SAMPLE_SIZE)]
        if kernels and (maker or len(head) > _NOTE_REACH):
            break
    return Contents(tuple(dict.fromkeys(kernels)), _CODE_SECTION in head, maker)


def _open_ptx(text: bytes) -> Contents:
    return Contents(
        tuple(ptx.find_kernels(text)), ptx.defines_functions(text), opaque=b".version" not in text
    )
