"""Reads JSON. Arrow parses a block with the types of a sample; where it objects, `json` decides and names the line.

Arrow is never left to infer types: it would turn dates into timestamps and long integers into floats.
"""

from __future__ import annotations

import json
import re
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from functools import partial
from itertools import islice, takewhile
from typing import Any, TypeVar

import numpy as np
import pyarrow as pa
import pyarrow.json

from cluster import arrow, config, native
from cluster.errors import Unreadable
from cluster.inputs import strings
from cluster.inputs.blocks import TextBlock
from cluster.inputs.content import EVERYTHING, Content, TextError, content_of
from cluster.inputs.open_piece import OpenPiece
from cluster.inputs.readers import json_keys
from cluster.inputs.readers.json_layout import excess_in, record_blocks
from cluster.inputs.records import arrays, columns, fields
from cluster.inputs.records.columns import FieldValues, NeedsSlowPath, Records, TextBatch
from cluster.inputs.records.criteria import Criteria
from cluster.inputs.records.fields import BadRecord, Spelled
from cluster.inputs.records.required import FieldSearch
from cluster.options import Reading
from cluster.options.conditions import DATE_PARTS

T = TypeVar("T")
Record = dict[str, Any]

# To count, a number keeps its spelling. Both accept a raw tab in a string, which can mean nothing else.
_FOR_TEXTS = json.JSONDecoder(
    strict=False, parse_float=Spelled, parse_constant=lambda name: None if name == "NaN" else Spelled(name)
)
_FOR_VALUES = json.JSONDecoder(strict=False)
# Concatenated files leave byte order marks between records.
_BETWEEN = re.compile(r"[\s,\ufeff]*")
_LINE = re.compile(rb"[^ \t\n][^\n]*")
_SCALARS = {str: pa.large_string(), int: pa.int64(), float: pa.float64(), bool: pa.bool_(), type(None): pa.null()}
_EXACT_IN_A_FLOAT = 2**53
_MOST_SAMPLES = 64


class JsonLines:
    """The lines of a block that are not blank."""

    def __init__(self, content: Content, block: TextBlock) -> None:
        self._content = content
        self.data, self._offset = bytes(block.data), block.offset

    def sample(self, decoder: json.JSONDecoder) -> Record:
        """The first record, if there are more. Python is quicker for a file that is one record."""
        try:
            first, _ = islice(_LINE.finditer(self.data), 2)
            return _records_in(first[0], decoder)[0]
        except (IndexError, ValueError, BadRecord):
            raise NeedsSlowPath from None

    def batch(self, schema: pa.Schema, other_fields: str, *, for_texts: bool = False) -> pa.RecordBatch:
        """A row for each line. For texts, NaN is null, and no float may take an infinity's stand-in."""
        kernels, data = native.load("cluster.inputs.kernels"), self.data
        rows = kernels.count_objects(data, len(data))
        if rows < 0 and for_texts and not (b"Infinity" in data and any(map(_has_floats, schema.types))):
            room = np.empty(2 * len(data) + 8, np.uint8)
            data = room[: max(0, kernels.replace_constants(data, len(data), room))].tobytes()
            rows = kernels.count_objects(data, len(data))
        if rows <= 1 or not schema.names or (len(data) > config.MOST_JSON_ITEMS and excess_in(data)):
            raise NeedsSlowPath
        try:
            table = pyarrow.json.read_json(
                pa.BufferReader(data),
                pyarrow.json.ReadOptions(use_threads=False, block_size=len(data) + 1),
                pyarrow.json.ParseOptions(explicit_schema=schema, unexpected_field_behavior=other_fields),
            )
            table.validate()
        except pa.ArrowException:
            raise NeedsSlowPath from None
        if len(table) != rows:
            raise NeedsSlowPath
        return table.combine_chunks().to_batches()[0]

    def each(
        self,
        decoder: json.JSONDecoder,
        use: Callable[[Record], T],
        rows: np.ndarray | None = None,
        bad: Sequence[T] = (),
    ) -> Iterator[T]:
        """What `use` makes of every good record, or of those in some rows of the batch. A skipped line gives `bad`."""
        lines = list(_LINE.finditer(self.data))
        for match in lines if rows is None else map(lines.__getitem__, rows):
            at, problem = 0, None
            try:
                yield from [use(record) for record in _records_in(match[0], decoder)]
            except json.JSONDecodeError as error:
                at = len(error.doc[: error.pos].encode("utf-8", "surrogateescape"))
                problem = f"not valid JSON ({error.msg.removesuffix(' at').removesuffix(' starting').lower()})"
            except ValueError:
                problem = "a record holds a number with thousands of digits"
            except BadRecord as error:
                problem = str(error)
            if problem:
                self._content.skip_record(self._offset + match.start() + at, problem)
                yield from bad

    def skim(self) -> Iterator[Record]:
        """The records of a block that Arrow has read, so that all are well-formed."""
        for match in _LINE.finditer(self.data):
            yield from _records_in(match[0], _FOR_TEXTS)


def _has_floats(kind: pa.DataType) -> bool:
    return kind == pa.float64() or any(_has_floats(kind.field(index).type) for index in range(kind.num_fields))


def _records_in(data: bytes, decoder: json.JSONDecoder) -> list[Record]:
    if excess := excess_in(data):
        raise BadRecord(excess)
    line, records, place = data.decode("utf-8", "surrogateescape"), [], 0
    while (gap := _BETWEEN.match(line, place)) and gap.end() < len(line):
        value, place = decoder.raw_decode(line, gap.end())
        records += value if isinstance(value, list) else [value]
    if not all(isinstance(record, dict | None) for record in records):
        raise BadRecord("a value is not an object with fields")
    return [record or {} for record in records]


def texts(piece: OpenPiece) -> Iterator[TextBatch]:
    criteria = Criteria(piece.source.name, piece.reading, partial(_first_record_has, piece), has_schema=False)
    has_field, search = not piece.first, FieldSearch(piece, criteria)  # the first piece finds out for them all
    with content_of(piece) as content:
        for block in record_blocks(content):
            found, records, skipped = _values_in(JsonLines(content, block), piece, search, criteria)
            if not (has_field or any(each.values.null_count < len(each.values) for each in found)):
                _require_field(piece)
            has_field = True
            yield criteria.texts(found, records, piece.tallies, keep_empty=piece.keep_empty, skipped=skipped)


def _first_record_has(piece: OpenPiece, path: str) -> bool:
    """Whether the file's first record has the path. It stands in for a schema, since every piece can read it."""
    content, tallies = Content(piece), piece.tallies.copy()
    try:
        for block in record_blocks(content, EVERYTHING):
            for found in JsonLines(content, block).each(_FOR_TEXTS, lambda record: fields.has(record, path)):
                return found
        return False
    except TextError as error:
        raise Unreadable(f"{content.place(error.offset)}: {error.problem}") from None
    finally:
        piece.tallies = tallies


def _values_in(
    lines: JsonLines, piece: OpenPiece, search: FieldSearch, criteria: Criteria
) -> tuple[list[FieldValues], int, int]:
    """Returns the texts of a block, the number of its records, and how many of those were skipped."""
    reading, paths, always = piece.reading, criteria.paths, piece.keep_empty or bool(criteria.conditions)

    def entries_in(record: Record) -> list[fields.Entry] | None:
        search.add_record(record)
        for path, value in criteria.folder_texts.items():
            record = record if fields.has(record, path) else {**record, path: value}
        return fields.entries_in(record, reading.fields, criteria.beside, always)

    def one_by_one(rows: np.ndarray | None) -> tuple[FieldValues, int, int]:
        entries = lines.each(_FOR_TEXTS, entries_in, rows, [None])
        return columns.values_from(entries, criteria.beside, reading, piece.tallies)

    try:
        if criteria.folder_texts:
            raise NeedsSlowPath
        sample = lines.sample(_FOR_TEXTS)
        shape = _shape([sample], {path: _takes_floats(path, sample, criteria, reading) for path in paths})
        batch = lines.batch(pa.schema(shape), "ignore", for_texts=True)
        found = columns.follow(batch, reading.fields, criteria.beside)
        # Some versions of Arrow let a lone surrogate through.
        if not (found and all(strings.all_valid(column.values) for column in found)):
            raise NeedsSlowPath
        if not all(_is_exact(values) for column in found for values in column.beside.values()):
            raise NeedsSlowPath
    except NeedsSlowPath:
        values, records, skipped = one_by_one(None)
        return [values], records, skipped
    search.add_record(sample)
    if any(json_keys.may_hold(lines.data, path) for path in search.missing):
        for record in takewhile(lambda _: search.missing, lines.skim()):
            search.add_record(record)
    # A null may only mean that this record spells the field another way than the sample.
    rows = np.unique(np.concatenate([column.rows_with_nulls() for column in found]))
    if not (len(rows) and json_keys.may_spell_otherwise(lines.data, paths, _keys_in(shape))):
        return found, len(batch), 0
    values, _, skipped = one_by_one(rows)
    sure = [column.where(~np.isin(column.rows, rows)) for column in found]
    return [*sure, values._replace(rows=rows[values.rows])], len(batch), skipped


def _takes_floats(path: str, sample: Record, criteria: Criteria, reading: Reading) -> bool:
    """Whether only the size of the numbers at a path matters, and never their spelling."""
    uses = [(operand, None) for operand in criteria.groups] + [(each, test.kind) for test, each in criteria.conditions]
    kinds = {"date" if each.part in DATE_PARTS else each.part or kind for each, kind in uses if each.path == path}
    if path in reading.fields or not kinds <= {"number", "date"}:
        return False
    with suppress(BadRecord):  # where the sample has no date, a string is likelier than a Unix time
        return kinds == {"number"} or any(value for value, _ in fields.entries(sample, path))
    return False


def _is_exact(values: pa.Array) -> bool:
    """Whether no whole number can have been rounded to make these values, or the items of these lists."""
    numbers = values.flatten() if arrays.is_list(values.type) else values
    if numbers.type != pa.float64():
        return True
    return not ((np.abs(arrow.numbers_of(numbers, np.float64)) >= _EXACT_IN_A_FLOAT) & arrow.present(numbers)).any()


def _shape(samples: list[Any], paths: Mapping[str | None, bool], in_list: bool = False) -> pa.DataType:
    """The type of just those parts of a record that lie on the paths, going by some values from one place in it.

    `paths` says of each whether it takes floats.
    """
    samples = [value for value in samples[:_MOST_SAMPLES] if value is not None]
    kinds = set(map(type, samples))
    if (
        paths == {None: True}
        and kinds <= {int, Spelled}
        and not any(len(str(each)) > 15 for each in samples if type(each) is int)
    ):
        return pa.float64()
    if len(kinds) > 1:
        raise NeedsSlowPath
    if list in kinds:
        return pa.list_(_shape([item for each in samples for item in each[:_MOST_SAMPLES]], paths, True))
    if dict not in kinds and (None in paths or str in kinds):
        return _SCALARS[kinds.pop()] if kinds & {int, bool} else pa.large_string()
    if kinds - {dict} or (None in paths and not in_list):  # Arrow can't tell an object with no text from a null one
        raise NeedsSlowPath
    keys = {key for record in samples for key in record}
    inner: dict[str, dict[str | None, bool]] = {}
    shape: dict[str, pa.DataType] = {}
    for given, takes_floats in paths.items():
        path = fields.TEXT if given is None else given
        parts = path.split(".")
        if parts[0] == fields.EVERY or strings.SURROGATE.search(path) or _is_ambiguous(keys, parts):
            raise NeedsSlowPath
        key, rest = fields.step(keys, path) or (parts[0], ".".join(parts[1:]) if parts[1:] else None)
        inner.setdefault(key, {})[rest] = takes_floats and inner.get(key, {}).get(rest, True)
        # A key that is spelled just as the user did outranks the sample's. Typed as null, it makes Arrow object.
        shape |= {".".join(parts[: end + 1]): pa.null() for end in range(len(parts))}
    shape |= {key: _shape([record.get(key) for record in samples], rests) for key, rests in inner.items()}
    return pa.struct(shape)


def _is_ambiguous(keys: Collection[str], parts: list[str]) -> bool:
    """Whether several keys match the start of a path. Each object by itself may still have only one of them."""
    names = {fields.folded(".".join(parts[: end + 1])) for end in range(len(parts))}
    return sum(fields.folded(key) in names for key in keys) > 1


def _require_field(piece: OpenPiece) -> None:
    """Refuses a file that has records, but no --field in any. The search may skim far beyond the first piece."""
    paths, tallies = piece.reading.fields, piece.tallies.copy()
    content, any_record = Content(piece), False
    others: dict[str, None] = {}

    def has_field(record: Record) -> bool:
        if len(others) <= fields.MOST_LISTED:
            others.update(dict.fromkeys(fields.first_names(fields.paths_in(record))))
        return any(fields.has(record, path) for path in paths)

    try:
        for block in record_blocks(content, EVERYTHING):
            if any_record and not any(json_keys.may_hold(bytes(block.data), path) for path in paths):
                continue
            for found in JsonLines(content, block).each(_FOR_TEXTS, has_field):
                if found:
                    return
                any_record = True
    finally:
        piece.tallies = tallies  # each piece tallies its own bad records
    if any_record:
        raise fields.no_such_field(piece, others)


def _keys_in(kind: pa.DataType) -> Iterator[str]:
    if pa.types.is_list(kind):
        yield from _keys_in(kind.value_type)
    elif pa.types.is_struct(kind):
        for field in kind:
            if not pa.types.is_null(field.type):
                yield field.name
                yield from _keys_in(field.type)


def records(piece: OpenPiece, wanted: Sequence[str] | None) -> Iterator[Records]:
    exact = partial(_exact, wanted=wanted, lenient=piece.reading.lenient)
    known: Record = {}  # a value of each key, from the last block that Arrow could not read
    with content_of(piece) as content:
        for block in record_blocks(content):
            lines = JsonLines(content, block)
            try:
                yield _batch_like(known or lines.sample(_FOR_VALUES), lines, wanted)
            except NeedsSlowPath:
                if found := list(lines.each(_FOR_VALUES, exact)):
                    known = _first_values(found) if wanted is None else {}
                    yield found


def _batch_like(sample: Record, lines: JsonLines, wanted: Sequence[str] | None) -> pa.RecordBatch:
    keys = columns.chosen(list(sample), wanted)
    if strings.SURROGATE.search("".join(sample)) or len(keys) < len(wanted or ()):
        raise NeedsSlowPath
    schema = dict.fromkeys(wanted or (), pa.null()) | {key: _plain_type(sample[key]) for key in keys.values()}
    batch = lines.batch(pa.schema(schema), "error" if wanted is None else "ignore")
    if not strings.is_sound(batch):
        raise NeedsSlowPath
    gaps = wanted and any(batch.column(key).null_count for key in keys.values())
    if gaps and json_keys.may_spell_otherwise(lines.data, keys, keys.values()):
        raise NeedsSlowPath
    if not all(_is_exact(batch.column(key)) for key in keys.values()):
        raise NeedsSlowPath
    return columns.projected(batch, list(sample), wanted)


def _plain_type(value: Any) -> pa.DataType:
    """The type of a scalar or a list. Objects are left to Python: as structs, they would gain each other's keys."""
    listed = isinstance(value, list)
    kind = _SCALARS.get(type(next(iter(value), "") if listed else value))
    if kind is None or (listed and kind == pa.null()):
        raise NeedsSlowPath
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
