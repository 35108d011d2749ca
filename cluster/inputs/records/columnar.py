"""Reads texts and records from files that hold Arrow's types under a schema: Parquet and Arrow."""

from __future__ import annotations

import contextlib
from collections.abc import Iterator, Sequence
from typing import Protocol

import numpy as np
import pyarrow as pa

from cluster import arrow, config
from cluster.errors import Unreadable
from cluster.inputs import report, strings
from cluster.inputs.filesystems.memory import is_from_python
from cluster.inputs.open_piece import BLOCK, OpenPiece
from cluster.inputs.records import arrays, columns, fields
from cluster.inputs.records.columns import NeedsSlowPath, Records, TextBatch
from cluster.inputs.records.criteria import Criteria
from cluster.inputs.records.fields import BadRecord
from cluster.inputs.records.required import UNDECIDED, FieldSearch
from cluster.text import first_bad_byte

BATCH_BYTES = 2 * BLOCK
ROWS_SIZED_AT_ONCE = 65_536


class ColumnarFile(Protocol):
    schema: pa.Schema

    def batches(self, leaves: Sequence[int]) -> Iterator[tuple[pa.RecordBatch, int]]:
        """The piece's rows, with the number of each batch's first. They hold at least these leaves of the schema.

        Leaves are the columns of scalars, at any depth, numbered in order. Batches need not be small or decoded.
        One with no columns stands for rows that --where is known to leave out.
        """


def criteria_for(piece: OpenPiece, schema: pa.Schema) -> Criteria:
    root = pa.struct(schema)
    in_maps = _are_in_maps(root)

    def has(path: str) -> bool:
        return any(is_reached and not in_maps[leaf] for leaf, is_reached in _ends_of(root, path, 0))

    return Criteria(piece.source.name, piece.reading, has)


def reaches(schema: pa.Schema, path: str) -> bool:
    return any(is_reached for _, is_reached in _ends_of(pa.struct(schema), path, 0))


def only_leaf(schema: pa.Schema, path: str) -> tuple[int, pa.DataType] | None:
    """Returns the leaf that a path leads to, and its type, if that gives each record one scalar."""
    kind, ends = pa.struct(schema), list(_ends_of(pa.struct(schema), path, 0))
    rest: str | None = path
    while rest is not None and pa.types.is_struct(kind) and len(onward := fields.steps(kind.names, rest)) == 1:
        kind, rest = kind.field(onward[0].key).type, onward[0].rest
    is_scalar = rest is None and not isinstance(kind, pa.BaseExtensionType) and not arrays.bare(kind).num_fields
    return (ends[0][0], arrays.bare(kind)) if is_scalar and len(ends) == 1 else None


def texts(piece: OpenPiece, file: ColumnarFile) -> Iterator[TextBatch]:
    reading, root, criteria = piece.reading, pa.struct(file.schema), criteria_for(piece, file.schema)
    search, ends = FieldSearch(piece, criteria), {path: list(_ends_of(root, path, 0)) for path in criteria.paths}
    leaves = {path: {leaf for leaf, is_reached in ends[path] if is_reached} for path in ends}
    if not (any(map(leaves.get, reading.fields)) or criteria.folder_texts):
        raise fields.no_such_field(piece, _paths_in(root))
    # A map's keys are not in the schema, so only the records can tell.
    in_maps = {leaf for leaf, is_in_map in enumerate(_are_in_maps(root)) if is_in_map}
    search.add_schema([path for path in leaves if leaves[path] - in_maps], _paths_in(root))
    search.missing = list(filter(leaves.get, search.missing))
    piece.tallies[UNDECIDED] += bool(search.missing)
    used = sorted({leaf for each in ends.values() for leaf, _ in each})
    for batch, first_row in _decoded(piece, file, used or range(columns_of_leaves(file.schema).count(0))):
        if not batch.num_columns:
            piece.tallies[report.LEFT_OUT] += len(batch)
            yield TextBatch([], len(batch))
            continue
        batch = criteria.with_folder_texts(batch)
        try:
            if search.missing:
                raise NeedsSlowPath
            values, skipped = columns.follow(batch, reading.fields, criteria.beside), 0
        except NeedsSlowPath:
            entries = _entries(piece, batch, first_row, search, criteria)
            collected, _, skipped = columns.values_from(entries, criteria.beside, reading, piece.tallies)
            values = [collected]
        found = criteria.texts(values, len(batch), piece.tallies, keep_empty=piece.keep_empty, skipped=skipped)
        yield found._replace(
            parts=[each._replace(texts=_checked(piece, each.texts, first_row)) for each in found.parts]
        )


def records(piece: OpenPiece, file: ColumnarFile, wanted: Sequence[str] | None) -> Iterator[Records]:
    names = file.schema.names
    chosen = list(columns.chosen(names, wanted).values())
    columns.require_distinct(names, chosen)
    leaves = [leaf for leaf, column in enumerate(columns_of_leaves(file.schema)) if names[column] in chosen]
    # Whether a batch was read as a dictionary must not show in its types.
    kinds = {name: arrays.decoded(pa.nulls(0, file.schema.field(name).type)).type for name in chosen}
    for batch, first_row in _decoded(piece, file, leaves):
        if not strings.is_sound(batch):
            raise Unreadable(f"a string in row {first_row} or soon after is not valid UTF-8; write the file again")
        for index, field in enumerate(batch.schema):
            if field.type != kinds.get(field.name, field.type):
                batch = batch.set_column(index, field.name, batch[index].cast(kinds[field.name]))
        yield columns.projected(batch, names, wanted)


@contextlib.contextmanager
def damage_refused(format: str) -> Iterator[None]:
    """Turns whatever Arrow objects to into a refusal."""
    try:
        yield
    except (pa.ArrowException, OSError, UnicodeError) as error:
        if isinstance(error, MemoryError) or (isinstance(error, OSError) and type(error) is not OSError):
            raise  # not Arrow's verdict on the bytes, but trouble in fetching or holding them
        cause = str(error).partition("\n")[0].partition(". ")[0][:100]
        raise Unreadable(f"it is not whole {format} ({cause}); download or write it again") from None


def columns_of_leaves(schema: pa.Schema) -> list[int]:
    """For each leaf, the number of the column that it lies in."""
    return [index for index, field in enumerate(schema) for _ in _are_in_maps(field.type)]


def _are_in_maps(kind: pa.DataType, in_map: bool = False) -> list[bool]:
    """For each leaf of a type, whether it lies in a map."""
    kind = arrays.bare(kind)
    inner = (kind.field(index).type for index in range(kind.num_fields))
    return [flag for each in inner for flag in _are_in_maps(each, in_map or pa.types.is_map(kind))] or [in_map]


def _ends_of(kind: pa.DataType, path: str | None, first: int, in_list: bool = False) -> Iterator[tuple[int, bool]]:
    """The leaves to read for a path through a type, whose own are numbered from `first`; and whether it reaches each.

    A key that leads nowhere is read too, or the path could match one in another letter case instead.
    """
    is_string, kind = arrays.is_string(kind), arrays.bare(kind)
    if pa.types.is_map(kind):
        keys = range(first, first + len(_are_in_maps(kind.key_type)))
        yield from ((leaf, False) for leaf in keys)
        parts = (path or "").split(".")
        for taken in range(1, len(parts) + 1):  # a key may hold dots
            yield from _ends_of(kind.item_type, ".".join(parts[taken:]) or None, keys.stop)
    elif arrays.is_list(kind):
        yield from _ends_of(kind.value_type, path, first, True)
    elif pa.types.is_struct(kind):
        onward = dict(fields.steps(dict.fromkeys(kind.names), fields.TEXT if path is None else path))
        columns.require_distinct(kind.names, list(onward))
        if path is None and not (onward or in_list):  # its records are refused, with its keys
            yield from ((first + leaf, True) for leaf in range(len(_are_in_maps(kind))))
        for field in kind:
            if field.name in onward:
                yield from list(_ends_of(field.type, onward[field.name], first)) or [(first, False)]
            first += len(_are_in_maps(field.type))
    elif path is None or (is_string and fields.is_text(path)):
        yield first, True


def _paths_in(kind: pa.DataType, prefix: str = "") -> Iterator[str]:
    kind = arrays.bare(kind)
    if pa.types.is_struct(kind):
        for field in kind:
            yield from _paths_in(field.type, f"{prefix}{field.name}.")
    elif pa.types.is_map(kind):
        yield from _paths_in(kind.item_type, f"{prefix}{fields.EVERY}.")
    elif arrays.is_list(kind):
        yield from _paths_in(kind.value_type, prefix)
    else:
        yield prefix[:-1]


def _decoded(piece: OpenPiece, file: ColumnarFile, leaves: Sequence[int]) -> Iterator[tuple[pa.RecordBatch, int]]:
    """The file's batches, decoded a little at a time: a few stored bytes may stand for gigabytes."""
    for batch, first_row in file.batches(leaves):
        stored, is_encoded = batch.get_total_buffer_size(), any(map(arrays.is_encoded, batch.schema.types))
        is_small = stored <= 4 * BATCH_BYTES and len(batch) <= ROWS_SIZED_AT_ONCE
        if (is_small and not is_encoded) or not batch.num_columns:
            yield batch, first_row
            continue
        for offset in range(0, len(batch), ROWS_SIZED_AT_ONCE):
            rows, row = batch.slice(offset, ROWS_SIZED_AT_ONCE), first_row + offset
            sizes = sum(map(arrays.sizes, rows.columns), np.ones(len(rows)))
            if sizes.max() > config.LONGEST_ITEM + 8 * stored:
                problem = f"repeats its values to over {config.LONGEST_ITEM // config.MIB} MiB"
                raise Unreadable(f"row {row + sizes.argmax()} {problem}; split it, or leave the file out")
            for start, end in arrays.spans_of(sizes, BATCH_BYTES):
                part = rows[start:end]
                if is_encoded:
                    part = pa.RecordBatch.from_arrays(list(map(arrays.decoded, part.columns)), part.schema.names)
                yield part, row + start
                piece.check_wanted()


def _checked(piece: OpenPiece, texts: pa.Array, first_row: int) -> pa.Array:
    """Checks that the texts are UTF-8, which no writer is made to keep to."""
    if strings.all_valid(texts):
        return texts

    def holed(text: bytes) -> bytes:
        if first_bad_byte(text) < 0:
            return text
        named = " or ".join(map(repr, piece.reading.fields))
        _require_lenient(piece, f"row {first_row} or one soon after is not valid UTF-8 in the field {named}")
        return strings.with_holes(text, piece.tallies)

    if not is_from_python(piece.source):
        return arrow.from_list(list(map(holed, arrow.to_list(texts))))
    # A Python string may hold lone surrogates, as JSON may.
    split = list(map(strings.ENCODED_SURROGATE.split, arrow.to_list(texts)))
    piece.tallies[report.HALF_CHARACTERS] += sum(map(len, split)) - len(split)
    return arrow.from_list([strings.HOLE_BYTE.join(map(holed, parts)) for parts in split])


def _entries(
    piece: OpenPiece, batch: pa.RecordBatch, first_row: int, search: FieldSearch, criteria: Criteria
) -> Iterator[list[fields.Entry] | None]:
    always = piece.keep_empty or bool(criteria.conditions)
    for row, record in enumerate(arrays.python_values(batch.to_struct_array()), first_row):
        search.add_record(record)
        try:
            yield fields.entries_in(record, piece.reading.fields, criteria.beside, always)
        except BadRecord as error:
            _require_lenient(piece, f"row {row}: {error}")
            piece.tallies[report.BAD_RECORDS] += 1
            yield None


def _require_lenient(piece: OpenPiece, problem: str) -> None:
    if not piece.reading.lenient:
        raise Unreadable(f"{problem}; mend it, or skip what is bad with --lenient")
