"""Puts glyphs in reading order by where they are drawn, for scripts whose letters are joined, stacked or reordered."""

from __future__ import annotations

import re
import unicodedata
from dataclasses import dataclass
from itertools import pairwise

from cluster.inputs.extractors.pdf.words import HYPHEN

# In sizes of the font.
_SAME_LINE = 0.6
_SPACE = 0.15
_LEAST_RAISE = 0.2

_NEIGHBOURS = 4  # a mark is drawn within so many glyphs of its letter
# A line is matched as a string of these, a letter for each glyph: left to right, right to left, number, or separator.
_KINDS = {"L": "L", "R": "R", "AL": "R", "EN": "N", "AN": "N", "CS": "S", "ES": "S"}
_LEFT_TO_RIGHT = re.compile("N*L(?:[^R]*[LN])?|N+(?:SN+)*")
_RIGHT_TO_LEFT = re.compile("R(?:[^L]*R)?")
_WHOLE = re.compile(".+")


@dataclass(order=True, slots=True)
class Glyph:
    """One or more characters that are drawn as one. It is measured along its line, however the page is turned."""

    start: float
    end: float
    baseline: float
    size: float
    text: str = ""

    def is_raised(self, beside: Glyph) -> bool:
        return self.size < beside.size and self.baseline - beside.baseline > _LEAST_RAISE * beside.size

    def distance(self, mark: Glyph) -> float:
        """How far a mark is from standing above or below this glyph."""
        middle = (mark.start + mark.end) / 2
        return max(self.start - middle, middle - self.end) + abs(self.baseline - mark.baseline)


def text_of(glyphs: list[Glyph]) -> str:
    """The text of a page's glyphs, which are given in the order in which they are drawn."""
    lines: list[list[Glyph]] = []
    for glyph in _with_marks(glyphs):
        if not lines or abs(glyph.baseline - lines[-1][-1].baseline) > _SAME_LINE * max(glyph.size, lines[-1][-1].size):
            lines.append([])
        lines[-1].append(glyph)
    kinds = [_kind(glyph.text) for glyph in glyphs]
    runs = _WHOLE if kinds.count("R") > kinds.count("L") else _RIGHT_TO_LEFT
    return "\n".join(_in_reading_order(_spaced(line), runs) for line in lines).replace(HYPHEN + "\n", HYPHEN)


def _with_marks(glyphs: list[Glyph]) -> list[Glyph]:
    """Adds each vowel or tone mark that is a glyph of its own to the letter that it is drawn on."""
    is_mark = [unicodedata.category(glyph.text[-1]) == unicodedata.category(glyph.text[0]) == "Mn" for glyph in glyphs]
    kept = []
    for place, glyph in enumerate(glyphs):
        near = range(max(place - _NEIGHBOURS, 0), min(place + _NEIGHBOURS + 1, len(glyphs))) if is_mark[place] else ()
        if letters := [glyphs[other] for other in near if not is_mark[other] and glyphs[other].text.strip()]:
            min(letters, key=lambda letter: letter.distance(glyph)).text += glyph.text
        else:
            kept.append(glyph)
    return kept


def _spaced(line: list[Glyph]) -> list[str]:
    """The texts of a line's glyphs from left to right, with a space in each gap and beside each raised number."""
    line.sort(key=lambda glyph: glyph.start + glyph.end)
    texts = [line[0].text]
    for left, right in pairwise(line):
        has_note = any(mark.text.isdigit() and mark.is_raised(word) for mark, word in ((left, right), (right, left)))
        if has_note or right.start - left.end > _SPACE * right.size:
            texts.append(" ")
        texts.append(right.text)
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
