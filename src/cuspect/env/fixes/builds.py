"""Chooses the build of a package that suits the machine, as far as that takes no choice of a release."""

import re
from collections.abc import Sequence
from fnmatch import fnmatchcase

from cuspect.env.fixes.safety import objections, touched
from cuspect.env.model.cuda_choice import cuda_major, major_in_use, possible_majors, unused_wheels
from cuspect.env.model.report import EnvReport
from cuspect.env.model.steps import Fix, GetBuild, Install, Manual, Or, Rebuild, Remove, Step
from cuspect.nvidia.wheels import named_major
from cuspect.output.wording import listed
from cuspect.packages.model import Package
from cuspect.packages.pins import is_met
from cuspect.packages.profile import Build, Profile, SourceBuild
from cuspect.packages.published_torch import INDEX, TORCH_NAMES, TORCH_PARTNERS
from cuspect.packages.releases import is_before, numbers, public_version, without_condas_number


def with_builds(report: EnvReport, profiles: Sequence[Profile], fix: Fix) -> Fix:
    """Each build that is asked for becomes steps, or the words for what is needed where none is known."""
    return tuple(one for step in fix for one in _resolved(report, profiles, step))


def _resolved(report: EnvReport, profiles: Sequence[Profile], step: Step) -> Fix:
    if isinstance(step, Or):
        steps = _resolved(report, profiles, step.step)
        is_long = len(steps) > 1
        return (
            Or(_described(report, step.step) if is_long and isinstance(step.step, GetBuild) else steps[0]),
        )
    if not isinstance(step, GetBuild):
        return (step,)
    profile = next((one for one in reversed(profiles) if one.speaks_for(step.package)), Profile("", ()))
    if profile.no_builds and step.aim == "cuda" and not step.otherwise:
        return (Manual("other", profile.no_builds),)
    known = _known_build(report, profile, report.package(step.package) or Package(step.package, ""), step)
    otherwise = with_builds(report, profiles, step.otherwise)
    if otherwise and not (known and _is_safe(report, known)) and _is_safe(report, otherwise):
        return otherwise
    return known or (_described(report, step, _other_names(report, profile, step)),)


def _is_safe(report: EnvReport, fix: Fix) -> bool:
    return not any(any(objections(report, step)) for step in fix if isinstance(step, Install))


def _known_build(report: EnvReport, profile: Profile, package: Package, step: GetBuild) -> Fix:
    major = step.cuda or cuda_major(report)
    if package.name in TORCH_NAMES or _is_partner_for_conda(report, package):
        return _condas_torch(report, package, major) if step.aim != "source" else ()
    is_beyond_a_compile = step.wanted and step.aim == "cuda"
    if package.origin:
        is_in_another_package = profile.gpu and profile.gpu.cuda_packages
        return (
            () if is_in_another_package or is_beyond_a_compile else _compiled(report, profile, package, step)
        )
    if package.manager == "conda":
        specs = tuple(spec.format(major=major) for spec in profile.conda)
        return (Install(specs, manager="conda"),) if specs else ()
    if step.aim != "source" and (profile.builds or package.name in TORCH_PARTNERS):
        return _first_published(report, profile, package, step.cuda)
    return () if step.otherwise or is_beyond_a_compile else _compiled(report, profile, package, step)


def _is_partner_for_conda(report: EnvReport, package: Package) -> bool:
    """A wheel from an index does not suit conda's build of torch."""
    follows_torch = report.torch_cuda and not package.origin
    manager = (report.package("torch") or package).manager if follows_torch else package.manager
    return package.name in TORCH_PARTNERS and "conda" in (package.manager, manager)


def _first_published(report: EnvReport, profile: Profile, package: Package, cuda: int | None) -> Fix:
    majors = [cuda] if cuda else possible_majors(report)
    published = (
        _published(report, profile, package, one, build) for one in majors for build in profile.builds
    )
    return next(filter(None, published), ())


def _published(report: EnvReport, profile: Profile, package: Package, major: int, build: Build) -> Fix:
    version = _project_version(report, profile, package)
    if not _fits(build, version, major):
        return ()
    install = _install(report, build, version, major)
    name = touched(install)[0]
    is_plain = not (install.again or "[" in build.install)
    if name == package.name and is_plain and is_met(install.requirements[0], package.version):
        return ()
    others = (one.name for one in report.packages if one.name != name)
    old = [one for one in others if is_replaced(profile, build, one, major)]
    if old and len(report.projects) == 1:
        old += unused_wheels(report, major, {package.name, *old})
    return (install, Remove(tuple(old), (install._replace(again=True),))) if old else (install,)


def _project_version(report: EnvReport, profile: Profile, package: Package) -> str:
    """The `package` may be only a part of the project."""
    if not any(fnmatchcase(package.name, pattern) for pattern in profile.packages):
        package = next((one for one in report.packages if one.name in profile.packages), package)
    return public_version(package.version)


def _install(report: EnvReport, build: Build, version: str, major: int) -> Install:
    values = {"major": major, "version": version}
    requirement, index = build.install.format(**values), build.index_url and build.index_url.format(**values)
    if needs_extras(report, build, major):
        requirement = re.sub(r"^[\w.-]+", lambda name: f"{name[0]}[{build.extras}]", requirement)
    return Install((requirement,), again=bool(index), index_url=index)


def _fits(build: Build, version: str, major: int) -> bool:
    """Only a build of the installed release can be named without asking the index."""
    return (
        build.install.endswith("=={version}")
        and not (build.links or re.search("{(torch|tag)}", build.index_url or ""))
        and (not build.cuda or major in build.cuda)
        and bool(re.fullmatch(r"[\d.]+(\.post\d+)?", version))
        and numbers(version) >= numbers(build.since)
        and _is_within(version, build.until)
    )


def _other_names(report: EnvReport, profile: Profile, step: GetBuild) -> list[str]:
    major = step.cuda or cuda_major(report)
    builds = (one for one in profile.builds if step.aim == "cuda" and (not one.cuda or major in one.cuda))
    names = dict.fromkeys(one.name.format(major=major) for one in builds if "{version}" not in one.name)
    return [name for name in names if name != step.package]


def _is_within(version: str, last: str | None) -> bool:
    """A series such as 2.8 holds its patch releases."""
    return numbers(version)[: len(numbers(last))] <= numbers(last)


def is_replaced(profile: Profile, build: Build, name: str, major: int) -> bool:
    """Another build of the project, or a part of it for another CUDA."""
    is_own = any(fnmatchcase(name, pattern) for pattern in (*profile.packages, *build.also_replaces))
    return is_own or (profile.speaks_for(name) and named_major(name) not in (None, major))


def needs_extras(report: EnvReport, build: Build, major: int) -> bool:
    """Beside torch, an extra would move the wheels that torch pins."""
    return bool(build.extras) and not report.torch_cuda and not _has_toolkit(report, major)


def _has_toolkit(report: EnvReport, major: int) -> bool:
    runtimes = filter(None, map(report.library, (f"libnvrtc.so.{major}", f"libcudart.so.{major}")))
    return major_in_use(report) == major and not any(copy.package for one in runtimes for copy in one.copies)


def _compiled(report: EnvReport, profile: Profile, package: Package, step: GetBuild) -> Fix:
    source = next((one for one in profile.sources if not is_before(package.version, one.since)), None)
    if not (words := _source_to_install(report, package, source)):
        return ()
    kind = package.origin and package.origin.kind
    # An isolated build would get another torch to build against.
    is_extension = profile.extension or any(
        one.framework for one in report.linked or () if one.name == package.name
    )
    options = [*["--no-build-isolation"] * bool(is_extension), *(source.options if source else ())]
    variables = ({"FORCE_CUDA": "1"} if step.aim == "with-cuda" else {}) | (
        source.variables if source else {}
    )
    notes = ["delete its build directory first"] * (kind in ("editable", "directory"))
    notes.append(f"needs the nvcc of CUDA {step.cuda or cuda_major(report)}")
    rebuild = Rebuild(package.name, (*options, *words), tuple(variables.items()), "; ".join(notes))
    other = Or(_described(report, step, or_compiled=False))
    # Without isolation, the installer brings no tools for the build. uv's environments start without any.
    lacks_tools = (
        is_extension and report.python and not (report.python.has_setuptools or report.python.project)
    )
    tools = (Install(("setuptools",)),) if lacks_tools else ()
    return (*tools, rebuild, other) if step.aim in ("torch", "source") else (*tools, rebuild)


def _source_to_install(report: EnvReport, package: Package, source: SourceBuild | None) -> list[str]:
    """From where it came, or else from the source that its profile knows."""
    kind, place = package.origin or (None, "")
    if kind in ("editable", "directory", "repository"):
        return ["-e", place] if kind == "editable" else [place]
    if kind == "archive" or not source:  # It may be a fork, or a wheel whose source is not known.
        return []
    if source.repository:
        return [f"git+{source.repository}"]
    if kind is None and package.version and not _is_too_new(report, package):
        return ["--no-binary", package.name, f"{package.name}=={public_version(package.version)}"]
    return []


def _is_too_new(report: EnvReport, package: Package) -> bool:
    """A wheel's exact pin comes from its build, but a lower bound is that of its source."""
    torch = report.package("torch") or Package("torch", "")
    pin = dict(torch.pinned_by).get(package.name, "")
    return ">" in pin and not is_met(pin, torch.version)


def _condas_torch(report: EnvReport, package: Package, major: int) -> Fix:
    """conda's solver chooses the releases that go together."""
    torch = report.package("torch") or package
    if package.name in TORCH_PARTNERS and report.torch and report.torch.cuda:
        release = without_condas_number(public_version(report.torch.version))
        install = Install((f"{package.name}=*=cuda*", f"pytorch={release}"), manager="conda")
        first = Manual("remove", f"torch is conda's, so first uninstall pip's {package.name}")
        return (install,) if package.manager == "conda" else (first, install)
    return (Install(("pytorch-gpu", f"cuda-version={major}"), manager="conda"),) * (torch.manager == "conda")


def _described(
    report: EnvReport, step: GetBuild, names: Sequence[str] = (), *, or_compiled: bool = True
) -> Manual:
    """Under other `names`, there are builds of the same project."""
    package, wanted = report.package(step.package), step.wanted or _what_it_must_suit(report, step)
    if package and not package.version:
        text = f"build {step.package} again {wanted}, with this environment active"
        return Manual("rebuild", text, packages=(step.package,))
    row = report.row(step.package)
    or_compiled = or_compiled and not (row and row.kind == "program")
    how = (
        ", or compile it here, with --no-build-isolation, --no-cache-dir and no old build directory"
        if or_compiled and step.aim != "cuda"
        else ""
    )
    if step.package in ("torch", *TORCH_PARTNERS) and not (package and package.manager == "conda"):
        others = [name for name in TORCH_PARTNERS if step.package == "torch" and report.package(name)]
        how = f"{f', together with {listed(others, 4)}' * bool(others)}; PyTorch has its builds at {INDEX}"
    how += f"; such builds are published as {' or '.join(names)}" if names else ""
    return Manual("install", f"install a build of {step.package} {wanted}{how}", packages=(step.package,))


def _what_it_must_suit(report: EnvReport, step: GetBuild) -> str:
    torch, major = report.torch, step.cuda or cuda_major(report)
    if step.aim != "cuda" and torch:
        return f"for torch {public_version(torch.version)}{f' and CUDA {torch.cuda}' if torch.cuda else ''}"
    return f"for CUDA {torch.cuda if torch and numbers(torch.cuda)[:1] == (major,) else major}"
