"""One imagined process: what each dlopen maps, and why it would fail."""

import os
import re
from collections import deque
from collections.abc import Iterable, Sequence
from typing import NamedTuple

from cuspect.env.loader.dynamic import SharedObject
from cuspect.env.loader.families import belongs_to_driver, family_of
from cuspect.env.loader.search import Found, Requester, Search
from cuspect.env.loader.symbols import unresolved_symbols
from cuspect.env.report import LinkFailure, Moment


class Loaded(NamedTuple):
    """`dependencies` gives the object that each needed name resolved to."""

    place: Requester
    why: str
    moment: Moment
    dependencies: dict[str, "Loaded"]

    @property
    def path(self) -> str:
        return self.place.path

    @property
    def file(self) -> SharedObject:
        return self.place.file

    @property
    def name(self) -> str:
        return self.file.soname or os.path.basename(self.path)


class Linker:
    """Unlike the loader, it carries on after a failure, so that one fault does not hide the rest."""

    def __init__(self, search: Search) -> None:
        self.search = search
        self.moment: Moment = "import"
        self.objects: dict[SharedObject, Loaded] = {}
        self.names: dict[str, Loaded] = {}
        self.failures: list[LinkFailure] = []
        self._global: list[Loaded] = []
        self._start()

    def _start(self) -> None:
        system, program = self.search.system, self.search.program
        roots = [self._add(program, "the interpreter")]
        for why, text in (
            ("LD_PRELOAD", system.variables.get("LD_PRELOAD", "")),
            ("/etc/ld.so.preload", re.sub("#.*", "", system.read("/etc/ld.so.preload"))),
        ):
            # The loader complains of a preload that it cannot use, and goes on.
            for name in re.findall(r"[^\s:]+", text):
                if (found := self.search.find(name, program)) and found.file:
                    roots.append(
                        self.objects.get(found.file) or self._add(Requester(found.path, found.file), why)
                    )
        self._global = self._closure(roots)
        self.failures.clear()  # The interpreter has been seen to start.

    def open(
        self,
        name: str,
        caller: Loaded | None = None,
        *,
        why: str = "its full path",
        shared: bool = False,
    ) -> Loaded | None:
        """dlopen, with `shared` for RTLD_GLOBAL. None if there is no such library."""
        known = set(self.objects)
        root = self._resolve(name, caller.place if caller else self.search.program, why, opened=True)
        if root:
            scope = self._closure([root])
            for member in scope:
                if member.file not in known:
                    self._bind(member, [*self._global, *scope])
            if shared:
                self._global = [*self._global, *scope]
        return root

    def try_open(self, name: str, *, why: str = "its full path", shared: bool = False) -> list[LinkFailure]:
        """A dlopen whose failure the caller catches. It then leaves no trace, and its causes are returned."""
        before = dict(self.objects), dict(self.names), self._global, self.failures
        self.failures = []
        self.open(name, why=why, shared=shared)
        failures, self.failures = self.failures, before[3]
        if failures:
            self.objects, self.names, self._global, _ = before
        return failures

    def can_find(self, name: str, requester: Requester) -> bool:
        return name in self.names or self.search.find(name, requester) is not None

    def _resolve(self, name: str, requester: Requester, why: str, opened: bool = False) -> Loaded | None:
        if name in self.names:
            return self.names[name]
        found = self.search.find(name, requester, why)
        if found is None or found.file is None:
            # Callers of dlopen often probe for what may be absent. A missing driver has its own diagnosis.
            if found or not (opened or belongs_to_driver(name)):
                self._fail(
                    LinkFailure("not-a-library" if found else "not-found", name, requester.path), found
                )
            return None
        # What dlopen maps has no parent, and so inherits no RPATH but the program's.
        place = Requester(found.path, found.file, None if opened else requester)
        loaded = self.objects.get(found.file) or self._add(place, found.why)
        if "/" not in name:
            self.names[name] = loaded
        return loaded

    def _add(self, place: Requester, why: str) -> Loaded:
        loaded = self.objects[place.file] = Loaded(place, why, self.moment, {})
        if place.file.soname:
            self.names.setdefault(place.file.soname, loaded)
        return loaded

    def _closure(self, roots: Iterable[Loaded]) -> list[Loaded]:
        """The roots and all that they need, mapped breadth first."""
        queue = deque(roots)
        scope = {member.file: member for member in queue}
        while queue:
            member = queue.popleft()
            for name in member.file.needed:
                if needed := self._resolve(name, member.place, f"its path in {member.name}"):
                    member.dependencies[name] = needed
                    if needed.file not in scope:
                        scope[needed.file] = needed
                        queue.append(needed)
        return list(scope.values())

    def _bind(self, member: Loaded, scope: Sequence[Loaded]) -> None:
        """A copy that is mapped but outside the scope is no help."""
        files = [other.file for other in sorted(scope, key=lambda other: family_of(other.name) is None)]
        for name, symbols in unresolved_symbols(member.file, member.dependencies, files).items():
            # torch's late helper asks little of the driver. One too old for it is diagnosed by version.
            if belongs_to_driver(name) and self.moment != "import":
                continue
            supplier = member.dependencies[name]
            failure = LinkFailure("symbols", name, member.path, symbols=symbols)
            self._fail(failure, Found(supplier.path, supplier.file, supplier.why))

    def _fail(self, failure: LinkFailure, culprit: Found | None) -> None:
        if culprit:
            failure = failure._replace(path=culprit.path, why=culprit.why)
        failure = failure._replace(loaded=self.moment)
        if failure not in self.failures:
            self.failures.append(failure)
