"""Reads a text as a record for each line that is not empty, with the one field "text"."""

from __future__ import annotations

from collections.abc import Iterator, Sequence

import numpy as np
import pyarrow as pa

from cluster import arrow
from cluster.inputs.blocks import line_blocks
from cluster.inputs.content import content_of
from cluster.inputs.open_piece import OpenPiece
from cluster.inputs.records import flat
from cluster.inputs.records.columns import Records, TextBatch
from cluster.options import DEFAULT_FIELD

MOST_LINES = 65_536  # in a batch, since each may get a long name for its group


def texts(piece: OpenPiece) -> Iterator[TextBatch]:
    return flat.texts(piece, [LineTable(piece)])


def records(piece: OpenPiece, wanted: Sequence[str] | None) -> Iterator[Records]:
    return flat.records(piece, [LineTable(piece)], wanted)


class LineTable(flat.FlatTable):
    """A text as a table of one column."""

    def __init__(self, piece: OpenPiece) -> None:
        super().__init__([DEFAULT_FIELD])
        self._piece = piece

    def batches(self, names: Sequence[str]) -> Iterator[pa.RecordBatch]:
        with content_of(self._piece) as content:
            for data, offset in line_blocks(content, content.extent()):
                lines = _lines_in(bytes(content.checked(data, offset)))
                for start in range(0, len(lines), MOST_LINES):
                    yield pa.RecordBatch.from_arrays([lines.slice(start, MOST_LINES)], self.names)


def _lines_in(text: bytes) -> pa.Array:
    text = text.replace(b"\r", b"\n")
    ends = np.append(np.flatnonzero(np.frombuffer(text, np.uint8) == ord("\n")), len(text))
    offsets = np.append(0, ends - np.arange(len(ends)))
    return arrow.from_buffers(text.replace(b"\n", b""), offsets[np.append(True, offsets[1:] > offsets[:-1])])
