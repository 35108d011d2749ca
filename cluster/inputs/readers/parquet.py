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
from cluster.inputs.readers.interface import ReadRequest
from cluster.inputs.records import arrays, columnar, fields
from cluster.inputs.records.columnar import BATCH_BYTES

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
        self._metadata = self._file.metadata
        every_leaf = range(self._metadata.num_columns)
        self._coded = pq.ParquetFile(source, metadata=self._metadata, read_dictionary=every_leaf, **_OPTIONS).reader

    def read(self, request: ReadRequest) -> Iterator[pa.RecordBatch]:
        if (leaves := request.leaves(schema := self._file.schema_arrow)) is None:
            return
        leaves = leaves or [leaf for leaf, each in enumerate(columnar.leaves_of(schema)) if not each.column]
        metadata, piece, next_row = self._metadata, self._piece, 1
        groups = [metadata.row_group(index) for index in range(metadata.num_row_groups)]
        if sum(group.num_rows for group in groups) < metadata.num_rows or any(each.num_rows < 0 for each in groups):
            raise pa.ArrowInvalid("its row groups have fewer rows than the footer says")
        # A row group's place goes by the sizes.
        edges = list(accumulate((max(1, group.total_byte_size) for group in groups), initial=0))
        places = list(pairwise(edge * piece.source.size // max(1, edges[-1]) for edge in edges))
        owned = [index for index, (start, _) in enumerate(places) if piece.start <= start < piece.end]
        wanted = self._groups_to_read(owned, request)
        piece.expect(_column_chunks(metadata, piece.source.size, wanted, leaves))
        unwanted = set(owned).difference(wanted)
        for index, (group, (start, end)) in enumerate(zip(groups, places, strict=True)):
            row, next_row = next_row, next_row + group.num_rows
            if index in unwanted:
                yield pa.RecordBatch.from_arrays([pa.nulls(group.num_rows)], ["none"]).select([])
                piece.advance(end)
            elif group.num_rows and piece.start <= start < piece.end:
                for batch in self._read(index, leaves):
                    yield from columnar.decoded(piece, request, batch, row)
                    row += len(batch)
                    self._piece.advance(end - (end - start) * (next_row - row) // group.num_rows)
                if row != next_row:
                    raise pa.ArrowInvalid("a row group has more or fewer rows than the footer says")

    def _groups_to_read(self, groups: list[int], request: ReadRequest) -> list[int]:
        """Leaves out the row groups in which no row meets some condition. Its column is read until one does."""
        for condition, operand in request.conditions:
            from cluster.inputs.records.comparing import fails_all  # slow to import, for pyarrow.compute

            if (
                operand.default is None
                and operand.path not in request.fields
                and (leaf := self._leaf(str(operand.path)))
            ):
                self._piece.expect(_column_chunks(self._metadata, self._piece.source.size, groups, leaf))
                groups = [
                    index
                    for index in groups
                    if not all(fails_all(condition, operand.part, each) for each in self._values(index, leaf))
                ]
        return groups

    def _leaf(self, path: str) -> list[int]:
        """The one leaf that a path leads to, if that gives each record a plain scalar."""
        leaves = columnar.leaves_on(self._file.schema_arrow, fields.WantedKeys.of([path]))
        if len(leaves) != 1 or self._file.schema.column(leaves[0]).max_repetition_level:
            return []
        _, keys, kind = columnar.leaves_of(self._file.schema_arrow)[leaves[0]]
        is_plain = not isinstance(kind, pa.BaseExtensionType) and fields.folded(".".join(keys)) == fields.folded(path)
        return leaves if is_plain else []

    def _values(self, index: int, leaf: list[int]) -> Iterator[pa.Array]:
        for batch in self._read(index, leaf):
            for (values,) in (part.columns for part in columnar.decoded(self._piece, ReadRequest(), batch, 1)):
                while (values := arrays.unlabelled(values)).type.num_fields:
                    (values,) = values.flatten()
                yield values
            self._piece.check_wanted()

    def _read(self, index: int, leaves: Sequence[int]) -> Iterator[pa.RecordBatch]:
        """Reads a row group, undecoded at first: its stored size says little of what a dictionary's repeats come to.

        That suits only a small group, as Arrow adds every further value to the dictionary and copies it for each batch.
        For a large one, the first values show the longest that can be repeated.
        """
        group = self._metadata.row_group(index)
        stored = max(1, group.total_byte_size)
        size = BATCH_BYTES * min(len(leaves), 3)  # selecting has a fixed cost for each batch and column
        rows = most_rows = min(MOST_BATCH_ROWS, 1 + size * group.num_rows // stored)
        has_lists = any(self._file.schema.column(leaf).max_repetition_level for leaf in leaves)
        if has_lists or rows * stored > MOST_BYTES:
            whole = None
            try:
                if (
                    stored <= (MOST_BYTES if has_lists else SMALL_GROUP)
                    and group.num_rows <= columnar.ROWS_SIZED_AT_ONCE
                ):
                    whole = list(self._coded.iter_batches(group.num_rows, [index], leaves, False))
                else:
                    widest = sum(
                        _widest(self._coded.iter_batches(min(rows, FIRST_ROWS), [index], [leaf], False))
                        for leaf in leaves
                    )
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
                rows = min(most_rows, 8 * rows, 1 + 2 * size * len(batch) // max(1, batch.nbytes))
                reader.set_batch_size(rows)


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


def _column_chunks(
    metadata: pq.FileMetaData, size: int, groups: Sequence[int], leaves: Sequence[int]
) -> Iterator[tuple[int, int]]:
    """Yields the ranges that hold these columns, by seeing what Arrow asks of a file that gives it nothing.

    If a column's metadata is damaged, pyarrow's accessors for it abort the process. So none of them is used.
    """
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
