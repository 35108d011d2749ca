"""Finds the rows of a batch that have equal keys."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from itertools import pairwise
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa

from cluster import arrow
from cluster.graph.columnar import arrays
from cluster.graph.columnar.batches import Batch
from cluster.graph.columnar.values import StepError, values_of
from cluster.graph.kernels import BLOCK, ENTRY_SIZE

SLOTS_PER_ROW = 2
ABSENT = 0  # in place of an array that a kernel can do without


class Groups(NamedTuple):
    """A division of rows into groups, which are numbered in the order of their first rows."""

    ids: np.ndarray  # each row's group
    firsts: np.ndarray  # each group's first row

    @property
    def size(self) -> int:
        return len(self.firsts)

    def totals(self, amounts: np.ndarray) -> np.ndarray:
        totals = np.zeros(self.size, np.int64)
        np.add.at(totals, self.ids, amounts)
        return totals

    def values(self, column: pa.Array) -> tuple[pa.Array, np.ndarray]:
        """Returns the values other than None, with each group's together and in order, and the edges of the groups."""
        present = np.flatnonzero(arrow.present(column))
        order, edges = gather(self.ids[present], self.size)
        return arrays.take(column, present[order]), edges

    def lists(self, column: pa.Array) -> list[list[Any]]:
        """Returns the list of each group's values other than None."""
        values, edges = self.values(column)
        listed = values_of(values)
        return [listed[start:stop] for start, stop in pairwise(edges.tolist())]


def group(batch: Batch, by: Sequence[str]) -> Groups:
    groups = Groups(np.zeros(len(batch), np.int64), np.zeros(min(1, len(batch)), np.int64))
    for name in by:
        keys = _keys_of(name, batch[name], _numbering({}))
        if batch[name].null_count:
            keys = _Keys(np.where(arrow.present(batch[name]), _KeyTable(keys).groups.ids, -1))
        if groups.size <= 1:
            groups = _KeyTable(keys).groups
        elif (groups.ids[1:] >= groups.ids[:-1]).all():  # as with the words of documents
            groups = _KeyTable(keys, runs=groups).groups
        else:
            groups = _KeyTable(_pairs(groups.ids, _KeyTable(keys).groups.ids)).groups
    return groups


def distinct_values(batch: Batch, name: str) -> tuple[list[Any], np.ndarray]:
    """Returns the distinct values of a column, and the place of each row's value among them."""
    groups = group(batch, [name])
    return values_of(arrays.take(batch[name], groups.firsts)), groups.ids


def gather(ids: np.ndarray, size: int) -> tuple[np.ndarray, np.ndarray]:
    """Returns the rows in stable order of their ids, and the `size + 1` edges between the ids in that order."""
    order, edges = arrays.empty(len(ids)), np.append(0, np.bincount(ids, minlength=size).cumsum())
    arrays.kernels().order_rows(ids, len(ids), edges.copy(), order)
    return order, edges


class KeyIndex:
    """A hash index of a batch of keys, in which the rows of other batches can be looked up.

    Each key has a number below the number of rows, and `ids` has that of each row. A key that holds None has -1.
    """

    def __init__(self, keys: Batch) -> None:
        self._codes: dict[Any, int] = {}
        self._tables: dict[str | int, _KeyTable] = {}  # by name for a column; by place for it and those before it
        self.ids = self._numbers(keys, _numbering(self._codes))

    def find(self, keys: Batch) -> np.ndarray:
        """Returns the number of each row's key, or -1. The columns must have the types of the index's own."""
        if not len(self.ids):
            return np.full(len(keys), -1)
        return self._numbers(keys, lambda value: self._codes.get(value, -1))

    def _numbers(self, keys: Batch, code: Callable[[Any], int]) -> np.ndarray:
        ids, complete = np.zeros(len(keys), np.int64), np.ones(len(keys), bool)
        for place, name in enumerate(keys.schema.names):
            own = self._look_up(name, _keys_of(name, keys[name], code))
            ids = self._look_up(place, _pairs(ids, own)) if place else own
            complete &= arrow.present(keys[name])
        return np.where(complete, ids, -1)

    def _look_up(self, table: str | int, keys: _Keys) -> np.ndarray:
        if table in self._tables:
            return self._tables[table].find(keys)
        self._tables[table] = _KeyTable(keys)
        return self._tables[table].groups.ids


def _pairs(first: np.ndarray, second: np.ndarray) -> _Keys:
    """Makes one key of two numbers of groups. It is negative if either is -1."""
    return _Keys(first << 32 | second)


def _numbering(codes: dict[Any, int]) -> Callable[[Any], int]:
    return lambda value: codes.setdefault(value, len(codes))


def compared_in_python(arrow_type: pa.DataType) -> bool:
    return isinstance(arrow_type, pa.BaseExtensionType) or pa.types.is_nested(arrow_type)


def float_bits(floats: np.ndarray) -> np.ndarray:
    """Turns floats into integer keys. Both zeros are one key, and so are all NaNs."""
    return np.where(np.isnan(floats), np.nan, floats + 0.0).view(np.int64)


class _Keys(NamedTuple):
    """Keys as the kernels take them: integers, or the offsets and bytes of texts."""

    values: np.ndarray
    data: Any = ABSENT

    @property
    def rows(self) -> int:
        return len(self.values) - (self.data is not ABSENT)


class _KeyTable:
    def __init__(self, keys: _Keys, runs: Groups | None = None) -> None:
        """With `runs`, rows are equal only within one, and the table need only be as large as the longest."""
        rows = keys.rows
        longest = np.diff(runs.firsts, append=rows).max() if runs else rows
        # numpy asks for huge pages, which spare a large table most of its misses in the address cache.
        slots, known = np.zeros(SLOTS_PER_ROW * longest, np.uint32), np.empty(2 * rows, np.int64)
        self._parts = (
            slots,
            len(slots),
            (1 << rows.bit_length()) - 1,
            known,
            keys.data,
            arrays.empty(BLOCK * ENTRY_SIZE),
        )
        ids, firsts = arrays.empty(rows), arrays.empty(rows)
        size = arrays.kernels().number_rows(*keys, rows, *self._parts, ids, firsts, runs.ids if runs else ABSENT)
        self.groups = Groups(ids, firsts[:size])

    def find(self, keys: _Keys) -> np.ndarray:
        arrays.kernels().number_rows(*keys, keys.rows, *self._parts, ids := arrays.empty(keys.rows), ABSENT, ABSENT)
        return ids


def _keys_of(name: str, column: pa.Array, code: Callable[[Any], int]) -> _Keys:
    """Turns a column into keys. `code` gives an integer for a value that only Python can compare."""
    if compared_in_python(column.type):
        try:
            return _Keys(np.array([code(_frozen(value)) for value in values_of(column)], np.int64))
        except TypeError as error:
            raise StepError(f"column {name!r} can't be a key ({error}); make it text or a tuple") from None
    if column.type == pa.null() or not len(column):
        return _Keys(np.zeros(len(column), np.int64))
    if column.type in arrays.TEXTS:
        return _Keys(arrow.offsets_of(column), arrow.buffers_of(column)[0])
    if column.type == pa.float64():
        return _Keys(float_bits(arrow.numbers_of(column, np.float64)))
    if column.type == pa.bool_():
        column = column.cast(pa.int64())
    if (width := column.type.byte_width) == 8:
        return _Keys(arrow.numbers_of(column))
    return _Keys((column.offset + np.arange(len(column) + 1)) * width, column.buffers()[1])


def _frozen(value: Any) -> Any:
    if isinstance(value, list | tuple):
        return tuple(map(_frozen, value))
    if isinstance(value, dict):
        return frozenset((key, _frozen(each)) for key, each in value.items())
    return frozenset(value) if isinstance(value, set) else value
