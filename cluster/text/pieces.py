"""Splits text into pieces, as byte-level models do before they merge: `--tokens gpt2`, `llama3` and `o200k`.

Each model's pattern becomes a DFA. Every character is in a match, so one table can lead from each piece into the next.
"""

from __future__ import annotations

from functools import cache

import numpy as np

from cluster.text import kernels as k
from cluster.text.dfa.building import build_dfa
from cluster.text.dfa.syntax import parse
from cluster.text.patterns import unicode_set

_ENDING = "(?i:'s|'t|'re|'ve|'m|'ll|'d)"
_ENDING_IN_SETS = "(?:'[sS\u017ftTmMdD]|'[rRvV][eE]|'[lL][lL])"  # the same, as `dfa.syntax` can parse it
_LEADING, _UPPER, _LOWER = r"[^\r\n\p{L}\p{N}]?", r"[\p{Lu}\p{Lt}\p{Lm}\p{Lo}\p{M}]", r"[\p{Ll}\p{Lm}\p{Lo}\p{M}]"
# As the models' own tokenizers spell them.
PATTERNS = {
    "gpt2": r"'s|'t|'re|'ve|'m|'ll|'d| ?\p{L}+| ?\p{N}+| ?[^\s\p{L}\p{N}]+|\s+(?!\S)|\s+",
    "llama3": _ENDING + "|" + _LEADING + r"\p{L}+|\p{N}{1,3}| ?[^\s\p{L}\p{N}]+[\r\n]*|\s*[\r\n]+|\s+(?!\S)|\s+",
    "o200k": f"{_LEADING}{_UPPER}*{_LOWER}+{_ENDING}?|{_LEADING}{_UPPER}+{_LOWER}*{_ENDING}?|"
    r"\p{N}{1,3}| ?[^\s\p{L}\p{N}]+[\r\n/]*|\s*[\r\n]+|\s+(?!\S)|\s+",
}
# The patterns treat each set of our Unicode table as they do this member of it. Later sets overrule earlier ones.
_STAND_INS = {"letter": "字", "upper": "É", "lower": "é", "mark": "\u0301", "number": "½", "white_space": "\xa0"}
_ALPHABET = "".join([*map(chr, range(0x80)), *_STAND_INS.values(), "\u017f", "€"])

_UNPRINTABLE = [*range(0x21), *range(0x7F, 0xA1), 0xAD]
# How a byte-level vocabulary spells each byte.
BYTE_CHARS = [chr(256 + _UNPRINTABLE.index(byte) if byte in _UNPRINTABLE else byte) for byte in range(256)]


@cache
def tables_for(name: str) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Returns each code point's class, the moves, and which pairs of classes have a safe cut between them.

    A move is two numbers: where the next state's row starts, and what lies before the character. Row 0 is a dead end.
    """
    dfa = build_dfa(parse(PATTERNS[name].replace(_ENDING, _ENDING_IN_SETS)), _ALPHABET)
    width = int(dfa.classes.max()) + 1
    states, matches = np.divmod(dfa.moves, 2 * width)
    states[0] = 0

    # There is a cut before a character if the DFA takes it for the end of the text, in any state that it can be in.
    cuts, as_end = np.zeros((256, 256), bool), dfa.moves == dfa.moves[:, [k.EDGE]]
    for before in range(1, width):
        cuts[before, :width] = as_end[np.setdiff1d(states[:, before], 0)].all(axis=0)

    # Where a match can't grow, the character that follows it starts the next.
    piece_ends = (states == 0) & (matches == 1)
    states[1, k.EDGE], matches[1, k.EDGE] = 1, 1  # a hole is in no piece
    moves = np.zeros((len(states), 256, 2), np.uint16)
    moves[:, :width, 0] = k.FIRST_ROW * np.where(piece_ends, states[1], states)
    moves[:, :width, 1] = np.where(piece_ends, k.PIECE_ENDS, matches)
    return dfa.classes[_places_in_alphabet()], moves, cuts


def _places_in_alphabet() -> np.ndarray:
    """Returns, for each code point, the place of the character that stands for it."""
    places = np.full(k.CODES, _ALPHABET.index("€"), np.uint8)
    for name, stand_in in _STAND_INS.items():
        for first, last in unicode_set(name):
            places[first : last + 1] = _ALPHABET.index(stand_in)
    places[list(map(ord, _ALPHABET))] = range(len(_ALPHABET))
    return places
