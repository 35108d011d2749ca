"""Reads an Arrow table in this process's memory. A piece owns the same share of the rows as of the bytes."""

from __future__ import annotations

from collections.abc import Iterator, Sequence

import pyarrow as pa

from cluster.blobs.batching import batches_by_size
from cluster.inputs.filesystems.memory import table_of
from cluster.inputs.open_piece import OpenPiece
from cluster.inputs.records import arrays, columnar
from cluster.inputs.records.columns import Records, TextBatch


def texts(piece: OpenPiece) -> Iterator[TextBatch]:
    return columnar.texts(piece, _MemoryTable(piece))


def records(piece: OpenPiece, wanted: Sequence[str] | None) -> Iterator[Records]:
    return columnar.records(piece, _MemoryTable(piece), wanted)


class _MemoryTable:
    """A table from Python, with the interface of a `columnar.ColumnarFile`."""

    def __init__(self, piece: OpenPiece) -> None:
        self._piece, self._table = piece, table_of(piece.source)
        self.schema = self._table.schema

    def batches(self, leaves: Sequence[int]) -> Iterator[tuple[pa.RecordBatch, int]]:
        piece, rows = self._piece, len(self._table)
        row, end = (edge * rows // piece.source.size for edge in (piece.start, piece.end))
        # In short batches, so that progress is heard of and a task can be stopped.
        most = 1 + columnar.BATCH_BYTES * rows // piece.source.size
        for batch in _joined(self._table[row:end].to_batches(most), most):
            yield batch, row + 1
            row += len(batch)
            piece.advance(row * piece.source.size // rows)


def _joined(batches: list[pa.RecordBatch], most: int) -> Iterator[pa.RecordBatch]:
    """Joins short batches, each of which has a fixed cost. Dictionaries may not fit together, so theirs stay apart."""
    for some in batches_by_size(batches, len, most):
        kinds = set(some[0].schema.types) - {pa.string_view()}
        stay_apart = len(some) == 1 or any(map(arrays.is_encoded, kinds))
        yield from some if stay_apart else [pa.concat_batches(some)]
