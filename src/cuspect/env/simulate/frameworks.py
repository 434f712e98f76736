"""Plays a framework's first use of the GPU, as its profile describes it."""

import posixpath
import re
from collections.abc import Iterator, Sequence
from contextlib import suppress
from string import Template
from typing import TYPE_CHECKING, NamedTuple

from cuspect.core.errors import InputError
from cuspect.env.model.gpu_use import AFTER_TORCH, GpuUse, Supply, with_lacking
from cuspect.env.model.loading import FailedSearch, LoadFailure
from cuspect.env.simulate import build_facts
from cuspect.env.simulate.build_facts import BuildFacts
from cuspect.env.simulate.cudnn import use_cudnn
from cuspect.env.simulate.environment import SimulatedEnvironment
from cuspect.env.simulate.package_loader import arranged
from cuspect.env.simulate.preloading import find_library, follow_loader, preload_listed
from cuspect.env.simulate.process import Miss, Simulation
from cuspect.loader.files import calls_the_loader
from cuspect.loader.outcomes import Failure, MissingLibrary, MissingSymbol, MissingVersion
from cuspect.loader.search import Library, Search
from cuspect.nvidia.libraries import (
    belongs_to_driver,
    family_of,
    is_core_library,
    is_cuda_library,
    major_of,
    read_name,
    soname_in,
    stem_of,
)
from cuspect.nvidia.wheels import named_major, wheel_major
from cuspect.packages.contents import contents_of, module_name
from cuspect.packages.distributions import Distribution, extra_of, required_name
from cuspect.packages.profile import GpuRule, Profile
from cuspect.packages.releases import numbers

if TYPE_CHECKING:
    from cuspect.env.simulate.windows.dll_setup import DllSetup

_OPENED_BY_NAME = re.compile(r"""CDLL\(["'](lib[\w.-]+)""")


class Wanted(NamedTuple):
    """`soname` is None where any release will do, or the build does not tell which."""

    stem: str
    soname: str | None
    is_needed: bool


class Attempt(NamedTuple):
    """`refusals` stop its binary, and have nothing to do with CUDA."""

    simulation: Simulation
    lacking: tuple[str, ...]
    finds_wheels: bool
    searches: Sequence[FailedSearch]
    refusals: Sequence[Failure]


def _opens_by_itself(library: Library) -> bool:
    with suppress(InputError):
        return calls_the_loader(library.file)
    return True


def _library_of(fault: Failure) -> str:
    return fault.library if isinstance(fault, MissingVersion) else fault.name


def _absent_for_cuda(misses: Sequence[Miss]) -> list[str]:
    absent = (miss.library for miss in misses if miss.is_absence)
    return [name for name in absent if family_of(name) and not read_name(name).is_bundled]


class Framework:
    def __init__(self, profile: Profile, main: Distribution, env: SimulatedEnvironment) -> None:
        self.profile, self.main, self.env, self.inventory = profile, main, env, env.inventory
        self.rule, self._contents = profile.gpu or GpuRule(), contents_of(self.inventory, main)
        self.facts = self._facts()
        self.cuda: tuple[int, ...] = ()
        self.wanted = list(self._wanted()) if self.plays else []
        self.cuda = self.cuda or tuple({major_of(one.soname or "") or 0 for one in self.wanted} - {0})[:1]
        self.loaders = [path for one in self.rule.loaders for path in self.inventory.files_like(one)]

    @property
    def plays(self) -> bool:
        return self.facts.build == "cuda" and not (self.rule.through_torch or self.rule.through_imports)

    def _facts(self) -> BuildFacts:
        env, profile = self.env, self.profile
        if self.rule.by_cuda:
            return build_facts.read_build_for_torch(
                self.rule, self.inventory, env.torch, env.system.variables
            )
        if profile.gpu:
            return build_facts.read_build(self.rule, self.main, self.inventory, env.files)
        callers = self._files(profile.opened_by)
        # A package with no native code of its own calls none of the libraries.
        holders = [found for found in map(self.inventory.get, profile.opens) if found and found.native_files]
        return BuildFacts(
            "cuda" if holders or profile.loads else "unknown", next(iter(callers), None), holders
        )

    def _wanted(self) -> Iterator[Wanted]:
        rule, facts, files = self.rule, self.facts, self.env.files
        file = files.usable(facts.binary) if facts.binary else None
        named = (
            build_facts.named_libraries(files.tree, facts.binary) if facts.binary and rule.names_them else []
        )
        self.cuda = build_facts.built_for(
            rule, facts, self.inventory, [*(file.needed if file else ()), *named]
        )
        in_binary = {stem_of(name): name for name in named if not belongs_to_driver(name)}
        linked = set(map(stem_of, file.needed if file else ()))
        for entry in (*rule.opens, *(f"{stem}?" for stem in rule.opens_for_features)):
            stem = entry.removesuffix("?")
            # A binary that spells out some of the names does not open the others.
            if rule.bare_names and not self._uses_pathfinder:
                yield Wanted(stem, f"lib{stem}.so", stem == entry)
            elif stem not in linked and (stem in in_binary or not in_binary):
                usual = build_facts.soname_for(stem, self.cuda, rule, facts, self.inventory)
                yield Wanted(stem, in_binary.get(stem, usual), stem == entry)
        for source in self._files(rule.opens_in):
            by_name = dict.fromkeys(_OPENED_BY_NAME.findall(files.tree.read_text(source)))
            yield from (Wanted(stem_of(name), name, True) for name in by_name if family_of(name))
        for package, names in self.profile.opens.items():
            for entry in names if self.inventory.get(package) else ():
                yield Wanted(stem_of(name := entry.removesuffix("?")), name, name == entry)

    @property
    def _uses_pathfinder(self) -> bool:
        if self.rule.bare_names:
            return any(wheel_major(required_name(line)) for line in self.main.requirements)
        return self.rule.searches_wheels or self._requires_pathfinder

    @property
    def _requires_pathfinder(self) -> bool:
        return any(one.requirements_on("cuda-pathfinder") for one in (self.main, *self.facts.holders))

    def play(self, simulation: Simulation, only_after: str | None = None) -> Attempt:
        """Opens what the framework would. `only_after` is what the program has done to help."""
        earlier = len(simulation.misses)
        dll_setup = arranged(simulation, self._contents, has_profile=True)
        preloads = self._preload(simulation, only_after)
        unloaded = self._follow_loaders(simulation)
        faults_before = len(simulation.faults)
        caller = self._open_binary(simulation, dll_setup)
        faults = filter(self._is_certain, simulation.faults[faults_before:])
        refusals = [fault for fault in faults if not is_cuda_library(_library_of(fault))]
        # A module that cannot open a DLL leaves that to ctypes, and so to Python's order.
        asker = None if dll_setup and caller and not _opens_by_itself(caller) else caller
        unopened = self._open_wanted(simulation, asker)
        lacking = [
            *_absent_for_cuda(simulation.misses[earlier:]),
            *unloaded,
            *unopened,
            *use_cudnn(simulation, self.env.version_of),
        ]
        # cuDNN 8 for Windows needs a zlib that nothing brings.
        askers = (
            one for one in simulation.misses[earlier:] if one.is_absence and one.needed_by.endswith(".dll")
        )
        lacking += (one.library for one in askers if family_of(posixpath.basename(one.needed_by)))
        paths = f"{caller.file.rpath}{caller.file.runpath}" if caller else ""
        finds_wheels = self._uses_pathfinder or preloads or "/nvidia/" in paths
        searches, binary = simulation.failed_searches(lacking), self.facts.binary
        if not (asker or isinstance(search := simulation.search, Search) or self._uses_pathfinder):
            searches += (FailedSearch.of(name, binary, search.steps(name, None)) for name in unopened)
        return Attempt(simulation, tuple(dict.fromkeys(lacking)), finds_wheels, searches, refusals)

    def _open_binary(self, simulation: Simulation, dll_setup: "DllSetup | None") -> Library | None:
        # A bundled library has no search path but the one that it inherits.
        loaders = [simulation.open(extension) for extension in self._files(self.rule.loaded_by)]
        if self._uses_pathfinder or not (binary := self.facts.binary):
            return None
        opener = dll_setup and (loaders[0] if loaders else dll_setup.caller_for(simulation, binary))
        return simulation.open(binary, opener)

    def _open_wanted(self, simulation: Simulation, caller: Library | None) -> list[str]:
        """Returns those that it needs and does not find."""
        unopened = [one for one in self.wanted if not self._open(simulation, one, caller)]
        return [
            simulation.spelled(one.soname or f"lib{one.stem}.so")
            for one in unopened
            if one.is_needed and (one.soname or self._uses_pathfinder)
        ]

    def _is_certain(self, fault: Failure) -> bool:
        """Its Python code may open a library that a package holds."""
        if isinstance(fault, MissingSymbol):
            return False
        name = _library_of(fault)
        may_be_opened = isinstance(fault, MissingLibrary) and self.inventory.holds(name)
        return not (belongs_to_driver(name) or may_be_opened)

    def _refused(self, simulation: Simulation, faults: Sequence[Failure]) -> LoadFailure | None:
        if not (faults and (binary := self.facts.binary)):
            return None
        failure = simulation.explain(self.inventory, binary, faults, ())
        return failure._replace(role="gpu", package=self.inventory.recorded_in(binary) or self.main.name)

    def _pick_failure(self) -> LoadFailure | None:
        """Of the one library that it picks by torch's CUDA. Linking asks only whether any of them loads."""
        binary = self.facts.binary
        if not (self.rule.by_cuda and binary and self.env.has_cuda_torch):
            return None
        arranged(simulation := self.env.after_torch.fork(), self._contents, has_profile=True)
        faults = simulation.replay(binary, None, binds=False).failures
        return self._refused(simulation, list(filter(self._is_certain, faults)))

    def _files(self, pattern: str | None) -> Sequence[str]:
        return self.inventory.files_like(pattern) if pattern else []

    def _preload(self, simulation: Simulation, only_after: str | None) -> bool:
        """Whether its own code goes to NVIDIA's wheels."""
        sites, why = self.inventory.path, f"{self.profile.name}'s preloading"
        lists = any(
            preload_listed(simulation, sites, one, why) for one in self._files(self.rule.preloads)[-1:]
        )
        if only_after and only_after == self.rule.preload_call:
            (self._open_folders if simulation.tree.is_windows else self._open_wheels)(simulation, only_after)
        return lists or bool(self.loaders)

    def _follow_loaders(self, simulation: Simulation) -> list[str]:
        """Gives what they lack. Without cuda-pathfinder, they leave that to the loader's search."""
        seen: set[str] = set()
        sites, major = self.inventory.path, (named_major(self.main.name) or 0,)
        stems = [stem for loader in self.loaders for stem in follow_loader(simulation, sites, loader, seen)]
        names = filter(None, (soname_in(stem, major) for stem in stems))
        return list(names) if self.inventory.get("cuda-pathfinder") else []

    def _open(self, simulation: Simulation, wanted: Wanted, caller: Library | None) -> bool:
        stem, soname, _ = wanted
        if self._uses_pathfinder and not simulation.loaded(soname or ""):
            found = find_library(simulation, self.inventory.path, stem, is_real=self._requires_pathfinder)
            return bool(found or (soname and simulation.open(soname)))
        if not soname:
            return False
        name, variables = simulation.spelled(soname), simulation.system.variables
        folders = (Template(one).safe_substitute(variables) for one in self.rule.also_looks_in)
        return any(simulation.open(place, caller) for place in (name, *(f"{one}/{name}" for one in folders)))

    def _open_wheels(self, simulation: Simulation, why: str) -> None:
        file = simulation.files.usable(self.facts.binary) if self.facts.binary else None
        for name in (*(file.needed if file else ()), *(wanted.soname for wanted in self.wanted)):
            paths = (
                self.inventory.wheel_libraries(name) if name and name not in simulation.process.names else ()
            )
            ours = (path for path in paths if self._is_for_our_cuda(self.env.describe(path).package))
            if path := next(ours, None) or (name and next(self.inventory.wheel_libraries(name), None)):
                simulation.try_open(path, why=why)

    def _open_folders(self, simulation: Simulation, why: str) -> None:
        """On Windows it takes torch's DLLs if they are for its CUDA, and opens cuDNN's parts too."""
        torch, paths = self.env.torch, list(self.inventory.wheel_libraries())
        paths = [path for path in paths if self._is_for_our_cuda(self.env.describe(path).package)]
        if torch and numbers(torch.cuda)[:1] == self.cuda[:1]:
            paths = [*simulation.tree.glob(torch.path, "lib/cu*.dll"), *paths]
        for path in paths:
            if is_core_library(name := posixpath.basename(path)) and not simulation.loaded(name):
                simulation.try_open(path, why=why)

    def _is_for_our_cuda(self, wheel: str | None) -> bool:
        return not self.cuda or wheel_major(wheel) in (None, self.cuda[0])

    def _has_preload_call(self) -> bool:
        module, _, function = (self.rule.preload_call or "").removesuffix("()").rpartition(".")
        sources = self.inventory.files_like(f"{module.replace('.', '/')}/__init__.py") if module else []
        return any(f"def {function}(" in self.inventory.tree.read_text(source) for source in sources)

    def _imports_torch(self) -> bool:
        named, read = self.rule.imports_torch, self.inventory.tree.read_text
        sources = list(self._files(named and f"{self.profile.module}/__init__.py"))
        # A later release may import that file only when it is asked for.
        is_lazy = any("\ndef __getattr__(" in read(one) for one in sources)
        if named and not (is_lazy and module_name(named) not in self._contents.always_imported):
            sources += self._files(named)
        at_top_level = r"^(?:try:\n +)?import torch\b"
        return any(re.search(at_top_level, read(one), re.MULTILINE) for one in sources)

    def examine(self) -> tuple[GpuUse, list[Miss]]:
        """In a process of its own, and only if that fails, with the help that its users commonly give it."""
        use = self._basics()
        if not self.plays:
            return use._replace(failure=self._pick_failure()), []
        start = self.env.after_torch if self._imports_torch() else self.env.alone
        unaided = self.play(start.fork("first-use"))
        best, only_after = self._with_help(unaided)
        supplies = list(self._supplies(best.simulation))
        misses = [
            one for one in best.simulation.misses if not (one.is_absence or one.failures[0] in best.refusals)
        ]
        # Its libraries may all be there, while the file that would use them is not.
        lacks_binary = self.rule.binaries and not (self.facts.binary or self._uses_pathfinder or only_after)
        is_known = (
            best.lacking or best.refusals or (self._is_understood(best.simulation) and not lacks_binary)
        )
        use = use._replace(
            wrong_copy=self._wrong_copy(misses),
            build="cuda" if is_known else "unknown",
            cuda=self.cuda[0] if self.cuda else None,
            too_old=tuple(filter(self._is_too_old, supplies)),
            of_other_cuda=tuple(filter(self._is_of_other_cuda, supplies)),
            only_after=only_after,
            preloaded=tuple(name for name in unaided.lacking if name not in best.lacking),
            finds_wheels=best.finds_wheels,
            may_stop_import=bool(self.loaders and best.lacking),
            does_without=tuple(self._spared(best.simulation)),
        )
        if best.lacking:
            return with_lacking(use, best.lacking, self.facts.binary, best.searches), misses
        return use._replace(failure=self._refused(best.simulation, best.refusals)), misses

    def _spared(self, simulation: Simulation) -> Iterator[str]:
        absent = set(self.rule.opens_for_features) - set(map(stem_of, simulation.process.names))
        return (simulation.spelled(one.soname) for one in self.wanted if one.soname and one.stem in absent)

    def _wrong_copy(self, misses: Sequence[Miss]) -> str | None:
        """The first library that fails one which the framework cannot do without."""
        needed = {one.stem for one in self.wanted if one.is_needed}
        return next(
            (one.library for one in misses if stem_of(posixpath.basename(one.needed_by)) in needed), None
        )

    def _with_help(self, best: Attempt) -> tuple[Attempt, str | None]:
        """With the line to run first. The project's own call counts even if it falls short."""
        call = self.rule.preload_call if best.lacking and self._has_preload_call() else None
        if call:
            best = self.play(self.env.alone.fork("first-use"), call)
            best = best._replace(finds_wheels=best.finds_wheels or bool(best.lacking))
        if best.lacking and self.env.has_cuda_torch:
            attempt = self.play(self.env.after_torch.fork("first-use"), AFTER_TORCH)
            # On Windows, torch's DLLs are the usual supply, even if they are only a part of it.
            is_nearer = self.env.system.tree.is_windows and len(attempt.lacking) < len(best.lacking)
            if is_nearer or not attempt.lacking:
                return attempt, AFTER_TORCH
        return best, call

    def _is_understood(self, simulation: Simulation) -> bool:
        """Without a library to follow, nothing has shown how it reaches the GPU."""
        knows_names = self._uses_pathfinder or all(one.soname for one in self.wanted if one.is_needed)
        has_loaders = bool(self.loaders) or not self.rule.loaders
        has_libraries = any(family_of(one.name) for one in simulation.arrivals)
        return knows_names and has_loaders and (has_libraries or self._has_loaded_kernels(simulation))

    def _has_loaded_kernels(self, simulation: Simulation) -> bool:
        """What its loaders open may have NVIDIA's libraries linked in."""
        own = filter(self.inventory.recorded_in, (one.path for one in simulation.arrivals))
        return bool(self.loaders) and any(
            build_facts.has_device_code(self.inventory.tree, one) for one in own
        )

    def _basics(self) -> GpuUse:
        rule, main, variables = self.rule, self.main, self.env.system.variables
        switch = next(
            (name for name, value in rule.disabled_by.items() if variables.get(name) == value), None
        )
        covered = (found.name for found in self.inventory.named_like_any(rule.covers))
        extras = set(map(extra_of, main.requirements))
        wanted = (name.replace("{major}", str((*self.cuda, "")[0])) for name in rule.extras)
        extra = [name for name in wanted if name in extras]
        return GpuUse(
            main.name,
            self.facts.build,
            extra=",".join(extra) or None,
            choices=self.facts.choices,
            variable=self.facts.variable or switch,
            covers=tuple(name for name in covered if name != main.name),
            site=main.site,
            cpu_build=rule.cpu_build,
            cuda_variable=rule.cuda_variable,
            through_torch=rule.through_torch,
            through_imports=rule.through_imports,
            falls_back=rule.falls_back,
            runs_on_cpu=rule.runs_on_cpu,
            usually_on_cpu=rule.usually_on_cpu,
            is_dependency=self.inventory.is_required(main.name),
            required_by=self.inventory.requiring(main.name) if main.name in rule.cpu_packages else (),
            is_requested=self.inventory.is_requested(main),
        )

    def _supplies(self, simulation: Simulation) -> Iterator[Supply]:
        for library, arrival in simulation.arrivals.items():
            if (
                simulation.loaded(library.name) is library
                and arrival.moment == "first-use"
                and family_of(library.name)
            ):
                copy, pin = self.env.describe(library.path), build_facts.pin_on(library.name, self.facts)
                found_in = simulation.system.absolute(posixpath.dirname(library.path))
                rule = library.step.rule
                yield Supply(
                    library.name, copy.path, copy.version, copy.package, arrival.why, rule, found_in, pin
                )

    def _is_too_old(self, supply: Supply) -> bool:
        """Frameworks compare the first two numbers with those of the release that they were built with."""
        floor = re.search(r"[=>~]=(\d[\d.]*)", supply.pin or "")
        got, needed = numbers(supply.version)[:2], numbers(floor[1] if floor else None)[:2]
        return stem_of(supply.soname) in self.rule.refuses_older and len(got) == 2 and got < needed

    def _is_of_other_cuda(self, supply: Supply) -> bool:
        wanted: Sequence[str] = [one.stem for one in self.wanted]
        major = major_of(supply.soname) or wheel_major(supply.package)
        stem, _, _, family = read_name(supply.soname)
        return (
            bool(self.cuda and major)
            and major != self.cuda[0]
            and stem in wanted
            and not (family and family.any_cuda)
        )
