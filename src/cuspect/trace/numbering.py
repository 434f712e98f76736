"""Numbers for names, so that arithmetic on them can be done in arrays."""

from collections.abc import Collection, Hashable
from typing import TypeVar

import numpy as np
from numpy.typing import NDArray

Integers = NDArray[np.int64]
Numbers = Integers | NDArray[np.float64]
Flags = NDArray[np.bool_]

Key = TypeVar("Key", bound=Hashable)


class Numbering(dict[Key, int]):
    """Gives each new key the next number."""

    def __missing__(self, key: Key) -> int:
        self[key] = number = len(self)
        return number

    def numbers(self, keys: Collection[Key]) -> Integers:
        return np.fromiter(map(self.__getitem__, keys), np.int64, len(keys))


def sums(groups: Integers, values: Integers | Flags, size: int) -> Integers:
    return np.bincount(groups, values, size).astype(np.int64)


def joined(parts: list[Integers]) -> Integers:
    """One array of all the parts, which are released."""
    whole = np.concatenate(parts) if parts else np.zeros(0, np.int64)
    parts.clear()
    return whole
