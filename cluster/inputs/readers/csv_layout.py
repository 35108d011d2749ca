"""Chooses a table's separator and header from its first rows, with no I/O."""

from __future__ import annotations

import re
from collections.abc import Iterator, Sequence
from itertools import islice, product
from statistics import mode
from typing import NamedTuple

from cluster import config
from cluster.inputs import kernels as k
from cluster.inputs.readers.csv_quoting import QUOTINGS, is_telling
from cluster.inputs.readers.csv_rows import CsvRow, Dialect, rows_in
from cluster.inputs.records.fields import folded

SEPARATORS = b",;\t|"
TAB = ord("\t")
SAMPLED_ROWS = 60
_MOST_BLANK_ROWS = 1000
_LONGEST_NAME = 1000
_NEARLY_ALL = 0.8

_EXCEL_HINT = re.compile(rb'"?sep=([,;\t|])"?[,;\t|]*+(?:\r*+\n|\r)', re.IGNORECASE)
_NUMBER = re.compile(rb"[-+.,]?[0-9][-+.,0-9 ]*+")
_YEAR = re.compile(rb"(?:1[89]|20)[0-9]{2}(?![0-9])")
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


_PERFECT = Fit(True, True, 1, 1)


class CsvLayout(NamedTuple):
    dialect: Dialect
    quotings: list[int]  # that the rows may have; the first is the dialect's
    header: list[bytes]  # empty with --no-header
    width: int
    start: int  # of the first row of data
    fit: Fit
    header_is_data: bool
    header_line: bytes  # as it is written, if `is_unlike_data`; else empty


def layouts_of(sample: bytes, ended: bool, hints: CsvHints) -> list[CsvLayout]:
    """The layout that fits best, and any with another separator that only the user can rule out."""
    start = len(sample) - len(sample.lstrip(b"\r\n"))
    separators = [hints.usual, *(other for other in SEPARATORS if other != hints.usual and other in sample)]
    if hint := _EXCEL_HINT.match(sample):
        start, separators = hint.end(), [hint[1][0]]
    if hints.separator is not None:
        separators = [hints.separator]
    cr_ends_rows = _CR_ENDS_FIRST_ROW.match(sample, start) is not None or b"\n" not in sample
    found: list[CsvLayout] = []
    for separator in separators:
        layouts = _layouts(sample, start, ended, Dialect(separator, k.DOUBLE, False, cr_ends_rows), hints)
        if layout := max(layouts, key=lambda each: (each.fit.regular, each.fit.tidy), default=None):
            found.append(layout)
            if layout.fit == _PERFECT and (separator == hints.usual == TAB or not hints.no_header):
                return [layout]
        elif separator == separators[0] and not ended:
            return []
    if not hints.no_header:
        return sorted(found, key=lambda layout: (layout.fit, layout.width), reverse=True)[:1]
    # With no header to go by, any separator is possible that gives the field and suits the rows.
    possible = [
        layout
        for layout in found
        if layout.fit.has_field
        and (layout.fit.has_columns or layout is found[0])
        and min(layout.fit.regular, layout.fit.tidy) >= _NEARLY_ALL
    ]
    return possible or found[:1]


def _layouts(sample: bytes, start: int, ended: bool, dialect: Dialect, hints: CsvHints) -> Iterator[CsvLayout]:
    """A layout with this separator for each quoting that could make a difference, until one fits perfectly."""
    dialect = dialect._replace(may_be_plain=dialect.separator == TAB and not hints.quotes)
    quotings = _quotings(dialect, hints)
    spacings = (False, True) if _is_spaced(sample, dialect, somewhere=True) else (False,)
    for quoting, spaced in product(quotings if is_telling(sample, dialect) else quotings[:1], spacings):
        tried = dialect._replace(quoting=quoting, spaced=spaced)
        rows = _first_rows(sample, start, ended, tried)
        if not (rows or ended):
            return  # the first row is longer than the sample, and another quoting would only cut it short
        if layout := _layout(sample, rows, tried, hints):
            yield layout
            if layout.fit.regular == layout.fit.tidy == 1:
                return


def _layout(sample: bytes, rows: list[CsvRow], dialect: Dialect, hints: CsvHints) -> CsvLayout | None:
    """The layout of these first rows; None if they have no header, or it is not written in this dialect."""
    if not (filled := [row for row in rows if _extent(row) or (hints.no_header and any(row.cells))]):
        return None
    first = filled[0] if hints.no_header else _header(rows, hints.wanted)
    line = sample[first.start : first.end].rstrip(b"\r\n")
    if hints.no_header:
        header, start, width, below = [], rows[0].start, mode(row.size for row in filled), filled
        is_quoted = line.startswith(b'"') and line.endswith(b'"') and 0 < width - 1 <= line.count(b'"\t"')
        is_sound = not dialect.spaced or _is_spaced(line, dialect)
        has_field = any(not name.isdecimal() or int(name) <= width for name in hints.wanted)
    else:
        header, start, width, below = first.cells, first.end, first.size, filled[filled.index(first) + 1 :]
        is_quoted = line.startswith(b'"') or b'\t"' in line
        is_sound = dialect.spaced == _is_spaced(line, dialect)
        is_sound &= not any(row.signs & k.UNCLOSED for row in rows if row.start <= first.start)
        if _has_row_names(sample, first, below):
            header, width = [b"", *header], width + 1
        has_field = _holds(first, hints.wanted)
    if not is_sound:
        return None
    fit = Fit(
        has_field=has_field,
        has_columns=width > 1,
        regular=_share([row.size == width and not row.signs & k.UNCLOSED for row in below]),
        tidy=_share([not row.signs & k.STRAY for row in (first, *below)]),
    )
    if is_quoted and dialect.quoting != k.NO_QUOTES:
        dialect = dialect._replace(may_be_plain=False)
    quotings = _quotings(dialect, hints)
    dialect = dialect._replace(quoting=quotings[0], one_column=width == 1 and hints.separator is None)
    header_is_data = is_data(header, [row.cells for row in below], hints.wanted)
    return CsvLayout(dialect, quotings, header, width, start, fit, header_is_data, line * is_unlike_data(header))


def is_unlike_data(header: list[bytes]) -> bool:
    """Whether a later row that equals this header comes of joining tables. In a single column it may be a word."""
    return any(header[1:])


def _quotings(dialect: Dialect, hints: CsvHints) -> list[int]:
    names = [hints.quotes] if hints.quotes else ["double", "backslash", *["none"] * dialect.may_be_plain]
    return [quoting for name in names for quoting in QUOTINGS[name]]


def _is_spaced(line: bytes, dialect: Dialect, *, somewhere: bool = False) -> bool:
    """Whether a space follows each separator, or with `somewhere` any."""
    separator = bytes([dialect.separator])
    if separator == b" " or separator + b" " not in line:
        return False
    return somewhere or line.count(separator + b" ") == line.rstrip(separator).count(separator)


def _first_rows(sample: bytes, start: int, ended: bool, dialect: Dialect) -> list[CsvRow]:
    rows, filled, cells = [], 0, 0
    for row in islice(rows_in(sample, start, ended, dialect), _MOST_BLANK_ROWS):
        rows.append(row)
        filled, cells = filled + any(row.cells), cells + row.size
        if filled == SAMPLED_ROWS or cells > config.MOST_COLUMNS:
            break
    return rows


def header_place(cells: list[list[bytes]], wanted: Sequence[str]) -> int:
    """Which of a spreadsheet's first rows is its header, by the same rule."""
    rows = [CsvRow(row, len(row), 0, place, place + 1) for place, row in enumerate(cells)]
    return _header(rows, wanted).start


def _header(rows: list[CsvRow], wanted: Sequence[str]) -> CsvRow:
    """The first row that is not blank, unless the rows above a later one are clearly titles."""
    counts = {place: count for place, row in enumerate(rows) if (count := _filled_cells(row))}
    filled = list(counts)
    named = [place for place in filled if _holds(rows[place], wanted)]
    for place in named or filled:
        row, above, below = rows[place], filled[: filled.index(place)], filled[filled.index(place) + 1 :]
        if not above or b"".join(row.cells[:1]).strip().isdigit():
            continue
        extent = _extent(row)
        is_sparse = all(2 * counts[each] <= extent for each in above)
        is_shorter = all(rows[each].size < extent for each in above)
        is_narrower = all(_extent(rows[each]) < extent for each in above)
        stands_apart = place - 1 not in counts and (not below or place + 1 in counts)
        if named and named[0] < place:  # one title may be the field's name, and nothing else
            follows_titles = stands_apart and bool(below) and len(above) == _extent(rows[above[0]]) == 1 < extent
        else:
            follows_titles = (stands_apart and is_narrower) or (
                (is_sparse or is_shorter) and bool(stands_apart or below)
            )
        if follows_titles and _share([rows[each].size >= extent for each in below]) > 0.5:
            return row
    return rows[filled[0]]


def _has_row_names(sample: bytes, header: CsvRow, below: list[CsvRow]) -> bool:
    """Whether it is by R's write.table, which puts a quoted name before each row, but none before the header."""
    return (
        all(sample.startswith(b'"', row.start) for row in (header, *below))
        and all(row.size == header.size + 1 and not row.signs & k.STRAY for row in below)
        and any(_extent(row) == row.size for row in below)
        and len({row.cells[0] for row in below if row.cells}) == len(below)
    )


def is_data(header: list[bytes], below: list[list[bytes]], wanted: Sequence[str]) -> bool:
    """Whether a first row that holds a wanted name looks like a row of data, and not like a header."""
    header, names = [cell.strip() for cell in header], set(map(folded, wanted))
    chosen = [
        place
        for place, cell in enumerate(header)
        if len(cell) < _LONGEST_NAME and folded(cell.decode(errors="replace")) in names - {"text"}
    ]
    if not chosen:
        return False
    # A header comes again where tables were joined.
    rows = [row for cells in below if (row := [cell.strip() for cell in cells]) != header]
    columns = [[row[place] for row in rows if place < len(row) and row[place]] for place in range(len(header))]
    numeric = [place for place, column in enumerate(columns) if column and all(map(_NUMBER.fullmatch, column))]
    numbers = [header[place] for place in numeric]
    if any(  # the user may well mean the column of that number
        header[place].isdigit() and 0 < int(header[place]) <= len(header) and (place in numeric or not columns[place])
        for place in chosen
    ):
        return True
    if not numbers:
        return len(header) > 1 and any(header[place] in columns[place] for place in chosen)
    digits = [cell for cell in header if cell.isdigit()]
    is_numbering = len(digits) > 1 and digits == [b"%d" % number for number in range(len(digits))]  # as by pandas
    return all(map(_NUMBER.fullmatch, numbers)) and not (is_numbering or all(map(_YEAR.match, numbers)))


def _extent(row: CsvRow) -> int:
    """The number of cells, without the blank ones at the end."""
    extent = len(row.cells)
    while extent and not row.cells[extent - 1].strip():
        extent -= 1
    return row.size if row.signs & (k.UNCLOSED | k.OVERFULL) else extent


def _filled_cells(row: CsvRow) -> int:
    return _extent(row) if row.signs & (k.UNCLOSED | k.OVERFULL) else sum(1 for cell in row.cells if cell.strip())


def _holds(row: CsvRow, wanted: Sequence[str]) -> bool:
    names = {cell.decode(errors="replace") for cell in row.cells if len(cell) < _LONGEST_NAME}
    return not set(map(folded, wanted)).isdisjoint(map(folded, names))


def _share(facts: list[bool]) -> float:
    return sum(facts) / len(facts) if facts else 1
