"""PDF: the text of each page, in the order in which PDFium finds it."""

from __future__ import annotations

import re
import unicodedata
from collections.abc import Iterator
from contextlib import closing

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

    The hyphen stays where the document also has it within a line (well-known), or a capital follows (anti-Roman).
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
        text = page.get_textpage().get_text_range(errors="replace")
    return text if text.isascii() else _ACCENTED.sub(_composed, text)


def _composed(match: re.Match[str]) -> str:
    return unicodedata.normalize("NFC", match[0][1].replace("ı", "i") + _ACCENTS[match[0][0]])
