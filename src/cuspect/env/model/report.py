"""The snapshot of an environment: plain data, from which every diagnosis and format is made.

Users keep these as JSON, so a field that is added needs a default, and none may be renamed.
"""

import posixpath
from typing import Literal, NamedTuple

from cuspect.core.findings import Finding, Subject
from cuspect.env.model.compile_needs import Compile
from cuspect.env.model.container_image import ContainerImage
from cuspect.env.model.driver_signs import DriverSigns
from cuspect.env.model.gpu_use import GpuUse
from cuspect.env.model.loading import ImportTrial, LinkedPackage, LoadFailure, Moment, RowKind, Searched
from cuspect.env.model.watched import Run
from cuspect.loader.outcomes import Rule
from cuspect.nvidia.libraries import dll_name
from cuspect.packages.model import MissingFiles, Overwrite, Package, Pin, Torch

Answer = Literal["yes", "no", "unknown"]
GpuOrder = Literal["cuda", "nvidia-smi", "kernel"]
DriverKind = Literal["native", "stub", "compat", "wsl"]
PythonKind = Literal["venv", "uv", "conda", "system"]
ShellName = Literal["sh", "powershell", "cmd"]
AssumedPart = Literal["gpus", "driver"]
HomeSource = Literal["CUDA_HOME", "CUDA_PATH", "PATH", "default"]


class Device(NamedTuple):
    number: int = 0
    name: str = ""
    capability: str | None = None
    multiprocessors: int | None = None
    memory_mib: int | None = None


class DriverState(NamedTuple):
    """`version` and `cuda` describe the library that programs get. `init_error` is what cuInit returned."""

    version: str | None = None
    cuda: str | None = None
    kernel_module: str | None = None
    init_error: int | None = None


class Copy(NamedTuple):
    """A copy of a library that does not win. It can be `mapped` all the same, if opened by its path."""

    path: str
    version: str | None = None
    package: str | None = None
    mapped: bool = False
    driver_kind: DriverKind | None = None


class Library(NamedTuple):
    """`path` is the copy that wins, with links resolved, or None where the loader would find none.

    `rule` is the step of the loader's search that finds it, which `why` puts in words. `found_in` is the
    directory as the loader searched it. `predicted` is set where an observed process holds another copy
    than the predicted one. An `assumed` library comes with an assumed driver, and has no path.
    `searched` are the places tried in vain before it, when the file `asked_by` wants it.
    """

    soname: str
    path: str | None = None
    why: str = ""
    version: str | None = None
    package: str | None = None
    others: tuple[Copy, ...] = ()
    loaded: Moment = "never"
    found_in: str | None = None
    driver_kind: DriverKind | None = None
    predicted: str | None = None
    rule: Rule | None = None
    assumed: bool = False
    asked_by: str | None = None
    searched: tuple[Searched, ...] = ()

    @property
    def described(self) -> str:
        return f"{self.soname} {self.version or 'of unknown version'} at {self.path} ({self.why})"

    @property
    def copies(self) -> tuple[Copy, ...]:
        """The winner first."""
        mapped = self.loaded != "never"
        winner = [Copy(self.path, self.version, self.package, mapped, self.driver_kind)] if self.path else []
        return (*winner, *self.others)


class LinkFailure(NamedTuple):
    """One of a report's `failures` at which a CUDA library is at fault, in the fields of release 0.1.0."""

    kind: Literal["not-found", "not-a-library", "symbols"]
    soname: str
    needed_by: str
    package: str | None = None
    path: str | None = None
    why: str = ""
    found_in: str | None = None
    symbols: tuple[str, ...] = ()
    good_copy: str | None = None
    owner: str | None = None
    loaded: Moment = "import"
    rule: Rule | None = None

    @classmethod
    def of(cls, one: LoadFailure) -> "LinkFailure":
        kind: Literal["not-found", "not-a-library", "symbols"]
        kind = "not-found" if not one.path else "not-a-library" if one.cause == "damaged" else "symbols"
        symbols = tuple(filter(None, [one.symbol or one.wanted])) if kind == "symbols" else ()
        asker = one.needed_by or one.binary
        return cls(
            kind, one.library or "", asker, one.package, one.path, one.why, one.found_in, symbols,
            one.good_copy,
            one.supplier if one.path else None, one.moment, one.rule,
        )  # fmt: skip


class Python(NamedTuple):
    """`chosen` says why it was examined. `nearby` are other environments that the user may have meant.

    `project` is the file from which uv, Poetry, PDM or pixi makes the environment.
    """

    executable: str = ""
    version: str = ""
    prefix: str = ""
    kind: PythonKind = "system"
    chosen: str = ""
    package_count: int | None = None
    project: str | None = None
    nearby: tuple[str, ...] = ()
    programs_from: str | None = None  # the active conda environment, if that has no Python
    has_setuptools: bool = True


class Host(NamedTuple):
    os: str = ""
    kernel: str = ""
    machine: str = ""
    libc: str = ""
    container: str | None = None
    wsl: bool = False
    shm_mib: int | None = None  # the size of /dev/shm
    shell: ShellName = "sh"  # the one that fixes are spelled for


class Tool(NamedTuple):
    name: str
    path: str
    version: str | None = None

    @property
    def home(self) -> str | None:
        """Its toolkit. A compiler cache has its links in a directory that is no `bin`."""
        home, folder = posixpath.split(posixpath.dirname(self.path))
        return home if folder.lower() == "bin" else None


class UnlinkableRuntime(NamedTuple):
    """`-lcudart` finds nothing. `dead_link` leads nowhere, and `copy` is the runtime under its full name."""

    dead_link: str | None = None
    copy: str | None = None


class Toolchain(NamedTuple):
    """`home` is the toolkit that torch's and FlashInfer's builds pick, and `home_from` the reason.

    `strict_functions` are those that its headers declare in a way that a new glibc contradicts, or None
    if they were not read. `others` are the nvcc and ptxas of the toolkits that are installed.
    `lacks` are the programs of a whole toolkit that are neither in `home` nor on PATH.
    """

    home: str | None = None
    home_from: HomeSource | None = None
    home_exists: bool = False
    home_nvcc: Tool | None = None
    headers: str | None = None
    path_nvcc: Tool | None = None
    host_compiler: Tool | None = None
    compilers: tuple[Tool, ...] = ()
    strict_functions: tuple[str, ...] | None = None
    others: tuple[Tool, ...] = ()
    lacks: tuple[str, ...] = ()
    cudart: UnlinkableRuntime | None = None

    @property
    def path_home(self) -> str | None:
        """The toolkit of the nvcc on PATH."""
        return self.path_nvcc.home if self.path_nvcc else None

    @property
    def homes(self) -> list[str]:
        return [home for home in (self.home, self.path_home) if home]


class Companion(NamedTuple):
    name: str
    version: str | None


class Cache(NamedTuple):
    label: str
    path: str
    files: int
    bytes: int


class TargetList(NamedTuple):
    """What a project's builds are for. Without a `value`, that is this machine's GPUs."""

    variable: str
    value: str | None = None
    targets: tuple[str, ...] = ()
    problem: str | None = None


class Project(NamedTuple):
    """An installed project that has a profile. `check_disabled_by` is a variable that is set."""

    name: str
    package: str
    version: str
    path: str | None = None
    commit: str | None = None
    needs_cuda_torch: bool = False
    companions: tuple[Companion, ...] = ()
    check_disabled_by: str | None = None
    caches: tuple[Cache, ...] = ()
    pins: tuple[Pin, ...] = ()
    target_list: TargetList | None = None


class DeviceCodeGap(NamedTuple):
    """A binary whose device code cannot run here. Without an `essential` one, its package cannot use the GPU.

    The cause is the driver if `needs_driver` is set, otherwise the `gpu`, and with neither it is damage.
    `came_along` is set if its package was installed only for the sake of another.
    """

    path: str
    package: str | None
    essential: bool
    problem: str
    gpu: str | None = None
    capability: str | None = None
    needs_driver: int | None = None
    toolkit: str | None = None
    is_nvidia: bool = False
    came_along: bool = False


class Observation(NamedTuple):
    """What a real process had mapped. `replaced` files were deleted or overwritten since."""

    source: Literal["load", "pid", "run"]
    mapped: tuple[str, ...] = ()
    replaced: tuple[str, ...] = ()
    modules: tuple[str, ...] = ()
    errors: tuple[str, ...] = ()
    trials: tuple[ImportTrial, ...] = ()


class ProbeFailure(NamedTuple):
    probe: str
    reason: str
    timed_out: bool = False


class Readiness(NamedTuple):
    """Whether a package imports and uses the GPU. `reason` says why not, or why that is unknown.

    One that is `limited` uses the GPU only in part or on a condition, so its `gpu` is neither yes nor no.
    `subject` is that of the finding which gives the cause.
    """

    package: str
    version: str = ""
    imports: Answer = "unknown"
    gpu: Answer = "unknown"
    reason: str = ""
    limited: bool = False
    kind: RowKind = "package"
    subject: Subject | None = None


class Unread(NamedTuple):
    path: str
    reason: str


class EnvReport(NamedTuple):
    """`hidden_gpus` counts those that CUDA_VISIBLE_DEVICES hides. `pasted` reports hold only a part."""

    findings: tuple[Finding, ...] = ()
    cuspect: str = ""
    gpus: tuple[Device, ...] = ()
    gpu_order: GpuOrder | None = None
    hidden_gpus: int = 0
    driver: DriverState | None = None
    topology: str | None = None
    libraries: tuple[Library, ...] = ()
    link_failures: tuple[LinkFailure, ...] = ()
    python: Python | None = None
    host: Host | None = None
    toolchain: Toolchain | None = None
    torch: Torch | None = None
    projects: tuple[Project, ...] = ()
    packages: tuple[Package, ...] = ()
    overwrites: tuple[Overwrite, ...] = ()
    missing_files: tuple[MissingFiles, ...] = ()
    device_code_gaps: tuple[DeviceCodeGap, ...] = ()
    variables: dict[str, str] = {}  # noqa: RUF012
    observation: Observation | None = None
    probe_failures: tuple[ProbeFailure, ...] = ()
    left_out: tuple[str, ...] = ()
    pasted: bool = False
    linked: tuple[LinkedPackage, ...] | None = None
    readiness: tuple[Readiness, ...] = ()
    assumed: tuple[AssumedPart, ...] = ()
    driver_signs: DriverSigns | None = None
    compiles: tuple[Compile, ...] = ()
    gpu_uses: tuple[GpuUse, ...] = ()
    image: ContainerImage | None = None
    partial: bool = False  # pasted, and cut short or shortened
    unread: tuple[Unread, ...] = ()
    failures: tuple[LoadFailure, ...] = ()
    short: bool = False  # pasted from a terminal, without libraries, variables and most packages
    lock_file: str | None = None  # The packages are those that it would install.
    run: Run | None = None
    clashes: tuple[LoadFailure, ...] = ()  # Each would stop its package if its supplier were loaded too.

    @property
    def is_windows(self) -> bool:
        return self.host is not None and self.host.shell != "sh"

    @property
    def search_variable(self) -> str:
        return "PATH" if self.is_windows else "LD_LIBRARY_PATH"

    @property
    def torch_cuda(self) -> str | None:
        """The CUDA release of torch, if there is one that is built for CUDA."""
        return self.torch.cuda if self.torch else None

    @property
    def in_container(self) -> bool:
        return bool(self.host and self.host.container)

    @property
    def python_version(self) -> str:
        return self.python.version if self.python else ""

    def copies(self, soname: str) -> tuple[Copy, ...]:
        library = self.library(soname)
        return library.copies if library else ()

    def library(self, soname: str) -> Library | None:
        """One of NVIDIA's also answers to its name on Linux."""
        soname = dll_name(soname) if self.is_windows else soname
        return next((library for library in self.libraries if library.soname == soname), None)

    def row(self, name: str | None) -> LinkedPackage | None:
        return next((one for one in self.linked or () if one.name == name), None)

    def was_imported(self, name: str) -> bool:
        """Whether --load saw the import work."""
        trials = self.observation.trials if self.observation else ()
        return any(trial.package == name and not trial.error for trial in trials)

    def package(self, name: str | None) -> Package | None:
        return next((package for package in self.packages if package.name == name), None)
