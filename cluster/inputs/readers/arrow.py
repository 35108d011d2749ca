"""Reads Arrow's file format, which Feather 2 is too, and its stream format."""

from __future__ import annotations

import struct
from collections.abc import Iterator
from io import SEEK_END
from itertools import pairwise

import pyarrow as pa

from cluster.errors import Unreadable
from cluster.inputs.open_piece import OpenPiece, Seekable
from cluster.inputs.readers.request import ReadRequest
from cluster.inputs.records import columnar

_MAGIC, _OLD_FEATHER = b"ARROW1", b"FEA1"
_END_OF_STREAM = (b"\xff\xff\xff\xff\0\0\0\0", b"\0\0\0\0")  # the second is from before Arrow 0.15
_CONTINUATION = b"\xff\xff\xff\xff"
_DICTIONARIES, _BATCHES = 2, 3  # the slots of the footer that list them
_MOST_PADDING = 64 + 8  # after a message, with the end-of-stream mark
_AS_BYTES = {pa.string(): pa.binary(), pa.large_string(): pa.large_binary(), pa.string_view(): pa.binary_view()}


def read(piece: OpenPiece, request: ReadRequest) -> Iterator[pa.RecordBatch]:
    if piece.head.startswith(_OLD_FEATHER):
        raise Unreadable("it is in version 1 of Feather; write it again as version 2, or as Parquet")
    is_file, row = piece.head.startswith(_MAGIC), 1
    open_reader = pa.ipc.open_file if is_file else pa.ipc.open_stream
    with piece.seekable() as source, columnar.damage_refused("Arrow"):
        if (wanted := request.leaves(schema := open_reader(source).schema)) is None:
            return
        leaves = columnar.leaves_of(schema)
        columns = sorted({leaves[leaf].column for leaf in wanted}) or [0]
        source.seek(0)
        reader = open_reader(source, options=pa.ipc.IpcReadOptions(use_threads=False, included_fields=columns))
        for batch, end in (_in_file if is_file else _in_stream)(reader, source):
            # Arrow trusts the offsets and lengths that it reads, and would follow damaged ones out of its buffers.
            batch.validate()
            for column in batch.columns:
                (column.view(_AS_BYTES[column.type]) if column.type in _AS_BYTES else column).validate(full=True)
            yield from columnar.decoded(piece, request, [batch], row)
            row += len(batch)
            piece.advance(end)


def _in_stream(reader: pa.RecordBatchStreamReader, source: Seekable) -> Iterator[tuple[pa.RecordBatch, int]]:
    """Yields each batch with the offset of its end."""
    end = source.tell()
    for batch in reader:
        yield batch, (end := source.tell())
    # Arrow takes a stream that stops between two batches for a whole one, and ignores what follows the first end.
    if _read(source, end, 9) not in _END_OF_STREAM:
        raise pa.ArrowInvalid("the stream is cut off, or more follows its end")


def _in_file(reader: pa.RecordBatchFileReader, source: Seekable) -> Iterator[tuple[pa.RecordBatch, int]]:
    """Yields each batch with the offset of its end, once it is sure that the footer leaves out no message."""
    end = source.seek(-len(_MAGIC) - 4, SEEK_END)
    start = end - int.from_bytes(_read(source, end, 4), "little")
    footer = _read(source, start, end - start)
    places = [*sorted(_blocks(footer, _DICTIONARIES) + (batches := _blocks(footer, _BATCHES))), (start, start)]
    if (opening := _read(source, 8, 8)).startswith(_CONTINUATION):  # some writers give the schema no length
        places.insert(0, (8, 16 + int.from_bytes(opening[4:], "little")))
    if any(not 0 <= later - earlier <= _MOST_PADDING for (_, earlier), (later, _) in pairwise(places)):
        raise pa.ArrowInvalid("the footer does not list its batches")
    return ((reader.get_batch(index), end) for index, (_, end) in enumerate(batches))


def _read(source: Seekable, offset: int, length: int) -> bytes:
    source.seek(offset)
    return bytes(source.read(length))


def _blocks(footer: bytes, slot: int) -> list[tuple[int, int]]:
    """Returns where a list's messages start and end. The footer is a flatbuffer that Arrow verifies but hides."""

    def number(kind: str, offset: int) -> int:
        return int(struct.unpack_from(f"<{kind}", footer, offset)[0])

    table = number("I", 0)
    slots = table - number("i", table)
    if 4 + 2 * slot >= number("H", slots) or not (field := number("H", slots + 4 + 2 * slot)):
        return []
    vector = table + field + number("I", table + field)
    blocks = struct.iter_unpack("<qi4xq", footer[vector + 4 :][: 24 * number("I", vector)])
    return [(offset, offset + header + body) for offset, header, body in blocks]
