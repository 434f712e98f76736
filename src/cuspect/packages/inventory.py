"""Questions about the installed packages: which matter, who owns a file, and whose files are damaged."""

import fnmatch
import posixpath
import re
import sys
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from functools import cached_property, partial
from typing import TYPE_CHECKING

from cuspect.fs.tree import Tree
from cuspect.nvidia.libraries import family_of
from cuspect.packages.distributions import (
    TOP_SOURCE,
    Claim,
    Distribution,
    conda_holder,
    extra_of,
    required_name,
    source_claims,
)
from cuspect.packages.editables import origin_of
from cuspect.packages.importable import NOT_PACKAGES
from cuspect.packages.model import MissingFiles, Overwrite, Package
from cuspect.packages.profile import Profile
from cuspect.packages.published_torch import TORCH_NAMES
from cuspect.packages.releases import canonical
from cuspect.packages.shipped import shipped_values

if TYPE_CHECKING:
    from cuspect.packages.contents import Contents

_CHUNK = 1 << 20
_IN_A_NAMESPACE = re.compile(r"^\w+/\w+/__init__\.py$")
_BOUNDED = re.compile(r"[^;@]*[<>=]")
_BUILD_SUFFIX = re.compile(r"(-([cg]pu|cuda|cu(da)?\d+x?))+$")
_SOUNDS_RELEVANT = re.compile(r"nvidia-|(py)?torch|cuda|cupti|cudnn|tensorrt|.*-(cu|cuda)\d\d|(numpy|ninja)$")


class Inventory:
    def __init__(self, tree: Tree, distributions: Sequence[Distribution], path: Sequence[str]) -> None:
        self.tree = tree
        self.path = path
        self.distributions = distributions
        self.contents: dict[tuple[str, ...], Contents] = {}  # Each trial of a fix asks for them again.
        self._by_name = {
            found.name: found for found in reversed(distributions) if found.is_python and not found.hidden_by
        }
        self._claims: defaultdict[str, list[tuple[Distribution, Claim]]] = defaultdict(list)
        for distribution in distributions:
            for claim in distribution.claims:
                self._claims[posixpath.basename(claim.path)].append((distribution, claim))

    @property
    def count(self) -> int:
        return len(self._by_name)

    def get(self, name: str) -> Distribution | None:
        """The Python package of that name that an import would get."""
        return self._by_name.get(name)

    def is_used(self, found: Distribution) -> bool:
        """And not hidden by another copy, earlier on the import path."""
        return not found.is_python or self.get(found.name) is found

    def is_current(self, found: Distribution) -> bool:
        """Whether its record should hold. pip leaves conda's behind when it replaces a package."""
        imported = self.get(found.name)
        if found.is_python or not imported or imported.manager == "conda":
            return self.is_used(found)
        return not any(claim.path.startswith(f"{imported.site}/") for claim in found.claims)

    def named_like(self, pattern: str) -> list[Distribution]:
        if "*" not in pattern:
            return [self._by_name[pattern]] if pattern in self._by_name else []
        # Most patterns match nothing, and compiling one takes longer than this.
        likely = [name for name in self._by_name if max(pattern.split("*"), key=len) in name]
        return [self._by_name[name] for name in sorted(fnmatch.filter(likely, pattern) if likely else ())]

    def named_like_any(self, patterns: Iterable[str]) -> list[Distribution]:
        return [found for pattern in patterns for found in self.named_like(pattern)]

    def locate(self, module: str, distribution: Distribution | None = None) -> str | None:
        """A package's directory: on the import path, or where an editable install points."""
        top, *inner = module.split(".")
        homes = [posixpath.join(site, top) for site in self.path]
        homes += (home for name, home in (distribution.homes if distribution else ()) if name == top)
        directories = [path for home in homes if self.tree.is_dir(path := posixpath.join(home, *inner))]
        regular = [path for path in directories if self.tree.is_file(posixpath.join(path, "__init__.py"))]
        return next(iter(regular or directories), None)

    def files_like(self, pattern: str) -> Sequence[str]:
        """What a glob from site-packages matches in the package that Python imports."""
        patterns = _as_on_windows(pattern) if self.tree.is_windows else [pattern]
        return next(filter(None, map(self._glob, patterns)), [])

    def _glob(self, pattern: str) -> Sequence[str]:
        top, _, rest = pattern.partition("/")
        if rest and (home := self._homes.get(top)) and self.tree.is_file(f"{home}/__init__.py"):
            return self.tree.glob(home, rest)
        return next(filter(None, (self.tree.glob(site, pattern) for site in self.path)), [])

    @cached_property
    def _homes(self) -> dict[str, str]:
        return {module: home for found in self._by_name.values() for module, home in found.homes}

    def has_module(self, name: str) -> bool:
        is_built_in = name in sys.stdlib_module_names or name == "__main__"
        return is_built_in or name in self._homes or name in self._top_names

    @cached_property
    def _top_names(self) -> set[str]:
        return {name.partition(".")[0] for site in self.path for name in self.tree.list(site)}

    def hidden_by(self, name: str) -> list[Distribution]:
        return [found for found in self._hidden if found.hidden_by == name]

    @cached_property
    def _hidden(self) -> list[Distribution]:
        return [found for found in self.distributions if found.hidden_by]

    def is_built_for_cuda(self, found: Distribution) -> bool:
        """By conda's own record of it."""
        records = (one for one in self.distributions if not one.is_python and one.mentions_cuda)
        return found.manager == "conda" and any(one.name == found.name for one in records)

    def is_required(self, name: str) -> bool:
        """Whether another package brings it along, always or under an extra that a third one asks for."""
        return name in self._required

    def requiring(self, name: str) -> tuple[str, ...]:
        """The packages that require it under no extra."""
        lines = (
            (found.name, line) for found in self._by_name.values() for line in found.requirements_on(name)
        )
        return tuple(sorted({package for package, line in lines if not extra_of(line)}))

    def is_requested(self, found: Distribution) -> bool:
        """Whether the user named it to pip. uv leaves the same mark on all that it installs."""
        return found.installer == "pip" and self.tree.exists(f"{found.record}/REQUESTED")

    @cached_property
    def _required(self) -> set[str]:
        always: list[str] = []
        optional: defaultdict[tuple[str, str], list[str]] = defaultdict(list)
        for found in self._by_name.values():
            for line in found.requirements:
                extra = extra_of(line)
                (optional[found.name, extra] if extra else always).append(line)
        asked = ((required_name(line), line.partition("[")[2].partition("]")[0]) for line in always)
        brought = (
            line
            for name, extras in asked
            for one in extras.split(",")
            for line in optional[name, one.strip()]
        )
        return set(map(required_name, (*always, *brought)))

    def owner(self, path: str) -> Distribution | None:
        """The package whose bytes are in the file."""
        return _owner_of_bytes(self.tree, self._claims_on(path))

    def recorded_in(self, path: str) -> str | None:
        """The name of a package that lists or holds the file, whatever is in it now."""
        names = (distribution.name for distribution, _ in self._claims_on(path))
        return next(names, None) or self._unclaimed.get(self.tree.resolve(path))

    @cached_property
    def _unclaimed(self) -> dict[str, str]:
        return {
            self.tree.resolve(path): one.name for one in self._by_name.values() for path, _ in one.unclaimed
        }

    def holds(self, file_name: str) -> bool:
        return any(self.tree.exists(claim.path) for _, claim in self._claims.get(file_name, ()))

    def wheel_libraries(self, pattern: str = "lib*.so.*") -> Iterator[str]:
        """The CUDA libraries in the directories of NVIDIA's wheels, whether on record or not."""
        folders: Sequence[str] = ("*/lib",)
        if self.tree.is_windows:
            folders = ("*/bin", "*/bin/x86_64", "*/nvvm/bin")
            pattern = pattern if pattern.endswith(".dll") else f"{pattern[3:].partition('.so')[0]}[6_]*.dll"
        globs = [f"nvidia/{folder}/{pattern}" for folder in folders]
        paths = (path for site in self.path for one in globs for path in self.tree.glob(site, one))
        return (path for path in paths if family_of(posixpath.basename(path)))

    def _claims_on(self, path: str) -> list[tuple[Distribution, Claim]]:
        names = dict.fromkeys(posixpath.basename(place) for place in (path, self.tree.resolve(path)))
        return [
            entry
            for name in names
            for entry in self._claims.get(name, ())
            if self.tree.same_file(entry[1].path, path)
        ]

    def relevant(self, patterns: Iterable[str], also: Iterable[str | None]) -> list[Distribution]:
        """The packages to show: the usual suspects, those that match a pattern, and those named."""
        patterns = (*patterns, *shipped_values("packages", "related", "pinned-by", "only-for"))
        named = {*also, *(found.name for found in self.named_like_any(patterns))}
        named |= {found.name for builds in _builds_of_one(self.distributions) for found in builds}
        named |= {name for all_ in self._recorders.values() if not named.isdisjoint(all_) for name in all_}
        return [
            found
            for found in self.distributions
            if not found.is_python
            or found.name in named
            or (found.version and _SOUNDS_RELEVANT.match(found.name))
        ]

    @cached_property
    def _recorders(self) -> dict[str, list[str]]:
        """The packages that record each binary."""
        recorders = defaultdict(list)
        for found in self.distributions:
            for claim in found.claims:
                recorders[claim.path].append(found.name)
        return recorders

    def packages(self, shown: Iterable[Distribution]) -> tuple[Package, ...]:
        dependents, pins = defaultdict(set), defaultdict(list)
        for distribution in self._by_name.values():
            for requirement in distribution.requirements:
                dependents[required_name(requirement)].add(distribution.name)
                if _BOUNDED.match(requirement) and not extra_of(requirement):
                    pins[required_name(requirement)].append((distribution.name, requirement))
        packages = {
            (found.name, found.manager): Package(
                found.name,
                found.version,
                found.manager,
                tuple(sorted(dependents[found.name] - {found.name})),
                found.installer,
                origin_of(self.tree, found),
                tuple(pins[found.name]),
                found.keep_as,
                conda_holder(self.tree, self.get(found.name)),
            )
            for found in shown
            if self.is_used(found)
        }
        return tuple(packages[key] for key in sorted(packages))


def _as_on_windows(pattern: str) -> list[str]:
    """Profiles name files as Linux does. `libx.so` is x.dll or libx.dll, and a module is a .pyd."""
    if not (parts := re.fullmatch(r"(.*/)(lib)?([^/]*?)(\.so[^/]*|\*so)", pattern)):
        return [pattern]
    folder, lib, stem, ending = parts.groups("")
    dlls = [] if ending == "*so" else [f"{folder}{stem}.dll", f"{folder}{lib}{stem}.dll"]
    return [*dlls, f"{folder}{lib}{stem}{'*' if ending == '*so' else '.'}pyd"]


def _builds_of_one(distributions: Iterable[Distribution]) -> Iterator[list[Distribution]]:
    """Such as faiss-cpu and faiss-gpu, where both are installed."""
    by_project = defaultdict(list)
    for found in distributions:
        if found.is_python and found.claims and not found.name.startswith("nvidia-"):
            by_project[_BUILD_SUFFIX.sub("", found.name)].append(found)
    return (builds for builds in by_project.values() if len({one.name for one in builds}) > 1)


def _claims_by_path(
    tree: Tree, distributions: Sequence[Distribution]
) -> dict[str, list[tuple[Distribution, Claim]]]:
    by_path: dict[str, list[tuple[Distribution, Claim]]] = defaultdict(list)
    for distribution in distributions:
        for claim in distribution.claims:
            by_path[claim.path].append((distribution, claim))
    # Their binaries may differ in name, and then the Python files decide which of them is used.
    for builds in _builds_of_one(distributions):
        if not any(by_path[claim.path][1:] for claim in builds[0].claims):
            for distribution in builds:
                for claim in source_claims(tree, distribution):
                    by_path[claim.path].append((distribution, claim))
    # conda's records of Python packages give no sizes that can be trusted.
    for distribution in distributions:
        for path, _ in distribution.unclaimed if distribution.manager == "conda" else ():
            if any(other.manager == "pip" for other, _ in by_path.get(path, ())):
                by_path[path].append((distribution, Claim(path, None, "")))
    return by_path


def find_overwrites(tree: Tree, distributions: Sequence[Distribution]) -> tuple[Overwrite, ...]:
    by_path = _claims_by_path(tree, distributions)
    disputes = defaultdict(list)
    for path, claims in sorted(by_path.items()):
        names = tuple(sorted({distribution.name for distribution, _ in claims}))
        described = all(claim.size is not None or claim.digest for _, claim in claims)
        harmless = described and not _differ([claim for _, claim in claims])
        if len(names) > 1 and not harmless and tree.exists(path):
            disputes[names].append(path)
    overwrites = []
    for names, paths in sorted(disputes.items()):
        # One install wrote them all. Sizes tell most apart, and hashing takes a second for each.
        telling = min(paths, key=lambda path: (_same_sizes(by_path[path]), tree.stat(path).size))
        owner = _owner_of_bytes(
            tree, [entry for entry in by_path[telling] if entry[1].size or entry[1].digest]
        )
        owner = owner or next((one for one, claim in by_path[telling] if claim.size is None), None)
        overwrites.append(Overwrite(names, tuple(paths), owner.name if owner else None))
    return tuple(overwrites)


def find_missing_files(tree: Tree, distributions: Iterable[Distribution]) -> Iterator[MissingFiles]:
    for found in distributions:
        # NVIDIA's wheels only hold libraries, and share their Python files.
        is_imported = found.manager == "pip" and not (found.name.startswith("nvidia-"))
        sources = _needed_sources(tree, found) if is_imported else []
        recorded = [*(claim.path for claim in found.claims), *sources]
        absent = (path for path in recorded if not (tree.exists(path) or tree.exists(f"{path}c")))
        if gone := tuple(path for path in absent if path not in tree.unread):
            binaries = {claim.path for claim in found.claims if ".libs/" not in claim.path}
            starts = {path for path in sources if path.endswith("/__init__.py")}
            own = starts & {f"{found.site}/{_BUILD_SUFFIX.sub('', found.name).replace('-', '_')}/__init__.py"}
            is_lost = any(files and files.issubset(gone) for files in (binaries, own or starts, set(sources)))
            yield MissingFiles(found.name, gone, is_imported and is_lost)


def _needed_sources(tree: Tree, found: Distribution) -> list[str]:
    """The outermost Python files. A directory imports just as well without an empty one."""
    moved = (module for module, home in found.homes if not home.startswith(f"{found.site}/"))
    skipped = tuple(f"{found.site}/{module}/" for module in (*NOT_PACKAGES, *moved))
    for kind in (TOP_SOURCE, _IN_A_NAMESPACE):
        claims = source_claims(tree, found, kind)
        if paths := [one.path for one in claims if one.size and not one.path.startswith(skipped)]:
            return paths
    return []


def _same_sizes(claims: Iterable[tuple[Distribution, Claim]]) -> bool:
    return len({claim.size for _, claim in claims}) == 1


def _differ(claims: Sequence[Claim]) -> bool:
    sizes, digests = {claim.size for claim in claims} - {None}, {claim.digest for claim in claims} - {""}
    return len(sizes) > 1 or len(digests) > 1


def _owner_of_bytes(tree: Tree, claims: Sequence[tuple[Distribution, Claim]]) -> Distribution | None:
    fitting = [(owner, claim) for owner, claim in claims if claim.size in (None, tree.stat(claim.path).size)]
    if _differ([claim for _, claim in fitting]):
        digest = _digest(tree, fitting[0][1].path)
        fitting = [(owner, claim) for owner, claim in fitting if claim.digest == digest]
    return fitting[0][0] if fitting else None


def _digest(tree: Tree, path: str) -> str:
    import base64
    import hashlib

    digest = hashlib.sha256()
    with tree.open(path) as source:
        for start in range(0, source.size, _CHUNK):
            digest.update(source.peek(start, _CHUNK))
    return base64.urlsafe_b64encode(digest.digest()).decode().rstrip("=")


def package_of(inventory: Inventory, path: str) -> str | None:
    name = inventory.recorded_in(path)
    return "torch" if name in TORCH_NAMES else name


def installed_package(profile: Profile, inventory: Inventory) -> Distribution | None:
    """A package on no record is known only by its module."""
    if named := next(filter(None, map(inventory.named_like, profile.packages)), None):
        # Builds for two CUDA majors write to the same files.
        return max(named, key=partial(_is_on_disk, inventory.tree)) if named[1:] else named[0]
    found = inventory.get(canonical(profile.module or ""))
    return found if found and not found.version else None


def _is_on_disk(tree: Tree, found: Distribution) -> bool:
    return all((status := tree.find(one.path)) and one.size in (None, status.size) for one in found.claims)
