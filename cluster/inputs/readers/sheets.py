"""Reads spreadsheets. Each sheet is a table, with a header of its own."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from itertools import chain, groupby
from operator import itemgetter

import pyarrow as pa

from cluster import arrow
from cluster.errors import Unreadable
from cluster.inputs import report, sandbox
from cluster.inputs.extractors.packages import OLD_OFFICE, ZIP
from cluster.inputs.open_piece import OpenPiece
from cluster.inputs.readers.csv_header import SAMPLED_ROWS, accept_header, find_header, is_unlike_data
from cluster.inputs.readers.request import ReadRequest
from cluster.inputs.records import flat

Rows = list[list[bytes]]  # a blank row has no cells


def read(piece: OpenPiece, request: ReadRequest) -> Iterator[pa.RecordBatch]:
    if piece.head and not piece.head.startswith((ZIP, OLD_OFFICE)):  # many a program's "Excel export" is such
        real = "html" if b"<table" in piece.head.lower() else "csv"
        raise Unreadable(f"it is no spreadsheet; name its real format, as in {piece.advice('--as', real)}")
    for _, items in groupby(sandbox.extract(piece, "sheets", piece.chunks(), piece.source.size), itemgetter(0)):
        yield from (sheet := Sheet(map(itemgetter(1), items), request.fields, piece)).read(request)
        piece.tallies[report.UNUSED_SHEETS] += not sheet.is_used


class Sheet(flat.FlatTable):
    """One sheet of a workbook. It can be read once, and only before the next sheet is."""

    def __init__(self, parts: Iterator[Rows], wanted: Sequence[str], piece: OpenPiece) -> None:
        self._piece, self._wanted, self._first, self._later = piece, wanted, next(parts), parts
        self.is_used = False
        self._place = find_header(self._first[:SAMPLED_ROWS], wanted)
        if piece.header == "no":
            super().__init__([str(number) for number in range(1, len(self._first[0]) + 1)])
        else:
            super().__init__([cell.decode().strip() for cell in self._first[self._place]])

    def batches(self, names: Sequence[str]) -> Iterator[pa.RecordBatch]:
        self.is_used = True
        places, first, header = self.places(names), self._first, None
        if self._piece.header != "no":
            header = first[self._place] if is_unlike_data(first[self._place]) else None
            first = first[accept_header(self._piece, first[:SAMPLED_ROWS], self._place, self._wanted) :]
        for part in chain([first], self._later):
            if repeated := sum(row == header for row in part):
                self._piece.tallies[report.HEADER_ROWS] += repeated
            if rows := [row for row in part if row and row != header]:
                cells = [arrow.from_list([row[place] for row in rows]) for place in places]
                yield pa.RecordBatch.from_arrays(cells, [self.names[place] for place in places])
