"""For each CUDA library: the copy that wins, why, and the others."""

import os
from collections.abc import Sequence
from typing import NamedTuple

from cuspect.env.loader.copies import Describer, find_copies
from cuspect.env.loader.dynamic import SharedObject
from cuspect.env.loader.families import DRIVER, DRIVER_LINK, family_of
from cuspect.env.loader.imports import play_imports
from cuspect.env.loader.linker import Linker
from cuspect.env.loader.search import Search
from cuspect.env.probes.interpreter import Interpreter
from cuspect.env.probes.inventory import Inventory
from cuspect.env.profile import Profile
from cuspect.env.report import Library, LinkFailure, Moment, Observation, Torch
from cuspect.env.system import System


class Linkage(NamedTuple):
    """`imported` holds every file that the imports map, CUDA library or not."""

    libraries: tuple[Library, ...] = ()
    failures: tuple[LinkFailure, ...] = ()
    imported: tuple[str, ...] = ()


def probe_libraries(
    system: System,
    interpreter: Interpreter,
    inventory: Inventory,
    profiles: Sequence[Profile],
    torch: Torch | None,
    toolkits: Sequence[str],
    observation: Observation | None,
) -> Linkage:
    search = Search(system, interpreter.python.executable)
    linker, describe = Linker(search), Describer(search, inventory)
    play_imports(linker, inventory, profiles, torch, lambda path: describe(path).version)
    variables = filter(None, map(system.variables.get, ("CUDA_PATH", "CONDA_PREFIX")))
    prefixes = [interpreter.python.prefix, *toolkits, *variables]
    mapped = [
        *(loaded.path for loaded in linker.objects.values()),
        *(observation.mapped if observation else ()),
    ]
    survey = _Survey(
        linker, inventory, describe, find_copies(search, inventory, prefixes, mapped), observation
    )
    imported = (loaded.path for loaded in linker.objects.values() if loaded.moment == "import")
    return Linkage(survey.libraries(), tuple(map(survey.explain, linker.failures)), tuple(imported))


class _Survey(NamedTuple):
    linker: Linker
    inventory: Inventory
    describe: Describer
    copies: dict[str, dict[SharedObject, str]]
    observation: Observation | None

    def libraries(self) -> tuple[Library, ...]:
        asked = {name for loaded in self.linker.objects.values() for name in loaded.file.needed}
        # auditwheel can rename a file and leave its soname. That is one library, not two.
        names = {*self.copies, *(name for name in asked if family_of(name) and "-" not in name)}
        libraries = {name: self._library(name) for name in names}
        # Some programs open the driver by its link-time name, which only matters where it is another file.
        link = self._library(DRIVER_LINK)
        if link.path and link.path != libraries.get(DRIVER, Library(DRIVER)).path:
            libraries[DRIVER_LINK] = link
        return tuple(
            library for _, library in sorted(libraries.items()) if library.copies or library.loaded != "never"
        )

    def _library(self, name: str) -> Library:
        path, why, moment = self._predict(name)
        predicted = None
        files = self.linker.search.files
        mapped = set(self.linker.objects)
        if self.observation:
            mapped = set(filter(None, map(files.usable, self.observation.mapped)))
            # The kernel hands out addresses downwards, so the copy that came first is listed last.
            seen = [p for p in self.observation.mapped if files.usable(p) in self.copies.get(name, {})]
            if seen and not (path and files.usable(path) in mapped):
                predicted = os.path.realpath(path) if path and moment != "never" else None
                path, why, moment = seen[-1], "mapped in the process", "running"
            elif self.observation.source == "pid":
                moment = "running" if seen else "never"
        winner = files.usable(path) if path else None
        others = (
            self.describe(other)._replace(mapped=file in mapped)
            for file, other in self.copies.get(name, {}).items()
            if file is not winner
        )
        library = Library(
            name, None, why, others=tuple(sorted(others, key=lambda copy: copy.path)), loaded=moment
        )
        if path is None:
            return library
        copy = self.describe(path)
        return library._replace(
            path=copy.path,
            version=copy.version,
            package=copy.package,
            found_in=_directory(path),
            driver_kind=copy.driver_kind,
            predicted=predicted,
        )

    def _predict(self, name: str) -> tuple[str | None, str, Moment]:
        if loaded := self.linker.names.get(name):
            return loaded.path, loaded.why, loaded.moment
        for failure in self.linker.failures:
            if failure.soname == name:
                return None, f"needed by {os.path.basename(failure.needed_by)}", failure.loaded
        found = self.linker.search.find(name, self.linker.search.program)
        if found and found.file:
            return found.path, found.why, "never"
        return None, "outside the loader's search", "never"

    def explain(self, failure: LinkFailure) -> LinkFailure:
        """Add who is hit, and a copy that would have worked. One from a package is the intended one."""
        good = [
            path
            for file, path in self.copies.get(failure.soname, {}).items()
            if not failure.symbols or file.tables.exports.issuperset(failure.symbols)
        ]
        return failure._replace(
            package=failure.package or self.describe(failure.needed_by).package,
            needed_by=os.path.realpath(failure.needed_by)
            if os.sep in failure.needed_by
            else failure.needed_by,
            path=failure.path and os.path.realpath(failure.path),
            owner=failure.path and self.inventory.recorded_in(failure.path),
            found_in=failure.path and _directory(failure.path),
            good_copy=min(
                map(os.path.realpath, good), key=lambda p: not self.describe(p).package, default=None
            ),
        )


def _directory(path: str) -> str:
    return os.path.abspath(os.path.dirname(path))
