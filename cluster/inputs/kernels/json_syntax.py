"""Checks JSON lines. Arrow skims over the fields that it is not asked for, and misses what is malformed inside them.

Each function takes the place where something should begin, and returns the place after it, or -1 if it is not there.
The data must be followed by a NUL, as that of a `bytes` object is: nothing matches it, so no loop runs past it.
"""

from cluster.native.language import U8, inline, kernel, routine, trailing_zeros, without_lowest
from cluster.native.vectors import BLOCK, bits, equal, load_block

QUOTE, BACKSLASH, LINE_END, SPACE, TAB, COMMA, COLON, POINT, PLUS, MINUS, ZERO = b'"\\\n \t,:.+-0'
OBJECT, ARRAY, LETTER_A, LETTER_E, LETTER_U = b"{[aeu"
TO_CLOSER = ord("}") - ord("{")  # and from [ to ]
LOWER_CASE = 0x20
ESCAPES = tuple(b'"\\/bfnrt')
TRUE, FALSE, NULL = (tuple(word) for word in (b"true", b"alse", b"null"))
LETTER_F, LETTER_N, LETTER_T = b"fnt"

DEEPEST = 60  # the open brackets are the bits of one integer
MOST_DIGITS = 1000


@inline
def after_spaces(data: U8, at: int) -> int:
    while data[at] == SPACE or data[at] == TAB:
        at += 1
    return at


@inline
def is_digit(byte: int) -> bool:
    return ZERO <= byte < ZERO + 10


@inline
def after_escape(data: U8, at: int) -> int:
    if data[at] != LETTER_U:
        return at + 1 if data[at] in ESCAPES else -1
    for digit in range(at + 1, at + 5):
        if not (is_digit(data[digit]) or LETTER_A <= data[digit] | LOWER_CASE < LETTER_A + 6):
            return -1
    return at + 5


@routine
def after_string(data: U8, at: int, size: int) -> int:
    if data[at] != QUOTE:
        return -1
    at += 1
    while at < size:
        base, stops, end = at, 1, at + 1  # near the end, a byte at a time
        if at + BLOCK <= size:
            block, following = load_block(data + at), load_block(data + (at + 1))
            escapes = equal(block, BACKSLASH) & ~equal(following, LETTER_N)  # the usual one needs no look
            stops, end = bits(equal(block, QUOTE) | equal(block, LINE_END) | escapes), at + BLOCK
        while stops:
            place, stops = base + trailing_zeros(stops), without_lowest(stops)
            if place >= at:
                if data[place] == QUOTE:
                    return place + 1
                if data[place] == BACKSLASH:
                    at = after_escape(data, place + 1)
                if at < 0 or data[place] == LINE_END:
                    return -1
        at = max(at, end)
    return -1


@inline
def after_digits(data: U8, start: int) -> int:
    at = start
    while is_digit(data[at]):
        at += 1
    return at if 0 < at - start <= MOST_DIGITS else -1


@inline
def after_number(data: U8, at: int) -> int:
    at += data[at] == MINUS
    at = at + 1 if data[at] == ZERO else after_digits(data, at)
    if at >= 0 and data[at] == POINT:
        at = after_digits(data, at + 1)
    if at >= 0 and data[at] | LOWER_CASE == LETTER_E:
        at = after_digits(data, at + 1 + (data[at + 1] == PLUS or data[at + 1] == MINUS))
    return at


@inline
def after_scalar(data: U8, at: int, size: int) -> int:
    first = data[at]
    if first == QUOTE:
        return after_string(data, at, size)
    if first not in (LETTER_T, LETTER_F, LETTER_N):
        return after_number(data, at)
    at += first == LETTER_F
    for letter in TRUE if first == LETTER_T else FALSE if first == LETTER_F else NULL:
        if data[at] != letter:
            return -1
        at += 1
    return at


@inline
def after_key(data: U8, at: int, size: int) -> int:
    at = after_string(data, at, size)
    if at < 0:
        return -1
    at = after_spaces(data, at)
    return after_spaces(data, at + 1) if data[at] == COLON else -1


@inline
def after_object(data: U8, at: int, size: int) -> int:
    opened = 1  # then a bit for each open bracket: 1 for an object
    while at >= 0 and not opened >> DEEPEST:
        first = data[at]
        if first in (OBJECT, ARRAY):
            opened = opened << 1 | (first == OBJECT)
            at = after_spaces(data, at + 1)
            if data[at] != first + TO_CLOSER:
                at = after_key(data, at, size) if first == OBJECT else at
                continue
        else:
            at = after_scalar(data, at, size)
            if at < 0:
                return -1
            at = after_spaces(data, at)
        while data[at] == (OBJECT if opened & 1 else ARRAY) + TO_CLOSER:
            opened, at = opened >> 1, after_spaces(data, at + 1)
            if opened == 1:
                return at
        if data[at] != COMMA:
            return -1
        at = after_spaces(data, at + 1)
        at = after_key(data, at, size) if opened & 1 else at
    return -1


@kernel
def count_objects(data: U8, size: int) -> int:
    """How many lines hold one well-formed object, or -1 if any line holds something else than that or spaces."""
    at = objects = 0
    while at < size:
        at = after_spaces(data, at)
        if data[at] == OBJECT:
            at, objects = after_object(data, at, size), objects + 1
        if at < 0 or (at < size and data[at] != LINE_END):
            return -1
        at += 1
    return objects
