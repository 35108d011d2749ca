"""Reads web crawls, WARC and WET, as a record for each page, with its `text`, `url` and `date`.

Any real crawl holds pages that were broken when they were fetched. Such a page is left out and tallied, and only
damage to the archive itself refuses the file.
"""

from __future__ import annotations

import pickle
from collections.abc import Iterator
from typing import NamedTuple

import pyarrow as pa
from fastwarc.warc import ArchiveIterator, WarcRecord, WarcRecordType

from cluster import arrow, config
from cluster.errors import Unreadable
from cluster.inputs import report, sandbox, strings
from cluster.inputs.encodings import is_utf8
from cluster.inputs.extractors.limits import OverLimit
from cluster.inputs.open_piece import BLOCK, OpenPiece
from cluster.inputs.readers.request import ReadRequest
from cluster.text import first_bad_byte

_DAMAGED = "it is cut off or damaged, or is not WARC; download it again"
_MOST_PAGES = 4096  # in a batch


class CrawledPage(NamedTuple):
    content: bytes
    url: bytes
    date: bytes
    is_response: bool  # the content is an HTTP response, rather than the text


Unfinished = dict[tuple[str | None, int], CrawledPage]  # by the record's id, and its next segment's number


def read(piece: OpenPiece, request: ReadRequest) -> Iterator[pa.RecordBatch]:
    if not (columns := request.columns(["text", "url", "date"])):
        return
    for pages in _pages(piece):
        extracted, rows = iter(_extracted(piece, [page.content for page in pages if page.is_response])), []
        for page in pages:
            text = next(extracted) if page.is_response else _transcoded(page.content, piece.named_as.encoding)
            if isinstance(text, str):
                piece.tallies[text] += 1
            elif text.isascii() or first_bad_byte(text) < 0:
                rows.append((text, page.url, page.date))
            elif piece.reading.lenient:
                rows.append((strings.with_holes(text, piece.tallies), page.url, page.date))
            else:
                piece.tallies[report.UNDECODABLE_PAGES] += 1
        if rows:
            yield pa.record_batch({columns[place]: arrow.from_list([row[place] for row in rows]) for place in columns})


def _pages(piece: OpenPiece) -> Iterator[list[CrawledPage]]:
    """Yields the records that may be pages, about a block at a time."""
    stream, unfinished, pages, size = _ChunkReader(piece.chunks()), Unfinished(), [], 0
    try:
        for record in ArchiveIterator(stream, parse_http=False, stream_detect=False):  # type: ignore[arg-type]
            if page := _page(piece, record, unfinished):
                pages.append(page)
                size += len(page.content)
            if size >= BLOCK or len(pages) >= _MOST_PAGES:
                yield pages
                pages, size = [], 0
    except OSError:
        raise stream.error or Unreadable(_DAMAGED) from None
    if stream.last not in b"\r\n":  # fastwarc ignores a record that breaks off in its first line
        raise Unreadable(_DAMAGED)
    piece.tallies[report.BAD_PAGES] += len(unfinished)  # the rest of these is in another file
    yield pages


def _page(piece: OpenPiece, record: WarcRecord, unfinished: Unfinished) -> CrawledPage | None:
    headers, kind, length = record.headers, record.record_type, record.content_length
    content_type = headers.get("Content-Type") or "text/plain"
    is_text = kind == WarcRecordType.conversion and content_type.startswith("text/plain")
    is_html = kind in (WarcRecordType.conversion, WarcRecordType.resource) and "html" in content_type
    is_response = kind == WarcRecordType.response and record.is_http
    origin, begun, held = None, None, 0
    if segment := int(headers.get("WARC-Segment-Number") or 0):
        origin = headers.get("WARC-Segment-Origin-ID") or headers.get("WARC-Record-ID")
        # Each counts for a block at least, which keeps them few.
        held = sum(max(len(page.content), BLOCK) for page in unfinished.values())
        begun = unfinished.pop((origin, segment), None)
    may_be_page = (is_text or is_html or is_response or begun) and held + length <= config.LONGEST_ITEM
    content = record.reader.read() if may_be_page else b""
    # fastwarc takes the end of the file for the end of a record.
    if len(content) + record.consume() < length or "Content-Length" not in headers:
        raise Unreadable(_DAMAGED)
    if not may_be_page:
        piece.tallies[report.BAD_PAGES if is_text or is_html or begun else report.NOT_PAGES] += 1
        return None
    if is_html:
        content = b"HTTP/1.1 200 OK\r\nContent-Type: %s\r\n\r\n%s" % (content_type.encode(), content)
    url = (headers.get("WARC-Target-URI") or "").removeprefix("<").removesuffix(">")  # wget writes <url>
    page = CrawledPage(content, url.encode(), (headers.get("WARC-Date") or "").encode(), not is_text)
    if begun:
        page = begun._replace(content=begun.content + content)
    if segment and "WARC-Segment-Total-Length" not in headers:  # which the last has
        unfinished[origin, segment + 1] = page
        return None
    return page


def _extracted(piece: OpenPiece, responses: list[bytes]) -> list[bytes | str]:
    """Returns for each response its text, or the name of the tally that it goes to instead."""
    if not responses:
        return []
    data = pickle.dumps(responses)
    size = min(len(data), piece.source.size)
    try:
        return list(sandbox.extract(piece, "responses", [data], size, encoding=piece.named_as.encoding))
    except OverLimit:
        if len(responses) == 1:
            return [report.BAD_PAGES]
        return [text for response in responses for text in _extracted(piece, [response])]


def _transcoded(text: bytes, encoding: str | None) -> bytes:
    return text if not encoding or is_utf8(encoding) else b"".join(strings.transcoded(iter([text]), encoding))


class _ChunkReader:
    """Chunks as a file for fastwarc, whose own decompression would take a cut-off file for a whole one."""

    def __init__(self, chunks: Iterator[bytes]) -> None:
        self._chunks, self._left, self._place = filter(None, chunks), memoryview(b""), 0
        self.last = b""  # byte that was read
        self.error: BaseException | None = None  # fastwarc passes on an OSError in its place

    def read(self, size: int) -> bytes:
        try:
            self._left = self._left or memoryview(next(self._chunks, b""))
        except BaseException as error:
            self.error = error
            raise OSError from None
        data, self._left = bytes(self._left[:size]), self._left[size:]
        self._place += len(data)
        self.last = data[-1:] or self.last
        return data

    def tell(self) -> int:
        return self._place
