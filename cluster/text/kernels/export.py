"""Writes keys out as columns of strings. Each kernel stops when a column is full, and returns where to go on from."""

from cluster.native.language import (
    I64,
    U8,
    U32,
    address_of,
    as_i64,
    as_u8,
    as_u32,
    compare_bytes,
    copy_bytes,
    inline,
    kernel,
    load_word,
    store_word,
)
from cluster.text import kernels as k
from cluster.text.kernels.edges import BLANK
from cluster.text.kernels.normalise import normalise
from cluster.text.kernels.scan import advance, scan
from cluster.text.kernels.table import key_of, words_in

# A word's place in its column is kept as one integer: its start, and then this many bits of its size.
_SIZE_BITS = 28
_SIZE_MASK = (1 << _SIZE_BITS) - 1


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
def _copy(target: U8, source: U8, size: int) -> None:
    """May overrun both by 16 bytes."""
    if size <= 16:
        store_word(target, load_word(source))
        store_word(target + 8, load_word(source + 8))
    else:
        copy_bytes(target, source, size)


@kernel
def export_tokens(table: I64, place: int, form: int, scratch: U32, keys: I64, counts: I64) -> int:
    while place < table[k.USED]:
        entry = as_i64(table[k.ARENA]) + place
        start, size = key_of(entry)
        if not _fits(keys, 1, k.GROWTH * size):
            break
        counts[keys[k.ROWS]] = entry[0]
        _close_row(keys, normalise(start, size, _end_of(keys), form, scratch))
        place += words_in(entry)
    return place


@kernel
def spell_words(table: I64, form: int, scratch: U32, spellings: U8) -> None:
    """Normalises each word once, for `export_tuples`. Its count gives way to the place of its spelling."""
    place, filled = k.HEAD, 0
    while place < table[k.USED]:
        entry = as_i64(table[k.ARENA]) + place
        start, size = key_of(entry)
        size = normalise(start, size, spellings + filled, form, scratch)
        entry[0] = filled << _SIZE_BITS | size
        place, filled = place + words_in(entry), filled + size


@inline
def _precedes(spellings: U8, left: int, right: int) -> bool:
    left_start, right_start = spellings + (left >> _SIZE_BITS), spellings + (right >> _SIZE_BITS)
    left_size, right_size = left & _SIZE_MASK, right & _SIZE_MASK
    order = left_start[0] - right_start[0] or compare_bytes(left_start, right_start, min(left_size, right_size))
    return order < 0 or (order == 0 and left_size < right_size)


@kernel
def export_tuples(
    table: I64, place: int, state: I64, words: I64, spellings: U8, groups: I64, names: I64, keys: I64, counts: I64
) -> int:
    arena, vocabulary, chosen = as_i64(table[k.ARENA]), as_i64(words[k.ARENA]), as_i64(table[k.WORK])
    window, grouped = state[k.WINDOW], state[k.GROUPED]
    while place < table[k.USED]:
        entry = arena + place
        ids = as_u32(address_of(key_of(entry)[0]))
        size = window
        for i in range(window):
            word, at = vocabulary[ids[grouped + i]], i
            size += word & _SIZE_MASK
            while state[k.BAG] and at and _precedes(spellings, word, chosen[at - 1]):
                chosen[at] = chosen[at - 1]
                at -= 1
            chosen[at] = word
        if not _fits(keys, 1, size):
            break
        if grouped:
            name, name_size = key_of(as_i64(groups[k.ARENA]) + ids[0])
            if not _fits(names, 1, name_size):
                break
            _copy(_end_of(names), name, name_size)
            _close_row(names, name_size)
        target = _end_of(keys)
        for i in range(window):
            word_size = chosen[i] & _SIZE_MASK
            _copy(target, spellings + (chosen[i] >> _SIZE_BITS), word_size)
            target[word_size] = BLANK
            target = target + (word_size + 1)
        counts[keys[k.ROWS]] = entry[0]
        _close_row(keys, size - 1)
        place += words_in(entry)
    return place


@kernel
def list_tokens(scanner: I64, scratch: U32, tokens: I64, list_offsets: I64) -> int:
    """Every token of the scanner's texts, in order. `scratch` suits the scanner's capacity."""
    while scanner[k.TEXT] < scanner[k.TEXTS]:
        status = scan(scanner)
        if status != k.DONE:
            return status
        if not _fits(tokens, scanner[k.TOKENS], k.GROWTH * scanner[k.SIZE]):
            return k.WANTS_ROOM
        edges, text = as_u32(scanner[k.EDGES]), scanner[k.TEXT]
        for i in range(scanner[k.TOKENS]):
            start, size = as_u8(scanner[k.FOLDED]) + edges[2 * i], edges[2 * i + 1] - edges[2 * i]
            if start[0] == k.TEXT_END:
                text += 1
                list_offsets[text] = tokens[k.ROWS]
            else:
                _close_row(tokens, normalise(start, size, _end_of(tokens), scanner[k.FORM], scratch))
        advance(scanner)
    return k.DONE


@kernel
def lower_texts(data: U8, offsets: I64, scratch: U32, texts: I64) -> None:
    """Fills a column that has room for them all."""
    for row in range(texts[k.MOST_ROWS]):
        size = offsets[row + 1] - offsets[row]
        _close_row(texts, normalise(data + offsets[row], size, _end_of(texts), k.LOWER, scratch))
