"""Record batches, which every operator takes and gives. Batches of one stream may differ in columns and types."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Mapping, Sequence
from itertools import pairwise, starmap
from typing import TypeAlias

import numpy as np
import pyarrow as pa

from cluster import arrow
from cluster.config import MIB
from cluster.graph.columnar import arrays
from cluster.graph.columnar.values import Objects, StepError, adopted, common_type, converted

Batch: TypeAlias = pa.RecordBatch

BATCH_BYTES = 4 * MIB
NO_COLUMNS = pa.schema([])


def build(columns: Mapping[str, pa.Array], rows: int) -> Batch:
    """Makes a batch. The number of `rows` is given apart, since records with no columns still count."""
    if columns:
        return Batch.from_arrays(list(columns.values()), list(columns))
    return Batch.from_arrays([pa.nulls(rows)], [""]).select([])


def columns_of(batch: Batch) -> dict[str, pa.Array]:
    return dict(zip(batch.schema.names, batch.columns, strict=True))


def with_column(batch: Batch, name: str, column: pa.Array) -> Batch:
    return build(columns_of(batch) | {name: column}, len(batch))


def supplied(batch: Batch, names: Iterable[str]) -> Batch:
    """Adds, filled with None, those of the columns that the batch lacks."""
    for name in names:
        if batch.schema.get_field_index(name) < 0:
            batch = with_column(batch, name, pa.nulls(len(batch)))
    return batch


def without(batch: Batch, names: Sequence[str]) -> Batch:
    return batch.select([name for name in batch.schema.names if name not in names])


def beside(*parts: Batch) -> Batch:
    return build({name: column for part in parts for name, column in columns_of(part).items()}, len(parts[0]))


def take(batch: Batch, rows: np.ndarray) -> Batch:
    """Picks rows. Most of a batch, in order, needs no copy; a few rows get one, or they would keep it all in memory."""
    if 2 * len(rows) > len(batch) and (np.diff(rows) == 1).all():
        return batch.slice(rows[0], len(rows))
    return batch.take(arrow.from_integers(rows))


def weight(batch: Batch) -> int:
    """Estimates a batch's memory: its bytes, and an allowance for each row, which work takes however narrow it is."""
    return int(batch.nbytes) + 8 * len(batch)


def rows_per_batch(batch: Batch) -> int:
    """Returns how many rows as wide as those of `batch` fill a batch."""
    return max(1, BATCH_BYTES * len(batch) // max(1, weight(batch)))


def spans(*picks: tuple[Batch, np.ndarray], more: int = 8) -> Iterator[slice]:
    """Cuts equally long lists of rows, each for its batch, so that taking one span of each makes about a batch.

    Each row takes `more` bytes besides. Texts are measured one by one: the longest may be the one that repeats most.
    """
    count = len(picks[0][1])
    widths = np.full(count, more)
    for batch, rows in picks:
        for column in batch.columns:
            if column.type in arrays.TEXTS or isinstance(column.type, Objects):
                offsets = arrow.offsets_of(column)
                widths += offsets[1:][rows] - offsets[rows] + 8
            else:
                widths += column.nbytes // max(1, len(column))
    cuts = np.searchsorted(widths.cumsum(), np.arange(BATCH_BYTES, widths.sum(), BATCH_BYTES))
    return starmap(slice, pairwise([*sorted({0, *cuts}), count]))


def slices(batch: Batch, rows: int | None = None) -> Iterator[Batch]:
    """Cuts a batch into smaller ones. There is at least one, so that even no rows make the columns known."""
    rows = rows or rows_per_batch(batch)
    return (batch.slice(start, min(rows, len(batch) - start)) for start in range(0, max(1, len(batch)), rows))


def widen(schema: pa.Schema, other: pa.Schema) -> pa.Schema:
    """Returns the schema that holds the records of both."""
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
    columns = {each.name: converted(each.name, given.get(each.name, absent), each.type) for each in schema}
    return build(columns, len(batch))


def concat(batches: Sequence[Batch], schema: pa.Schema = NO_COLUMNS) -> Batch:
    """Joins batches end to end. The result has the columns of `schema` and of every part."""
    for batch in batches:
        schema = widen(schema, batch.schema)
    if not batches or not schema.names:
        return conform(build({}, sum(map(len, batches))), schema)
    parts = [conform(batch, schema) for batch in batches]
    return parts[0] if len(parts) == 1 else pa.concat_batches(parts)


def chunks(batches: Iterable[Batch], size: int) -> Iterator[Batch]:
    """Merges batches into ones of about `size` bytes or more."""
    buffer = Buffer()
    for batch in batches:
        if buffer.add(batch) >= size:
            yield buffer.drain()
    if buffer.batches:
        yield buffer.drain()


class Buffer:
    def __init__(self) -> None:
        self.batches: list[Batch] = []
        self.size = 0

    def add(self, batch: Batch) -> int:
        """Returns the weight held, with an allowance for each batch."""
        self.batches.append(batch)
        self.size += weight(batch) + 1024
        return self.size

    def drain(self, schema: pa.Schema = NO_COLUMNS) -> Batch:
        batches, self.batches, self.size = self.batches, [], 0
        return concat(batches, schema)


def adopt(data: pa.Table | Batch) -> Iterator[Batch]:
    """Converts Arrow data from outside to batches of the types that steps use."""
    names = data.schema.names
    if len(set(names)) < len(names):
        raise StepError(f"two columns are named {max(names, key=names.count)!r}; rename one")
    parts = [data] if isinstance(data, pa.RecordBatch) else data.to_batches() or [Batch.from_pylist([], data.schema)]
    for part in parts:
        yield from slices(build({name: adopted(name, column) for name, column in columns_of(part).items()}, len(part)))
