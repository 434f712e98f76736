"""What would break a build with nvcc. None of it matters to prebuilt wheels, so none is an error here."""

import posixpath
from collections.abc import Iterator

from cuspect.arch.compilers import EARLY_MAX_GCC, nearest_known, predates
from cuspect.arch.targets import Target
from cuspect.arch.toolkits import toolkit_of
from cuspect.arch.versions import Version
from cuspect.core.findings import Severity, Subject
from cuspect.env.diagnoses.driver import installed_driver
from cuspect.env.diagnoses.toolkit_choice import (
    GLIBC_CLASHES,
    best_release,
    glibc_of,
    gpu_gap,
    home_of,
    installed_choice,
    release_of,
    serves,
    switch_toolkit,
    use_toolkit,
)
from cuspect.env.fixes.shells import shell_of
from cuspect.env.model.compile_needs import Compile
from cuspect.env.model.faults import OF_THE_TOOLKIT, Claim, Fault
from cuspect.env.model.hardware import known_hardware
from cuspect.env.model.report import EnvReport, Toolchain
from cuspect.env.model.steps import Fix, Install, Manual, Or, SetVariable, by_hand, on_driver
from cuspect.nvidia.libraries import stem_of
from cuspect.output.wording import listed
from cuspect.packages.releases import numbers, releases_differ


def _release(toolchain: Toolchain | None) -> Version | None:
    """That of the nvcc that builds use."""
    return release_of(toolchain.home_nvcc.version if toolchain and toolchain.home_nvcc else None)


def _weight(report: EnvReport, toolchain: Toolchain) -> Severity:
    """A toolkit that merely lies in /usr/local/cuda is no sign that anybody builds with it.

    Nor is one on Windows, where people install it for its DLLs, and the installer sets the variables.
    """
    is_idle = report.is_windows and toolchain.home_from != "CUDA_HOME" and not _is_used(report)
    return "note" if toolchain.home_from == "default" or is_idle else "warning"


def _light_weight(report: EnvReport, toolchain: Toolchain) -> Severity:
    """A system-wide nvcc serves other projects too. That it does not suit this one may harm nobody."""
    is_unchosen = toolchain.home_from == "PATH" and toolchain.home in ("/", "/usr", "/usr/local")
    return "note" if is_unchosen and not _is_used(report) else _weight(report, toolchain)


def _builds_no_extensions(report: EnvReport, toolchain: Toolchain) -> bool:
    """NVIDIA's guide has everybody put the toolkit on PATH, so that alone does not show it."""
    is_usual = toolchain.home_from == "PATH" and (toolchain.home or "").startswith("/usr/local/cuda")
    builds = _is_used(report) or report.package("ninja") or any(one.origin for one in report.packages)
    return is_usual and not builds


def _is_used(report: EnvReport) -> bool:
    return any(map(_uses_nvcc, report.compiles))


def _uses_nvcc(job: Compile) -> bool:
    return job.weight != "prebuilt" and any(tool.need == "nvcc" and not tool.is_named for tool in job.tools)


def cuda_home(report: EnvReport) -> Iterator[Fault]:
    toolchain = report.toolchain
    if not toolchain or not toolchain.home or toolchain.home_from not in ("CUDA_HOME", "CUDA_PATH"):
        return
    variable = toolchain.home_from
    home = toolchain.home
    on_path = toolchain.path_nvcc
    own = toolchain.home_nvcc
    if own is None:
        # Runtime images set the variable and ship no compiler.
        problem = "has no bin/nvcc" if toolchain.home_exists else "does not exist"
        severity: Severity = "note" if toolchain.home_exists and not on_path else _weight(report, toolchain)
        fix = use_toolkit(report, toolchain.path_home) if on_path else (SetVariable(variable, None),)
        # It is often extended as PATH is, and then still names the toolkit that was meant.
        homes = {home_of(tool) for tool in toolchain.others if tool.name == "nvcc"}
        if meant := next(filter(homes.__contains__, home.split(":")), None):
            problem, fix = "is a list, and not one directory", (SetVariable(variable, meant),)
        yield Fault(
            "cuda-home-invalid",
            severity,
            OF_THE_TOOLKIT,
            f"{variable} is {home}, which {problem}. Builds will fail.",
            fix,
            follows=(Claim("variable", variable),),
        )
    elif on_path and releases_differ(on_path.version, own.version, 2):
        torch = f" torch is built for CUDA {report.torch_cuda}." if report.torch_cuda else ""
        message = (
            f"The nvcc on PATH is {on_path.version} ({on_path.path}), "
            f"but {variable} holds {own.version} ({home}). "
            f"Builds of torch's extensions use {variable}; CMake and make use PATH.{torch}"
        )
        suits_torch = report.torch and releases_differ(own.version, report.torch.cuda, 1)
        better = toolchain.path_home if suits_torch else home
        yield Fault(
            "nvcc-mismatch", _weight(report, toolchain), OF_THE_TOOLKIT, message, use_toolkit(report, better)
        )


def headers(report: EnvReport) -> Iterator[Fault]:
    toolchain, release = report.toolchain, _release(report.toolchain)
    if toolchain and release and releases_differ(toolchain.headers, str(release)):
        message = (
            f"nvcc in {toolchain.home} is {release}, but the headers there are from CUDA {toolchain.headers}."
        )
        wheel = report.package("nvidia-cuda-nvcc") if "site-packages" in (toolchain.home or "") else None
        fix = (
            _align_compiler_wheels(toolchain.headers)
            if wheel
            else (by_hand(f"install CUDA {release} there again"),)
        )
        yield Fault("headers-mismatch", _weight(report, toolchain), OF_THE_TOOLKIT, message, fix)


def _align_compiler_wheels(version: str | None) -> Fix:
    release = ".".join(map(str, numbers(version)[:2]))
    names = ("nvidia-cuda-nvcc", "nvidia-nvvm", "nvidia-cuda-crt")
    return (Install(tuple(f"{name}=={release}.*" for name in names)),)


def compiler_wheels(report: EnvReport) -> Iterator[Fault]:
    """nvcc's wheel does not pin its parts. Run-time wheels may mix minors, and healthy installs do."""
    nvcc = report.package("nvidia-cuda-nvcc")
    if nvcc is None:
        return
    parts = filter(None, map(report.package, ("nvidia-nvvm", "nvidia-cuda-crt")))
    strays = [
        f"{part.name} is {part.version}" for part in parts if releases_differ(part.version, nvcc.version, 2)
    ]
    runtime = report.package("nvidia-cuda-runtime")
    fix = _align_compiler_wheels((runtime or nvcc).version)
    lead = f"nvidia-cuda-nvcc is {nvcc.version}, but"
    if strays:
        message = f"{lead} {' and '.join(strays)}. They are parts of one compiler."
        yield Fault("toolkit-wheels-mismatch", "warning", OF_THE_TOOLKIT, message, fix)
    elif runtime and releases_differ(runtime.version, nvcc.version, 2):
        message = f"{lead} {runtime.name}, which holds its headers, is {runtime.version}."
        yield Fault("toolkit-wheels-mismatch", "note", OF_THE_TOOLKIT, message, fix)


def toolkit_against_torch(report: EnvReport) -> Iterator[Fault]:
    toolchain, release, torch = report.toolchain, _release(report.toolchain), report.torch
    if toolchain and release and torch and releases_differ(str(release), torch.cuda, 1):
        message = (
            f"Builds use CUDA {release} at {toolchain.home} (from {toolchain.home_from}), "
            f"but torch is built for CUDA {torch.cuda}, and refuses to build extensions with it. "
        )
        # A project with a profile of its own has a build of its own, and not torch's.
        own_builds = {project.package for project in report.projects}
        users = [job.name for job in report.compiles if _uses_nvcc(job) and job.package not in own_builds]
        stopped = f"So {listed(users, 3)} cannot compile kernels at first use."
        message += stopped if users else "Prebuilt wheels are not affected."
        fix = (*switch_toolkit(report), Manual("other", "then clear JIT caches"))
        severity = "note" if _builds_no_extensions(report, toolchain) else _light_weight(report, toolchain)
        own = installed_choice(report)
        if own and report.python and home_of(own) == report.python.prefix and toolchain.home_from == "PATH":
            message += f" The environment's own nvcc is {own.version}, but it is not first on PATH."
            command = f"conda activate {shell_of(report).quote(report.python.prefix)}"
            fix, severity = (Manual("set-variable", command=command),), "note"
        yield Fault("toolkit-torch-mismatch", severity, OF_THE_TOOLKIT, message, fix)


def toolkit_against_driver(report: EnvReport) -> Iterator[Fault]:
    toolchain, release, driver = report.toolchain, _release(report.toolchain), installed_driver(report)
    if not (toolchain and release and driver and driver.known):
        return
    if release > driver.cuda and release.major == driver.cuda.major:
        message = (
            f"nvcc in {toolchain.home} is {release}, newer than the driver, {driver.label}. "
            "Its PTX fails with error 222; machine code runs."
        )
        gpus = known_hardware(report)[0]
        flag = f"-arch=sm_{gpus[0].capability.number}" if gpus else "-arch=native"
        older = by_hand(f"use a toolkit no newer than CUDA {driver.cuda}")
        fix: Fix = Manual("rebuild", f"build with {flag}"), Or(older), Or(on_driver("upgrade the driver"))
        # No flag reaches a program that compiles as it runs.
        loads = (one for process in report.run.processes for one in process.libraries) if report.run else ()
        if any(one.path and stem_of(posixpath.basename(one.path)) in ("nvvm", "nvrtc") for one in loads):
            fix = older, fix[-1]
        yield Fault(
            "toolkit-newer-than-driver", _light_weight(report, toolchain), OF_THE_TOOLKIT, message, fix
        )


def build_faults(report: EnvReport) -> Iterator[Fault]:
    """What makes every build for this machine fail, or fail to run."""
    toolchain, release = report.toolchain, _release(report.toolchain)
    if toolchain and release:
        for rule in (_lacks_gpu, _newer_major, _glibc_clash, _host_compiler):
            # Where a package compiles with this nvcc, the faults are that package's.
            yield from (one._replace(follows=(Claim("nvcc"),)) for one in rule(report, toolchain, release))


def _lacks_gpu(report: EnvReport, toolchain: Toolchain, release: Version) -> Iterator[Fault]:
    if gpu := next((gpu for gpu in known_hardware(report)[0] if not serves(release, gpu)), None):
        message = f"nvcc {release} in {toolchain.home} {gpu_gap('CUDA', release, gpu)}."
        fix = switch_toolkit(report)
        is_too_old = predates(release, gpu.capability)
        if is_too_old and (older := nearest_known(release, gpu.capability)):
            ptx = "" if older.major == gpu.capability.major else "+PTX"
            fix += (Or(Manual("rebuild", f"build for {older}{ptx}")),)
        severity = (_weight if is_too_old else _light_weight)(report, toolchain)
        yield Fault("compiler-lacks-gpu", severity, OF_THE_TOOLKIT, message, fix)


def _newer_major(report: EnvReport, toolchain: Toolchain, release: Version) -> Iterator[Fault]:
    driver = installed_driver(report)
    if driver and driver.known and release.major > driver.cuda.major:
        message = (
            f"nvcc in {toolchain.home} is {release}, newer than the driver, {driver.label}. "
            "What it builds fails with error 35."
        )
        fix = (*switch_toolkit(report), Or(on_driver("upgrade the driver")))
        yield Fault(
            "toolkit-newer-than-driver", _light_weight(report, toolchain), OF_THE_TOOLKIT, message, fix
        )


def _glibc_clash(report: EnvReport, toolchain: Toolchain, release: Version) -> Iterator[Fault]:
    """Conda's compilers bring the headers of an old glibc."""
    compiler, strict = toolchain.host_compiler, toolchain.strict_functions
    clashes = {
        function: mended
        for glibc, function, mended in GLIBC_CLASHES
        if glibc_of(report) >= glibc and (release < mended if strict is None else function in strict)
    }
    if clashes and report.host and not (compiler and "-conda-" in compiler.path):
        names, mended = " and ".join(clashes), max(clashes.values())
        message = (
            f"nvcc {release} in {toolchain.home} compiles nothing with {report.host.libc}: "
            f"their headers disagree about {names}. CUDA {mended} mends that."
        )
        patch = Manual(
            "other", f"add noexcept(true) to {', '.join(clashes)} and their kin in its crt/math_functions.h"
        )
        fix = (*switch_toolkit(report), Or(patch)) if best_release(report) >= mended else (patch,)
        yield Fault("toolkit-glibc-clash", _weight(report, toolchain), OF_THE_TOOLKIT, message, fix)


def _host_compiler(report: EnvReport, toolchain: Toolchain, release: Version) -> Iterator[Fault]:
    toolkit, compiler = toolkit_of(release), toolchain.host_compiler
    flags = " ".join(value for name, value in report.variables.items() if name.startswith("NVCC_"))
    if (
        not (compiler and (toolkit.known if toolkit else release in EARLY_MAX_GCC))
        or "allow-unsupported-compiler" in flags
    ):
        return
    limits = (
        {"gcc": toolkit.max_gcc, "clang": toolkit.max_clang} if toolkit else {"gcc": EARLY_MAX_GCC[release]}
    )
    newest = limits.get(compiler.name)
    if newest and numbers(compiler.version)[:1] > (newest,):
        message = (
            f"nvcc {release} accepts {compiler.name} up to {newest}, "
            f"but its host compiler is {compiler.name} {compiler.version} ({compiler.path})."
        )
        c, cpp = (
            f"{name}-{newest}" for name in (compiler.name, "g++" if compiler.name == "gcc" else "clang++")
        )
        fix = (by_hand(f"install {cpp}, and set CC={c} CXX={cpp} NVCC_CCBIN={cpp}"),)
        severity, claims = _weight(report, toolchain), (Claim("host-compiler"),)
        yield Fault("host-compiler-too-new", severity, OF_THE_TOOLKIT, message, fix, claims=claims)


def target_lists(report: EnvReport) -> Iterator[Fault]:
    gpus = known_hardware(report)[0]
    for wanted in (project.target_list for project in report.projects if project.target_list):
        fix = (SetVariable(wanted.variable, None, "builds then follow this machine's GPUs"),)
        subject = Subject("variable", wanted.variable)
        targets = list(map(Target.parse, wanted.targets))
        left_out = [
            gpu.label for gpu in gpus if not any(target.runs_on(gpu.capability) for target in targets)
        ]
        lead = f"{wanted.variable}='{wanted.value}'"
        if wanted.problem:
            message = f"{lead} will stop a build: {wanted.problem}"
            yield Fault("target-variable-invalid", "warning", subject, message, fix)
        elif wanted.value and targets and left_out:
            message = f"{lead} builds nothing that runs on {listed(left_out, 3)}."
            yield Fault("target-variable-misses-gpu", "warning", subject, message, fix)
