"""Reads a text file or a document as records: one for each line, empty ones too, in the column "text"."""

from __future__ import annotations

from collections.abc import Iterator, Sequence

import numpy as np
import pyarrow as pa

from cluster import arrow
from cluster.inputs import strings
from cluster.inputs.blocks import line_blocks
from cluster.inputs.content import content_of
from cluster.inputs.open_piece import OpenPiece
from cluster.inputs.records import columns
from cluster.inputs.records.columns import Records

COLUMN = "text"


def records(piece: OpenPiece, wanted: Sequence[str] | None) -> Iterator[Records]:
    with content_of(piece) as content:
        for data, offset in line_blocks(content, content.extent()):
            text = bytes(content.checked(data, offset)).replace(strings.HOLE_BYTE, "\ufffd".encode())
            if b"\r" in text:
                text = text.replace(b"\r\n", b"\n").replace(b"\r", b"\n")
            ends = np.flatnonzero(np.frombuffer(text if text.endswith(b"\n") else text + b"\n", np.uint8) == ord("\n"))
            lines = arrow.from_buffers(text.replace(b"\n", b""), np.concatenate([[0], ends - np.arange(len(ends))]))
            yield columns.projected(pa.RecordBatch.from_arrays([lines], [COLUMN]), [COLUMN], wanted)
