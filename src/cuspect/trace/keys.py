"""Names of templates and functions, freed of what differs between builds of the same code."""

import re
from functools import lru_cache

from cuspect.names import demangle, fold

_RUN_NUMBER = re.compile(r"_INTERNAL_\w{1,300}?_[0-9a-f]{8}_\d")
_ANONYMOUS = re.compile(r"<unnamed>::|\(anonymous namespace\)::")
# In `operator<<int>` the second bracket opens the template arguments.
_TOKEN = re.compile(r"\boperator ?(?:\(\)|<=>|<<=?(?!\w)|>>=?|[<>]=?|->\*?)|->|[<>()]")


def has_run_number(symbol: str) -> bool:
    """Whether the symbol's internal namespace ends in a number that differs on every run."""
    return bool(_RUN_NUMBER.search(symbol))


def qualified_name(signature: str) -> str:
    """`ns::box<int>::get<2>(int) const` without its arguments and parameters: `ns::box::get`."""
    signature = _ANONYMOUS.sub("", signature)
    outside, depth, start = [], 0, 0
    for token in _TOKEN.finditer(signature):
        if token[0] in "<(":
            if depth == 0:
                outside.append(signature[start : token.start()])
            depth += 1
        elif token[0] in ">)" and depth:
            depth -= 1
            start = token.end()
            if depth == 0 and not signature.startswith("::", start):
                return "".join(outside) or signature
    return "".join(outside) + ("" if depth else signature[start:]) or signature


def primary_templates(event: str, details: list[str]) -> list[str]:
    """The template that each instantiation came from. nvcc spells it out; clang does not."""
    if event.startswith("Instantiating"):
        return [detail.partition(" [")[0] for detail in details]
    return [qualified_name(detail) for detail in details]


@lru_cache(maxsize=1 << 16)
def template_name(primary: str) -> str:
    """The name that people write. A whole specialisation stands in where nvcc gave no primary."""
    return fold(qualified_name(primary) if primary.endswith((">", ")")) else primary)


@lru_cache(maxsize=256)
def readable(detail: str, width: int) -> str:
    """The beginning of a specialisation without its repeated primary template, or of a demangled symbol."""
    _, bracket, specialisation = detail.partition(" [")
    text = specialisation[:-1] if bracket and detail.endswith("]") else demangle(detail)
    # Names run to tens of kilobytes, and folding never shrinks one to a quarter.
    text = fold(text[: 4 * width])
    return text if len(text) <= width else text[: width - 3] + "..."
