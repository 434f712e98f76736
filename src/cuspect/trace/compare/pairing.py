"""Finds each unit in every build of both sides."""

from typing import NamedTuple

from cuspect.trace.paths import match_paths
from cuspect.trace.read.sources import Source
from cuspect.trace.read.stream import Stream


class Pair(NamedTuple):
    """The traces of one unit, one for each repeated build. A side without the unit has none."""

    base: list[Source]
    current: list[Source]

    @property
    def size(self) -> int:
        return sum(source.size for source in (*self.base, *self.current))


def pair_units(base_builds: list[list[Source]], current_builds: list[list[Source]]) -> list[Pair]:
    builds = (*base_builds, *current_builds)
    if all(len(build) == 1 and build[0].named_by_user for build in builds):
        return [Pair([build[0] for build in base_builds], [build[0] for build in current_builds])]
    base, current = _by_name(base_builds), _by_name(current_builds)
    nothing_pairs = base.keys().isdisjoint(current)
    # Renaming a build target moves its outputs, and so does naming a directory one level up.
    for old, new in match_paths(base.keys() - current.keys(), current.keys() - base.keys()).items():
        if nothing_pairs or Stream(base[old][0]).peek_unit() == Stream(current[new][0]).peek_unit():
            base[new] = base.pop(old)
    return [Pair(base.get(name, []), current.get(name, [])) for name in sorted({*base, *current})]


def _by_name(builds: list[list[Source]]) -> dict[str, list[Source]]:
    units: dict[str, list[Source]] = {}
    for build in builds:
        for source in build:
            units.setdefault(source.facts.name, []).append(source)
    return units
