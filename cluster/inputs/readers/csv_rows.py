"""Splits CSV and TSV into rows and cells, in a given dialect. The work is done by kernels/csv_rows.py."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np
import pyarrow as pa

from cluster import arrow, native
from cluster.inputs import kernels as k
from cluster.inputs.records import arrays

_PADDING = b"\n" * 8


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

    def column(self, rank: int, place: int) -> pa.Array:
        """Returns the wanted column of this rank, and at this place, in the rows of data. A short row has a null."""
        is_data, is_there = self.signs & (k.BAD_ROW | k.BLANK | k.REPEATED_HEADER) == 0, self.widths > place
        cells, (text, edges) = self.firsts[:-1][is_data & is_there] + rank, arrow.buffers_of(self.cells)
        copy, offsets = np.empty(len(text), np.uint8), np.empty(len(cells) + 1, np.int64)
        native.load(k.__name__).gather(text, len(text), edges, cells, len(cells), copy, offsets)
        return arrays.spread(arrow.from_buffers(copy[: offsets[-1]], offsets), is_there[is_data])
