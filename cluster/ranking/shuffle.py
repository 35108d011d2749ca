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
from cluster.ranking import kernels as layout
from cluster.ranking.counts import CHUNK_BYTES, Counts, Strings, kernels

# The first five fields of a parcel; whether there are groups; and whether the rest is compressed.
HEADER = struct.Struct("<5q??")
DEALT_AT_ONCE = 32 * MIB  # of text, at most


def scatter(batch: pa.RecordBatch, partitions: int, share: tuple[int, int] = (0, 1)) -> Iterator[tuple[int, Blob]]:
    """Blobs with their partitions. With `share=(i, n)`, only the i-th of n disjoint shares of the keys."""
    for counts in Counts.from_arrow(batch).cut(min(CHUNK_BYTES * partitions * share[1], DEALT_AT_ONCE)):
        yield from deal(counts, partitions, share)


def encode(batch: pa.RecordBatch) -> Blob:
    return pack(Counts.from_arrow(batch))


def decode(blob: Blob) -> pa.RecordBatch:
    return unpack(blob).to_arrow()


def deal(counts: Counts, partitions: int, share: tuple[int, int] = (0, 1), seed: int = 0) -> Iterator[tuple[int, Blob]]:
    """A blob for each partition that gets rows. A row's partition depends only on its group, its key and the seed.

    Compressing halves a blob but costs more time than it saves, so only shares get it: their server is short of room.
    """
    homes, parcels = np.empty(len(counts), np.uint32), np.zeros((partitions + 1, layout.PARCEL_WORDS), np.int64)
    kernels().deal_rows(counts.view, seed, partitions, *share, homes, parcels)
    filled = np.flatnonzero(parcels[:-1, layout.PACKED_ROWS]) if len(counts) else np.arange(1)
    contents = parcels[filled, : layout.LAST_RUN]
    sizes = np.column_stack([np.full(len(filled), HEADER.size), contents[:, : layout.PACKED_ROWS] + SLACK])
    ends = np.cumsum(sizes).reshape(sizes.shape)
    buffer = np.empty(sizes.sum(), np.uint8)
    parcels[filled, : layout.PACKED_ROWS], parcels[:, layout.LAST_RUN] = buffer.ctypes.data + ends[:, :-1], 0
    kernels().pack_rows(counts.view, partitions, homes, parcels)
    start, compress = 0, share[1] > 1
    for partition, content, end in zip(filled.tolist(), contents.tolist(), ends[:, -1].tolist(), strict=True):
        blob, start = buffer.data[start:end], end
        HEADER.pack_into(blob, 0, *content, counts.groups is not None, compress)
        yield partition, _compressed(blob) if compress else blob


def pack(counts: Counts) -> Blob:
    [(_, blob)] = deal(counts, 1)
    return blob


def unpack(blob: Blob) -> Counts:
    *sizes, rows, group_bytes, grouped, compressed = HEADER.unpack_from(blob)
    names_at, keys_at, end = np.cumsum([size + SLACK for size in sizes]).tolist()
    body = memoryview(blob)[HEADER.size :]
    content = np.frombuffer(pa.decompress(body, end, "zstd") if compressed else body, np.uint8)
    keys = Strings(Strings.unfilled(rows, 0).offsets, content[keys_at : end - SLACK])
    counts = Counts(Strings.unfilled(rows, group_bytes + SLACK) if grouped else None, keys, np.empty(rows, np.int64))
    kernels().unpack_rows(content, content[names_at:], counts.view)
    return counts


def _compressed(blob: memoryview) -> bytes:
    return b"".join([blob[: HEADER.size], pa.compress(blob[HEADER.size :], "zstd")])
