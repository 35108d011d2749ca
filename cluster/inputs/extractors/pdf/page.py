"""Reads a page's text in PDFium's order, which is fast, unless its script needs each glyph's place."""

from __future__ import annotations

import re
from bisect import bisect_left
from collections.abc import Callable, Iterator
from itertools import count, pairwise

import pypdfium2
from pypdfium2 import raw

from cluster.inputs.extractors.pdf import shaped
from cluster.inputs.extractors.pdf.characters import Characters
from cluster.inputs.extractors.pdf.words import UNSPACED

_DIGITS = re.compile("[0-9][0-9.,]*+")
_BETWEEN_UNSPACED = re.compile(f" (?<=[{UNSPACED}] )(?=[{UNSPACED}])")
_LONGEST_STEP = 1.8  # from one Chinese character to the next in a word, in sizes of the font
_SAMPLED = 199  # one in so many characters is asked whether its font names it

Change = tuple[int, str]  # a place in the text, and what replaces its character


def read(page: pypdfium2.PdfPage) -> tuple[str, bool]:
    """Returns the text, and whether the page's fonts say which characters they draw."""
    characters = Characters(page)
    text = characters.all.get_text_range(errors="replace")
    if not text.isascii() and shaped.LETTER.search(text):
        return shaped.read(page)
    wide = [] if text.isascii() else [match.start() for match in re.finditer("[\U00010000-\U0010ffff]", text)]

    def index(place: int) -> int:
        # PDFium counts the text in UTF-16, and leaves some of the page's characters out of it.
        return raw.FPDFText_GetCharIndexFromTextIndex(characters.raw, place + bisect_left(wide, place))

    changes = dict([*_raised_numbers(characters, text, index), *_false_spaces(characters, text, index)])
    if characters.is_cropped:
        changes |= {place: " " for place in range(len(text)) if characters.is_cut_away(index(place))}
    if changes:
        text = "".join(map(changes.get, count(), text))
    sample = range(0, characters.all.count_chars(), _SAMPLED)
    return text, not any(raw.FPDFText_HasUnicodeMapError(characters.raw, each) for each in sample)


def _raised_numbers(characters: Characters, text: str, index: Callable[[int], int]) -> Iterator[Change]:
    """Parts a raised number, such as a footnote's mark, from a word that it touches."""
    for run in _DIGITS.finditer(text):
        start, end = run.span()
        first, last = start - text[start - 1 : start].isalpha(), end - 1 + text[end : end + 1].isalpha()
        if first < last and characters.origin(index(first)).imag != characters.origin(index(last)).imag:  # seldom
            glyphs = map(characters.glyph, map(index, range(first, last + 1)))
            for place, (before, after) in enumerate(pairwise(glyphs), first + 1):
                if (place < end and after.is_raised(before)) or (place > start and before.is_raised(after)):
                    yield place, " " + text[place]


def _false_spaces(characters: Characters, text: str, index: Callable[[int], int]) -> Iterator[Change]:
    """Undoes the spaces that PDFium sees in Chinese and Japanese that is spread out, or set from top to bottom."""
    for space in () if text.isascii() else _BETWEEN_UNSPACED.finditer(text):
        if raw.FPDFText_IsGenerated(characters.raw, at := index(space.start())):
            earlier, before, after = map(characters.origin, (at - 2, at - 1, at + 1))
            if abs(after - before) < _LONGEST_STEP * characters.glyph(at + 1).size:
                yield space.start(), ""
            elif abs(after - earlier) < abs(after - before):  # back to the top
                yield space.start(), "\n"
