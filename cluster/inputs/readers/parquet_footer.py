"""Asks a Parquet footer where a column's bytes are, and what its statistics say.

If one column's metadata is damaged, pyarrow's accessors abort the process. So each is used only after a check.
"""

from __future__ import annotations

import re
from collections.abc import Iterator, Sequence
from contextlib import suppress
from io import SEEK_END, SEEK_SET, BytesIO
from itertools import product

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from cluster import arrow
from cluster.config import KIB
from cluster.inputs.open_piece import Seekable
from cluster.inputs.records import arrays

LONGEST_GAP = 16 * KIB  # between two ranges of a remote file that are fetched as one

_NUMBER_TYPES = {"BOOLEAN": "i1", "INT32": "i4", "INT64": "i8", "FLOAT": "f4", "DOUBLE": "f8"}
# The end of a ColumnMetaData in Thrift's compact form, where a field opens with its type in the low four bits: the
# data's offset, up to two more offsets, and statistics of binary values (8), integers (6) and booleans (1 or 2).
_VARINT = rb"[\x80-\xff]{0,9}[\0-\x7f]"
_OFFSETS = rb"(?:\x26|\x19[\0\x0c]\x16)(?=(%s)(?:[\x16\x26]%s){0,2}" % (_VARINT, _VARINT)
_STATISTICS = rb"[\x1c\x2c\x3c](?:[\x18\x28\x38\x48\x58]%s|[\x16\x26\x36\x46]%s|[\x11\x12\x21\x22])+\0)"


class ColumnStatistics:
    """The statistics of one leaf, whose Arrow type is `kind`, in each row group."""

    def __init__(self, file: Seekable, metadata: pq.FileMetaData, leaf: int, kind: pa.DataType) -> None:
        self._metadata, self._size, self._leaf, self._kind = metadata, file.seek(0, SEEK_END), leaf, kind
        self._type = metadata.schema.column(leaf).physical_type
        self._dtype, self._sound = _NUMBER_TYPES.get(self._type), set[int]()
        if self._dtype:
            file.seek(max(0, self._size - metadata.serialized_size - 8))
            self._sound = _with_whole_statistics(file.read() or b"", np.dtype(self._dtype).itemsize)

    def of(self, group: int) -> pq.Statistics | None:
        # Arrow gets as far as asking for a column's bytes only if the rest of its metadata is sound.
        if not any(column_chunks(self._metadata, self._size, [group], [self._leaf])):
            return None
        chunk = self._metadata.row_group(group).column(self._leaf)
        is_whole = self._type == "BYTE_ARRAY" or chunk.data_page_offset in self._sound
        return chunk.statistics if is_whole and chunk.physical_type == self._type else None

    def bounds(self, statistics: pq.Statistics) -> pa.Array | None:
        """Returns the least and the greatest value, if they can be given the column's type."""
        kind = self._kind
        if pa.types.is_decimal(kind):
            return None
        ends = [statistics.min_raw, statistics.max_raw]
        if self._dtype is None:
            return arrow.from_list(ends) if arrays.is_string(kind) else None
        values = arrow.from_numbers(np.array(ends, self._dtype))
        if values.type.bit_width == kind.bit_width:
            return values.view(kind)
        return values.cast(kind) if kind == pa.bool_() else values if pa.types.is_integer(kind) else None


def _with_whole_statistics(footer: bytes, width: int) -> set[int]:
    """Returns the data offsets of the column chunks whose least and greatest values have so many bytes."""
    value = b"%c.{%d}" % (width, width)
    found = re.findall(_OFFSETS + _STATISTICS % (value, _VARINT), footer, re.DOTALL)
    return {sum((byte & 0x7F) << 7 * place for place, byte in enumerate(zigzag)) >> 1 for zigzag in found}


def column_chunks(
    metadata: pq.FileMetaData, size: int, groups: Sequence[int], leaves: Sequence[int]
) -> Iterator[tuple[int, int]]:
    """Yields the ranges that hold these columns, by seeing what Arrow asks of a file that gives it nothing."""
    recorder = _ReadRecorder(size)
    reader = pq.ParquetFile(recorder, metadata=metadata, pre_buffer=False).reader
    for group, leaf in product(groups, leaves):
        with suppress(pa.ArrowException, OSError):
            next(reader.iter_batches(1, [group], [leaf], False), None)
    yield from recorder.ranges


class _ReadRecorder(BytesIO):
    """An empty file that claims a size, and notes the ranges that are asked of it. It joins those that nearly touch."""

    def __init__(self, size: int) -> None:
        self._size = size
        self.ranges: list[tuple[int, int]] = []

    def seek(self, offset: int, whence: int = SEEK_SET) -> int:
        return super().seek(offset + self._size * (whence == SEEK_END))

    def read(self, size: int | None = None) -> bytes:
        start = self.tell()
        is_next = self.ranges and 0 <= start - self.ranges[-1][1] <= LONGEST_GAP
        self.ranges.append((self.ranges.pop()[0] if is_next else start, start + (size or 0)))
        return b""
