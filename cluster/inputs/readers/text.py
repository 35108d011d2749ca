"""Reads a text file or a formatted file as records: one for each line, empty ones too, or one in all."""

from __future__ import annotations

from collections.abc import Iterator

import pyarrow as pa

from cluster import arrow
from cluster.config import LONGEST_ITEM, MIB
from cluster.errors import Unreadable
from cluster.inputs import strings
from cluster.inputs.blocks import line_blocks
from cluster.inputs.content import Content
from cluster.inputs.open_piece import OpenPiece
from cluster.inputs.readers.lines import lines_in
from cluster.inputs.readers.request import ReadRequest
from cluster.model import Blob

COLUMN = "text"


def read(piece: OpenPiece, request: ReadRequest) -> Iterator[pa.RecordBatch]:
    request.columns([COLUMN])
    return lines_of(piece)


def lines_of(piece: OpenPiece) -> Iterator[pa.RecordBatch]:
    """Yields the lines of a file in any format that is text."""
    content = Content(piece)
    for data, offset in line_blocks(content, content.extent()):
        text = _tidied(content.checked(data, offset)).removesuffix(b"\n")
        yield pa.record_batch({COLUMN: lines_in(text, keep_empty=True)})


def whole_record(piece: OpenPiece, request: ReadRequest) -> Iterator[pa.RecordBatch]:
    """Yields one record, with the file's name as "id". If the file was cut, its first piece reads all of it."""
    if not piece.first:
        return
    piece.start, piece.end = 0, piece.source.size
    content = Content(piece)
    if len(data := content.window(0, LONGEST_ITEM + 1)) > LONGEST_ITEM:
        way_out = "split it, or read it by lines, without whole_files"
        raise Unreadable(f"its text is over {LONGEST_ITEM // MIB} MiB, too long for one record; {way_out}")
    values = {"id": piece.source.name.encode(), COLUMN: _tidied(content.checked(data, 0))}
    batch = pa.record_batch({name: arrow.from_list([value]) for name, value in values.items()})
    request.leaves(batch.schema)
    yield batch


def _tidied(data: Blob) -> bytes:
    """Ends lines with LF, and marks the bad bytes that were skipped with U+FFFD."""
    text = bytes(data).replace(strings.HOLE_BYTE, "\ufffd".encode())
    return text.replace(b"\r\n", b"\n").replace(b"\r", b"\n") if b"\r" in text else text
