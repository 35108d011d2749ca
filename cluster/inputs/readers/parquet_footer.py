"""Asks a Parquet footer where some columns' bytes are, and which row groups --where can do without.

If one column's metadata is damaged, pyarrow's accessors abort the process. So none is used in this one.
"""

from __future__ import annotations

import pickle
from collections.abc import Iterator, Sequence
from contextlib import suppress
from io import SEEK_END, SEEK_SET, BytesIO
from itertools import product
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from cluster import arrow
from cluster.config import KIB
from cluster.errors import Unreadable
from cluster.inputs import sandbox
from cluster.inputs.open_piece import OpenPiece
from cluster.inputs.readers.request import ReadRequest
from cluster.inputs.records import arrays, columnar, fields

LONGEST_GAP = 16 * KIB  # between two ranges of a remote file that are fetched as one

_NUMBER_TYPES = {"BOOLEAN": "i1", "INT32": "i4", "INT64": "i8", "FLOAT": "f4", "DOUBLE": "f8"}


def groups_to_read(piece: OpenPiece, file: pq.ParquetFile, groups: list[int], request: ReadRequest) -> list[int]:
    """Leaves out the row groups whose statistics show that the request's conditions hold for no row."""
    for condition, operand in request.conditions:
        from cluster.inputs.records.bounds import may_hold  # slow to import, for pyarrow.compute

        found = _only_leaf(file, str(operand.path))
        if not (groups and found and operand.default is None):
            continue
        (leaf, kind), footer, kept = found, pickle.dumps(file.metadata), []
        with suppress(Unreadable):  # damaged statistics rule out nothing
            statistics = list(sandbox.extract(piece, "parquet", [footer], len(footer), groups=groups, leaf=leaf))
            for group, (nulls, ends) in zip(groups, statistics, strict=True):
                if ends and (bounds := _bounds(ends, file.schema.column(leaf).physical_type, kind)):
                    kept += [group] if may_hold(condition, operand.part, bounds, nulls != 0) else []
                elif condition.operator == "!=" or nulls != file.metadata.row_group(group).num_rows:
                    kept.append(group)
            groups = kept
    return groups


def _only_leaf(file: pq.ParquetFile, path: str) -> tuple[int, pa.DataType] | None:
    """The leaf that a path leads to, and its type, if that gives each record one plain scalar."""
    leaves = columnar.leaves_on(file.schema_arrow, fields.WantedKeys.of([path]))
    if len(leaves) != 1 or file.schema.column(leaves[0]).max_repetition_level:
        return None
    _, keys, kind = columnar.leaves_of(file.schema_arrow)[leaves[0]]
    is_plain = not (isinstance(kind, pa.BaseExtensionType) or pa.types.is_decimal(arrays.bare(kind)))
    return (leaves[0], arrays.bare(kind)) if is_plain and fields.folded(".".join(keys)) == fields.folded(path) else None


def _bounds(ends: list[Any], stored_as: str, kind: pa.DataType) -> pa.Array | None:
    """The least and the greatest value, if they can be given the column's type."""
    if stored_as not in _NUMBER_TYPES:
        return arrow.from_list(ends) if arrays.is_string(kind) else None
    values = arrow.from_numbers(np.array(ends, _NUMBER_TYPES[stored_as]))
    if values.type.bit_width == kind.bit_width:
        return values.view(kind)
    return values.cast(kind) if kind == pa.bool_() else values if pa.types.is_integer(kind) else None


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
