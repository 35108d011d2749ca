"""How a table is written: its separator, its quoting and where its header is. Pure."""

from __future__ import annotations

import re
from collections.abc import Iterator, Sequence
from functools import cache
from itertools import islice, pairwise
from typing import NamedTuple

from cluster.inputs.fields import folded

SEPARATORS = (b",", b";", b"\t", b"|")
ONE_COLUMN = b"\x1f"  # stands in where the header has no separator, so that each row is one cell
SAMPLED_ROWS = 60

_EXCEL_HINT = re.compile(rb'"?sep=([,;\t|])"?[,;\t|]*(?:\r\n?|\n)', re.IGNORECASE)


class Dialect:
    """A quote is literal unless it opens a cell. Text may follow the closing quote only on the line where it opened:
    otherwise the quote most likely never closed, and what looks like its end opens a cell of a later row.
    """

    def __init__(self, separator: bytes, spaced: bool) -> None:
        self.separator, self.spaced = separator, spaced  # spaced: as in `a, "b"`
        mark, gap = re.escape(separator), b" *+" if spaced else b""
        plain = rb"[^%s\r\n]*+" % mark
        quoted = rb'"[^"]*+(?:""[^"]*+)*+"'
        on_one_line = rb'"[^"\r\n]*+(?:""[^"\r\n]*+)*+"'
        cell = rb'%s(?:%s *+(?![^%s\r\n])|%s%s|(?!")%s)' % (gap, quoted, mark, on_one_line, plain, plain)
        self._cells = re.compile(rb"(?:(?>%s)%s)*+" % (cell, mark))
        self._row = re.compile(rb"%s(?>%s)(?:\r\n?|\n|\Z)" % (self._cells.pattern, cell))
        self._parts = re.compile(rb"%s%s(%s)?(%s)" % (mark, gap, quoted, plain))
        self._quoted = re.compile(gap + quoted)
        # From quote to quote, which is many times faster than from cell to cell.
        literal, closed = rb'(?<=[^%s\r\n])"' % mark, rb"%s(?=[%s\r\n])" % (quoted, mark)
        self._regular = re.compile(rb'(?:[^"]*+(?:%s|%s|%s))*+[^"]*+' % (literal, closed, on_one_line))

    def regular_rows(self, data: bytes) -> int:
        """Where the last whole row ends, if all quotes up to there are ones that Arrow reads as we do; or else 0."""
        end = len(data)
        for _ in range(8):  # each round backs out of one quoted cell that spans lines
            end = max(data.rfind(b"\n", 0, end), data.rfind(b"\r", 0, end)) + 1
            reached = _end(self._regular, data, 0, end)
            if reached == end:
                return 0 if self.spaced else end
            end = reached
        return 0

    def row_end(self, data: bytes, start: int) -> int | None:
        """None if a quote in this row does not close within `data`."""
        match = self._row.match(data, start)
        return match.end() if match else None

    def open_quote(self, data: bytes, start: int) -> tuple[int, bool]:
        """In a row that has no end, where the quote is, and whether more data could still close it."""
        place = _end(self._cells, data, start, len(data))
        return place, self._quoted.match(data, place) is None

    def cells(self, row: bytes) -> list[bytes]:
        row = row.rstrip(b"\r\n")
        if b'"' not in row and not self.spaced:
            return row.split(self.separator)
        # With a separator in front, an empty first cell is matched like any other.
        parts = self._parts.findall(self.separator + row)
        return [quoted[1:-1].replace(b'""', b'"') + plain for quoted, plain in parts]

    def rows(self, data: bytes, start: int = 0) -> Iterator[Row]:
        while start < len(data) and (end := self.row_end(data, start)) is not None:
            yield Row(self.cells(data[start:end]), start, end)
            start = end


def _end(pattern: re.Pattern[bytes], data: bytes, start: int, stop: int) -> int:
    match = pattern.match(data, start, stop)
    return match.end() if match else start


dialect_of = cache(Dialect)


class Row(NamedTuple):
    cells: list[bytes]
    start: int
    end: int

    def filled(self) -> int:
        return sum(1 for cell in self.cells if cell.strip())

    def width(self) -> int:
        return max((place + 1 for place, cell in enumerate(self.cells) if cell.strip()), default=0)

    def names(self) -> list[str]:
        return [cell.decode(errors="replace").strip() for cell in self.cells]

    def holds(self, wanted: Sequence[str]) -> bool:
        return not set(map(folded, wanted)).isdisjoint(map(folded, self.names()))


class Layout(NamedTuple):
    dialect: Dialect
    header: Row


def layout_of(sample: bytes, wanted: Sequence[str], usual: bytes) -> Layout | None:
    """The best reading of a table's first rows, or None if they hold nothing. `usual` wins a tie."""
    start, separators = (
        len(sample) - len(sample.lstrip(b"\r\n")),
        [usual, *(other for other in SEPARATORS if other != usual)],
    )
    if hint := _EXCEL_HINT.match(sample):
        start, separators = hint.end(), [hint[1]]
    best, best_score = None, None
    for separator in separators:
        if separator != separators[0] and separator not in sample:
            continue
        for spaced in False, True:
            dialect = dialect_of(separator, spaced)
            rows = list(islice(dialect.rows(sample, start), SAMPLED_ROWS))
            if (header := _header(rows, wanted)) is None or spaced != _is_spaced(
                sample[header.start : header.end], separator
            ):
                continue
            below = [row for row in rows if row.start >= header.start and row.filled()]
            alike = sum(len(row.cells) == len(header.cells) for row in below) / len(below)
            score = header.holds(wanted), len(header.cells) > 1, alike, header.filled()
            if score[:3] == (True, True, 1):
                return Layout(dialect, header)
            if best_score is None or score > best_score:
                best, best_score = Layout(dialect, header), score
    if best and len(best.header.cells) == 1:
        return Layout(dialect_of(ONE_COLUMN, False), best.header)
    return best


def _is_spaced(header: bytes, separator: bytes) -> bool:
    return 0 < header.count(separator + b" ") == header.rstrip(b"\r\n" + separator).count(separator)


def _header(rows: list[Row], wanted: Sequence[str]) -> Row | None:
    """The first row that holds a wanted name or fills most columns, unless it is clearly above the table."""
    filled = [row for row in rows if row.filled()]
    if not filled:
        return None
    width = sorted(row.width() for row in filled)[len(filled) // 2]
    first = next((row for row in filled if row.holds(wanted) or 2 * row.filled() > width), filled[0])
    for before, row in pairwise(rows[rows.index(first) :]):
        above = [other for other in filled if other.start < row.start]
        if row.holds(wanted) and row.filled() > max(other.filled() for other in above):
            # Details of an export, such as `Source,survey`, are narrower than the table or stand apart from it.
            narrower = not first.holds(wanted) and all(len(other.cells) < len(row.cells) for other in above)
            return row if narrower or not before.filled() else first
    return first
