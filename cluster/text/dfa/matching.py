"""Runs the DFA of a pattern, or of a part that all its matches hold, over texts."""

from __future__ import annotations

import math
from functools import lru_cache
from itertools import groupby

import numpy as np
import regex

from cluster import native
from cluster.text import kernels as k
from cluster.text.dfa.building import Dfa, build_dfa
from cluster.text.dfa.syntax import Alternation, CharSet, Concatenation, Expression, Repetition, Unsupported, parse

# A search starts anew at each character, so a long stretch that nearly matches costs the square of its length.
STEPS_PER_BYTE, LEAST_STEPS = 200, 1_000_000
_SAMPLE = 4096  # bytes, by which the rarest required character is chosen
_BEYOND_A_WORD = -math.inf


@lru_cache(maxsize=8)
def dfa_for(pattern: str, *, only_required: bool = False) -> Dfa | None:
    """Returns the automaton of a pattern or of its `required_part`, if there is one."""
    try:
        return build_dfa(required_part(parse(pattern)) if only_required else parse(pattern))
    except (Unsupported, RecursionError):
        return None


def state_of(dfa: Dfa) -> k.DfaState:
    return k.DfaState(**{**dfa._asdict(), "required": -1})


def keep_matches(
    dfa: Dfa, data: np.ndarray, offsets: np.ndarray, with_line_ends: bool, spans: int = 0
) -> tuple[np.ndarray, np.ndarray] | None:
    """Returns the texts with only their matches, and holes between those; or None if that takes too many steps.

    `spans` is the address at which to note each match's place, if any.
    """
    size, sample = int(offsets[-1] - offsets[0]), data[offsets[0] :][:_SAMPLE].tobytes()
    kept, ends = np.empty(2 * size + k.PADDING, np.uint8), np.zeros(len(offsets), np.int64)
    state = state_of(dfa)
    state.set(
        required=min(dfa.required, key=sample.count, default=-1),
        with_line_ends=with_line_ends,
        steps_left=LEAST_STEPS + STEPS_PER_BYTE * size,
        match_spans=spans,
    )
    native.load(k.__name__).keep_matches(state, data, offsets, len(offsets) - 1, kept, ends)
    return (kept, ends) if state.steps_left >= 0 else None


def required_part(expression: Expression) -> Expression:
    """Returns a part that every match holds within one word, as `(green|red)` is of `(green|red) .*`.

    It takes the longest for each of the pattern's choices, and raises Unsupported if one has none.
    """
    if isinstance(expression, Alternation):
        return Alternation(tuple(map(required_part, expression.choices)))
    assert isinstance(expression, Concatenation)
    runs = groupby(expression.parts, lambda part: _least_length(part) >= 0)
    longest = max((Concatenation(tuple(run)) for _, run in runs), key=_least_length)
    if _least_length(longest) <= 0:
        raise Unsupported
    return longest


def _least_length(expression: Expression) -> float:
    """Returns the characters in the shortest match, or _BEYOND_A_WORD if it may match a blank or look around."""
    match expression:
        case CharSet(pattern) if not regex.fullmatch(pattern, " "):
            return 1
        case Concatenation(parts):
            return sum(map(_least_length, parts))
        case Alternation(choices):
            return min(map(_least_length, choices))
        case Repetition(part, least) if (length := _least_length(part)) > 0:
            return least * length
    return _BEYOND_A_WORD
