"""Joins two batches, many to many, through a hash table."""

from __future__ import annotations

from collections.abc import Iterator
from typing import Literal

import numpy as np
import pyarrow as pa

from cluster import arrow
from cluster.graph.columnar import batches
from cluster.graph.columnar.batches import Batch
from cluster.graph.columnar.grouping import KeyIndex, gather
from cluster.graph.columnar.values import StepError
from cluster.graph.operators.base import OTHERS, Gatherer, Wanted

JoinType = Literal["inner", "left", "right", "outer"]
# Whether the left and the right side keep their records that match nothing.
KEEPS = {"inner": (False, False), "left": (True, False), "right": (False, True), "outer": (True, True)}
INDEX_BYTES_PER_ROW = 48  # at most, in each table of a KeyIndex


class Join(Gatherer):
    constant: int | None = None  # the side that is the same batch in every call, and so is indexed once
    _held: _BuildSide | None = None

    def __init__(self, on: tuple[str, ...], how: JoinType, suffixes: tuple[str, str]) -> None:
        self.needs = self.keys = on
        self.keeps, self.suffixes = KEEPS[how], suffixes

    def reads(self, wanted: Wanted) -> Wanted:
        return super().reads(OTHERS)  # there is no telling which side has a column

    def uses(self, wanted: Wanted) -> Wanted:
        return wanted.union(self.keys, (name.removesuffix(suffix) for name in wanted for suffix in self.suffixes))

    def index_size(self, rows: int) -> int:
        return INDEX_BYTES_PER_ROW * rows * max(1, 2 * len(self.keys) - 1)

    def apply(self, *inputs: Batch) -> Iterator[Batch]:
        side = 1 if self.constant is None else self.constant
        key_types = batches.widen(*(each.select(self.keys).schema for each in inputs))
        held = self._held
        if held is None or held.records is not inputs[side] or not held.keys.schema.equals(key_types):
            held = self._held = None  # its memory first
            held = _BuildSide(inputs[side], batches.conform(inputs[side].select(self.keys), key_types))
            self._held = None if self.constant is None else held
        keys = batches.conform(inputs[1 - side].select(self.keys), key_types)
        left_keys, right_keys = (keys, held.keys) if side else (held.keys, keys)
        left, right = self._renamed(*(batches.without(each, self.keys) for each in inputs))
        sides = batches.beside(left_keys, left), right
        schema = pa.schema([*sides[0].schema, *right.schema])
        yield batches.concat([], schema)

        ids = held.index.find(keys)
        # Where each record has one partner, as in a lookup, they pass on without a copy.
        passing = 1 - side if held.unique and (ids >= 0).all() else None
        alone = [np.ones(len(each), bool) if keeps else None for each, keeps in zip(inputs, self.keeps, strict=True)]
        for pair in held.pairs(ids, batches.rows_per_batch(*sides)):
            picks = list(zip(sides, pair if side else pair[::-1], strict=True))
            for span in batches.spans(*(pick for port, pick in enumerate(picks) if port != passing)):
                parts = [
                    batch.slice(rows[span][0], len(rows[span])) if port == passing else batches.take(batch, rows[span])
                    for port, (batch, rows) in enumerate(picks)
                ]
                yield batches.beside(*parts)
            for marks, (_, rows) in zip(alone, picks, strict=True):
                if marks is not None:
                    marks[rows] = False
        for marks, records in zip(alone, (sides[0], batches.beside(right_keys, right)), strict=True):
            if marks is not None:
                yield from batches.slices(batches.conform(batches.take(records, np.flatnonzero(marks)), schema))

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

    def __init__(self, records: Batch, keys: Batch) -> None:
        self.records, self.keys = records, keys
        present = None
        if lacking := [~arrow.present(column) for column in keys.columns if column.null_count]:
            present = np.flatnonzero(~np.logical_or.reduce(lacking))
            keys = batches.take(keys, present)
        self.index = KeyIndex(keys)
        groups = self.index.groups
        self.unique = groups.size == len(records)
        if not self.unique:
            order, self._edges = gather(groups.ids, groups.size)
            self._order = order if present is None else present[order]

    def pairs(self, ids: np.ndarray, step: int) -> Iterator[tuple[np.ndarray, np.ndarray]]:
        """Yields rows of `ids` and of their partners, `step` at a time, as all may not fit in memory."""
        found = np.flatnonzero(ids >= 0)
        ids = ids if len(found) == len(ids) else ids[found]
        if self.unique:
            for start in range(0, len(ids), step):
                yield found[start : start + step], ids[start : start + step]
            return
        firsts = self._edges[ids]
        partners = self._edges[ids + 1] - firsts
        ends, total = np.cumsum(partners), int(partners.sum())
        for start in range(0, total, step):
            stop = min(start + step, total)
            some = slice(np.searchsorted(ends, start, "right"), np.searchsorted(ends, stop) + 1)
            begins = ends[some] - partners[some]
            repeats = np.minimum(ends[some], stop) - np.maximum(begins, start)
            places = np.repeat(firsts[some] - begins, repeats) + np.arange(start, stop)
            yield np.repeat(found[some], repeats), self._order[places]
