"""Reads the device code that verdicts rest on."""

import os
from collections.abc import Callable, Sequence
from functools import partial
from typing import TYPE_CHECKING

from cuspect.arch.gpus import Gpu
from cuspect.core.findings import Finding
from cuspect.fatbin.units import SAMPLE_KERNELS, DeviceCode, UnitFinder
from cuspect.fs.location import Location
from cuspect.fs.tree import Tree
from cuspect.scan.api import Progress, scan
from cuspect.scan.reader import Reader
from cuspect.scan.walk import File

if TYPE_CHECKING:
    from cuspect.scan.images import ImageWatcher
    from cuspect.verdicts.hosts import HostNeeds


def read_device_code(
    paths: Sequence[str],
    gpus: Sequence[Gpu],
    progress: Progress | None = None,
    platform: str | None = None,
    watcher: "ImageWatcher | None" = None,
) -> tuple[list[DeviceCode], list[Finding]]:
    """By path, with findings for what could not be read. Damage is sought in the code for `gpus`, or all."""
    scanned, findings = scan(
        paths,
        partial(UnitFinder, [gpu.capability for gpu in gpus]),
        progress,
        platform=platform,
        watcher=watcher,
    )
    return _in_order(scanned, paths), findings


def read_with_hosts(
    paths: Sequence[str], progress: Progress | None, platform: str | None, watcher: "ImageWatcher"
) -> "tuple[list[DeviceCode], list[HostNeeds], list[Finding]]":
    """The same for all GPUs, with what every binary needs of its host."""
    from cuspect.verdicts.hosts import HostFinder

    scanned, findings = scan(paths, HostFinder, progress, platform=platform, watcher=watcher)
    hosts = sorted((host for _, host in scanned if host.machine), key=lambda host: host.location.text)
    return _in_order([code for code, _ in scanned if code], paths), hosts, findings


def _in_order(scanned: list[DeviceCode], paths: Sequence[str]) -> list[DeviceCode]:
    is_named = named_files(paths)
    scanned.sort(key=lambda code: code.binary.path)
    return [_as_named(code) if is_named(code) else code for code in scanned]


def read_library(
    tree: Tree, path: str, gpus: Sequence[Gpu], sample: int = SAMPLE_KERNELS
) -> tuple[DeviceCode | None, Finding | None]:
    """One file of any tree, in this process, with the error if it is damaged."""
    reader: Reader[DeviceCode] = Reader(partial(UnitFinder, [gpu.capability for gpu in gpus], sample))
    reader.read_file(File(tree, path, Location(path)))
    errors = (finding for finding in reader.findings if finding.severity == "error")
    return next(iter(reader.summaries), None), next(errors, None)


def named_files(paths: Sequence[str]) -> Callable[[DeviceCode], bool]:
    """Tells whether the user named a file itself, and not something around it."""
    named = {os.path.realpath(path) for path in paths if os.path.isfile(path)}

    def is_named(code: DeviceCode) -> bool:
        path, members = code.binary.location
        return bool(named) and not members and os.path.realpath(path) in named

    return is_named


def _as_named(code: DeviceCode) -> DeviceCode:
    """A cubin or PTX file in a package may be one of several alternatives, but one that is named is meant."""
    if code.binary.format in ("cubin", "ptx"):
        return code._replace(units=code.units + code.evidence, evidence=())
    return code
