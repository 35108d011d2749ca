"""Bounds how much a regular expression can backtrack, where its spelling makes that plain."""

from __future__ import annotations

import bisect
import re

MOST_STEPS = 10**8  # about a second

_ONE_CHARACTER = r"""(?:
    \\[pP]\{[\w\ =&^-]+\} | \\[dDsSwWtbBAZxuU] | \\\W   # a class, an anchor or an escaped character
    | \[\^?(?:\\.|[^\[\]\\])+\]                          # a set with no set inside
    | [^\\()\[{*+?|]
)"""
_PART = re.compile(
    rf"""{_ONE_CHARACTER} (?: (?P<repeat> [*+] | \{{\d*,?\d*\}} ) [?+]? )?
    | \( (?: \?: | \?i\) | \?<?[=!] | (?![?*]) ) | \)
    | (?P<choice> [?|] )""",
    re.VERBOSE,
)


def longest_safe_line(pattern: str) -> int:
    """Returns a length up to which no line takes over about MOST_STEPS. It is 0 if a group repeats, or in any doubt."""
    repeats = choices = place = 0
    while place < len(pattern):
        if not (part := _PART.match(pattern, place)):
            return 0
        repeats, choices, place = repeats + bool(part["repeat"]), choices + bool(part["choice"]), part.end()

    def steps(length: int) -> int:
        # The match may start at any place in the line, and each repeat may end at any.
        return (length + 1) ** (repeats + 1) * 2**choices

    return max(0, bisect.bisect(range(MOST_STEPS), MOST_STEPS, key=steps) - 1)
