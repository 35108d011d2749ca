"""Allocates the graph kernels' arrays, and takes rows from columns with those kernels."""

from __future__ import annotations

from typing import Any

import numpy as np
import pyarrow as pa

from cluster import arrow, native

WORDS = (pa.int64(), pa.float64())
TEXTS = (pa.large_string(), pa.large_binary())
MANY_ROWS = 256  # for fewer, a kernel's call costs more than it saves
SPARE_BYTES = 32


def kernels() -> Any:
    return native.load("cluster.graph.kernels")


def empty(size: int, dtype: type = np.int64) -> np.ndarray:
    """Allocates an array from Arrow's pool. With numpy's beside it, each would keep pages that the other needs."""
    return np.frombuffer(pa.allocate_buffer(size * np.dtype(dtype).itemsize), dtype)


def take(column: pa.Array, rows: np.ndarray) -> pa.Array:
    """Picks rows of a column, several times faster than Arrow does for short texts. Nothing checks the rows."""
    count, rows = len(rows), np.ascontiguousarray(rows, np.int64)
    if count < MANY_ROWS or column.null_count or column.type not in WORDS + TEXTS:
        return column.take(arrow.from_numbers(rows))
    if column.type in WORDS:
        kernels().take_words(arrow.numbers_of(column), rows, count, taken := empty(count))
        return arrow.from_numbers(taken).view(column.type)
    data, offsets = arrow.buffers_of(column)
    size = kernels().take_offsets(offsets, rows, count, edges := empty(count + 1))
    kernels().take_texts(offsets, data, offsets[-1], rows, count, taken := empty(size + SPARE_BYTES, np.uint8))
    return arrow.from_buffers(taken, edges, kind=column.type)


def nullable(numbers: np.ndarray, present: np.ndarray | None) -> pa.Array:
    """Makes a column of numbers, with None wherever `present` is false."""
    column = arrow.from_numbers(numbers)
    if present is None:
        return column
    return pa.Array.from_buffers(column.type, len(column), [arrow.bitmap(present), column.buffers()[1]])


def numbers_in(column: pa.Array) -> np.ndarray:
    """Views a column of one of the WORDS."""
    return arrow.numbers_of(column, np.float64 if column.type == pa.float64() else np.int64)
