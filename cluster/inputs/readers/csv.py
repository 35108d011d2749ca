"""CSV and TSV. Arrow reads the rows that are regular; the others are split here, and a bad one is named."""

from __future__ import annotations

import codecs
import re
from collections.abc import Iterator, Sequence

import numpy as np
import pyarrow as pa
import pyarrow.csv

from cluster import config
from cluster.errors import Unreadable
from cluster.inputs import columns, flat, strings
from cluster.inputs.blocks import too_long
from cluster.inputs.columns import Records, Texts
from cluster.inputs.content import Content, content_of
from cluster.inputs.readers.csv_dialect import SAMPLED_ROWS, Layout, layout_of
from cluster.inputs.visit import BLOCK, HEAD, Visit

_REST_OF_LINE = re.compile(rb"[^\r\n]*+[\r\n]?")
_UNCLOSED = "a quote opens a cell and never closes it"


def texts(visit: Visit) -> Iterator[Texts]:
    with content_of(visit) as content:
        if table := Table.find(content, visit.reading.fields):
            yield from flat.texts(visit, [table])


def records(visit: Visit, wanted: Sequence[str] | None) -> Iterator[Records]:
    with content_of(visit) as content:
        if table := Table.find(content, wanted or visit.reading.fields):
            yield from flat.records(visit, [table], wanted)


class Table:
    def __init__(self, content: Content, layout: Layout) -> None:
        self._content = content
        self._dialect, header = layout
        self._start = header.end
        self.names = [name or f"column {place}" for place, name in enumerate(header.names(), 1)]
        self.unnamed = [name for name, cell in zip(self.names, header.names(), strict=True) if not cell]

    @classmethod
    def find(cls, content: Content, wanted: Sequence[str]) -> Table | None:
        """None if the file has no rows."""
        usual, size = b"\t" if content.visit.format.name == "tsv" else b",", HEAD
        while True:
            sample = content.window(0, size)
            ended = len(sample) < size
            if ended or size >= BLOCK or sample.count(b"\n") > 4 * SAMPLED_ROWS:
                layout = layout_of(sample, wanted, usual)
                if layout and (ended or layout.header.end < len(sample)):
                    content.checked(sample[: layout.header.end], 0)
                    return cls(content, layout)
                if ended and not sample.strip(b' \t\r\n,;|"'):
                    return None
                if ended or size > config.LONGEST_ITEM:
                    raise Unreadable("it has no header, or a quote in it never closes; mend it, or use --as text")
            size *= 4

    def batches(self, names: Sequence[str]) -> Iterator[pa.RecordBatch]:
        """The named columns of each row that is not blank. A cell that a short row lacks is null."""
        for name in names:
            if self.names.count(name) > 1:
                raise Unreadable(f"several columns are named {name!r}; rename all but one")
        places = sorted({self.names.index(name) for name in names})
        offset, size = self._start, BLOCK
        while data := self._content.window(offset, offset + size):
            ended = len(data) < size
            if end := self._dialect.regular_rows(data + b"\n" if ended else data):
                rows = bytes(self._content.checked(data[:end], offset))
                found = self._by_arrow(rows, places) or self._by_hand(rows, offset, places)
            elif end := self._whole_rows(data, ended):
                found = self._by_hand(bytes(self._content.checked(data[:end], offset)), offset, places)
            elif size <= config.LONGEST_ITEM:
                size = min(4 * size, config.LONGEST_ITEM + config.KIB)
                continue
            elif self._dialect.row_end(data, 0) is None:
                end = self._skip_unclosed(data, 0, offset)
                found = None
            else:
                raise too_long(offset)
            if found and len(found[0]):
                yield pa.RecordBatch.from_arrays(found, [self.names[place] for place in places])
            offset, size = offset + min(end, len(data)), BLOCK

    def _by_arrow(self, rows: bytes, places: list[int]) -> list[pa.Array] | None:
        if rows.startswith(codecs.BOM_UTF8):  # Arrow would drop it
            return None
        keys = [str(place) for place in range(len(self.names))]
        try:
            table = pyarrow.csv.read_csv(
                pa.BufferReader(rows),
                pyarrow.csv.ReadOptions(use_threads=False, block_size=len(rows) + 1, column_names=keys),
                pyarrow.csv.ParseOptions(delimiter=self._dialect.separator.decode(), newlines_in_values=True),
                pyarrow.csv.ConvertOptions(
                    check_utf8=False,
                    column_types={keys[place]: pa.large_string() for place in places},
                    include_columns=[keys[place] for place in places],
                ),
            )
        except pa.ArrowInvalid:
            return None
        if not len(table):
            return None
        found = table.combine_chunks().to_batches()[0].columns
        # A row with nothing in these columns may be blank, which only the other columns can tell.
        bare = np.flatnonzero(sum(map(columns.lengths_of, found)) == 0)
        if not len(bare):
            return found
        if len(places) < len(keys) and (every := self._by_arrow(rows, list(range(len(keys))))):
            return [every[place] for place in places]
        return [columns.take(cells, np.delete(np.arange(len(cells)), bare)) for cells in found]

    def _whole_rows(self, data: bytes, ended: bool) -> int:
        """How much of `data` is rows, good or bad, that more data could not change."""
        if ended:
            return len(data)
        start = 0
        while True:
            if (end := self._dialect.row_end(data, start)) is None:
                quote, may_close = self._dialect.open_quote(data, start)
                if may_close:
                    return start
                end = _line_end(data, quote)
            if end == len(data):
                return start
            start = end

    def _by_hand(self, data: bytes, offset: int, places: list[int]) -> list[pa.Array]:
        kept, start, width = [], 0, len(self.names)
        while start < len(data):
            for cells, begin, end in self._dialect.rows(data, start):
                start = end
                if len(cells) > width and any(cell.strip() for cell in cells[width:]):
                    problem = f"a row has {len(cells)} cells and the header {width} (is a separator not quoted?)"
                    self._content.skip_record(offset + begin, problem)
                elif any(cells) and (len(cells) > 1 or width == 1 or cells[0].strip()):
                    kept.append(cells)
            if start < len(data):
                start = self._skip_unclosed(data, start, offset)
        return [strings.with_nulls([row[place] if place < len(row) else None for row in kept]) for place in places]

    def _skip_unclosed(self, data: bytes, start: int, offset: int) -> int:
        """Where the next row begins, if --lenient lets us go on."""
        quote, _ = self._dialect.open_quote(data, start)
        self._content.skip_record(offset + quote, _UNCLOSED)
        return _line_end(data, quote)


def _line_end(data: bytes, place: int) -> int:
    match = _REST_OF_LINE.match(data, place)
    return match.end() if match else len(data)
