"""Reads a task's pieces as batches of whole documents, which have the same ids in every read."""

from __future__ import annotations

import hashlib
import pickle
from collections.abc import Callable, Iterator
from itertools import pairwise
from typing import NamedTuple, cast

import numpy as np
import pyarrow as pa

from cluster import arrow, config
from cluster.analysis.cleaning.exchange import TASK_SHIFT, Topic, ids_in
from cluster.errors import Unreadable
from cluster.inputs.content import Content
from cluster.inputs.crashes import crash_refused
from cluster.inputs.open_piece import BLOCK, OpenPiece
from cluster.inputs.pieces import read_piece
from cluster.inputs.records.arrays import gathered, repeated
from cluster.inputs.records.folders import file_group
from cluster.inputs.records.selector import Selector, TextBatch
from cluster.model import Piece, TaskContext
from cluster.output.figures import size_text
from cluster.tasks.reading import Untallied


class DocumentBatch(NamedTuple):
    """Some documents in input order. Each has one text or more."""

    ids: np.ndarray
    texts: pa.Array
    edges: np.ndarray  # document i has the texts from edges[i] to edges[i + 1]

    @classmethod
    def of(cls, batch: TextBatch, first_id: int) -> DocumentBatch:
        edges = np.flatnonzero(np.diff(batch.rows, prepend=-1, append=batch.records))
        return cls(first_id + batch.rows[edges[:-1]], batch.texts, edges)

    @property
    def sizes(self) -> np.ndarray:
        """The bytes of each document's texts."""
        return np.diff(arrow.offsets_of(self.texts)[self.edges])

    @property
    def owners(self) -> np.ndarray:
        """For each text, its document's place in the batch."""
        return np.repeat(np.arange(len(self.ids)), np.diff(self.edges))

    def where(self, wanted: np.ndarray) -> DocumentBatch:
        if wanted.all():
            return self
        texts = gathered(self.texts, np.flatnonzero(wanted[self.owners]))
        return DocumentBatch(self.ids[wanted], texts, np.append(0, np.diff(self.edges)[wanted].cumsum()))

    def digests(self) -> np.ndarray:
        """Returns two numbers for each document, which are half the SHA-256 of its text, or of its texts' digests."""
        data, offsets = arrow.buffers_of(self.texts)
        digests = [hashlib.sha256(data[start:end]).digest() for start, end in pairwise(offsets.tolist())]
        if len(digests) > len(self.ids):
            each = (digests[start:end] for start, end in pairwise(self.edges.tolist()))
            digests = [hashlib.sha256(b"".join(some)).digest() if some[1:] else some[0] for some in each]
        return np.frombuffer(b"".join(digests), np.int64).reshape(-1, 4)[:, :2]


def batches_in(piece: OpenPiece, memory: int) -> Iterator[TextBatch]:
    """Yields the texts of all the piece's records but the malformed. A file without records is its first piece's."""
    if piece.format.has_fields:
        with crash_refused(piece):
            yield from Selector(piece, keep_empty=True, keep_unwanted=True).batches()
    elif piece.first:
        group = file_group(piece.source.name, piece.reading)
        names = None if group is None else repeated(group, 1)
        yield TextBatch(whole_text(piece, memory), names, np.zeros(1, np.int64), 1, np.zeros(1, bool))


def whole_text(piece: OpenPiece, memory: int) -> pa.Array:
    """Returns all of a file's text as one string."""
    piece.start, piece.end = 0, piece.source.size
    text, most = bytearray(), max(memory // 3, config.LONGEST_ITEM)  # the hashes of its words take the rest
    content = Content(piece)
    while block := content.window(len(text), len(text) + BLOCK):
        text += block
        if len(text) > most:
            raise Unreadable(
                f"it is one document of over {size_text(most)}; raise \0--memory\0 to three times its size, or if "
                f"each line is a document, give {piece.advice('--as', 'lines')}"
            )
    return arrow.from_buffers(content.checked(memoryview(text), 0), np.array([0, len(text)]))


def read_first(context: TaskContext, visit: Callable[[TextBatch, int], None]) -> None:
    """Passes each batch to `visit` with the id of its first record, and emits the ids of each piece."""
    pieces, first = {}, context.index << TASK_SHIFT
    for piece in context.pieces:
        if (end := _read(context, piece, first, visit)) is not None:
            pieces[piece.source.path], first = range(first, end), end
    context.emit(Topic.PIECES.of(context.index), pickle.dumps(pieces))


def read_again(context: TaskContext, wanted: np.ndarray, visit: Callable[[DocumentBatch], None]) -> None:
    """Passes the documents with these sorted ids to `visit`. A piece that has none of them is not read."""

    def choose(batch: TextBatch, first: int) -> None:
        if len(some := within(wanted, range(first, first + batch.records))):
            documents = DocumentBatch.of(batch, first)
            visit(documents.where(np.isin(documents.ids, some)))

    pieces = ids_in(context, context.index)
    for piece in context.pieces:
        if len(within(wanted, ids := pieces.get(piece.source.path, range(0)))):
            _read(cast(TaskContext, Untallied(context)), piece, ids.start, choose)


def within(ids: np.ndarray, span: range) -> np.ndarray:
    """Returns those of some sorted ids that lie in a range."""
    return ids[ids.searchsorted(span.start) : ids.searchsorted(span.stop)]


def _read(context: TaskContext, piece: Piece, first: int, visit: Callable[[TextBatch, int], None]) -> int | None:
    """Returns the id after the piece's last, or None if the file is refused or passed over."""
    end = None

    def read(opened: OpenPiece) -> Iterator[None]:
        nonlocal first, end
        for batch in batches_in(opened, context.settings.sizing.memory):
            yield
            visit(batch, first)
            first += batch.records
        end = first

    list(read_piece(context, piece, context.settings.reading, read))
    return end
