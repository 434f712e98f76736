"""What a package needs of other packages."""

import posixpath
import re
from collections.abc import Collection, Iterator, Mapping, Sequence

from cuspect.env.model.loading import RELEASE_CAUSES, LinkedPackage, LoadFailure
from cuspect.env.simulate.binaries import Binary
from cuspect.env.simulate.process import Simulation
from cuspect.fs.tree import Tree
from cuspect.nvidia.libraries import is_cuda_library
from cuspect.packages.contents import Contents, module_name
from cuspect.packages.distributions import Distribution, required_name
from cuspect.packages.inventory import Inventory
from cuspect.packages.model import Pin
from cuspect.packages.shipped import framework_of


def with_absent_imports(row: LinkedPackage, contents: Contents) -> LinkedPackage:
    if row.failure and row.failure.role == "main":
        return row
    if failure := _absent_import(contents) or absent_torch(contents):
        return row._replace(failure=failure, pin=None, unmet=None)
    # Another package may yet put it on the import path.
    doubts = (f"it imports {name}, which is not installed" for name in contents.absent_modules)
    return row._replace(doubt=row.doubt or next(doubts, None))


def absent_torch(contents: Contents) -> LoadFailure | None:
    """Many leave it out of their requirements, so that users can choose its build."""
    is_absent = "torch" in contents.absent_modules
    return LoadFailure("dependency", contents.distribution.record, supplier="torch") if is_absent else None


def _absent_import(contents: Contents) -> LoadFailure | None:
    """A module that the package always imports, from a requirement that is not installed or has lost it."""
    inventory, found = contents.inventory, contents.distribution
    required = [required_name(line) for line in found.requirements if ";" not in line]
    for name in required:
        module = name.replace("-", "_")
        if not (inventory.get(name) or inventory.has_module(module)) and module in contents.always_imported:
            return LoadFailure("dependency", found.record, supplier=name)
    for supplier in (one for one in inventory.distributions if one.name in required):
        for path in _lost_modules(inventory, supplier):
            if module_name(path.rpartition("-packages/")[2]) in contents.always_imported:
                return LoadFailure("damaged", path, path=path, supplier=supplier.name)
    return None


def _lost_modules(inventory: Inventory, supplier: Distribution) -> Iterator[str]:
    tree, claims = inventory.tree, supplier.claims if inventory.is_current(supplier) else ()
    for path in (claim.path for claim in claims if claim.path.endswith((".so", ".pyd"))):
        if not (tree.exists(path) or path in tree.unread or _is_replaced(tree, path)):
            yield path


def _is_replaced(tree: Tree, module: str) -> bool:
    """By something else of that name which can be imported."""
    directory, name = posixpath.split(module)
    importable = re.escape(name.partition(".")[0]) + r"(\.pyc?|\.pyd|\.so|\..+\.(so|pyd))?"
    return any(re.fullmatch(importable, one) for one in tree.list(directory))


def unmet_supplier(
    contents: Contents, binaries: Sequence[Binary], failure: LoadFailure, python_version: str
) -> Pin | None:
    """A package whose library it links to, in a release that it does not admit. torch has its own rules."""
    if not _may_come_from_a_supplier(failure):
        return None
    from cuspect.packages.pins import judge_pin

    needed = {
        name for one in binaries for name in one.needed if not (framework_of(name) or is_cuda_library(name))
    }
    for found in filter(None, map(contents.inventory.get, contents.firm_requirements)):
        if not needed.isdisjoint(map(posixpath.basename, found.native_files)):
            pin = judge_pin(
                contents.name, contents.distribution.requirements_on(found.name), found, python_version
            )
            if pin and pin.met is False:
                return pin
    return None


def _may_come_from_a_supplier(failure: LoadFailure) -> bool:
    """Another release of it may lack a symbol, or no longer open a library that the environment has."""
    if failure.role != "main" or failure.supplier == "torch" or is_cuda_library(failure.library or ""):
        return False
    if failure.path not in (None, failure.binary) and not failure.supplier:  # A copy from outside has won.
        return False
    return failure.cause in (*RELEASE_CAUSES, "symbol") or bool(
        failure.cause == "library" and failure.good_copy
    )


def hides_newer_libstdcxx(simulation: Simulation) -> bool:
    name = "libstdc++.so.6"
    copies = (simulation.loaded(name), *simulation.search.find_all(name))
    versions = [len(one.file.version_definitions) for one in copies if one and one.file]
    return bool(versions) and versions[0] < max(versions)


def absent_requirements(contents: Contents, python_version: str) -> tuple[str, ...]:
    required = _required_here(contents, python_version)
    return tuple(sorted({name for name in required if not contents.inventory.get(name)}))


def _required_here(contents: Contents, python_version: str) -> list[str]:
    from cuspect.packages.pins import applies

    return [required_name(one) for one in contents.distribution.requirements if applies(one, python_version)]


def with_needs(
    linked: Sequence[LinkedPackage], installed: Mapping[str, Contents]
) -> tuple[LinkedPackage, ...]:
    rows = {one.name: one for one in linked}
    failing = {one.name for one in linked if one.needs_driver or (one.failure and one.failure.role == "main")}

    def completed(package: LinkedPackage) -> LinkedPackage:
        contents = installed[package.name]
        needs = rows.keys() & required_names([package.name], installed, ends=rows)
        if not failing:  # Reading the sources takes time, and then matters only to explain a failure.
            return package._replace(needs=tuple(sorted(needs)))
        always = contents.always_imported if package.name != "torch" else set()
        imports = {
            name
            for name, one in rows.items()
            if one is not package and always.intersection(one.modules) - set(package.modules)
        }
        return package._replace(needs=tuple(sorted(needs | imports)), imported=tuple(sorted(imports)))

    return tuple(map(completed, linked))


def required_names(
    names: Sequence[str],
    installed: Mapping[str, Contents],
    ends: Collection[str] = (),
    python_version: str = "",
) -> Iterator[str]:
    """What these packages require, however indirectly. What one of the `ends` requires is not followed.

    Markers are slow to read, and count only if there is a `python_version` to hold them against.
    """
    seen, pending = set(names), list(names)
    for user in map(installed.__getitem__, pending):
        for name in _required_here(user, python_version) if python_version else user.firm_requirements:
            if name in installed and name not in seen:
                seen.add(name)
                yield name
                if name not in ends:
                    pending.append(name)
