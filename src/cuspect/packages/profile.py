"""What cuspect knows of a project: a small TOML file, shipped here or supplied by the project."""

import re
import sys
from collections.abc import Iterator
from fnmatch import fnmatchcase
from typing import NamedTuple

from cuspect.core.errors import InputError
from cuspect.core.files import StrPath, read_text
from cuspect.core.json_codec import from_plain
from cuspect.nvidia.libraries import family_of
from cuspect.packages.model import Need, Output
from cuspect.packages.releases import canonical

if sys.version_info >= (3, 11):
    import tomllib
else:
    import tomli as tomllib


class CacheRule(NamedTuple):
    label: str
    directories: tuple[str, ...]
    suffixes: tuple[str, ...] = ("",)


class GpuRule(NamedTuple):
    """How a project reaches the GPU: the `[gpu]` table. Its files are globs from site-packages."""

    through_torch: bool = False
    through_imports: bool = False
    binaries: tuple[str, ...] = ()
    by_cuda: str | None = None
    cuda_variable: str | None = None
    takes_any_minor_if: str | None = None
    cpu_build: str = "a CPU build"
    loaded_by: str | None = None
    facts: str | None = None
    cuda_packages: tuple[str, ...] = ()
    cpu_packages: tuple[str, ...] = ()
    other_backends: tuple[str, ...] = ()
    opens: tuple[str, ...] = ()
    opens_for_features: tuple[str, ...] = ()
    opens_in: str | None = None
    names_them: bool = False
    bare_names: bool = False
    also_looks_in: tuple[str, ...] = ()
    searches_wheels: bool = False
    preloads: str | None = None
    preload_call: str | None = None
    loaders: tuple[str, ...] = ()
    imports_torch: str | None = None
    refuses_older: tuple[str, ...] = ()
    extras: tuple[str, ...] = ()
    disabled_by: dict[str, str] = {}  # noqa: RUF012
    runs_on_cpu: bool = False
    falls_back: bool = False
    usually_on_cpu: bool = False
    covers: tuple[str, ...] = ()


class Build(NamedTuple):
    """A name under which GPU builds are published. The index tells which releases there are."""

    install: str
    cuda: tuple[int, ...] = ()
    since: str | None = None
    until: str | None = None
    extras: str | None = None
    index_url: str | None = None
    links: str | None = None
    also_replaces: tuple[str, ...] = ()

    @property
    def name(self) -> str:
        """Without the release. It may hold `{major}`."""
        return re.split("[=<>]", self.install)[0]


class SourceBuild(NamedTuple):
    """How to compile the project. The first of a profile's `[[sources]]` that fits is used."""

    since: str | None = None
    repository: str | None = None
    variables: dict[str, str] = {}  # noqa: RUF012
    options: tuple[str, ...] = ()


class Extension(NamedTuple):
    """What linking cannot show of a package that extends torch: the `[extension]` table."""

    has_cuda_code: bool = True
    compiled_module: str | None = None
    checks_cuda_in: str | None = None
    compares_minor_until: str | None = None
    needs_own_build_in: str | None = None
    lists_torches_in: str | None = None


class NeedRule(NamedTuple):
    """docs/profiles.md describes each key. For each GPU, the first rule of a need that applies is used."""

    need: Need
    places: tuple[str, ...] = ()
    when: tuple[str, ...] = ()
    before: str | None = None
    from_capability: str | None = None
    spared_by: tuple[str, ...] = ()
    output: Output = "exact"


class CompileRules(NamedTuple):
    """The table `compiles` of a profile."""

    needs: tuple[NeedRule, ...] = ()
    feature: str | None = None
    optional_for: tuple[str, ...] = ()
    needed_by: tuple[str, ...] = ()
    only_for: tuple[str, ...] = ()
    prebuilt_by: tuple[str, ...] = ()
    oldest_capability: str | None = None
    capabilities_since: dict[str, str] = {}  # noqa: RUF012
    cuda_since: dict[str, str] = {}  # noqa: RUF012


class Profile(NamedTuple):
    """docs/profiles.md describes each key."""

    name: str
    packages: tuple[str, ...]
    module: str | None = None
    commit: str | None = None
    related: tuple[str, ...] = ()
    companions: tuple[str, ...] = ()
    companion_check_variable: str | None = None
    pinned_by: tuple[str, ...] = ()
    paired_with: tuple[str, ...] = ()
    variable_prefixes: tuple[str, ...] = ()
    target_variable: str | None = None
    target_dialect: str = "torch"
    needs_cuda_torch: bool = False
    loads: tuple[str, ...] = ()
    opens: dict[str, tuple[str, ...]] = {}  # noqa: RUF012
    opened_by: str | None = None
    exercise: str | None = None
    caches: tuple[CacheRule, ...] = ()
    gpu: GpuRule | None = None
    compiles: CompileRules | None = None
    optional_modules: tuple[str, ...] = ()
    optional_packages: tuple[str, ...] = ()
    libraries: tuple[str, ...] = ()
    extension: Extension | None = None
    builds: tuple[Build, ...] = ()
    sources: tuple[SourceBuild, ...] = ()
    conda: tuple[str, ...] = ()
    no_builds: str | None = None

    @property
    def is_project(self) -> bool:
        """A bare extension gets no section of the report, and is judged by the general rules."""
        return self.extension is None or self.module is not None

    def speaks_for(self, package: str) -> bool:
        others = (*self.gpu.cuda_packages, *self.gpu.cpu_packages) if self.gpu else ()
        return any(fnmatchcase(package, pattern) for pattern in (*self.packages, *others))


class ProfileFile(NamedTuple):
    """A profile that came with the current directory, and the directory that it may not leave."""

    path: str
    inside: str


def parse_profile(text: str, place: str, *, on_windows: bool = False) -> Profile:
    """On Windows, the keys of the table `windows` take the place of those above it."""
    try:
        keys = tomllib.loads(text)
    except (tomllib.TOMLDecodeError, RecursionError) as error:
        raise InputError(f"{place} is not valid TOML: {error}") from error
    if not isinstance(changes := keys.pop("windows", {}), dict):
        raise InputError(f"{place}: windows must be a table")
    for key, value in changes.items() if on_windows else ():
        are_tables = isinstance(value, dict) and isinstance(keys.get(key), dict)
        keys[key] = keys[key] | value if are_tables else value
    profile = from_plain(Profile, keys, f"{place}: profile", strict=True)
    if not re.fullmatch(r"\w+(\.\w+)*", profile.module or "absent"):
        raise InputError(f"{place}: '{profile.module}' is not the name of a module")
    gpu = profile.gpu or GpuRule()
    if wrong := next((one for one in (*gpu.opens, *gpu.refuses_older) if not _is_stem(one)), None):
        raise InputError(f"{place}: '{wrong}' is not a CUDA library; write it as in 'cublas' or 'nccl?'")
    if not re.fullmatch(r"\w+(\.\w+)+\(\)", gpu.preload_call or "is.absent()"):
        raise InputError(f"{place}: preload-call must have the form 'module.function()'")
    if wrong := next(_bad_templates(profile), None):
        raise InputError(f"{place}: '{wrong}' has braces that stand for nothing known here")
    lists = ("packages", "related", "companions", "pinned_by", "paired_with", "optional_packages")
    return profile._replace(**{key: tuple(map(canonical, getattr(profile, key))) for key in lists})  # type: ignore[arg-type]


def _bad_templates(profile: Profile) -> Iterator[str]:
    templates = [(spec, "major") for spec in profile.conda]
    for build in profile.builds:
        templates.append((build.install, "major|version"))
        templates += ((text, "major|version|torch|tag") for text in (build.index_url, build.links) if text)
    return (text for text, names in templates if not re.fullmatch(rf"([^{{}}]|\{{({names})\}})*", text))


def _is_stem(entry: str) -> bool:
    return family_of(f"lib{entry.removesuffix('?')}.so") is not None


def load_profile(path: StrPath) -> Profile:
    return parse_profile(read_text(path), str(path), on_windows=sys.platform == "win32")
