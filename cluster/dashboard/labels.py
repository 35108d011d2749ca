"""Turns keys, names and figures into the text that pages and charts show."""

from __future__ import annotations

import unicodedata

import regex

from cluster.output import printable

LONGEST_KEY = 200  # characters shown; a key can be 64 MiB

# Spaces, what Unicode says to ignore in drawing, and the signs whose glyph is empty, such as braille's blank.
_BLANK = r"[\p{Zs}\p{Cf}\p{Default_Ignorable_Code_Point}\u2800\uFFFC\U00013441\U00013442\U00016FE4\U0001D159]"
# Within a word, joiners and selectors have an effect that can be seen, so there they stay.
_UNSEEN = regex.compile(rf"^ +| +\Z|(?<![^ ])(?:(?! ){_BLANK})+(?![^ ])|\p{{Noncharacter_Code_Point}}")
_SPELLED = regex.compile(r"␣|◌(?=\p{M})|U\+([0-9A-F]{4,5})(?: (?=U\+))?|\\(?:[nrt]|x[0-9a-f]{2}|u[0-9a-f]{4})")


def visible(text: str) -> str:
    """Puts a text on one line, and spells out whatever would leave a blank in place of a word."""
    spelled = _UNSEEN.sub(lambda run: " ".join(map(_code, run[0])) if run[0][0] != " " else "␣" * len(run[0]), text)
    spelled = printable(spelled)
    return "◌" + spelled if spelled and unicodedata.category(spelled[0]) in ("Mn", "Me") else spelled


def unspelled(text: str) -> str:
    """Undoes `visible`, so that a key can be searched for as it is shown."""

    def meant(match: regex.Match[str]) -> str:
        if match[0][0] == "\\":
            return match[0].encode().decode("unicode_escape")
        return chr(int(match[1], 16)) if match[1] else {"␣": " ", "◌": ""}[match[0]]

    return _SPELLED.sub(meant, text).encode(errors="replace").decode()


def key_text(key: str, longest: int = LONGEST_KEY) -> str:
    """Returns a key as a page shows it: on one line, with blanks spelled out, and shortened."""
    shown = visible(key[: 2 * longest])
    return shown if len(shown) <= longest + 1 else shown[:longest].rstrip() + "…"


def is_right_to_left(text: str) -> bool:
    """Goes by the first letter that has a direction, as HTML's dir="auto" does."""
    return next((kind for kind in map(unicodedata.bidirectional, text) if kind in ("L", "R", "AL")), "L") != "L"


def frequency(per_million: float) -> str:
    return f"{per_million:,.0f}" if per_million >= 100 or not per_million else f"{per_million:#.3g}".rstrip(".")


def _code(char: str) -> str:
    return f"U+{ord(char):04X}"
