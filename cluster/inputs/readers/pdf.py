"""PDF: the text of the pages, with an empty line between them. Pages that have none are tallied."""

from __future__ import annotations

from collections.abc import Iterator

from cluster.errors import Unreadable
from cluster.inputs import report, sandbox
from cluster.inputs.open_piece import OpenPiece


def text(piece: OpenPiece) -> Iterator[bytes]:
    pages = list(sandbox.extract(piece, "pdf", piece.chunks(), piece.source.size))
    if not any(pages):
        raise Unreadable("it has no text; if it is a scan, add the text with an OCR program, such as ocrmypdf")
    piece.tallies[report.TEXTLESS_PAGES + piece.source.name] = pages.count(b"")
    yield b"\n\n".join(filter(None, pages))
