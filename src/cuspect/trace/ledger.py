"""Adds up the costs of topics over units."""

from collections.abc import Iterator
from functools import cached_property
from typing import get_args

import numpy as np

from cuspect.trace.numbering import Flags, Integers, Numbering, Numbers
from cuspect.trace.topics import Topic, TopicKind

_KINDS = get_args(TopicKind)


class Ledger:
    """A row of sums for each topic. The last column counts the units that hold the topic."""

    def __init__(self, columns: int) -> None:
        self._numbers: Numbering[Topic] = Numbering()
        self._rows = np.zeros((0, columns + 1), np.int64)

    def add(self, topics: list[Topic], costs: Integers) -> None:
        numbers = self._numbers.numbers(topics)
        if len(self._numbers) > len(self._rows):
            self._rows = np.pad(self._rows, ((0, len(self._numbers) // 2 + len(topics)), (0, 0)))
        self._rows[numbers, :-1] += costs
        self._rows[numbers, -1] += 1

    @property
    def rows(self) -> Integers:
        return self._rows[: len(self._numbers)]

    def of_kind(self, *kinds: TopicKind) -> Flags:
        return np.isin(self._kinds, [_KINDS.index(kind) for kind in kinds])

    @cached_property
    def _kinds(self) -> Integers:
        """Only to be used once every unit has been added."""
        return np.array([_KINDS.index(kind) for kind, _ in self._numbers], np.int64)

    def largest(self, metric: Numbers, among: Flags, top: int | None) -> Iterator[tuple[Topic, list[int]]]:
        topics = list(self._numbers)
        chosen = sorted(contenders(metric, among, top).tolist(), key=lambda row: (-metric[row], topics[row]))
        return ((topics[row], self._rows[row].tolist()) for row in chosen[:top])


def contenders(metric: Numbers, among: Flags, top: int | None) -> Integers:
    """The rows with the `top` largest values, and those that tie with the last of them."""
    rows = np.flatnonzero(among)
    if top is None or len(rows) <= top:
        return rows
    last = float(np.partition(metric[rows], -top)[-top])
    return np.flatnonzero(among & (metric >= last))
