"""Decides whether one unit regressed or improved, and what is responsible."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from cuspect.trace.compare.aligned import Aligned
from cuspect.trace.compare.limits import Limits
from cuspect.trace.compare.repeats import repeats_agree
from cuspect.trace.compare.results import UNCONFIRMED, Change, Evidence, KeyChange
from cuspect.trace.events import PHASES
from cuspect.trace.profile import COUNT, OWN_WORK, TOTAL_TIME, TOTAL_WORK, Profile
from cuspect.trace.timeline import MICROSECONDS

MAX_CAUSES = 5
SHORTEST_TIME_CHANGE = 0.1  # seconds
CHEAPEST_COSTLY_KEYS = 0.25  # seconds; well above a wait for a busy CPU


class _Judgement(NamedTuple):
    evidence: Evidence
    share: float
    seconds: float
    causes: tuple[KeyChange, ...]
    cause: str = ""


class Unit(NamedTuple):
    """Each side's builds, the fastest first. `aligned` compares the two fastest."""

    base: Sequence[Profile]
    current: Sequence[Profile]
    aligned: Aligned

    @property
    def exact(self) -> bool:
        return all(build.exact for build in (*self.base, *self.current))


def judge(unit: Unit, limits: Limits, unit_count: int) -> Change | None:
    counted = (_by_work(unit, limits), _by_keys(unit, limits)) if unit.exact else ()
    judgements = filter(None, (*counted, _by_time(unit, limits, unit_count)))
    found = min(judgements, key=lambda judgement: judgement.evidence in UNCONFIRMED, default=None)
    if found is None:
        return None
    base, current = unit.base[0], unit.current[0]
    return Change(
        unit=current.facts.unit,
        trace=current.facts.name,
        evidence=found.evidence,
        percent=round(100 * found.share, 4),
        seconds=round(found.seconds, 6),
        cause=found.cause or (found.causes[0].name if found.causes else ""),
        causes=found.causes,
        base_work=base.work,
        current_work=current.work,
        base_seconds=base.span / MICROSECONDS,
        current_seconds=current.span / MICROSECONDS,
    )


def _by_work(unit: Unit, limits: Limits) -> _Judgement | None:
    """Counts decide. If repeats differ in their work, the closest two are taken."""
    growth = min((new.work - old.work for old in unit.base for new in unit.current), key=abs)
    share = growth / max(unit.base[0].work, 1)
    if abs(growth) < limits.floor or abs(share) <= limits.share:
        return None
    aligned, sign = unit.aligned, 1 if growth > 0 else -1
    seconds = aligned.price()
    evidence: Evidence = "trade" if sign * seconds < 0 else "work"
    causes = aligned.leading(
        sign * aligned.growth(TOTAL_WORK), sign * aligned.growth(OWN_WORK) > 0, MAX_CAUSES
    )
    return _Judgement(evidence, share, seconds, causes, _architecture_change(unit, sign))


def _architecture_change(unit: Unit, sign: int) -> str:
    """The front end runs once for each virtual architecture."""
    before, after = (
        {architecture for phase, architecture in side[0].phases if phase == "front end"}
        for side in (unit.base, unit.current)
    )
    if sign * (len(after) - len(before)) <= 0:
        return ""
    names = ", ".join(sorted(after - before if sign > 0 else before - after))
    return f"{'added' if sign > 0 else 'dropped'} architecture {names}"


def _by_keys(unit: Unit, limits: Limits) -> _Judgement | None:
    """A few headers or templates that one side lacks can cost much, such as a generated table."""
    aligned, span = unit.aligned, max(unit.base[0].span, 1) / MICROSECONDS
    slowdown = aligned.slowdown() / MICROSECONDS
    new, vanished = aligned.base[:, COUNT] == 0, aligned.current[:, COUNT] == 0
    for sign, keys, opposite in ((1, new, vanished), (-1, vanished, new)):
        cost, offset = sign * slowdown[keys].sum(), -sign * slowdown[opposite].sum()
        # Renamed keys come with others that vanish, and code that moved leaves its old place cheaper.
        is_extra = offset < cost / 4 and sign * slowdown.sum() > cost * 3 / 4
        if is_extra and cost - offset > max(CHEAPEST_COSTLY_KEYS, limits.share * span):
            seconds = float(sign * (cost - offset))
            causes = aligned.leading(sign * aligned.growth(TOTAL_TIME), keys, MAX_CAUSES)
            return _Judgement("keys", seconds / span, seconds, causes)
    return None


def _by_time(unit: Unit, limits: Limits, unit_count: int) -> _Judgement | None:
    base, current, aligned = unit.base[0], unit.current[0], unit.aligned
    measured, corrected = current.span - base.span, current.span / aligned.drift - base.span
    sign = 1 if corrected > 0 else -1
    if min(sign * measured, sign * corrected) <= max(
        limits.share * base.span, SHORTEST_TIME_CHANGE * MICROSECONDS
    ):
        return None
    faster, slower = (unit.base, unit.current)[::sign]
    evidence: Evidence = "repeats" if repeats_agree(faster, slower, limits.share, unit_count) else "time"
    slowdown = sign * aligned.slowdown()
    causes = aligned.leading(slowdown, slowdown > abs(corrected) / 10, MAX_CAUSES)
    phases = [sign * (current.phase_time(phase) / aligned.drift - base.phase_time(phase)) for phase in PHASES]
    cause = "" if causes else PHASES[int(np.argmax(phases))]
    return _Judgement(evidence, corrected / max(base.span, 1), corrected / MICROSECONDS, causes, cause)
