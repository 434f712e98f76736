"""The fix for a wheel that would not import. A release that is installed under its name has no part in it."""

import re

from cuspect.core.findings import Finding, FixStep
from cuspect.env.model.loading import WINDOWS_CAUSES, LinkedPackage, LoadFailure
from cuspect.env.model.report import EnvReport
from cuspect.env.services import import_finding
from cuspect.output.wording import listed

# These are mended in the environment, whichever package meets them.
_OF_THE_ENVIRONMENT = (
    "library", "libstdc++", "cuda-torch", "no-framework", "dependency", "driver", *WINDOWS_CAUSES,
)  # fmt: skip
_BRING_CUDA = ("nvidia-", "cuda-toolkit")


def for_the_wheel(
    finding: Finding, report: EnvReport, package: LinkedPackage, failure: LoadFailure
) -> Finding:
    stem = re.split(r"\.|64_", (failure.library or "").removeprefix("lib"))[0].lower()
    if failure.cause == "library" and any(
        stem in name or name.startswith(_BRING_CUDA) for name in package.absent
    ):
        fix = f"Install what it requires along with it: {listed(package.absent, 8)}."
    elif failure.cause in _OF_THE_ENVIRONMENT:
        # Without a version it is nobody's release, so no command fetches its name from an index.
        others = tuple(one for one in report.packages if one.name != package.name)
        mended, _ = import_finding(report._replace(packages=others), package._replace(version=""), failure)
        return finding._replace(fix=mended.fix, steps=mended.steps)
    else:
        fix = _other_wheel(report, package, failure)
    return finding._replace(fix=fix, steps=(FixStep("install", text=fix),))


def _other_wheel(report: EnvReport, package: LinkedPackage, failure: LoadFailure) -> str:
    if failure.cause == "damaged":
        return f"Download, copy or build {failure.path or 'it'} again."
    if failure.good_copy:
        return f"Make the loader find {failure.good_copy} before {failure.path}."
    fix = f"Get or make a build of {package.name} for {_what_is_there(report, failure)}."
    if package.pin and failure.supplier:
        fix += f"\nOr install this one in an environment with {failure.supplier}{package.pin}."
    return fix


def _what_is_there(report: EnvReport, failure: LoadFailure) -> str:
    torch, supplier = report.torch, report.package(failure.supplier)
    if failure.cause == "python":
        return f"Python {failure.offered or (report.python and report.python.version)}"
    if failure.cause == "processor":
        return str(failure.offered)
    if failure.cause == "numpy":
        return f"NumPy {failure.offered}"
    if failure.cause in ("glibc", "executable-stack"):
        return (report.host and report.host.libc) or "an older glibc"
    if torch and (failure.supplier == "torch" or failure.cause in ("cuda-major", "cuda-check", "rocm-torch")):
        cuda = f" with CUDA {torch.cuda}" if torch.cuda else ""
        abi = f" and {'the C++11' if torch.cxx11_abi else 'the old C++'} ABI"
        return f"torch {torch.version}{cuda}{abi if failure.cause == 'cxx-abi' else ''}"
    return f"{supplier.name} {supplier.version}" if supplier else "the libraries of that environment"
