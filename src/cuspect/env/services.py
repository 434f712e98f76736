"""What other commands take from `env`: linking a package that is not installed, and the fix for a build."""

import posixpath
import re
from collections.abc import Sequence

from cuspect.arch.drivers import Driver
from cuspect.arch.gpus import Gpu
from cuspect.core.errors import InputError
from cuspect.core.findings import Finding, FixStep
from cuspect.env.collect import Examination, Request
from cuspect.env.diagnoses.gpu_code import other_build
from cuspect.env.diagnoses.loading import load_fault, preloading_fault
from cuspect.env.diagnoses.loading_words import describe
from cuspect.env.fixes.builds import with_builds
from cuspect.env.fixes.findings import findings_of
from cuspect.env.fixes.safety import made_safe
from cuspect.env.fixes.shells import Shell, shell_of
from cuspect.env.fixes.wording import as_text, worded
from cuspect.env.model.assumed import Assumption, assume
from cuspect.env.model.loading import ABSENCE_CAUSES, FailedSearch, LinkedPackage, LoadFailure
from cuspect.env.model.report import DeviceCodeGap, EnvReport, Host, Python
from cuspect.env.model.steps import Install
from cuspect.env.probes.device_code import gap_of
from cuspect.env.probes.host import probe_host
from cuspect.env.probes.live.interpreter import named_python
from cuspect.env.probes.live.probes import LiveProbes
from cuspect.env.probes.live.programs import Programs, this_system
from cuspect.env.probes.runner import ProbeRunner
from cuspect.env.probes.variables import relevant_variables
from cuspect.env.simulate.against_report import link_to_report
from cuspect.env.simulate.build_facts import has_device_code
from cuspect.env.simulate.environment import SimulatedEnvironment
from cuspect.env.simulate.package_linker import PackageLinker
from cuspect.env.simulate.platform_fit import python_series
from cuspect.env.simulate.process import Simulation
from cuspect.env.simulate.programs import start_programs
from cuspect.env.trial_install import Ground, Layer, Overlaid, libc_of
from cuspect.fs.overlay import OverlayTree
from cuspect.fs.system import System
from cuspect.fs.tree import Tree
from cuspect.loader.files import SharedObjects
from cuspect.nvidia.libraries import belongs_to_driver
from cuspect.packages.distributions import Distribution
from cuspect.packages.importable import is_site
from cuspect.packages.installed_torch import probe_torch
from cuspect.packages.inventory import Inventory
from cuspect.packages.model import Package, Torch
from cuspect.packages.shipped import shipped_profiles

__all__ = [
    "Environment",
    "Ground",
    "Layer",
    "Overlaid",
    "as_text",
    "build_fix",
    "describe",
    "gap_of",
    "import_finding",
    "install_steps",
    "link_to_report",
    "python_series",
    "start_program",
]


class Environment:
    """A Python environment, over whose site-packages a package can be laid. `report` is its snapshot."""

    def __init__(self, python: str) -> None:
        self.system, runner = this_system(), ProbeRunner()
        request = Request(named_python(self.system, python), reads_device_code=False)
        with Programs(self.system, runner) as programs:
            self._found = Examination(self.system, runner, request, LiveProbes(programs))
            report = self._found.snapshot()
        self._python, path = report.python or Python(python), self._found.inventory.path
        sites = list(filter(is_site, path))
        if not sites or report.linked is None:
            reasons = "; ".join(failure.reason for failure in report.probe_failures)
            raise InputError(
                f"cannot examine the packages of {self._python.executable}: {reasons or 'none found'}"
            )
        self.site = min(sites, key=lambda site: not site.startswith(f"{self._python.prefix}/"))
        self.series = python_series(self._python.version, " ".join(path))
        libc = libc_of(self.system, self._python.executable)
        self.report = (
            report._replace(host=report.host._replace(libc=libc)) if report.host and libc else report
        )

    def _start(self, system: System, files: SharedObjects) -> Simulation:
        return Simulation(system, self._python.executable, files, self._found.loader_help)

    def link(self, files: Tree, own: Distribution) -> LinkedPackage:
        """`files` hold the package as it would lie in site-packages, and `own` has paths in that tree."""
        installed, lower = self._found.inventory, self.system.tree
        replaced = (
            claim.path for one in installed.distributions if one.name == own.name for claim in one.claims
        )
        tree = OverlayTree(files, lower, self.site, set(map(lower.resolve, replaced)))
        claims = tuple(claim._replace(path=self.site + claim.path) for claim in own.claims)
        others = (one for one in installed.distributions if one.name != own.name)
        inventory = Inventory(
            tree, (own._replace(record=self.site + own.record, claims=claims), *others), installed.path
        )
        started = self._start(self.system._replace(tree=tree), SharedObjects(tree))
        env = SimulatedEnvironment(
            started,
            inventory,
            probe_torch(inventory, started.files),
            shipped_profiles(inventory.named_like, on_windows=tree.is_windows),
        )
        return PackageLinker(env, self._python.version).link_one(own.name)


def import_finding(report: EnvReport, package: LinkedPackage, failure: LoadFailure) -> tuple[Finding, str]:
    """With its cause in a few words."""
    own = failure._replace(package=package.name)
    fault = load_fault(report, own, linked=package)
    if report.is_windows:
        from cuspect.env.fixes.windows import for_windows

        # A report tells of no search, but what an import needs is never sought on PATH.
        own = own._replace(searches=own.searches or (FailedSearch(own.library or ""),))
        fault = for_windows(report._replace(failures=(own,), gpu_uses=()), fault)
    [finding] = findings_of(report, [fault], shipped_profiles(on_windows=report.is_windows))
    return finding, describe(report, package, failure).cause


def preloading_finding(report: EnvReport, package: str, statement: str) -> Finding:
    return findings_of(report, [preloading_fault(package, statement)], ())[0]


def start_program(path: str) -> tuple[list[str], Sequence[str], Finding | None]:
    """The libraries with device code that a program maps here, those not found, and why it cannot start."""
    system, name = this_system(), posixpath.basename(path)
    files, inventory = SharedObjects(system.tree), Inventory(system.tree, (), ())
    started = start_programs(Simulation(system, path, files), inventory, name, [path])
    row, mapped = started or (LinkedPackage(name, ""), ())
    report = EnvReport(variables=relevant_variables(system.variables, ()), linked=(row,))
    libraries = [
        one
        for one in mapped
        if has_device_code(system.tree, one) and not belongs_to_driver(posixpath.basename(one))
    ]
    if row.failure is None:
        return libraries, (), None
    absent = row.failure.absent if row.failure.cause in ABSENCE_CAUSES else ()
    return libraries, absent, import_finding(report, row, row.failure)[0]


def install_steps(report: EnvReport, requirement: str, index_url: str | None) -> tuple[FixStep, ...]:
    """With the environment's own installer, or in its project's file."""
    return worded(report, made_safe(report, (Install((requirement,), index_url=index_url),)))


def build_fix(
    gap: DeviceCodeGap,
    gpu: Gpu,
    driver: Driver | None,
    packages: Sequence[Package],
    python: Python | None,
    *,
    on_windows: bool,
) -> tuple[tuple[FixStep, ...], Shell]:
    """The other build to install, in an environment of which only these `packages` are known."""
    hardware = assume([gpu], driver) or Assumption()
    version = next((package.version for package in packages if package.name == "torch"), None)
    tag = re.search(r"\+cu(\d\d)(\d)", version or "")
    torch = Torch(version, cuda=f"{tag[1]}.{tag[2]}" if tag else gap.toolkit) if version else None
    report = EnvReport(
        gpus=hardware.gpus, driver=hardware.driver, packages=tuple(packages), python=python, torch=torch
    )
    if on_windows:
        system = this_system()
        report = report._replace(
            host=probe_host(system) if system.tree.is_windows else Host(shell="powershell")
        )
    fix = with_builds(report, shipped_profiles(on_windows=report.is_windows), other_build(report, gap))
    return worded(report, made_safe(report, fix)), shell_of(report)
