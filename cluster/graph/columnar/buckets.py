"""Assigns rows to buckets by a hash of their key."""

from __future__ import annotations

import datetime
import numbers
import zlib
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np

from cluster import arrow
from cluster.graph.columnar import arrays, batches, grouping
from cluster.graph.columnar.batches import Batch
from cluster.graph.columnar.values import kind_of, values_of


def buckets_of(batch: Batch, by: Sequence[str], buckets: int) -> np.ndarray:
    """Returns each row's bucket or, if `buckets` is 0, its whole hash.

    Equal keys get the same bucket on every host, whichever type their columns have in this batch.
    """
    batch, hashes = batches.supplied(batch, by), np.zeros(len(batch), np.int64)
    for name in by:
        digests = _portable_digests(batch, name)
        if batch[name].null_count:
            digests[~arrow.present(batch[name])] = 0
        arrays.kernels().fold_digests(digests, len(batch), hashes, buckets if name == by[-1] else 0)
    return hashes


def split(batch: Batch, by: Sequence[str], buckets: int, among: int = 1) -> Iterator[tuple[int, Batch]]:
    """Yields each bucket that gets rows, with those rows in order. The batch may be one `among` earlier buckets."""
    order, edges = grouping.gather(buckets_of(batch, by, among * buckets) % buckets, buckets)
    for bucket in np.flatnonzero(np.diff(edges)).tolist():
        yield bucket, batches.take(batch, order[edges[bucket] : edges[bucket + 1]])


def _portable_digests(batch: Batch, name: str) -> np.ndarray:
    """Hashes a column. An integer is hashed as the nearest float, as its column may turn out to hold floats."""
    column = batch[name]
    if column.type in arrays.TEXTS:
        data, offsets = arrow.buffers_of(column)
        arrays.kernels().digest_texts(offsets, data, len(column), digests := arrays.empty(len(column)))
        return digests
    if column.type in arrays.NUMBERS:
        return grouping.float_bits(arrays.numbers_in(column))
    if kind_of(column.type) == "int":
        return grouping.float_bits(np.array([max(-1e300, min(1e300, each or 0)) for each in values_of(column)], float))
    distinct, places = grouping.distinct_values(batch, name)
    return np.array([_portable_hash(value) for value in distinct], np.int64)[places]


def _portable_hash(value: Any) -> int:
    """Hashes a value alike in every process, which `hash` does not. Values of unknown types all get one hash."""
    if isinstance(value, str):
        return zlib.crc32(value.encode(errors="replace"))
    if isinstance(value, list | tuple):
        return hash(tuple(map(_portable_hash, value)))
    if isinstance(value, numbers.Number | datetime.timedelta):
        return hash(value) if value == value else 0
    if isinstance(value, datetime.datetime):
        return hash(value - datetime.datetime(1970, 1, 1, tzinfo=value.tzinfo and datetime.UTC))
    return value.toordinal() if isinstance(value, datetime.date) else 0
