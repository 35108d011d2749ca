"""Writes keys out as columns of strings."""

from cluster.hashtable.kernels.entries import copy_key, entry_at, fetch_entry, group_name, key_of
from cluster.native.language import (
    I64,
    U8,
    U32,
    as_i64,
    as_u8,
    as_u32,
    compare_bytes,
    inline,
    kernel,
    routine,
    trailing_zeros,
    without_lowest,
)
from cluster.native.vectors import BLOCK, bits, equal, load_block
from cluster.text import kernels as k
from cluster.text.kernels.edges import BLANK
from cluster.text.kernels.normalise import compose, normalise
from cluster.text.kernels.scan import advance, scan
from cluster.text.kernels.unicode import SPACE, decode, encode, kind_of
from cluster.text.kernels.windows import IN_BAG, is_on_new_line

_AHEAD = 24  # entries to prefetch
_LOW_HALF = 0xFFFFFFFF


@inline
def _filled(column: I64) -> int:
    return as_i64(column[k.COLUMN_OFFSETS])[column[k.ROWS]]


@inline
def _fits(column: I64, rows: int, size: int) -> bool:
    column[k.WANTED_BYTES] = size
    return column[k.ROWS] + rows <= column[k.MOST_ROWS] and _filled(column) + size <= column[k.MOST_BYTES]


@inline
def _end_of(column: I64) -> U8:
    return as_u8(column[k.COLUMN_DATA]) + _filled(column)


@inline
def _close_row(column: I64, size: int) -> None:
    as_i64(column[k.COLUMN_OFFSETS])[column[k.ROWS] + 1] = _filled(column) + size
    column[k.ROWS] += 1


@inline
def _precedes(text: U8, left: int, right: int) -> bool:
    """Compares two words, each given as its start and its size, in the halves of a number."""
    ours, theirs = text + (left >> 32), text + (right >> 32)
    order = ours[0] - theirs[0] or compare_bytes(ours, theirs, min(left & _LOW_HALF, right & _LOW_HALF))
    return (order or (left & _LOW_HALF) - (right & _LOW_HALF)) < 0


@routine
def _sort_bag(text: U8, size: int, target: U8, words: I64) -> None:
    """Sorts a bag's words, which were counted in a rough order, before they were normalised."""
    text[size] = IN_BAG
    count = start = 0
    for base in range(0, size + 1, BLOCK):
        ends = bits(equal(load_block(text + base), IN_BAG))
        while ends and start < size:
            end, place = base + trailing_zeros(ends), count
            word = start << 32 | end - start
            while place and _precedes(text, word, words[place - 1]):
                words[place], place = words[place - 1], place - 1
            words[place], count, start, ends = word, count + 1, end + 1, without_lowest(ends)
    for i in range(count):
        copy_key(target, text + (words[i] >> 32), words[i] & _LOW_HALF)
        target = target + (words[i] & _LOW_HALF)
        target[0], target = BLANK, target + 1


@kernel
def export_keys(state: I64, form: int, scratch: U32, spare: U8, items: I64, size: int, keys: I64, counts: I64) -> None:
    """Writes the listed entries' keys and counts, until the column is full. `spare` has room for a key."""
    for row in range(size):
        fetch_entry(items, min(row + _AHEAD, size - 1))
        entry = entry_at(items, row)
        start, length = key_of(entry)
        if not _fits(keys, 1, k.GROWTH * length):
            return
        counts[row] = entry[0]
        length = normalise(start, length, spare if state[k.BAG] else _end_of(keys), form, scratch)
        if state[k.BAG]:
            _sort_bag(spare, length, _end_of(keys), as_i64(state[k.ORDERS]))
        _close_row(keys, length)


@kernel
def export_groups(names: I64, items: I64, size: int, column: I64) -> None:
    """Writes the listed entries' groups, until the column is full."""
    for row in range(size):
        fetch_entry(items, min(row + _AHEAD, size - 1))
        name, length = group_name(names, entry_at(items, row))
        if not _fits(column, 1, length):
            return
        copy_key(_end_of(column), name, length)
        _close_row(column, length)


@kernel
def export_chars(totals: I64, keys: I64, counts: I64) -> None:
    """Writes each counted character and its total, to a column that has room for them all."""
    for code in range(k.CODES):
        if totals[code]:
            counts[keys[k.ROWS]] = totals[code]
            _close_row(keys, encode(code, _end_of(keys)))


@kernel
def list_tokens(scanner: I64, scratch: U32, tokens: I64, list_offsets: I64) -> int:
    """Writes every token of the scanner's texts, in order. `scratch` suits the scanner's capacity.

    With LINE_BREAKS, an empty string stands wherever a window must stop.
    """
    has_breaks = scanner[k.BREAKS] == k.LINE_BREAKS
    while scanner[k.TEXT] < scanner[k.TEXTS]:
        status = scan(scanner)
        if status != k.DONE:
            return status
        if not _fits(tokens, scanner[k.TOKENS] + has_breaks * (scanner[k.TOKENS] + 1), k.GROWTH * scanner[k.SIZE]):
            return k.WANTS_ROOM
        edges, text = as_u32(scanner[k.EDGES]), scanner[k.TEXT]
        for i in range(scanner[k.TOKENS]):
            start, size = as_u8(scanner[k.FOLDED]) + edges[2 * i], edges[2 * i + 1] - edges[2 * i]
            if start[0] == k.TEXT_END:
                text += 1
                list_offsets[text] = tokens[k.ROWS]
            else:
                if has_breaks and is_on_new_line(as_u8(scanner[k.NEW_LINES]), edges[2 * i]):
                    _close_row(tokens, 0)
                _close_row(tokens, normalise(start, size, _end_of(tokens), scanner[k.FORM], scratch))
        if has_breaks and is_on_new_line(as_u8(scanner[k.NEW_LINES]), scanner[k.SIZE]):
            _close_row(tokens, 0)
        advance(scanner)
    return k.DONE


@kernel
def lower_texts(data: U8, offsets: I64, scratch: U32, texts: I64) -> None:
    """Writes each text in lower case, to a column that has room for them all."""
    for row in range(texts[k.MOST_ROWS]):
        size = offsets[row + 1] - offsets[row]
        _close_row(texts, normalise(data + offsets[row], size, _end_of(texts), k.LOWER, scratch))


@kernel
def tidy_texts(data: U8, offsets: I64, scratch: U32, texts: I64) -> None:
    """As `lower_texts`, but each is put in NFC and loses the white space around it."""
    for row in range(texts[k.MOST_ROWS]):
        place = start = end = offsets[row]
        while place < offsets[row + 1]:
            code, width = decode(data + place)
            place += width
            if not kind_of(code) & SPACE:
                end = place
            elif start == end:
                start = end = place
        _close_row(texts, compose(data + start, end - start, _end_of(texts), scratch))
