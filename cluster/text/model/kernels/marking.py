"""Applies the table of a model's cuts to text, and copies the tokens of its pieces."""

from cluster.hashtable.kernels import ENTRIES, NAMES_INDEX, NAMES_MASK, SHORT_KEY
from cluster.hashtable.kernels.entries import copy_key, find_slot, hash_words, words_for
from cluster.native.language import I64, U8, address_of, as_i64, as_u32, inline, kernel, prefetch
from cluster.text.model.kernels import BATCH, HOLE


@kernel
def first_cut(data: U8, start: int, stop: int, pairs: U8, following: U8) -> int:
    """Returns the first cut from `start` on, or `stop`. It reads a byte before each place, and two after."""
    for place in range(start, stop):
        if pairs[data[place - 1] << 8 | data[place]] & following[data[place + 1]]:
            return place
    return stop


@inline
def _mark(data: U8, start: int, last: int, pairs: U8, following: U8, written: U8, drops: int, out: U8) -> int:
    """Copies one text but for its last byte, and returns the size of the copy."""
    before, size = HOLE, 0
    for place in range(start, last):
        byte = data[place]
        is_cut = pairs[before << 8 | byte] & following[data[place + 1]] != 0
        out[size] = HOLE
        size += is_cut
        out[size] = written[byte] | HOLE * (drops & is_cut)
        before, size = byte, size + 1
    return size


@kernel
def mark_pieces(
    data: U8, offsets: I64, texts: int, pairs: U8, following: U8, written: U8, drops: int, out: U8, ends: I64
) -> None:
    """Copies texts with a HOLE at each cut, and each byte as `written` has it. `out` has room for twice as much.

    With `drops`, the byte after a cut is left out.
    """
    size = 0
    for text in range(texts):
        start, last = offsets[text], offsets[text + 1] - 1
        if drops:  # with a constant, the usual loop is a seventh faster
            size += _mark(data, start, last, pairs, following, written, 1, out + size)
        else:
            size += _mark(data, start, last, pairs, following, written, 0, out + size)
        if last >= start:
            out[size] = written[data[last]]
            size += 1
        ends[text + 1] = size


@kernel
def list_pieces(
    data: U8,
    offsets: I64,
    texts: int,
    pairs: U8,
    following: U8,
    written: U8,
    drops: int,
    out: U8,
    starts: I64,
    ends: I64,
) -> None:
    """Does as `mark_pieces`, but notes where each piece starts in place of any HOLE. `ends` are numbers of pieces."""
    size = pieces = 0
    for text in range(texts):
        before, last = HOLE, offsets[text + 1] - 1
        for place in range(offsets[text], last + 1):
            byte = data[place]
            is_cut = (place < last) & (pairs[before << 8 | byte] & following[data[min(place + 1, last)]] != 0)
            byte |= HOLE * (drops & is_cut)
            out[size], starts[pieces] = written[byte], size
            pieces += (is_cut | (before == HOLE)) & (byte != HOLE)
            before, size = byte, size + (byte != HOLE)
        ends[text + 1] = pieces
    starts[pieces] = size


@kernel
def find_spans(names: I64, text: U8, starts: I64, pieces: int, work: I64, spans: I64) -> None:
    """Writes each piece's value in a set of names, or 0. It asks for a batch's memory before it reads any."""
    entries, index, mask = as_i64(names[ENTRIES]), as_u32(names[NAMES_INDEX]), names[NAMES_MASK]
    for first in range(0, pieces, BATCH):
        size, edges = min(BATCH, pieces - first), starts + first
        for i in range(size):
            a, b, c = words_for(text + edges[i], edges[i + 1] - edges[i], SHORT_KEY, 0)
            slot, key = hash_words(a, b, c) & mask, work + 4 * i
            key[0], key[1], key[2], key[3] = slot, a, b, c
            prefetch(address_of(index + slot))
        for i in range(size):
            prefetch(address_of(entries + index[work[4 * i]]))
            prefetch(address_of(entries + index[work[4 * i]]) + 31)
        for i in range(size):
            key = work + 4 * i
            slot = find_slot(entries, index, mask, key[0], key[1], key[2], key[3], text + edges[i])
            spans[first + i] = entries[index[slot]]


@kernel
def copy_spans(source: U8, spans: I64, ends: I64, texts: int, out: U8) -> None:
    """Copies spans end to end, and turns `ends` from numbers of spans into numbers of bytes."""
    size = done = 0
    for text in range(texts):
        for i in range(done, ends[text]):
            prefetch(address_of(source + (spans[min(i + 16, ends[text] - 1)] >> 32)))
            copy_key(out + size, source + (spans[i] >> 32), spans[i] & 0xFFFFFFFF)
            size += spans[i] & 0xFFFFFFFF
        done, ends[text] = ends[text], size
