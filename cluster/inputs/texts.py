"""From a task's pieces to a sink that counts them."""

from __future__ import annotations

import codecs
from collections.abc import Iterator

from cluster.config import MIB
from cluster.errors import Unreadable
from cluster.inputs import report, strings
from cluster.inputs.blocks import REACH, blocks
from cluster.inputs.content import EVERYTHING, SNIFFED, Content, content_of
from cluster.inputs.formats import ARCHIVE_ENDINGS, is_utf8, kind_of
from cluster.inputs.visit import BLOCK, Visit, visit_piece
from cluster.model import Piece, Source, TaskContext
from cluster.options import Reading
from cluster.text import first_bad_byte
from cluster.text.sink import TextSink

SMALL_FILE = 1 * MIB
MOST_PACKED = 512  # files, so that progress is heard of however tiny they are


def read_texts(context: TaskContext, reading: Reading, sink: TextSink) -> None:
    """Feeds all of the task's pieces to the sink, in no promised order."""
    pack = _Pack(context, reading, sink)
    for piece in context.pieces:
        if not pack.take(piece):
            for _ in visit_piece(context, piece, reading, lambda visit: _feed(visit, sink)):
                pass
    pack.flush()


class _Pack:
    """Small files of plain UTF-8, which go to the sink many at a time. This loop sets the speed on a source tree."""

    def __init__(self, context: TaskContext, reading: Reading, sink: TextSink) -> None:
        self._context, self._reading, self._sink = context, reading, sink
        self._largest = SMALL_FILE if is_utf8(reading.encoding) else -1
        self._sources: list[Source] = []
        self._texts: list[bytes] = []
        self._size = 0

    def take(self, piece: Piece) -> bool:
        """False if there is anything unusual about the piece."""
        source, start, size = piece
        if start or size != source.size or size > self._largest:
            return False
        file_format, compression, ending = kind_of(source.path, self._reading)
        if file_format != "text" or compression or ending in ARCHIVE_ENDINGS:
            return False
        try:
            file = self._context.open(source)
            try:
                data = file.read_at(0, size)
            finally:
                file.close()
        except Unreadable as error:
            self._context.refuse(source, str(error), partly_used=False)
            self._context.progress(size)
            return True
        if data.find(0, 0, SNIFFED) >= 0:
            return False
        if not data.isascii():
            data = data.removeprefix(codecs.BOM_UTF8)
            if first_bad_byte(data) >= 0:
                return False
        self._sources.append(source)
        self._texts.append(data)
        self._size += size
        if self._size >= BLOCK or len(self._texts) >= MOST_PACKED:
            self.flush()
        return True

    def flush(self) -> None:
        if not self._texts:
            return
        try:
            self._add(self._sources, self._texts)
        except Unreadable:
            # Find the file that the sink objects to. Counting the others twice does no harm: the task runs again.
            if False not in list(map(self._add_alone, self._sources, self._texts)):
                raise
        self._context.tally(report.FILES, len(self._texts))
        self._context.tally(report.BYTES, self._size)
        for name in _fieldless(self._reading):
            self._context.tally(name, len(self._texts))
        self._context.progress(self._size)
        self._sources, self._texts, self._size = [], [], 0

    def _add(self, sources: list[Source], texts: list[bytes]) -> None:
        groups = None
        if self._reading.by is not None:
            groups = strings.from_list([_group_of(source, self._reading).encode() for source in sources])
        self._sink.add_texts(*strings.buffers_of(strings.from_list(texts)), groups)

    def _add_alone(self, source: Source, text: bytes) -> bool:
        try:
            self._add([source], [text])
        except Unreadable as error:
            self._context.refuse(source, str(error), partly_used=True)
            return False
        return True


def _group_of(source: Source, reading: Reading) -> str:
    return source.name if reading.by == "file" else ""


def _fieldless(reading: Reading) -> Iterator[str]:
    """The tallies that a file of plain text adds to, in a job that names fields."""
    if reading.by not in (None, "file"):
        yield report.NO_GROUP
    if reading.field != Reading.field and reading.format is None:
        yield report.PLAIN_FILES


def _feed(visit: Visit, sink: TextSink) -> Iterator[None]:
    """Yields before each use of the sink."""
    if visit.kind.format == "text":
        with content_of(visit) as content:
            yield from _feed_long_text(content, sink)
        return

    from cluster.inputs.records import reader_of

    for texts, groups in reader_of(visit).texts(visit):
        if len(texts):
            if visit.reading.by == "file":
                groups = strings.from_list([visit.source.name.encode()] * len(texts))
            yield
            sink.add_texts(*strings.buffers_of(texts), groups)


def _feed_long_text(content: Content, sink: TextSink) -> Iterator[None]:
    visit = content.visit
    group = None if visit.reading.by is None else _group_of(visit.source, visit.reading)
    if visit.first:
        visit.tallies.update(_fieldless(visit.reading))
    end = None
    try:
        for data, offset in blocks(content, sink.next_cut, content.share()):
            checked, end = content.checked(data, offset), offset + len(data)
            yield
            sink.add_part(checked, group)
        if end is not None and not sink.look_ahead(b""):
            for data, offset in blocks(content, sink.next_cut, EVERYTHING[end:], REACH):
                if sink.look_ahead(content.checked(data, offset, tally=False)):
                    break
    finally:
        if end is not None:
            sink.end_text()
