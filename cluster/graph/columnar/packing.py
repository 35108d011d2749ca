"""Encodes batches as compressed bytes, and decodes them.

A blob is two Arrow streams. Compression costs by the byte, so the first holds integers, and the lengths of texts, in
the narrowest unsigned type; no step gives such a type. The second holds the bytes of those texts, in one row.
"""

from __future__ import annotations

import numpy as np
import pyarrow as pa

from cluster import arrow
from cluster.graph.columnar import arrays
from cluster.graph.columnar.batches import Batch, build, columns_of
from cluster.graph.columnar.values import TEXT
from cluster.model import Blob

WORTH_NARROWING = 64  # rows
PACKING = pa.ipc.IpcWriteOptions(compression="zstd", use_threads=False)
UNPACKING = pa.ipc.IpcReadOptions(use_threads=False)


def encode(batch: Batch) -> Blob:
    columns, texts = columns_of(batch), {}
    for name, column in columns.items():
        if len(column) < WORTH_NARROWING or column.null_count:
            continue
        if column.type == TEXT:
            data, offsets = arrow.buffers_of(column)
            columns[name], texts[name] = _narrowed(np.diff(offsets)), arrow.from_buffers(data, offsets[[0, -1]])
        elif column.type == pa.int64():
            columns[name] = _narrowed(arrow.numbers_of(column))
    sink = pa.BufferOutputStream()
    for part in build(columns, len(batch)), build(texts, 1):
        with pa.ipc.new_stream(sink, part.schema, options=PACKING) as writer:
            writer.write_batch(part)
    return memoryview(sink.getvalue()).cast("B")


def decode(blob: Blob) -> Batch:
    source = pa.BufferReader(pa.py_buffer(blob))
    (batch,), (texts,) = (list(pa.ipc.open_stream(source, options=UNPACKING)) for _ in range(2))
    columns, data = columns_of(batch), columns_of(texts)
    for name, column in columns.items():
        if name in data or pa.types.is_unsigned_integer(column.type):
            wide = arrays.empty(1 + len(column))
            wide[0], wide[1:] = 0, arrow.numbers_of(column, f"u{column.type.byte_width}")
            if name in data:
                columns[name] = arrow.from_buffers(data[name].buffers()[2] or b"", wide.cumsum(out=wide))
            else:
                columns[name] = arrow.from_numbers(wide[1:])
    return build(columns, len(batch))


def _narrowed(integers: np.ndarray) -> pa.Array:
    bits = int(np.bitwise_or.reduce(integers))
    return arrow.from_numbers(integers.astype(np.min_scalar_type(bits)) if 0 <= bits < 1 << 32 else integers)
