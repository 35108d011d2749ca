"""Finds the rows of a batch that have equal keys."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa

from cluster import arrow
from cluster.graph.columnar import arrays
from cluster.graph.columnar.batches import Batch
from cluster.graph.columnar.values import StepError, values_of
from cluster.graph.kernels import NUMBER_MASK, STATE_SIZE

SLOTS_PER_ROW = 2
LONG_RUN = 8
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
        arrays.kernels().add_rows(self.ids, len(self.ids), amounts, totals)
        return totals


def group(batch: Batch, by: Sequence[str]) -> Groups:
    groups = None
    for name in by:
        groups = group_column(name, batch[name], groups if groups and groups.size > 1 else None)
    return groups or _one_group(len(batch))


def group_column(name: str, column: pa.Array, within: Groups | None = None) -> Groups:
    """Groups rows by one column. Rows that are in different groups of `within` stay apart."""
    seen: dict[Any, int] = {}
    keys = _keys_of(name, column, lambda value: seen.setdefault(value, len(seen)))
    if column.null_count:
        keys = _Keys(np.where(arrow.present(column), _KeyTable(keys).groups.ids, -1))
    if within is None:
        return _by_runs(keys) or _KeyTable(keys).groups
    if (within.ids[1:] >= within.ids[:-1]).all():
        return _KeyTable(keys, runs=within.ids).groups
    return _KeyTable(_Keys(keys.values if keys.data is ABSENT else _KeyTable(keys).groups.ids, highs=within.ids)).groups


def gather(ids: np.ndarray, size: int) -> tuple[np.ndarray, np.ndarray]:
    """Returns the rows in stable order of their ids, and the `size + 1` edges between the ids in that order."""
    order, edges = arrays.empty(len(ids)), np.zeros(size + 1, np.int64)
    arrays.kernels().add_rows(ids, len(ids), ABSENT, edges[1:])
    arrays.kernels().order_rows(ids, len(ids), edges.cumsum(out=edges).copy(), order)
    return order, edges


class KeyIndex:
    """A hash index of a batch of keys with no None, in which the rows of other batches can be looked up."""

    def __init__(self, keys: Batch) -> None:
        self._seen: dict[Any, int] = {}
        self._tables: list[_KeyTable] = []  # for each column, and for each pair of the columns before it and itself
        self._number(keys, lambda value: self._seen.setdefault(value, len(self._seen)), self._add)
        self.groups = self._tables[-1].groups if self._tables else _one_group(len(keys))

    def find(self, keys: Batch) -> np.ndarray:
        """Returns each row's group, or -1. The columns must have the types of the index's own."""
        if not self.groups.size:
            return np.full(len(keys), -1)
        tables = iter(self._tables)
        ids = self._number(keys, lambda value: self._seen.get(value, -1), lambda each: next(tables).find(each))
        for column in keys.columns:
            if column.null_count:
                ids[~arrow.present(column)] = -1
        return ids

    def _add(self, keys: _Keys) -> np.ndarray:
        self._tables.append(_KeyTable(keys))
        return self._tables[-1].groups.ids

    @staticmethod
    def _number(keys: Batch, code: Callable[[Any], int], look_up: Callable[[_Keys], np.ndarray]) -> np.ndarray:
        ids = None
        for name in keys.schema.names:
            own = look_up(_keys_of(name, keys[name], code))
            ids = own if ids is None else look_up(_Keys(own, highs=ids))
        return np.zeros(len(keys), np.int64) if ids is None else ids


def compared_in_python(arrow_type: pa.DataType) -> bool:
    return isinstance(arrow_type, pa.BaseExtensionType) or pa.types.is_nested(arrow_type)


def float_bits(floats: np.ndarray) -> np.ndarray:
    """Turns floats into integer keys. Both zeros are one key, and so are all NaNs."""
    return np.where(np.isnan(floats), np.nan, floats + 0.0).view(np.int64)


class _Keys(NamedTuple):
    """Keys as the kernels take them: integers, pairs of integers, or the offsets and bytes of texts."""

    values: np.ndarray
    data: Any = ABSENT
    highs: Any = ABSENT

    @property
    def rows(self) -> int:
        return len(self.values) - (self.data is not ABSENT)


class _KeyTable:
    def __init__(self, keys: _Keys, runs: Any = ABSENT) -> None:
        """With `runs`, rows are equal only within one, and the table need only be as large as the longest."""
        rows = keys.rows
        # numpy asks for huge pages, which spare a large table most of its misses in the address cache.
        slots, known = np.empty(SLOTS_PER_ROW * rows, np.uint32), np.empty(2 * rows, np.int64)
        ids, firsts, state = arrays.empty(rows), arrays.empty(rows), np.empty(STATE_SIZE, np.int64)
        state[NUMBER_MASK] = (1 << rows.bit_length()) - 1
        size = arrays.kernels().number_rows(*keys, rows, runs, slots, len(slots), known, state, firsts, ids)
        self._parts = slots, known, keys.data, state
        self.groups = Groups(ids, firsts[:size])

    def find(self, keys: _Keys) -> np.ndarray:
        arrays.kernels().find_rows(*keys, keys.rows, *self._parts, ids := arrays.empty(keys.rows))
        return ids


def _by_runs(keys: _Keys) -> Groups | None:
    """Groups integers with one lookup for each run, if they come in long runs, as the ids of documents do."""
    if keys.data is not ABSENT or keys.rows < arrays.MANY_ROWS:
        return None
    changes = keys.values[1:] != keys.values[:-1]
    if LONG_RUN * np.count_nonzero(changes) > keys.rows:
        return None
    starts = np.concatenate([[0], np.flatnonzero(changes) + 1])
    runs = _KeyTable(_Keys(keys.values[starts])).groups
    return Groups(np.repeat(runs.ids, np.diff(starts, append=keys.rows)), starts[runs.firsts])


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


def _one_group(rows: int) -> Groups:
    return Groups(np.zeros(rows, np.int64), np.zeros(min(1, rows), np.int64))
