"""Splits CSV and TSV into rows and cells, in a given dialect. The work is done by kernels/csv_rows.py."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from itertools import pairwise
from typing import NamedTuple

import numpy as np
import pyarrow as pa

from cluster import arrow, config, native
from cluster.inputs import kernels as k
from cluster.native.library import address

_PADDING = b"\n" * 8
_MOST_CELLS = 1 << 18  # in a block; short rows of a wide table have far more cells than bytes


class Dialect(NamedTuple):
    """How a table is written."""

    separator: int
    quoting: int  # one of the four in `kernels`
    spaced: bool  # as in `a, "b"`
    cr_ends_rows: bool  # otherwise a carriage return with no line feed is text
    one_column: bool = False  # so that a separator is text
    may_be_plain: bool = False  # it is not known that the table uses quotes at all


class CsvRow(NamedTuple):
    cells: list[bytes]  # a last one stands for those of an unclosed row, or past config.MOST_COLUMNS
    size: int  # the number of cells
    signs: int
    start: int
    end: int


def rows_in(data: bytes, start: int, ended: bool, dialect: Dialect) -> Iterator[CsvRow]:
    """Each whole row from `start`, blank and malformed ones too. `ended` says that nothing follows `data`."""
    split_row, most = native.load(k.__name__).split_row, config.MOST_COLUMNS
    padded, settings = data + _PADDING, np.array(dialect, np.int64)
    text, edges, figures = np.empty(len(padded), np.uint8), np.empty(most + 1, np.int64), np.empty(k.FIGURES, np.int64)
    edges[0] = 0
    source, options, *outputs = map(address, (padded, settings, text, edges, figures))  # once, as it is slow
    while start < len(data):
        if (end := split_row(source, start, len(data), ended, options, most, *outputs)) < 0:
            return
        size, signs = int(figures[k.CELLS]), int(figures[k.SIGNS])
        ends = [0] if signs & k.UNCLOSED else edges[: min(size, most) + 1].tolist()
        joined = text[: ends[-1]].tobytes()
        rest = [b"..."] if signs & (k.UNCLOSED | k.OVERFULL) else []
        yield CsvRow([joined[a:b] for a, b in pairwise(ends)] + rest, size, signs, start, end)
        start = end


class RowBlock:
    """The whole rows at the start of `data`, with the cells at the given places of a table that has `width` columns.

    Rows that are written as `header` is are left out.
    """

    def __init__(
        self, data: bytes, ended: bool, dialect: Dialect, width: int, header: bytes, places: Sequence[int]
    ) -> None:
        self.data, self.ended = data, ended
        most_rows = min(len(data), _MOST_CELLS // len(places) + 1) if places else len(data)
        self._text = np.empty(len(data) + len(_PADDING), np.uint8)
        spans, figures = np.empty((most_rows, len(places), 2), np.int64), np.zeros(k.FIGURES, np.int64)
        figures[k.BAD_AT] = figures[k.JOINED_AT] = -1
        source = data + _PADDING, len(data), ended, np.array(dialect, np.int64), width, header, len(header)
        scratch = self._text, np.empty(width + 1, np.int64)
        wanted = np.array(places, np.int64), len(places), spans, most_rows
        self.size: int = native.load(k.__name__).split_rows(*source, *scratch, *wanted, figures)
        self.figures: list[int] = figures.tolist()
        self._spans = spans[: self.figures[k.ROWS]]

    def columns(self) -> list[pa.Array]:
        """A large_string array for each place. A cell that a short row lacks is null."""
        rows, wanted, _ = self._spans.shape
        offsets, cells = np.empty(rows * wanted + 1, np.int64), np.empty(self.size, np.uint8)
        native.load(k.__name__).gather_columns(self._text, self._spans, rows, wanted, offsets, cells)
        valid = None
        if self.figures[k.RAGGED_LINES]:
            valid = arrow.bitmap(self._spans[:, :, 0].T >= 0)
        joined = arrow.from_buffers(cells[: offsets[-1]], offsets, valid)
        return [joined.slice(column * rows, rows) for column in range(wanted)]
