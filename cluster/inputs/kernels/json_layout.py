"""Follows the brackets of JSON that may be malformed, to give each record a line."""

from cluster.inputs import kernels as k
from cluster.inputs.kernels.json_syntax import (
    BACKSLASH,
    CLOSE_LIST,
    CLOSE_OBJECT,
    COMMA,
    LINE_END,
    OPEN_LIST,
    OPEN_OBJECT,
    QUOTE,
    RETURN,
    SPACE,
)
from cluster.native.language import I64, U8, inline, kernel


@inline
def string_end(data: U8, at: int, size: int) -> int:
    """The place of the quote that closes the string which opens here, or else of its line's end."""
    at += 1
    while at < size and data[at] not in (QUOTE, LINE_END, RETURN):
        at += 2 if data[at] == BACKSLASH and at + 1 < size and data[at + 1] in (QUOTE, BACKSLASH) else 1
    return at


@kernel
def put_on_lines(data: U8, size: int, depth: int, level: int, enough: int, found: I64) -> int:
    """Gives each record at depth `level` a line, in place, until `enough` bytes of whole ones are done.

    `found` gets where it stopped, the end of the last whole record, and the depth there.
    """
    at, cut, cut_depth, verdict = 0, 0, depth, k.FINE
    while at < size and cut < enough:
        byte = data[at]
        opens, closes = byte in (OPEN_OBJECT, OPEN_LIST), byte in (CLOSE_OBJECT, CLOSE_LIST)
        if byte == QUOTE:
            at = string_end(data, at, size)
            if at == size or data[at] != QUOTE:
                verdict = k.OPEN_STRING
                break
        elif opens or closes or byte in (COMMA, LINE_END, RETURN):
            depth += opens - closes
            if depth < (level if byte == CLOSE_OBJECT else 0):
                verdict = k.STRAY_BRACKET
                break
            if depth + closes <= level:  # commas, line ends and the array's own brackets
                data[at] = LINE_END
            elif byte in (LINE_END, RETURN):
                data[at] = SPACE
            if depth <= level:
                cut, cut_depth = at + 1, depth
        at += 1
    found[0], found[1], found[2] = at, cut, cut_depth
    return verdict
