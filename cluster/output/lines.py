"""Formats tables as TSV, CSV or JSON lines. One kernel writes all three, from fields with fixed text between them."""

from __future__ import annotations

import base64
import datetime
import decimal
import json
import math
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa

from cluster import arrow, native
from cluster.native.library import address
from cluster.output import kernels as k

ROWS_AT_ONCE = 1 << 15
FEW_ROWS = 200  # Python spells their numbers in less time than it takes to import pyarrow.compute
ESCAPES = {
    "tsv": {"\\": "\\\\", "\t": "\\t", "\n": "\\n", "\r": "\\r"},
    "csv": {'"': '""'},
    "jsonl": {char: json.dumps(char)[1:-1] for char in ['"', "\\", *map(chr, range(0x20))]},
}


class Field(NamedTuple):
    kind: int
    text: np.ndarray
    values: np.ndarray  # offsets into the text, or numbers
    quote: str = ""  # on both sides of every cell


class Lines:
    def __init__(self, format: str) -> None:
        self._format = format
        self._kernels = native.load(k.__name__)
        self.guarded = np.zeros(1, np.int64)  # how many CSV cells got an apostrophe, lest they run as formulas
        self._escapes = np.arange(256, dtype=np.int64) | 1 << 56
        for char, escape in ESCAPES[format].items():
            self._escapes[ord(char)] = int.from_bytes(escape.encode(), "little") | len(escape) << 56

    def header(self, names: Sequence[str]) -> memoryview:
        return self._lines([self._text_field(*arrow.buffers_from([name.encode()])) for name in names], names, 1)

    def of(self, batch: pa.RecordBatch) -> Iterator[memoryview]:
        for start in range(0, len(batch), ROWS_AT_ONCE):
            part = batch.slice(start, ROWS_AT_ONCE)
            yield self._lines([self._field(column) for column in part.columns], part.schema.names, len(part))

    def _field(self, column: pa.Array) -> Field:
        in_json = self._format == "jsonl"
        if column.type in (pa.string(), pa.large_string()) and not (in_json and column.null_count):
            return self._text_field(*arrow.trimmed_buffers_of(column))
        if column.type in (pa.int64(), pa.float64()) and not column.null_count:
            numbers = arrow.numbers_of(column, np.int64 if column.type == pa.int64() else np.float64)
            if numbers.dtype == np.int64 and numbers.min() >= 0:
                return Field(k.NUMBER, numbers, numbers)
            if len(numbers) > FEW_ROWS and np.isfinite(numbers).all():
                return Field(k.VERBATIM, *arrow.trimmed_buffers_of(_spelled(numbers)))
        spell = json_text if in_json else plain_text
        text, offsets = arrow.buffers_from([spell(value).encode() for value in column.to_pylist()])
        numeric = any(test(column.type) for test in (pa.types.is_integer, pa.types.is_floating, pa.types.is_decimal))
        return Field(k.VERBATIM, text, offsets) if in_json or numeric else self._text_field(text, offsets)

    def _text_field(self, text: np.ndarray, offsets: np.ndarray) -> Field:
        if self._format == "csv":
            return Field(k.CSV_CELL, text, offsets)
        kind = k.ESCAPED if self._kernels.may_need_escapes(text, len(text)) else k.VERBATIM
        return Field(kind, text, offsets, '"' if self._format == "jsonl" else "")

    def _lines(self, fields: list[Field], names: Sequence[str], rows: int) -> memoryview:
        fixed = self._fixed_texts(fields, names)
        if fixed[0]:  # it follows an empty field
            fields = [Field(k.VERBATIM, np.empty(0), np.zeros(rows + 1, np.int64)), *fields]
        afters = [text.encode() + bytes(k.SLACK) for text in fixed[-len(fields) :]]
        table = [
            (field.kind, address(field.values), address(field.text), address(after), len(after) - k.SLACK)
            for field, after in zip(fields, afters, strict=True)
        ]
        size = sum(_most_bytes(field, rows) for field in fields) + rows * len("".join(fixed).encode())
        out = np.empty(size + k.SLACK, np.uint8)
        size = self._kernels.write_lines(np.array(table, np.int64), len(table), rows, self._escapes, out, self.guarded)
        return out[:size].data

    def _fixed_texts(self, fields: list[Field], names: Sequence[str]) -> list[str]:
        """Returns the text that comes before a line's first field, and that after each field."""
        if self._format != "jsonl":
            return (("\t" if self._format == "tsv" else ",").join("\0" * len(fields)) + "\n").split("\0")
        # JSON spells a NUL in a name otherwise, so here one can stand for each value.
        cells = (f"{json_text(name)}: {field.quote}\0{field.quote}" for field, name in zip(fields, names, strict=True))
        return ("{" + ", ".join(cells) + "}\n").split("\0")


def _spelled(numbers: np.ndarray) -> pa.Array:
    """Spells finite numbers as `repr` does, each distinct one once. Arrow agrees on fractions of moderate size."""
    import pyarrow.compute as pc

    coded = arrow.from_numbers(numbers.view(np.int64)).dictionary_encode()
    values = arrow.numbers_of(coded.dictionary, numbers.dtype)
    texts = arrow.from_numbers(values).cast(pa.large_string())
    if values.dtype == np.float64:
        odd = (values == np.floor(values)) | (np.abs(values) < 1e-4) | (np.abs(values) >= 1e9)
        mask = pa.Array.from_buffers(pa.bool_(), len(odd), [None, arrow.bitmap(odd)])
        texts = pc.replace_with_mask(texts, mask, arrow.from_list([repr(one).encode() for one in values[odd].tolist()]))
    return texts.take(coded.indices)


def _most_bytes(field: Field, rows: int) -> int:
    if field.kind == k.NUMBER:
        return rows * k.LONGEST_NUMBER
    return len(field.text) if field.kind == k.VERBATIM else len(field.text) * k.LONGEST_ESCAPE + rows * k.CSV_MARKS


def json_text(value: Any) -> str:
    return json.dumps(_simplified(value), ensure_ascii=False)


def plain_text(value: Any) -> str:
    """Spells a cell of a TSV or CSV: nothing for null, and JSON for a list or a record."""
    if value is None:
        return ""
    if isinstance(value, float):
        return repr(value)
    simple = _simplified(value)
    return simple if isinstance(simple, str) else json.dumps(simple, ensure_ascii=False)


def _simplified(value: Any) -> Any:
    """Converts a value to JSON's own types."""
    match value:
        case None | int() | str():
            return value
        case float():
            return value if math.isfinite(value) else None
        case dict():
            return {name: _simplified(item) for name, item in value.items()}
        case list() | tuple():
            return [_simplified(item) for item in value]
        case bytes():
            return base64.b64encode(value).decode()
        case datetime.date() | datetime.time():
            return value.isoformat()
        case datetime.timedelta():
            return value.total_seconds()
        case decimal.Decimal():
            return format(value, "f")
    return str(value)
