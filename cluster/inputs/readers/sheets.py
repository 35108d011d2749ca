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
from cluster.inputs.readers.csv_layout import SAMPLED_ROWS, header_place, is_data, is_unlike_data
from cluster.inputs.records import flat
from cluster.inputs.records.columns import Records, TextBatch

Rows = list[list[bytes]]  # a blank row has no cells


def texts(piece: OpenPiece) -> Iterator[TextBatch]:
    return flat.texts(piece, _sheets(piece, piece.reading.fields))


def records(piece: OpenPiece, wanted: Sequence[str] | None) -> Iterator[Records]:
    return flat.records(piece, _sheets(piece, wanted or piece.reading.fields), wanted)


def _sheets(piece: OpenPiece, wanted: Sequence[str]) -> Iterator[Sheet]:
    if piece.head and not piece.head.startswith((ZIP, OLD_OFFICE)):  # many a program's "Excel export" is such
        real = "html" if b"<table" in piece.head.lower() else "csv"
        raise Unreadable(f"it is no spreadsheet; name its real format, as in {piece.advice('--as', real)}")
    for _, items in groupby(sandbox.extract(piece, "sheets", piece.chunks(), piece.source.size), itemgetter(0)):
        yield (sheet := Sheet(map(itemgetter(1), items), wanted, piece))
        piece.tallies[report.UNUSED_SHEETS] += not sheet.is_used


class Sheet(flat.FlatTable):
    """One sheet of a workbook. It can be read once, and only before the next sheet is."""

    def __init__(self, parts: Iterator[Rows], wanted: Sequence[str], piece: OpenPiece) -> None:
        first = next(parts)
        self._piece, self._header = piece, None
        if piece.no_header:
            given = [str(number) for number in range(1, len(first[0]) + 1)]
        else:
            place = header_place(first[:SAMPLED_ROWS], wanted)
            if is_data(first[place], first[place + 1 : SAMPLED_ROWS], wanted):
                piece.doubt_header()
            self._header = first[place] if is_unlike_data(first[place]) else None
            given, first = [cell.decode().strip() for cell in first[place]], first[place + 1 :]
        super().__init__(given)
        self.is_used = False
        self._parts = chain([first], parts)

    def batches(self, names: Sequence[str]) -> Iterator[pa.RecordBatch]:
        self.is_used = True
        places = self.places(names)
        for part in self._parts:
            if repeated := sum(row == self._header for row in part):
                self._piece.tallies[report.HEADER_ROWS] += repeated
            if rows := [row for row in part if row and row != self._header]:
                cells = [arrow.from_list([row[place] for row in rows]) for place in places]
                yield pa.RecordBatch.from_arrays(cells, [self.names[place] for place in places])
