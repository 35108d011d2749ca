"""Sends partial counts to reducers, so that equal keys meet.

A blob is an Arrow IPC stream of one row, whose cells hold a whole chunk of counts, packed. Most rows of the chunk take
two bytes besides their key, where Arrow's own layout takes sixteen: packing costs far less than Redis would for those.
"""

from __future__ import annotations

from collections.abc import Iterator

import numpy as np
import pyarrow as pa

from cluster.model import Blob
from cluster.ranking.counts import CHUNK_BYTES, Counts, Strings, kernels

# `sizes` holds the number of rows and, if they have groups, the bytes that those take unpacked.
PACKED = pa.schema([(name, pa.large_binary()) for name in ("sizes", "numbers", "groups", "keys")])
LONGEST_NUMBERS = 30  # bytes for one row's three
DEALT_AT_ONCE = 1 << 24  # rows; each takes eight bytes meanwhile


def scatter(batch: pa.RecordBatch, partitions: int, share: tuple[int, int] = (0, 1)) -> Iterator[tuple[int, Blob]]:
    """Blobs with their partitions. With `share=(i, n)`, only the i-th of n disjoint shares of the keys.

    Compressing halves a blob but costs more time than it saves, so only shares get it: their server is short of room.
    """
    for start in range(0, len(batch), DEALT_AT_ONCE):
        for partition, chunk in deal(Counts.from_arrow(batch.slice(start, DEALT_AT_ONCE)), partitions, share):
            yield partition, pack(chunk, compress=share[1] > 1)


def encode(batch: pa.RecordBatch) -> Blob:
    return pack(Counts.from_arrow(batch))


def decode(blob: Blob) -> pa.RecordBatch:
    return unpack(blob).to_arrow()


def deal(
    counts: Counts, partitions: int, share: tuple[int, int] = (0, 1), seed: int = 0, size: int = CHUNK_BYTES
) -> Iterator[tuple[int, Counts]]:
    """Chunks with their partitions, which depend on nothing but the group, the key and the seed."""
    homes, rows = np.empty((2, len(counts)), np.uint32)
    ends = np.zeros(partitions + 1, np.int64)
    kernels().deal_rows(counts.view, seed, partitions, *share, homes, ends, rows)
    start = 0
    for partition, end in enumerate(ends[:-1].tolist()):
        if end > start:
            for chunk in counts.take(rows[start:end], size):
                yield partition, chunk
        start = end


def pack(counts: Counts, compress: bool = False) -> Blob:
    numbers = np.empty(len(counts) * LONGEST_NUMBERS, np.uint8)
    names, names_size = np.empty(len(counts.groups.used) if counts.groups else 0, np.uint8), np.zeros(1, np.int64)
    numbers_size = kernels().pack_rows(counts.view, numbers, names, names_size)
    sizes = np.array([len(counts), len(names)] if counts.groups else [len(counts)], np.int64)
    cells = [_cell(content) for content in (sizes, numbers[:numbers_size], names[: names_size[0]], counts.keys.used)]
    sink = pa.BufferOutputStream()
    options = pa.ipc.IpcWriteOptions(compression="zstd" if compress else None, use_threads=False)
    with pa.ipc.new_stream(sink, PACKED, options=options) as writer:
        writer.write_batch(pa.RecordBatch.from_arrays(cells, schema=PACKED))
    return memoryview(sink.getvalue()).cast("B")


def unpack(blob: Blob) -> Counts:
    reader = pa.ipc.open_stream(pa.py_buffer(blob), options=pa.ipc.IpcReadOptions(use_threads=False))
    sizes, numbers, names, keys = (column[0].as_buffer() for column in reader.read_next_batch().columns)
    rows, *group_bytes = np.frombuffer(sizes, np.int64).tolist()
    groups = Strings.unfilled(rows, *group_bytes) if group_bytes else None
    offsets = Strings.unfilled(rows, 0).offsets
    counts = Counts(groups, Strings(offsets, np.frombuffer(keys, np.uint8)), np.empty(rows, np.int64))
    kernels().unpack_rows(numbers, names, counts.view)
    return counts


def _cell(content: np.ndarray) -> pa.Array:
    offsets = np.array([0, content.nbytes], np.int64)
    return pa.Array.from_buffers(pa.large_binary(), 1, [None, pa.py_buffer(offsets), pa.py_buffer(content)])
