"""Target lists as people type them, in no particular build system's dialect."""

from cuspect.arch.dialects import NVCC, PLAIN, guess_dialect, parse_list
from cuspect.arch.targets import Target


def parse_target_list(text: str) -> tuple[Target, ...]:
    """The images that `8.0;9.0a+PTX`, `80,90`, `sm_80 compute_90` or nvcc's flags ask for, sorted."""
    dialect = guess_dialect(text)
    # A bare number is machine code, unless the text says whose list it is.
    found = parse_list(text, dialect if dialect is NVCC or "=" in text else PLAIN)
    for entry in found.entries:
        if entry.keyword:
            message = f"what '{entry.keyword}' builds depends on the machine"
            raise found.error_at(entry.span, message, "list the targets, such as 8.0 9.0a")
    return tuple(sorted(found.images))
