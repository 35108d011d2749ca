"""A file's text as UTF-8, whatever its compression and encoding. Offsets count from the start of that text."""

from __future__ import annotations

import codecs
import itertools
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass

from cluster.config import KIB, MIB
from cluster.errors import Unreadable
from cluster.inputs import report, strings
from cluster.inputs.crashes import crash_refused
from cluster.inputs.division import divide
from cluster.inputs.encodings import is_utf8, marked_encoding
from cluster.inputs.open_piece import BLOCK, HEAD, OpenPiece
from cluster.model import Blob
from cluster.text import first_bad_byte
from cluster.text.sink import CUT_CONTEXT

# Lines are counted only once something is wrong, by reading the text again. Further in than this, an offset must do.
FURTHEST_LINE = 256 * MIB
EVERYTHING = range(2**62)
# A piece's text starts this far after its entry, since finding a cut takes the bytes before it, and no byte order mark.
_MARGIN = 2 * CUT_CONTEXT


@dataclass
class Extent:
    """A range of offsets whose `stop` is only an upper bound until the text has been read that far."""

    start: int
    stop: int


class Content:
    """A window that moves over a file's text. Of a formatted file that is the extracted text."""

    def __init__(self, piece: OpenPiece) -> None:
        self.piece = piece
        marked = marked_encoding(piece.head)
        self.encoding = marked.upper() if marked else piece.named_as.encoding or "UTF-8"
        self._mark = len("\ufeff".encode(marked)) if marked else 0
        self._chunks: Iterator[bytes] | None = None
        self._kept, self._kept_at, self._from_entry = b"", 0, False
        self._ahead: Blob = b""  # the rest of the latest chunk
        if piece.format.is_formatted:
            self._chunks = self._extracted()
        elif piece.compression or not is_utf8(self.encoding):
            self._decode(self._as_utf8(piece.chunks()), is_first=True)
        self.head = self.window(0, HEAD - self._mark)

    def extent(self) -> range | Extent:
        """The offsets that the piece stands for. Call it once, before reading the piece's text.

        A later piece of a compressed file can't know how much text is before it. So from here on, its offsets
        count from its entry (see `division`).
        """
        piece = self.piece
        if self._chunks is None:
            return range(max(0, piece.start - self._mark), max(0, piece.end - self._mark))
        if piece.is_whole:
            return EVERYTHING
        if not (division := divide(piece, piece.start, piece.end)):
            return range(0)
        extent = Extent(0 if piece.first else _MARGIN, EVERYTHING.stop)

        def chunks() -> Iterator[bytes]:
            end = self._kept_at
            for chunk in division.own:
                end += len(chunk)
                yield chunk
            extent.stop = end + _MARGIN
            yield from division.following

        self._decode(chunks(), is_first=piece.first)
        return extent

    def _decode(self, chunks: Iterator[bytes], *, is_first: bool) -> None:
        """Takes the text from these chunks. A byte order mark lies before offset 0."""
        self._chunks, self._kept, self._ahead, self._from_entry = chunks, b"", b"", not is_first
        self._kept_at = -len(codecs.BOM_UTF8) if self._mark and is_first else 0
        self.window(self._kept_at, _MARGIN)

    def window(self, start: int, stop: int) -> bytes:
        """Returns a range of the text, short only at its end. `start` must never go back."""
        if self._chunks is None:
            return self.piece.read_at(start + self._mark, stop - start)
        if (missing := stop - self._kept_at - len(self._kept)) > 0:
            parts: list[Blob] = [memoryview(self._kept)[start - self._kept_at :]]
            # Keeping no more than is asked for lets the slice below be the joined bytes themselves, with no copy.
            for chunk in itertools.chain([self._ahead], self._chunks):
                parts.append(memoryview(chunk)[:missing])
                self._ahead = memoryview(chunk)[missing:]
                self.piece.check_wanted()
                if (missing := missing - len(chunk)) <= 0:
                    break
            self._kept, self._kept_at = b"".join(parts), start
        return self._kept[start - self._kept_at : stop - self._kept_at]

    def growing(self, start: int, size: int) -> Iterator[tuple[bytes, bool]]:
        """Yields ever more text from an offset, and whether it ends there. The last holds any item that is allowed."""
        most = self.piece.longest_item + KIB
        while True:
            data = self.window(start, start + (size := min(size, most)))
            yield data, len(data) < size
            if len(data) < size or size == most:
                return
            size *= 4

    def checked(self, data: Blob, offset: int, *, tally: bool = True) -> Blob:
        """Returns the data if it is UTF-8. Bad bytes raise Unreadable, or with --lenient become holes."""
        if (bad := first_bad_byte(data)) < 0:
            return data
        if not self.piece.reading.lenient:
            # A byte order mark overrules --encoding.
            way_out = "" if self._mark else f"name its encoding, as in {self.piece.advice('--encoding', 'cp1252')}, or "
            raise self.refusal(offset + bad, f"not valid {self.encoding}; {way_out}skip bad bytes with \0--lenient\0")
        return strings.with_holes(data, self.piece.tallies if tally else Counter())

    def skip_record(self, offset: int, problem: str) -> None:
        if not self.piece.reading.lenient:
            way_out = "mend it, or skip such records with \0--lenient\0"
            if self.piece.format.is_json:  # a log or a list of values may only look like records
                way_out += f", or if it holds no records, read it with {self.piece.advice('--as', 'text')}"
            raise self.refusal(offset, f"{problem}; {way_out}")
        self.piece.tallies[report.BAD_RECORDS] += 1

    def refusal(self, offset: int, problem: str) -> Unreadable:
        """The error for a fault at an offset. The problem ends with the way out."""
        return Unreadable(f"{self.place(offset)}: {problem}")

    def place(self, offset: int) -> str:
        """Names an offset for a message, by its line if that is near enough to count."""
        if self._from_entry and (before := divide(self.piece, 0, self.piece.start)):
            offset += sum(map(len, before.own)) - self._mark
        if offset > FURTHEST_LINE:
            return f"byte {offset:,} of its text"
        again, line = Content(self.piece), 1
        for start in range(0, offset, BLOCK):
            size = min(BLOCK, offset - start)
            data = again.window(start, start + size + 1)
            line += data.count(b"\n", 0, size) + data.count(b"\r", 0, size) - data.count(b"\r\n")
        return f"line {line}"

    def _extracted(self) -> Iterator[bytes]:
        from cluster.inputs.readers import formatted

        with crash_refused(self.piece):
            yield from formatted.text(self.piece)

    def _as_utf8(self, chunks: Iterator[bytes]) -> Iterator[bytes]:
        try:
            yield from chunks if is_utf8(self.encoding) else strings.transcoded(chunks, self.encoding)
        except UnicodeError as error:
            name = codecs.lookup(self.encoding).name  # UTF-16 or UTF-32, which need a mark
            way_out = f"{self.piece.advice('--encoding', f'{name}-le')} if it is little-endian, or else {name}-be"
            raise Unreadable(f"it is not {self.encoding} ({error}); give {way_out}") from None
