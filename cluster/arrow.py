"""Converts between Arrow arrays and the plain buffers that numpy and the kernels use.

Arrow's own converters import pandas, and its casts import pyarrow.compute. Both are too slow to load for a count.
A string array's buffers are its `data` and its 64-bit `offsets`: string i is `data[offsets[i]:offsets[i + 1]]`.
"""

from __future__ import annotations

from collections.abc import Sequence
from itertools import accumulate

import numpy as np
import numpy.typing as npt
import pyarrow as pa

_LARGE_STRING = pa.large_string()


def numbers_of(array: pa.Array, dtype: npt.DTypeLike = np.int64, extra: int = 0) -> np.ndarray:
    """Views an array's fixed-width values, and `extra` more. What lies under a null is undefined."""
    if not len(array):
        return np.zeros(extra, dtype)
    return np.frombuffer(array.buffers()[1], dtype, len(array) + extra, array.offset * np.dtype(dtype).itemsize)


def offsets_of(array: pa.Array) -> np.ndarray:
    """Views the offsets of an array of strings, bytes or large lists."""
    return numbers_of(array, np.int32 if array.type in (pa.string(), pa.binary()) else np.int64, extra=1)


def buffers_of(strings: pa.Array) -> tuple[memoryview, np.ndarray]:
    """Views the data and offsets of a large_string or large_binary array. Even empty data has an address."""
    return memoryview(strings.buffers()[2] or b"\0").cast("B"), numbers_of(strings, extra=1)


def trimmed_buffers_of(strings: pa.Array | pa.ChunkedArray) -> tuple[np.ndarray, np.ndarray]:
    """Returns just the data that any array of strings uses, and offsets from 0. A null is an empty string."""
    if isinstance(strings, pa.ChunkedArray):
        strings = strings.combine_chunks()
    if strings.type not in (pa.string(), _LARGE_STRING):
        strings = strings.cast(_LARGE_STRING)
    if strings.null_count:
        strings = strings.fill_null("")
    data, offsets = np.frombuffer(strings.buffers()[2] or b"", np.uint8), offsets_of(strings)
    return data[offsets[0] : offsets[-1]], np.subtract(offsets, offsets[0], dtype=np.int64)


def buffers_from(values: Sequence[bytes]) -> tuple[np.ndarray, np.ndarray]:
    """Joins byte strings into data and offsets."""
    offsets = np.fromiter(accumulate(map(len, values), initial=0), np.int64, len(values) + 1)
    return np.frombuffer(b"".join(values), np.uint8), offsets


def present(array: pa.Array) -> np.ndarray:
    """Returns a boolean for each value, which is False for a null."""
    if array.null_count in (0, len(array)):
        return np.full(len(array), array.null_count == 0)
    start, skipped = divmod(array.offset, 8)
    bits = np.frombuffer(array.buffers()[0], np.uint8)[start:]
    return np.unpackbits(bits, count=skipped + len(array), bitorder="little")[skipped:].view(bool)


def booleans_of(mask: pa.Array) -> np.ndarray:
    """Unpacks an array of booleans. A null is False."""
    return numbers_of(mask.cast(pa.uint8()), bool) & present(mask)


def bitmap(valid: npt.ArrayLike) -> pa.Buffer:
    """Packs booleans into a validity bitmap."""
    return pa.py_buffer(np.packbits(np.asarray(valid, bool), bitorder="little"))


def from_numbers(values: np.ndarray) -> pa.Array:
    """Wraps a contiguous numpy array."""
    return pa.Array.from_buffers(pa.from_numpy_dtype(values.dtype), len(values), [None, pa.py_buffer(values)])


def from_integers(values: npt.ArrayLike) -> pa.Array:
    return from_numbers(np.ascontiguousarray(values, np.int64))


def from_buffers(
    data: object, offsets: np.ndarray, validity: pa.Buffer | None = None, kind: pa.DataType = _LARGE_STRING
) -> pa.Array:
    """Wraps any buffer of data, and its offsets. Nothing checks that the strings are UTF-8."""
    return pa.Array.from_buffers(kind, len(offsets) - 1, [validity, pa.py_buffer(offsets), pa.py_buffer(data)])


def from_list(values: Sequence[bytes]) -> pa.Array:
    return from_buffers(*buffers_from(values))


def with_nulls(values: Sequence[bytes | None]) -> pa.Array:
    """Returns an array of the values, with a null for each None."""
    data, offsets = buffers_from([value or b"" for value in values])
    return from_buffers(data, offsets, bitmap([value is not None for value in values]))


def to_list(strings: pa.Array) -> list[bytes]:
    return strings.view(pa.large_binary()).to_pylist()


def widened(strings: pa.Array) -> pa.Array:
    """Turns a string array into a large_string array, copying only its offsets."""
    if strings.type == _LARGE_STRING:
        return strings
    if not len(strings):
        return from_list([])
    validity, offsets, data = strings.buffers()
    wide = pa.py_buffer(np.frombuffer(offsets, np.int32, strings.offset + len(strings) + 1).astype(np.int64))
    return pa.Array.from_buffers(_LARGE_STRING, len(strings), [validity, wide, data], offset=strings.offset)
