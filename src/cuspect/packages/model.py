"""What a report says of installed packages."""

from typing import Literal, NamedTuple

Manager = Literal["pip", "conda"]
# What a compile at run time may need.
Need = Literal[
    "ptxas",
    "nvrtc",
    "nvcc",
    "libdevice",
    "c-compiler",
    "c++-compiler",
    "c-headers",
    "python-headers",
    "cuda-headers",
    "libcuda-link",
    "libcuda-cached",
    "ninja",
    "ldconfig",
    "own-cache",
]


# What comes of a compile: code for this very GPU, for the nearest one that the compiler knows, or PTX.
Output = Literal["exact", "nearest", "linked-ptx", "ptx"]


class Origin(NamedTuple):
    """Where a package came from, if not from an index. `place` is what an installer takes for it."""

    kind: Literal["editable", "directory", "repository", "archive", "unknown"]
    place: str = ""


class Package(NamedTuple):
    """`pinned_by` has each package that bounds its release, with that requirement.

    `keep_as` is what to tell conda so that it neither removes the package nor takes its CPU build.
    `conda_release` is the release of conda's that has its files, which may go by another name.
    """

    name: str
    version: str
    manager: Manager = "pip"
    required_by: tuple[str, ...] = ()
    installer: str | None = None
    origin: Origin | None = None
    pinned_by: tuple[tuple[str, str], ...] = ()
    keep_as: str | None = None
    conda_release: str | None = None


class Overwrite(NamedTuple):
    """Packages that record different bytes for `paths`. `on_disk` is the one whose bytes are there."""

    packages: tuple[str, ...]
    paths: tuple[str, ...]
    on_disk: str | None


class MissingFiles(NamedTuple):
    package: str
    paths: tuple[str, ...]
    stops_import: bool = False


class Torch(NamedTuple):
    """`cudnn` is the release that torch asks for; the one it gets is among the libraries."""

    version: str = ""
    path: str = ""
    cuda: str | None = None
    other_backend: str | None = None
    cxx11_abi: bool | None = None
    targets: tuple[str, ...] = ()
    cudnn: str | None = None


class Pin(NamedTuple):
    """What `package` requires of `on`. `met` is None where that is not installed."""

    package: str
    on: str
    specifier: str
    installed: str | None
    met: bool | None
    binding: bool = False
