"""Requirements of a GPU package that the installed release is so far from that its import is in doubt."""

import re
from collections.abc import Iterator
from typing import Literal

from cuspect.nvidia.wheels import wheel_major
from cuspect.packages.contents import Contents, contents_of, module_name
from cuspect.packages.distributions import Distribution, extra_of, required_name
from cuspect.packages.model import Pin
from cuspect.packages.releases import numbers

_BOUND = re.compile(r"(==|~=|[<>]=?) *(\d[\d.]*)")
# From here on, a first number tends to count years or months, and not breaking changes.
_FIRST_YEAR = 16


def unmet_bounds(contents: Contents, python_version: str) -> Iterator[Pin]:
    """On packages that it always imports. One that is a whole major too old is `binding`."""
    for line in contents.distribution.requirements:
        found = contents.inventory.get(required_name(line))
        distance = found and _counts(contents.distribution, line, found) and _distance(line, found.version)
        if found and distance and _is_imported(contents_of(contents.inventory, found), contents):
            from cuspect.packages.pins import judge_pin

            pin = judge_pin(contents.name, [line], found, python_version)
            if pin and pin.met is False:
                yield pin._replace(binding=distance == "major")


def _is_imported(supplier: Contents, user: Contents) -> bool:
    """By its own modules, since packages such as Google's share a directory."""
    own = (*supplier.python_modules, *map(module_name, supplier.binaries.values()))
    return not user.always_imported.isdisjoint(own)


def _counts(user: Distribution, line: str, found: Distribution) -> bool:
    """Linking judges torch and NVIDIA's wheels, and conda has bounds of its own."""
    is_linked = found.name == "torch" or wheel_major(found.name) is not None
    return not (is_linked or extra_of(line) or user.manager == found.manager == "conda")


def _distance(line: str, version: str) -> Literal["major", "some"] | None:
    """Most caps are only caution, so a release above one counts if it is of a later series."""
    # A build that cannot tell its release calls itself 0.0.0 or 0.1.dev1.
    have = () if version.startswith("0.1.dev") else numbers(version)
    bounds = [(sign, numbers(one)) for sign, one in _BOUND.findall(line.partition(";")[0]) if any(have)]
    floors = [bound for sign, bound in bounds if sign[0] != "<"]
    if any(have < bound for bound in floors):
        return "major" if have[0] < max(floors)[0] < _FIRST_YEAR else "some"
    length = 1 if any(have[:1]) else 2
    for sign, bound in bounds:
        is_excluded = sign == "<" and not any(bound[length:]) and have[:length] == bound[:length]
        if sign[0] != ">" and (is_excluded or have[:length] > bound[:length]):
            return "some"
    return None
