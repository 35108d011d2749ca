"""Reads spreadsheets. Each sheet is a table, with a header of its own."""

from __future__ import annotations

from collections.abc import Iterator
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

Rows = list[list[bytes]]  # a blank row has no cells


def read(piece: OpenPiece, request: ReadRequest) -> Iterator[pa.RecordBatch]:
    if piece.head and not piece.head.startswith((ZIP, OLD_OFFICE)):  # many a program's "Excel export" is such
        real = "html" if b"<table" in piece.head.lower() else "csv"
        raise Unreadable(f"it is no spreadsheet; name its real format, as in {piece.advice('--as', real)}")
    for _, items in groupby(sandbox.extract(piece, "sheets", piece.chunks(), piece.source.size), itemgetter(0)):
        yield from _read_sheet(piece, request, map(itemgetter(1), items))


def _read_sheet(piece: OpenPiece, request: ReadRequest, parts: Iterator[Rows]) -> Iterator[pa.RecordBatch]:
    first, repeat, has_header = next(parts), None, piece.header != "no"
    header = first[place := find_header(sample := first[:SAMPLED_ROWS], request.fields)]
    names = [cell.decode().strip() if has_header else str(number) for number, cell in enumerate(header, 1)]
    if not (columns := request.columns(names)):
        piece.tallies[report.UNUSED_SHEETS] += 1
        return
    if has_header:
        repeat = header if is_unlike_data(header) else None
        first = first[accept_header(piece, sample, place, request.fields) :]
    for part in chain([first], parts):
        piece.tallies[report.HEADER_ROWS] += sum(row == repeat for row in part)
        if rows := [row for row in part if row and row != repeat]:
            yield pa.record_batch({columns[place]: arrow.from_list([row[place] for row in rows]) for place in columns})
