"""Which CUDA major an environment uses, and which it can use."""

from collections import Counter
from collections.abc import Collection

from cuspect.arch.compilers import first_release, has_dropped
from cuspect.arch.toolkits import known_toolkits
from cuspect.arch.versions import Version
from cuspect.env.model.hardware import known_hardware
from cuspect.env.model.report import EnvReport
from cuspect.loader.outcomes import SEARCH_PATH_RULES
from cuspect.nvidia.libraries import MAJORS, major_of, read_name, stem_of
from cuspect.nvidia.wheels import could_share_files, wheel_major
from cuspect.packages.published_torch import Demands
from cuspect.packages.releases import numbers

_USUAL_MAJOR = 12


def demands(report: EnvReport) -> Demands:
    gpus, driver = known_hardware(report)
    return Demands(
        [numbers(str(gpu.capability)) for gpu in gpus],
        tuple(driver.cuda) if driver else (),
        major_in_use(report),
    )


def major_in_use(report: EnvReport) -> int | None:
    """torch's CUDA major, or else that of most runtimes: in packages, on LD_LIBRARY_PATH, in the system.

    What conda was asked for comes before the last two.
    """
    if release := numbers(report.torch_cuda):
        return release[0]
    runtimes = [
        ((any(copy.package for copy in library.copies), library.rule in SEARCH_PATH_RULES), major)
        for library in report.libraries
        if stem_of(library.soname) in ("cudart", "nvrtc", "cublas")
        and not read_name(library.soname).is_bundled
        and (major := major_of(library.soname))
        and (library.path or any(copy.package for copy in library.copies))
    ]
    counts = Counter(runtimes)
    if (chosen := report.package("cuda-version")) and not any(in_package for (in_package, _), _ in counts):
        return next(iter(numbers(chosen.version)), None)
    return max(counts, key=lambda key: (key[0], counts[key], key[1]))[1] if counts else None


def cuda_major(report: EnvReport) -> int:
    """The major to install for: the one in use, unless the driver or a GPU rules it out."""
    newest = newest_major(report)
    in_use = _major_of_extensions(report) or major_in_use(report)
    if in_use and in_use > MAJORS[-1] == newest and demands(report).driver[:1] >= (in_use,):
        return in_use
    return min(in_use or (newest if demands(report).driver else _USUAL_MAJOR), newest)


def _major_of_extensions(report: EnvReport) -> int | None:
    """Beside a CPU torch they tell which torch was meant, if that major knows every GPU."""
    majors = {one.cuda for one in report.linked or () if one.framework == "torch" and one.cuda}
    if len(majors) != 1 or is_settled_by_wheels(report):
        return None
    firsts = (first_release(gpu.capability) for gpu in known_hardware(report)[0])
    return max(majors) if all(first and first.major <= max(majors) for first in firsts) else None


def is_settled_by_wheels(report: EnvReport) -> bool:
    in_use = major_in_use(report)
    has_wheels = in_use is not None and any(wheel_major(one.name) == in_use for one in report.packages)
    return has_wheels or bool(report.torch_cuda)


def possible_majors(report: EnvReport) -> list[int]:
    """The best first. Unless wheels have settled it, an older one will do if it knows every GPU."""
    best, gpus = cuda_major(report), known_hardware(report)[0]
    firsts = (first_release(gpu.capability) for gpu in gpus)
    oldest = max((first.major if first else best for first in firsts), default=best)
    oldest = max(oldest, known_toolkits()[0].version.major)
    return [best] if is_settled_by_wheels(report) else [best, *range(best - 1, oldest - 1, -1)]


def newest_major(report: EnvReport) -> int:
    """The newest that runs on the driver and on every GPU."""
    gpus, driver = known_hardware(report)
    serving = (one for one in MAJORS if not any(has_dropped(Version(one, 0), gpu.capability) for gpu in gpus))
    newest = max(serving, default=MAJORS[0])
    return min(newest, driver.cuda.major) if driver else newest


def unused_wheels(report: EnvReport, kept: int, leaving: Collection[str] = ()) -> list[str]:
    """NVIDIA's wheels for other majors than `kept` that nothing requires, once those `leaving` are gone.

    A wheel stays if it could share files with one that an install is yet to bring.
    """
    disputed = {name for overwrite in report.overwrites for name in overwrite.packages}
    wheels = [
        one
        for one in report.packages
        if one.manager == "pip" and (major := wheel_major(one.name)) not in (None, kept)
        if not leaving or one.name in disputed or not could_share_files(one.name, major or 0, kept)
    ]
    unused = {wheel.name for wheel in wheels}
    # `cuda-toolkit` lists every wheel as an extra.
    while used := {
        w.name
        for w in wheels
        if w.name in unused and set(w.required_by) - unused - {"cuda-toolkit", *leaving}
    }:
        unused -= used
    return sorted(unused)
