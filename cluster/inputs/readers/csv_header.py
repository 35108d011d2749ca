"""Finds the header among the first rows of a table or a sheet. A row is a list of cells."""

from __future__ import annotations

import re
from collections.abc import Sequence
from itertools import pairwise

from cluster.errors import Unreadable
from cluster.inputs import report
from cluster.inputs.open_piece import OpenPiece
from cluster.inputs.records.fields import folded

SAMPLED_ROWS = 60
_LONGEST_NAME = 1000
_NUMBER = re.compile(rb"\s*[-+.,]?[0-9][-+.,0-9 ]*+")
_YEAR = re.compile(rb"\s*(?:1[89]|20)[0-9]{2}(?![0-9])")

Row = list[bytes]


def find_header(rows: list[Row], wanted: Sequence[str]) -> int:
    """Returns the place of the first row that is not blank, unless all above a later one fall short of it.

    If any row names a wanted field, only such a row can follow titles.
    """
    if rows and _filled(rows[0]) > 1 and places_of(rows[0], wanted):
        return 0  # as in most tables, which are spared the rest
    extents = {place: extent for place, row in enumerate(rows) if (extent := _extent(row))}
    named = [place for place in extents if places_of(rows[place], wanted)]
    # A title may be the field's name. Then it stands alone, and a blank row parts it from the table.
    if len(named) > 1 and _filled(rows[named[0]]) == 1 and named[0] + 2 == named[1] and named[1] + 1 in extents:
        del named[0]
    for place in named[:1] or extents:
        extent, row = extents[place], rows[place]
        fits = [len(rows[each]) >= extent for each in extents if each > place]
        is_widest = all(_extent(above) < extent or 2 * _filled(above) <= extent for above in rows[:place])
        is_late = place > min(extents) and not row[0].strip().isdigit()
        if is_late and is_widest and (2 * sum(fits) > len(fits) or (named and not fits)):
            return place
    return min(extents, default=0)


def accept_header(piece: OpenPiece, rows: list[Row], place: int, wanted: Sequence[str]) -> int:
    """Tallies the titles, and returns the place of the first row of data. Raises Unreadable if the user must decide."""
    header, titles = rows[place], rows[:place]
    # A Qualtrics export has the questions and their ids below the columns' names.
    ids = (each for each, row in enumerate(rows[: place + 3]) if re.match(rb"{.ImportId\b", b"".join(row)))
    start = max([place, *ids]) + 1
    if not piece.header:
        if_yes = f"give {piece.advice('--header', 'yes')}"
        for above, below in pairwise([*titles, header]):
            if len(above) == len(below) and min(_filled(above), _filled(below)) > 1:
                raise Unreadable(
                    f"above its header, {report.title(above)} could be part of a table; save each table as a file "
                    f"of its own, or if the rows above {report.title(header)} are titles, {if_yes}"
                )
        if _is_data(header, rows[start:], wanted):
            raise Unreadable(f"its first row looks like data; {without_header(piece)}; or if it is a header, {if_yes}")
    skipped = titles + rows[place + 1 : start] if piece.first else []
    piece.tallies.update(report.TITLE + report.title(row) for row in skipped if _extent(row))
    return start


def without_header(piece: OpenPiece) -> str:
    """The advice for a table that has no header."""
    no = piece.advice("--header", "no")
    return f"give {no} (or \0--no-header\0 if no table has one), and a column's number as \0--field\0"


def places_of(row: Row, wanted: Sequence[str]) -> list[int]:
    """The places of the cells that name a wanted field."""
    names = set(map(folded, wanted))
    return [place for place, cell in enumerate(row) if folded(cell[:_LONGEST_NAME].decode(errors="replace")) in names]


def is_unlike_data(header: Row) -> bool:
    """Whether a later row that equals this header comes of joining tables. In a single column it may be a word."""
    return any(header[1:])


def _is_data(header: Row, below: list[Row], wanted: Sequence[str]) -> bool:
    """Whether a first row that holds a wanted name looks like a row of data, and not like a header."""
    if not (chosen := places_of(header, [name for name in wanted if folded(name) != "text"])):
        return False
    rows = [row for row in below if row != header]  # which comes again where tables were joined
    columns = [[row[place] for row in rows if any(row[place : place + 1])] for place in range(len(header))]
    numbers = [
        cell
        for cell, column in zip(header, columns, strict=True)
        if (column or cell.isdigit()) and all(map(_NUMBER.fullmatch, column))
    ]
    if not numbers:
        return len(header) > 1 and any(header[place] in columns[place] for place in chosen)
    digits = [cell for cell in header if cell.isdigit()]
    is_numbering = len(digits) > 1 and digits == [b"%d" % number for number in range(len(digits))]  # as by pandas
    return all(map(_NUMBER.fullmatch, numbers)) and not (is_numbering or all(map(_YEAR.match, numbers)))


def _extent(row: Row) -> int:
    """The number of cells, without the blank ones at the end."""
    return max((size for size, cell in enumerate(row, 1) if cell.strip()), default=0)


def _filled(row: Row) -> int:
    return sum(1 for cell in row if cell.strip())
