"""Sorts a file's containers by the part that each plays when the file runs."""

from collections import Counter, defaultdict, deque
from collections.abc import Iterator, Sequence
from math import inf
from typing import NamedTuple

from cuspect.arch.targets import Capability
from cuspect.arch.versions import Version
from cuspect.fatbin.containers import Container, Origin
from cuspect.fatbin.contents import Contents, names_its_unit, open_container
from cuspect.fatbin.cubin import DEVICE_RUNTIME_KERNEL
from cuspect.fatbin.formats import Binary
from cuspect.fatbin.layout import Entry, Image
from cuspect.fatbin.payloads import Payloads, require_no_hole
from cuspect.fs.source import Source

SAMPLE_KERNELS = 3


class Unit(NamedTuple):
    """A container with code. `name` is its archive member or source file, and `kernels` a sample.

    `links` holds what the device link made of a relocatable unit.
    """

    images: frozenset[Image]
    name: str
    kernels: tuple[str, ...]
    toolkit: Version | None
    relocatable: bool
    links: frozenset["Unit"] = frozenset()


class DeviceCode(NamedTuple):
    """The device code of one file. Containers with no code at all are left out.

    `helpers` are relocatable units of device functions, which the kernels of `units` may call.
    `evidence` is code that the host program picks for itself: data sections, bare cubins and PTX.
    """

    binary: Binary
    units: tuple[Unit, ...]
    helpers: tuple[Unit, ...]
    evidence: tuple[Unit, ...]


class UnitFinder:
    """Looks for damage in the images that can run on `gpus`, or in all of them if none is given.

    A smaller `sample` of each unit's kernels is quicker to get from PTX.
    """

    def __init__(self, gpus: Sequence[Capability] = (), sample: int = SAMPLE_KERNELS) -> None:
        self._gpus, self._sample = gpus, sample
        self._is_judged: dict[Image, bool] = {}
        self._payloads = Payloads()
        self._witnessed: set[Image] = set()

    def examine(self, source: Source, entries: Iterator[Entry], origin: Origin | None) -> Contents | None:
        if origin != "data" or not source.seekable:
            entries = self._without_holes(source, entries)
            # Only its kernels tell which device link a relocatable unit went into.
            wanted = inf if origin in ("relocatable", None) else self._sample
            contents = open_container(self._payloads, source, entries, wanted)
            deque(entries, maxlen=0)
            return contents
        # Data sections hold tens of thousands of containers, and one witness for each image is enough.
        listed = list(entries)
        images = {entry.image for entry in listed}
        if images <= self._witnessed:
            return None
        contents = open_container(self._payloads, source, listed, self._sample)
        if contents.kernels or contents.opaque:
            self._witnessed |= images
        return contents

    def _without_holes(self, source: Source, entries: Iterator[Entry]) -> Iterator[Entry]:
        """Each is searched before the next is asked for, which moves a stream on."""
        searched = None
        for entry in entries:
            yield entry
            if entry.image not in self._is_judged:
                target = entry.image.target
                runs = not self._gpus or any(map(target.runs_on, self._gpus))
                self._is_judged[entry.image] = runs and target.kind in ("sass", "ptx")
            if self._is_judged[entry.image] and entry.codec != "none" and entry.offset != searched:
                require_no_hole(source, entry)
                searched = entry.offset

    def summarise(self, binary: Binary, containers: list[Container[Contents | None]]) -> DeviceCode | None:
        if not containers:
            return None
        opened = [(container, container.detail) for container in containers if container.detail]
        links = _DeviceLinks(opened)
        units, helpers = [], []
        evidence: dict[Image, Unit] = {}
        for container, contents in opened:
            unit = _unit(container, contents)
            if unit.relocatable:
                unit = unit._replace(links=links.holding(contents.kernels))
            if not (contents.kernels or contents.opaque):
                helpers += [unit] if unit.relocatable and contents.has_functions else []
            elif container.origin == "data" or binary.format in ("cubin", "ptx"):
                for image in unit.images:
                    evidence.setdefault(image, unit._replace(images=frozenset([image]), relocatable=False))
            elif container not in links.containers and not _is_device_runtime(unit, contents):
                units.append(unit)
        if not units and binary.format != "cubin":  # a library of device functions is judged by them
            units, helpers = helpers, []
        return DeviceCode(binary, tuple(units), tuple(helpers), tuple(evidence.values()))


class _DeviceLinks:
    """The results of a file's device links. Only their kernels tell which units went into each."""

    def __init__(self, opened: list[tuple[Container[Contents | None], Contents]]) -> None:
        self.containers = set()
        self._by_kernel: dict[bytes, set[Unit]] = defaultdict(set)
        inputs = [contents for container, contents in opened if container.origin == "relocatable"]
        input_kernels = {kernel for contents in inputs for kernel in contents.kernels}
        for container, contents in opened if inputs else ():
            if container.origin == "loadable" and _is_device_link(container, contents, input_kernels):
                self.containers.add(container)
                link = _unit(container, contents)._replace(name="", kernels=())
                for kernel in contents.kernels:
                    self._by_kernel[kernel].add(link)
        self._all = frozenset[Unit]().union(*self._by_kernel.values())

    def holding(self, kernels: tuple[bytes, ...]) -> frozenset[Unit]:
        """Links share template kernels, so the best match counts. With none, any link may hold the unit."""
        shared = Counter(link for kernel in kernels for link in self._by_kernel.get(kernel, ()))
        most = max(shared.values(), default=0)
        return frozenset(link for link, count in shared.items() if count == most) or self._all


def _is_device_link(
    container: Container[Contents | None], contents: Contents, input_kernels: set[bytes]
) -> bool:
    if contents.maker is None or any(entry.image.target.kind != "sass" for entry in container.entries):
        return False
    if contents.maker.linked is not None:
        return contents.maker.linked
    # The old ABI leaves only the kernels to go by, and some of them depend on the target.
    from_inputs = len(input_kernels.intersection(contents.kernels))
    return container.entries[0].name.strip() == "lto" or 2 * from_inputs > len(contents.kernels)


def _is_device_runtime(unit: Unit, contents: Contents) -> bool:
    return unit.relocatable and any(map(DEVICE_RUNTIME_KERNEL.search, contents.kernels[:1]))


def _unit(container: Container[Contents | None], contents: Contents) -> Unit:
    kernels = sorted(contents.kernels[: SAMPLE_KERNELS + 1], key=names_its_unit, reverse=True)
    return Unit(
        frozenset(entry.image for entry in container.entries),
        container.member or container.entries[0].name.strip(),
        tuple(name.decode(errors="replace") for name in kernels[:SAMPLE_KERNELS]),
        contents.maker.toolkit if contents.maker else None,
        container.origin == "relocatable",
    )
