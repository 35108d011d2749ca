"""Keeps users' text from acting on a terminal."""

import unicodedata

# Controls, line and paragraph separators, and the stand-ins for bytes of a file name that are not UTF-8.
ACTIVE_CATEGORIES = frozenset({"Cc", "Zl", "Zp", "Cs"})
# Direction marks and overrides, which would reorder the rest of the line.
DIRECTION_CONTROLS = frozenset("\u061c\u200e\u200f\u202a\u202b\u202c\u202d\u202e\u2066\u2067\u2068\u2069")


def printable(text: str) -> str:
    """Puts `text` on one line, with whatever a terminal would act on spelled out, as in `\\n` or `\\x1b`."""
    if text.isprintable():
        return text
    active = {char for char in text if char in DIRECTION_CONTROLS or unicodedata.category(char) in ACTIVE_CATEGORIES}
    return "".join(char.encode("unicode_escape").decode() if char in active else char for char in text)


def harmless(message: str) -> str:
    """Does as `printable`, but keeps the line ends."""
    return "\n".join(map(printable, message.split("\n")))
