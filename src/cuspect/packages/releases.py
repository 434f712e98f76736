"""Names of packages, and version numbers as NVIDIA writes them."""

import re


def canonical(name: str) -> str:
    """The one spelling of a package's name."""
    return re.sub(r"[-_.]+", "-", name).lower()


def cuda_release(number: int) -> str:
    """13020 is 13.2."""
    return f"{number // 1000}.{number % 1000 // 10}"


def numbers(version: str | None) -> tuple[int, ...]:
    """`9.24.0.43` and `2.1.0+cu121` as integers, up to the first part that is none."""
    leading = re.match(r"\d+(?:\.\d+)*", version or "")
    return tuple(map(int, leading[0].split("."))) if leading else ()


def is_before(version: str, bound: str | None) -> bool:
    """A checkout has no release, or calls itself 0.0.0. It counts as the newest."""
    return any(numbers(version)) and numbers(version) < numbers(bound)


def public_version(version: str) -> str:
    """`2.1.0+cu121` without the name of its build: `2.1.0`."""
    return version.partition("+")[0]


def without_condas_number(torch_version: str) -> str:
    """conda-forge's torch calls itself `2.5.1.post303` after its build."""
    return re.sub(r"\.post\d+$", "", torch_version)


def tag_of(version: str) -> str:
    """The name of the build: `cu121` of `2.1.0+cu121`."""
    return version.partition("+")[2]


def releases_differ(one: str | None, other: str | None, parts: int = 4) -> bool:
    """Whether both are known and differ in their first `parts`, as far as both go."""
    return any(a != b for a, b in zip(numbers(one)[:parts], numbers(other), strict=False))
