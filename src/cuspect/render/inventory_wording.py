"""How the views of binaries shorten paths and lists of targets."""

import re
from collections.abc import Iterable, Sequence
from os.path import commonprefix

from cuspect.arch.targets import PREFIXES, Target


def common_root(paths: Sequence[str]) -> str:
    """The directory or archive that holds all of the paths, with its closing separator."""
    return re.sub(r"[^/!]*$", "", commonprefix(paths)[:4096]) if len(paths) > 1 else ""


def compact_targets(targets: Iterable[Target]) -> str:
    """`sm 80 90a, ptx 90`"""
    ordered = sorted(set(targets))
    groups = ((kind, [target.undotted for target in ordered if target.kind == kind]) for kind in PREFIXES)
    return ", ".join(
        f"{'sm' if kind == 'sass' else kind} {' '.join(names)}" for kind, names in groups if names
    )


def loose_name(format: str, count: int) -> str:
    """One row stands for all the bare cubins or PTX files that are alike."""
    return f"{count:,} {'PTX' if format == 'ptx' else format} files"
