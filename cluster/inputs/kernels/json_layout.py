"""Follows the brackets of JSON that may be malformed, without building anything."""

from cluster.inputs import kernels as k
from cluster.inputs.kernels.json_syntax import ARRAY, BACKSLASH, COLON, COMMA, LINE_END, OBJECT, QUOTE, SPACE, TO_CLOSER
from cluster.native.language import I64, U8, inline, kernel

RETURN = ord("\r")
END_OBJECT, END_ARRAY = OBJECT + TO_CLOSER, ARRAY + TO_CLOSER


@inline
def string_end(data: U8, at: int, size: int) -> int:
    """The place of the quote that closes the string which opens here, or else of its line's end."""
    at += 1
    while at < size and data[at] not in (QUOTE, LINE_END, RETURN):
        at += 2 if data[at] == BACKSLASH and at + 1 < size and data[at + 1] in (QUOTE, BACKSLASH) else 1
    return at


@kernel
def check_limits(data: U8, size: int, most_items: int, deepest: int) -> int:
    """Whether any line has too many keys and values, or is too deep. An empty list or object counts twice."""
    at = items = depth = 0
    while at < size:
        if data[at] == QUOTE:
            at = string_end(data, at, size)
            if at == size:
                break
        byte = data[at]
        if byte == LINE_END:
            items = depth = 0
        items += byte in (COMMA, COLON, OBJECT, ARRAY)
        depth += (byte in (OBJECT, ARRAY)) - (byte in (END_OBJECT, END_ARRAY))
        if items > most_items or depth > deepest:
            return k.TOO_DEEP if depth > deepest else k.TOO_MANY
        at += 1
    return k.FINE


@kernel
def put_on_lines(data: U8, size: int, depth: int, level: int, enough: int, found: I64) -> int:
    """Gives each record at depth `level` a line, in place, until `enough` bytes of whole ones are done."""
    at, cut, cut_depth, verdict = 0, 0, depth, k.FINE
    while at < size and cut < enough:
        byte = data[at]
        if byte == QUOTE:
            at = string_end(data, at, size)
            if at == size or data[at] != QUOTE:
                verdict = k.OPEN_STRING
                break
        elif byte in (OBJECT, ARRAY, END_OBJECT, END_ARRAY, COMMA, LINE_END, RETURN):
            before = depth
            depth += (byte in (OBJECT, ARRAY)) - (byte in (END_OBJECT, END_ARRAY))
            if depth < (level if byte == END_OBJECT else 0):
                verdict = k.STRAY_BRACKET
                break
            if max(before, depth) <= level:  # commas, line ends and the array's own brackets
                data[at] = LINE_END
            elif byte in (LINE_END, RETURN):
                data[at] = SPACE
            if depth <= level:
                cut, cut_depth = at + 1, depth
        at += 1
    found[k.PLACE], found[k.DEPTH], found[k.CUT], found[k.CUT_DEPTH] = at, depth, cut, cut_depth
    return verdict
