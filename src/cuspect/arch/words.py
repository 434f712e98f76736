"""Single entries of a list: what a word names however it is spelled, and the nearest target that exists."""

import re
from collections.abc import Callable
from functools import cache

from cuspect.arch import catalogue
from cuspect.arch.entries import Flaw, Span
from cuspect.arch.targets import Capability, Target
from cuspect.arch.toolkits import known_toolkits
from cuspect.errors import UsageError
from cuspect.findings import Finding

# Majors from here on still gain members, as 10.7 joined 10.0 and 10.3.
_OLDEST_OPEN_MAJOR = 10
# A larger major is a slip such as `800`, not a future GPU.
_LARGEST_PLAUSIBLE_MAJOR = 19
_LONGEST_QUOTE = 60


def split_word(word: str) -> tuple[Target, str] | None:
    """The target and the lower-case tail of `8.0+PTX`, `80-real`, `sm_80` or `cc80`."""
    lower = word.lower()
    tail = next((tail for tail in ("+ptx", "-real", "-virtual") if lower.endswith(tail)), "")
    try:
        return Target.parse(lower.removesuffix(tail).removeprefix("cc")), tail
    except UsageError:
        return None


@cache
def _real_targets() -> frozenset[Target]:
    retired = frozenset(Target("sass", Capability.of(number)) for number in catalogue.RETIRED)
    return retired.union(*(toolkit.targets for toolkit in known_toolkits()))


@cache
def is_newer_than_table(capability: Capability) -> bool:
    return _OLDEST_OPEN_MAJOR <= capability.major <= _LARGEST_PLAUSIBLE_MAJOR and all(
        known.capability < capability
        for known in _real_targets()
        if known.capability.major == capability.major
    )


def exists(target: Target) -> bool:
    """Whether some toolkit has this target, or a future one may."""
    return target.as_kind("sass") in _real_targets() or is_newer_than_table(target.capability)


@cache
def nearest_target(target: Target) -> Target:
    """The target itself if it exists."""
    if exists(target):
        return target
    capability = target.capability
    if capability.major > _LARGEST_PLAUSIBLE_MAJOR:  # as in __CUDA_ARCH__, where 860 is 8.6
        capability = Capability.of(capability.major)

    def distance(known: Target) -> tuple[bool, int, bool, bool, Target]:
        return (
            known.capability.major != capability.major,
            abs(known.capability.number - capability.number),
            known.suffix != target.suffix,
            bool(known.suffix) != bool(target.suffix),
            known,
        )

    return min(_real_targets(), key=distance).as_kind(target.kind)


def guess_target(word: str) -> Target | None:
    """What a word that is no target most likely stood for: `9`, `9.0b`, `smm_90` or `H100`."""
    from cuspect.arch.gpus import gpus_named

    if gpus := gpus_named(word[:_LONGEST_QUOTE]):
        return Target("sass", gpus[0].capability)
    match = re.search(
        r"([1-9][0-9]?(?=[._][0-9])|1[0-9](?![0-9])|1[0-9]|[1-9])[._]?([0-9]?)([af](?![a-z]))?", word.lower()
    )
    return match and nearest_target(
        Target("sass", Capability(int(match[1]), int(match[2] or 0)), match[3] or "")
    )


def no_such_target(span: Span, word: str, target: Target, spell: Callable[[Target], str]) -> Flaw:
    if not exists(target._replace(suffix="")):
        reason = f"no GPU has capability {target.capability}"
    else:
        first = catalogue.FIRST_WITH_A_SUFFIX if target.suffix == "a" else catalogue.FIRST_WITH_F_SUFFIX
        reason = f"the {target.suffix} suffix starts at {Capability.of(first)}"
    message = f"{quoted(word)} does not exist: {reason}"
    fix = f"did you mean {spell(nearest_target(target))}?"
    return Flaw(span, Finding("arch-no-such-target", "error", message, fix), fatal=True)


def quoted(word: str) -> str:
    return f"'{word}'" if len(word) <= _LONGEST_QUOTE else f"'{word[:_LONGEST_QUOTE]}...'"
