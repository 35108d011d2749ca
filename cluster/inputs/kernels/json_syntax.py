"""Checks lines of JSON, and on the way copies out the values under the wanted keys.

Each `after_` function takes the place where something should begin, and returns the place after it. At a fault it
returns the complement of that place, which is negative. The data ends with a line end, which stops every loop.
"""

from cluster.inputs import kernels as k
from cluster.inputs.kernels import Bracket, JsonState
from cluster.native.language import (
    I64,
    U8,
    compare_bytes,
    constant,
    copy_bytes,
    inline,
    kernel,
    load_word,
    signed,
    store_word,
    trailing_zeros,
    without_lowest,
    wrapping_add,
)
from cluster.native.vectors import BLOCK, bits, equal, load_block, store_block

QUOTE, BACKSLASH, LINE_END, RETURN, SPACE, TAB, COMMA, COLON, POINT, PLUS, MINUS, ZERO = b'"\\\n\r \t,:.+-0'
OPEN_OBJECT, OPEN_LIST, CLOSE_OBJECT, CLOSE_LIST, LETTER_E, RECORD_SEPARATOR = b"{[}]e\x1e"
TRUE, FALSE, NULL, NAN, INFINITY, UNICODE_ESCAPE, BYTE_ORDER_MARK = (
    int.from_bytes(word, "little")
    for word in (b"true", b"false", b"null", b"NaN", b"Infinity", b"\\u", b"\xef\xbb\xbf")
)
TO_CLOSER = CLOSE_OBJECT - OPEN_OBJECT  # and from [ to ]
HIGH_BITS, BELOW_VISIBLE = signed(0x8080808080808080), -0x2121212121212121

_ESCAPES = dict(zip(b'"\\/bfnrt', b'"\\/\b\f\n\r\t', strict=True))
unescaped = constant(U8, [_ESCAPES.get(byte, 0) for byte in range(256)])
hex_digits = constant(I64, ["0123456789abcdef".find(chr(byte).lower()) for byte in range(256)])


@inline
def first_bytes(data: U8, size: int) -> int:
    """Up to eight bytes as an integer, with the first as the lowest."""
    return load_word(data) & (-1 if size >= 8 else (1 << 8 * size) - 1)


@inline
def after_spaces(data: U8, at: int) -> int:
    while data[at] == SPACE or data[at] == TAB:
        at += 1
    return at


@inline
def escaped_code(escape: U8) -> int:
    """The number in `\\uXXXX`, or a negative one if the bytes are anything else."""
    digits = hex_digits()
    code = digits[escape[2]] << 12 | digits[escape[3]] << 8 | digits[escape[4]] << 4 | digits[escape[5]]
    return code if first_bytes(escape, 2) == UNICODE_ESCAPE else -1


@inline
def as_utf8(code: int) -> tuple[int, int]:
    """A character's bytes as an integer, and their number."""
    last = 0x80 | code & 63
    if code < 0x80:
        return code, 1
    if code < 0x800:
        return 0xC0 | code >> 6 | last << 8, 2
    last = 0x80 | code >> 6 & 63 | last << 8
    if code < 0x10000:
        return 0xE0 | code >> 12 | last << 8, 3
    return 0xF0 | code >> 18 | (0x80 | code >> 12 & 63 | last << 8) << 8, 4


@inline
def after_escape(state: JsonState, data: U8, at: int, copy: U8) -> tuple[int, int]:
    """Also writes its character to `copy`, and returns that one's size. A lone surrogate is encoded like any other."""
    copy[0] = unescaped()[data[at + 1]]
    if copy[0]:
        return at + 2, 1
    code = escaped_code(data + at)
    if code < 0:
        return ~at, 0
    if code >> 10 == 0x36 and escaped_code(data + (at + 6)) >> 10 == 0x37:  # a pair of surrogates
        at += 6
        code = 0x10000 + ((code & 0x3FF) << 10 | escaped_code(data + at) & 0x3FF)
    elif code >> 11 == 0x1B:
        state.halves = 1
    word, size = as_utf8(code)
    store_word(copy, word)
    return at + 6, size


@inline
def stops_in(data: U8) -> int:
    """Returns a bit for each quote, backslash and line end in a block."""
    block = load_block(data)
    return bits(equal(block, QUOTE) | equal(block, BACKSLASH) | equal(block, LINE_END) | equal(block, RETURN))


@inline
def after_string(state: JsonState, data: U8, at: int, copy: U8) -> tuple[int, int]:
    """Also unescapes the string into `copy`, and returns its size. It copies whole blocks, and anew after escapes."""
    base = at = at + 1
    size, following = 0, stops_in(data + base)
    while True:
        store_block(copy + size, load_block(data + at))
        stops, following = following, stops_in(data + (base + BLOCK))
        while stops:
            place, stops = base + trailing_zeros(stops), without_lowest(stops)
            if place >= at:  # or else it is part of an escape
                size += place - at
                if data[place] != BACKSLASH:
                    return place + 1 if data[place] == QUOTE else ~place, size
                at, length = after_escape(state, data, place, copy + size)
                if at < 0:
                    return at, size
                size += length
                store_block(copy + size, load_block(data + at))
        base += BLOCK
        rest = max(0, base - at)
        at, size = at + rest, size + rest


@inline
def after_digits(data: U8, start: int) -> int:
    at = start
    while ZERO <= data[at] < ZERO + 10:
        at += 1
    return at if at > start else ~at


@inline
def after_literal(data: U8, start: int) -> tuple[int, int]:
    """Passes a number, a boolean or null, and also returns its kind."""
    if first_bytes(data + start, 4) == NULL:
        return start + 4, k.NULL
    if first_bytes(data + start, 4) == TRUE:
        return start + 4, k.BOOLEAN
    if first_bytes(data + start, 5) == FALSE:
        return start + 5, k.BOOLEAN
    if first_bytes(data + start, 3) == NAN:
        return start + 3, k.NULL | k.FRACTION
    at = start + (data[start] == MINUS)
    if load_word(data + at) == INFINITY:
        return at + 8, k.FRACTION
    at = whole = at + 1 if data[at] == ZERO else after_digits(data, at)
    if at >= 0 and data[at] == POINT:
        at = after_digits(data, at + 1)
    if at >= 0 and data[at] | SPACE == LETTER_E:
        at = after_digits(data, at + 1 + (data[at + 1] in (PLUS, MINUS)))
    return at, k.INTEGER if at == whole else k.FRACTION


@inline
def may_be_among(key: U8, size: int, names: I64) -> bool:
    """Whether a key may match one of the names, going by its first eight bytes.

    Only one of visible ASCII is ever ruled out. `names` are as in the state.
    """
    word, mask = first_bytes(key, size), -1 if size >= 8 else (1 << 8 * size) - 1
    if not names or (wrapping_add(word, BELOW_VISIBLE) | word) & HIGH_BITS & mask:
        return True
    while names[0] and names[0] != word | k.LOWER_CASE:
        names = names + 1
    return names[0] != 0


@inline
def number_of_key(state: JsonState, size: int) -> int:
    """Numbers the key that has just been copied to the end of the others."""
    keys, edges, count = state.key_texts, state.key_edges, state.keys
    for key in range(1, min(count, k.SHARED_KEYS)):
        if edges[key + 1] - edges[key] == size and not compare_bytes(keys + edges[key], keys + edges[count], size):
            return key
    edges[count + 1], state.keys = edges[count] + size, count + 1
    return count


@inline
def note(state: JsonState, kind: int, owner: int, key: int, member: int, start: int, end: int, depth: int) -> None:
    row = state.table + state.values * k.VALUE_FIELDS
    row[k.KIND], row[k.OWNER], row[k.KEY], row[k.MEMBER] = kind, owner, key, member
    row[k.START], row[k.END], row[k.COPY], row[k.LEVEL] = start, end, state.copied, depth
    state.values += 1


@inline
def fault(state: JsonState, problem: int, at: int) -> int:
    state.problem = problem
    return ~at


@inline
def after_key(state: JsonState, data: U8, at: int, bracket: Bracket) -> tuple[int, int]:
    """Passes a key and its colon, in the object that `bracket` describes. Also returns its number, or else -1."""
    if data[at] != QUOTE:
        return ~at, -1
    copy = state.key_texts + state.key_edges[state.keys]
    at, size = after_string(state, data, at, copy)
    if at < 0:
        return at, -1
    at, key = after_spaces(data, at), -1
    if bracket.key >= 0 and may_be_among(copy, size, bracket.names):
        key = number_of_key(state, size)
        bit = 1 << min(key, k.SHARED_KEYS)
        state.may_repeat |= bracket.seen & bit
        bracket.seen |= bit
    return after_spaces(data, at + 1) if data[at] == COLON else ~at, key


@inline
def after_value(state: JsonState, data: U8, at: int, line: int) -> int:
    """Passes one of a line's own values, and notes it with all that is wanted in it. A list stands for its items."""
    bracket, depth = state.brackets, 0
    owner, key, member, listed = line, 0, 0, 0  # of the next value, which is unwanted if its key is negative
    while True:
        first, start, size, noted = data[at], at, 0, -1
        copy, opens = state.texts + state.copied, first in (OPEN_OBJECT, OPEN_LIST)
        state.items += 1 + (depth > 0 and not listed)
        if state.items > state.most_items:
            return fault(state, k.TOO_MANY, at)
        if first == QUOTE:
            at, size = after_string(state, data, at, copy)
            kind = k.STRING
        elif opens:
            at, kind = after_spaces(data, at + 1), k.OBJECT if first == OPEN_OBJECT else k.NULL | k.LISTED
        else:
            at, kind = after_literal(data, at)
            if key >= 0 and at >= 0 and not kind & k.NULL:
                size = at - start
                copy_bytes(copy, data + start, size)
        if at < 0:
            return at

        is_record, is_filled = key == 0 and state.holds_records != 0, opens and data[at] != first + TO_CLOSER
        if key >= 0 and not (first == OPEN_LIST and (is_filled or is_record)):
            if is_record and not kind & (k.OBJECT | k.NULL):
                return fault(state, k.NO_OBJECT, start)
            noted = state.values
            note(state, kind | listed, owner, key, member, start, at, depth)
            state.copied += size
        if opens:
            if depth == state.deepest:
                return fault(state, k.TOO_DEEP, start)
            bracket, depth = bracket + 1, depth + 1
            bracket.closer, bracket.noted, bracket.seen = first + TO_CLOSER, noted, 0
            bracket.owner, bracket.key, bracket.member = owner, key, member
            bracket.names = state.top_names if is_record else state.inner_names

        if not is_filled:
            at = after_spaces(data, at)
            while depth and data[at] == bracket.closer:
                if bracket.noted >= 0:
                    state.table[bracket.noted * k.VALUE_FIELDS + k.END] = at + 1
                at, bracket, depth = after_spaces(data, at + 1), bracket + -1, depth - 1
            if not depth:
                return at
            if data[at] != COMMA:
                return ~at
            at = after_spaces(data, at + 1)
        if bracket.closer == CLOSE_LIST:
            owner, key, member, listed = bracket.owner, bracket.key, bracket.member, k.LISTED
        else:
            owner, member, listed = bracket.noted, at, 0
            at, key = after_key(state, data, at, bracket)
            if at < 0:
                return at


@kernel
def parse_lines(state: JsonState, data: U8, size: int) -> None:
    """Notes the values of each line, or else one BAD value for it.

    A line of records may hold several, or lists of them. Any other line holds one value at most.
    """
    at = line = 0
    while at < size:
        values, copied = state.values, state.copied
        state.items, state.problem = 0, k.MALFORMED
        while at >= 0 and data[at] not in (LINE_END, RETURN):
            if data[at] in (SPACE, TAB) or (state.holds_records and data[at] in (COMMA, RECORD_SEPARATOR)):
                at += 1
            elif first_bytes(data + at, 3) == BYTE_ORDER_MARK:  # joined files leave them between records
                at += 3
            elif state.items and not state.holds_records:
                at = ~at
            else:
                at = after_value(state, data, at, line)
        if at < 0:
            start = at = ~at
            while data[at] not in (LINE_END, RETURN):
                at += 1
            state.values, state.copied = values, copied
            note(state, k.BAD, line, 0, state.problem, start, at, 0)
        at, line = at + 1, line + 1


@kernel
def as_lines(data: U8, offsets: I64, count: int, lines: U8) -> None:
    """Copies strings, each to a line of its own. Their own line ends become spaces."""
    for line in range(count):
        target = lines + (line - offsets[0])
        for at in range(offsets[line], offsets[line + 1]):
            target[at] = SPACE if data[at] in (LINE_END, RETURN) else data[at]
        target[offsets[line + 1]] = LINE_END
