"""Record batches, which every operator takes and gives. Batches of one stream may differ in columns and types."""

from __future__ import annotations

import reprlib
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from itertools import chain, islice, repeat
from operator import itemgetter
from typing import Any, TypeAlias

import numpy as np
import pyarrow as pa

from cluster.config import MIB
from cluster.graph.values import TEXT, Mistake, adopted, column_of, common_type, converted, values_of
from cluster.model import Blob

Batch: TypeAlias = pa.RecordBatch
Record = dict[str, Any]

BATCH_BYTES = 4 * MIB
BATCH_RECORDS = 16_384  # as Python objects
MANY_TEXTS = 64
NO_COLUMNS = pa.schema([])
PACKING = pa.ipc.IpcWriteOptions(compression="zstd", use_threads=False)
UNPACKING = pa.ipc.IpcReadOptions(use_threads=False)


def build(columns: Mapping[str, pa.Array], rows: int) -> Batch:
    """Records with no columns still count, so the number of rows is given apart."""
    if columns:
        return Batch.from_arrays(list(columns.values()), list(columns))
    return Batch.from_arrays([pa.nulls(rows)], [""]).select([])


def columns_of(batch: Batch) -> dict[str, pa.Array]:
    return dict(zip(batch.schema.names, batch.columns, strict=True))


def with_column(batch: Batch, name: str, column: pa.Array) -> Batch:
    return build(columns_of(batch) | {name: column}, len(batch))


def supplied(batch: Batch, names: Iterable[str]) -> Batch:
    """With None for those of the columns that it lacks."""
    for name in names:
        if batch.schema.get_field_index(name) < 0:
            batch = with_column(batch, name, pa.nulls(len(batch)))
    return batch


def without(batch: Batch, names: Sequence[str]) -> Batch:
    return batch.select([name for name in batch.schema.names if name not in names])


def integers(values: np.ndarray) -> pa.Array:
    """As `pa.array`, which would import pandas."""
    return pa.Array.from_buffers(pa.int64(), len(values), [None, pa.py_buffer(np.ascontiguousarray(values, np.int64))])


def raw(column: pa.Array, dtype: type = np.int64, extra: int = 0) -> np.ndarray:
    """A column's numbers, or with `extra=1` its offsets, not copied. What lies under a null is undefined."""
    if len(column) == 0:
        return np.zeros(extra, dtype)
    return np.frombuffer(column.buffers()[1], dtype, len(column) + extra, column.offset * 8)


def nulls_in(column: pa.Array) -> np.ndarray:
    if column.null_count in (0, len(column)):
        return np.full(len(column), column.null_count > 0)
    return column.is_null().to_numpy(zero_copy_only=False)


def take(batch: Batch, rows: np.ndarray) -> Batch:
    return batch.take(integers(rows)) if batch.num_columns else build({}, len(rows))


def rows_per_batch(*batches: Batch) -> int:
    """How many rows, each as wide as one from each of `batches`, make a batch."""
    return max(1, int(BATCH_BYTES / (8 + sum(batch.nbytes / max(1, len(batch)) for batch in batches))))


def slices(batch: Batch, rows: int | None = None) -> Iterator[Batch]:
    """At least one, so that a batch with no rows still makes its columns known."""
    if len(batch) <= 1:
        yield batch
        return
    rows = rows or rows_per_batch(batch)
    for start in range(0, len(batch), rows):
        yield batch.slice(start, min(rows, len(batch) - start))


def widen(schema: pa.Schema, other: pa.Schema) -> pa.Schema:
    """The schema that holds the records of both."""
    if schema.equals(other):
        return schema
    types = {field.name: field.type for field in schema}
    for field in other:
        types[field.name] = common_type(field.name, types.get(field.name, field.type), field.type)
    return pa.schema(types)


def conform(batch: Batch, schema: pa.Schema) -> Batch:
    if batch.schema.equals(schema):
        return batch
    given, absent = columns_of(batch), pa.nulls(len(batch))
    return build(
        {each.name: converted(each.name, given.get(each.name, absent), each.type) for each in schema}, len(batch)
    )


def concat(batches: Sequence[Batch], schema: pa.Schema = NO_COLUMNS) -> Batch:
    """One batch, with the columns of `schema` and of every part."""
    for batch in batches:
        schema = widen(schema, batch.schema)
    if not batches or not schema.names:
        return conform(build({}, sum(map(len, batches))), schema)
    parts = [conform(batch, schema) for batch in batches]
    return parts[0] if len(parts) == 1 else pa.concat_batches(parts)


def chunks(batches: Iterable[Batch], size: int, schema: pa.Schema) -> Iterator[Batch]:
    """The same rows, in batches of about `size` bytes or more."""
    buffer = Buffer()
    for batch in batches:
        if buffer.add(batch) >= size:
            yield buffer.drain(schema)
    if buffer.batches:
        yield buffer.drain(schema)


class Buffer:
    def __init__(self) -> None:
        self.batches: list[Batch] = []
        self.size = 0

    def add(self, batch: Batch) -> int:
        """Returns the bytes held, with an allowance for each row and each batch."""
        self.batches.append(batch)
        self.size += batch.nbytes + 8 * len(batch) + 1024
        return self.size

    def drain(self, schema: pa.Schema = NO_COLUMNS) -> Batch:
        batches, self.batches, self.size = self.batches, [], 0
        return concat(batches, schema)


def adopt(data: pa.Table | Batch) -> Iterator[Batch]:
    """Arrow data from outside, as batches in our types."""
    names = data.schema.names
    if len(set(names)) < len(names):
        raise Mistake(f"two columns are named {max(names, key=names.count)!r}; rename one")
    parts = [data] if isinstance(data, pa.RecordBatch) else data.to_batches() or [Batch.from_pylist([], data.schema)]
    for part in parts:
        yield from slices(build({name: adopted(name, column) for name, column in columns_of(part).items()}, len(part)))


def from_records(records: Sequence[Record]) -> Batch:
    columns = _transposed(records)
    for name in columns:
        if not isinstance(name, str):
            raise Mistake(f"a column's name must be a string, not {name!r}")
    return build({name: column_of(name, values) for name, values in columns.items()}, len(records))


def _transposed(records: Sequence[Record]) -> dict[str, list[Any]]:
    if len(set(map(len, records))) == 1:
        with suppress(KeyError):  # nearly always, the first record has the columns of all
            return {name: list(map(itemgetter(name), records)) for name in records[0]}
    return {name: [record.get(name) for record in records] for name in dict.fromkeys(chain.from_iterable(records))}


def batched(records: Iterator[Record]) -> Iterator[Batch]:
    """Starts small, as it can't know how large a record is."""
    wanted = 64
    while some := list(islice(records, wanted)):
        batch = from_records(some)
        yield batch
        wanted = min(BATCH_RECORDS, 8 * wanted, rows_per_batch(batch)) if len(some) == wanted else 0


def as_record(value: Any) -> Record:
    """A copy, since whoever made the record may go on to change it."""
    if isinstance(value, Mapping):
        return dict(value)
    raise Mistake(f"a record must be a dict, not {type(value).__name__} {reprlib.repr(value)}")


def to_records(batch: Batch, kind: Callable[[Any], Record] = dict) -> Iterator[Record]:
    parts = slices(batch, BATCH_RECORDS)
    rows = chain.from_iterable(zip(*map(values_of, part.columns), strict=True) for part in parts)
    return map(kind, map(zip, repeat(batch.schema.names), rows if batch.num_columns else repeat((), len(batch))))


def encode(batch: Batch) -> Blob:
    """Two Arrow streams. Offsets are slow to compress, so the first holds the lengths of texts, and the second, in
    one row, their bytes."""
    columns, texts = columns_of(batch), {}
    for name, column in columns.items():
        if column.type == TEXT and len(column) >= MANY_TEXTS and not column.null_count:
            offsets = raw(column, extra=1)
            lengths = np.diff(offsets)
            lengths = lengths.astype(np.min_scalar_type(lengths.max()))
            kind = pa.from_numpy_dtype(lengths.dtype)
            columns[name] = pa.Array.from_buffers(kind, len(column), [None, pa.py_buffer(lengths)])
            texts[name] = _texts(offsets[[0, -1]], column)
    sink = pa.BufferOutputStream()
    for part in build(columns, len(batch)), build(texts, 1):
        with pa.ipc.new_stream(sink, part.schema, options=PACKING) as writer:
            writer.write_batch(part)
    return memoryview(sink.getvalue()).cast("B")


def decode(blob: Blob) -> Batch:
    source = pa.BufferReader(pa.py_buffer(blob))
    (batch,), (texts,) = (list(pa.ipc.open_stream(source, options=UNPACKING)) for _ in range(2))
    for name, column in columns_of(texts).items():
        lengths = np.frombuffer(batch[name].buffers()[1], f"u{batch[name].type.byte_width}", len(batch))
        offsets = np.zeros(len(batch) + 1, np.int64)
        offsets[1:] = lengths
        batch = with_column(batch, name, _texts(offsets.cumsum(out=offsets), column))
    return batch


def _texts(offsets: np.ndarray, column: pa.Array) -> pa.Array:
    """The bytes of `column`, cut elsewhere."""
    return pa.Array.from_buffers(TEXT, len(offsets) - 1, [None, pa.py_buffer(offsets), column.buffers()[2]])
