"""Joins two batches, many to many, through a hash table."""

from __future__ import annotations

from collections.abc import Iterator
from typing import Literal

import numpy as np
import pyarrow as pa

from cluster.graph.columnar import batches
from cluster.graph.columnar.batches import Batch
from cluster.graph.columnar.grouping import KeyIndex, gather
from cluster.graph.columnar.values import StepError
from cluster.graph.operators.base import OTHERS, Gatherer, Wanted

JoinType = Literal["inner", "left", "right", "outer"]
# Whether the left and the right side keep their records that match nothing.
KEEPS = {"inner": (False, False), "left": (True, False), "right": (False, True), "outer": (True, True)}
PAIRS_AT_ONCE = 1 << 18  # as all of them may not fit in memory


class Join(Gatherer):
    kind = "joiner"
    constant: int | None = None  # the side that is the same batch in every call, and so is indexed once
    _held: _BuildSide | None = None

    def __init__(self, on: tuple[str, ...], how: JoinType, suffixes: tuple[str, str]) -> None:
        self.needs = self.keys = on
        self.keeps, self.suffixes = KEEPS[how], suffixes

    def reads(self, wanted: Wanted) -> Wanted:
        return super().reads(OTHERS)  # there is no telling which side has a column

    def uses(self, wanted: Wanted) -> Wanted:
        return wanted.union(self.keys, (name.removesuffix(suffix) for name in wanted for suffix in self.suffixes))

    def apply(self, *inputs: Batch) -> Iterator[Batch]:
        side = 1 if self.constant is None else self.constant
        key_types = batches.widen(*(each.select(self.keys).schema for each in inputs))
        build = self._held
        if not build or build.keys.schema != key_types:
            build = _BuildSide(batches.conform(inputs[side].select(self.keys), key_types))
        self._held = None if self.constant is None else build
        probes = batches.conform(inputs[1 - side].select(self.keys), key_types)
        keys = (probes, build.keys) if side else (build.keys, probes)
        left, right = self._renamed(*(batches.without(each, self.keys) for each in inputs))
        left = batches.beside(keys[0], left)
        schema = pa.schema([*left.schema, *right.schema])
        yield batches.concat([], schema)

        matched = [np.zeros(len(each), bool) for each in inputs]
        for pairs in build.pairs(probes):
            lefts, rights = pairs if side else pairs[::-1]
            matched[0][lefts] = matched[1][rights] = True
            for span in batches.spans((left, lefts), (right, rights)):
                yield batches.beside(batches.take(left, lefts[span]), batches.take(right, rights[span]))
        for keeps, records, marks in zip(self.keeps, (left, batches.beside(keys[1], right)), matched, strict=True):
            if keeps:
                yield from batches.slices(batches.conform(batches.take(records, np.flatnonzero(~marks)), schema))

    def _renamed(self, left: Batch, right: Batch) -> tuple[Batch, Batch]:
        shared = set(left.schema.names) & set(right.schema.names)
        names = [
            [name + suffix if name in shared else name for name in side.schema.names]
            for side, suffix in zip((left, right), self.suffixes, strict=True)
        ]
        every = [*self.keys, *names[0], *names[1]]
        if len(set(every)) < len(every):
            raise StepError(f"two columns would be named {max(every, key=every.count)!r}; give other suffixes")
        return left.rename_columns(names[0]), right.rename_columns(names[1])


class _BuildSide:
    """The side of a join in which the records of the other look up their partners."""

    def __init__(self, keys: Batch) -> None:
        self.keys, self._index = keys, KeyIndex(keys)
        self._order, edges = gather(self._index.ids + 1, len(keys) + 1)
        self._edges = edges[1:]  # past the keys that hold None
        self._is_lookup = (self._index.ids == np.arange(len(keys))).all()  # each key's number is its only row

    def pairs(self, probes: Batch) -> Iterator[tuple[np.ndarray, np.ndarray]]:
        """Yields rows of `probes`, and the rows of this side that have their keys."""
        ids = self._index.find(probes)
        found = np.flatnonzero(ids >= 0)
        ids = ids[found]
        if self._is_lookup:
            yield found, ids
            return
        firsts = self._edges[ids]
        partners = self._edges[ids + 1] - firsts
        ends, total = np.cumsum(partners), int(partners.sum())
        for start in range(0, total, PAIRS_AT_ONCE):
            stop = min(start + PAIRS_AT_ONCE, total)
            some = slice(np.searchsorted(ends, start, "right"), np.searchsorted(ends, stop) + 1)
            begins = ends[some] - partners[some]
            repeats = np.minimum(ends[some], stop) - np.maximum(begins, start)
            places = np.repeat(firsts[some] - begins, repeats) + np.arange(start, stop)
            yield np.repeat(found[some], repeats), self._order[places]
