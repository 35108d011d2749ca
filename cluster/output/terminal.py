"""Makes text fit for a terminal: unable to act on it, and laid out in columns."""

import unicodedata
from collections.abc import Collection, Sequence

# Controls, line and paragraph separators, and the stand-ins for bytes of a file name that are not UTF-8.
ACTIVE_CATEGORIES = frozenset({"Cc", "Zl", "Zp", "Cs"})
# Direction marks and overrides, which would reorder the rest of the line.
DIRECTION_CONTROLS = frozenset("\u061c\u200e\u200f\u202a\u202b\u202c\u202d\u202e\u2066\u2067\u2068\u2069")


def printable(text: str) -> str:
    """Puts `text` on one line, with whatever a terminal would act on spelled out, as in `\\n` or `\\x1b`."""
    if text.isprintable():
        return text
    return "".join(
        char.encode("unicode_escape").decode()
        if char in DIRECTION_CONTROLS or unicodedata.category(char) in ACTIVE_CATEGORIES
        else char
        for char in text
    )


def harmless(message: str) -> str:
    """Spells out whatever a terminal would act on, except for line ends."""
    return "\n".join(map(printable, message.split("\n")))


def encodable(text: str, encoding: str) -> str:
    """Spells out the characters that a terminal's encoding lacks, as in `\\xe9`."""
    return text.encode(encoding, "backslashreplace").decode(encoding)


def columns(rows: Sequence[Sequence[str]], right: Collection[int] = ()) -> list[str]:
    """Returns a printable line for each row. The columns numbered in `right` are aligned to the right."""
    from rich.cells import cell_len

    cells = [[printable(cell) for cell in row] for row in rows]
    widths = [max(map(cell_len, column)) for column in zip(*cells, strict=True)]

    def padded(place: int, cell: str) -> str:
        padding = " " * (widths[place] - cell_len(cell))
        return padding + cell if place in right else cell + padding

    return ["  ".join(padded(*cell) for cell in enumerate(row)).rstrip() for row in cells]


def print_columns(rows: Sequence[Sequence[str]], right: Collection[int] = ()) -> None:
    print(*columns(rows, right), sep="\n")
