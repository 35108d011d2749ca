"""Reads formatted files, such as web pages, PDFs and e-books, with the extractor of the format's name."""

from __future__ import annotations

from collections.abc import Iterator

from cluster.errors import Unreadable
from cluster.inputs import sandbox
from cluster.inputs.encodings import marked_encoding
from cluster.inputs.extractors.decoding import HOLE
from cluster.inputs.open_piece import OpenPiece


def text(piece: OpenPiece) -> Iterator[bytes]:
    """Yields the paragraphs, pages, chapters or cues as UTF-8, with an empty line between them."""
    options: dict[str, object] = {"encoding": piece.named_as.encoding} if piece.format.is_text else {}
    if piece.format.name == "html":
        options["xml"] = piece.named_as.ending == "xhtml"
    parts, gap = sandbox.extract(piece, piece.format.name, piece.chunks(), piece.source.size, **options), b""
    for part in filter(None, parts):
        if isinstance(part, str):  # the name of a tally, which goes on with the file's
            piece.tallies[part + piece.source.name] += 1
            continue
        if HOLE in part and not piece.reading.lenient:
            raise _undecodable(piece)
        yield gap + part
        gap = b"\n\n"


def _undecodable(piece: OpenPiece) -> Unreadable:
    way_out = "save it again"
    if piece.format.is_text and not marked_encoding(piece.head):
        way_out = f"name the right one, as in {piece.advice('--encoding', 'cp1252')}"
    return Unreadable(
        f"its text is not valid in its encoding, which is UTF-8 unless one is named; {way_out}, "
        "or skip bad bytes with \0--lenient\0"
    )
