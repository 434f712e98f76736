"""C++ symbol names, made readable."""

import re

_BRACKET = re.compile(r"[<>(){}]")
_ANONYMOUS = "(anonymous namespace)"
_STATIC_PREFIX = re.compile(r"^__nv_static_(\d{1,4})_")
_VERSIONED = r"(?:THRUST|CUB|_V)_\d{6}|_INTERNAL_|_GLOBAL__N_"
_UNSTABLE_NAMESPACE = re.compile(rf"\b(?:(?:{_VERSIONED})\w*|__\d+|__version_bump_\w+)::")
_UNSTABLE_COMPONENT = re.compile(rf"([1-9]\d{{1,2}})(?={_VERSIONED})")
# Looking for these first is far quicker than the pattern on the long names that have none.
_UNSTABLE_MARKS = ("THRUST_", "CUB_", "_V_", "_INTERNAL_", "__")
# The demangler recurses once for each level of nesting, and real names stay far below this.
_LONGEST_SYMBOL = 1 << 15


def demangle(symbol: str) -> str:
    """The C++ name of a symbol, or the symbol itself when it is not mangled."""
    from pydemumble import demangle as demangle_itanium

    symbol = _without_static_prefix(symbol)
    if symbol.startswith("_Z") and symbol.isascii() and len(symbol) <= _LONGEST_SYMBOL:
        return str(demangle_itanium(symbol) or symbol)
    return symbol


def fold(text: str) -> str:
    """Drop namespaces that carry a library version, a list of architectures or a per-run number."""
    text = _without_static_prefix(text)
    if not text.startswith("_Z"):
        has_any = any(mark in text for mark in _UNSTABLE_MARKS)
        return _UNSTABLE_NAMESPACE.sub("", text) if has_any else text
    pieces, position = [], 0
    while component := _UNSTABLE_COMPONENT.search(text, position):
        pieces.append(text[position : component.start()])
        position = component.end() + int(component[1])
    return "".join(pieces) + text[position:]


def _without_static_prefix(symbol: str) -> str:
    """With -dc, a static kernel's symbol begins with a length and a unique name for its unit."""
    static = _STATIC_PREFIX.match(symbol)
    return symbol[static.end() + int(static[1]) + 1 :] if static else symbol


def template_family(name: str) -> str:
    """A demangled name without return type, template arguments and parameters."""
    name = name.replace(_ANONYMOUS + "::", "")
    outside, depth, start = [], 0, 0
    for bracket in _BRACKET.finditer(name):
        if bracket[0] in "<({":
            if depth == 0:
                outside.append(name[start : bracket.start()])
            depth += 1
        elif depth:
            depth -= 1
            start = bracket.end()
    if depth == 0:
        outside.append(name[start:])
    words = "".join(outside).removesuffix(" const").split()
    return words[-1] if words else name


def short_name(symbol: str) -> str:
    """What a person would call the kernel: `at::native::reduce_kernel`."""
    return fold(template_family(demangle(symbol)))
