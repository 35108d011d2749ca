"""Reads a frequency list with the usual readers, and finds its keys and counts."""

from __future__ import annotations

import re
from collections.abc import Iterator, Sequence
from contextlib import closing
from dataclasses import replace
from decimal import Decimal
from itertools import islice
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from cluster import arrow
from cluster.analysis.importing.columns import COUNT_NAMES, ListColumns, choose_columns, matches, named, without_nulls
from cluster.errors import Unreadable
from cluster.inputs.pieces import peek
from cluster.inputs.readers import text
from cluster.inputs.readers.interface import reader_of
from cluster.model import Piece, Source
from cluster.options import Reading
from cluster.output.lines import ESCAPES, plain_text
from cluster.ranking.groups import join_groups

_COUNT_FIRST = r"^\s*(?P<a>\S+)(?: |$)(?P<b>.*)$"
_COUNT_LAST = r"^(?:(?P<a>.*\S)\s+|\s*)(?P<b>\S+)\s*$"
_EXPONENT = r"^\d(?:\.(\d+))?[eE]\+?(\d\d?)$"
_FORMULA_GUARD = r"^'([' ]*[-=+@－＝＋＠\t\n\r])"
_UNESCAPED = {escape: char for char, escape in ESCAPES["tsv"].items()}


class Entries(NamedTuple):
    """A batch of a frequency list's rows, as columns."""

    keys: pa.Array  # as the list spells them
    counts: np.ndarray  # -1 where a row lacks its key, or a count that can be read
    cells: pa.Array  # the counts as the list spells them
    rows: np.ndarray  # the numbers of the lines or records, from 1
    documents: np.ndarray | None
    groups: pa.Array | None


class FrequencyList:
    """One file of keys and counts. `key` and `count` are columns' names or numbers from 1, if the user gave them."""

    def __init__(self, source: Source, reading: Reading, key: str | None, count: str | None) -> None:
        self._whole, self._reading, self._key, self._count = Piece(source, 0, source.size), reading, key, count
        self.tallies: dict[str, int] = {}
        self.columns: ListColumns | None = None  # once its first rows are read
        with peek(self._whole, reading) as piece:
            self._format, self._header = piece.format, "no" if piece.no_header else piece.option(reading.header)
            separated = piece.option(reading.separator) or piece.option(reading.quotes)
        if separated and self._format.name == "text":
            self._reading = replace(reading, format=("csv",))
            self._format = self._format._replace(name="csv", reader="csv", has_fields=True)
        # The reader of tables would take our own TSV's quotes for quoting.
        self._by_lines = not self._format.has_fields or (self._format.name == "tsv" and not separated)

    def entries(self) -> Iterator[Entries]:
        """Yields the rows that are not blank. The first of them decide which columns are read. Raises Unreadable."""
        has_plain_counts = False
        for batch, rows in self._lines() if self._by_lines else self._records():
            if self._format.name == "csv" and "key" in batch.schema.names:  # as we write it
                unguarded = [pc.replace_substring_regex(cells, _FORMULA_GUARD, r"\1") for cells in batch.columns]
                batch = pa.record_batch(unguarded, batch.schema.names)
            columns = self.columns = self.columns or choose_columns(batch, self._key, self._count)
            keys, cells = (_column(batch, name) for name in (columns.keys, columns.counts))
            has_plain_counts = has_plain_counts or bool(matches(cells, r'^[\s"]*\d+[\s"]*$').any())
            counts = np.where(arrow.present(keys), _whole_numbers(cells, has_plain_counts), -1)
            documents = _whole_numbers(_column(batch, columns.documents), True) if columns.documents else None
            groups = [without_nulls(_column(batch, name)) for name in columns.groups]
            yield Entries(keys, counts, cells, rows, documents, join_groups(groups) if groups else None)

    @property
    def has_header(self) -> bool:
        return self._header == "yes" or not (self._by_lines or self._format.reader in ("csv", "sheets"))

    def place(self, entries: Entries, index: int) -> str:
        """Names a row for a message. A table's reader keeps no line numbers, so the text is searched."""
        row, cells = int(entries.rows[index]), [entries.keys[index].as_py(), entries.cells[index].as_py()]
        if self._by_lines:
            return f"line {row}"
        if self._format.is_text:
            lines = (line for batch in self._read(self._reading, as_text=True) for line in batch[0].to_pylist())
            for number, line in enumerate(lines, 1):
                if number >= row and all(cell in line for cell in cells if cell):
                    return f"line {number}"
        return f"row {row}"

    def _read(self, reading: Reading, *, as_text: bool = False) -> Iterator[pa.RecordBatch]:
        with peek(self._whole, reading) as piece:
            self.tallies = piece.tallies
            for records in (text.records if as_text else reader_of(piece.format).records)(piece, None):
                if len(records):
                    yield _as_texts(records)

    def _records(self) -> Iterator[tuple[pa.RecordBatch, np.ndarray]]:
        reading, done = self._reading, 0
        if self._format.reader in ("csv", "sheets"):
            # The fields tell the reader which row is the header, or else that a row has two cells at least.
            reading = replace(reading, field=(*filter(None, [self._count]), *COUNT_NAMES))
            if self._header is None:
                with closing(self._read(reading)) as batches:  # type: ignore[type-var]
                    is_header = any(self._is_header(batch.schema.names) for batch in islice(batches, 1))
                self._header = "yes" if is_header else "no"
            if self._header == "no":
                reading = replace(reading, field=("2",), header=("no",))
        for batch in self._read(reading):
            yield batch, done + 1 + np.arange(len(batch))
            done += len(batch)

    def _lines(self) -> Iterator[tuple[pa.RecordBatch, np.ndarray]]:
        done, names, pattern = 0, None, None
        for batch in self._read(self._reading, as_text=True):
            filled = np.flatnonzero(~_are_blank(batch[0]))
            lines = batch[0] if len(filled) == len(batch) else batch[0].take(arrow.from_numbers(filled))
            rows, done = done + 1 + filled, done + len(batch)
            if names is None and len(lines):
                first = lines[0].as_py()
                separator = "\t" if 2 * matches(lines, r"\t").sum() > len(lines) else None
                names = [cell.strip().strip('"') for cell in first.split(separator)]
                if self._header == "yes" or (self._header is None and self._is_header(names)):
                    lines, rows, self._header = lines[1:], rows[1:], "yes"
                else:
                    names = [str(number) for number in range(1, len(names) + 1)]
                if separator is None and self._key is None and (len(names) == 2 or names[0] == "1"):
                    pattern, names = self._spaced(lines, names)
            if names and len(lines):
                cells = pc.extract_regex(lines, pattern).flatten() if pattern else _cells(lines, separator, len(names))
                yield pa.record_batch(cells, names), rows

    def _spaced(self, lines: pa.Array, names: list[str]) -> tuple[str, list[str]]:
        """Returns the pattern that splits a line with no tabs into its key and count, and the two columns' names."""
        if names[0] != "1":
            is_first = named(names, self._count, COUNT_NAMES) == names[0]
            return _COUNT_FIRST if is_first else _COUNT_LAST, names
        if self._count is None:
            first, last = (matches(lines, pattern).sum() for pattern in (r"^\s*\d[\d.,]*( |$)", r"(^|\s)\d[\d.,]*\s*$"))
            if first == last == len(lines):
                raise Unreadable(
                    "each line both starts and ends with a number; give --count-column 1 if the first is the count, or"
                    f" --count-column {len(names)} if the last is, and --key-column N unless all the rest is the key"
                )
            self._count = "1" if first > last else "2"
        self._count = "1" if self._count == "1" else "2"
        return _COUNT_FIRST if self._count == "1" else _COUNT_LAST, ["1", "2"]

    def _is_header(self, cells: Sequence[str]) -> bool:
        """Whether a first row names the count's column. One that holds a number is data."""
        known = {name.casefold() for name in (*COUNT_NAMES, self._count or "")} - {""}
        return any(cell.casefold() in known for cell in cells) and not any(cell[:1].isdecimal() for cell in cells)


def _column(batch: pa.RecordBatch, name: str) -> pa.Array:
    return batch[name] if name in batch.schema.names else pa.nulls(len(batch), pa.large_string())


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


def _are_blank(lines: pa.Array) -> np.ndarray:
    return arrow.booleans_of(pc.ascii_is_space(lines)) | (np.diff(arrow.offsets_of(lines)) == 0)


def _cells(lines: pa.Array, separator: str | None, width: int) -> list[pa.Array]:
    """Splits lines into columns. A line with another number of cells, but for empty ones at its end, gives nulls."""
    if separator:
        lists = pc.split_pattern(lines, separator, max_splits=width)
    else:
        lists = pc.ascii_split_whitespace(pc.ascii_trim_whitespace(lines))
    cells, edges = lists.values, arrow.numbers_of(lists.offsets, np.int32)
    fits = np.diff(edges) == width
    if separator and not fits.all():
        fits |= (np.diff(edges) > width) & ~matches(cells, r"\S")[edges[1:] - 1]
    if separator and ord("\\") in arrow.trimmed_buffers_of(cells)[0]:
        escape = re.compile("|".join(map(re.escape, _UNESCAPED)))
        unescaped = [
            escape.sub(lambda match: _UNESCAPED[match[0]], cell) if "\\" in cell else cell for cell in cells.to_pylist()
        ]
        cells = arrow.from_list([cell.encode() for cell in unescaped])
    starts = (pa.py_buffer(edges[:-1] + place) for place in range(width))
    return [cells.take(pa.Array.from_buffers(pa.int32(), len(fits), [arrow.bitmap(fits), each])) for each in starts]


def _whole_numbers(cells: pa.Array, has_plain_counts: bool) -> np.ndarray:
    """Reads counts, with -1 for a cell that is none. `1,234` could be a fraction, but not in a list with a `5`."""
    if not (cells.null_count == 0 and pc.all(pc.ascii_is_decimal(cells)).as_py()):
        cells = pc.replace_substring_regex(pc.utf8_trim(cells, ' "\t'), r"^(.+?)[.,]00?$", r"\1")
        if matches(cells, _EXPONENT).any():
            cells = arrow.with_nulls(
                [(cell and re.sub(_EXPONENT, _expanded, cell).encode()) or None for cell in cells.to_pylist()]
            )
        marks = ["[\\p{Zs}'’]", *([",", r"\."] if has_plain_counts else [])]
        grouped = "|".join([*(rf"(?:{mark}\d\d\d)+" for mark in marks), r"(?:,\d\d\d){2,}", r"(?:\.\d\d\d){2,}"])
        valid = pc.match_substring_regex(cells, rf"^(?:\d+|[1-9]\d?\d?(?:{grouped}))$")
        cells = pc.if_else(valid, pc.replace_substring_regex(cells, r"\D", ""), pa.nulls(len(cells), cells.type))
    good = np.flatnonzero(arrow.present(cells) & (np.diff(arrow.offsets_of(cells)) <= 18))
    counts = np.full(len(cells), -1)
    counts[good] = arrow.numbers_of(cells.take(arrow.from_numbers(good)).cast(pa.int64()))
    return counts


def _expanded(number: re.Match[str]) -> str:
    """Spells out `1e+05` or `1.205E+03`, but not `1.2E+07`, which a spreadsheet has rounded."""
    value = Decimal(number[0])
    return str(int(value)) if value == int(value) and (not number[1] or len(number[1]) >= int(number[2])) else ""
