"""Arrow's columns as numpy and the kernels see them, with no copy and without importing pandas."""

from __future__ import annotations

from typing import Any

import numpy as np
import pyarrow as pa

from cluster import native

WORDS = (pa.int64(), pa.float64())
TEXTS = (pa.large_string(), pa.large_binary())
MANY_ROWS = 256  # for fewer, a kernel's call costs more than it saves
SPARE_BYTES = 32


def kernels() -> Any:
    return native.load("cluster.graph.kernels")


def empty(size: int, dtype: type = np.int64) -> np.ndarray:
    """From Arrow's pool, which reuses its pages. With numpy's beside it, each would keep what the other needs."""
    return np.frombuffer(pa.allocate_buffer(size * np.dtype(dtype).itemsize), dtype)


def numbers(values: np.ndarray) -> pa.Array:
    return pa.Array.from_buffers(pa.from_numpy_dtype(values.dtype), len(values), [None, pa.py_buffer(values)])


def integers(values: np.ndarray) -> pa.Array:
    return numbers(np.ascontiguousarray(values, np.int64))


def texts(kind: pa.DataType, offsets: np.ndarray, data: Any) -> pa.Array:
    return pa.Array.from_buffers(kind, len(offsets) - 1, [None, pa.py_buffer(offsets), pa.py_buffer(data)])


def raw(column: pa.Array, dtype: Any = np.int64, extra: int = 0) -> np.ndarray:
    """A column's numbers, or with `extra=1` its offsets. What lies under a null is undefined."""
    if len(column) == 0:
        return np.zeros(extra, dtype)
    return np.frombuffer(column.buffers()[1], dtype, len(column) + extra, column.offset * np.dtype(dtype).itemsize)


def offsets_and_bytes(column: pa.Array) -> tuple[np.ndarray, Any]:
    """The bytes have an address even if there are none."""
    return raw(column, extra=1), column.buffers()[2] or b"\0"


def nulls_in(column: pa.Array) -> np.ndarray:
    if column.null_count in (0, len(column)):
        return np.full(len(column), column.null_count > 0)
    valid = np.unpackbits(np.frombuffer(column.buffers()[0], np.uint8)[column.offset // 8 :], bitorder="little")
    return valid[column.offset % 8 :][: len(column)] == 0


def take(column: pa.Array, rows: np.ndarray) -> pa.Array:
    """As Arrow's, which takes several times as long over short texts. Nothing checks the rows."""
    count, rows = len(rows), np.ascontiguousarray(rows, np.int64)
    if count < MANY_ROWS or column.null_count or column.type not in WORDS + TEXTS:
        return column.take(numbers(rows))
    if column.type in WORDS:
        kernels().take_words(raw(column), rows, count, taken := empty(count))
        return numbers(taken).view(column.type)
    offsets, data = offsets_and_bytes(column)
    size = kernels().take_offsets(offsets, rows, count, edges := empty(count + 1))
    kernels().take_texts(offsets, data, offsets[-1], rows, count, taken := empty(size + SPARE_BYTES, np.uint8))
    return texts(column.type, edges, taken)
