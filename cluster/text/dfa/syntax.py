"""Parses the patterns that an automaton can match: sets, groups, choices, repeats, and tests of one adjacent character.

Anything else is Unsupported, as is a pattern or a repeated part that can match nothing, on which engines differ.
"""

from __future__ import annotations

import re
from typing import NamedTuple

# A character or a set of them. The inside of a set is left to the `regex` module.
_CHARACTER = r"""(?:
    \\[pP]\{[\w\ =&^-]+\} | \\[dDsSwWt] | \\x[0-9a-fA-F]{2} | \\u[0-9a-fA-F]{4} | \\U[0-9a-fA-F]{8} | \\[^\w]
    | \[(?:\^|(?!\^))(?:\\.|[^\[\]\\])+\]
    | [^\\()\[{*+?|^$]
)"""
_ITEM = re.compile(
    rf"""(?P<set> {_CHARACTER} )
    | \(\? (?P<behind> < )? (?P<sense> [=!] ) (?P<beside> {_CHARACTER} ) \)
    | (?P<anchor> [$^] | \\[bB] )
    | \( (?: \?: | \?P?<[A-Za-z_]\w*> | (?![?*]) )""",
    re.VERBOSE,
)
_REPEAT = re.compile(r"(?:([*+?])|\{([0-9]{1,3})(,([0-9]{1,3})?)?\})(\?)?")


class Unsupported(Exception):
    """No automaton is built for this pattern, so the `regex` module must match it."""


class CharSet(NamedTuple):
    pattern: str


class Lookaround(NamedTuple):
    """Tests whether the character before or after a place is in a set. Beyond a line's ends, none is."""

    pattern: str
    behind: bool
    wanted: bool


class Concatenation(NamedTuple):
    parts: tuple[Expression, ...]


class Alternation(NamedTuple):
    choices: tuple[Expression, ...]  # the first that leads to a match is taken


class Repetition(NamedTuple):
    part: Expression
    least: int
    most: int | None
    lazy: bool


Expression = CharSet | Lookaround | Concatenation | Alternation | Repetition


def _between(before: bool, after: bool) -> Expression:
    return Concatenation((Lookaround(r"\w", True, before), Lookaround(r"\w", False, after)))


_ANCHORS: dict[str, Expression] = {
    "^": Lookaround(".", behind=True, wanted=False),
    "$": Lookaround(".", behind=False, wanted=False),
    r"\b": Alternation((_between(False, True), _between(True, False))),
    r"\B": Alternation((_between(True, True), _between(False, False))),
}


def parse(pattern: str) -> Expression:
    """Parses a pattern that the `regex` module accepts. Raises Unsupported."""
    flags = "(?i)" if pattern.startswith("(?i)") else ""
    # Without case, the module takes a property alone for another set than it does among others.
    if flags and re.search(r"\\[pP]", pattern):
        raise Unsupported
    expression, end = _alternation(pattern, len(flags), flags)
    if end < len(pattern) or _may_be_empty(expression):
        raise Unsupported
    return expression


def _alternation(pattern: str, place: int, flags: str) -> tuple[Expression, int]:
    """Parses up to a closing bracket or the end, and returns that place too."""
    choices: list[list[Expression]] = [[]]
    while place < len(pattern) and pattern[place] != ")":
        if pattern[place] == "|":
            choices.append([])
            place += 1
            continue
        part, place = _item(pattern, place, flags)
        if repeat := _REPEAT.match(pattern, place):
            if _may_be_empty(part):
                raise Unsupported
            sign, least, comma, most, lazy = repeat.groups()
            if sign:
                part = Repetition(part, int(sign == "+"), 1 if sign == "?" else None, bool(lazy))
            else:
                part = Repetition(part, int(least), int(most) if most else None if comma else int(least), bool(lazy))
            place = repeat.end()
        choices[-1].append(part)
    return Alternation(tuple(Concatenation(tuple(parts)) for parts in choices)), place


def _item(pattern: str, place: int, flags: str) -> tuple[Expression, int]:
    if not (item := _ITEM.match(pattern, place)):
        raise Unsupported
    if item["set"]:
        return CharSet(flags + item["set"]), item.end()
    if item["beside"]:
        return Lookaround(flags + item["beside"], bool(item["behind"]), item["sense"] == "="), item.end()
    if item["anchor"]:
        return _ANCHORS[item["anchor"]], item.end()
    group, end = _alternation(pattern, item.end(), flags)
    return group, end + 1


def _may_be_empty(expression: Expression) -> bool:
    match expression:
        case Concatenation(parts):
            return all(map(_may_be_empty, parts))
        case Alternation(choices):
            return any(map(_may_be_empty, choices))
        case Repetition(least=least):
            return least == 0
    return isinstance(expression, Lookaround)
