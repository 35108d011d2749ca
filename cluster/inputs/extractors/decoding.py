"""Decodes a formatted file. A byte that can't be decoded is marked, and matters only if it is in the text."""

from __future__ import annotations

import codecs
from typing import Any

from cluster.inputs.encodings import marked_encoding

MARK_BAD = "cluster-mark"  # an error handler for codecs
HOLE = b"\xff"  # what a bad byte becomes, as in any other text

_BAD = "\ufdd0"  # Unicode sets it aside for a program's internal use, and parsers pass it through


def _mark(error: Any) -> tuple[str, int]:
    return _BAD * (error.end - error.start), error.end


codecs.register_error(MARK_BAD, _mark)


def decoded(data: bytes, encoding: str | None) -> str:
    """Decodes by the byte order mark, or else in the given encoding, or else as UTF-8."""
    return data.decode(marked_encoding(data) or encoding or "utf-8", MARK_BAD).removeprefix("\ufeff")


def encoded(text: str) -> bytes:
    """Encodes as UTF-8, with a hole for each bad byte."""
    data = text.encode()
    return data.replace(_BAD.encode(), HOLE) if _BAD in text else data
