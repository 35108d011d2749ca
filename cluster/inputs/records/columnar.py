"""What the readers of Arrow's types share: the leaves of a schema, and the decoding of batches."""

from __future__ import annotations

import contextlib
from collections.abc import Iterable, Iterator
from itertools import takewhile
from typing import NamedTuple

import numpy as np
import pyarrow as pa

from cluster import config
from cluster.errors import Unreadable
from cluster.inputs.open_piece import BLOCK, OpenPiece
from cluster.inputs.readers.request import ReadRequest
from cluster.inputs.records import arrays, fields

BATCH_BYTES = 2 * BLOCK
ROWS_SIZED_AT_ONCE = 65_536


class Leaf(NamedTuple):
    """A column of scalars, at any depth of a schema."""

    column: int  # the outermost one, which it lies in
    keys: tuple[str, ...]  # that lead to it, or to a map that it lies in
    kind: pa.DataType


def leaves_of(schema: pa.Schema) -> list[Leaf]:
    def below(leaf: Leaf, in_map: bool) -> Iterator[Leaf]:
        kind = arrays.bare(leaf.kind)
        if not kind.num_fields:
            yield leaf
        for field in map(kind.field, range(kind.num_fields)):
            keys = (*leaf.keys, field.name) if pa.types.is_struct(kind) and not in_map else leaf.keys
            yield from below(Leaf(leaf.column, keys, field.type), in_map or pa.types.is_map(kind))

    return [leaf for place, field in enumerate(schema) for leaf in below(Leaf(place, (field.name,), field.type), False)]


def leaves_on(schema: pa.Schema, wanted: fields.WantedKeys) -> list[int]:
    """The leaves under the wanted keys. A struct with none of those is read whole, since its being there matters."""
    ways = [
        (top, *takewhile(lambda key: fields.is_among(key, wanted.inner), inner))
        if fields.is_among(top, wanted.top)
        else ()
        for _, (top, *inner), _ in leaves_of(schema)
    ]
    passed = {way[:end] for way in ways for end in range(len(way))}
    return [leaf for leaf, way in enumerate(ways) if way and way not in passed]


@contextlib.contextmanager
def damage_refused(format: str) -> Iterator[None]:
    """Turns whatever Arrow objects to into a refusal."""
    try:
        yield
    except (pa.ArrowException, OSError, UnicodeError) as error:
        if isinstance(error, MemoryError) or (isinstance(error, OSError) and type(error) is not OSError):
            raise  # not Arrow's verdict on the bytes, but trouble in fetching or holding them
        cause = str(error).partition("\n")[0].partition(". ")[0][:100]
        raise Unreadable(f"it is not whole {format} ({cause}); download or write it again") from None


def decoded(
    piece: OpenPiece, request: ReadRequest, batches: Iterable[pa.RecordBatch], row: int = 1
) -> Iterator[pa.RecordBatch]:
    """Yields the batches from a row on, decoded a little at a time: a few stored bytes may stand for gigabytes."""
    for batch in batches:
        for part in parts_of(batch, BATCH_BYTES, row):
            request.row, row = row, row + len(part)
            yield part if request.keeps_encodings else plain(part)
            piece.check_wanted()


def parts_of(batch: pa.RecordBatch, size: int, row: int) -> Iterator[pa.RecordBatch]:
    """Cuts a batch into slices that take about `size` bytes once they are decoded."""
    stored, is_encoded = batch.get_total_buffer_size(), any(map(arrays.is_encoded, batch.schema.types))
    if stored <= 4 * size and len(batch) <= ROWS_SIZED_AT_ONCE and not is_encoded:
        yield batch
        return
    for offset in range(0, len(batch), ROWS_SIZED_AT_ONCE):
        rows = batch.slice(offset, ROWS_SIZED_AT_ONCE)
        sizes = sum(map(arrays.sizes, rows.columns), np.ones(len(rows)))
        if sizes.max() > config.LONGEST_ITEM + 8 * stored:
            problem = f"repeats its values to over {config.LONGEST_ITEM // config.MIB} MiB"
            raise Unreadable(f"row {row + offset + sizes.argmax()} {problem}; split it, or leave the file out")
        yield from (rows[start:end] for start, end in arrays.spans_of(sizes, size))


def plain(batch: pa.RecordBatch) -> pa.RecordBatch:
    """Expands a batch's dictionaries, runs and views."""
    return pa.RecordBatch.from_arrays(list(map(arrays.decoded, batch.columns)), batch.schema.names)
