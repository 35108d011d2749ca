"""Works out which two adjacent bytes a pre-tokenizer's pattern treats apart, as if the text ended between them."""

from __future__ import annotations

import numpy as np
import regex

from cluster.text.dfa.syntax import Alternation, CharSet, Concatenation, Expression, Repetition, Unsupported, parse

_NOT_BEFORE_SOLID = r"(?!\S)"
# What the library's dialects may read otherwise than `regex` does: intersections, rare escapes, and long properties.
_FOREIGN = regex.compile(r"&&|\\(?![rntsSdDwW]|p\{\w\w?\})\w")
_ONLY_SPACE = regex.compile(r"\[?(\\[srnt]|[ \r\n\t])+\]?")


def apart_and_split(pattern: str) -> tuple[np.ndarray, np.ndarray]:
    """Returns a table of the pairs that no match holds, and which bytes are sure to start a match.

    A byte beyond ASCII stands for any character but white space. Raises Unsupported.
    """
    if _FOREIGN.search(pattern):
        raise Unsupported
    joined = np.zeros((256, 256), bool)
    _ends(parse(pattern.replace("(?i:", "(?:")), joined)
    unconditional = regex.compile(pattern.replace(_NOT_BEFORE_SOLID, "(?!)"))
    return ~joined, np.array([byte < 0x80 and bool(unconditional.match(chr(byte))) for byte in range(256)])


def _ends(expression: Expression, joined: np.ndarray) -> tuple[np.ndarray, np.ndarray, bool]:
    """Returns the bytes that may begin a match, those that may end it, and whether it may be empty.

    On the way, it marks in `joined` the pairs that may lie inside one.
    """
    first = last = np.zeros(256, bool)
    match expression:
        case CharSet(chars):
            found = "".join(regex.findall(f"{chars}|(?i:{chars})", bytes(range(0x80)).decode()))
            first[list(found.encode())], first[0x80:] = True, not _ONLY_SPACE.fullmatch(chars)
            return first, first, False
        case Repetition(part, least, most, lazy=False):
            first, last, _ = _ends(part, joined)
            joined |= np.outer(last, first) & (most != 1)
            return first, last, least == 0
        case Alternation(choices):
            firsts, lasts, empties = zip(*(_ends(choice, joined) for choice in choices), strict=True)
            return np.any(firsts, axis=0), np.any(lasts, axis=0), any(empties)
        case Concatenation(parts):
            is_empty = True
            for begins, ends, is_optional in (_ends(part, joined) for part in parts):
                joined |= np.outer(last, begins)
                first, last = first | begins & is_empty, ends | last & is_optional
                is_empty &= is_optional
            return first, last, is_empty
        case (r"\S", False, False):  # this lookahead takes white space for the end of the text, and anything else not
            return _ends(CharSet(r"\S"), joined)[0], last, True
    raise Unsupported
