"""A file's text as UTF-8, whatever its compression and encoding. Offsets count from the start of that text."""

from __future__ import annotations

import codecs
import contextlib
import itertools
from collections.abc import Iterator

from cluster.config import KIB, MIB
from cluster.errors import Unreadable
from cluster.inputs import formats, report, strings
from cluster.inputs.compression import unpacked
from cluster.inputs.visit import BLOCK, HEAD, Binary, Visit
from cluster.model import Blob
from cluster.text import first_bad_byte

SNIFFED = 8 * KIB
# Lines are counted only once something is wrong, by reading the text again. Further in than this, an offset must do.
FURTHEST_LINE = 256 * MIB
EVERYTHING = range(2**62)

_ARCHIVE = "it is an archive, which may hold text; unpack it, or leave it out with --exclude"
_NAME_ENCODING = "name its encoding with --encoding (such as cp1252), or skip bad bytes with --lenient"


class Flaw(Exception):
    """Something is wrong at an offset of the text. `problem` ends with the way out."""

    def __init__(self, offset: int, problem: str) -> None:
        self.offset = offset
        self.problem = problem


class Content:
    def __init__(self, visit: Visit) -> None:
        self.visit = visit
        self.encoding = visit.reading.encoding or "UTF-8"
        marked = formats.marked_encoding(visit.head)
        plain = visit.kind.compression is None and formats.is_utf8(marked or self.encoding)
        self._mark = len(codecs.BOM_UTF8) if marked else 0
        self._chunks = None if plain else self._decoded()
        self._kept, self._kept_at = b"", 0
        self.head = self.window(0, HEAD - self._mark)

    def share(self) -> range:
        """The offsets that the piece stands for. Text that can only be read from its start is all the first piece's."""
        piece = self.visit.piece
        if self._chunks is not None:
            return EVERYTHING if self.visit.first else range(0)
        return range(max(0, piece.start - self._mark), max(0, piece.end - self._mark))

    def window(self, start: int, stop: int) -> bytes:
        """Shorter than asked for only at the end of the text. `start` must never go back."""
        if self._chunks is None:
            return self.visit.read_at(start + self._mark, stop - start)
        if (missing := stop - self._kept_at - len(self._kept)) > 0:
            parts: list[Blob] = [memoryview(self._kept)[start - self._kept_at :]]
            for chunk in self._chunks:
                parts.append(chunk)
                self.visit.reach(0)
                if (missing := missing - len(chunk)) <= 0:
                    break
            self._kept, self._kept_at = b"".join(parts), start
        return self._kept[start - self._kept_at : stop - self._kept_at]

    def checked(self, data: Blob, offset: int, *, tally: bool = True) -> Blob:
        """Valid UTF-8, but for the holes that --lenient leaves. Its length stays the same."""
        if (bad := first_bad_byte(data)) < 0:
            return data
        if not self.visit.reading.lenient:
            raise Flaw(offset + bad, f"not valid {self.encoding}; {_NAME_ENCODING}")
        mended = strings.with_holes(data)
        if tally:
            self.visit.tallies[report.BAD_BYTES] += mended.count(strings.HOLE_BYTE)
        return mended

    def skip_record(self, offset: int, problem: str) -> None:
        if not self.visit.reading.lenient:
            raise Flaw(offset, f"{problem}; mend it, or skip such records with --lenient")
        self.visit.tallies[report.BAD_RECORDS] += 1

    def place(self, offset: int) -> str:
        if offset > FURTHEST_LINE:
            return f"byte {offset:,} of its text"
        again, line = Content(self.visit), 1
        for start in range(0, offset, BLOCK):
            size = min(BLOCK, offset - start)
            data = again.window(start, start + size + 1)
            line += data.count(b"\n", 0, size) + data.count(b"\r", 0, size) - data.count(b"\r\n")
        return f"line {line}"

    def _decoded(self) -> Iterator[bytes]:
        chunks, first = unpacked(self.visit), b""
        for chunk in chunks:
            if len(first := first + chunk) >= len(codecs.BOM_UTF32):
                break
        if marked := formats.marked_encoding(first):
            first, self.encoding = first.removeprefix("\ufeff".encode(marked)), marked.upper()
        chunks = itertools.chain([first], chunks)
        try:
            yield from chunks if formats.is_utf8(self.encoding) else strings.transcoded(chunks, self.encoding)
        except UnicodeError as error:
            raise Unreadable(f"it is not {self.encoding} ({error}); try --encoding utf-16-le or utf-16-be") from None


@contextlib.contextmanager
def content_of(visit: Visit) -> Iterator[Content]:
    """The text of a file that has any. A Flaw that is raised inside becomes a refusal that names the line."""
    forced = visit.reading.format is not None
    if visit.kind.ending in formats.ARCHIVE_ENDINGS and not (forced and visit.source.named):
        raise Unreadable(_ARCHIVE)
    content = Content(visit)
    if b"\0" in content.head[:SNIFFED]:
        _judge_binary(visit, content.head, forced)
    try:
        yield content
    except Flaw as flaw:
        raise Unreadable(f"{content.place(flaw.offset)}: {flaw.problem}") from None


def _judge_binary(visit: Visit, head: bytes, forced: bool) -> None:
    """Returns only if the file is to be read in spite of its NULs."""
    ending = visit.kind.ending
    if real := formats.ending_by_signature(head):
        raise Unreadable(f"it holds {formats.COMPRESSIONS.get(real, 'Parquet')} data; rename it to end in .{real}")
    if head[257:262] == b"ustar" or (head.startswith(b"PK\3\4") and not ending):
        if not (forced and visit.source.named):
            raise Unreadable(_ARCHIVE)
    elif not (visit.source.named or ending in formats.TEXT_ENDINGS or ending in formats.RECORD_FORMATS):
        raise Binary
    # Read as UTF-8, such a file would fall apart into single letters.
    for encoding, high, low in ("utf-16-le", head[1:256:2], head[:256:2]), ("utf-16-be", head[:256:2], head[1:256:2]):
        if high.count(0) > len(high) // 2 and 0 not in low and len(high) > 1:
            raise Unreadable(f"it looks like UTF-16 with no byte order mark; read it with --encoding {encoding}")
    if not forced:
        raise Unreadable(
            f"it is binary (a NUL at byte {head.index(0)}); "
            f"save it as text, or read it as it is with --as {visit.kind.format}"
        )
