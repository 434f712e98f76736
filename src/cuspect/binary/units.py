"""Tells the containers that hold kernels from those that do not, opening as little as possible."""

import re
from collections.abc import Iterator
from typing import NamedTuple

from cuspect.arch.versions import Version
from cuspect.binary import cubin, elf, ptx
from cuspect.binary.containers import Container, Origin
from cuspect.binary.fatbin import Entry, Image
from cuspect.binary.payloads import Payloads
from cuspect.binary.reader import Binary
from cuspect.binary.source import Source

SAMPLE_KERNELS = 3

# Every kernel, and nothing else, has a constant bank for its parameters, named in the first bytes.
_PARAMETER_BANK = re.compile(rb"\0\.nv\.constant0\.([^\0]+)(?=\0)")
_CODE_SECTION = b"\0.text."
_NOTE_REACH = 1 << 22


class Unit(NamedTuple):
    """A container with code. `name` is its archive member or source file, and `kernels` a sample."""

    images: frozenset[Image]
    name: str
    kernels: tuple[str, ...]
    toolkit: Version | None
    relocatable: bool


class DeviceCode(NamedTuple):
    """The device code of one file.

    `linked` holds the results of a device link, which stand for the relocatable units.
    `evidence` is code that the host program picks for itself: data sections, bare cubins and PTX.
    """

    path: str
    is_loadable: bool
    units: tuple[Unit, ...]
    linked: tuple[Unit, ...]
    evidence: tuple[Unit, ...]


class _Contents(NamedTuple):
    kernels: tuple[bytes, ...] = ()
    has_functions: bool = False
    maker: cubin.Maker | None = None
    opaque: bool = False


class UnitFinder:
    def __init__(self) -> None:
        self._payloads = Payloads()
        self._proven: set[Image] = set()

    def examine(self, source: Source, entries: Iterator[Entry], origin: Origin | None) -> _Contents | None:
        if origin != "data":
            return self._open(source, entries)
        # Data sections hold tens of thousands of containers, and one witness for each target is enough.
        listed = list(entries)
        if all(entry.image in self._proven for entry in listed):
            return None
        contents = self._open(source, iter(listed))
        if _holds_code(contents, origin):
            self._proven.update(entry.image for entry in listed)
        return contents

    def _open(self, source: Source, entries: Iterator[Entry]) -> _Contents:
        """Kernels can be compiled out for some targets, so a container is empty only if all images are."""
        best = _Contents(opaque=True)
        for entry in entries:
            kind = entry.image.target.kind
            if kind == "sass":
                contents = self._open_cubin(source, entry)
            elif kind == "ptx":
                contents = self._open_ptx(source, entry)
            else:
                continue
            maker = best.maker or contents.maker
            if contents.kernels:
                return contents._replace(maker=maker)
            best = _Contents(
                (), best.has_functions or contents.has_functions, maker, best.opaque and contents.opaque
            )
        return best

    def _open_cubin(self, source: Source, entry: Entry) -> _Contents:
        head, maker, kernels = b"", None, []
        for head in self._payloads.heads(source, entry):
            header = elf.read_header(Source.of_bytes(head))
            maker = maker or cubin.find_maker(head, header)
            # Old device links can only be recognised by their kernels, so all of their inputs' are needed.
            needs_all = header.abi_version <= cubin.OLD_ABI and header.type == elf.ET_REL
            if needs_all or not kernels:
                kernels = _PARAMETER_BANK.findall(head) if needs_all else _sample(head)
            if kernels and not needs_all and (maker or len(head) > _NOTE_REACH):
                break
        return _Contents(tuple(kernels), _CODE_SECTION in head, maker)

    def _open_ptx(self, source: Source, entry: Entry) -> _Contents:
        text = self._payloads.whole(source, entry)
        return _Contents(
            tuple(ptx.find_kernels(text)), ptx.defines_functions(text), opaque=b".version" not in text
        )

    def summarise(self, binary: Binary, containers: list[Container[_Contents | None]]) -> DeviceCode:
        is_bare = binary.format in ("cubin", "ptx")
        live = [(c, c.detail) for c in containers if c.detail and _holds_code(c.detail, c.origin)]
        inputs = [contents for container, contents in live if container.origin == "relocatable"]
        input_kernels = {kernel for contents in inputs for kernel in contents.kernels}
        units, linked, evidence = [], [], {}
        for container, contents in live:
            unit = _unit(container, contents)
            if is_bare or container.origin == "data":
                for image in unit.images:
                    evidence.setdefault(image, unit._replace(images=frozenset([image]), relocatable=False))
            elif inputs and not unit.relocatable and _is_device_link(container, contents, input_kernels):
                linked.append(unit)
            else:
                units.append(unit)
        return DeviceCode(
            binary.path, binary.is_loadable, tuple(units), tuple(linked), tuple(evidence.values())
        )


def _sample(head: bytes) -> list[bytes]:
    found = (match[1] for match in _PARAMETER_BANK.finditer(head))
    return [name for name, _ in zip(found, range(SAMPLE_KERNELS + 1), strict=False)]


def _holds_code(contents: _Contents, origin: Origin) -> bool:
    # Device functions matter in relocatable code, where other units' kernels call them.
    return bool(contents.kernels) or contents.opaque or (contents.has_functions and origin == "relocatable")


def _is_device_link(
    container: Container[_Contents | None], contents: _Contents, input_kernels: set[bytes]
) -> bool:
    if contents.maker is None or contents.maker.linked:
        return contents.maker is not None
    first = container.entries[0]
    if any(entry.image.target.kind != "sass" for entry in container.entries):
        return False
    return first.name.startswith("lto") or input_kernels.issuperset(contents.kernels)


def _unit(container: Container[_Contents | None], contents: _Contents) -> Unit:
    # CUB puts an EmptyKernel into every unit, so it names none.
    kernels = sorted(contents.kernels[: SAMPLE_KERNELS + 1], key=lambda name: b"EmptyKernel" in name)
    return Unit(
        frozenset(entry.image for entry in container.entries),
        container.member or container.entries[0].name.strip(),
        tuple(name.decode(errors="replace") for name in kernels[:SAMPLE_KERNELS]),
        contents.maker.toolkit if contents.maker else None,
        container.origin == "relocatable",
    )
