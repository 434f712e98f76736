"""What a report holds of loading each package and program, in the model and for real."""

import posixpath
from collections.abc import Iterable
from itertools import groupby
from typing import Literal, NamedTuple

from cuspect.loader.outcomes import Rule, Step
from cuspect.packages.model import Pin

Moment = Literal["import", "first-use", "running", "never"]
Cause = Literal[
    "python", "processor", "damaged", "executable-stack", "numpy", "dependency",
    "no-framework", "cuda-torch", "rocm-torch", "cuda-major", "cuda-check", "library",
    "glibc", "libstdc++", "version",
    "cxx-abi", "newer-release", "older-release", "other-release", "driver", "symbol",
    "vc-runtime", "variable", "openmp",
]  # fmt: skip
ABSENCE_CAUSES: tuple[Cause, ...] = ("no-framework", "cuda-torch", "rocm-torch", "cuda-major", "library")
VERSION_CAUSES: tuple[Cause, ...] = ("glibc", "libstdc++", "version")
RELEASE_CAUSES: tuple[Cause, ...] = ("cxx-abi", "newer-release", "older-release", "other-release")
WINDOWS_CAUSES: tuple[Cause, ...] = ("vc-runtime", "variable")

# The package cannot do without its "main" binary. Without its "gpu" binaries, it runs on the CPU.
Role = Literal["main", "gpu", "optional"]
RowKind = Literal["package", "program"]
# "left-out" is CUDA code that the project has, and that this build of it lacks.
CudaCode = Literal["present", "none", "left-out"]

# What follows the release in the series of a Python that is PyPy.
PYPY = " (PyPy)"


class Searched(NamedTuple):
    """Places that do not have the library. `holder` is the file whose RPATH or RUNPATH names them."""

    rule: Rule
    holder: str | None = None
    directories: tuple[str, ...] = ()


class FailedSearch(NamedTuple):
    """All the places where the library was looked for, when the file `asked_by` wanted it."""

    soname: str
    asked_by: str | None = None
    searched: tuple[Searched, ...] = ()

    @classmethod
    def of(cls, soname: str, asked_by: str | None, steps: Iterable[Step]) -> "FailedSearch":
        return cls(soname, asked_by and posixpath.basename(asked_by), searched_in_vain(steps, None))


def searched_in_vain(steps: Iterable[Step], winner: Step | None) -> tuple[Searched, ...]:
    """The steps before the `winner`, or all if there is none."""
    before = []
    for step in steps:
        if step == winner:
            break
        before.append(step)
    else:
        # It came by its path or as a preload, and so without this search.
        before = [] if winner else before
    return tuple(
        Searched(
            rule,
            holder and posixpath.basename(holder),
            tuple(dict.fromkeys(posixpath.normpath(step.directory) for step in alike if step.directory)),
        )
        for (rule, holder), alike in groupby(before, lambda step: (step.rule, step.holder))
    )


class LoadFailure(NamedTuple):
    """Why `binary` cannot load. `needed_by` is the file that asks, which may be one that it brings in.

    `library` is absent, or lies at `path`, in the package `supplier`, and lacks `symbol` or the version
    `wanted`. `offered` is the nearest thing that it has, and `good_copy` a copy that would do.
    `package` is the package or program that this stops, and `moment` says when.
    """

    cause: Cause
    binary: str
    role: Role = "main"
    needed_by: str | None = None
    library: str | None = None
    path: str | None = None
    supplier: str | None = None
    symbol: str | None = None
    wanted: str | None = None
    offered: str | None = None
    good_copy: str | None = None
    rule: Rule | None = None
    why: str = ""
    found_in: str | None = None
    also_absent: tuple[str, ...] = ()
    package: str | None = None
    moment: Moment = "import"
    searches: tuple[FailedSearch, ...] = ()

    @property
    def absent(self) -> tuple[str, ...]:
        return (self.library, *self.also_absent) if self.library and not self.path and not self.symbol else ()


class LinkedPackage(NamedTuple):
    """A package whose binaries hold device code, or link to CUDA or to a framework.

    `framework` is the package that it is an extension of, and `pin` the releases of the failure's
    supplier that it requires, if the installed one is not among them. `absent` are its requirements
    that are not installed. Only releases up to 0.2.0 wrote `checkout`.
    `opens_libraries` is set if it may look for CUDA's by itself, and `cuda` is the major that it links to.
    `gpu_module` is its one extension module that uses CUDA, which importing the package may leave out.
    A module that belongs to no package has no `version`. `doubt` says why it was not linked.
    `needs` are the other GPU packages that it requires, and `imported` those of them that it always imports.
    `hides` is a build with CUDA code that Python would import, were it not for this one.
    `only_after` is what a program must have run, for its binaries to load.
    `unmet` is a requirement on a package whose library it links to, and so the likely cause of its failure.
    `unmet_bounds` are requirements on packages that it always imports, which leave its import in doubt.
    """

    name: str
    version: str
    modules: tuple[str, ...] = ()
    framework: str | None = None
    failure: LoadFailure | None = None
    pin: str | None = None
    absent: tuple[str, ...] = ()
    checkout: tuple[str, ...] = ()
    needs_driver: bool = False
    opens_libraries: bool = False
    cuda_code: CudaCode = "present"
    cuda: int | None = None
    gpu_module: str | None = None
    gpu_code_needs_driver: bool = False
    doubt: str | None = None
    needs: tuple[str, ...] = ()
    imported: tuple[str, ...] = ()
    hides: str | None = None
    kind: RowKind = "package"
    only_after: str | None = None
    unmet: Pin | None = None
    unmet_bounds: tuple[Pin, ...] = ()


class ImportTrial(NamedTuple):
    """A real import in a process of its own. `failure` is its `error` explained, if that is the loader's.

    `loaded_anyway` is set if it loaded the very binary that was predicted to fail.
    """

    package: str
    statement: str
    error: str | None = None
    failure: LoadFailure | None = None
    timed_out: bool = False
    loaded_anyway: bool = False
    fails_on_gpu: bool = False
