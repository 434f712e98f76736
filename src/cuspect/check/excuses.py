"""`--ignore` and `--warn-only`: findings that stay visible but do not fail the run."""

import os
import re
from collections.abc import Sequence
from fnmatch import fnmatchcase

from cuspect.findings import UNJUDGED_CODES, Finding


def excuse(finding: Finding, roots: Sequence[str], patterns: Sequence[str], warn_only: bool) -> Finding:
    is_judgement = finding.severity == "error" and finding.code not in UNJUDGED_CODES
    is_ignored = finding.path and any(
        _matches(finding.path, roots, pattern) for pattern in patterns if pattern
    )
    return finding.ignore() if is_ignored or (warn_only and is_judgement) else finding


def _matches(path: str, roots: Sequence[str], pattern: str) -> bool:
    """A pattern names a file, or a directory or archive around it, at any depth of the given paths."""
    glob = os.path.normpath(re.sub(r"(?<!\[)!", "/", pattern))
    if os.path.isabs(glob):
        return fnmatchcase(_slashed(os.path.abspath(path)), f"{glob}/*")
    root = min((root for root in roots if path.startswith(root)), key=len, default=path)
    below_root = os.path.relpath(path, os.path.join(root, os.pardir) if root != os.curdir else root)
    return fnmatchcase(_slashed(f"/{below_root}"), f"*/{glob}/*") or fnmatchcase(
        _slashed(os.path.relpath(path)), f"{glob}/*"
    )


def _slashed(path: str) -> str:
    return f"{path.replace('!', '/')}/"
