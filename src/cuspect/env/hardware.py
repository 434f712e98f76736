"""The GPUs and driver of a report, or of this machine, in the terms that `check` judges by."""

import os
from contextlib import suppress

from cuspect.arch.drivers import Driver, driver_of_cuda, parse_driver
from cuspect.arch.gpus import Gpu, parse_gpu
from cuspect.arch.versions import Version
from cuspect.env.report import DriverState, EnvReport
from cuspect.errors import CuspectError, UsageError


def reported_hardware(report: EnvReport) -> tuple[list[Gpu], Driver | None]:
    """One GPU for each capability in the report, and its driver. Either may be empty."""
    gpus: dict[object, Gpu] = {}
    for device in report.gpus:
        with suppress(UsageError):
            capability = parse_gpu(device.capability or device.name).capability
            gpus.setdefault(capability, Gpu(capability, device.name.removeprefix("NVIDIA ")))
    return list(gpus.values()), driver_of(report.driver)


def local_hardware() -> tuple[list[Gpu], Driver | None]:
    """The same for this machine, honouring CUDA_VISIBLE_DEVICES. Raises CuspectError if the driver fails."""
    from cuspect.env.guard import PROBE_SECONDS, Guard
    from cuspect.env.probes.gpus import HardwareProbes
    from cuspect.env.system import System

    with Guard(PROBE_SECONDS) as guard:
        found = HardwareProbes(System(guard, os.environ)).result()
    if guard.failures and not found.gpus:
        reasons = "; ".join(f"{probe}: {reason}" for probe, reason in sorted(guard.failures))
        raise CuspectError(f"cannot tell which GPUs this machine has ({reasons})")
    return reported_hardware(EnvReport(gpus=found.gpus, driver=found.driver))


def driver_of(state: DriverState | None) -> Driver | None:
    """What the driver said of itself counts for more than what the table says of its version."""
    if state is None:
        return None
    by_version = by_answer = None
    with suppress(UsageError):
        by_version = parse_driver(state.version or state.kernel_module or "")
    with suppress(UsageError):
        by_answer = driver_of_cuda(Version.parse(state.cuda or ""))
    return (
        by_version if by_answer is None or (by_version and by_version.cuda == by_answer.cuda) else by_answer
    )
