"""Splits CSV and TSV into rows and cells, in a given dialect. The work is done by kernels/csv_rows.py."""

from __future__ import annotations

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
import pyarrow as pa

from cluster import arrow, native
from cluster.inputs import kernels as k
from cluster.inputs.records import arrays

_PADDING = b"\n" * 8
_SLACK = 32  # bytes that copying a short cell may write


class Dialect(NamedTuple):
    """How a table is written."""

    separator: int
    quoting: int  # one of the four in `kernels`
    spaced: bool  # as in `a, "b"`
    cr_ends_rows: bool  # otherwise a carriage return with no line feed is text
    one_column: bool = False  # so that a separator is text
    may_be_plain: bool = False  # it is not known that the table uses quotes at all


class RowBlock:
    """Some whole rows of `data`, from `start` to `size`. `ended` says that nothing follows `data`.

    `wanted` has a byte for each column of the table, which is 1 if its cells are to be kept in `cells`. For each row,
    `starts` has its offset, `firsts` the place of its first kept cell, `widths` its number of cells and `signs` the
    bits in `kernels`. The first two have one more item, for the end.
    """

    def __init__(
        self, data: bytes, ended: bool, dialect: Dialect, wanted: bytes, header: bytes = b"", start: int = 0
    ) -> None:
        self.data, padded = data, data + _PADDING
        text, edges = np.empty(len(padded), np.uint8), np.empty(k.MOST_CELLS + len(wanted) + 1, np.int64)
        table, signs = np.empty((3, k.MOST_ROWS + 1), np.int64), np.empty(k.MOST_ROWS, np.uint16)
        ragged, split_rows = np.zeros(1, np.int64), native.load(k.__name__).split_rows
        settings = np.array(dialect, np.int64), wanted, len(wanted), header, len(header)
        rows = split_rows(padded, start, len(data), ended, *settings, text, edges, *table, signs, ragged)
        self.starts, self.firsts = table[:2, : rows + 1]
        self.widths, self.signs = table[2, :rows], signs[:rows]
        self.size, self.ended = int(self.starts[-1]), ended
        self.cells = arrow.from_buffers(text, edges[: self.firsts[-1] + 1])
        # The lines of rows that are malformed or not as wide as the table, and the rows with a quote out of place.
        self.misfits = int(ragged[0]), self.count(k.STRAY)

    def count(self, signs: int) -> int:
        """Returns how many rows have any of these bits."""
        return int(np.count_nonzero(self.signs & signs))

    def batches(self, columns: dict[int, str]) -> Iterator[pa.RecordBatch]:
        """Yields the rows of data. `columns` names the wanted ones, by their places. A short row has nulls."""
        data_rows = np.flatnonzero(self.signs & (k.BAD_ROW | k.BLANK | k.REPEATED_HEADER) == 0)
        places, ranks = np.array(list(columns))[:, None], np.arange(len(columns))[:, None]
        step = 1 + k.MOST_CELLS // len(columns)  # short rows of a wide table have far more nulls than bytes
        for start in range(0, len(data_rows), step):
            rows = data_rows[start : start + step]
            is_there = self.widths[rows] > places  # column after column
            cells = arrays.spread(self._gathered((self.firsts[rows] + ranks)[is_there]), is_there.ravel())
            parts = [cells.slice(first, len(rows)) for first in range(0, len(cells), len(rows))]
            yield pa.record_batch(parts, list(columns.values()))

    def _gathered(self, cells: np.ndarray) -> pa.Array:
        text, edges = arrow.buffers_of(self.cells)
        copy, offsets = np.empty(len(text) + _SLACK, np.uint8), np.empty(len(cells) + 1, np.int64)
        native.load(k.__name__).gather(text, len(text), edges, cells, len(cells), copy, offsets)
        return arrow.from_buffers(copy[: offsets[-1]], offsets)
