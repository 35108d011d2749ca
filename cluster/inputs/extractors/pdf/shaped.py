"""Reads a page glyph by glyph, since PDFium reverses, doubles or parts letters that are joined or stacked."""

from __future__ import annotations

import re
import unicodedata
from itertools import pairwise
from operator import itemgetter

import pypdfium2
from pypdfium2 import raw

from cluster.inputs.extractors.pdf import layout
from cluster.inputs.extractors.pdf.characters import Characters
from cluster.inputs.extractors.pdf.layout import Glyph
from cluster.inputs.extractors.pdf.marks import actual_text, address, text_objects

# From Hebrew and Arabic to the scripts of India and South East Asia.
LETTER = re.compile("[\u0590-\u109f\u1780-\u17ff\ufb1d-\ufdff\ufe70-\ufefc]")

# What the ligatures that Unicode has characters for stand for.
_LIGATURES = {unicodedata.normalize("NFKC", chr(code)) for code in range(0xFB1D, 0xFEFD)}
# No character, or a vowel sign of India that is drawn before its consonant and has stayed there.
_LOST = re.compile(r"\ufffd|(?<!\S)[\u093f\u09bf\u09c7\u0a3f\u0abf\u0b47\u0bc6-\u0bc8\u0d46-\u0d48]")
_JOINED = re.compile("[\u0620-\u064a\u066e-\u06d3]+")
# The strokes that fill a line of Arabic. Where the font does not name them, PDFium gives their codes.
_STRETCHING = re.compile(
    "(?<=[\u0620-\u06ff\ufb50-\ufefc])[\u0640\x01\x03-\x08\x0e-\x1b]++(?=[\u0620-\u06ff\ufb50-\ufefc])"
)


def read(page: pypdfium2.PdfPage) -> tuple[str, bool]:
    """Returns the text, and whether the page's fonts say which characters they draw."""
    objects, spelled = _prepared(page)
    characters, is_sure = Characters(page), True
    found: dict[object, tuple[int, Glyph]] = {}  # with its object's number, by its span or its place
    for index in range(characters.all.count_chars()):
        owner = raw.FPDFText_GetTextObject(characters.raw, index)
        is_unseen = characters.is_cropped and characters.is_cut_away(index)
        if not owner or is_unseen or raw.FPDFText_IsGenerated(characters.raw, index):
            continue
        (number, span), new = objects[address(owner)], characters.glyph(index)
        character = chr(raw.FPDFText_GetUnicode(characters.raw, index))
        if character == " " and new.start == new.end and not span:  # PDFium has added it, but no longer says so
            continue
        _, glyph = found.setdefault(span or (number, new.start, new.end), (number, new))
        if not span:
            glyph.text += character
            is_sure &= not raw.FPDFText_HasUnicodeMapError(characters.raw, index)
        elif abs((new.origin - glyph.origin).imag) < glyph.size:  # a span may go on in the next line
            glyph.start, glyph.end = min(glyph.start, new.start), max(glyph.end, new.end)
            glyph.middle = (glyph.start + glyph.end) / 2
    for key, (_, glyph) in found.items():
        glyph.text = spelled.get(key) or _unreversed(glyph.text)
    # Where one letter stands above another, their places don't tell which is first, but PDFium's order does.
    for (number, first), (other, second) in pairwise(found.values()):
        if (
            number == other
            and _JOINED.fullmatch(first.text + second.text)
            and first.middle <= second.middle < first.end
        ):
            first.middle, second.middle = second.middle, first.middle
    text = layout.text_of([glyph for _, glyph in sorted(found.values(), key=itemgetter(0))])
    text = _STRETCHING.sub("", text).encode("utf-16", "surrogatepass").decode("utf-16", "replace")
    return text, is_sure and not _LOST.search(text)


def _prepared(page: pypdfium2.PdfPage) -> tuple[dict[int, tuple[int, int | None]], dict[object, str]]:
    """Makes PDFium give every glyph. Returns each object's number and span, and each span's text.

    A span is a run of glyphs that the writer has spelled out, as its ActualText.
    """
    objects = {}
    spelled: dict[object, str] = {}
    for number, (item, marks) in enumerate(text_objects(page)):
        for mark in marks:
            if text := actual_text(mark):
                spelled[address(mark)] = text
                raw.FPDFPageObjMark_RemoveParam(item, mark, b"ActualText")
        objects[address(item.raw)] = number, next(filter(spelled.get, map(address, marks)), None)
        # PDFium skips an object with no width, as a lone space is. Measured anew as an outline, it has some.
        raw.FPDFTextObj_SetTextRenderMode(item, raw.FPDF_TEXTRENDERMODE_STROKE)
        item.set_matrix(item.get_matrix())
    return objects, spelled


def _unreversed(text: str) -> str:
    """The letters of a ligature. PDFium reverses right-to-left ones, unless it has spelled them out itself."""
    is_reversed = unicodedata.bidirectional(text[-1]) in ("R", "AL")
    return text[::-1] if is_reversed and (text[::-1] in _LIGATURES or text not in _LIGATURES) else text
