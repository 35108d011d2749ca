"""Reads Parquet. A piece owns the row groups that start in it."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from contextlib import suppress
from io import SEEK_END, SEEK_SET, BytesIO
from itertools import accumulate, pairwise, product

import pyarrow as pa
import pyarrow.parquet as pq

from cluster.config import KIB, MIB
from cluster.inputs.open_piece import BLOCK, OpenPiece, Seekable
from cluster.inputs.readers.request import ReadRequest
from cluster.inputs.records import arrays, columnar, fields
from cluster.inputs.records.columnar import BATCH_BYTES, ROWS_SIZED_AT_ONCE

MOST_BATCH_ROWS = 32_768
MOST_BYTES = 32 * MIB  # in a batch, at worst
LONGEST_GAP = 16 * KIB  # between two ranges of a remote file that are fetched as one
SMALL_GROUP = 12 * MIB  # up to here, hashing every value costs less than reading a dictionary twice
FIRST_ROWS = 256  # enough to show a dictionary; more would decode further pages in vain
_OPTIONS = {"buffer_size": BLOCK, "pre_buffer": False, "page_checksum_verification": True}


def read(piece: OpenPiece, request: ReadRequest) -> Iterator[pa.RecordBatch]:
    with piece.seekable() as source, columnar.damage_refused("Parquet"):
        yield from _ParquetFile(piece, source).read(request)


class _ParquetFile:
    def __init__(self, piece: OpenPiece, source: Seekable) -> None:
        self._piece, self._file = piece, pq.ParquetFile(source, **_OPTIONS)
        self._schema, metadata = self._file.schema_arrow, self._file.metadata
        self._coded = pq.ParquetFile(source, metadata=metadata, read_dictionary=range(metadata.num_columns), **_OPTIONS)
        self._groups = list(map(metadata.row_group, range(metadata.num_row_groups)))
        self._first_rows = list(accumulate((group.num_rows for group in self._groups), initial=1))
        if self._first_rows[-1] <= metadata.num_rows or self._first_rows != sorted(self._first_rows):
            raise pa.ArrowInvalid("its row groups have fewer rows than the footer says")

    def read(self, request: ReadRequest) -> Iterator[pa.RecordBatch]:
        if (leaves := request.leaves(self._schema)) is None:
            return
        leaves = leaves or [leaf for leaf, each in enumerate(columnar.leaves_of(self._schema)) if not each.column]
        # A row group's place goes by the sizes.
        piece, edges = self._piece, list(accumulate((max(1, each.total_byte_size) for each in self._groups), initial=0))
        places = pairwise(edge * piece.source.size // max(1, edges[-1]) for edge in edges)
        owned = {
            index: span
            for index, span in enumerate(places)
            if piece.start <= span[0] < piece.end and self._groups[index].num_rows
        }
        wanted = self._groups_to_read(list(owned), request)
        piece.expect(self._ranges(wanted, leaves))
        to_read = set(wanted)
        for index, (start, end) in owned.items():
            left = size = self._groups[index].num_rows
            for batch in self._decoded(index, leaves, request) if index in to_read else [_no_columns(size)]:
                yield batch
                left -= len(batch)
                piece.advance(end - (end - start) * left // size)
            if left:
                raise pa.ArrowInvalid("a row group has more or fewer rows than the footer says")

    def _decoded(self, index: int, leaves: Sequence[int], request: ReadRequest) -> Iterator[pa.RecordBatch]:
        return columnar.decoded(self._piece, request, self._read(index, leaves), self._first_rows[index])

    def _groups_to_read(self, groups: list[int], request: ReadRequest) -> list[int]:
        """Leaves out the row groups in which no row meets some condition. Its column is read until one does."""
        for condition, operand in request.conditions:
            from cluster.inputs.records.comparing import fails_all  # slow to import, for pyarrow.compute

            leaves = columnar.leaves_on(self._schema, fields.WantedKeys.of([path := str(operand.path)]))
            self._piece.expect(self._ranges(groups, leaves))
            groups = [
                index
                for index in groups
                if not all(
                    fails_all(condition, path, operand.part, each)
                    for each in self._decoded(index, leaves, ReadRequest())
                )
            ]
        return groups

    def _ranges(self, groups: Sequence[int], leaves: Sequence[int]) -> Iterator[tuple[int, int]]:
        """Yields the ranges that hold these columns, by seeing what Arrow asks of a file that gives it nothing.

        If a column's metadata is damaged, pyarrow's accessors for it abort the process. So none of them is used.
        """
        recorder = _ReadRecorder(self._piece.source.size)
        reader = pq.ParquetFile(recorder, metadata=self._file.metadata, pre_buffer=False).reader
        for group, leaf in product(groups, leaves):
            with suppress(pa.ArrowException, OSError):
                next(reader.iter_batches(1, [group], [leaf], False), None)
        yield from recorder.ranges

    def _read(self, index: int, leaves: Sequence[int]) -> Iterator[pa.RecordBatch]:
        """Reads a row group, undecoded at first: its stored size says little of what a dictionary's repeats come to.

        That suits only a small group, as Arrow adds every further value to the dictionary and copies it for each batch.
        For a large one, the first values show the longest that can be repeated.
        """
        group, coded = self._groups[index], self._coded.reader
        stored = max(1, group.total_byte_size)
        size = BATCH_BYTES * min(len(leaves), 3)  # selecting has a fixed cost for each batch and column
        rows = most_rows = min(MOST_BATCH_ROWS, 1 + size * group.num_rows // stored)
        has_lists = any(self._file.schema.column(leaf).max_repetition_level for leaf in leaves)
        if has_lists or rows * stored > MOST_BYTES:
            is_small = stored <= (MOST_BYTES if has_lists else SMALL_GROUP) and group.num_rows <= ROWS_SIZED_AT_ONCE
            try:
                if is_small:  # read in full first, so that nothing is yielded before an error
                    yield from list(coded.iter_batches(group.num_rows, [index], leaves, False))
                    return
                firsts = (coded.iter_batches(min(rows, FIRST_ROWS), [index], [leaf], False) for leaf in leaves)
                rows = most_rows = min(rows, 1 + int(MOST_BYTES / (1 + sum(map(_widest, firsts)))))
            except (pa.ArrowException, OSError):  # a delta encoding; or damage, which shows again
                rows = 1
        reader = self._file.reader
        for batch in reader.iter_batches(rows, [index], leaves, False):
            yield batch
            if len(batch) and not any(map(arrays.is_encoded, batch.schema.types)):
                rows = min(most_rows, 8 * rows, 1 + 2 * size * len(batch) // max(1, batch.nbytes))
                reader.set_batch_size(rows)


def _no_columns(rows: int) -> pa.RecordBatch:
    return pa.record_batch({"": pa.nulls(rows)}).select([])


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
