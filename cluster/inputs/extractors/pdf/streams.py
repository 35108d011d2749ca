"""Checks a PDF's compressed streams, since PDFium reads a damaged one as far as it can and reports nothing."""

from __future__ import annotations

import re
from collections.abc import Iterator
from contextlib import suppress

from zlib_ng import zlib_ng

from cluster.errors import Unreadable

DAMAGED = "it is damaged; download it again"

_END = re.compile(rb"endstream\s*endobj")
_START = re.compile(rb">>\s*stream *\r?\n?")
_FIRST_FILTER = re.compile(rb"/Filter[\s\[]*/(\w+)")
_NOT_TEXT = re.compile(rb"/(?:Subtype|Type)\s*/(?:Image|EmbeddedFile|Metadata|XRef)\b")
_NOT_ASCII85 = re.compile(rb"[^!-uz~\s]")


def checked(data: bytes) -> Iterator[bytes]:
    """Yields the parts of the file that hold its objects, unpacked. Raises Unreadable if a stream is damaged."""
    *parts, rest = _END.split(data)
    yield rest
    for part in parts:
        if not (start := _START.search(part)):
            if b"/EmbeddedFile" in data:  # a PDF that is attached as it is has ends of streams of its own
                continue
            raise Unreadable(DAMAGED)
        objects, body = part[: start.start()], part[start.end() :]
        yield objects
        head = objects.rpartition(b"endobj")[2]
        if _NOT_TEXT.search(head) or not body.strip() or not (packing := _FIRST_FILTER.search(head)):
            continue
        if packing[1] == b"ASCII85Decode" and _NOT_ASCII85.search(body):
            raise Unreadable(DAMAGED)
        if packing[1] == b"FlateDecode":
            content = _inflated(body)
            if b"/ObjStm" in head:
                yield content


def _inflated(body: bytes) -> bytes:
    # The header is skipped so that the checksum is ours to compare, for some writers leave it out.
    inflater = zlib_ng.decompressobj(-zlib_ng.MAX_WBITS)
    with suppress(zlib_ng.error):  # type: ignore[arg-type]
        content = inflater.decompress(body[2:])
        if inflater.eof and zlib_ng.adler32(content).to_bytes(4).startswith(inflater.unused_data[:4].rstrip()):
            return content
    raise Unreadable(DAMAGED)
