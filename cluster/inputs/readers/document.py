"""Web pages, word processors' files, e-books and subtitles: the extractor of the format's name gives their text."""

from __future__ import annotations

from collections.abc import Iterator

from cluster.errors import Unreadable
from cluster.inputs import sandbox
from cluster.inputs.encodings import marked_encoding
from cluster.inputs.extractors.decoding import HOLE
from cluster.inputs.visit import Visit


def text(visit: Visit) -> Iterator[bytes]:
    """The paragraphs, chapters or cues, with an empty line between them."""
    options: dict[str, object] = {"encoding": visit.named_as.encoding} if visit.format.is_text else {}
    if visit.format.name == "html":
        options["xml"] = visit.named_as.ending == "xhtml"
    gap = b""
    for part in filter(None, sandbox.extract(visit, visit.format.name, visit.chunks(), visit.source.size, **options)):
        if HOLE in part and not visit.reading.lenient:
            raise _undecodable(visit)
        yield gap + part
        gap = b"\n\n"


def _undecodable(visit: Visit) -> Unreadable:
    way_out = "save it again"
    if visit.format.is_text and not marked_encoding(visit.head):
        way_out = f"name the right one, as in {visit.advice('--encoding', 'cp1252')}"
    return Unreadable(
        f"its text is not valid in its encoding, which is UTF-8 unless one is named; {way_out}, "
        "or skip bad bytes with --lenient"
    )
