"""What a report keeps of how each package reaches the GPU."""

import posixpath
from collections.abc import Iterable, Sequence
from typing import Literal, NamedTuple

from cuspect.env.model.loading import FailedSearch, LoadFailure
from cuspect.loader.outcomes import Rule

# "unmatched" has builds for CUDA, but none for this torch. "other" is for another maker's interface.
Build = Literal["cuda", "cpu", "unmatched", "other", "unknown"]

AFTER_TORCH = "import torch"


class Supply(NamedTuple):
    """The copy of a library that a package gets. `pin` is what its metadata asks of that library's wheel."""

    soname: str
    path: str
    version: str | None = None
    package: str | None = None
    why: str = ""
    rule: Rule | None = None
    found_in: str | None = None
    pin: str | None = None


class GpuUse(NamedTuple):
    """`cuda` is the major that the package was built for, and `lacking` CUDA's libraries in its `failure`.

    `only_after` is a line of Python without which it would not find the `preloaded` libraries.
    `extra` is the extra that installs its libraries.
    `choices` are the CUDA releases of an unmatched package's builds, and `variable` is one that is set and
    decides the matter. `covers` are other packages for which all this holds too. `wrong_copy` is a
    library that it cannot do without, and of which it gets a copy that does not link.
    `required_by` are the packages that require a CPU build by a name that its GPU build does not have,
    and `is_requested` says that the user named it too. `cuda_variable` picks one of the `choices`.
    `may_stop_import` is set where code that the import runs names a library that it lacks.
    `does_without` are libraries that it cannot find, and that only some of its features need.
    """

    package: str
    build: Build = "unknown"
    cuda: int | None = None
    lacking: tuple[str, ...] = ()
    too_old: tuple[Supply, ...] = ()
    of_other_cuda: tuple[Supply, ...] = ()
    only_after: str | None = None
    preloaded: tuple[str, ...] = ()
    extra: str | None = None
    choices: tuple[str, ...] = ()
    variable: str | None = None
    covers: tuple[str, ...] = ()
    site: str = ""
    has_profile: bool = True
    finds_wheels: bool = False
    through_torch: bool = False
    runs_on_cpu: bool = False
    falls_back: bool = False
    is_dependency: bool = False
    usually_on_cpu: bool = False
    wrong_copy: str | None = None
    required_by: tuple[str, ...] = ()
    is_requested: bool = False
    failure: LoadFailure | None = None
    cpu_build: str = "a CPU build"
    cuda_variable: str | None = None
    through_imports: bool = False
    may_stop_import: bool = False
    does_without: tuple[str, ...] = ()


def with_lacking(
    use: GpuUse, names: Sequence[str], binary: str | None = None, searches: Sequence[FailedSearch] = ()
) -> GpuUse:
    if not names:
        return use._replace(lacking=(), failure=None)
    first, *others = names
    failure = LoadFailure(
        "library",
        binary or use.site,
        "gpu",
        library=first,
        also_absent=tuple(others),
        package=use.package,
        moment="first-use",
        searches=use.failure.searches if use.failure else tuple(searches),
    )
    return use._replace(lacking=tuple(names), failure=failure)


def as_loaded(use: GpuUse, files: Iterable[str]) -> GpuUse:
    """A real process had these files. It may load by itself what the model would not find."""
    if use.failure is None:
        return use
    names = set(map(posixpath.basename, files))
    if not use.lacking:
        return use._replace(failure=None) if posixpath.basename(use.failure.binary) in names else use
    lacking = [one for one in use.lacking if not any(name.startswith(one) for name in names)]
    return with_lacking(use, lacking, use.failure.binary)
