"""Reads a frequency list with the usual readers, and finds its keys and counts."""

from __future__ import annotations

import re
from collections.abc import Iterator, Sequence
from contextlib import closing
from dataclasses import replace
from decimal import Decimal
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from cluster import arrow
from cluster.errors import Unreadable
from cluster.inputs.pieces import peek
from cluster.inputs.readers import text
from cluster.inputs.readers.interface import reader_of
from cluster.model import Piece, Source
from cluster.options import Reading
from cluster.output.lines import ESCAPES, plain_text

KEY_NAMES = ("key", "word", "token", "term", "phrase", "ngram", "type")
COUNT_NAMES = ("count", "frequency", "freq", "occurrences")

_NUMBER = r'^[\s"]*[-+]?\d[\d.,eE+\x27’\p{Zs}]*[\s"]*$'
_COUNT_FIRST = r"^\s*(?P<a>\S+)(?: |$)(?P<b>.*)$"
_COUNT_LAST = r"^(?:(?P<a>.*\S)\s+|\s*)(?P<b>\S+)\s*$"
_EXPONENT = r"^\d(?:\.(\d+))?[eE]\+?(\d\d?)$"
_FORMULA_GUARD = r"^'([' ]*[-=+@－＝＋＠\t\n\r])"
_UNESCAPED = {escape: char for char, escape in ESCAPES["tsv"].items()}
_WHICH_COLUMNS = "say which are which with --key-column and --count-column"


class Entries(NamedTuple):
    """Some rows of a list."""

    keys: pa.Array  # as the list spells them
    counts: np.ndarray  # -1 where a row lacks its key, or a count that can be read
    cells: pa.Array  # the counts as the list spells them
    rows: np.ndarray  # the numbers of the lines or records, from 1


class FrequencyList:
    """One file of keys and counts. `key` and `count` are columns' names or numbers from 1, if the user gave them."""

    def __init__(self, source: Source, reading: Reading, key: str | None, count: str | None) -> None:
        self._whole, self._reading, self._key, self._count = Piece(source, 0, source.size), reading, key, count
        self.tallies: dict[str, int] = {}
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
        chosen, has_plain_counts = None, False
        for batch, rows in self._lines() if self._by_lines else self._records():
            chosen = chosen or self._columns(batch)
            keys, cells = (
                batch[name] if name in batch.schema.names else pa.nulls(len(batch), "str") for name in chosen
            )
            has_plain_counts = has_plain_counts or bool(_matches(cells, r'^[\s"]*\d+[\s"]*$').any())
            counts = np.where(arrow.present(keys), _whole_numbers(cells, has_plain_counts), -1)
            if self._format.name == "csv":
                keys = pc.replace_substring_regex(keys, _FORMULA_GUARD, r"\1")
            yield Entries(keys, counts, cells, rows)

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
                    self._header = (
                        "yes" if any(self._is_header(batch.schema.names) for batch in _first(batches)) else "no"
                    )
            if self._header == "no":
                reading = replace(reading, field=("2",), header=("no",))
        for batch in self._read(reading):
            yield batch, done + 1 + np.arange(len(batch))
            done += len(batch)

    def _lines(self) -> Iterator[tuple[pa.RecordBatch, np.ndarray]]:
        done, names, pattern = 0, None, None
        for batch in self._read(self._reading, as_text=True):
            filled = np.flatnonzero(_matches(batch[0], r"\S"))
            lines, rows, done = batch[0].take(arrow.from_numbers(filled)), done + 1 + filled, done + len(batch)
            if names is None and len(lines):
                first = lines[0].as_py()
                separator = "\t" if 2 * _matches(lines, r"\t").sum() > len(lines) else None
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
        """For lines with no tabs, whose keys may hold spaces: returns the pattern that splits one, and two names."""
        if names[0] != "1":
            is_first = self._named(names, self._count, COUNT_NAMES) == names[0]
            return _COUNT_FIRST if is_first else _COUNT_LAST, names
        if self._count is None:
            first, last = (
                _matches(lines, pattern).sum() for pattern in (r"^\s*\d[\d.,]*( |$)", r"(^|\s)\d[\d.,]*\s*$")
            )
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

    def _columns(self, batch: pa.RecordBatch) -> tuple[str, str]:
        names = batch.schema.names
        key, count = self._named(names, self._key, KEY_NAMES), self._named(names, self._count, COUNT_NAMES)
        filled = [name for name in names if _matches(batch[name], r"(?s).").any()]
        numbers = {name: _matches(batch[name], _NUMBER).sum() for name in filled if name not in (key, count)}
        if key is None and count is None and len(numbers) == 2 and min(numbers.values()) < len(batch):
            count = max(reversed(numbers), key=numbers.__getitem__)
            del numbers[count]
        if key is None and count is not None:
            texts = [name for name, found in numbers.items() if found < len(batch)] or list(numbers)
            key = texts[0] if len(texts) == 1 else None
        elif count is None and key is not None and len(numbers) == 1:
            [count] = numbers
        if key is None or count is None or key == count:
            row = ", ".join(f"{name}: {value!r:.40}" for name, value in list(batch[:1].to_pylist()[0].items())[:8])
            way_out = _WHICH_COLUMNS if len(filled) > 1 else "if its rows have more cells, give their --separator"
            raise Unreadable(f"its columns ({row}) don't show which is the key and which the count; {way_out}")
        return key, count

    def _named(self, names: Sequence[str], given: str | None, usual: Sequence[str]) -> str | None:
        for wanted in [given] if given is not None else usual:
            for name in names:
                if name.casefold() == wanted.casefold():
                    return name
        if given is not None and not (given.isdecimal() and 0 < int(given) <= len(names)):
            raise Unreadable(f"it has no column {given}, but {', '.join(names[:20])}; give one of those")
        return None if given is None else names[int(given) - 1]


def _first(batches: Iterator[pa.RecordBatch]) -> list[pa.RecordBatch]:
    return list(filter(None, [next(batches, None)]))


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
    """Splits lines into columns. A line with another number of cells, but for empty ones at its end, gives nulls."""
    if separator:
        lists = pc.split_pattern(lines, separator, max_splits=width)
    else:
        lists = pc.ascii_split_whitespace(pc.ascii_trim_whitespace(lines))
    cells, edges = lists.values, arrow.numbers_of(lists.offsets, np.int32)
    fits = np.diff(edges) == width
    if separator and not fits.all():
        fits |= (np.diff(edges) > width) & ~_matches(cells, r"\S")[edges[1:] - 1]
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
        if _matches(cells, _EXPONENT).any():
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


def _matches(texts: pa.Array, pattern: str) -> np.ndarray:
    return arrow.booleans_of(pc.match_substring_regex(texts, pattern))
