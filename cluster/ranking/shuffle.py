"""Sends partial counts to reducers, so that equal keys meet."""

from __future__ import annotations

import hashlib
from collections.abc import Iterator

import pyarrow as pa

from cluster.model import Blob


def scatter(batch: pa.RecordBatch, partitions: int, share: tuple[int, int] = (0, 1)) -> Iterator[tuple[int, Blob]]:
    """Blobs with their partitions. With `share=(i, n)`, only the i-th of n disjoint shares of the keys."""
    chosen: dict[int, list[int]] = {}
    for row, names in enumerate(zip(*(column.to_pylist() for column in batch.columns[:-1]), strict=True)):
        digest = int.from_bytes(hashlib.md5(repr(names).encode()).digest())
        if (digest >> 64) % share[1] == share[0]:
            chosen.setdefault(digest % partitions, []).append(row)
    for partition, rows in chosen.items():
        for start in range(0, len(rows), 100_000):
            yield partition, encode(batch.take(rows[start : start + 100_000]))


def encode(batch: pa.RecordBatch) -> Blob:
    sink = pa.BufferOutputStream()
    with pa.ipc.new_stream(sink, batch.schema) as writer:
        writer.write_batch(batch)
    return memoryview(sink.getvalue()).cast("B")


def decode(blob: Blob) -> pa.RecordBatch:
    return pa.ipc.open_stream(pa.py_buffer(blob)).read_next_batch()
