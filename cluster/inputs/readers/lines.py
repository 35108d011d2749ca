"""Reads a text as a record for each line that is not empty, with the one field "text"."""

from __future__ import annotations

from collections.abc import Iterator

import numpy as np
import pyarrow as pa

from cluster import arrow, native
from cluster.inputs.blocks import line_blocks
from cluster.inputs.content import Content
from cluster.inputs.open_piece import OpenPiece
from cluster.inputs.readers import kernels as k
from cluster.inputs.readers.request import ReadRequest
from cluster.model import Blob
from cluster.options import DEFAULT_FIELD

MOST_LINES = 65_536  # in a batch, since each may get a long name for its group


def read(piece: OpenPiece, request: ReadRequest) -> Iterator[pa.RecordBatch]:
    if not request.columns([DEFAULT_FIELD]):
        return
    content = Content(piece)
    for data, offset in line_blocks(content, content.extent()):
        lines = lines_in(content.checked(data, offset))
        for start in range(0, len(lines), MOST_LINES):
            yield pa.record_batch({DEFAULT_FIELD: lines.slice(start, MOST_LINES)})


def lines_in(text: Blob, *, keep_empty: bool = False) -> pa.Array:
    """Returns the lines, without their ends. With `keep_empty`, each CR or LF ends one."""
    data, size = b"".join([text, b"\n", bytes(k.SLACK)]), len(text) + 1
    joined, offsets = np.empty(len(data), np.uint8), np.empty(size + 1, np.int64)
    lines = native.load(k.__name__).split_lines(data, size, keep_empty, joined, offsets)
    return arrow.from_buffers(joined, offsets[: lines + 1])
