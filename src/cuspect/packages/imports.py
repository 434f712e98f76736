"""What importing a package runs, as far as the text of its Python files shows."""

import re
from collections.abc import Collection, Iterator, Mapping, Sequence
from itertools import accumulate, islice

from cuspect.fs.tree import Tree

# Imports that are not indented always run.
_IMPORT = re.compile(
    r"""\n(?: import [ ]+ (?P<plain>[\w., ]+)
           | from [ ]+ (?P<dots>\.*) (?P<source>[\w.]*) [ ]+ import [ ]* (?P<names> \([^)]*\) | .* ) )""",
    re.VERBOSE,
)
_LISTED = re.compile(r"(?:^|[,(])\s*([\w.]+)")
_BLOCK = r"(?:\n(?:[ \t\r#].*)?(?=\n|\Z))*"
_TRY = re.compile(rf"\ntry:.*(?P<body>{_BLOCK})(?P<handlers>(?:\nexcept.*{_BLOCK})+)")
_INDENT = re.compile(r"\n[ \t]+(?=\w)")


class Imports:
    """`sources` has the file of each of the package's modules that is written in Python."""

    def __init__(self, tree: Tree, sources: Mapping[str, str]) -> None:
        self._tree, self._sources = tree, sources
        self._known: dict[str, dict[str, None]] = {}

    def of(self, module: str) -> dict[str, None]:
        """Those that one module cannot do without."""
        if module not in self._known:
            self._known[module] = self._read(module, with_optional=False)
        return self._known[module]

    def sources_run(self, starts: Sequence[str], most: int) -> Iterator[str]:
        """The package's own modules that importing the `starts` runs, the nearest first."""
        pending = [name for name in starts if name in self._sources]
        seen = set(pending)
        for name in islice(pending, most):
            yield name
            new = sorted(self.of(name).keys() - seen)
            seen.update(new)
            pending += filter(self._sources.__contains__, new)

    def before(self, starts: Sequence[str], ends: Collection[str]) -> Iterator[str]:
        """What importing the `starts` has asked for or tried when it gets to one of the `ends`."""
        pending, seen = list(reversed(starts)), set[str]()
        while pending and (name := pending.pop()) not in ends:
            if name not in seen:
                seen.add(name)
                yield name
                pending += reversed(self._read(name, with_optional=True)) if name in self._sources else ()

    def text_of(self, module: str) -> str:
        return self._tree.read_text(self._sources[module])

    def _read(self, module: str, *, with_optional: bool) -> dict[str, None]:
        is_package = self._sources[module].endswith("/__init__.py")
        code = self.text_of(module)
        # Every other piece is a docstring, with its examples.
        for quotes in ('"""', "'''"):
            code = "".join(code.split(quotes)[::2])
        code = _TRY.sub(lambda block: _unindented(block, with_optional), f"\n{code}")
        return _imports_in(code, module if is_package else module.rpartition(".")[0])


def _unindented(block: re.Match[str], with_optional: bool) -> str:
    """The body of a `try`, unless a handler goes on without it."""
    handlers = map(_outermost, block["handlers"].split("\nexcept")[1:])
    raises = all(re.search(r"\nraise\b", one) and not _IMPORT.search(one) for one in handlers)
    return _outermost(block["body"]) if raises or with_optional else ""


def _outermost(block: str) -> str:
    indent = _INDENT.search(block)
    return block.replace(indent[0], "\n") if indent else block


def _imports_in(code: str, package: str) -> dict[str, None]:
    """Each module that may be meant, in order, and after the packages around it."""
    found: dict[str, None] = {}
    for plain, dots, origin, names in _IMPORT.findall(code):
        listed = plain or names
        words = _LISTED.findall(re.sub("#.*", "", listed) if "#" in listed else listed)
        outer = package.rsplit(".", len(dots) - 1)[0] if dots else ""
        base = f"{outer}.{origin}".strip(".")
        for word in words if plain else [base]:
            found |= {} if word in found else dict.fromkeys(accumulate(word.split("."), "{}.{}".format))
        found |= {} if plain else {f"{base}.{word}": None for word in words}
    return found
