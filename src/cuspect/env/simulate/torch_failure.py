"""Why torch itself would not import."""

import re
from collections.abc import Callable, Iterator, Mapping, Sequence

from cuspect.elf.hashing import Import
from cuspect.env.model.loading import LoadFailure
from cuspect.env.simulate.environment import SimulatedEnvironment
from cuspect.fs.tree import Tree
from cuspect.loader.binding import every_import, unbound_symbols
from cuspect.loader.outcomes import Failure, MissingLibrary
from cuspect.loader.search import Library
from cuspect.nvidia.libraries import DRIVER_LIBRARIES
from cuspect.packages.distributions import Distribution
from cuspect.packages.model import Torch
from cuspect.packages.shipped import framework_of

_OPENED_BY_TORCH = re.compile(r"/torch/(_C\.[^/]+|lib/libtorch_global_deps\.so)$")
_C_NAMES = tuple(bytes([letter]) for letter in b"abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ")


def torch_failure(
    env: SimulatedEnvironment, torch: Torch, found: Distribution, misfit: Callable[[str], LoadFailure | None]
) -> LoadFailure | None:
    """`misfit` tells what stops a file before any library is looked for."""
    simulation = env.after_torch
    entries = [path for one in ("_C.*so", "_C.*pyd") for path in env.inventory.tree.glob(torch.path, one)]
    misfits = list(map(misfit, entries))
    if misfits and all(misfits):
        return misfits[0]
    if lost := next(_lost_files(env.files.tree, found), None):
        return misfit(lost)
    loaded = list(simulation.process.libraries.values())
    faults = [one for one in simulation.faults if not _is_of_driver(one)] or _unbound_in_torch(loaded)
    if not faults:
        return None
    binary = faults[0].needed_by or (entries[0] if entries else torch.path)
    return simulation.explain(env.inventory, binary, faults, loaded)


def _lost_files(tree: Tree, found: Distribution) -> Iterator[str]:
    # conda moves the libraries that the record lists, and leaves the module.
    recorded = (path for path in found.native_files if found.claims or "/_C." in path)
    return (path for path in filter(_OPENED_BY_TORCH.search, recorded) if not tree.exists(path))


def _unbound_in_torch(loaded: Sequence[Library]) -> list[Failure]:
    """Its libraries were built together, so their many C++ symbols count only if one is from elsewhere."""
    own = [library for library in loaded if framework_of(library.name)]
    is_mixed = any(one.step.rule in ("library-path", "preload") for one in own)

    def c_imports(library: Library) -> Mapping[Import, int]:
        return library.file.symbols.imports_from((), _C_NAMES) if "_cpu" in library.name else {}

    select = every_import if is_mixed else c_imports
    return [failure for one in own for failure in unbound_symbols(one, select, DRIVER_LIBRARIES)[0]]


def _is_of_driver(failure: Failure) -> bool:
    return isinstance(failure, MissingLibrary) and (failure.name in DRIVER_LIBRARIES or not failure.needed_by)
