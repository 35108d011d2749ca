"""Extracts the text of the pages among a crawl's HTTP responses."""

from __future__ import annotations

import pickle
import re
import zlib
from collections.abc import Iterator
from contextlib import suppress

from fastwarc.warc import WarcRecord

from cluster.config import KIB, LONGEST_ITEM
from cluster.inputs import report
from cluster.inputs.extractors import html
from cluster.inputs.extractors.decoding import HOLE, decoded, encoded
from cluster.inputs.extractors.limits import MOST_EXPANSION

_PAGES = ("text/html", "application/xhtml+xml", "text/plain")
_INTERIM = re.compile(rb"\A(?:HTTP/[\d.]+ 1\d\d.*?\n\r?\n)*+", re.DOTALL)  # such as 100 Continue and 103 Early Hints


def extract(data: bytes, encoding: str | None = None) -> Iterator[bytes | str]:
    """For each of a pickled list of responses, its text, or the name of the tally that it goes to instead."""
    for response in pickle.loads(data):
        try:
            yield _text_of(response, encoding)
        except OSError:  # how fastwarc says that headers, chunks or compression are not as they should be
            yield report.BAD_PAGES


def _text_of(response: bytes, encoding: str | None) -> bytes | str:
    response = _INTERIM.sub(b"", response, count=1)
    record = _parsed(response, "none")
    content_type = record.http_headers.get("Content-Type") or ""
    kind = content_type.partition(";")[0].strip().lower()
    if kind not in _PAGES or record.http_headers.status_code not in (200, 203, 206):
        return report.NOT_PAGES
    longest = min(LONGEST_ITEM, 64 * KIB + MOST_EXPANSION * len(response))
    try:
        body = _parsed(response, "all").reader.read(longest + 1)
    except OSError:
        # Some crawlers store the body decoded, and leave the headers that say otherwise.
        if not (body := record.reader.read()).lstrip(b"\xef\xbb\xbf \t\r\n").startswith(b"<"):
            body = _inflated(response, longest + 1)
    if len(body) > longest:
        return report.BAD_PAGES
    encoding = encoding or html.charset_in(content_type)
    if kind == "text/plain":
        text = encoded(decoded(body, encoding))
    else:
        text = html.visible_text(body, encoding, xml=kind != "text/html")
    return text.rstrip(HOLE)  # crawlers cut long pages off, even within a character


def _inflated(response: bytes, most: int) -> bytes:
    """The body in the codings that browsers know and fastwarc does not: `x-gzip`, and `deflate` with no header."""
    packed = _parsed(response, "transfer").reader.read()
    for window in 32 + zlib.MAX_WBITS, -zlib.MAX_WBITS:
        with suppress(zlib.error):
            inflater = zlib.decompressobj(window)
            body = inflater.decompress(packed, most)
            if inflater.eof:
                return body
    raise OSError


def _parsed(response: bytes, decoding: str) -> WarcRecord:
    record = WarcRecord()
    record.set_bytes_content(response)
    record.is_http = True
    record.parse_http(auto_decode=decoding, quirks_mode=True)  # type: ignore[arg-type]
    return record
