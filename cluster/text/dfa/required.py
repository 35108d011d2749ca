"""Finds a part of a pattern that every match must hold within one word, as `(green|red)` is of `(green|red) .*`."""

from __future__ import annotations

import math
from itertools import groupby

import regex

from cluster.text.dfa.syntax import Alternation, CharSet, Concatenation, Expression, Repetition, Unsupported

_BEYOND_A_WORD = -math.inf


def required_part(expression: Expression) -> Expression:
    """Returns the longest such part of each of a parsed pattern's choices. Raises Unsupported if one has none."""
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
