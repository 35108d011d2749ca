"""Reads an Arrow table in this process's memory. A piece owns the same share of the rows as of the bytes."""

from __future__ import annotations

from collections.abc import Iterator

import pyarrow as pa

from cluster.blobs.batching import batches_by_size
from cluster.inputs.filesystems.memory import table_of
from cluster.inputs.open_piece import OpenPiece
from cluster.inputs.readers.request import ReadRequest
from cluster.inputs.records import arrays, columnar


def read(piece: OpenPiece, request: ReadRequest) -> Iterator[pa.RecordBatch]:
    table, size = table_of(piece.source), piece.source.size
    if request.leaves(table.schema) is None:  # otherwise all are read: it has only the job's columns
        return
    row, end = (edge * len(table) // size for edge in (piece.start, piece.end))
    # In short batches, so that progress is heard of and a task can be stopped.
    most = 1 + columnar.BATCH_BYTES * len(table) // size
    for batch in _joined(table[row:end].to_batches(most), most):
        yield from columnar.decoded(piece, request, batch, row + 1)
        row += len(batch)
        piece.advance(row * size // len(table))


def _joined(batches: list[pa.RecordBatch], most: int) -> Iterator[pa.RecordBatch]:
    """Joins short batches, each of which has a fixed cost. Dictionaries may not fit together, so theirs stay apart."""
    for some in batches_by_size(batches, len, most):
        kinds = set(some[0].schema.types) - {pa.string_view()}
        stay_apart = len(some) == 1 or any(map(arrays.is_encoded, kinds))
        yield from some if stay_apart else [pa.concat_batches(some)]
