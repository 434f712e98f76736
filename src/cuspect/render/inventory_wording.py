"""How the views of binaries shorten paths and lists of targets."""

from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Sequence
from typing import Protocol, TypeVar

from cuspect.arch.targets import PREFIXES, Target

MOST_ROWS = 24


class _File(Protocol):
    @property
    def path(self) -> str: ...

    @property
    def format(self) -> str: ...


File = TypeVar("File", bound=_File)


def common_root(paths: Sequence[str]) -> str:
    """The directory or archive that holds all of the paths, with its closing separator."""
    if len(paths) < 2:
        return ""
    first, last = min(paths), max(paths)
    ends = (index + 1 for index, letter in enumerate(first) if letter in "/!")
    return first[: max((end for end in ends if last.startswith(first[:end])), default=0)]


def short_paths(paths: Sequence[str]) -> dict[str, str]:
    """Each path as its file name, or from the common root on where the name alone would be ambiguous."""
    root = common_root(paths)
    names = {path: path.replace("!", "/").rpartition("/")[2] for path in paths}
    uses = Counter(names.values())
    return {path: name if uses[name] == 1 else path.removeprefix(root) for path, name in names.items()}


def fold_loose(files: Sequence[File], likeness: Callable[[File], object]) -> list[list[File]]:
    """One group for each file, except that bare cubins and PTX files which are alike share one."""
    groups: dict[object, list[File]] = defaultdict(list)
    for file in files:
        is_loose = file.format in ("cubin", "ptx") and len(files) > MOST_ROWS
        groups[(file.format, likeness(file)) if is_loose else file.path].append(file)
    return list(groups.values())


def group_name(group: Sequence[File], name: str) -> str:
    kind = "PTX" if group[0].format == "ptx" else group[0].format
    return name if len(group) == 1 else f"{len(group):,} {kind} files"


def compact_targets(targets: Iterable[Target]) -> str:
    """`sm 80 90a, ptx 90`"""
    ordered = sorted(set(targets))
    groups = ((kind, [target.undotted for target in ordered if target.kind == kind]) for kind in PREFIXES)
    return ", ".join(
        f"{'sm' if kind == 'sass' else kind} {' '.join(names)}" for kind, names in groups if names
    )
