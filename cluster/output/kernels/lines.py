"""Writes columns as lines of text."""

from cluster.native.language import I64, U8, as_i64, as_u8, copy_within, inline, kernel, shift_right, store_word
from cluster.output.kernels import AFTER, AFTER_SIZE, ESCAPED, FIELD_WORDS, KIND, NUMBER, SLACK, TEXT, VALUES, VERBATIM

ZERO, QUOTE, BACKSLASH, SPACE, APOSTROPHE, COMMA, SEMICOLON = b"0\"\\ ',;"
EQUALS, PLUS, MINUS, AT, TAB, LF, CR = b"=+-@\t\n\r"
FULL_WIDTH = 0xFEE0  # from an ASCII sign to its wide form, which spreadsheets in East Asian locales take for it


@kernel
def may_need_escapes(text: U8, size: int) -> int:
    """Whether there is a control, a quote or a backslash. TSV and JSON escape nothing else."""
    found = False
    for i in range(size):
        found |= (text[i] < SPACE) | (text[i] == QUOTE) | (text[i] == BACKSLASH)
    return found


@inline
def put_number(out: U8, number: int) -> int:
    if number < 10:
        out[0] = ZERO + number
        return 1
    size, rest = 0, number
    while rest:
        size, rest = size + 1, rest // 10
    for place in range(size - 1, -1, -1):
        out[place], number = ZERO + number % 10, number // 10
    return size


@inline
def put_verbatim(out: U8, text: U8, size: int, readable: int) -> int:
    copy_within(out, text, size, readable)
    return size


@inline
def put_escaped(out: U8, text: U8, size: int, escapes: I64) -> int:
    place = 0
    for i in range(size):
        escape = escapes[text[i]]
        store_word(out + place, escape)
        place += shift_right(escape, 56)
    return place


@inline
def could_be_formula(text: U8, size: int) -> bool:
    start = 0
    while start < size and text[start] in (SPACE, APOSTROPHE):  # an import may trim the one, and ours drops the other
        start += 1
    if start == size:
        return False
    sign = text[start]
    if sign == 0xEF:  # opens U+F000 to U+FFFF
        sign = (0xF000 | (text[start + 1] & 0x3F) << 6 | text[start + 2] & 0x3F) - FULL_WIDTH
        return sign in (EQUALS, PLUS, MINUS, AT)
    return sign in (EQUALS, PLUS, MINUS, AT, TAB, LF, CR)


@inline
def put_csv_cell(out: U8, text: U8, size: int, escapes: I64, guarded: I64) -> int:
    quoted = size == 0 or text[0] == SPACE or text[size - 1] == SPACE
    for i in range(size):
        quoted |= (text[i] < SPACE) | (text[i] == QUOTE) | (text[i] == COMMA) | (text[i] == SEMICOLON)
    out[0] = QUOTE
    place = int(quoted)
    if could_be_formula(text, size):
        out[place] = APOSTROPHE
        place += 1
        guarded[0] += 1
    place += put_escaped(out + place, text, size, escapes)
    out[place] = QUOTE
    return place + quoted


@kernel
def write_lines(fields: I64, width: int, rows: int, escapes: I64, out: U8, guarded: I64) -> int:
    """Returns the bytes written. `escapes` has a word for each byte: what stands for it, and on top how long that is.

    Numbers are 0 or more. `guarded` counts the CSV cells that got an apostrophe.
    """
    place = 0
    for row in range(rows):
        for column in range(width):
            field = fields + FIELD_WORDS * column
            values = as_i64(field[VALUES])
            if field[KIND] == NUMBER:
                place += put_number(out + place, values[row])
            else:
                text, size = as_u8(field[TEXT]) + values[row], values[row + 1] - values[row]
                if field[KIND] == VERBATIM:
                    place += put_verbatim(out + place, text, size, values[rows] - values[row])
                elif field[KIND] == ESCAPED:
                    place += put_escaped(out + place, text, size, escapes)
                else:
                    place += put_csv_cell(out + place, text, size, escapes, guarded)
            place += put_verbatim(out + place, as_u8(field[AFTER]), field[AFTER_SIZE], SLACK)
    return place
