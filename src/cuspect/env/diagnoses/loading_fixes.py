"""The steps that make a binary load, by the cause of its failure."""

import posixpath
from shlex import quote

from cuspect.env.diagnoses.absent_libraries import restore_absent, supply
from cuspect.env.diagnoses.loading_words import MKL_SYMBOL, glibc_here, is_from_conda
from cuspect.env.diagnoses.own_builds import compiled_again, other_compiler
from cuspect.env.diagnoses.search_changes import Remedy, displace
from cuspect.env.diagnoses.shared_files import mend_files
from cuspect.env.fixes.safety import brings_requirements, installed_again, objections, other_release
from cuspect.env.model.cuda_choice import newest_major
from cuspect.env.model.loading import ABSENCE_CAUSES, WINDOWS_CAUSES, LinkedPackage, LoadFailure
from cuspect.env.model.report import EnvReport, Library, Python
from cuspect.env.model.steps import (
    PRELOAD,
    Fix,
    GetBuild,
    Install,
    Manual,
    Or,
    PutFirst,
    by_hand,
    on_driver,
    search_first,
)
from cuspect.nvidia.libraries import MAJORS
from cuspect.nvidia.wheels import wheel_major
from cuspect.packages.model import Package
from cuspect.packages.pins import excludes, is_met
from cuspect.packages.releases import numbers

# The last number of GLIBCXX_3.4.N, and the GCC that brought it.
_GCC_OF_GLIBCXX = {22: 6, 24: 7, 25: 8, 28: 9, 29: 11, 30: 12, 32: 13, 33: 14, 34: 15}


def remedy(report: EnvReport, linked: LinkedPackage, failure: LoadFailure) -> Remedy:
    package, cause = report.package(linked.name) or Package(linked.name, linked.version), failure.cause
    if cause in WINDOWS_CAUSES:
        from cuspect.env.diagnoses.windows_loading import remedy_on_windows

        return remedy_on_windows(report, failure)
    if (pin := linked.unmet) and failure == linked.failure:
        hint = f"{linked.name} requires {pin.on}{pin.specifier}, and {pin.installed} is installed."
        return Remedy(hint, (other_release(report, pin.on, pin.specifier),))
    if cause == "library":
        return supply(report, linked, failure)
    if cause in ABSENCE_CAUSES and (restored := restore_absent(report, failure)):
        return restored
    is_own = not report.package(linked.name) or (package.origin and cause == "symbol")
    own = compiled_again(report, failure) if is_own and failure.symbol != MKL_SYMBOL else ()
    if cause == "libstdc++":
        return _newer_libstdcxx(report, package, failure, own)
    if (
        cause in ("symbol", "version", "driver", "damaged")
        and failure.path
        and failure.path != failure.binary
    ):
        found = _right_copy(report, package, failure)
        return Remedy(other_compiler(report, failure), own, found.choices) if own else found
    # A library that is loaded only for the one that asked for it serves no other, unless it is preloaded.
    choices = ((PutFirst(PRELOAD, (failure.good_copy,)),),) if failure.good_copy else ()
    if own and choices:  # Its maker may count on the program to share that library's symbols.
        own = own[0], Or(Manual("other", f"open {failure.library} with RTLD_GLOBAL first")), Or(own[0])
    return Remedy("", own or _other_build(report, linked, package, failure), choices)


def _other_build(report: EnvReport, linked: LinkedPackage, package: Package, failure: LoadFailure) -> Fix:
    name = package.name
    match failure.cause:
        case "processor" if failure.wanted in ("Linux", "Windows"):
            return (GetBuild(name, wanted=f"for {failure.offered}"),)
        case "python" | "processor" | "damaged":
            here = GetBuild(name, "source", wanted="for this Python and processor")
            # The installer may find only the build that is there.
            wanted = f"{'Python ' * (failure.cause == 'python')}{failure.offered}"
            note = f"it needs a build for {wanted}" if failure.offered else ""
            again = installed_again(package)._replace(note=note)
            return (again,) if package.version and not package.origin else (here,)
        case "executable-stack":
            command = f"patchelf --clear-execstack {quote(failure.path or failure.binary)}"
            return Manual("other", command=command), Or(
                by_hand(f"upgrade {name}: a later release may not ask for one")
            )
        case "numpy":
            return other_release(report, "numpy", "<2"), Or(
                by_hand(f"upgrade {name} to a release for NumPy 2")
            )
        case "no-framework" | "dependency":
            return _absent_package(report, package, failure, linked.pin or "")
        case "cuda-torch":
            return (GetBuild("torch"),)
        case "glibc":
            wanted = f"for {glibc_here(report, failure) or 'this glibc'}"
            return GetBuild(name, "source", wanted=wanted), Or(
                Manual("other", "move to a newer distribution")
            )
        case "symbol" | "version" | "driver":
            is_of_mkl = failure.symbol == MKL_SYMBOL
            return (
                Install(("mkl<2024.1",), manager="conda")
                if is_of_mkl
                else GetBuild(name, "source", wanted="for the libraries here"),
            )
    return _for_its_supplier(report, linked, package, failure)


def _absent_package(report: EnvReport, package: Package, failure: LoadFailure, pin: str) -> Fix:
    supplier = failure.supplier or ""
    # Only the project that requires it knows where it gets it.
    if package.origin and failure.cause == "dependency":
        return (by_hand(f"install {supplier}{pin}"),)
    # The index's torch is for the newest CUDA.
    if supplier == "torch" and not pin and newest_major(report) < MAJORS[-1]:
        return (GetBuild("torch"),)
    return (other_release(report, supplier, pin),)


def _for_its_supplier(
    report: EnvReport, linked: LinkedPackage, package: Package, failure: LoadFailure
) -> Fix:
    """It was built against another release of a package that it links to."""
    name = package.name
    if name == "torch":
        return (installed_again(package),)
    supplier = report.package(failure.supplier)
    wanted = f"for {supplier.name} {supplier.version}" if supplier and supplier.name != "torch" else ""
    # Only torch is too much to move for the sake of one package.
    if supplier and wanted and linked.pin:
        return (other_release(report, supplier.name, linked.pin),)
    if failure.cause == "cxx-abi" and (torch := report.torch):
        wanted = f"for torch {torch.version} and {'the C++11' if torch.cxx11_abi else 'the old C++'} ABI"
    build = GetBuild(name, "torch", wanted=wanted)
    pinned = (
        [Or(by_hand(f"use it in an environment with {failure.supplier}{linked.pin}"))] if linked.pin else []
    )
    return (build, *pinned)


def _right_copy(report: EnvReport, package: Package, failure: LoadFailure) -> Remedy:
    """The root cause first: damage to a package explains more than the search does."""
    if mended := mend_files(report, failure):
        return Remedy(fix=mended)
    if failure.cause == "driver" and not failure.good_copy:
        cuda = report.driver and report.driver.cuda
        older = [Or(by_hand(f"use a build of {package.name} for CUDA {cuda} or older"))] * bool(cuda)
        return Remedy(fix=(on_driver("upgrade the driver"), *older))
    winner = Library(failure.library or "", failure.path, rule=failure.rule, found_in=failure.found_in)
    choices = displace(report, winner, failure.good_copy)
    # The library that asks may itself be the outsider, and too new or too old for the wheels.
    for asker in report.libraries:
        if asker.path == (failure.needed_by or failure.binary) and not asker.package:
            choices += displace(report, asker)
    user = _pinning_torch(report, failure) or package
    return Remedy("", _newer_wheel(report, package, failure) or _restore(report, user, winner), choices)


def _pinning_torch(report: EnvReport, failure: LoadFailure) -> Package | None:
    """Where the wheel at fault is older than torch's pin allows, and that pin suits every other package."""
    wheel = report.package(failure.supplier)
    pins = dict(wheel.pinned_by) if wheel else {}
    if not (wheel and "torch" in pins and excludes(pins["torch"], f"any<={wheel.version}", "")):
        return None
    return None if any(excludes(pin, pins["torch"], "") for pin in pins.values()) else report.package("torch")


def _newer_wheel(report: EnvReport, package: Package, failure: LoadFailure) -> Fix:
    """Where the pins admit a wheel that is too old, restoring them would change nothing."""
    wheel = report.package(failure.supplier)
    if failure.good_copy or not (wheel and wheel_major(wheel.name) and numbers(wheel.version)):
        return ()
    wheels = (one for one in report.packages if one in (wheel, package) or wheel_major(one.name))
    is_in_step = all(is_met(pin, one.version) for one in wheels for _, pin in one.pinned_by)
    # Its pins lie under extras, which the report does not hold.
    toolkit = report.package("cuda-toolkit")
    step = Install((f"{wheel.name}>{wheel.version},<{numbers(wheel.version)[0] + 1}",))
    is_free = not (toolkit and toolkit.required_by) and not any(objections(report, step))
    return (step,) if is_in_step and is_free and failure.cause != "damaged" else ()


def _restore(report: EnvReport, package: Package, winner: Library) -> Fix:
    if winner.rule == "preload-file":
        return (Manual("other", f"remove {winner.soname}", "sudoedit /etc/ld.so.preload"),)
    # NVIDIA's wheels bound each other loosely. The framework's pins are the ones that hold.
    user = report.package("torch") if package.name.startswith("nvidia-") else None
    if (
        (user := user or report.package(package.name))
        and user.version
        and winner.rule not in ("cache", "default")
    ):
        return (brings_requirements(user, "restores the versions that it requires"),)
    variable = report.search_variable
    return (by_hand(f"install a {winner.soname} that suits it, and put its directory first on {variable}"),)


def _newer_libstdcxx(report: EnvReport, package: Package, failure: LoadFailure, own: Fix) -> Remedy:
    wanted = numbers((failure.wanted or "").removeprefix("GLIBCXX_"))[2:]
    gcc = next((gcc for last, gcc in _GCC_OF_GLIBCXX.items() if wanted and last >= wanted[0]), None)
    python = report.python or Python()
    update = (
        Install((f"libstdcxx-ng>={gcc}",), manager="conda") if gcc else by_hand("update conda's libstdcxx-ng")
    )
    if (failure.path or "").startswith(f"{python.prefix}/") and is_from_conda(report, failure):
        return Remedy(fix=(update,))
    newer = Or(by_hand(f"install the libstdc++ of {f'GCC {gcc} or later' if gcc else 'a later GCC'}"))
    fix: Fix = (own[0] if own else GetBuild(package.name, "source", wanted="for this libstdc++"), newer)
    fix = (update, search_first(posixpath.join(python.prefix, "lib"))) if python.kind == "conda" else fix
    winner = Library(failure.library or "", failure.path, rule=failure.rule, found_in=failure.found_in)
    return Remedy("", fix, displace(report, winner, failure.good_copy) if failure.good_copy else ())
