"""Reads Parquet. A piece owns the row groups that start in it."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from contextlib import suppress
from functools import partial
from io import SEEK_END, SEEK_SET, BytesIO
from itertools import accumulate, pairwise, product
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from cluster import arrow
from cluster.conditions import Condition
from cluster.config import KIB, MIB
from cluster.inputs.open_piece import BLOCK, OpenPiece, Seekable
from cluster.inputs.records import arrays, columnar
from cluster.inputs.records.columnar import BATCH_BYTES
from cluster.inputs.records.columns import Records, TextBatch

MOST_BATCH_ROWS = 8192
MOST_BYTES = 32 * MIB  # in a batch, at worst
SMALL_GROUP = 12 * MIB  # up to here, hashing every value costs less than reading a dictionary twice
LONGEST_GAP = 16 * KIB  # between two ranges of a remote file that are fetched as one

_STORED_AS: dict[str, Any] = {
    "BYTE_ARRAY": bytes,
    "BOOLEAN": bool,
    "INT32": "i4",
    "INT64": "i8",
    "FLOAT": "f4",
    "DOUBLE": "f8",
}


def texts(piece: OpenPiece) -> Iterator[TextBatch]:
    with piece.seekable() as source, columnar.damage_refused("Parquet"):
        yield from columnar.texts(piece, _ParquetFile(piece, source))


def records(piece: OpenPiece, wanted: Sequence[str] | None) -> Iterator[Records]:
    with piece.seekable() as source, columnar.damage_refused("Parquet"):
        yield from columnar.records(piece, _ParquetFile(piece, source), wanted)


class _ParquetFile:
    """A `columnar.ColumnarFile`. Only `_may_match` asks for one column's metadata: if that is damaged, Arrow aborts."""

    def __init__(self, piece: OpenPiece, source: Seekable) -> None:
        self._piece = piece
        self._open = partial(
            pq.ParquetFile, source, buffer_size=BLOCK, pre_buffer=False, page_checksum_verification=True
        )
        self._file = self._open()
        self.schema = self._file.schema_arrow

    def batches(self, leaves: Sequence[int]) -> Iterator[tuple[pa.RecordBatch, int]]:
        metadata, piece, next_row = self._file.metadata, self._piece, 1
        groups = [metadata.row_group(index) for index in range(metadata.num_row_groups)]
        if sum(group.num_rows for group in groups) < metadata.num_rows or any(each.num_rows < 0 for each in groups):
            raise pa.ArrowInvalid("its row groups have fewer rows than the footer says")
        coded = self._open(metadata=metadata, read_dictionary=leaves)
        # A row group's place goes by the sizes.
        edges = list(accumulate((max(1, group.total_byte_size) for group in groups), initial=0))
        places = list(pairwise(edge * piece.source.size // max(1, edges[-1]) for edge in edges))
        owned = [index for index, (start, _) in enumerate(places) if piece.start <= start < piece.end]
        wanted = self._wanted(owned) if piece.reading.where else owned
        piece.expect(_column_chunks(metadata, piece.source.size, wanted, leaves))
        unwanted = set(owned).difference(wanted)
        for index, (group, (start, end)) in enumerate(zip(groups, places, strict=True)):
            row, next_row = next_row, next_row + group.num_rows
            if index in unwanted:
                yield pa.RecordBatch.from_arrays([pa.nulls(group.num_rows)], ["none"]).select([]), row
                piece.advance(end)
            elif group.num_rows and piece.start <= start < piece.end:
                for batch in self._read(index, group, leaves, coded):
                    yield batch, row
                    row += len(batch)
                    self._piece.advance(end - (end - start) * (next_row - row) // group.num_rows)
                if row != next_row:
                    raise pa.ArrowInvalid("a row group has more or fewer rows than the footer says")

    def _wanted(self, groups: list[int]) -> list[int]:
        """Leaves out the row groups whose statistics show that --where keeps nothing in them."""
        for condition, operand in columnar.criteria_for(self._piece, self.schema).conditions:
            if operand.path is not None and (found := columnar.only_leaf(self.schema, operand.path)):
                groups = [group for group in groups if self._may_match(group, *found, condition, operand.part)]
        return groups

    def _may_match(self, index: int, leaf: int, kind: pa.DataType, condition: Condition, part: str | None) -> bool:
        from cluster.inputs.records import bounds  # slow to import, for pyarrow.compute

        metadata, column = self._file.metadata, self._file.schema.column(leaf)
        # Arrow gets as far as asking for a column's bytes only if its metadata is sound.
        if column.physical_type not in _STORED_AS or not any(
            _column_chunks(metadata, self._piece.source.size, [index], [leaf])
        ):
            return True
        chunk = (group := metadata.row_group(index)).column(leaf)
        if chunk.physical_type != column.physical_type or (statistics := chunk.statistics) is None:
            return True
        if statistics.null_count == group.num_rows:
            return condition.operator == "!="
        if not statistics.has_min_max:
            return True
        ends, stored = [statistics.min_raw, statistics.max_raw], _STORED_AS[column.physical_type]
        if stored is bytes:
            values = arrow.from_list(ends) if arrays.is_string(kind) else None
        elif stored is bool:
            values = arrow.from_numbers(np.array(ends, np.int8)).cast(pa.bool_())
        else:
            values = arrow.from_numbers(np.array(ends, stored))
            if pa.types.is_decimal(kind) or (values.type.bit_width != kind.bit_width and not pa.types.is_integer(kind)):
                return True
            values = values.view(kind) if values.type.bit_width == kind.bit_width else values
        return values is None or bounds.may_hold(condition, part, values, statistics.null_count != 0)

    def _read(
        self, index: int, group: pq.RowGroupMetaData, leaves: Sequence[int], coded: pq.ParquetFile
    ) -> Iterator[pa.RecordBatch]:
        """Reads a row group, undecoded at first: its stored size says little of what a dictionary's repeats come to.

        That suits only a small group, as Arrow adds every further value to the dictionary and copies it for each batch.
        For a large one, the first values show the longest that can be repeated.
        """
        stored = max(1, group.total_byte_size)
        rows = most_rows = min(MOST_BATCH_ROWS, 1 + BATCH_BYTES * group.num_rows // stored)
        has_lists = any(self._file.schema.column(leaf).max_repetition_level for leaf in leaves)
        if has_lists or rows * stored > MOST_BYTES:
            whole = None
            try:
                if (
                    stored <= (MOST_BYTES if has_lists else SMALL_GROUP)
                    and group.num_rows <= columnar.ROWS_SIZED_AT_ONCE
                ):
                    whole = list(coded.reader.iter_batches(group.num_rows, [index], leaves, False))
                else:
                    widest = sum(_widest(coded.reader.iter_batches(rows, [index], [leaf], False)) for leaf in leaves)
                    rows = most_rows = min(rows, 1 + int(MOST_BYTES / (1 + widest)))
            except (pa.ArrowException, OSError):  # a delta encoding; or damage, which shows again
                rows = 1
            if whole is not None:
                yield from whole
                return
        reader = self._file.reader
        for batch in reader.iter_batches(rows, [index], leaves, False):
            yield batch
            if len(batch) and not any(map(arrays.is_encoded, batch.schema.types)):
                rows = min(most_rows, 8 * rows, 1 + 2 * BATCH_BYTES * len(batch) // max(1, batch.nbytes))
                reader.set_batch_size(rows)


def _column_chunks(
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


def _widest(batches: Iterator[pa.RecordBatch]) -> float:
    """The bytes in a row of one leaf, if its lists are of average length and each value is the dictionary's longest."""
    for batch in batches:
        values = arrays.unlabelled(batch[0])
        while pa.types.is_nested(values.type):
            values = arrays.unlabelled(values.values if arrays.is_list(values.type) else values.field(0))
        if not pa.types.is_dictionary(values.type):
            return 0
        if values.null_count < len(values):  # Arrow may not show the dictionary before its first use
            return float(arrays.sizes(values.dictionary).max()) * max(1, len(values) / len(batch))
    return 0
