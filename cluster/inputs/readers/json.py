"""JSON records. Arrow reads a block with the types of a sample; where it objects, `json` decides and names the line.

Arrow is never left to infer types: it would turn dates into timestamps and long integers into floats.
"""

from __future__ import annotations

import json
import re
from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import partial
from typing import Any, TypeVar

import numpy as np
import pyarrow as pa
import pyarrow.json

from cluster import native
from cluster.inputs import columns, fields, strings
from cluster.inputs.blocks import Block
from cluster.inputs.columns import Records, Texts, Unusual
from cluster.inputs.content import EVERYTHING, Content, content_of
from cluster.inputs.fields import BadRecord
from cluster.inputs.readers import json_keys
from cluster.inputs.readers.json_layout import record_blocks
from cluster.inputs.visit import Visit

T = TypeVar("T")
Record = dict[str, Any]

# To count, a number keeps its spelling. Both accept a raw tab in a string, which can mean nothing else.
_FOR_TEXTS = json.JSONDecoder(
    strict=False, parse_float=str, parse_constant=lambda name: None if name == "NaN" else name
)
_FOR_VALUES = json.JSONDecoder(strict=False)
# Concatenated files leave byte order marks between records.
_BETWEEN = re.compile(r"[\s,\ufeff]*")
_LINE = re.compile(rb"[^ \t\n][^\n]*")
_SCALARS = {str: pa.large_string(), int: pa.int64(), float: pa.float64(), bool: pa.bool_(), type(None): pa.null()}
_EXACT_IN_A_FLOAT = 2**53


class Lines:
    """The lines of a block that are not blank."""

    def __init__(self, content: Content, block: Block) -> None:
        self._content = content
        self.data, self._offset = bytes(block.data), block.offset

    def sample(self, decoder: json.JSONDecoder) -> Record:
        try:
            return _records_in(_decoded(next(_LINE.finditer(self.data))), decoder)[0]
        except (StopIteration, IndexError, ValueError, RecursionError, BadRecord):
            raise Unusual from None

    def batch(self, schema: pa.Schema, other_fields: str, *, for_texts: bool = False) -> pa.RecordBatch:
        """A row for each line. For texts, NaN is null, and the schema has no floats to take an infinity's stand-in."""
        kernels, data = native.load("cluster.inputs.kernels"), self.data
        rows = kernels.count_objects(data, len(data))
        if rows < 0 and for_texts:
            room = np.empty(2 * len(data) + 8, np.uint8)
            data = room[: max(0, kernels.replace_constants(data, len(data), room))].tobytes()
            rows = kernels.count_objects(data, len(data))
        if rows <= 1 or not schema.names:  # Python is quicker for a file that is one record
            raise Unusual
        try:
            table = pyarrow.json.read_json(
                pa.BufferReader(data),
                pyarrow.json.ReadOptions(use_threads=False, block_size=len(data) + 1),
                pyarrow.json.ParseOptions(explicit_schema=schema, unexpected_field_behavior=other_fields),
            )
            table.validate()
        except pa.ArrowException:
            raise Unusual from None
        if len(table) != rows:
            raise Unusual
        return table.combine_chunks().to_batches()[0]

    def each(
        self, decoder: json.JSONDecoder, use: Callable[[Record], T], rows: np.ndarray | None = None
    ) -> Iterator[T]:
        """What `use` makes of every good record, or of those in some rows of the batch."""
        lines = list(_LINE.finditer(self.data))
        for match in lines if rows is None else map(lines.__getitem__, rows):
            line, at, problem = _decoded(match), 0, None
            try:
                yield from [use(record) for record in _records_in(line, decoder)]
            except json.JSONDecodeError as error:
                at = len(line[: error.pos].encode("utf-8", "surrogateescape"))
                problem = f"not valid JSON ({error.msg.removesuffix(' at').removesuffix(' starting').lower()})"
            except (RecursionError, ValueError):
                problem = "a record is nested too deeply, or holds a number with thousands of digits"
            except BadRecord as error:
                problem = str(error)
            if problem:
                self._content.skip_record(self._offset + match.start() + at, problem)


def _decoded(line: re.Match[bytes]) -> str:
    return line[0].decode("utf-8", "surrogateescape")


def _records_in(line: str, decoder: json.JSONDecoder) -> list[Record]:
    records, place = [], 0
    while (gap := _BETWEEN.match(line, place)) and gap.end() < len(line):
        value, place = decoder.raw_decode(line, gap.end())
        records += value if isinstance(value, list) else [value]
    if not all(isinstance(record, dict | None) for record in records):
        raise BadRecord("a value is not an object with fields (--as text reads any file)")
    return [record or {} for record in records]


def texts(visit: Visit) -> Iterator[Texts]:
    has_field = not visit.first  # the first piece finds out for them all
    with content_of(visit) as content:
        for block in record_blocks(content):
            for found in _texts_in(Lines(content, block), visit):
                if not (has_field or len(found.texts)):
                    _require_field(visit)
                has_field = True
                yield found


def _texts_in(lines: Lines, visit: Visit) -> Iterator[Texts]:
    reading, rows = visit.reading, None
    by = fields.group_field(reading)
    paths = [reading.fields[0]] if by is None else [reading.fields[0], by]
    try:
        shape = _shape(lines.sample(_FOR_TEXTS), paths)
        batch = lines.batch(pa.schema(shape), "ignore", for_texts=True)
        column = columns.follow(batch, reading)
        if not strings.all_valid(column.values):  # some versions of Arrow let a lone surrogate through
            raise Unusual
    except (Unusual, RecursionError):
        pass
    else:
        # A null may only mean that this record spells the field another way than the sample.
        rows = np.unique(column.rows_with_nulls())
        if len(rows) and not json_keys.may_spell_otherwise(lines.data, paths, _keys_in(shape)):
            rows = rows[:0]
        sure = column.where(~np.isin(column.rows, rows)) if len(rows) else column
        yield columns.texts_in(sure, len(batch) - len(rows), visit.tallies)
    if rows is None or len(rows):
        found = lines.each(_FOR_TEXTS, lambda record: list(fields.entries(record, reading.fields[0], by)), rows)
        yield columns.texts_from(found, reading, visit.tallies)


def _shape(sample: Any, paths: Sequence[str | None]) -> pa.DataType:
    """The type of just those parts of a record that lie on the paths."""
    if isinstance(sample, list):
        return pa.list_(_shape(sample[0] if sample else None, paths))
    if None in paths:
        if any(paths):
            raise Unusual
        return _SCALARS[type(sample)] if isinstance(sample, int) else pa.large_string()
    record = sample if isinstance(sample, dict) else {}
    inner: dict[str, list[str | None]] = {}
    for path in filter(None, paths):
        key, rest = fields.step(record, path) or (path, None)
        inner.setdefault(key, []).append(rest)
    # A key that is spelled just as the user did outranks the sample's. Typed as null, it makes Arrow object.
    exact = [name for path in filter(None, paths) for name in (path, path.partition(".")[0])]
    shape = dict.fromkeys(exact, pa.null()) | {key: _shape(record.get(key), rests) for key, rests in inner.items()}
    if strings.SURROGATE.search("".join(shape)):
        raise Unusual
    return pa.struct(shape)


def _require_field(visit: Visit) -> None:
    """Refuses a file that has records, but the field in none. The search may skim far beyond the first piece."""
    field, tallies = visit.reading.fields[0], visit.tallies.copy()
    content, any_record = Content(visit), False
    others: dict[str, None] = {}

    def has_field(record: Record) -> bool:
        if len(others) <= fields.MOST_LISTED:
            others.update(dict.fromkeys(fields.paths_in(record)))
        return any(fields.entries(record, field))

    try:
        for block in record_blocks(content, EVERYTHING):
            if any_record and not json_keys.may_hold(bytes(block.data), field):
                continue
            for found in Lines(content, block).each(_FOR_TEXTS, has_field):
                if found:
                    return
                any_record = True
    finally:
        visit.tallies = tallies  # each piece tallies its own bad records
    if any_record:
        raise fields.no_such_field(visit, others)


def _keys_in(kind: pa.DataType) -> Iterator[str]:
    if pa.types.is_list(kind):
        yield from _keys_in(kind.value_type)
    elif pa.types.is_struct(kind):
        for field in kind:
            if not pa.types.is_null(field.type):
                yield field.name
                yield from _keys_in(field.type)


def records(visit: Visit, wanted: Sequence[str] | None) -> Iterator[Records]:
    exact = partial(_exact, wanted=wanted, lenient=visit.reading.lenient)
    known: Record = {}  # a value of each key, from the last block that Arrow could not read
    with content_of(visit) as content:
        for block in record_blocks(content):
            lines = Lines(content, block)
            try:
                yield _batch_like(known or lines.sample(_FOR_VALUES), lines, wanted)
            except Unusual:
                if found := list(lines.each(_FOR_VALUES, exact)):
                    known = _first_values(found) if wanted is None else {}
                    yield found


def _batch_like(sample: Record, lines: Lines, wanted: Sequence[str] | None) -> pa.RecordBatch:
    keys = columns.chosen(list(sample), wanted)
    if strings.SURROGATE.search("".join(sample)) or len(keys) < len(wanted or ()):
        raise Unusual
    schema = dict.fromkeys(wanted or (), pa.null()) | {key: _plain_type(sample[key]) for key in keys.values()}
    batch = lines.batch(pa.schema(schema), "error" if wanted is None else "ignore")
    if not strings.is_sound(batch):
        raise Unusual
    gaps = wanted and any(batch.column(key).null_count for key in keys.values())
    if gaps and json_keys.may_spell_otherwise(lines.data, keys, keys.values()):
        raise Unusual
    for values in map(batch.column, keys.values()):
        numbers = values.flatten() if pa.types.is_list(values.type) else values
        if numbers.type == pa.float64() and len(numbers):
            sizes = np.abs(np.frombuffer(numbers.buffers()[1], np.float64, len(numbers), 8 * numbers.offset))
            if (sizes >= _EXACT_IN_A_FLOAT).any():
                raise Unusual
    return columns.projected(batch, list(sample), wanted)


def _plain_type(value: Any) -> pa.DataType:
    """Objects are left to Python: as structs, they would gain each other's keys."""
    listed = isinstance(value, list)
    kind = _SCALARS.get(type(next(iter(value), "") if listed else value))
    if kind is None or (listed and kind == pa.null()):
        raise Unusual
    return pa.list_(kind) if listed else kind


def _first_values(found: Iterable[Record]) -> Record:
    known: Record = {}
    for record in found:
        for key, value in record.items():
            if known.get(key) is None or (type(known[key]) is int and type(value) is float):
                known[key] = value
    return known


def _exact(record: Record, wanted: Sequence[str] | None, lenient: bool) -> Record:
    if wanted is not None:
        keys = columns.chosen(list(record), wanted)
        others = dict.fromkeys(key for key in record if key not in keys.values()) if len(keys) < len(wanted) else {}
        record = others | {name: record[key] for name, key in keys.items()}
    return _without_surrogates(record, lenient)


def _without_surrogates(value: Any, lenient: bool) -> Any:
    if isinstance(value, str):
        if value.isascii() or not strings.SURROGATE.search(value):
            return value
        if not lenient:
            raise BadRecord("a string holds a lone surrogate, which is half a character")
        return strings.SURROGATE.sub("\ufffd", value)
    if isinstance(value, dict):
        return {_without_surrogates(key, lenient): _without_surrogates(item, lenient) for key, item in value.items()}
    return [_without_surrogates(item, lenient) for item in value] if isinstance(value, list) else value
