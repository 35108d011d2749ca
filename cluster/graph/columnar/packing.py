"""Encodes batches as compressed bytes, and decodes them."""

from __future__ import annotations

import pyarrow as pa

from cluster.graph.columnar.batches import Batch
from cluster.model import Blob

PACKING = pa.ipc.IpcWriteOptions(compression="zstd", use_threads=False)
UNPACKING = pa.ipc.IpcReadOptions(use_threads=False)


def encode(batch: Batch) -> Blob:
    with pa.ipc.new_stream(sink := pa.BufferOutputStream(), batch.schema, options=PACKING) as writer:
        writer.write_batch(batch)
    return memoryview(sink.getvalue()).cast("B")


def decode(blob: Blob) -> Batch:
    return pa.ipc.open_stream(pa.py_buffer(blob), options=UNPACKING).read_next_batch()
