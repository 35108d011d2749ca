"""Sends partial counts to reducers, so that equal keys meet.

A blob is a header and then its rows' numbers, groups' names and keys, each followed by slack. Most rows take two bytes
besides their key, where Arrow's layout takes sixteen: packing costs far less than Redis would for those.
"""

from __future__ import annotations

import struct
from collections.abc import Iterator

import numpy as np
import pyarrow as pa

from cluster.config import MIB
from cluster.hashtable.kernels import SLACK
from cluster.model import Blob
from cluster.ranking import kernels as k
from cluster.ranking.counts import CHUNK_BYTES, Counts, Strings, kernels

# The first five fields of a blob's layout; its columns; whether there are groups; and whether the rest is compressed.
HEADER = struct.Struct("<6q??")
_PARTS, _IN_HEADER = 3, 5  # numbers of fields at the start of a Layout
PARTITIONED_AT_ONCE = 32 * MIB  # of text, at most


def scatter(batch: pa.RecordBatch, partitions: int, shard: tuple[int, int] = (0, 1)) -> Iterator[tuple[int, Blob]]:
    """Yields blobs with their partitions. With `shard=(i, n)`, it takes only the i-th of n shards of the keys."""
    for counts in Counts.from_arrow(batch).cut(min(CHUNK_BYTES * partitions * shard[1], PARTITIONED_AT_ONCE)):
        yield from partitioned(counts, partitions, shard)


def encode(batch: pa.RecordBatch) -> Blob:
    return pack(Counts.from_arrow(batch))


def decode(blob: Blob) -> pa.RecordBatch:
    return unpack(blob).to_arrow()


def partitioned(
    counts: Counts, partitions: int, shard: tuple[int, int] = (0, 1), seed: int = 0
) -> Iterator[tuple[int, Blob]]:
    """Yields a blob for each partition that gets rows. A row's partition depends only on its group, key and `seed`.

    Compressing halves a blob but costs more time than it saves, so only shards get it: their server is short of room.
    """
    targets, layouts = np.empty(len(counts), np.uint32), np.zeros(partitions + 1, k.Layout)
    kernels().partition_rows(counts.view, seed, partitions, *shard, targets, layouts)
    filled = np.flatnonzero(layouts["rows"][:-1]) if len(counts) else np.arange(1)
    fields = layouts.view(np.int64).reshape(len(layouts), -1)
    contents = fields[filled, :_IN_HEADER]
    sizes = np.column_stack([np.full(len(filled), HEADER.size), contents[:, :_PARTS] + SLACK])
    ends = np.cumsum(sizes).reshape(sizes.shape)
    buffer = np.empty(sizes.sum(), np.uint8)
    fields[filled, :_PARTS], fields[:, _IN_HEADER:] = buffer.ctypes.data + ends[:, :-1], 0
    kernels().pack_rows(counts.view, partitions, targets, layouts)
    start, compress = 0, shard[1] > 1
    for partition, content, end in zip(filled.tolist(), contents.tolist(), ends[:, -1].tolist(), strict=True):
        blob, start = buffer.data[start:end], end
        HEADER.pack_into(blob, 0, *content, len(counts.columns), counts.groups is not None, compress)
        yield partition, b"".join([blob[: HEADER.size], pa.compress(blob[HEADER.size :], "zstd")]) if compress else blob


def pack(counts: Counts) -> Blob:
    [(_, blob)] = partitioned(counts, 1)
    return blob


def unpack(blob: Blob) -> Counts:
    *sizes, rows, group_bytes, width, grouped, compressed = HEADER.unpack_from(blob)
    names_at, keys_at, end = np.cumsum([size + SLACK for size in sizes]).tolist()
    body = memoryview(blob)[HEADER.size :]
    content = np.frombuffer(pa.decompress(body, end, "zstd") if compressed else body, np.uint8)
    keys = Strings(Strings.unfilled(rows, 0).offsets, content[keys_at : end - SLACK])
    groups = Strings.unfilled(rows, group_bytes + SLACK) if grouped else None
    counts = Counts(groups, keys, *np.empty((width, rows), np.int64))
    kernels().unpack_rows(content, content[names_at:], counts.view)
    return counts
