"""Names of templates and functions, freed of what differs between builds of the same code."""

import re
from functools import lru_cache

from cuspect.names import demangle, short_name

_VERSIONED = r"(?:THRUST|CUB|_V)_\d{6}|_INTERNAL_|_GLOBAL__N_"
_UNSTABLE_NAMESPACE = re.compile(rf"\b(?:(?:{_VERSIONED})\w*|__\d+|__version_bump_\w+)::")
_UNSTABLE_COMPONENT = re.compile(rf"([1-9]\d{{1,2}})(?={_VERSIONED})")
_STATIC_PREFIX = re.compile(r"^__nv_static_(\d{1,4})_")
_RUN_NUMBER = re.compile(r"_INTERNAL_\w{1,300}?_[0-9a-f]{8}_\d")
_ANONYMOUS = re.compile(r"<unnamed>::|\(anonymous namespace\)::")
# In `operator<<int>` the second bracket opens the template arguments.
_TOKEN = re.compile(r"\boperator ?(?:\(\)|<=>|<<=?(?!\w)|>>=?|[<>]=?|->\*?)|->|[<>()]")


def fold(text: str) -> str:
    """Drop namespaces that carry a library version, a list of architectures or a per-run number."""
    text = _without_static_prefix(text)
    if not text.startswith("_Z"):
        return _UNSTABLE_NAMESPACE.sub("", text)
    pieces, position = [], 0
    while component := _UNSTABLE_COMPONENT.search(text, position):
        pieces.append(text[position : component.start()])
        position = component.end() + int(component[1])
    return "".join(pieces) + text[position:]


def _without_static_prefix(symbol: str) -> str:
    """With -dc, a static kernel's symbol begins with a length and a unique name for its unit."""
    static = _STATIC_PREFIX.match(symbol)
    return symbol[static.end() + int(static[1]) + 1 :] if static else symbol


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


@lru_cache(maxsize=1 << 10)
def kernel_name(symbol: str) -> str:
    return fold(short_name(_without_static_prefix(symbol)))


@lru_cache(maxsize=256)
def readable(detail: str, width: int) -> str:
    """The beginning of a specialisation without its repeated primary template, or of a demangled symbol."""
    _, bracket, specialisation = detail.partition(" [")
    text = (
        specialisation[:-1] if bracket and detail.endswith("]") else demangle(_without_static_prefix(detail))
    )
    # Names run to tens of kilobytes, and folding never shrinks one to a quarter.
    text = fold(text[: 4 * width])
    return text if len(text) <= width else text[: width - 3] + "..."
