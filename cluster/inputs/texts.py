"""Reads a task's pieces for a count, and passes their texts to the sink that counts them."""

from __future__ import annotations

import codecs
from collections.abc import Callable, Generator, Iterator, Sequence
from contextlib import closing
from itertools import starmap, takewhile

import numpy as np

from cluster import arrow
from cluster.config import MIB
from cluster.errors import Unreadable
from cluster.inputs import report
from cluster.inputs.blocks import REACH, blocks
from cluster.inputs.content import EVERYTHING, Content
from cluster.inputs.detection import is_plain
from cluster.inputs.encodings import is_utf8
from cluster.inputs.formats import LINES, TEXT, type_of
from cluster.inputs.open_piece import BLOCK, HEAD, OpenPiece
from cluster.inputs.pieces import read_piece, texts_in_fields
from cluster.inputs.records.folders import file_group
from cluster.model import Piece, TaskContext
from cluster.options import Reading, Rule
from cluster.text import first_bad_byte
from cluster.text.sink import Documents, DocumentSink, RunawayPattern, TextSink

SMALL_FILE = 1 * MIB
MOST_PACKED = 512  # files, so that progress is heard of however tiny they are

_Announce = Callable[[Documents], None] | None


def read_documents(
    context: TaskContext,
    reading: Reading,
    sink: DocumentSink,
    *,
    keep_empty: bool = False,
    until: Callable[[], bool] = lambda: False,
) -> None:
    """Feeds the task's pieces to the sink in input order, and tells it each text's document."""
    read_texts(context, reading, sink, sink.name_documents, keep_empty, until)


def reader_for(rule: Rule) -> Callable[[TaskContext, Reading, DocumentSink], None]:
    return read_documents if rule.documents else read_texts


def read_texts(
    context: TaskContext,
    reading: Reading,
    sink: TextSink,
    announce: _Announce = None,
    keep_empty: bool = False,
    until: Callable[[], bool] = lambda: False,
) -> None:
    """Feeds the task's pieces to the sink, in no promised order unless it is to `announce` their documents.

    With `keep_empty`, a record that has no text gives an empty one. Once `until` says so, the rest is left unread.
    """

    def feed(piece: OpenPiece) -> Iterator[None]:
        with closing(_feed(sink, announce, keep_empty, piece)) as steps:
            for _ in steps:
                if until():
                    piece.tallies[report.BYTES] -= piece.unread
                    return
                yield

    small_files = _SmallFiles(context, reading, sink, announce)
    for piece in takewhile(lambda _: not until(), context.pieces):
        if not small_files.take(piece):
            if announce:
                small_files.flush()
            for _ in read_piece(context, piece, reading, feed):
                pass
    small_files.flush()


class _SmallFiles:
    """Small files of plain UTF-8, which go to the sink many at a time. This loop sets the speed on a source tree."""

    def __init__(self, context: TaskContext, reading: Reading, sink: TextSink, announce: _Announce) -> None:
        self._context, self._reading, self._sink, self._announce = context, reading, sink, announce
        self._largest = -1 if reading.names_fields() or reading.groups is not None else SMALL_FILE
        self._waiting: list[tuple[Piece, bytes]] = []
        self._size, self._format = 0, TEXT

    def take(self, piece: Piece) -> bool:
        """Deals with the piece, or returns False if there is anything unusual about it."""
        source, start, size = piece
        if start or size != source.size or size > self._largest:
            return False
        named_as = type_of(source, self._reading)
        is_lines = named_as.format is LINES and size <= HEAD  # each line may get a copy of a long name for its group
        if not (named_as.format is TEXT or is_lines) or named_as.compression or not is_utf8(named_as.encoding):
            return False
        try:
            with closing(self._context.open(source)) as file:
                data = file.read_at(0, size)
        except Unreadable as error:
            self._context.refuse(source, str(error), partly_used=False)
            self._context.progress(size)
            return True
        if not data.isascii():
            data = data.removeprefix(codecs.BOM_UTF8)
            if first_bad_byte(data) >= 0:
                return False
        if not is_plain(named_as, data):
            return False
        if named_as.format is not self._format:
            self.flush()
            self._format = named_as.format
        self._waiting.append((piece, data))
        self._size += size
        # The lines of several files go to the sink as those of one.
        is_full = self._size >= BLOCK or len(self._waiting) >= MOST_PACKED
        if is_full or (is_lines and (self._announce or self._reading.by)):
            self.flush()
        return True

    def flush(self) -> None:
        if not self._waiting:
            return
        try:
            self._add(*zip(*self._waiting, strict=True))
        except Unreadable:
            # Find the file that the sink objects to. Counting the others twice does no harm: the task runs again.
            if False not in list(starmap(self._add_alone, self._waiting)):
                raise
        self._context.tally(report.FILES, len(self._waiting))
        self._context.tally(report.BYTES, self._size)
        self._context.tally(report.FORMAT + self._format.name, len(self._waiting))
        self._context.progress(self._size)
        self._waiting, self._size = [], 0

    def _add(self, pieces: Sequence[Piece], files: Sequence[bytes]) -> None:
        if self._format is LINES:
            from cluster.inputs.readers.lines import lines_in  # slow to import, for all that reads records

            records = len(texts := lines_in(b"\n".join(files)))
        else:
            texts, records = arrow.from_list(files), None
        if self._announce:
            self._announce(Documents(pieces, np.arange(len(texts)), records))
        groups = None
        if self._reading.by:
            names = [str(file_group(piece.source.name, self._reading)).encode() for piece in pieces]
            groups = arrow.from_list(names * (records or 1))
        try:
            if len(texts):
                self._sink.add_texts(*arrow.buffers_of(texts), groups)
        except RunawayPattern as error:
            text = arrow.to_list(texts)[error.text]
            piece, file = next(each for each in zip(pieces, files, strict=True) if text in each[1])
            line = len(file[: file.index(text) + error.offset + 1].splitlines())
            raise error.at(piece.source.name, f"line {line}") from None

    def _add_alone(self, piece: Piece, file: bytes) -> bool:
        try:
            self._add([piece], [file])
        except Unreadable as error:
            self._context.refuse(piece.source, str(error), partly_used=True)
            return False
        return True


def _feed(sink: TextSink, announce: _Announce, keep_empty: bool, piece: OpenPiece) -> Generator[None]:
    """Passes a piece's texts to the sink, and yields before each use of it, as `read_piece` needs."""
    pieces = [Piece(piece.source, piece.start, piece.end)]
    if not piece.format.has_fields:
        if (wanted := piece.reading.groups) is not None and file_group(piece.source.name, piece.reading) not in wanted:
            return
        yield from _feed_long_text(Content(piece), sink, announce, Documents(pieces, np.zeros(1, np.int64), None))
        return
    records = 0
    for texts, groups, rows, size, _ in texts_in_fields(piece, keep_empty=keep_empty):
        first, records = records, records + size
        if announce or len(texts):
            yield
        if announce:
            announce(Documents(pieces, first + rows, records))
        try:
            if len(texts):
                sink.add_texts(*arrow.buffers_of(texts), groups)
        except RunawayPattern as error:
            raise error.at(piece.source.name, None) from None


def _feed_long_text(content: Content, sink: TextSink, announce: _Announce, documents: Documents) -> Iterator[None]:
    piece = content.piece
    group = file_group(piece.source.name, piece.reading)
    end = None
    try:
        for data, offset in blocks(content, sink.next_cut, content.extent()):
            checked = content.checked(data, offset)
            yield
            if announce and end is None:
                announce(documents)
            end = offset + len(data)
            sink.add_part(checked, group)
        if announce and end is None:  # an empty file is a document too
            yield
            announce(documents)
            sink.add_part(b"", group)
            if piece.first:  # it may be no more than a byte order mark, but the text starts here
                end = 0
            else:
                sink.end_text()
        if end is not None and not sink.look_ahead(b""):
            for data, offset in blocks(content, sink.next_cut, EVERYTHING[end:], REACH):
                if sink.look_ahead(content.checked(data, offset, tally=False)):
                    break
    except RunawayPattern as error:
        raise error.at(piece.source.name, content.place(offset + error.offset)) from None
    finally:
        if end is not None:
            sink.end_text()
