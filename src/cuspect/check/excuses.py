"""`--ignore` and `--warn-only`: findings that stay visible but do not fail the run."""

import os
import re
from collections.abc import Iterable, Iterator, Sequence
from fnmatch import fnmatchcase

from cuspect.findings import UNJUDGED_CODES, Finding


def excuse(
    findings: Iterable[Finding], roots: Sequence[str], patterns: Sequence[str], warn_only: bool
) -> Iterator[Finding]:
    globs = list(_globs(patterns))
    for finding in findings:
        is_judgement = finding.severity == "error" and finding.code not in UNJUDGED_CODES
        is_ignored = finding.path and any(_matches(finding.path, roots, glob) for glob in globs)
        yield finding.ignore() if is_ignored or (warn_only and is_judgement) else finding


def _globs(patterns: Sequence[str]) -> Iterator[str]:
    for pattern in filter(None, patterns):
        glob = os.path.normpath(re.sub(r"(?<!\[)!", "/", pattern)).removeprefix("**/")
        yield from {glob, glob.replace("/**/", "/")}


def _matches(path: str, roots: Sequence[str], glob: str) -> bool:
    """A pattern names a file, or a directory or archive around it, at any depth of the given paths."""
    if os.path.isabs(glob):
        return fnmatchcase(_slashed(os.path.abspath(path)), f"{glob}/*")
    root = min((root for root in roots if path.startswith(root)), key=len, default=path)
    below_root = os.path.relpath(path, os.path.join(root, os.pardir) if root != os.curdir else root)
    # A bare word such as `*test*` must not match the directories outside the project.
    spellings = [
        spelling
        for spelling in (path, os.path.relpath(path))
        if "/" in glob or not spelling.startswith(("/", "../"))
    ]
    return fnmatchcase(_slashed(f"/{below_root}"), f"*/{glob}/*") or any(
        fnmatchcase(_slashed(spelling), f"{glob}/*") for spelling in spellings
    )


def _slashed(path: str) -> str:
    return f"{path.replace('!', '/')}/"
