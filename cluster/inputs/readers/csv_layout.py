"""Chooses a table's separator and header from its first rows, with no I/O."""

from __future__ import annotations

import re
from collections.abc import Iterator, Sequence
from itertools import islice, product
from statistics import mode
from typing import NamedTuple

from cluster import config
from cluster.inputs import kernels as k
from cluster.inputs.readers.csv_header import SAMPLED_ROWS, find_header, places_of
from cluster.inputs.readers.csv_quoting import quotings_of
from cluster.inputs.readers.csv_rows import CsvRow, Dialect, rows_in

SEPARATORS = b",;\t|"
TAB = ord("\t")
_MOST_BLANK_ROWS = 1000
_NEARLY_ALL = 0.8

_EXCEL_HINT = re.compile(rb'"?sep=([,;\t|])"?[,;\t|]*+(?:\r*+\n|\r)', re.IGNORECASE)
_ALL_QUOTED = re.compile(rb'"[^\t]*"(?:\t"[^\t]*")*+')
_CR_ENDS_FIRST_ROW = re.compile(rb'(?:[^"\r\n]++|"[^"]*+"){0,1000}+\r++(?!\n)')


class CsvHints(NamedTuple):
    """What the file's ending and the options say."""

    usual: int  # the separator that goes with the ending
    separator: int | None
    quotes: str | None
    no_header: bool
    wanted: Sequence[str]


class Fit(NamedTuple):
    """How well a layout suits the first rows. Greater is better."""

    has_field: bool
    has_columns: bool
    regular: float  # the share of rows that are as wide as the table
    tidy: float  # and of those with no quote out of place


class CsvLayout(NamedTuple):
    dialect: Dialect
    rows: list[CsvRow]  # the first ones
    header: int | None  # its place among them
    width: int
    fit: Fit


def layouts_of(sample: bytes, ended: bool, hints: CsvHints) -> list[CsvLayout]:
    """The layout that fits best, and any with another separator that only the user can rule out."""
    start = len(sample) - len(sample.lstrip(b"\r\n"))
    separators = [hints.usual, *(other for other in SEPARATORS if other != hints.usual and other in sample)]
    if hint := _EXCEL_HINT.match(sample):
        start, separators = hint.end(), [hint[1][0]]
    cr_ends_rows = _CR_ENDS_FIRST_ROW.match(sample, start) is not None or b"\n" not in sample
    found: list[CsvLayout] = []
    for separator in [hints.separator] if hints.separator else separators:
        dialect = Dialect(separator, k.DOUBLE, False, cr_ends_rows, may_be_plain=separator == TAB and not hints.quotes)
        if layout := max(_layouts(sample, start, ended, dialect, hints), key=lambda each: each.fit[2:], default=None):
            if min(layout.fit) == 1 and (separator == hints.usual == TAB or not hints.no_header):
                return [layout]
            found.append(layout)
        elif not (found or ended):
            return []
    if not hints.no_header:
        return sorted(found, key=lambda layout: (layout.fit, layout.width), reverse=True)[:1]
    # With no header to go by, any separator is possible that gives the field and suits the rows.
    fitting = [each for each in found if min(each.fit._replace(has_columns=True)) >= _NEARLY_ALL]
    return [each for each in fitting if each.fit.has_columns or each is found[0]] or found[:1]


def _layouts(sample: bytes, start: int, ended: bool, dialect: Dialect, hints: CsvHints) -> Iterator[CsvLayout]:
    """A layout with this separator for each quoting that could make a difference, until one fits perfectly."""
    for quoting, spaced in product(quotings_of(dialect, hints.quotes), (False, True)):
        tried = dialect._replace(quoting=quoting, spaced=spaced)
        rows = _first_rows(sample, start, ended, tried)
        if not any(any(row.cells) for row in rows):
            return  # the first row is longer than the sample, and another quoting would only cut it short
        if layout := _layout(sample, rows, tried, hints):
            yield layout
            if min(layout.fit[2:]) == 1:
                return


def _layout(sample: bytes, rows: list[CsvRow], dialect: Dialect, hints: CsvHints) -> CsvLayout | None:
    """The layout of these first rows; None if their first is not written in this dialect."""
    header = None if hints.no_header else find_header([row.cells for row in rows], hints.wanted)
    filled = [row for row in rows[header:] if any(row.cells)]
    first, separator = filled[0], bytes([dialect.separator])
    line = sample[first.start : first.end].rstrip(b"\r\n" + separator)
    is_spaced = separator != b" " and 0 < line.count(separator + b" ") == line.count(separator)
    if header is None:
        width = mode(row.size for row in filled)
        has_field = any(not name.isdecimal() or int(name) <= width for name in hints.wanted)
        is_sound = is_spaced or not dialect.spaced
    else:
        del filled[0]
        width, has_field = (
            first.size + _has_row_names(sample, first, filled),
            bool(places_of(first.cells, hints.wanted)),
        )
        is_sound = is_spaced == dialect.spaced and not any(row.signs & k.UNCLOSED for row in rows[: header + 1])
    regular = _share([row.size == width and not row.signs & k.UNCLOSED for row in filled])
    fit = Fit(has_field, width > 1, regular, _share([not row.signs & k.STRAY for row in (first, *filled)]))
    is_quoted = _ALL_QUOTED.fullmatch(line) and (header is not None or width > 1) and dialect.quoting != k.NO_QUOTES
    dialect = dialect._replace(
        one_column=width == 1 and hints.separator is None, may_be_plain=dialect.may_be_plain and not is_quoted
    )
    return CsvLayout(dialect, rows, header, width, fit) if is_sound else None


def _first_rows(sample: bytes, start: int, ended: bool, dialect: Dialect) -> list[CsvRow]:
    rows, filled, cells = [], 0, 0
    for row in islice(rows_in(sample, start, ended, dialect), _MOST_BLANK_ROWS):
        rows.append(row)
        filled, cells = filled + any(row.cells), cells + row.size
        if filled == SAMPLED_ROWS or cells > config.MOST_COLUMNS:
            break
    return rows


def _has_row_names(sample: bytes, header: CsvRow, below: list[CsvRow]) -> bool:
    """Whether it is by R's write.table, which puts a quoted name before each row, but none before the header."""
    return (
        all(sample.startswith(b'"', row.start) for row in (header, *below))
        and all(row.size == header.size + 1 and not row.signs & k.STRAY for row in below)
        and any(row.cells[-1] for row in below)
        and len({row.cells[0] for row in below}) == len(below)
    )


def _share(facts: list[bool]) -> float:
    return sum(facts) / len(facts) if facts else 1
