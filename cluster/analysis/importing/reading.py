"""Reads a frequency list with the usual readers, and finds its keys and counts."""

from __future__ import annotations

import json
import re
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from dataclasses import replace
from decimal import Decimal
from statistics import mode
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from cluster import arrow, config
from cluster.analysis.importing.columns import COUNT_NAMES, NUMBER, ListColumns, choose_columns, find_start
from cluster.inputs import report
from cluster.inputs.content import Content
from cluster.inputs.formats import LINES
from cluster.inputs.open_piece import OpenPiece
from cluster.inputs.pieces import peek
from cluster.inputs.readers import text
from cluster.inputs.records.arrays import lengths_of, take
from cluster.inputs.records.rows import records_in
from cluster.model import Piece
from cluster.output.lines import ESCAPES, plain_text
from cluster.ranking.counts import Strings
from cluster.ranking.groups import join_groups

_SAMPLED_ROWS = 1000
# What a row looks like with each separator. The first of those that fit the most lines is the list's.
_SEPARATED = {each: rf"^{NUMBER}[{each}]|[{each}]{NUMBER}([{each}]|$)" for each in "\t;| ,"}
_COUNT_FIRST = r"^\s*(?P<a>\S+)(?: |$)(?P<b>.*)$"
_COUNT_LAST = r"^(?:(?P<a>.*\S)\s+|\s*)(?P<b>\S+)\s*$"
_COUNT = r"(\d{1,18}|[1-9]\d?\d?([\s'’,.])\d\d\d(?:\2\d\d\d){0,4})(?:[.,]00?)?"
_EXPONENT = r"\d(?:\.(\d+))?[eE]\+?(\d\d?)"
_LONG_HEADER = rf"(?i)\s*(\S+\s+){{2,}}({'|'.join(COUNT_NAMES)})\s*$"
_FORMULA_GUARD = r"^'([' ]*[-=+@－＝＋＠\t\n\r])"
_UNESCAPED = {escape: char for char, escape in ESCAPES["tsv"].items()}

Numbered = Iterator[tuple[pa.RecordBatch, np.ndarray]]  # rows of text, with their numbers from 1


class Entries(NamedTuple):
    """A batch of a frequency list's rows, as columns."""

    keys: pa.Array  # as the list spells them
    counts: np.ndarray  # -1 where a row lacks its key, or a count that can be read
    cells: pa.Array  # the counts as the list spells them
    rows: np.ndarray  # their numbers from 1
    documents: np.ndarray | None
    groups: pa.Array | None
    columns: ListColumns


class FrequencyList:
    """One file of keys and counts. `key` and `count` are columns' names or numbers from 1, if the user gave them."""

    def __init__(self, piece: OpenPiece, key: str | None, count: str | None) -> None:
        self._piece, self._key, self._count = piece, key, count
        self.unit = "row"  # what the numbers of its entries count

    def entries(self) -> Iterator[Entries]:
        """Yields the rows that are not blank. The first of them decide which columns are read. Raises Unreadable."""
        piece, columns, has_plain_counts = self._piece, None, False
        for batch, rows in self._rows():
            if columns is None:
                sample = [[cell or "" for cell in row.values()] for row in batch[:_SAMPLED_ROWS].to_pylist()]
                start, header = 0, batch.schema.names
                if header[0] == "1":
                    # `Word list 2026` has a row's form, but stands apart from the rows below it.
                    if rows[1:3].tolist() == [3, 4] and " " in sample[0][0]:
                        sample[0] = [" ".join(sample[0])]
                    start, header = find_start(sample, piece.header, [self._key or "key", self._count or "n"])
                    titles = ([*map(str.encode, row)] for row in sample[:start] if row is not header)
                    piece.tallies.update(report.TITLE + report.title(row) for row in titles)
                if not sample[start:]:
                    continue
                columns = choose_columns(batch.schema.names, header, sample[start:], self._key, self._count)
                batch, rows = batch[start:], rows[start:]
            if piece.format.name == "csv" and "key" in (header or ()):  # as we write it
                unguarded = [pc.replace_substring_regex(cells, _FORMULA_GUARD, r"\1") for cells in batch.columns]
                batch = pa.record_batch(unguarded, batch.schema.names)
            keys, cells = _column(batch, columns.keys), _column(batch, columns.counts)
            has_plain_counts = has_plain_counts or bool(_matches(cells, r'^[\s"]*\d+[\s"]*$').any())
            counts = np.where(arrow.present(keys), _whole_numbers(cells, has_plain_counts), -1)
            documents = _whole_numbers(_column(batch, columns.documents), True) if columns.documents else None
            groups = [without_nulls(_column(batch, name)) for name in columns.groups]
            yield Entries(keys, counts, cells, rows, documents, join_groups(groups) if groups else None, columns)

    def _rows(self) -> Numbered:
        """Yields the rows, with any titles and header among them. Columns that have no names are 1, 2 and so on."""
        piece = self._piece
        if piece.format.is_json and (mapping := _mapping(piece)):
            return _numbered([mapping])
        if piece.format.has_fields and not (piece.format.is_separated or piece.format is LINES):
            return self._records()
        if piece.option(piece.reading.separator) or piece.option(piece.reading.quotes):
            return self._records(format=("tsv" if piece.format.name == "tsv" else "csv",))
        lines = Content(piece).head.decode(errors="replace").splitlines()
        lines = [line[:1000] for line in lines if line.strip()][:_SAMPLED_ROWS] or [""]
        top, lines = lines[0], lines[(len(lines) - 1) // 2 :]  # the later half has no titles
        separators = "\t;|," if piece.format.name == "csv" else _SEPARATED
        separator = max(separators, key=lambda each: _share(lines, _SEPARATED[each]))
        # The reader of tables would take our own TSV's quotes for quoting.
        if separator not in "\t " or piece.format.name == "csv":
            return self._records(format=("csv",), separator=(separator,))
        self.unit = "line"
        if separator == "\t":
            return self._lines(lines, separator, None)
        return self._lines(lines, None, self._pattern(top, lines))

    def _records(self, **options: Any) -> Numbered:
        reading = replace(self._piece.reading, header=("no",), **options)
        with peek(Piece(self._piece.source, 0, self._piece.source.size), reading) as piece:
            piece.tallies = self._piece.tallies
            yield from _numbered(_as_texts(each) for each in records_in(piece, None) if len(each))

    def _lines(self, sample: list[str], tab: str | None, pattern: str | None) -> Numbered:
        width = 2 if pattern else mode(len(line.split(tab)) for line in sample)
        for batch, rows in _numbered(text.lines_of(self._piece)):
            is_blank = arrow.booleans_of(pc.ascii_is_space(batch[0])) | (lengths_of(batch[0]) == 0)
            if len(filled := np.flatnonzero(~is_blank)):
                lines = take(batch[0], filled)
                cells = pc.extract_regex(lines, pattern).flatten() if pattern else _cells(lines, tab, width)
                yield pa.record_batch(cells, [str(place + 1) for place in range(width)]), rows[filled]

    def _pattern(self, top: str, lines: list[str]) -> str | None:
        """Returns the pattern that splits a line into a count at one end and a key; None if it has more columns."""
        first, last = _share(lines, r"^\s*\d[\d.,]*( |$)"), _share(lines, r"(^|\s)\d[\d.,]*\s*$")
        if self._count and self._count.isdecimal() and not self._key:  # all the rest is the key
            self._count = "1" if self._count == "1" else "2"
            return _COUNT_FIRST if self._count == "1" else _COUNT_LAST
        has_columns = re.match(_LONG_HEADER, top) or _share(lines, r"\S\s+\d[\d.,]*\s+\S") > 0.5
        if self._key or has_columns or min(first, last) > 0.9:
            return None
        return _COUNT_FIRST if first > last else _COUNT_LAST


def without_nulls(texts: pa.Array) -> pa.Array:
    return arrow.from_buffers(*arrow.trimmed_buffers_of(texts))


def _mapping(piece: OpenPiece) -> pa.RecordBatch | None:
    """Returns the rows of a file that is one JSON object whose values are all numbers, such as a saved Counter."""
    content = Content(piece)
    with suppress(ValueError, RecursionError):
        if content.head.lstrip().startswith(b"{"):
            pairs = json.loads(content.window(0, config.LONGEST_ITEM), object_pairs_hook=list)
            words = [value for _, value in pairs if isinstance(value, str | list)]  # a record has its key among them
            if not words or (len(words) == len(pairs) and all(str(each).isdecimal() for each in words)):
                return _as_texts([{"key": key, "count": value} for key, value in pairs])
    return None


def _numbered(batches: Iterable[pa.RecordBatch]) -> Numbered:
    done = 0
    for batch in batches:
        yield batch, done + 1 + np.arange(len(batch))
        done += len(batch)


def _share(lines: list[str], pattern: str) -> float:
    return sum(re.search(pattern, line) is not None for line in lines) / len(lines)


def _matches(texts: pa.Array, pattern: str) -> np.ndarray:
    return arrow.booleans_of(pc.match_substring_regex(texts, pattern))


def _column(batch: pa.RecordBatch, name: str) -> pa.Array:
    return batch[name] if batch.schema.names.count(name) == 1 else pa.nulls(len(batch), pa.large_string())


def _as_texts(records: pa.RecordBatch | list[dict[str, object]]) -> pa.RecordBatch:
    """Spells every cell as text, so that all formats are read alike."""

    def spelled(values: Sequence[object]) -> pa.Array:
        return arrow.with_nulls(
            [None if each is None else plain_text(each).encode(errors="replace") for each in values]
        )

    if isinstance(records, list):
        names = dict.fromkeys(name for record in records for name in record)
        return pa.record_batch({name: spelled([record.get(name) for record in records]) for name in names})
    columns = [
        spelled(each.to_pylist()) if each.type.num_fields else each.cast("large_string") for each in records.columns
    ]
    return pa.record_batch(columns, records.schema.names)


def _cells(lines: pa.Array, separator: str | None, width: int) -> list[pa.Array]:
    """Splits lines into columns. A line with more cells, but for empty ones at its end, has only its first."""
    if separator:
        lists = pc.split_pattern(lines, separator, max_splits=width)
    else:
        lists = pc.ascii_split_whitespace(pc.ascii_trim_whitespace(lines), max_splits=width)
    cells, edges = lists.values, arrow.numbers_of(lists.offsets, np.int32)
    sizes = np.diff(edges)
    if sizes.max() > width:
        sizes[(sizes > width) & _matches(cells, r"\S")[edges[1:] - 1]] = 1
    if separator and ord("\\") in arrow.trimmed_buffers_of(cells)[0]:
        escape = re.compile("|".join(map(re.escape, _UNESCAPED)))
        cells = Strings.of(
            escape.sub(lambda match: _UNESCAPED[match[0]], cell) for cell in cells.to_pylist()
        ).to_arrow()
    places = ([arrow.bitmap(place < sizes), pa.py_buffer(edges[:-1] + place)] for place in range(width))
    return [cells.take(pa.Array.from_buffers(pa.int32(), len(sizes), buffers)) for buffers in places]


def _whole_numbers(cells: pa.Array, has_plain_counts: bool) -> np.ndarray:
    """Reads counts, with -1 for a cell that is none. A list has few distinct ones."""
    coded = without_nulls(cells).dictionary_encode()
    counts = [_whole_number(cell.strip(' "\t'), has_plain_counts) for cell in coded.dictionary.to_pylist()]
    return np.array(counts, np.int64)[arrow.numbers_of(coded.indices, np.int32)]


def _whole_number(cell: str, has_plain_counts: bool) -> int:
    """`1,234` could be a fraction, but not in a list with a `5`. `1.2E+07` has been rounded by a spreadsheet."""
    if (match := re.fullmatch(_EXPONENT, cell)) and not 0 < len(match[1] or "") < int(match[2]):
        cell = f"{Decimal(cell).normalize():f}"
    if not (match := re.fullmatch(_COUNT, cell)) or (re.fullmatch(r"\d+[.,]\d\d\d", cell) and not has_plain_counts):
        return -1
    return int(re.sub(r"\D", "", match[1]))
