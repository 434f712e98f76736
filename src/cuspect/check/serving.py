"""What the driver does with one unit on one GPU."""

from collections.abc import Iterator, Sequence
from typing import Literal, NamedTuple

from cuspect.arch import catalogue
from cuspect.arch.drivers import (
    Driver,
    driver_of_cuda,
    known_drivers,
    oldest_driver_for_machine_code,
    oldest_driver_for_ptx,
)
from cuspect.arch.targets import Capability
from cuspect.arch.versions import Version
from cuspect.binary.fatbin import Image
from cuspect.binary.units import DeviceCode, Unit

# Why an image needs the driver that it does.
Reason = Literal["toolkit", "ptx", "group", "link"]


class Service(NamedTuple):
    """`blocked` means that the unit has code for the GPU, which the driver is too old to use."""

    how: Literal["native", "jit", "blocked", "unknown", "missing"]
    image: Image | None = None
    needs: Driver | None = None
    reason: Reason = "toolkit"

    @property
    def is_served(self) -> bool:
        return self.how in ("native", "jit")


def serve(unit: Unit, code: DeviceCode, gpu: Capability, driver: Driver | None) -> Service:
    """With no driver given, the answer is for the best one, and `needs` is the oldest as good."""
    cuda = driver.cuda if driver else unit.toolkit
    linked_at_load = unit.relocatable and code.binary.is_loadable
    options = list(_options(unit, gpu, cuda, linked_at_load))
    for link in links_fed_by(unit, code.linked, gpu, cuda):
        options += _options(link, gpu, cuda, linked_at_load=False)
    usable = [option for option in options if _is_usable(option, driver)]
    if usable:
        return min(usable, key=lambda option: (option.how != "native", option.needs, option))
    if options and driver and not driver.known:
        return Service("unknown", options[0].image)
    if options:
        # The driver tries PTX after machine code, so PTX decides which error is seen.
        seen = min(options, key=lambda option: (option.reason != "ptx", option.needs, option))
        needs = min(option.needs for option in options if option.needs)
        return seen._replace(how="blocked", needs=needs)
    unjudged = sorted(image for image in unit.images if _might_serve(image, gpu, linked_at_load))
    return Service("unknown", unjudged[0]) if unjudged else Service("missing")


def links_fed_by(unit: Unit, linked: Sequence[Unit], gpu: Capability, cuda: Version | None) -> Sequence[Unit]:
    """A device link for a GPU holds a unit's kernels only if the unit had input that suits that GPU."""
    has_input = any(
        (image.target.as_kind("ptx") if image.target.kind == "lto" else image.target).runs_on(gpu, cuda)
        for image in unit.images
    )
    return linked if unit.relocatable and has_input else ()


def _options(unit: Unit, gpu: Capability, cuda: Version | None, linked_at_load: bool) -> Iterator[Service]:
    for image in unit.images:
        if image.target.runs_on(gpu, cuda):
            needs, reason = max(_needs(image, unit, gpu, linked_at_load), key=lambda need: need[0])
            yield Service("jit" if image.isa else "native", image, needs, reason)


def _needs(
    image: Image, unit: Unit, gpu: Capability, linked_at_load: bool
) -> Iterator[tuple[Driver, Reason]]:
    oldest = known_drivers()[0]
    if image.grouped:
        yield driver_of_cuda(Version(*catalogue.FIRST_WITH_GROUPS)) or oldest, "group"
    if image.isa:
        yield oldest_driver_for_ptx(image.isa), "ptx"
        return
    if unit.toolkit:
        yield oldest_driver_for_machine_code(unit.toolkit), "toolkit"
        if linked_at_load:
            yield driver_of_cuda(unit.toolkit) or oldest, "link"
    # Later than the oldest only where a Jetson joined its major.
    yield next(driver for driver in known_drivers() if image.target.runs_on(gpu, driver.cuda)), "toolkit"


def _is_usable(option: Service, driver: Driver | None) -> bool:
    if driver is None or option.needs is None:
        return True
    return option.needs.cuda <= driver.cuda and option.needs.ptx_isa <= driver.ptx_isa


def _might_serve(image: Image, gpu: Capability, linked_at_load: bool) -> bool:
    kind, capability, _ = image.target
    if kind == "lto":  # it feeds a link that is still to come, and is no fallback after one
        return not linked_at_load and image.target.as_kind("ptx").runs_on(gpu)
    return kind == "unknown" or (kind == "tile" and capability.canonical <= gpu.canonical)
