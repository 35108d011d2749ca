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
    prefetch,
    select,
    store_word,
)
from cluster.text import kernels as k
from cluster.text.kernels.edges import BLANK
from cluster.text.kernels.normalise import normalise
from cluster.text.kernels.scan import advance, scan
from cluster.text.kernels.table import key_of, words_in
from cluster.text.kernels.unicode import encode

_INLINE = 16  # bytes of an entry's key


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
    if size <= _INLINE:
        store_word(target, load_word(source))
        store_word(target + 8, load_word(source + 8))
    else:
        copy_bytes(target, source, size)


@kernel
def export_tokens(table: I64, form: int, scratch: U32, place: int, keys: I64, counts: I64) -> int:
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
def export_chars(totals: I64, code: int, keys: I64, counts: I64) -> int:
    while code < k.CODES and _fits(keys, 1, 4):
        if totals[code]:
            counts[keys[k.ROWS]] = totals[code]
            _close_row(keys, encode(code, _end_of(keys)))
        code += 1
    return code


@kernel
def spell_words(table: I64, form: int, scratch: U32, spellings: U8) -> None:
    """Normalises each word once, for `export_tuples`, and spoils the table for anything else.

    An entry then holds its spelling's size, and the spelling itself if that fits, or else its address.
    """
    place = k.HEAD
    while place < table[k.USED]:
        entry = as_i64(table[k.ARENA]) + place
        place += words_in(entry)
        start, size = key_of(entry)
        size = entry[0] = normalise(start, size, spellings, form, scratch)
        if size <= _INLINE:
            _copy(as_u8(address_of(entry + 1)), spellings, size)
        else:
            entry[1], spellings = address_of(spellings), spellings + size


@inline
def _spelling(entry: I64) -> U8:
    return as_u8(select(entry[0] <= _INLINE, address_of(entry + 1), entry[1]))


@inline
def _precedes(left: I64, right: I64) -> bool:
    order = _spelling(left)[0] - _spelling(right)[0]
    order = order or compare_bytes(_spelling(left), _spelling(right), min(left[0], right[0]))
    return (order or left[0] - right[0]) < 0


@inline
def _ids_in(entry: I64) -> U32:
    return as_u32(address_of(key_of(entry)[0]))


@kernel
def export_tuples(
    state: I64, words: I64, groups: I64, table: I64, place: int, names: I64, keys: I64, counts: I64
) -> int:
    """`names` is used only if there are groups."""
    arena, vocabulary = as_i64(table[k.ARENA]), as_i64(words[k.ARENA])
    window, grouped, stride = state[k.WINDOW], state[k.GROUPED], words_in(arena + k.HEAD)
    while place < table[k.USED]:
        ids = _ids_in(arena + place) + grouped
        coming = _ids_in(arena + min(place + 16 * stride, table[k.USED] - stride)) + grouped
        size = window
        for i in range(window):
            prefetch(address_of(vocabulary + coming[i]))
            prefetch(address_of(vocabulary + (coming[i] + 2)))
            size += vocabulary[ids[i]]
            # A bag was counted in the order of its ids, and is shown in that of its words.
            while state[k.BAG] and i and _precedes(vocabulary + ids[i], vocabulary + ids[i - 1]):
                ids[i - 1], ids[i], i = ids[i], ids[i - 1], i - 1
        if not _fits(keys, 1, size):
            break
        if grouped:
            name, name_size = key_of(as_i64(groups[k.ARENA]) + ids[-1])
            if not _fits(names, 1, name_size):
                break
            _copy(_end_of(names), name, name_size)
            _close_row(names, name_size)
        target = _end_of(keys)
        for i in range(window):
            word = vocabulary + ids[i]
            _copy(target, _spelling(word), word[0])
            target[word[0]] = BLANK
            target = target + (word[0] + 1)
        counts[keys[k.ROWS]] = arena[place]
        _close_row(keys, size - 1)
        place += stride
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
