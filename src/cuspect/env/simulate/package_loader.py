"""Opens a package's binaries in one imagined process, with the help that its Python code would give."""

import re
from collections.abc import Iterator, Mapping
from contextlib import suppress
from functools import cached_property
from typing import TYPE_CHECKING

from cuspect.core.errors import InputError
from cuspect.env.simulate.process import Simulation
from cuspect.loader.outcomes import MissingLibrary, MissingSymbol
from cuspect.loader.process import Outcome
from cuspect.nvidia.libraries import is_cuda_library
from cuspect.packages.contents import Contents
from cuspect.packages.shipped import framework_of

if TYPE_CHECKING:
    from cuspect.env.simulate.windows.dll_setup import DllSetup

_OUTSIDE_RULES = ("path-variable", "library-path", "cache", "default")
_START = re.compile(r"\w+/__init__\.py")
_IMPORT = re.compile(r"^ {0,4}import (\w+)", re.MULTILINE)


def arranged(simulation: Simulation, contents: Contents, *, has_profile: bool = False) -> "DllSetup | None":
    """On Windows, does to the search what the package's code would."""
    if not simulation.tree.is_windows:
        return None
    from cuspect.env.simulate.windows.dll_setup import dll_setup_of

    dll_setup = dll_setup_of(contents, simulation.system, has_profile=has_profile)
    dll_setup.apply(simulation)
    return dll_setup


class PackageLoader:
    """Packages often open a library by its path before the binary that needs it, which then has no RPATH."""

    def __init__(self, simulation: Simulation, contents: Contents, installed: Mapping[str, Contents]) -> None:
        self.simulation, self._contents, self._installed = simulation.fork(), contents, installed
        self._helped: dict[str, Outcome] = {}
        self._under_way: set[str] = set()
        self._dll_setup = arranged(self.simulation, contents)
        self.refusal = self._dll_setup.failure if self._dll_setup else None

    def open(self, path: str, *, shared: bool = False) -> Outcome:
        outcome = self._link(path, shared)
        self._under_way.add(path)
        tried: set[str] = set()
        while outcome.failures and (helpers := sorted(set(self._helpers(outcome)) - tried - self._under_way)):
            tried.update(helpers)
            failed = [one for helper in helpers if (one := self._open_helper(helper)).failures]
            # One that cannot load explains more than its absence does.
            outcome = failed[0] if failed else self._link(path, shared)
        self._under_way.remove(path)
        return outcome

    def _link(self, path: str, shared: bool) -> Outcome:
        simulation, dll_setup = self.simulation, self._dll_setup
        outcome = simulation.link(path, dll_setup and dll_setup.caller_for(simulation, path), shared=shared)
        if dll_setup and outcome.failures and self._unarranged:
            while self._unarranged:
                arranged(simulation, self._unarranged.pop())
            return self._link(path, shared)
        return outcome

    @cached_property
    def _unarranged(self) -> list[Contents]:
        """What it requires may add folders too. That is read only when it could matter."""
        return [one for one in self._required.values() if one.binaries and not one.name.startswith("nvidia-")]

    @property
    def has_helped(self) -> bool:
        """Whether a binary counted on the package's code to open something first."""
        return bool(self._helped)

    def _open_helper(self, path: str) -> Outcome:
        if path not in self._helped:
            self._helped[path] = self.open(path, shared=True)
        return self._helped[path]

    def _helpers(self, outcome: Outcome) -> list[str]:
        """Libraries that could end the failures."""
        names = [failure.name for failure in outcome.failures if isinstance(failure, MissingLibrary)]
        if not names and "cuda-pathfinder" in self._required:  # It prefers the wheels to the search.
            outsiders = (one.name for one in outcome.added if one.step.rule in _OUTSIDE_RULES)
            names = list(filter(is_cuda_library, outsiders))
        names = names or self._own_taken_from_the_system(outcome)
        paths = list(filter(None, map(self._preloaded, names)))
        if not names and isinstance(first := outcome.failures[0], MissingSymbol):
            paths = self._siblings_with(first)
        return paths

    def _own_taken_from_the_system(self, outcome: Outcome) -> list[str]:
        """A binary with no search path to its package's library counts on that being loaded already."""
        own = {path.rpartition("/")[2] for path in self._contents.binaries}
        taken = (one for one in outcome.added if one.name in own and one.step.rule in _OUTSIDE_RULES)
        # A variable can also have beaten a search path that is there.
        return [
            one.name
            for one in taken
            if one.step.rule in ("cache", "default") or self._contents.opens(one.name, by_path=True)
        ]

    def _preloaded(self, name: str) -> str | None:
        for holder in self._holders(framework_of(name)):
            # A wheel has no links, so the file may bear its whole release.
            fitting = (path for path in holder.binaries if f"/{name}." in f"{path}.")
            if path := min(fitting, key=lambda path: not path.endswith(name), default=None):
                # Importing another package loads its library, but NVIDIA's wheels have no code to do that.
                if holder.name.startswith("nvidia-") and holder is not self._contents:
                    return path if any(one.loads_from_wheels for one in self._loaders) else None
                return path if holder is not self._contents or self._has_loader else None
        if path := self._in_the_prefix(name):
            return path
        wheels = (one for one in self._installed.values() if one.name.startswith("nvidia-"))
        paths = (path for one in wheels for path in one.binaries if path.endswith(f"/{name}"))
        return next(paths, None) if self._is_supplied_by_a_user else None

    def _in_the_prefix(self, name: str) -> str | None:
        """Wheels such as Intel's put libraries outside site-packages. Code that goes there names the file."""
        claims = (claim.path for one in self._required.values() for claim in one.distribution.claims)
        path = next((path for path in claims if path.endswith(f"/{name}")), None)
        is_there = path and self.simulation.tree.is_file(path)
        return path if is_there and self._contents.opens(name, by_path=True) else None

    @cached_property
    def _is_supplied_by_a_user(self) -> bool:
        """A wheel of bare libraries is opened by its users, which may first load what those need."""
        users = (one for one in self._installed.values() if self._contents.name in one.requirements)
        return self._contents.has_only_libraries and any(one.knows_the_wheels for one in users)

    def _holders(self, framework: str | None) -> Iterator[Contents]:
        yield from (self._contents, *self._required.values(), *self._frameworks(framework))
        yield from self._imported

    def _frameworks(self, framework: str | None) -> list[Contents]:
        """A framework can have builds under several names, so that its extensions often require none."""
        others = self._installed.values() if framework not in (None, "torch") else ()
        return [one for one in others if framework in one.distribution.entries or one.name == framework]

    def _siblings_with(self, missing: MissingSymbol) -> list[str]:
        """A library that was not linked to a sibling counts on that being loaded for all to see."""
        for path in self._contents.binaries:
            file = self.simulation.files.usable(path) if path != missing.needed_by else None
            with suppress(InputError):
                if file and file.symbols.find(missing.name, missing.version) and self._has_loader:
                    return [path]
        return []

    @property
    def _has_loader(self) -> bool:
        return any(one.loads_by_path for one in self._loaders)

    @property
    def _loaders(self) -> list[Contents]:
        """RAPIDS keeps each library, with the code that loads it, in a package named lib*."""
        return [self._contents, *(one for name, one in self._required.items() if name.startswith("lib"))]

    @cached_property
    def _imported(self) -> list[Contents]:
        """What it imports at its start, or tries to, without requiring it."""
        starts = (path for path, inner in self._contents.sources.items() if _START.fullmatch(inner))
        names = {name for path in starts for name in _IMPORT.findall(self._contents.tree.read_text(path))}
        others = (one for name, one in self._installed.items() if name != "torch")
        return [one for one in others if names.intersection(one.distribution.entries) and one.loads_by_path]

    @cached_property
    def _required(self) -> dict[str, Contents]:
        """What it requires, however indirectly. What torch loads is known, so its needs are left out."""
        found: dict[str, Contents] = {}
        pending = [self._contents]
        for contents in pending:
            for name in contents.requirements:
                if name in self._installed and name not in (*found, "torch", self._contents.name):
                    found[name] = self._installed[name]
                    pending.append(found[name])
        return found
