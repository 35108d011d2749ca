"""Splits CSV and TSV into cells, and notes how well the quoting fits.

`data` must be followed by eight line feeds, which end every search, and `text` must have room for as much as both.
`dialect` holds the fields of a `Dialect`, in order. A row that more data could change is left for the next call.
"""

from cluster.inputs.kernels import (
    BACKSLASH_ANYWHERE,
    BAD_AT,
    BAD_ROWS,
    CELLS,
    DOUBLE,
    ESCAPED,
    ESCAPED_ROWS,
    HEADER_ROWS,
    JOINED_AT,
    NO_QUOTES,
    OVERFULL,
    RAGGED_LINES,
    ROWS,
    SEVERAL_LINES,
    SIGNS,
    STRAY,
    STRAY_ROWS,
    UNCLOSED,
    UNUSUAL,
    UNUSUAL_ROWS,
)
from cluster.inputs.kernels.json_syntax import BACKSLASH, COMMA, QUOTE, SPACE, TAB
from cluster.native.language import (
    I64,
    U8,
    copy_bytes,
    inline,
    kernel,
    load_word,
    routine,
    signed,
    store_word,
    trailing_zeros,
    wrapping_add,
)

LF, CR = b"\n\r"
BYTE_ORDER_MARK = 0xBFBBEF  # as the low bytes of a word
SEPARATOR, QUOTING, SPACED, CR_ENDS_ROWS, ONE_COLUMN, MAY_BE_PLAIN = range(6)
ONES, HIGH_BITS = 0x0101010101010101, signed(0x8080808080808080)


@inline
def matches(word: int, byte: int) -> int:
    """The lowest bit that is set lies in the first of the word's bytes that equals `byte`."""
    difference = word ^ (ONES * byte)
    return wrapping_add(difference, -ONES) & ~difference & HIGH_BITS


@inline
def copy_plain(data: U8, at: int, text: U8, filled: int, one: int, other: int) -> tuple[int, int]:
    """Copies up to the next quote, line break, or either of two other bytes."""
    while True:
        word = load_word(data + at)
        store_word(text + filled, word)
        found = matches(word, QUOTE) | matches(word, LF) | matches(word, CR) | matches(word, one) | matches(word, other)
        if found:
            size = trailing_zeros(found) >> 3
            return at + size, filled + size
        at, filled = at + 8, filled + 8


@inline
def line_end_size(data: U8, at: int, dialect: I64) -> int:
    """The size of the line end that begins here, or 0."""
    if data[at] != CR:
        return 1 if data[at] == LF else 0
    if data[at + 1] == LF:
        return 2
    return 3 if data[at + 1] == CR and data[at + 2] == LF else dialect[CR_ENDS_ROWS]


@inline
def is_blank(text: U8, start: int, end: int) -> bool:
    while start < end and (text[start] == SPACE or text[start] == TAB):
        start += 1
    return start == end


@inline
def needs_quotes(text: U8, start: int, end: int) -> bool:
    """Whether a usual writer of TSV would quote this. Excel does for a comma, and Polars for an empty string."""
    for at in range(start, end):
        if text[at] in (QUOTE, TAB, LF, CR, COMMA):
            return True
    return start == end


@inline
def copy_quoted(data: U8, at: int, size: int, dialect: I64, text: U8, filled: int) -> tuple[int, int, int]:
    """Copies from after an opening quote. Returns the place after the closing one, `filled` and the signs."""
    escape, signs = QUOTE if dialect[QUOTING] == DOUBLE else BACKSLASH, 0
    while True:
        at, filled = copy_plain(data, at, text, filled, escape, escape)
        if at >= size:
            return size, filled, UNCLOSED
        byte, following = data[at], data[at + 1]
        if byte == escape and following in (QUOTE, escape):
            signs |= ESCAPED if following == QUOTE else 0
            at += 1
        elif byte == QUOTE:
            return at + 1, filled, signs
        elif byte != BACKSLASH:
            signs |= SEVERAL_LINES
        elif dialect[QUOTING] == BACKSLASH_ANYWHERE:
            signs |= STRAY
        text[filled] = data[at]
        at, filled = at + 1, filled + 1


@inline
def copy_unquoted(data: U8, at: int, size: int, dialect: I64, text: U8, filled: int) -> tuple[int, int, int]:
    """Copies up to the end of a cell. Returns that place, `filled` and the signs."""
    separator, signs = LF if dialect[ONE_COLUMN] else dialect[SEPARATOR], 0
    escape = BACKSLASH if dialect[QUOTING] == BACKSLASH_ANYWHERE else LF
    while True:
        at, filled = copy_plain(data, at, text, filled, separator, escape)
        byte, following = data[at], data[at + 1]
        if byte == separator or line_end_size(data, at, dialect):
            return at, filled, signs
        if byte == BACKSLASH and at + 1 < size and following in (QUOTE, BACKSLASH, LF, CR, dialect[SEPARATOR]):
            signs |= ESCAPED | UNUSUAL if following == QUOTE else SEVERAL_LINES if following == LF else 0
            if following == LF and at + 2 == size:  # writers end the last row too
                signs |= STRAY
            at += 1
        elif byte != CR and dialect[QUOTING] != NO_QUOTES:
            signs |= STRAY
        text[filled] = data[at]
        at, filled = at + 1, filled + 1


@inline
def read_row(
    data: U8, at: int, size: int, ended: int, dialect: I64, width: int, text: U8, edges: I64
) -> tuple[int, int, int]:
    """Returns where the next row begins (-1 if more data is needed), the number of cells, and the signs.

    The cells go into `text` from `edges[0]` on, and the ends of the first `width` into the rest of `edges`.
    """
    filled, cells, signs = edges[0], 0, 0
    while True:
        while dialect[SPACED] and data[at] == SPACE:
            at += 1
        start, opened, inside = filled, at, 0
        is_quoted = data[at] == QUOTE and dialect[QUOTING] != NO_QUOTES
        if is_quoted:
            at, filled, inside = copy_quoted(data, at + 1, size, dialect, text, filled)
            if dialect[MAY_BE_PLAIN] and not needs_quotes(text, start, filled):
                signs |= UNUSUAL
        closed = filled
        at, filled, outside = copy_unquoted(data, at, size, dialect, text, filled)
        if at + 3 > size and not ended:  # CR CR LF is the longest line end
            return -1, 0, 0
        if is_quoted and not is_blank(text, closed, filled):
            # After a line break, what looks like the closing quote most likely opens a cell of a later row.
            inside |= UNCLOSED if inside & SEVERAL_LINES else STRAY
        if inside & UNCLOSED:
            while not line_end_size(data, opened, dialect):
                opened += 1
            return min(opened + line_end_size(data, opened, dialect), size), cells + 1, UNCLOSED
        cells, signs = cells + 1, signs | inside | outside | (STRAY if is_quoted and filled > closed else 0)
        if cells <= width:
            edges[cells] = filled
        elif not is_blank(text, start, filled):
            signs |= OVERFULL
        if data[at] != dialect[SEPARATOR]:
            return min(at + line_end_size(data, at, dialect), size), cells, signs
        at += 1


@inline
def is_header(data: U8, start: int, end: int, header: U8, size: int) -> bool:
    """Whether a row is written just as the header is, after any byte order mark."""
    if load_word(data + start) & 0xFFFFFF == BYTE_ORDER_MARK:
        start += 3
    same = 0
    while same < size and start + same < end and data[start + same] == header[same]:
        same += 1
    if same < size:
        return False
    while end > start and data[end - 1] in (LF, CR):
        end -= 1
    return end - start == size


@routine
def count_lines(data: U8, at: int, end: int, dialect: I64, width: int, cells: int) -> tuple[int, int]:
    """How many lines of a row are not empty, and how many of those have `width` or `cells` cells by themselves."""
    lines = whole = 0
    while at < end:
        start, parts = at, 1
        while not line_end_size(data, at, dialect):
            parts += data[at] == dialect[SEPARATOR]
            at += 1
        if at > start:
            lines, whole = lines + 1, whole + (parts in (width, cells))
        at += line_end_size(data, at, dialect)
    return lines, whole


@kernel
def split_row(
    data: U8, at: int, size: int, ended: int, dialect: I64, width: int, text: U8, edges: I64, figures: I64
) -> int:
    """`read_row`, for Python."""
    end, figures[CELLS], figures[SIGNS] = read_row(data, at, size, ended, dialect, width, text, edges)
    return end


@kernel
def split_rows(
    data: U8,
    size: int,
    ended: int,
    dialect: I64,
    width: int,
    header: U8,
    header_size: int,
    text: U8,
    edges: I64,
    places: I64,
    wanted: int,
    spans: I64,
    most_rows: int,
    figures: I64,
) -> int:
    """Splits up to `most_rows` rows that are not blank, malformed or `header` again, and returns where it stopped.

    For each of them and each of the `wanted` places, `spans` gets the cell's start and end in `text`, or -1 twice.
    CELLS and SIGNS describe the first malformed row. JOINED_AT and BAD_AT must be -1 at the start.
    """
    at = edges[0] = 0
    while at < size and figures[ROWS] < most_rows:
        end, cells, signs = read_row(data, at, size, ended, dialect, width, text, edges)
        if end < 0:
            break
        start, at, is_bad = at, end, signs & (UNCLOSED | OVERFULL)
        filled = edges[0 if is_bad else min(cells, width)]
        is_spaces = cells == 1 < width and data[start] != QUOTE and is_blank(text, edges[0], filled)
        if not is_bad and (filled == edges[0] or is_spaces):
            continue
        if header_size and is_header(data, start, end, header, header_size):
            figures[HEADER_ROWS] += 1
            continue
        lines = 1
        if signs & SEVERAL_LINES and (dialect[MAY_BE_PLAIN] or cells != width):
            lines, whole = count_lines(data, start, end, dialect, width, cells)
            # One short line among many whole rows must not make them one cell.
            if dialect[MAY_BE_PLAIN] and whole > 1 and 5 * whole >= 4 * lines:
                signs |= UNUSUAL
                if figures[JOINED_AT] < 0:
                    figures[JOINED_AT] = start
        figures[RAGGED_LINES] += lines if is_bad or cells != width else 0
        figures[STRAY_ROWS] += signs & STRAY != 0
        figures[ESCAPED_ROWS] += signs & ESCAPED != 0
        figures[UNUSUAL_ROWS] += signs & UNUSUAL != 0
        if is_bad:
            if not figures[BAD_ROWS]:
                figures[BAD_AT], figures[CELLS], figures[SIGNS] = start, cells, signs
            figures[BAD_ROWS] += 1
            continue
        for column in range(wanted):
            place, span = places[column], spans + 2 * (figures[ROWS] * wanted + column)
            span[0], span[1] = (edges[place], edges[place + 1]) if place < cells else (-1, -1)
        figures[ROWS] += 1
        edges[0] = filled
    return at


@kernel
def gather_columns(text: U8, spans: I64, rows: int, wanted: int, offsets: I64, out: U8) -> None:
    """Copies the cells that `split_rows` found into one Arrow array, column after column."""
    filled = offsets[0] = 0
    for column in range(wanted):
        for row in range(rows):
            span = spans + 2 * (row * wanted + column)
            copy_bytes(out + filled, text + span[0], span[1] - span[0])
            filled += span[1] - span[0]
            offsets[column * rows + row + 1] = filled
