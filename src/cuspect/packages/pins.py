"""Whether a requirement is met."""

import re
from collections.abc import Sequence
from contextlib import suppress
from typing import TYPE_CHECKING

from cuspect.packages.distributions import Distribution
from cuspect.packages.model import Pin
from cuspect.packages.releases import canonical, numbers, public_version, without_condas_number

if TYPE_CHECKING:
    from packaging.requirements import Requirement

_EXACT = re.compile(r"[\w.-]+ *\(?==(?P<release>[\w.]+)\)? *(;(?!.*(extra|python)).*)?")


def judge_pin(
    package: str, lines: Sequence[str], target: Distribution | None, python_version: str
) -> Pin | None:
    """None where the lines set no bound. Nothing records which extra was installed, so any may do."""
    # Most pins are absent, or exact and met. Those spare the import of `packaging`, a tenth of the run.
    if not any(sign in line.partition(";")[0] for line in lines for sign in "<>="):
        return None
    exact = _EXACT.fullmatch(lines[0]) if len(lines) == 1 else None
    if exact and target and exact["release"] == public_version(target.version):
        return Pin(package, target.name, f"=={exact['release']}", target.version, True)

    from cuspect.packages.requirements import parse_loosely

    always, in_extras = [], []
    for line in lines:
        with suppress(ValueError):  # A marker that cannot be parsed may be meant for another system.
            requirement = parse_loosely(line)
            if applies(line, python_version):
                always.append(requirement)
            elif "extra" in str(requirement.marker):
                in_extras.append(requirement)
    pins = [_pin(package, one, target) for one in always or in_extras if one.specifier]
    return min(pins, key=lambda pin: bool(pin.met) == bool(always), default=None)


def _pin(package: str, requirement: "Requirement", target: Distribution | None) -> Pin:
    from packaging.version import InvalidVersion, Version

    met = None
    if target:
        with suppress(InvalidVersion):
            release = without_condas_number(target.version) if target.name == "torch" else target.version
            met = requirement.specifier.contains(Version(release), prereleases=True)
    installed = target.version if target else None
    return Pin(package, canonical(requirement.name), str(requirement.specifier), installed, met)


def excludes(pin: str, wanted: str, python_version: str) -> bool:
    """Whether no release can meet both requirements. If one does, so does one next to a bound of theirs."""
    from cuspect.packages.requirements import requirements_in

    read = list(requirements_in((pin, wanted)))
    if len(read) < 2 or not applies(pin, python_version):
        return False
    both = read[0].specifier & read[1].specifier
    bounds = [one.version.removesuffix(".*") for one in both]
    near = (
        f"{'.'.join(map(str, numbers(bound)))}{step}" for bound in bounds for step in (".0.0.1", ".1", ".99")
    )
    return not any(both.contains(one, prereleases=True) for one in ("0.0.1", "99999", *bounds, *near))


def applies(line: str, python_version: str) -> bool:
    """Whether the requirement holds for this Python and system, under no extra."""
    from packaging.markers import Marker

    series = ".".join(python_version.split(".")[:2])
    python = {"python_full_version": python_version, "python_version": series} if python_version else {}
    try:
        return ";" not in line or Marker(line.partition(";")[2].strip()).evaluate({**python, "extra": ""})
    except (ValueError, KeyError):  # Not every marker can be judged on every system.
        return True


def is_met(wanted: str, version: str) -> bool:
    return not excludes(f"any=={version}", wanted, "") if version else False
