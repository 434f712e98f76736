"""Target lists as people type them, in no particular build system's dialect."""

import re

from cuspect.arch.targets import Target
from cuspect.errors import UsageError


def parse_target_list(text: str) -> tuple[Target, ...]:
    """The images that `8.0;9.0a+PTX`, `80,90` or `sm_80 compute_90` ask for, sorted."""
    targets = set()
    for entry in re.findall(r"[^\s,;]+", text):
        name = re.sub(r"(?i)\+ptx$", "", entry)
        target = Target.parse(name)
        targets.add(target)
        if name != entry:
            targets.add(target.as_kind("ptx"))
    if not targets:
        raise UsageError("the target list is empty")
    return tuple(sorted(targets))
