"""C++ symbol names, made readable."""

import re

_BRACKET = re.compile(r"[<>(){}]")
_ANONYMOUS = "(anonymous namespace)"
_LAUNCH_STUB = re.compile(r"^__nv_static_\d+_\w*?_(?=_Z)")


def demangle(symbol: str) -> str:
    """The C++ name of a symbol, or the symbol itself when it is not mangled."""
    from pycxxfilt import demangle as demangle_itanium

    try:
        return demangle_itanium(_LAUNCH_STUB.sub("", symbol)) or symbol
    except ValueError:
        return symbol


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
    return template_family(demangle(symbol))
