"""Splits CSV and TSV into cells, and notes how well the quoting fits.

`data` must be followed by eight line feeds, which end every search, and `text` must have room for as much as both.
`dialect` holds the fields of a `Dialect`, in order. A row that more data could change is left for the next call.
"""

from cluster.inputs import kernels as k
from cluster.inputs.kernels import (
    BACKSLASH_ANYWHERE,
    DOUBLE,
    ESCAPED,
    NO_QUOTES,
    SEVERAL_LINES,
    STRAY,
    UNCLOSED,
    UNUSUAL,
)
from cluster.inputs.kernels.json_syntax import (
    BACKSLASH,
    BYTE_ORDER_MARK,
    COMMA,
    HIGH_BITS,
    QUOTE,
    SPACE,
    TAB,
    first_bytes,
)
from cluster.native.language import (
    I64,
    U8,
    U16,
    compare_bytes,
    copy_within,
    inline,
    kernel,
    load_word,
    routine,
    store_word,
    trailing_zeros,
    wrapping_add,
)

LF, CR = b"\n\r"
SEPARATOR, QUOTING, SPACED, CR_ENDS_ROWS, ONE_COLUMN, MAY_BE_PLAIN = range(6)
ONES = 0x0101010101010101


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
    data: U8, at: int, size: int, ended: int, dialect: I64, wanted: U8, width: int, text: U8, edges: I64
) -> tuple[int, int, int, int]:
    """Returns where the next row begins (-1 if more data is needed), its cells, how many are kept, and the signs.

    The wanted cells go into `text` from `edges[0]` on, and their ends into the rest of `edges`.
    """
    cells = kept = signs = filling = 0
    while True:
        while dialect[SPACED] and data[at] == SPACE:
            at += 1
        start = closed = edges[kept]
        opened, inside = at, 0
        is_quoted = data[at] == QUOTE and dialect[QUOTING] != NO_QUOTES
        if is_quoted:
            at, closed, inside = copy_quoted(data, at + 1, size, dialect, text, start)
            if dialect[MAY_BE_PLAIN] and not needs_quotes(text, start, closed):
                signs |= UNUSUAL
        at, filled, outside = copy_unquoted(data, at, size, dialect, text, closed)
        if at + 3 > size and not ended:  # CR CR LF is the longest line end
            return -1, 0, 0, 0
        if is_quoted and filled > closed:
            # After a line break, what looks like the closing quote most likely opens a cell of a later row.
            inside |= UNCLOSED if inside & SEVERAL_LINES and not is_blank(text, closed, filled) else STRAY
        if inside & UNCLOSED:
            while not line_end_size(data, opened, dialect):
                opened += 1
            return opened + line_end_size(data, opened, dialect), cells + 1, 0, UNCLOSED
        if cells < width:
            edges[kept + 1] = filled
            kept, filling = kept + wanted[cells], filling + filled - start
        elif not is_blank(text, start, filled):
            signs, filling = signs | k.OVERFULL, 1
        cells, signs = cells + 1, signs | inside | outside
        if data[at] != dialect[SEPARATOR]:
            if not filling or (cells == 1 < width and not is_quoted and is_blank(text, start, filled)):
                signs = k.BLANK
            return at + line_end_size(data, at, dialect), cells, kept, signs
        at += 1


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
def split_rows(
    data: U8,
    at: int,
    size: int,
    ended: int,
    dialect: I64,
    wanted: U8,
    width: int,
    header: U8,
    header_size: int,
    text: U8,
    edges: I64,
    starts: I64,
    firsts: I64,
    widths: I64,
    row_signs: U16,
    ragged: I64,
) -> int:
    """Splits whole rows from `at` on, and returns their number. Its last arrays are those that `RowBlock` describes.

    `wanted` has a 1 for each of the table's `width` columns whose cells go into `text`, with their offsets in `edges`.
    """
    rows = first_cell = edges[0] = ragged[0] = 0
    while at < size and rows < k.MOST_ROWS and first_cell < k.MOST_CELLS:
        end, cells, kept, signs = read_row(data, at, size, ended, dialect, wanted, width, text, edges + first_cell)
        if end < 0:
            break
        lines, first = 1, at + 3 * (first_bytes(data + at, 3) == BYTE_ORDER_MARK)
        spare = end - first - header_size
        if (
            header_size
            and 0 <= spare <= line_end_size(data, first + header_size, dialect)
            and not compare_bytes(data + first, header, header_size)
        ):
            signs = k.REPEATED_HEADER
        elif signs & SEVERAL_LINES and (dialect[MAY_BE_PLAIN] or cells != width):
            lines, whole = count_lines(data, at, end, dialect, width, cells)
            # One short line among many whole rows must not make them one cell.
            if dialect[MAY_BE_PLAIN] and whole > 1 and 5 * whole >= 4 * lines:
                signs |= UNUSUAL | k.JOINED
        if signs & UNCLOSED or (cells != width and signs < k.BLANK):
            ragged[0] += lines
        starts[rows], firsts[rows], widths[rows], row_signs[rows] = at, first_cell, cells, signs
        at, first_cell, rows = end, first_cell + kept, rows + 1
    starts[rows], firsts[rows] = min(at, size), first_cell
    return rows


@kernel
def gather(text: U8, size: int, edges: I64, cells: I64, count: int, copy: U8, offsets: I64) -> None:
    """Copies the cells with these numbers end to end. Both `text` and `copy` have room for `size` bytes."""
    filled = offsets[0] = 0
    for number in range(count):
        start, end = edges[cells[number]], edges[cells[number] + 1]
        copy_within(copy + filled, text + start, end - start, size - start)
        filled = offsets[number + 1] = filled + end - start
