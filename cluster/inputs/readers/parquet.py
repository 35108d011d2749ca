"""Reads Parquet. A piece owns the row groups that start in it."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from functools import partial
from itertools import accumulate, pairwise

import pyarrow as pa
import pyarrow.parquet as pq

from cluster.config import MIB
from cluster.inputs.open_piece import BLOCK, OpenPiece, Seekable
from cluster.inputs.readers.parquet_footer import column_chunks, groups_to_read
from cluster.inputs.readers.request import ReadRequest
from cluster.inputs.records import arrays, columnar
from cluster.inputs.records.columnar import BATCH_BYTES

MOST_BATCH_ROWS = 32_768
MOST_BYTES = 32 * MIB  # in a batch, at worst
SMALL_GROUP = 12 * MIB  # up to here, hashing every value costs less than reading a dictionary twice


def read(piece: OpenPiece, request: ReadRequest) -> Iterator[pa.RecordBatch]:
    with piece.seekable() as source, columnar.damage_refused("Parquet"):
        yield from _ParquetFile(piece, source).read(request)


class _ParquetFile:
    def __init__(self, piece: OpenPiece, source: Seekable) -> None:
        self._piece = piece
        self._open = partial(
            pq.ParquetFile, source, buffer_size=BLOCK, pre_buffer=False, page_checksum_verification=True
        )
        self._file = self._open()

    def read(self, request: ReadRequest) -> Iterator[pa.RecordBatch]:
        if (leaves := request.leaves(schema := self._file.schema_arrow)) is None:
            return
        leaves = leaves or [leaf for leaf, each in enumerate(columnar.leaves_of(schema)) if not each.column]
        metadata, piece, next_row = self._file.metadata, self._piece, 1
        groups = [metadata.row_group(index) for index in range(metadata.num_row_groups)]
        if sum(group.num_rows for group in groups) < metadata.num_rows or any(each.num_rows < 0 for each in groups):
            raise pa.ArrowInvalid("its row groups have fewer rows than the footer says")
        coded = self._open(metadata=metadata, read_dictionary=leaves)
        # A row group's place goes by the sizes.
        edges = list(accumulate((max(1, group.total_byte_size) for group in groups), initial=0))
        places = list(pairwise(edge * piece.source.size // max(1, edges[-1]) for edge in edges))
        owned = [index for index, (start, _) in enumerate(places) if piece.start <= start < piece.end]
        wanted = groups_to_read(piece, self._file, owned, request)
        piece.expect(column_chunks(metadata, piece.source.size, wanted, leaves))
        unwanted = set(owned).difference(wanted)
        for index, (group, (start, end)) in enumerate(zip(groups, places, strict=True)):
            row, next_row = next_row, next_row + group.num_rows
            if index in unwanted:
                yield pa.RecordBatch.from_arrays([pa.nulls(group.num_rows)], ["none"]).select([])
                piece.advance(end)
            elif group.num_rows and piece.start <= start < piece.end:
                for batch in self._read(index, group, leaves, coded):
                    yield from columnar.decoded(piece, request, batch, row)
                    row += len(batch)
                    self._piece.advance(end - (end - start) * (next_row - row) // group.num_rows)
                if row != next_row:
                    raise pa.ArrowInvalid("a row group has more or fewer rows than the footer says")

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
