"""PDF: the text of each page, in the order in which PDFium finds it."""

from __future__ import annotations

import ctypes
import re
import unicodedata
from bisect import bisect_left
from collections.abc import Iterator
from contextlib import closing
from itertools import pairwise
from typing import NamedTuple

import pypdfium2

from cluster.errors import Unreadable

_END_WITHIN = 4096  # bytes; servers and mail programs append a little

# PDFium joins the lines around a hyphen at a line's end, and puts one of these in its place.
_MARKS = "\ufffe\x02"
_BROKEN = re.compile(rf"\b(\w*+)[{_MARKS}](?=(\w*))")
_COMPOUND = re.compile(r"\b(\w++)-(?=(\w+))")

# Older TeX draws an accent and then its letter. An acute before a consonant is more likely an apostrophe.
_ACCENTS = {"¨": "\u0308", "ˆ": "\u0302", "˜": "\u0303", "ˇ": "\u030c", "´": "\u0301"}
_ACCENTED = re.compile(r"[¨ˆ´][AEIOUaeiouı]|˜[ANOano]|ˇ[CERSZcersz]")

_DIGITS = re.compile("[0-9][0-9.,]*+")
_LEAST_RAISE = 0.2  # of the font's size


class _Glyph(NamedTuple):
    origin: complex
    up: complex  # from the origin, as long as the font is large


def extract(data: bytes) -> Iterator[bytes]:
    """An item for each page, which is empty if the page has no text."""
    # PDFium would mend such a file, and give the pages that are left.
    if b"%%EOF" not in data.rstrip(b"\0")[-_END_WITHIN:]:
        raise Unreadable("it is cut off, or is no PDF; download or save it again")
    try:
        with closing(pypdfium2.PdfDocument(data)) as document:
            pages = list(map(_text_of, document))
    except pypdfium2.PdfiumError as error:
        if error.err_code in (pypdfium2.raw.FPDF_ERR_PASSWORD, pypdfium2.raw.FPDF_ERR_SECURITY):
            raise Unreadable("it is locked; save a copy without the password") from None
        raise Unreadable("it is damaged; download or save it again") from None
    for page in rejoined(pages):
        yield page.strip().replace("\r\n", "\n").encode()


def rejoined(pages: list[str]) -> list[str]:
    """Makes each word whole that a line's end broke.

    The hyphen stays where the file also has it within a line (well-known), or a capital follows (anti-Roman).
    """
    if not any(mark in page for page in pages for mark in _MARKS):
        return pages
    compounds = {pair for page in pages for pair in _COMPOUND.findall(page.lower())}

    def mend(match: re.Match[str]) -> str:
        before, after = match.groups()
        stays = (before.lower(), after.lower()) in compounds or (after[:1].isupper() and not before.isupper())
        return before + "-" * stays

    return [re.sub(f"[{_MARKS}]", "", _BROKEN.sub(mend, page)) for page in pages]


def _text_of(page: pypdfium2.PdfPage) -> str:
    with closing(page):
        glyphs = page.get_textpage()
        text = glyphs.get_text_range(errors="replace")
        text = " ".join(text[start:end] for start, end in pairwise([0, *_mark_edges(glyphs, text), len(text)]))
    return text if text.isascii() else _ACCENTED.sub(_composed, text)


def _mark_edges(glyphs: pypdfium2.PdfTextPage, text: str) -> Iterator[int]:
    """Yields the places where a raised number, such as a footnote's mark, touches a word."""
    x, y, matrix, raw = ctypes.c_double(), ctypes.c_double(), pypdfium2.raw.FS_MATRIX(), glyphs.raw
    wide = [match.start() for match in re.finditer("[\U00010000-\U0010ffff]", text)] if not text.isascii() else []

    def origin(place: int) -> tuple[int, complex]:
        # PDFium counts the text in UTF-16, and leaves some of the page's characters out of it.
        index = pypdfium2.raw.FPDFText_GetCharIndexFromTextIndex(raw, place + bisect_left(wide, place))
        pypdfium2.raw.FPDFText_GetCharOrigin(raw, index, x, y)
        return index, complex(x.value, y.value)

    def glyph(place: int) -> _Glyph:
        index, point = origin(place)
        pypdfium2.raw.FPDFText_GetMatrix(raw, index, matrix)
        return _Glyph(point, complex(matrix.c, matrix.d) * pypdfium2.raw.FPDFText_GetFontSize(raw, index))

    for run in _DIGITS.finditer(text):
        start, end = run.span()
        first, last = start - text[start - 1 : start].isalpha(), end - 1 + text[end : end + 1].isalpha()
        if first < last and origin(first)[1].imag != origin(last)[1].imag:  # most numbers are level
            for place, (before, after) in enumerate(pairwise(map(glyph, range(first, last + 1))), first + 1):
                if (place < end and _is_raised(after, before)) or (place > start and _is_raised(before, after)):
                    yield place


def _is_raised(mark: _Glyph, beside: _Glyph) -> bool:
    return abs(mark.up) < abs(beside.up) and ((mark.origin - beside.origin) / beside.up).real > _LEAST_RAISE


def _composed(match: re.Match[str]) -> str:
    return unicodedata.normalize("NFC", match[0][1].replace("ı", "i") + _ACCENTS[match[0][0]])
