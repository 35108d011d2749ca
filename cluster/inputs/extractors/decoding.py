"""Marks the bytes of a formatted file that can't be decoded, which matter only if they are in its text."""

from __future__ import annotations

import codecs
from typing import Any

from cluster.inputs import encodings

MARK_BAD = "cluster-mark"  # an error handler for codecs
HOLE = b"\xff"  # what a bad byte becomes, as in any other text

_BAD = "\ufdd0"  # Unicode sets it aside for a program's internal use, and parsers pass it through


def _mark(error: Any) -> tuple[str, int]:
    return _BAD * (error.end - error.start), error.end


codecs.register_error(MARK_BAD, _mark)


def decoded(data: bytes, encoding: str | None) -> str:
    return encodings.decoded(data, encoding, MARK_BAD)


def encoded(text: str) -> bytes:
    """Encodes as UTF-8, with a hole for each bad byte."""
    return text.encode().replace(_BAD.encode(), HOLE)
