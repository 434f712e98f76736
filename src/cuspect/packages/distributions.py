"""Installed packages and the native files that they claim, from dist-info and conda-meta."""

import csv
import posixpath
import re
from collections import defaultdict
from collections.abc import Iterable, Iterator
from functools import lru_cache, partial
from typing import NamedTuple

from cuspect.fs.system import read_lines
from cuspect.fs.tree import Tree
from cuspect.packages.model import Manager
from cuspect.packages.releases import canonical, numbers

_HEADER = re.compile(r"^(Name|Version|Requires-Dist): *(.*?) *$", re.MULTILINE)
_NATIVE_FILE = re.compile(r"\.so(\.\d+)*$|^nvidia/.*/bin/[^/]+$")
_WINDOWS_FILE = re.compile(r"\.(so(\.\d+)*|dll|DLL|pyd)$|^nvidia/.*/bin/[^/]+\.exe$")
_CONDA_PROGRAM = re.compile(r"(?:bin[\w.]*|libexec)/[^/]+|Library/bin/[^/]+\.exe")
TOP_SOURCE = re.compile(r"^\w+/\w+\.py$")
_FIRST_PART = re.compile(r'\n"?([^/,"\r\n]+)(/?)')
_DEEPEST = 16
_EXTRA = re.compile(r"""\bextra *== *["']([^"']+)""")
_REQUIRED_NAME = re.compile(r"[\w.-]*")

# Parsing every conda record would take seconds, so only these are, and those that depend on CUDA.
_CUDA_IN_CONDA = re.compile(
    r"(lib)?(cuda|cudnn|cublas|cufft|cufile|curand|cusolver|cusparse|cutensor|nccl|nvjit|nvshmem|nvidia|torch)"
    r"|pytorch|mkl$|libstdcxx|g(cc|xx)(_linux|$)"
)
_DEPENDS_ON_CUDA = re.compile(
    rb'"depends": *\[[^\]]*"(__cuda|cuda-version|cudatoolkit|cuda-cudart|libcu[a-z]+)[ "]'
)
_CPU_VARIANT = re.compile(r"(.+)-([^-]+)-(?:[^-]*_)?cpu[^-]*\.json")
# The keys of a record are sorted, so its long lists of files come after this.
_CONDA_HEAD = 8192


class Claim(NamedTuple):
    """A file as its package recorded it. `digest` is SHA-256 in URL-safe base64."""

    path: str
    size: int | None
    digest: str


class Distribution(NamedTuple):
    """`record` is the dist-info directory or the conda-meta file. Only native files are `claims`.

    `entries` are the names in its site that it records, and `is_whole` says that they hold nothing more.
    `homes` are its modules, each with the place that Python imports it from. `unclaimed` are the binaries
    there that it does not claim, each with its path from where it is imported. `doubt` says why those are
    not known, and `hidden_by` is another package that Python imports in its place.
    `is_cpu_variant` is set where conda's name for the build says so.
    """

    name: str
    version: str
    manager: Manager
    record: str
    requirements: tuple[str, ...] = ()
    claims: tuple[Claim, ...] = ()
    installer: str | None = None
    entries: tuple[str, ...] = ()
    is_whole: bool = True
    mentions_cuda: bool = False
    homes: tuple[tuple[str, str], ...] = ()
    unclaimed: tuple[tuple[str, str], ...] = ()
    doubt: str | None = None
    hidden_by: str | None = None
    is_cpu_variant: bool = False

    @property
    def native_files(self) -> list[str]:
        return [*(claim.path for claim in self.claims), *(path for path, _ in self.unclaimed)]

    @property
    def is_python(self) -> bool:
        return not self.record.endswith(".json")

    @property
    def site(self) -> str:
        return posixpath.dirname(self.record)

    @property
    def keep_as(self) -> str | None:
        """Of conda's packages that use CUDA. Libraries come and go with those."""
        is_user = self.mentions_cuda and not (self.name.startswith("lib") or _CUDA_IN_CONDA.match(self.name))
        if self.is_python or not (is_user or self.name == "pytorch"):
            return None
        return self.name + "=*=*cuda*" * ("cuda" in self.record.rpartition("-")[2])

    def requirements_on(self, name: str) -> list[str]:
        return [line for line in self.requirements if required_name(line) == name]


@lru_cache(maxsize=4096)
def required_name(requirement: str) -> str:
    return canonical(_REQUIRED_NAME.findall(requirement)[0])


def extra_of(requirement: str) -> str | None:
    """The extra under which alone it holds."""
    named = _EXTRA.search(requirement) if "extra" in requirement else None
    return named[1] if named else None


def find_distributions(tree: Tree, path: Iterable[str], prefix: str) -> tuple[Distribution, ...]:
    """What is on record, in the order of the import path."""
    found: list[Distribution] = []
    for site in distinct_sites(tree, path):
        by_name = defaultdict(list)
        for name in tree.list(site):
            if name.endswith((".dist-info", ".egg-info", "EGG-INFO")) and not name.startswith("~"):
                one = _read_python_record(tree, posixpath.join(site, name))
                by_name[one.name].append(one)
        # An installer that was interrupted leaves the record of another release behind.
        found += (max(all_, key=partial(_fit, tree)) if all_[1:] else all_[0] for all_ in by_name.values())
    return (*found, *_conda_packages(tree, prefix))


def distinct_sites(tree: Tree, path: Iterable[str]) -> list[str]:
    """A venv's lib64 is a link to its lib."""
    sites: dict[str, str] = {}
    for site in path:
        sites.setdefault(tree.resolve(site), site)
    return list(sites.values())


def _fit(tree: Tree, found: Distribution) -> tuple[float, bool, tuple[int, ...]]:
    """How well a record describes the files that are there."""
    claims = [*found.claims, *source_claims(tree, found)]
    fitting = sum((status := tree.find(one.path)) is not None and one.size == status.size for one in claims)
    return fitting / (len(claims) or 1), tree.is_file(f"{found.record}/METADATA"), numbers(found.version)


def _read_python_record(tree: Tree, record: str) -> Distribution:
    metadata = next(
        filter(None, map(partial(read_lines, tree), (f"{record}/METADATA", f"{record}/PKG-INFO", record))), ""
    )
    headers = _HEADER.findall(metadata.partition("\n\n")[0])
    name, _, version = posixpath.basename(record).rpartition(".")[0].partition("-")
    fields = {"Name": name, "Version": version or "unknown", **dict(reversed(headers))}
    installer, listing = tree.read_text(f"{record}/INSTALLER").strip(), tree.read_text(f"{record}/RECORD")
    site, entries = posixpath.dirname(record), tuple(_entries(listing))
    signs = (".so", "/bin/", *((".dll", ".DLL", ".pyd") if tree.is_windows else ()))
    claims = tuple(_recorded_claims(listing, site, signs, _native_file(tree)))
    # conda patches and moves files after RECORD was written, so only its own record is true.
    by_conda = installer == "conda"
    inner = (one.path for one in claims if by_conda and one.path.startswith(f"{site}/"))
    return Distribution(
        canonical(fields["Name"]),
        fields["Version"],
        "conda" if by_conda else "pip",
        record,
        tuple(value for key, value in headers if key == "Requires-Dist"),
        () if by_conda else claims,
        installer if installer in ("pip", "uv") else None,
        entries,
        is_whole="-info/RECORD," in listing
        and all(_lists_all(tree, listing, site, entry) for entry in entries if entry.isidentifier()),
        mentions_cuda="CUDA" in metadata,
        unclaimed=tuple((path, path.removeprefix(f"{site}/")) for path in inner),
    )


def _entries(listing: str) -> Iterator[str]:
    """The files of a directory stand together, so this leaps from one directory to the next."""
    text, place = f"\n{listing}", 0
    while line := _FIRST_PART.search(text, place):
        yield line[1]
        place = max(line.end(), text.rfind(f"\n{line[1]}/", line.start()) + 1 if line[2] else 0)


def _lists_all(tree: Tree, listing: str, site: str, package: str) -> bool:
    """A sorted record that was cut short lacks the last file. A build in place adds a binary."""
    names = tree.list(f"{site}/{package}")
    if "__init__.py" not in names:  # Other packages may share the directory.
        return True
    last, inside = package, names
    while inside := [name for name in inside if name != "__pycache__"]:
        last = f"{last}/{inside[-1]}"
        inside = tree.list(f"{site}/{last}") if last.count("/") < _DEEPEST else []
    return all(
        listing.rfind(path) >= 0
        for path in (last, *(f"{package}/{name}" for name in names if name.endswith((".so", ".pyd"))))
    )


def source_claims(
    tree: Tree, distribution: Distribution, kind: re.Pattern[str] = TOP_SOURCE
) -> Iterator[Claim]:
    """The Python files at the top of its packages."""
    return _recorded_claims(
        tree.read_text(f"{distribution.record}/RECORD"), distribution.site, (".py,",), kind
    )


def _native_file(tree: Tree) -> re.Pattern[str]:
    return _WINDOWS_FILE if tree.is_windows else _NATIVE_FILE


def _recorded_claims(text: str, site: str, signs: Iterable[str], kind: re.Pattern[str]) -> Iterator[Claim]:
    for line in dict.fromkeys(line for sign in signs for line in _lines_holding(text, sign)):
        if not (line.startswith('"') or kind.search(line.partition(",")[0].replace("\0", ""))):
            continue  # Parsing is the slow part.
        path, digest, size, *_ = *next(csv.reader([line.replace("\0", "")[:5000]])), "", ""
        if kind.search(path):
            place = posixpath.normpath(posixpath.join(site, path))
            sha256 = digest.removeprefix("sha256=").rstrip("=") if digest.startswith("sha256=") else ""
            yield Claim(place, int(size) if size.isdecimal() else None, sha256)


def _lines_holding(text: str, sign: str) -> Iterator[str]:
    """Much faster than splitting, since records run to thousands of lines and few are native files."""
    end = 0
    while (place := text.find(sign, end)) >= 0:
        end = text.find("\n", place) + 1 or len(text)
        yield text[text.rfind("\n", 0, place) + 1 : end].rstrip()


def _conda_packages(tree: Tree, prefix: str) -> Iterator[Distribution]:
    directory = posixpath.join(prefix, "conda-meta")
    commands = re.findall(
        r"^# cmd: \S*?(\w*mamba|conda) ", tree.read_text(f"{directory}/history"), re.MULTILINE
    )
    installer = commands[-1] if commands and commands[-1] in ("mamba", "micromamba") else None
    for file_name in tree.list(directory):
        parts = re.fullmatch(r"(.+)-([^-]+)-[^-]+\.json", file_name)
        record = posixpath.join(directory, file_name)
        if parts and ((is_for_cuda := _depends_on_cuda(tree, record)) or _CUDA_IN_CONDA.match(parts[1])):
            claims = _conda_claims(tree, prefix, record, with_programs=not _CUDA_IN_CONDA.match(parts[1]))
            yield Distribution(
                parts[1], parts[2], "conda", record, (), claims, installer, mentions_cuda=is_for_cuda
            )


def cpu_variants(tree: Tree, prefix: str) -> dict[str, str]:
    """conda's packages with a build such as `cpu_py311_h2e5ca9d_0`, and their releases."""
    records = map(_CPU_VARIANT.fullmatch, tree.list(posixpath.join(prefix, "conda-meta")))
    return {canonical(record[1]): record[2] for record in records if record}


def conda_holder(tree: Tree, found: Distribution | None) -> str | None:
    """The release of conda's that has a Python package's files, as `cupy-core` has CuPy's."""
    if not (found and found.manager == "conda"):
        return None
    directory = re.sub(r"/(lib/python[^/]*|Lib)/site-packages$", "/conda-meta", found.site)
    for file_name in tree.list(directory):
        name, is_alike, _ = file_name.partition(f"-{found.version}-")
        if is_alike and posixpath.basename(found.record) in tree.read_text(f"{directory}/{file_name}"):
            return f"{name}={found.version}"
    return None


def _depends_on_cuda(tree: Tree, record: str) -> bool:
    try:
        with tree.open(record) as source:
            head = source.peek(0, _CONDA_HEAD)
    except OSError as error:
        tree.note(record, error)
        return False
    return _DEPENDS_ON_CUDA.search(head if b'"depends"' in head else tree.read_bytes(record)) is not None


def _conda_claims(tree: Tree, prefix: str, record: str, *, with_programs: bool) -> tuple[Claim, ...]:
    import json

    try:
        document = json.loads(tree.read_text(record).replace("\\\\", "/"))  # Windows has both separators.
        entries = document.get("paths_data", {}).get("paths") or [
            {"_path": path} for path in document["files"]
        ]
        return tuple(
            Claim(posixpath.join(prefix, entry["_path"]), entry.get("size_in_bytes"), "")
            for entry in entries
            if entry.get("path_type") != "softlink"
            if _native_file(tree).search(entry["_path"])
            or (with_programs and _CONDA_PROGRAM.fullmatch(entry["_path"]))
        )
    except (ValueError, KeyError, TypeError, AttributeError):
        tree.unread.setdefault(record, "it is not conda's JSON")
        return ()
