"""Which symbols an object wants of CUDA libraries and cannot get."""

import re
from collections import defaultdict
from collections.abc import Iterable

from cuspect.env.loader.dynamic import SharedObject
from cuspect.env.loader.families import family_of

# Every other library starts its symbols with its own name.
_SYMBOL_PREFIXES = {"cudart": "cuda", "cuda": "cu", "nvidia": "nvml", "nvtoolsext": "nvtx"}
_STARTS = (b"cu", b"nv", b"nccl", b"__cuda", b"__nv", b"_ZN5cudnn")
_CUDA_SYMBOL = re.compile(
    r"(?:_ZNK?\d+|_*)(cu(?:[A-Z]|da|dnn|blas|fft|pti|rand|solver|sparse)\w*|(?:nv|nccl)\w*)"
)


def unresolved_symbols(
    file: SharedObject, present: Iterable[str], scope: Iterable[SharedObject]
) -> dict[str, tuple[str, ...]]:
    """The symbols that nothing in `scope` defines, by the needed library that should have.

    Only as much of `scope` is read as it takes, so the likely suppliers should come first.
    """
    suppliers = sorted(filter(family_of, present), key=lambda name: -len(_prefix(name)))
    if not suppliers:
        return {}
    # NCCL, for one, has no symbol versions to say where a symbol belongs. Its name must tell.
    prefixes = {name: _prefix(name) for name in suppliers}
    wanted = {}
    for symbol, source in file.tables.imports(suppliers, _STARTS).items():
        if source is None and (match := _CUDA_SYMBOL.match(symbol)):
            source = next((name for name in suppliers if match[1].lower().startswith(prefixes[name])), None)
        if source:
            wanted[symbol] = source
    missing = set(wanted)
    for other in scope:
        if not missing:
            break
        # What a library without readable symbols defines is not known, so nothing is blamed.
        missing = missing - other.tables.exports if other.tables.known else set()
    by_supplier = defaultdict(list)
    for symbol in sorted(missing):
        by_supplier[wanted[symbol]].append(symbol)
    return {name: tuple(symbols) for name, symbols in by_supplier.items()}


def _prefix(soname: str) -> str:
    stem: str = re.split(r"[._-]", soname.removeprefix("lib").lower())[0]
    return _SYMBOL_PREFIXES.get(stem, stem)
