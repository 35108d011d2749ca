"""Converts dicts to Arrow batches, and back."""

from __future__ import annotations

import reprlib
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import suppress
from itertools import chain, islice, repeat
from operator import itemgetter
from typing import Any

from cluster.graph.columnar.batches import Batch, build, rows_per_batch, slices
from cluster.graph.columnar.values import StepError, column_of, values_of

Record = dict[str, Any]

BATCH_RECORDS = 16_384  # as Python objects


def from_records(records: Sequence[Record]) -> Batch:
    columns = _transposed(records)
    for name in columns:
        if not isinstance(name, str):
            raise StepError(f"a column's name must be a string, not {name!r}")
    return build({name: column_of(name, values) for name, values in columns.items()}, len(records))


def _transposed(records: Sequence[Record]) -> dict[str, list[Any]]:
    if len(set(map(len, records))) == 1:
        with suppress(KeyError):  # nearly always, the first record has the columns of all
            return {name: list(map(itemgetter(name), records)) for name in records[0]}
    return {name: [record.get(name) for record in records] for name in dict.fromkeys(chain.from_iterable(records))}


def batched(records: Iterator[Record]) -> Iterator[Batch]:
    """Collects records into batches. The first ones are small, as the size of a record is not yet known."""
    wanted = 64
    while some := list(islice(records, wanted)):
        batch = from_records(some)
        yield batch
        wanted = min(BATCH_RECORDS, 8 * wanted, rows_per_batch(batch)) if len(some) == wanted else 0


def as_record(value: Any) -> Record:
    """Copies a mapping to a dict, since whoever made it may go on to change it."""
    if isinstance(value, Mapping):
        return dict(value)
    raise StepError(f"a record must be a dict, not {type(value).__name__} {reprlib.repr(value)}")


def to_records(batch: Batch, kind: Callable[[Any], Record] = dict) -> Iterator[Record]:
    parts = slices(batch, BATCH_RECORDS)
    rows = chain.from_iterable(zip(*map(values_of, part.columns), strict=True) for part in parts)
    return map(kind, map(zip, repeat(batch.schema.names), rows if batch.num_columns else repeat((), len(batch))))
