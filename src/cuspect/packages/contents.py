"""The binaries and Python files of an installed package, however it was installed."""

import posixpath
import re
from collections.abc import Iterable, Iterator
from functools import cached_property

from cuspect.fs.system import is_dll, is_native
from cuspect.packages.distributions import Distribution, extra_of, required_name
from cuspect.packages.importable import NOT_PACKAGES, files_in
from cuspect.packages.imports import Imports
from cuspect.packages.inventory import Inventory

_LOADS_BY_PATH = re.compile(rb"CDLL|WinDLL|cdll|dlopen|load_lib|load_module|LoadLibrary|pathfinder")
_NAMES_THE_WHEELS = re.compile(
    rb"""["'/]nvidia(?!\.com|[-_]smi|[-_]ml)|(import|from) nvidia(?!-)|pathfinder"""
    # It searches a record. `locate_file` alone is also how a package finds its own files.
    rb"|\.locate\(|\bfiles\b(?s:.{0,600})\.locate_file\("
)
_BUILDS_A_PATH = re.compile(rb"__file__|sys\.\w*prefix|sysconfig|getsitepackages|\.locate(_file)?\(")
_LIKELY_LOADER = re.compile(r"__init__|load|ext|lib|ffi")
# The code that loads binaries lies near the top of a package.
_MOST_SOURCES, _FIRST_SOURCES = 400, 12
_FINDS_MORE_MODULES = re.compile(r"sys\.(path|meta_path|modules\[.*\] *=|modules\.\w+\()|addsitedir")


def module_name(path: str) -> str:
    """`pkg/_C.abi3.so` and `pkg/_C/__init__.py` are `pkg._C`."""
    directory, name = posixpath.split(path)
    return ".".join(filter(None, (*directory.split("/"), name.partition(".")[0]))).removesuffix(".__init__")


def is_named_a_module(name: str) -> bool:
    """A plain `.so` may be a library just as well."""
    return ".cpython-" in name or name.endswith(".pyd")


class Contents:
    """`binaries` and `sources` lead from each file's path to its path from where it is imported."""

    def __init__(self, inventory: Inventory, distribution: Distribution) -> None:
        self.inventory, self.tree, self.distribution = inventory, inventory.tree, distribution
        self.name = distribution.name
        start = posixpath.join(distribution.site, "")
        paths = (claim.path for claim in distribution.claims if claim.path.startswith(start))
        files = {path: path.removeprefix(start) for path in paths} | dict(distribution.unclaimed)
        native = {path: inner for path, inner in files.items() if is_native(self.tree, path)}
        # A wheel for several systems holds Linux's libraries beside those for Windows.
        self.binaries = {path: inner for path, inner in native.items() if is_dll(path)} or native

    @cached_property
    def sources(self) -> dict[str, str]:
        found = self.distribution
        if found.is_whole and (listed := self.tree.read_text(f"{found.record}/RECORD").split(".py,")[:-1]):
            site, inners = found.site, (text.rpartition("\n")[2] + ".py" for text in listed)
            return {f"{site}/{inner}": inner for inner in inners if inner[0] not in './"'}
        tops = found.entries or [self.name.replace("-", "_")]
        homes = found.homes or [(name, f"{found.site}/{name}") for name in tops if name.isidentifier()]
        files = (file for home in homes for file in (files_in(self.tree, *home) or {}).items())
        return {path: inner for path, inner in files if path.endswith(".py")}

    @property
    def has_only_libraries(self) -> bool:
        """By its record, since it may share its directory with another's sources."""
        text = self.tree.read_text(f"{self.distribution.record}/RECORD")
        return bool(text) and not re.search(r"\.(py|pyd|pth|abi3\.so|cpython-[\w-]+\.so),", text)

    @cached_property
    def requirements(self) -> list[str]:
        """Those under an extra too, since nothing records which extras were installed."""
        return list(dict.fromkeys(map(required_name, self.distribution.requirements)))

    @property
    def firm_requirements(self) -> list[str]:
        return [required_name(line) for line in self.distribution.requirements if not extra_of(line)]

    @cached_property
    def modules(self) -> tuple[str, ...]:
        """What a user imports: the outermost package around each binary, or the one named like this."""
        found: dict[str, None] = {}
        for path, inner in self.binaries.items():
            parts = inner.split("/")
            around = {
                "/".join(parts[:depth]): path.rsplit("/", len(parts) - depth)[0]
                for depth in range(1, len(parts))
            }
            # NVIDIA's packages share the directory `nvidia`.
            packages = (d for d in around if d != "nvidia" and self.tree.is_file(f"{around[d]}/__init__.py"))
            is_module = not parts[-1].startswith("lib") and inner.endswith((".so", ".pyd"))
            if name := next(packages, inner if is_module else ""):
                found[module_name(name)] = None
        own = self.name.replace("-", "_")
        home = dict(self.distribution.homes).get(own, f"{self.distribution.site}/{own}")
        # An import minds letter case, even where the disk does not.
        if own not in map(str.lower, found) and self.tree.is_file(f"{home}/__init__.py"):
            found = {own: None, **found}
        usable = (name for name in found if all(map(str.isidentifier, name.split("."))))
        return tuple(name for name in usable if name not in NOT_PACKAGES)

    @cached_property
    def loads_by_path(self) -> bool:
        """Whether its Python code opens libraries, and so may open one before the binary that needs it."""
        return self._says(_LOADS_BY_PATH)

    @cached_property
    def loads_from_wheels(self) -> bool:
        """Whether that code also knows the directory of NVIDIA's wheels, or asks the installer's records."""
        return self.loads_by_path and self.knows_the_wheels

    @cached_property
    def knows_the_wheels(self) -> bool:
        return self._says(_NAMES_THE_WHEELS)

    def opens(self, library: str, *, by_path: bool = False) -> bool:
        """Whether one of its Python files opens libraries and names this one."""
        texts = self._loader_texts()
        if by_path:
            bare = rb"""(CDLL|dlopen|LoadLibrary)\(\s*["']%s["']""" % re.escape(library).encode()
            texts = (re.sub(bare, b"", one) for one in _opening(library, texts) if _BUILDS_A_PATH.search(one))
        return any(_opening(library, texts))

    def may_open_on_import(self, library: str) -> bool:
        """The same, of the files that its import runs."""
        paths = (path for path, inner in self.sources.items() if module_name(inner) in self.always_imported)
        return any(_opening(library, map(self.tree.read_bytes, paths)))

    def _says(self, sign: re.Pattern[bytes]) -> bool:
        return "cuda-pathfinder" in self.requirements or any(map(sign.search, self._loader_texts()))

    def _loader_texts(self) -> Iterator[bytes]:
        return map(self.tree.read_bytes, self.likely_loaders[:_MOST_SOURCES])

    @cached_property
    def likely_loaders(self) -> list[str]:
        """Its sources, by how likely each is to load its binaries."""
        return sorted(
            self.sources, key=lambda p: (p.count("/"), not _LIKELY_LOADER.search(posixpath.basename(p)))
        )

    @cached_property
    def always_imported(self) -> set[str]:
        """The modules that importing the package imports under no condition."""
        return {*self.modules, *self.imported_by_sources}

    @cached_property
    def imported_by_sources(self) -> set[str]:
        run = self.imports.sources_run(self.modules, _MOST_SOURCES)
        return {name for module in run for name in (module, *self.imports.of(module))}

    def may_import(self, modules: Iterable[str]) -> bool:
        """Whether a file that its import runs names one of the modules at all."""
        names = [module.rpartition(".")[2] for module in modules]
        texts = map(self.imports.text_of, self.imports.sources_run(self.modules, _MOST_SOURCES))
        return any(name in text for text in texts for name in names)

    @cached_property
    def absent_modules(self) -> list[str]:
        """What the first files of its main module import, and the import path does not have."""
        main = [one for one in self.modules if one == self.name.replace("-", "_") or not self.modules[1:]]
        # Python prefers a compiled module to its source, which may import the compiler.
        compiled = set(map(module_name, filter(is_named_a_module, self.binaries.values())))
        first = [one for one in self.imports.sources_run(main, _FIRST_SOURCES) if one not in compiled]
        names = {name: None for module in first for name in self.imports.of(module) if name.isidentifier()}
        absent = [name for name in names if not self.inventory.has_module(name)]
        texts = map(self.imports.text_of, first)
        return [] if absent and any(map(_FINDS_MORE_MODULES.search, texts)) else absent

    @cached_property
    def python_modules(self) -> dict[str, str]:
        """With their files."""
        names = ((inner[:-3].removesuffix("/__init__"), path) for path, inner in self.sources.items())
        return {name.replace("/", "."): path for name, path in names}

    @cached_property
    def imports(self) -> Imports:
        return Imports(self.tree, self.python_modules)


def contents_of(inventory: Inventory, found: Distribution) -> Contents:
    if (key := (found.name, found.site, found.record)) not in inventory.contents:
        inventory.contents[key] = Contents(inventory, found)
    return inventory.contents[key]


def installed_contents(inventory: Inventory) -> dict[str, Contents]:
    """Of each Python package that an import would get."""
    imported = (one for one in inventory.distributions if inventory.get(one.name) is one)
    return {one.name: contents_of(inventory, one) for one in imported}


def _opening(library: str, texts: Iterable[bytes]) -> Iterator[bytes]:
    in_a_string = rb"""(?m)^[^#\n]*["'/\\]""" + re.escape(library).encode()
    likely = (text for text in texts if library.encode() in text and _LOADS_BY_PATH.search(text))
    return (text for text in likely if re.search(in_a_string, text))
