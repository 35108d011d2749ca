"""Chooses a table's separator and header from its first rows."""

from __future__ import annotations

import re
from collections.abc import Sequence
from heapq import nlargest
from itertools import pairwise
from operator import attrgetter
from statistics import fmean, mode
from typing import NamedTuple

from cluster import arrow, config
from cluster.errors import Unreadable
from cluster.inputs import kernels as k
from cluster.inputs.open_piece import OpenPiece
from cluster.inputs.readers.csv_header import SAMPLED_ROWS, find_header, places_of
from cluster.inputs.readers.csv_quoting import quotings_of
from cluster.inputs.readers.csv_rows import Dialect, RowBlock
from cluster.options.values import separator_byte

TAB = ord("\t")
_MOST_BLANK_ROWS = 1000
_NEARLY_ALL = 0.8

_EXCEL_HINT = re.compile(rb'"?sep=([,;\t|])"?[,;\t|]*+(?:\r*+\n|\r)', re.IGNORECASE)
_ALL_QUOTED = re.compile(rb'"[^\t]*"(?:\t"[^\t]*")*+\s*')
_CR_ENDS_FIRST_ROW = re.compile(rb'[\r\n]*+(?:[^"\r\n]++|"[^"]*+"){0,1000}+\r++(?!\n)')


class CsvRow(NamedTuple):
    cells: list[bytes]  # a last one stands for those of an unclosed row, or past config.MOST_COLUMNS
    size: int  # the number of cells, which `cells` may fall short of
    signs: int
    line: bytes  # as it is written, without its end
    start: int
    end: int


class CsvLayout(NamedTuple):
    """One way to read a table's first rows. By the first four fields, the greater of two fits better."""

    has_field: bool
    has_columns: bool
    regular: float  # the share of rows that are as wide as the table
    width: int
    dialect: Dialect
    rows: list[CsvRow]
    header: int | None  # its place among the rows


def layout_of(piece: OpenPiece, sample: bytes, ended: bool, wanted: Sequence[str]) -> CsvLayout | None:
    """Returns the layout that fits best, or None if the sample has no whole row. Raises Unreadable if two fit."""
    start, no_header, quotes = 0, piece.header == "no", piece.option(piece.reading.quotes)
    usual = TAB if piece.format.name == "tsv" else ord(",")
    separators = [usual, *(other for other in b",;\t|" if other != usual and other in sample)]
    if hint := _EXCEL_HINT.match(sample):
        start, separators = hint.end(), list(hint[1])
    if given := piece.option(piece.reading.separator):
        separators = list(separator_byte(given))
    cr_ends_rows = _CR_ENDS_FIRST_ROW.match(sample, start) is not None or b"\n" not in sample

    def layout_in(dialect: Dialect) -> CsvLayout | None:
        rows = _first_rows(sample, start, ended, dialect)
        header = None if no_header else find_header([row.cells for row in rows], wanted)
        if not (filled := [row for row in rows[header:] if any(row.cells)]):
            return None
        line = filled[0].line
        if not dialect.spaced and _is_spaced(line, dialect.separator, no_header):
            return layout_in(dialect._replace(spaced=True))
        if header is None:
            width = mode(row.size for row in filled)
            has_field = any(not name.isdecimal() or int(name) <= width for name in wanted)
        elif any(row.signs & k.UNCLOSED for row in rows[: header + 1]):
            return None
        else:
            width = filled[0].size + _has_row_names(*filled)
            has_field = bool(places_of(filled.pop(0).cells, wanted))
        regular = fmean([row.size == width and not row.signs & k.UNCLOSED for row in filled] or [1])
        is_quoted = _ALL_QUOTED.fullmatch(line) and (width > 1 or not no_header)
        dialect = dialect._replace(
            one_column=width == 1 and not given, may_be_plain=dialect.may_be_plain and not is_quoted
        )
        return CsvLayout(has_field, width > 1, regular, width, dialect, rows, header)

    found: list[CsvLayout] = []
    for separator in separators:
        dialect = Dialect(separator, k.DOUBLE, False, cr_ends_rows, may_be_plain=separator == TAB and not quotes)
        tried = []
        for layout in (layout_in(dialect._replace(quoting=each)) for each in quotings_of(dialect, quotes)):
            if layout and min(layout[:3]) == 1 and (separator == usual == TAB or not no_header):
                return layout
            if not (layout or found or ended):
                return None  # the first row may be longer than the sample, and another reading would cut it short
            tried += [layout] if layout else []
        found += nlargest(1, tried, attrgetter("regular"))
    if not no_header:
        return max(found, key=lambda each: each[:4], default=None)
    # With no header to go by, any separator is possible that gives the field and suits the rows.
    fitting = (each for each in found if each.has_field and each.regular >= _NEARLY_ALL)
    if len(possible := [each for each in fitting if each.has_columns or each is found[0]]) > 1:
        names = (chr(each.dialect.separator).replace("\t", "tab") for each in possible)
        ways_out = " or ".join(piece.advice("--separator", name) for name in names)
        raise Unreadable(f"more than one separator fits its rows; give {ways_out}")
    return next(iter(possible or found), None)


def _is_spaced(line: bytes, separator: int, is_data: bool) -> bool:
    """Whether a space follows each separator. In a row of data, that may be text unless it comes before a quote."""
    mark = bytes([separator])
    has_sign = mark + (b' "' if is_data else b" ") in line
    return has_sign and line.count(mark + b" ") == line.rstrip(mark).count(mark)


def _first_rows(sample: bytes, start: int, ended: bool, dialect: Dialect) -> list[CsvRow]:
    """Returns the first whole rows, blank and malformed ones too."""
    block, rows = RowBlock(sample, ended, dialect, b"\1" * config.MOST_COLUMNS, start=start), []
    places = (block.signs != k.BLANK).cumsum().searchsorted(SAMPLED_ROWS)
    spans = pairwise(block.starts[: min(places, _MOST_BLANK_ROWS) + 2].tolist())
    for (begin, end), (first, last), size, signs in zip(
        spans, pairwise(block.firsts), block.widths, block.signs, strict=False
    ):
        cells = arrow.to_list(block.cells[first:last]) + ([b"..."] if signs & k.BAD_ROW else [])
        rows.append(CsvRow(cells, int(size), signs, sample[begin:end].rstrip(b"\r\n"), begin, end))
    return rows


def _has_row_names(header: CsvRow, *below: CsvRow) -> bool:
    """Whether it is by R's write.table, which puts a quoted name before each row, but none before the header."""
    return (
        all(row.line.startswith(b'"') for row in (header, *below))
        and all(row.size == header.size + 1 and not row.signs & k.STRAY for row in below)
        and any(row.cells[-1] for row in below)
        and len({row.cells[0] for row in below}) == len(below)
    )
