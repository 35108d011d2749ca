"""Finds where a text can be cut without changing its tokens. The text may be invalid, and is not padded."""

from cluster.native.language import U8, below, inline, kernel, routine
from cluster.native.vectors import BLOCK, Block, any_high, between, equal, load_block, repeat
from cluster.text.kernels import ALNUM, CHARS, HOLE, LETTERS, LINES, MATCHES, WHITESPACE, WORDS
from cluster.text.kernels.unicode import (
    ALPHANUMERIC,
    DROPPED,
    HEBREW,
    JOINER,
    LETTER,
    MARK,
    REPLACEMENT,
    SPACE,
    UNSPACED,
    decode,
    kind_of,
)

ESCAPE = 0x1B
LF, CR, FULL_STOP, COMMA, SEMICOLON, BRACKET, ZERO, NINE, SMALL_A, SMALL_Z = b"\n\r.,;[09az"
QUOTE, SMALL_L, MIDDLE_DOT, GERSHAYIM, NON_JOINER, ZERO_WIDTH_JOINER = map(ord, '"l·\u05f4\u200c\u200d')

# Digits and semicolons in a colour code. With no limit, no place in a long list of numbers would be known to be safe.
_LONGEST_COLOUR = 128
_TWO_CHARACTERS = 8  # bytes, at most


@inline
def is_digit(byte: int) -> bool:
    return below(byte - ZERO, 10)


@inline
def _is_ascii_letter(byte: int) -> bool:
    return below((byte | 0x20) - SMALL_A, 26)


@inline
def is_ascii_alnum(byte: int) -> bool:
    return is_digit(byte) | _is_ascii_letter(byte)


@routine
def colour_size(start: U8, size: int) -> int:
    """Returns the size of the terminal colour code at `start`, or 0."""
    if size < 3 or start[0] != ESCAPE or start[1] != BRACKET:
        return 0
    end = 2
    while end < min(size - 1, 2 + _LONGEST_COLOUR) and (is_digit(start[end]) or start[end] == SEMICOLON):
        end += 1
    return end + 1 if _is_ascii_letter(start[end]) else 0


@inline
def _code_at(data: U8, place: int, end: int) -> int:
    lead = data[place]
    size = 1 + (lead >= 0x80) + (lead >= 0xE0) + (lead >= 0xF0)
    return decode(data + place)[0] if place + size <= end else REPLACEMENT


@inline
def _char_before(data: U8, place: int) -> tuple[int, int]:
    """Returns the code point and the start of the character before a place. It may read four bytes back."""
    start = place - 1
    while start > place - 4 and data[start] & 0xC0 == 0x80:
        start -= 1
    return _code_at(data, start, place), start


@inline
def is_zero_width(code: int) -> bool:
    return code in (NON_JOINER, ZERO_WIDTH_JOINER)


@inline
def _may_join(joiner: int, code: int) -> bool:
    """Tests whether a joiner can stay in a word with this character on one side of it."""
    if joiner in (FULL_STOP, COMMA):
        return is_digit(code) or (joiner == FULL_STOP and _is_ascii_letter(code))
    if joiner in (QUOTE, GERSHAYIM):
        return kind_of(code) & HEBREW != 0
    if joiner == MIDDLE_DOT:
        return code | 0x20 == SMALL_L
    return kind_of(code) & ALPHANUMERIC != 0 and kind_of(code) & UNSPACED == 0


@inline
def previous_code(chunk: U8, place: int) -> int:
    """Returns the character before a place in a chunk, which is padded."""
    return _char_before(chunk, place)[0]


@routine
def joins(chunk: U8, place: int) -> bool:
    """Tests whether the joiner at a place stays in a word that has reached it. It is not for points in numbers."""
    joiner, width = decode(chunk + place)
    before, after = previous_code(chunk, place), decode(chunk + (place + width))[0]
    if joiner in (FULL_STOP, COMMA):
        beside = kind_of(previous_code(chunk, place - 1)) | kind_of(decode(chunk + (place + 2))[0])
        letters = _is_ascii_letter(before) and _is_ascii_letter(after)
        return joiner == FULL_STOP and letters and not beside & ALPHANUMERIC
    return _may_join(joiner, before) and _may_join(joiner, after)


@inline
def _may_continue_word(data: U8, place: int, code: int) -> bool:
    """Tests whether a character may be in one word with the two before it, or change how those are cut."""
    before, start = _char_before(data, place)
    kind, earlier = kind_of(code), _char_before(data, start)[0]
    if (kind_of(before) | kind_of(earlier)) & DROPPED:
        return True
    if kind & UNSPACED and kind_of(before) & (MARK | UNSPACED) == 0:
        # It starts a run, but also keeps `a.b` before it from being one word.
        return _is_ascii_letter(before) and earlier == FULL_STOP
    if kind & ALPHANUMERIC:
        return kind_of(before) & ALPHANUMERIC != 0 or (kind_of(before) & JOINER != 0 and _may_join(before, code))
    if code == FULL_STOP and _is_ascii_letter(before):
        return kind_of(earlier) & ALPHANUMERIC == 0
    return kind & JOINER != 0 and (_may_join(code, before) or (is_zero_width(code) and is_zero_width(before)))


@inline
def _is_cut_of_words(data: U8, floor: int, place: int, end: int, code: int) -> bool:
    """Tests for a cut by the default rule."""
    if kind_of(code) & (MARK | DROPPED) or code == ESCAPE:
        return False
    if not kind_of(code) & (ALPHANUMERIC | JOINER) and code not in (BRACKET, SEMICOLON):
        return True
    if place - floor < _TWO_CHARACTERS or _may_continue_word(data, place, code):
        return False
    # A colour code is dropped, so none may hold this character, or hide those before it that have just been judged.
    start = floor
    while start < place and not (data[start] == ESCAPE and start + colour_size(data + start, end - start) >= place - 1):
        start += 1
    return start == place


@inline
def _parts_tokens(byte: int, code: int, mode: int) -> bool:
    """Tests for a separator, in the modes whose tokens are plain runs of characters."""
    if mode == ALNUM:
        return kind_of(code) & ALPHANUMERIC == 0
    if mode == LETTERS:
        return kind_of(code) & (LETTER | MARK) == 0
    if mode == WHITESPACE:
        return kind_of(code) & SPACE != 0 or byte == HOLE
    return byte in (LF, CR) or (mode == MATCHES and byte == HOLE)


@inline
def _is_cut(data: U8, floor: int, place: int, end: int, mode: int) -> bool:
    if mode == LINES:
        return place > floor and (data[place - 1] == LF or (data[place - 1] == CR and data[place] != LF))
    if mode == WORDS and place > floor and is_ascii_alnum(data[place - 1]) & is_ascii_alnum(data[place]):
        return False  # spares a long word the work below
    if data[place] & 0xC0 == 0x80:
        return False
    code = _code_at(data, place, end)
    if mode == WORDS:
        return _is_cut_of_words(data, floor, place, end, code)
    return mode == CHARS or _parts_tokens(data[place], code, mode)


@inline
def ascii_letters(block: Block) -> Block:
    return between(block | repeat(0x20), SMALL_A, SMALL_Z)


@inline
def ascii_alnum(block: Block) -> Block:
    return ascii_letters(block) | between(block, ZERO, NINE)


@inline
def line_ends(block: Block) -> Block:
    return equal(block, LF) | equal(block, CR)


@inline
def _is_inside_token(block: Block, mode: int) -> bool:
    """A quick test, which passes most of a very long token."""
    if mode in (LINES, MATCHES):
        return not any_high(line_ends(block) | equal(block, HOLE))
    if mode == WHITESPACE:
        return not any_high(~between(block, 0x21, 0x7E))
    return mode != CHARS and not any_high(~(ascii_letters(block) if mode == LETTERS else ascii_alnum(block)))


@kernel
def first_cut(data: U8, size: int, start: int, stop: int, mode: int, context: int) -> int:
    """Returns the first safe cut from `start` on, or `stop`. Each place is judged by `context` bytes on each side."""
    for first in range(start, stop, BLOCK - 1):
        if 0 < first <= size - BLOCK and _is_inside_token(load_block(data + (first - 1)), mode):
            continue
        for place in range(first, min(first + BLOCK - 1, stop)):
            if _is_cut(data, max(0, place - context), place, min(size, place + context), mode):
                return place
    return stop
