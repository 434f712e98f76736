"""Links every GPU package of an environment, each in a process of its own, after its framework."""

import posixpath
from collections.abc import Collection, Iterator, Mapping, Sequence
from contextlib import suppress
from functools import partial

from cuspect.core.errors import InputError
from cuspect.env.model.gpu_use import AFTER_TORCH
from cuspect.env.model.loading import LinkedPackage, LoadFailure
from cuspect.env.simulate.binaries import (
    Binary,
    binaries_of,
    condas_cuda_users,
    cpu_build_doubt,
    entry_points,
    is_library_wheel,
    named_torch,
    read_binaries,
    unmet_pin,
)
from cuspect.env.simulate.binary_roles import (
    Attempt,
    has_only_plug_ins,
    strays,
    without_spare_backends,
    worst_failure,
)
from cuspect.env.simulate.environment import SimulatedEnvironment
from cuspect.env.simulate.numpy_abi import refused_numpy, with_numpy_failures
from cuspect.env.simulate.package_loader import PackageLoader
from cuspect.env.simulate.package_needs import (
    absent_requirements,
    absent_torch,
    hides_newer_libstdcxx,
    required_names,
    unmet_supplier,
    with_absent_imports,
    with_needs,
)
from cuspect.env.simulate.platform_fit import is_extension_module, misfit, processor_name, python_series
from cuspect.env.simulate.torch_extensions import cuda_code, may_lack_its_extension, no_build_for, refusal
from cuspect.env.simulate.torch_failure import torch_failure
from cuspect.env.simulate.unmet_bounds import unmet_bounds
from cuspect.loader.files import calls_the_loader
from cuspect.loader.platforms import AnyProcess
from cuspect.nvidia.libraries import DRIVER_LIBRARIES, FAMILIES, TENSORRT, is_core_library, major_of
from cuspect.nvidia.wheels import named_major
from cuspect.packages.contents import (
    Contents,
    contents_of,
    installed_contents,
    is_named_a_module,
    module_name,
)
from cuspect.packages.model import Torch
from cuspect.packages.shipped import framework_of

_STEMS = b"(?:%s)" % "|".join(one.stem for one in FAMILIES if one.role == "core" or one is TENSORRT).encode()
_NAMES_A_CUDA_LIBRARY = {False: rb"(lib%s\.so)" % _STEMS, True: rb"(%s[\d_]*\.dll)" % _STEMS}
_NAMES_THE_DRIVER = {False: rb"(libcuda\.so)", True: rb"(nvcuda\.dll)"}


class PackageLinker:
    """`loaded` gets the files that each package maps."""

    def __init__(self, env: SimulatedEnvironment, python_version: str) -> None:
        self._env, self._version, inventory = env, python_version, env.inventory
        self._inventory, self._torch, self._files = inventory, env.torch, env.files
        self._series = python_series(python_version, " ".join(inventory.path))
        self._machine = processor_name(env.started.search.program.file.machine)
        self._profiled = {main.name for profile, main in env.profiles if profile.is_project}
        patterns = (pattern for one, _ in env.profiles if one.gpu for pattern in one.gpu.covers)
        self._covered = {found.name for found in inventory.named_like_any(patterns)}
        self.loaded: dict[str, list[str]] = {}
        self.installed = installed_contents(inventory)

    def link_all(self, only: Collection[str] | None = None) -> tuple[LinkedPackage, ...]:
        chosen = {name: one for name, one in sorted(self.installed.items()) if only is None or name in only}
        others = {name: one for name, one in chosen.items() if name != "torch"}
        with_binaries = (one for one in others.values() if one.binaries and not is_library_wheel(one))
        found = read_binaries(with_binaries, condas_cuda_users(self._inventory))
        torch = [self._link_torch(self._torch)] if self._torch and "torch" in chosen else []
        rows = (self._row(contents, found.get(name, [])) for name, contents in others.items())
        linked = list(map(self._with_bounds, (*torch, *filter(None, rows))))
        return with_needs([*linked, *self._stopped_by_libstdcxx(linked, found)], self.installed)

    def _with_bounds(self, row: LinkedPackage) -> LinkedPackage:
        if row.failure and row.failure.role == "main":
            return row
        return row._replace(unmet_bounds=tuple(unmet_bounds(self.installed[row.name], self._version)))

    def _stopped_by_libstdcxx(
        self, linked: Sequence[LinkedPackage], found: Mapping[str, Sequence[Binary]]
    ) -> Iterator[LinkedPackage]:
        """An old copy that wins can stop any package, so then all that the GPU packages require is linked."""
        if not (linked and hides_newer_libstdcxx(self._env.started)):
            return
        for name in required_names(
            [one.name for one in linked], self.installed, python_version=self._version
        ):
            row = self._link_after(None, self.installed[name], found.get(name, ()))
            del self.loaded[name]
            if row.failure and (row.failure.cause, row.failure.role) == ("libstdc++", "main"):
                yield row

    def _row(self, contents: Contents, binaries: Sequence[Binary]) -> LinkedPackage | None:
        """None for a package that has nothing to do with a GPU."""
        name, doubt = contents.name, contents.distribution.doubt
        if (refused := refused_numpy(contents, self._release_of("numpy"))) and (
            pin := self._unmet_pin(contents, "numpy")
        ):
            return LinkedPackage(name, contents.distribution.version, contents.modules, None, refused, pin)
        is_for_gpu = self._is_for_gpu(contents, binaries)
        is_damaged = self._is_damaged_extension(contents, binaries)
        hides = None if is_for_gpu else self._hidden_cuda_build(name)
        is_known = any(profile.speaks_for(name) for profile, _ in self._env.profiles)
        # With a static runtime and no kernels, nothing in its binaries tells that it is for the GPU.
        only_named = bool(binaries and named_major(name)) and not (is_for_gpu or is_known)
        if not doubt and (is_for_gpu or is_damaged or hides or only_named or name in self._profiled):
            linked = self._link(contents, binaries)
            linked = linked._replace(cuda_code="none") if only_named else linked
            return with_absent_imports(linked._replace(hides=hides), contents)
        if not (doubt or is_known):
            doubt = cpu_build_doubt(contents, self._files)
        if doubt and name not in self._covered:
            return LinkedPackage(name, contents.distribution.version, contents.modules, doubt=doubt)
        return None

    def _is_for_gpu(self, contents: Contents, binaries: Sequence[Binary]) -> bool:
        if any(one.uses_cuda or one.framework for one in binaries):
            return True
        return bool(self._torch and may_lack_its_extension(contents, self._env.extension(contents.name)))

    def _is_damaged_extension(self, contents: Contents, binaries: Sequence[Binary]) -> bool:
        if all(map(self._is_readable, binaries)):
            return False
        return "torch" in contents.requirements or "torch" in contents.always_imported

    def _hidden_cuda_build(self, name: str) -> str | None:
        for found in self._inventory.hidden_by(name):
            binaries = read_binaries([contents_of(self._inventory, found)])[found.name]
            if any(one.uses_cuda for one in binaries) or self._inventory.is_built_for_cuda(found):
                return found.site
        return None

    def _is_readable(self, binary: Binary) -> bool:
        return bool(binary.needed) or self._files.usable(binary.path) is not None

    def _link_torch(self, torch: Torch) -> LinkedPackage:
        found = self.installed["torch"].distribution
        failure = torch_failure(self._env, torch, found, partial(self._misfit, series=self._series))
        hides = None if torch.cuda or torch.other_backend else self._hidden_cuda_build("torch")
        return LinkedPackage("torch", found.version, ("torch",), failure=failure, hides=hides)

    def link_one(self, name: str) -> LinkedPackage:
        """Of a package that is not installed yet, whose files are slow to read and are read once."""
        contents = self.installed[name]
        if name == "torch" and self._torch:
            return self._link_torch(self._torch)
        self._covered.add(name)
        linked = self._link(contents, binaries_of(contents, self._files))
        if linked.failure and linked.failure.role == "gpu":  # Others may hold device code, and load.
            linked = self._link(contents, read_binaries([contents])[name])
        # A requirement that is yet to be installed may bring torch along.
        if not (linked.failure or self._torch or absent_requirements(contents, self._version)):
            linked = linked._replace(failure=absent_torch(contents))
        return linked if linked.failure else linked._replace(pin=self._unmet_pin(contents, "torch"))

    def _unmet_pin(self, contents: Contents, name: str) -> str | None:
        return unmet_pin(contents, name, self._release_of(name), self._version)

    def _release_of(self, name: str) -> str | None:
        found = self._inventory.get(name)
        return self._torch.version if name == "torch" and self._torch else found and found.version

    def _link(self, contents: Contents, binaries: Sequence[Binary]) -> LinkedPackage:
        binaries = without_spare_backends(contents, binaries)
        framework = _framework(contents, binaries)
        if framework and has_only_plug_ins(contents, binaries):
            linked = self._link_by_itself(contents, [one for one in binaries if not one.framework])
            for_torch = [one for one in binaries if one.framework == "torch" and self._torch]
            failure = self._link_after("torch", contents, for_torch).failure if for_torch else None
            return linked._replace(failure=linked.failure or (failure and failure._replace(role="optional")))
        if not framework:
            return self._link_by_itself(contents, binaries)
        linked = self._link_after(framework, contents, binaries)
        if framework == "torch" and not linked.failure:
            return self._unless_built_for_others(linked, contents, binaries)
        return linked

    def _link_by_itself(self, contents: Contents, binaries: Sequence[Binary]) -> LinkedPackage:
        """Binaries that extend no framework may still count on the libraries that torch loads."""
        linked = self._link_after(None, contents, binaries)
        if not (linked.failure and self._torch):
            return linked
        # Projects that are built from source often import torch without saying that they require it.
        # A bare binary has no code that could, so whoever uses it does.
        if not contents.sources or self._imports_torch_in_time(contents, linked.failure):
            return self._link_after("torch", contents, binaries)
        if not (_builds_on_torch(contents) or self._only_serves_torch(contents.name)):
            return linked
        later = self._link_after("torch", contents, binaries)
        if not later.failure:
            return later._replace(only_after=AFTER_TORCH)
        # A library that torch brings may be the wrong copy, which says more than its absence without.
        return later if later.failure.path and later.failure.cause in ("symbol", "version") else linked

    def _imports_torch_in_time(self, contents: Contents, failure: LoadFailure) -> bool:
        """By itself or through another package, before it gets to the binary that fails without."""
        if "torch" not in contents.always_imported:
            return False
        users = map(self._inventory.get, self._inventory.requiring("torch"))
        through = {entry for one in users if one and one.name != contents.name for entry in one.entries}
        failing = module_name(contents.binaries.get(failure.binary, ""))
        return not {"torch", *through}.isdisjoint(contents.imports.before(contents.modules, [failing]))

    def _unless_built_for_others(
        self, linked: LinkedPackage, contents: Contents, binaries: Sequence[Binary]
    ) -> LinkedPackage:
        """With no build for this torch, nothing was linked. Some do without one, unless their pin says no."""
        extensions = [one for one in binaries if one.framework == "torch"]
        named = [one for one in extensions if named_torch(one)]
        # Beside builds for several series, one that is named for none is their common part or their default.
        names, has_several = {one.name for one in named}, len(set(map(named_torch, named))) > 1
        builds = [one for one in extensions if one.name in names or not has_several]
        failure = no_build_for(self._torch, builds) if self._torch and binaries[1:] else None
        if failure is None:
            return linked
        if self._unmet_pin(contents, "torch"):
            return self._with_failure(linked, contents, failure)
        return linked._replace(doubt=f"its builds are for other torches, up to {failure.offered}")

    def _only_serves_torch(self, name: str) -> bool:
        """Whoever requires it builds on torch, and so is used by programs that have imported that."""
        users = [self.installed[user] for user in self._inventory.requiring(name) if user in self.installed]
        return bool(users) and all(map(_builds_on_torch, users))

    def _link_after(
        self, framework: str | None, contents: Contents, binaries: Sequence[Binary]
    ) -> LinkedPackage:
        start = self._env.after_torch if framework == "torch" else self._env.alone
        loader, known = PackageLoader(start, contents, self.installed), self._env.extension(contents.name)
        attempts = self._attempts(loader, binaries)
        unused = {module_name(one.binary.inner) for one in strays(contents, attempts)}
        attempts = [one for one in attempts if module_name(one.binary.inner) not in unused]
        failure = loader.refusal or self._failure(contents, binaries, attempts)
        name, process = contents.name, loader.simulation.process
        self.loaded[name] = [one.path for one in process.libraries.values() if one not in start.arrivals]
        is_extension = bool(framework) if binaries else may_lack_its_extension(contents, known)
        is_unknown = not (framework or name in self._profiled or name in self._covered)
        row = LinkedPackage(
            name,
            contents.distribution.version,
            tuple(module for module in contents.modules if module not in unused),
            framework,
            opens_libraries=is_unknown and any(self._opens_libraries(one, process) for one in binaries),
            cuda_code=cuda_code(contents, binaries, self._files, known) if is_extension else "present",
        )
        row = _with_gpu_code(row, attempts, loader)
        if not failure:
            return row
        row = self._with_failure(row, contents, failure)
        return (
            row if row.pin else row._replace(unmet=unmet_supplier(contents, binaries, failure, self._version))
        )

    def _with_failure(self, row: LinkedPackage, contents: Contents, failure: LoadFailure) -> LinkedPackage:
        return row._replace(
            failure=failure,
            pin=self._unmet_pin(contents, failure.supplier) if failure.supplier else None,
            absent=absent_requirements(contents, self._version) if failure.cause == "library" else (),
        )

    def _attempts(self, loader: PackageLoader, binaries: Sequence[Binary]) -> list[Attempt]:
        attempts = [self._attempt(one, loader) for one in entry_points(binaries, self._torch)]

        def is_brought_in(failure: LoadFailure | None) -> bool:
            """By another binary, through its own RPATH."""
            return bool(
                failure and failure.cause == "library" and loader.simulation.loaded(failure.library or "")
            )

        return [self._attempt(one.binary, loader) if is_brought_in(one.failure) else one for one in attempts]

    def _attempt(self, binary: Binary, loader: PackageLoader) -> Attempt:
        file = self._files.usable(binary.path)
        is_extension = is_extension_module(binary.name, file)
        if binary.path in self._files.tree.unread:
            return Attempt(binary, is_extension, None)
        failure = self._misfit(binary.path, self._series if is_extension else "")
        if not failure and (outcome := loader.open(binary.path)).failures:
            failure = loader.simulation.explain(self._inventory, binary.path, outcome.failures, outcome.added)
        return Attempt(binary, is_extension, failure)

    def _misfit(self, path: str, series: str) -> LoadFailure | None:
        file, on_windows = self._files.usable(path), self._files.tree.is_windows
        return misfit(path, file, self._machine, series, on_windows=on_windows)

    def _failure(
        self, contents: Contents, binaries: Sequence[Binary], attempts: list[Attempt]
    ) -> LoadFailure | None:
        failure = worst_failure(
            contents, with_numpy_failures(attempts, self._files, self._release_of("numpy"))
        )
        if failure and (asker := posixpath.normpath(failure.needed_by or "")) in contents.binaries:
            failure = failure._replace(binary=asker, needed_by=None)
        known = self._env.extension(contents.name)
        if self._torch and known and not (failure and failure.role == "main"):
            return refusal(contents, binaries, self._torch, known) or failure
        return failure

    def _opens_libraries(self, binary: Binary, process: AnyProcess) -> bool:
        """A static CUDA runtime calls dlopen too, but only for the driver."""
        file = self._files.usable(binary.path) if ".libs/" not in binary.inner else None
        on_windows = self._files.tree.is_windows
        with suppress(InputError):
            if file and file in process.libraries and calls_the_loader(file):
                return bool(file.search_constants(_NAMES_A_CUDA_LIBRARY[on_windows])) or not (
                    file.search_constants(_NAMES_THE_DRIVER[on_windows])
                    or any(map(is_core_library, file.needed))
                )
        return False


def _with_gpu_code(row: LinkedPackage, attempts: Sequence[Attempt], loader: PackageLoader) -> LinkedPackage:
    """What the binaries that load tell of its CUDA code."""
    working, process = [one for one in attempts if not one.failure], loader.simulation.process
    majors = {major_of(name) for one in working or attempts for name in one.binary.needed} - {None}
    on_gpu = [one for one in working if one.binary.uses_cuda]
    modules = [one.binary for one in on_gpu if one.is_extension or is_named_a_module(one.binary.name)]
    # A framework's extensions are often opened by path, and only pose as modules.
    is_plain = len(on_gpu) == 1 and on_gpu[0].is_extension and not (row.framework or loader.has_helped)
    return row._replace(
        needs_driver=_all_lack_driver([one.binary for one in working], process),
        gpu_code_needs_driver=_all_lack_driver(modules, process),
        cuda=majors.pop() if len(majors) == 1 else None,
        gpu_module=module_name(on_gpu[0].binary.inner) if is_plain else None,
    )


def _builds_on_torch(contents: Contents) -> bool:
    return "torch" in contents.firm_requirements or "torch" in contents.always_imported


def _framework(contents: Contents, binaries: Sequence[Binary]) -> str | None:
    """The one that it extends."""
    framework = next(filter(None, (one.framework for one in binaries)), None)
    if framework and any(framework_of(one.name) == framework for one in binaries):
        return None
    return framework or ("torch" if "torch" in contents.firm_requirements else None)


def _all_lack_driver(binaries: Sequence[Binary], process: AnyProcess) -> bool:
    absent = DRIVER_LIBRARIES.keys() - process.names.keys()
    return bool(binaries) and all(absent.intersection(one.needed) for one in binaries)
