"""Reads Arrow's file format, which Feather 2 is too, and its stream format."""

from __future__ import annotations

import struct
from collections.abc import Iterator
from io import SEEK_END
from itertools import pairwise

import pyarrow as pa

from cluster.errors import Unreadable
from cluster.inputs.open_piece import OpenPiece, Seekable
from cluster.inputs.readers.interface import ReadRequest
from cluster.inputs.records import columnar

_MAGIC, _OLD_FEATHER = b"ARROW1", b"FEA1"
_END_OF_STREAM = (b"\xff\xff\xff\xff\0\0\0\0", b"\0\0\0\0")  # the second is from before Arrow 0.15
_MOST_PADDING = 64 + 8  # after a message, with the end-of-stream mark
_AS_BYTES = {pa.string(): pa.binary(), pa.large_string(): pa.large_binary(), pa.string_view(): pa.binary_view()}


def read(piece: OpenPiece, request: ReadRequest) -> Iterator[pa.RecordBatch]:
    with piece.seekable() as source, columnar.damage_refused("Arrow"):
        yield from _ArrowFile(piece, source).read(request)


class _ArrowFile:
    def __init__(self, piece: OpenPiece, source: Seekable) -> None:
        if piece.head.startswith(_OLD_FEATHER):
            raise Unreadable("it is in version 1 of Feather; write it again as version 2, or as Parquet")
        self._piece, self._source = piece, source
        self._size, self._is_stream = source.seek(0, SEEK_END), not piece.head.startswith(_MAGIC)

    def read(self, request: ReadRequest) -> Iterator[pa.RecordBatch]:
        if (wanted := request.leaves(schema := self._open([]).schema)) is None:
            return
        leaves = columnar.leaves_of(schema)
        reader, row = self._open(sorted({leaves[leaf].column for leaf in wanted}) or [0]), 1
        for batch in self._in_stream(reader) if self._is_stream else self._in_file(reader):
            # Arrow trusts the offsets and lengths that it reads, and would follow damaged ones out of its buffers.
            batch.validate()
            for column in batch.columns:
                (column.view(_AS_BYTES[column.type]) if column.type in _AS_BYTES else column).validate(full=True)
            yield from columnar.decoded(self._piece, request, batch, row)
            row += len(batch)

    def _open(self, included: list[int]) -> pa.RecordBatchStreamReader | pa.RecordBatchFileReader:
        self._source.seek(0)
        options = pa.ipc.IpcReadOptions(use_threads=False, included_fields=included)
        return (pa.ipc.open_stream if self._is_stream else pa.ipc.open_file)(self._source, options=options)

    def _in_stream(self, reader: pa.RecordBatchStreamReader) -> Iterator[pa.RecordBatch]:
        end = self._source.tell()
        for batch in reader:
            end = self._source.tell()
            yield batch
            self._piece.advance(end)
        # Arrow takes a stream that stops between two batches for a whole one, and ignores what follows the first end.
        if self._size - end > 8 or self._read(end, 8) not in _END_OF_STREAM:
            raise pa.ArrowInvalid("the stream is cut off, or more follows its end")

    def _in_file(self, reader: pa.RecordBatchFileReader) -> Iterator[pa.RecordBatch]:
        for index, (_, end) in enumerate(self._places_of_batches()):
            yield reader.get_batch(index)
            self._piece.advance(end)

    def _places_of_batches(self) -> list[tuple[int, int]]:
        """Where the footer says that each starts and ends. With the dictionaries, they must leave out no message."""
        end = self._size - len(_MAGIC) - 4
        start = end - int.from_bytes(self._read(end, 4), "little")
        footer = self._read(start, end - start)
        dictionaries, batches = _blocks(footer, 2), _blocks(footer, 3)
        places = [*sorted(dictionaries + batches), (start, start)]
        if (opening := self._read(8, 8)).startswith(_END_OF_STREAM[0][:4]):  # some writers give the schema no length
            places.insert(0, (8, 16 + int.from_bytes(opening[4:], "little")))
        if any(not 0 <= later - earlier <= _MOST_PADDING for (_, earlier), (later, _) in pairwise(places)):
            raise pa.ArrowInvalid("the footer does not list its batches")
        return batches

    def _read(self, offset: int, length: int) -> bytes:
        self._source.seek(offset)
        return bytes(self._source.read(length))


def _blocks(footer: bytes, slot: int) -> list[tuple[int, int]]:
    """A list of messages from the footer, a flatbuffer that Arrow has verified but does not show."""

    def number(kind: str, offset: int) -> int:
        return int(struct.unpack_from(f"<{kind}", footer, offset)[0])

    table = number("I", 0)
    slots = table - number("i", table)
    if 4 + 2 * slot >= number("H", slots) or not (field := number("H", slots + 4 + 2 * slot)):
        return []
    vector = table + field + number("I", table + field)
    blocks = struct.iter_unpack("<qi4xq", footer[vector + 4 :][: 24 * number("I", vector)])
    return [(offset, offset + header + body) for offset, header, body in blocks]
