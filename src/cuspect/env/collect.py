"""Runs the probes, each as soon as it has what it needs, and puts the snapshot together."""

import sys
from collections.abc import Iterable, Iterator, Sequence
from functools import cached_property, partial
from importlib.util import find_spec
from typing import TYPE_CHECKING, NamedTuple

from cuspect import __version__
from cuspect.core.errors import UsageError
from cuspect.env.diagnoses.all import diagnosed
from cuspect.env.fixes.shells import shell_of
from cuspect.env.fixes.trials import TrialError
from cuspect.env.model.assumed import Assumption, with_assumed_driver
from cuspect.env.model.gpu_use import AFTER_TORCH
from cuspect.env.model.hardware import Hardware, driver_with_library, known_hardware
from cuspect.env.model.loading import LinkedPackage, LoadFailure
from cuspect.env.model.report import (
    Device,
    DeviceCodeGap,
    EnvReport,
    LinkFailure,
    Observation,
    Project,
    Python,
    Toolchain,
    Unread,
)
from cuspect.env.model.steps import LIBRARY_PATH, PRELOAD, Change, ImportFirst, PutFirst, SetVariable
from cuspect.env.model.watched import SeenProcess
from cuspect.env.probes.host import probe_host
from cuspect.env.probes.import_path import Choice, Interpreter, read_interpreter
from cuspect.env.probes.live.probes import LiveProbes
from cuspect.env.probes.profiles import choose_profiles
from cuspect.env.probes.projects import probe_caches, probe_project, probe_target_list
from cuspect.env.probes.runner import ProbeError, ProbeRunner
from cuspect.env.probes.toolchain import other_toolkits, probe_toolchain
from cuspect.env.probes.unread import unread_in
from cuspect.env.probes.variables import relevant_variables
from cuspect.env.simulate.all import Linked, Used, all_failures, as_seen, link_everything, use_everything
from cuspect.env.simulate.environment import SimulatedEnvironment, changed_system
from cuspect.env.simulate.process import Simulation
from cuspect.fs.system import System
from cuspect.loader.files import SharedObjects
from cuspect.nvidia.libraries import DRIVER
from cuspect.packages.editables import unfollowed_code
from cuspect.packages.importable import find_packages
from cuspect.packages.installed_torch import probe_torch
from cuspect.packages.inventory import Inventory, find_missing_files, find_overwrites, installed_package
from cuspect.packages.profile import Profile, ProfileFile

if TYPE_CHECKING:
    from cuspect.env.probes.device_code import KnownCode
    from cuspect.env.simulate.replay import Replay

# These read more from disk than the other probes, and a cold cache is no hang.
_SLOW_PROBE_FACTOR = 2


class Request(NamedTuple):
    """`load_seconds` asks for the imports to be observed. `observation` is of a running process.

    An image's `device_code` was read with its layers, and its command runs the `programs`.
    Its `program` stands in for a Python that is absent. An `interpreter` that is known is not asked again.
    """

    python: Choice | None = None
    profiles: Sequence[Profile] = ()
    load_seconds: float | None = None
    observation: Observation | None = None
    assumed: Assumption | None = None
    device_code: "KnownCode | None" = None
    program: str | None = None
    programs: Sequence[str] = ()
    reads_device_code: bool = True
    interpreter: Interpreter | None = None
    links: bool = True


class Examination:
    """Without `live`, only the tree is read."""

    def __init__(
        self, system: System, runner: ProbeRunner, request: Request, live: LiveProbes | None
    ) -> None:
        self.system, self.runner, self.request, self.live = system, runner, request, live
        self.start, self.files = runner.start, SharedObjects(system.tree)
        self.left_out = [] if live or request.assumed else ["the GPUs and the driver, as nothing was run"]
        interpreter = self.start("Python", self._python)
        self._host = self.start(
            "host", lambda: live.with_kernel(probe_host(system, is_live=True)) if live else probe_host(system)
        )
        self._toolkit = self.start("toolkit", partial(self._probe_toolchain, system), runner.seconds + 1)
        configured = self.start("settings", live.configured_profiles if live else list[ProfileFile])
        self.interpreter = interpreter.optional()
        self.inventory = self._inventory()
        self.known = choose_profiles(
            self.inventory,
            self.interpreter,
            configured.result([]),
            request.profiles,
            runner,
            loads=bool(request.load_seconds),
        )
        self.left_out += self.known.left_out
        self.profiles = [profile for profile in self.known.all if installed_package(profile, self.inventory)]
        self.torch = self.start("torch", lambda: probe_torch(self.inventory, self.files)).optional()

    def diagnosed(self, snapshot: EnvReport | None = None) -> EnvReport:
        """With its findings, and with nothing hidden yet."""
        return diagnosed(snapshot or self.snapshot(), self.known.all, self.with_changes)

    @cached_property
    def env(self) -> SimulatedEnvironment | None:
        return self._env(self.system)

    def snapshot(self) -> EnvReport:
        env = self.env
        linked = self._linked(env)
        observation, seen = self._observation(linked.rows if linked else ())
        toolchain, hardware = self._toolchain(), self._hardware()
        report = EnvReport(
            cuspect=__version__,
            gpus=hardware.gpus,
            gpu_order=hardware.order,
            hidden_gpus=hardware.hidden,
            driver_signs=hardware.signs,
            python=self.interpreter
            and self.interpreter.python._replace(
                package_count=self.inventory.count,
                programs_from=self._programs_from,
                has_setuptools=self.inventory.has_module("setuptools"),
            ),
            host=self._host.optional(),
            toolchain=toolchain,
            torch=self.torch,
            projects=tuple(self._projects(hardware.gpus)),
            observation=observation,
            assumed=self.request.assumed.parts if self.request.assumed else (),
        )
        used = self._used(env, report)
        if linked and observation:
            rows, used = as_seen(linked.rows, used, observation.trials, seen)
            linked = linked._replace(rows=rows)
        report = self._with_simulated(report, self.system, linked, used)
        report = self._with_packages(
            report._replace(device_code_gaps=self._device_code(report, linked, used))
        )
        return report._replace(
            unread=self._unread(),
            topology=self.live.topology.extra() if self.live else None,
            probe_failures=tuple(sorted(self.runner.failures)),
            left_out=tuple(sorted(set(self.left_out))),
        )

    def with_changes(self, report: EnvReport, changes: Sequence[Change]) -> EnvReport:
        """The snapshot as it would be after those steps. Packages and hardware stay as they are."""
        if not changes and not report.observation:
            return report
        system, failed_before = changed_system(self.system, changes), len(self.runner.failures)
        env = self._env(system, torch_first=ImportFirst(AFTER_TORCH) in changes)
        toolchain = report.toolchain
        if toolchain and any(
            isinstance(change, SetVariable | PutFirst) and change.name not in (LIBRARY_PATH, PRELOAD)
            for change in changes
        ):
            toolchain = self._probe_toolchain(system)._replace(others=toolchain.others)
        by_name = {profile.name: profile for profile in self.profiles}
        projects = (
            one._replace(target_list=probe_target_list(system, by_name[one.name], report.gpus))
            for one in report.projects
        )
        after = report._replace(observation=None, toolchain=toolchain, projects=tuple(projects))
        after = self._with_simulated(after, system, self._linked(env), self._used(env, after))
        if len(self.runner.failures) > failed_before or after.linked is None:
            raise TrialError
        drivers = [one.library(DRIVER) for one in (report, after)]
        if len({one and one.path for one in drivers}) == 1:
            return after._replace(driver=report.driver)
        # What the driver answered was the answer of another library.
        signs = after.driver_signs and after.driver_signs._replace(load_error=None, complaint=None)
        return after._replace(
            driver=after.driver and after.driver._replace(init_error=None, cuda=None), driver_signs=signs
        )

    def _python(self) -> Interpreter:
        choice = self.request.python
        if self.request.interpreter:
            return self.request.interpreter
        if self.live:
            return self.live.python(choice)
        if on_path := next(self.system.programs("python", "python3"), None):
            choice = choice or Choice(on_path, "first on PATH", "path")
        if choice is None:
            raise ProbeError("there is no Python on PATH")
        return read_interpreter(self.system, choice)

    @cached_property
    def _programs_from(self) -> str | None:
        """An active conda environment may have only programs, and then the Python is another's."""
        active = None if self.request.python else self.system.variables.get("CONDA_PREFIX")
        has_python = any(self.system.tree.exists(f"{active}/{name}") for name in ("bin/python", "python.exe"))
        return active if active and not has_python else None

    def _inventory(self) -> Inventory:
        tree, found = self.system.tree, self.interpreter
        path, prefix = (found.path, found.python.prefix) if found else ((), "")
        work = partial(find_packages, tree, path, self._programs_from or prefix)
        return Inventory(tree, self.start("packages", work).result(()), path)

    def _probe_toolchain(self, system: System) -> Toolchain:
        return probe_toolchain(system, self.live.version_texts if self.live else None)

    def _toolchain(self) -> Toolchain | None:
        prefix = self.interpreter.python.prefix if self.interpreter else None
        others = self.start("other toolkits", partial(other_toolkits, self.system, self.inventory, prefix))
        toolchain = self._toolkit.optional()
        return toolchain and toolchain._replace(others=others.result(()))

    def _hardware(self) -> Hardware:
        found = self.live.hardware.result() if self.live and self.live.hardware else None
        return self.request.assumed.hardware(found) if self.request.assumed else found or Hardware()

    def _projects(self, gpus: Sequence[Device]) -> Iterator[Project]:
        system, inventory = self.system, self.inventory
        version = self.interpreter.python.version if self.interpreter else ""
        started = [
            (
                self.start(profile.name, partial(probe_project, system, profile, inventory, version)),
                self.start(f"{profile.name} caches", partial(probe_caches, system, profile, inventory)),
                self.start(f"{profile.name} targets", partial(probe_target_list, system, profile, gpus)),
            )
            for profile in self.profiles
            if profile.is_project
        ]
        for basics, caches, targets in started:
            if project := basics.optional():
                yield project._replace(caches=caches.result(()), target_list=targets.optional())

    @cached_property
    def loader_help(self) -> str:
        return self.live.loader_help(self.files) if self.live else ""

    def _env(self, system: System, *, torch_first: bool = False) -> SimulatedEnvironment | None:
        if self.live and sys.platform not in ("linux", "win32"):
            self.left_out.append("which libraries load, which is modelled for Linux and Windows only")
            return None
        if not self.request.links:
            self.left_out.append("which libraries load, as this machine has another processor")
            return None
        program = (self.interpreter and self.interpreter.python.executable) or self.request.program
        program = program or ("/bin/sh" if self.interpreter else None)
        files = self.files if system.tree is self.system.tree else SharedObjects(system.tree)

        def start() -> SimulatedEnvironment:
            started = Simulation(system, program or "", files, self.loader_help)
            return SimulatedEnvironment(
                started, self.inventory, self.torch, self.profiles, torch_first=torch_first
            )

        return self.start("libraries", start).optional() if program else None

    def _linked(self, env: SimulatedEnvironment | None) -> Linked | None:
        version = self.interpreter and self.interpreter.python.version
        if env is None:
            return None
        work = partial(link_everything, env, version, self.request.programs)
        return self.start("imports", work, self.runner.seconds * _SLOW_PROBE_FACTOR).optional()

    def _used(self, env: SimulatedEnvironment | None, report: EnvReport) -> Used:
        if env is None:
            return Used()
        work = partial(use_everything, env, self._prefixes(report), report.observation)
        return self.start("libraries", work).result(Used())

    def _prefixes(self, report: EnvReport) -> list[str]:
        return [(report.python or Python()).prefix, *(report.toolchain or Toolchain()).homes]

    def _with_simulated(
        self, report: EnvReport, system: System, linked: Linked | None, used: Used
    ) -> EnvReport:
        libraries, failures, assumed = used.libraries, used.failures, self.request.assumed
        if assumed:
            libraries, failures = with_assumed_driver(
                libraries, failures, assumed, on_windows=system.tree.is_windows
            )
        report = report._replace(
            driver=driver_with_library(self._hardware().driver, libraries, report.host, bool(assumed)),
            libraries=libraries,
            linked=linked and linked.rows,
            clashes=linked.clashes if linked else (),
            failures=all_failures(linked.rows if linked else (), failures),
            link_failures=tuple(map(LinkFailure.of, failures)),
            gpu_uses=used.gpu_uses,
            variables=relevant_variables(system.variables, self.known.all),
        )
        if not (report.gpus and any(profile.compiles for profile in self.profiles)):
            return report
        from cuspect.env.probes.compile_needs import probe_compiles

        work = partial(probe_compiles, system, self.inventory, self.profiles, report)
        return report._replace(compiles=self.start("run-time compiles", work).result(()))

    def _observation(self, linked: Sequence[LinkedPackage]) -> tuple[Observation | None, dict[str, set[str]]]:
        """With the files that each import mapped."""
        seconds = self.request.load_seconds
        if not (seconds and self.interpreter and self.live):
            return self.request.observation, {}
        python = self.interpreter.python
        if self.interpreter.picked_by == "directory":
            prefix = shell_of(EnvReport(host=self._host.optional())).quote(python.prefix)
            raise UsageError(
                f"--load would run {python.executable}, which was neither named nor activated; "
                f"if you trust it, add --python {prefix}"
            )
        from cuspect.env.probes.live.trial_imports import observe_imports

        profiles, has_gpu = self._by_package(self.known.trusted), bool(self._hardware().gpus)
        untrusted = self._by_package(self.profiles).keys() - profiles.keys()
        packages = [package for package in linked if package.name not in untrusted]
        work = partial(
            observe_imports,
            self.live.programs,
            python.executable,
            packages,
            profiles,
            has_gpu,
            seconds,
            self._behind,
        )
        answer = self.start("--load", work, seconds * (len(packages) + 2) + self.runner.seconds).optional()
        return answer or (None, {})

    def _behind(self, process: SeenProcess, error: str) -> LoadFailure | None:
        named = (one.failure for one in self._replayed(process).refusals(error) if one.is_named)
        return next(named, None)

    def _replayed(self, process: SeenProcess, changes: Sequence[Change] = ()) -> "Replay":
        from cuspect.env.simulate.replay import Replay

        system = self.system._replace(variables=process.variables, directory=process.directory)
        system = changed_system(system, changes)
        files = self.files if system.tree is self.system.tree else SharedObjects(system.tree)
        # The program may be gone, as after `go run`.
        program = process.program if files.usable(process.program) else "/bin/sh"
        simulation, torch = Simulation(system, program, files, self.loader_help), self.torch
        if torch and ImportFirst(AFTER_TORCH) in changes:
            simulation = SimulatedEnvironment(simulation, self.inventory, torch).after_torch
        if torch and any((one.path or "").startswith(f"{torch.path}/") for one in process.loads):
            simulation.torch = torch
        return Replay(simulation, self.inventory, process, is_changed=bool(changes))

    def _by_package(self, profiles: Iterable[Profile]) -> dict[str, Profile]:
        installed = ((installed_package(profile, self.inventory), profile) for profile in profiles)
        return {package.name: profile for package, profile in installed if package}

    def _device_code(self, report: EnvReport, linked: Linked | None, used: Used) -> tuple[DeviceCodeGap, ...]:
        if not all(map(find_spec, ("zstandard", "lz4"))):
            self.left_out.append("whether device code runs on the GPUs, which needs the full install")
            return ()
        if not (known_hardware(report)[0] and self.request.reads_device_code):
            return ()
        from cuspect.env.probes.device_code import device_code_gaps

        files, known = linked.files if linked else {}, self.request.device_code
        work = partial(device_code_gaps, report, self.inventory, used.imported, files, self.profiles, known)
        return tuple(self.start("device code", work, self.runner.seconds * _SLOW_PROBE_FACTOR).result([]))

    def _with_packages(self, report: EnvReport) -> EnvReport:
        patterns = [
            pattern
            for p in self.profiles
            for pattern in (*p.packages, *p.related, *p.companions, *p.pinned_by, *p.paired_with)
        ]
        involved = [library.package for library in report.libraries]
        involved += (name for failure in report.failures for name in (failure.package, failure.supplier))
        involved += (name for use in report.gpu_uses for name in (use.package, *use.covers))
        involved += (name for one in report.linked or () for name in (one.name, one.unmet and one.unmet.on))
        involved += (pin.on for one in report.linked or () for pin in one.unmet_bounds)
        involved += (gap.package for gap in report.device_code_gaps)
        tree, shown = self.system.tree, self.inventory.relevant(patterns, involved)
        seconds, used = self.runner.seconds * _SLOW_PROBE_FACTOR, filter(self.inventory.is_current, shown)
        packages = self.inventory.packages(shown)
        overwrites = self.start("shared files", lambda: find_overwrites(tree, shown), seconds).result(())
        missing = self.start("recorded files", lambda: tuple(find_missing_files(tree, used))).result(())
        return report._replace(packages=packages, overwrites=overwrites, missing_files=missing)

    def _unread(self) -> tuple[Unread, ...]:
        """Also notes what was passed over. This comes last, when all has been read that could be."""
        if (interpreter := self.interpreter) is None:
            return ()
        tree, path = self.system.tree, interpreter.path
        hooks = self.start("start-up code", lambda: list(unfollowed_code(tree, path))).result([])
        unread, strays = unread_in(self.system, interpreter, self.inventory)
        self.left_out += interpreter.passed_over
        self.left_out += (f"what {hook} adds to the import path, as it was not run" for hook in hooks)
        self.left_out += (f"{stray}, which cannot be read" for stray in strays)
        return unread
