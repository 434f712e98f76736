"""Questions about the installed packages: which matter, who owns a file, and whose files are damaged."""

import fnmatch
import os
import re
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress

from cuspect.env.probes.distributions import Claim, Distribution, required_name
from cuspect.env.report import MissingFiles, Overwrite, Package
from cuspect.env.system import read_if_present

_ALWAYS_RELEVANT = re.compile(
    r"nvidia-|(py)?torch|triton|cuda|cupti|cudnn|cupy|jax|flash|tvm|vllm|sglang|sgl-|lmdeploy|tensorrt|xformers"
    r"|tensorflow|onnxruntime|bitsandbytes|deepspeed|transformer-engine|.*-(cu|cuda)\d\d"
    r"|(apache-tvm-ffi|numpy|numba|ninja|transformers)$"
)


class Inventory:
    def __init__(self, distributions: Sequence[Distribution], path: Sequence[str]) -> None:
        self.path = path
        self.distributions = distributions
        self._by_name = {found.name: found for found in reversed(distributions) if found.is_python}
        self._claims: defaultdict[str, list[tuple[Distribution, Claim]]] = defaultdict(list)
        for distribution in distributions:
            for claim in distribution.claims:
                self._claims[os.path.basename(claim.path)].append((distribution, claim))

    def get(self, name: str) -> Distribution | None:
        """The Python package of that name that an import would get."""
        return self._by_name.get(name)

    def named_like(self, pattern: str) -> list[Distribution]:
        names = fnmatch.filter(self._by_name, pattern) if "*" in pattern else {pattern} & self._by_name.keys()
        return [self._by_name[name] for name in sorted(names)]

    def locate(self, module: str, distribution: Distribution | None = None) -> str | None:
        """A package's directory: on the import path, or where an editable install points."""
        sites = [*self.path, *(_editable_sources(distribution) if distribution else ())]
        directories = [
            path for site in sites if os.path.isdir(path := os.path.join(site, *module.split(".")))
        ]
        regular = [path for path in directories if os.path.isfile(os.path.join(path, "__init__.py"))]
        return next(iter(regular or directories), None)

    def owner(self, path: str) -> Distribution | None:
        """The package whose bytes are in the file."""
        return _owner_of_bytes(self._claims_on(path))

    def recorded_in(self, path: str) -> str | None:
        """The name of a package that lists the file, whatever is in it now."""
        return next((distribution.name for distribution, _ in self._claims_on(path)), None)

    def holds(self, file_name: str) -> bool:
        return any(os.path.exists(claim.path) for _, claim in self._claims.get(file_name, ()))

    def _claims_on(self, path: str) -> list[tuple[Distribution, Claim]]:
        names = dict.fromkeys(os.path.basename(place) for place in (path, os.path.realpath(path)))
        return [entry for name in names for entry in self._claims.get(name, ()) if _same(entry[1].path, path)]

    def relevant(self, patterns: Iterable[str], also: Iterable[str | None]) -> list[Distribution]:
        """The packages to show: the usual suspects, those that match a pattern, and those named."""
        named = {*also, *(found.name for pattern in patterns for found in self.named_like(pattern))}
        return [
            found
            for found in self.distributions
            if not found.is_python or found.name in named or _ALWAYS_RELEVANT.match(found.name)
        ]

    def packages(self, shown: Iterable[Distribution]) -> tuple[Package, ...]:
        dependents = defaultdict(set)
        for distribution in self._by_name.values():
            for requirement in distribution.requirements:
                dependents[required_name(requirement)].add(distribution.name)
        packages = {
            (found.name, found.manager): Package(
                found.name, found.version, found.manager, tuple(sorted(dependents[found.name] - {found.name}))
            )
            for found in shown
            if not found.is_python or self.get(found.name) is found
        }
        return tuple(sorted(packages.values()))


def find_overwrites(distributions: Iterable[Distribution]) -> tuple[Overwrite, ...]:
    by_path = defaultdict(list)
    for distribution in distributions:
        for claim in distribution.claims:
            by_path[claim.path].append((distribution, claim))
    disputes = defaultdict(list)
    for path, claims in sorted(by_path.items()):
        names = tuple(sorted({distribution.name for distribution, _ in claims}))
        described = all(claim.size is not None or claim.digest for _, claim in claims)
        harmless = described and not _differ([claim for _, claim in claims])
        if len(names) > 1 and not harmless and os.path.exists(path):
            disputes[names].append(path)
    overwrites = []
    for names, paths in sorted(disputes.items()):
        # One install wrote them all. Sizes tell most apart, and hashing takes a second for each.
        telling = min(paths, key=lambda path: (_same_sizes(by_path[path]), os.path.getsize(path)))
        owner = _owner_of_bytes([entry for entry in by_path[telling] if entry[1].size or entry[1].digest])
        overwrites.append(Overwrite(names, tuple(paths), owner.name if owner else None))
    return tuple(overwrites)


def find_missing_files(distributions: Iterable[Distribution]) -> Iterator[MissingFiles]:
    for distribution in distributions:
        if gone := tuple(claim.path for claim in distribution.claims if not os.path.exists(claim.path)):
            yield MissingFiles(distribution.name, gone)


def _same_sizes(claims: Iterable[tuple[Distribution, Claim]]) -> bool:
    return len({claim.size for _, claim in claims}) == 1


def _differ(claims: Sequence[Claim]) -> bool:
    sizes, digests = {claim.size for claim in claims} - {None}, {claim.digest for claim in claims} - {""}
    return len(sizes) > 1 or len(digests) > 1


def _same(one: str, other: str) -> bool:
    with suppress(OSError):
        return os.path.samefile(one, other)
    return False


def _owner_of_bytes(claims: Sequence[tuple[Distribution, Claim]]) -> Distribution | None:
    fitting = [(owner, claim) for owner, claim in claims if claim.size in (None, os.path.getsize(claim.path))]
    if _differ([claim for _, claim in fitting]):
        digest = _digest(fitting[0][1].path)
        fitting = [(owner, claim) for owner, claim in fitting if claim.digest == digest]
    return fitting[0][0] if fitting else None


def _digest(path: str) -> str:
    import base64
    import hashlib

    digest = hashlib.sha256()
    with open(path, "rb") as file:
        while chunk := file.read(1 << 20):
            digest.update(chunk)
    return base64.urlsafe_b64encode(digest.digest()).decode().rstrip("=")


def _editable_sources(distribution: Distribution) -> list[str]:
    origin = read_if_present(os.path.join(distribution.record, "direct_url.json"))
    if not re.search(r'"editable": *true', origin) or not (url := re.search(r'"file://([^"]*)"', origin)):
        return []
    from urllib.parse import unquote

    return [os.path.join(unquote(url[1]), inner) for inner in ("", "src", "python")]
