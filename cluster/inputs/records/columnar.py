"""What the readers of Arrow's types share: the leaves of a schema, and the decoding of batches."""

from __future__ import annotations

import contextlib
from collections.abc import Iterator
from itertools import takewhile
from typing import NamedTuple

import numpy as np
import pyarrow as pa

from cluster import config
from cluster.errors import Unreadable
from cluster.inputs.open_piece import BLOCK, OpenPiece
from cluster.inputs.readers.interface import ReadRequest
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


def decoded(piece: OpenPiece, request: ReadRequest, batch: pa.RecordBatch, first_row: int) -> Iterator[pa.RecordBatch]:
    """Yields a batch decoded, a little at a time: a few stored bytes may stand for gigabytes."""
    stored, is_encoded = batch.get_total_buffer_size(), any(map(arrays.is_encoded, batch.schema.types))
    if stored <= 4 * BATCH_BYTES and len(batch) <= ROWS_SIZED_AT_ONCE and not is_encoded:
        request.row = first_row
        yield batch
        return
    for offset in range(0, len(batch), ROWS_SIZED_AT_ONCE):
        rows, row = batch.slice(offset, ROWS_SIZED_AT_ONCE), first_row + offset
        sizes = sum(map(arrays.sizes, rows.columns), np.ones(len(rows)))
        if sizes.max() > config.LONGEST_ITEM + 8 * stored:
            problem = f"repeats its values to over {config.LONGEST_ITEM // config.MIB} MiB"
            raise Unreadable(f"row {row + sizes.argmax()} {problem}; split it, or leave the file out")
        for start, end in arrays.spans_of(sizes, BATCH_BYTES):
            request.row = row + start
            columns = rows[start:end].columns
            columns = columns if request.keeps_encodings else list(map(arrays.decoded, columns))
            yield pa.RecordBatch.from_arrays(columns, rows.schema.names)
            piece.check_wanted()
