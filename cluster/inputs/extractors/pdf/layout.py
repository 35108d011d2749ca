"""Puts glyphs in reading order by where they are drawn, for scripts whose letters are joined, stacked or reordered."""

from __future__ import annotations

import re
import unicodedata
from collections import defaultdict
from dataclasses import dataclass
from itertools import pairwise

from cluster.inputs.extractors.pdf.words import HYPHEN

# In sizes of the font.
_SAME_LINE = 0.6
_CLIMB = 2  # of the letters in a word, as in Urdu's script
_SPACE = 0.15
_LEAST_RAISE = 0.2

_HOLAM = "\u05b9"  # a Hebrew vowel, which stands to the left of its letter
_SQUARE = 16  # points; a mark's letter is looked for in the squares around it
_AROUND = [complex(x, y) for x in (-1, 0, 1) for y in (-1, 0, 1)]
# A line is matched as a string of these, a letter for each glyph: left to right, right to left, number, or separator.
_KINDS = {"L": "L", "R": "R", "AL": "R", "EN": "N", "AN": "N", "CS": "S", "ES": "S"}
_LEFT_TO_RIGHT = re.compile("N*L(?:[^R]*[LN])?|N+(?:SN+)*")
_RIGHT_TO_LEFT = re.compile("R(?:[^L]*R)?")
_RIGHT_TO_LEFT_MARKS = re.compile(
    "[\u0591-\u05bd\u05bf\u05c1\u05c2\u05c7\u0610-\u061a\u064b-\u065f\u0670\u06d6-\u06dc]+"
)
_WHOLE = re.compile(".+")


@dataclass(slots=True)
class Glyph:
    """One or more characters that are drawn as one. It is measured along its line, however the page is turned."""

    origin: complex  # along the line, and up from it
    start: float
    end: float
    size: float
    middle: float  # by which a line is put in order
    text: str = ""

    def is_raised(self, beside: Glyph) -> bool:
        return self.size < beside.size and (self.origin - beside.origin).imag > _LEAST_RAISE * beside.size

    def square(self) -> complex:
        return complex(self.start // _SQUARE, self.origin.imag // _SQUARE)

    def distance(self, mark: Glyph) -> float:
        """How far a mark is from standing above or below this glyph."""
        middle = mark.middle + (_SPACE * self.size if mark.text == _HOLAM else 0)
        return abs(self.middle - middle) + abs((self.origin - mark.origin).imag)


def text_of(glyphs: list[Glyph]) -> str:
    """The text of a page's glyphs, which are given in the order in which they are drawn."""
    lines: list[list[Glyph]] = []
    for glyph in _with_marks(glyphs):
        if not (lines and _goes_on(lines[-1], glyph)):
            lines.append([])
        lines[-1].append(glyph)
    kinds = [_kind(glyph.text) for glyph in glyphs]
    runs = _WHOLE if kinds.count("R") > kinds.count("L") else _RIGHT_TO_LEFT
    return "\n".join(_in_reading_order(_spaced(line), runs) for line in lines).replace(HYPHEN + "\n", HYPHEN)


def _goes_on(line: list[Glyph], glyph: Glyph) -> bool:
    size = max(glyph.size, line[0].size)
    is_near = abs((glyph.origin - line[-1].origin).real) < _CLIMB * size
    return -_SAME_LINE * size <= (glyph.origin - line[0].origin).imag <= (_CLIMB if is_near else _SAME_LINE) * size


def _with_marks(glyphs: list[Glyph]) -> list[Glyph]:
    """Adds each vowel or tone mark that is a glyph of its own to its letter."""
    kept: list[Glyph] = []
    marks, letters = [], defaultdict(list)
    for glyph in glyphs:
        if _RIGHT_TO_LEFT_MARKS.fullmatch(glyph.text):  # which may be drawn long before or after their letters
            marks.append(glyph)
        elif kept and unicodedata.category(glyph.text[0]) == "Mn":
            kept[-1].text += glyph.text
        else:
            kept.append(glyph)
    for glyph in kept if marks else ():
        if glyph.text.strip():
            letters[glyph.square()].append(glyph)
    for mark in marks:
        near = [letter for step in _AROUND for letter in letters[mark.square() + step]]
        min(near or kept or [mark], key=lambda letter: letter.distance(mark)).text += mark.text
    return kept


def _spaced(line: list[Glyph]) -> list[str]:
    """The texts of a line's glyphs from left to right, with a space in each gap and beside each raised number."""
    line.sort(key=lambda glyph: glyph.middle)
    texts = [line[0].text]
    reach = line[0].end
    for left, right in pairwise(line):
        has_note = any(mark.text.isdigit() and mark.is_raised(word) for mark, word in ((left, right), (right, left)))
        # Slanted letters reach back over a space, but right-to-left ones may be drawn far from their origins.
        start = right.start if _kind(right.text) == "R" else right.origin.real
        if has_note or start - reach > _SPACE * right.size:
            texts.append(" ")
        texts.append(right.text)
        reach = max(reach, right.end)
    return texts


def _in_reading_order(texts: list[str], runs: re.Pattern[str]) -> str:
    """Reverses the runs that read from right to left, but for the numbers and Latin words within them."""
    kinds = "".join(map(_kind, texts))
    for run in runs.finditer(kinds):
        for part in *_LEFT_TO_RIGHT.finditer(kinds, *run.span()), run:
            span = slice(*part.span())
            texts[span] = reversed(texts[span])
    return " ".join("".join(texts).split())


def _kind(text: str) -> str:
    return _KINDS.get(unicodedata.bidirectional(text[0]), " ")
