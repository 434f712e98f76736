"""Tells the binaries that a package cannot do without from its plug-ins and alternative builds."""

import re
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from typing import NamedTuple

from cuspect.env.model.loading import RELEASE_CAUSES, Cause, LoadFailure, Role
from cuspect.env.simulate.binaries import Binary
from cuspect.nvidia.libraries import TENSORRT, is_cuda_library, read_name
from cuspect.packages.contents import Contents, is_named_a_module, module_name
from cuspect.packages.shipped import framework_of

# Builds side by side differ in a number or a processor: `sm90/ops.so`, `libcore7.so`, `hook_cu12.so`.
_VARIANT = re.compile(r"x86_64|aarch64|arm64|_?avx\w*|_?(?:cu|sm)_?\d+[af]?|\d+")
_USUAL_MAIN = re.compile(r"_C(_stable\w*|_cuda)?|_ext")
_AROUND_A_NAME = re.compile(r"^(lib)?_?|(_py)?\d*$")
# Deeper in a package lie the binaries of single features, and what it has vendored.
_DEEPEST_MAIN = 3
_FEW_PLUG_INS = 8
# A build that is for another machine says least about why none of them loads.
_FOR_OTHERS: tuple[Cause, ...] = ("library", "cuda-major", "rocm-torch", "python", "processor")
# No plug-in is meant to fail like this.
_NEVER_INTENDED = (*RELEASE_CAUSES, "glibc", "libstdc++", "executable-stack", "vc-runtime")


class Attempt(NamedTuple):
    binary: Binary
    is_extension: bool
    failure: LoadFailure | None


class _Part(NamedTuple):
    """Alternative builds of one thing, which fails only if all of them do."""

    attempts: Sequence[Attempt]

    @property
    def failure(self) -> LoadFailure | None:
        failures = [attempt.failure for attempt in self.attempts if attempt.failure]
        return min(reversed(failures), key=_least_foreign) if len(failures) == len(self.attempts) else None

    @property
    def binary(self) -> Binary:
        return self.attempts[0].binary

    @property
    def is_extension(self) -> bool:
        return self.attempts[0].is_extension

    @property
    def is_near(self) -> bool:
        return self.binary.inner.count("/") <= _DEEPEST_MAIN


def _least_foreign(failure: LoadFailure) -> tuple[int, int]:
    """Of builds for several releases of a library, the one for the installed release lacks the least."""
    rank = _FOR_OTHERS.index(failure.cause) if failure.cause in _FOR_OTHERS else -1
    return rank, len(failure.also_absent)


def strays(contents: Contents, attempts: Sequence[Attempt]) -> list[Attempt]:
    """Modules for another Python that nothing imports, which a wheel for all Pythons holds by mistake."""
    extensions = [one for one in attempts if one.is_extension]
    misfits = [one for one in extensions if one.failure and one.failure.cause == "python"]
    fitting = {module_name(one.binary.inner) for one in extensions if one not in misfits}
    if not (misfits and fitting and contents.sources):
        return []
    used = {*fitting, *contents.imported_by_sources, contents.name.replace("-", "_")}
    return [
        one
        for one in misfits
        if module_name(one.binary.inner) not in used
        and not ("/" in one.binary.inner and _is_named_main(_Part([one]), contents))
    ]


def worst_failure(contents: Contents, attempts: Sequence[Attempt]) -> LoadFailure | None:
    """The failure that matters most to the package, with its role. None if none is worth a word."""
    builds = defaultdict(list)
    for attempt in attempts:
        builds[_VARIANT.sub("", module_name(attempt.binary.inner))].append(attempt)
    parts = [_Part(group) for group in builds.values()]
    if not any(part.failure for part in parts) or _is_for_another_program(contents, parts):
        return None
    for role, group in _by_role(contents, parts):
        if failures := [part.failure for part in group if part.failure]:
            return min(failures, key=_least_foreign)._replace(role=role)
    return None


def _by_role(contents: Contents, parts: Sequence[_Part]) -> Iterator[tuple[Role, Iterable[_Part]]]:
    """The groups whose failure matters, the gravest first."""
    near = [part for part in parts if part.is_near]
    extends = [part for part in near if part.binary.framework]
    home = f"{contents.name.replace('-', '_')}/"
    yield "main", (part for part in parts if _is_named_main(part, contents))
    yield "main", _if_all_fail(extends)
    yield "main", _if_all_fail([one for one in extends if one.binary.uses_cuda and not _lacks_an_extra(one)])
    yield from (("main", group) for group in _lost_modules(contents, parts, near))
    yield "gpu", _if_all_fail([part for part in near if part.binary.uses_cuda])
    yield "optional", (part for part in parts if part.failure and _is_unintended(part.failure))
    yield "optional", _if_most_lack_an_extra([one for one in extends if one.binary.inner.startswith(home)])


def _lost_modules(
    contents: Contents, parts: Sequence[_Part], near: Sequence[_Part]
) -> Iterator[Sequence[_Part]]:
    extensions = [part for part in parts if part.is_extension]
    lost = [part for part in extensions if part.failure]
    if len(near) == len(parts) or not extensions:
        yield _if_all_fail(near)
    # Those that torch opens by path only pose as modules.
    posing = [part for part in near if not part.is_extension and ".abi3." in part.binary.name]
    if 2 * len(lost) > len(extensions) + len(posing) and not _are_dead_weight(contents, lost, extensions):
        yield [part for part in lost if part.is_near]
    yield [part for part in lost if module_name(part.binary.inner) in contents.always_imported]


def _are_dead_weight(contents: Contents, lost: Sequence[_Part], extensions: Sequence[_Part]) -> bool:
    """They were published with symbols that nothing defines, beside the modules that it does import."""
    failures = filter(None, (one.failure for one in lost))
    others = (module_name(one.binary.inner) for one in extensions if not one.failure)
    return (
        all(one.cause == "symbol" and not one.library for one in failures)
        and not contents.always_imported.isdisjoint(others)
        and not contents.may_import(module_name(one.binary.inner) for one in lost)
    )


def _is_for_another_program(contents: Contents, parts: Sequence[_Part]) -> bool:
    """Nothing in the package loads its libraries. So another program does, and brings those of CUDA."""
    lack_only_cuda = all(
        one.failure.cause == "library" and not _lacks_an_extra(one) for one in parts if one.failure
    )
    is_loaded = any(part.is_extension or (part.is_near and part.binary.framework) for part in parts)
    return lack_only_cuda and not is_loaded and bool(contents.sources) and not contents.loads_by_path


def without_spare_backends(contents: Contents, binaries: Sequence[Binary]) -> Sequence[Binary]:
    """A package with a back end for an installed framework does without those for the absent ones."""
    frameworks = {name for one in binaries for name in map(framework_of, one.needed) if name}
    if len(frameworks) < 2:
        return binaries
    absent = {name for name in frameworks if not contents.inventory.has_module(name)}
    if absent == frameworks or not absent.isdisjoint(contents.firm_requirements):
        return binaries
    kept = _independent_of(absent, binaries)
    spare = {module_name(one.inner) for one in set(binaries).difference(kept)}
    return kept if spare.isdisjoint(contents.imported_by_sources) else binaries


def _independent_of(frameworks: set[str], binaries: Sequence[Binary]) -> list[Binary]:
    """Those that need none of them, not even through a sibling."""
    kept = [one for one in binaries if frameworks.isdisjoint(map(framework_of, one.needed))]
    while True:
        gone = {one.name for one in binaries} - {one.name for one in kept}
        if (rest := [one for one in kept if gone.isdisjoint(one.needed)]) == kept:
            return kept
        kept = rest


def has_only_plug_ins(contents: Contents, binaries: Sequence[Binary]) -> bool:
    """Whether it stands on a module of its own, and neither asks for a framework nor imports one."""
    plug_ins = [one for one in binaries if one.framework]
    frameworks = {one.framework for one in plug_ins}
    own = [module_name(one.inner) for one in binaries if not one.framework and is_named_a_module(one.name)]
    is_linked = any(
        plug_in.name in one.needed for one in binaries if not one.framework for plug_in in plug_ins
    )
    if not own or is_linked or not frameworks.isdisjoint(contents.firm_requirements):
        return False
    theirs = {*frameworks, *(module_name(one.inner) for one in plug_ins)}
    # It may pick its own modules at run time, and then only their number tells.
    stands_alone = len(own) > _FEW_PLUG_INS * len(plug_ins) or not contents.always_imported.isdisjoint(own)
    stands_alone = stands_alone or (bool(contents.sources) and _has_own_kernels(binaries, plug_ins))
    return stands_alone and contents.always_imported.isdisjoint(theirs)


def _has_own_kernels(binaries: Sequence[Binary], plug_ins: Sequence[Binary]) -> bool:
    """In a module that extends no framework, while no plug-in is named as a main module is."""
    kernels = (one for one in binaries if one.uses_cuda and not (one.framework or one.name.startswith("lib")))
    return any(kernels) and not any(_USUAL_MAIN.fullmatch(one.name.partition(".")[0]) for one in plug_ins)


def _is_unintended(failure: LoadFailure) -> bool:
    """Whoever installed TensorRT means its plug-ins to find it."""
    is_out_of_reach = failure.good_copy and read_name(failure.library or "").family is TENSORRT
    return failure.cause in _NEVER_INTENDED or bool(is_out_of_reach)


def _if_all_fail(parts: Sequence[_Part]) -> Sequence[_Part]:
    return parts if all(part.failure for part in parts) else []


def _if_most_lack_an_extra(parts: Sequence[_Part]) -> Sequence[_Part]:
    """Then the package imports and does little. What it has most builds for is what it is about."""
    lacking = sorted(filter(_lacks_an_extra, parts), key=lambda part: -len(part.attempts))
    lost, whole = (sum(len(part.attempts) for part in group) for group in (lacking, parts))
    return lacking[:1] if 2 * lost > whole else []


def _lacks_an_extra(part: _Part) -> bool:
    """Such as FFmpeg or MPI, which a plug-in needs and its package does not."""
    failure = part.failure
    return bool(failure and failure.cause == "library" and not is_cuda_library(failure.library or ""))


def _is_named_main(part: _Part, contents: Contents) -> bool:
    """`pkg/_C.so`, `pkg/lib/libpkg.so`, or a module that stands by itself."""
    *directories, stem = module_name(part.binary.inner).split(".")
    if not directories:
        return part.is_extension
    if _USUAL_MAIN.fullmatch(stem):
        return len(directories) == 1
    own = {directories[0].lower(), contents.name.replace("-", "_")}
    return len(directories) < _DEEPEST_MAIN and _AROUND_A_NAME.sub("", stem).lower() in own
