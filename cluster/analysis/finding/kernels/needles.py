"""Builds the index of needles, and finds them in texts. A hash only proposes a match; the bytes decide."""

from cluster.analysis.finding import kernels as f
from cluster.analysis.finding.kernels.words import PLACE_BITS, hash_of, span_of, take_chunk
from cluster.native.language import (
    I64,
    U8,
    address_of,
    as_i64,
    as_u8,
    as_u32,
    compare_bytes,
    inline,
    kernel,
    prefetch,
    routine,
    shift_right,
    signed,
    swap_bytes,
)
from cluster.text import kernels as k

_SPREAD = signed(0x9E3779B97F4A7C15)  # any odd number
_LOW_HALF = 0xFFFFFFFF


@inline
def _filter_word(index: I64, code: int) -> I64:
    return as_i64(index[f.FILTER]) + shift_right(code, index[f.FILTER_SHIFT])


@inline
def _needle_bits(code: int) -> int:
    """Returns the bits of its filter word that mark a needle. With their bytes swapped, they mark an ending."""
    return 1 << (code >> 8 & 63) | 1 << (code >> 14 & 63) | 1 << (code >> 20 & 63)


@inline
def _first_slot(index: I64, code: int) -> int:
    return shift_right(shift_right(code * _SPREAD, 32) * index[f.SLOT_COUNT], 32)


@inline
def _tag(index: I64, code: int) -> int:
    return code >> 8 & _LOW_HALF & ~index[f.NUMBER_MASK]


@inline
def _slot_of(index: I64, code: int, spelling: U8, size: int) -> int:
    """Returns the slot of the needle with these bytes, or the free one where it would go."""
    slots, slot, tag, mask = as_u32(index[f.SLOTS]), _first_slot(index, code), _tag(index, code), index[f.NUMBER_MASK]
    while slots[slot]:
        if slots[slot] & ~mask == tag:
            span = as_i64(index[f.SPANS])[(slots[slot] & mask) - 1]
            if span & _LOW_HALF == size and not compare_bytes(as_u8(index[f.SPELLING]) + (span >> 32), spelling, size):
                break
        slot = slot + 1 if slot + 1 < index[f.SLOT_COUNT] else 0
    return slot


@inline
def _list_needles(words: I64, index: I64) -> int:
    """Notes the span and the hash of each needle that ends at a new word, and marks endings. Returns how many."""
    starts, prefixes, joined = as_i64(words[f.STARTS]), as_i64(words[f.PREFIXES]), as_u8(words[f.JOINED])
    codes, spans, count, run = as_i64(words[f.CODES]), as_i64(index[f.SPANS]) + index[f.NEEDLES], 0, index[f.RUN]
    for word in range(words[f.SEARCHED], words[f.HELD]):
        last, length, power = word, index[f.WINDOW], index[f.WINDOW_POWER]
        if joined[starts[word] & PLACE_BITS] != k.TEXT_END:
            run += 1
            if not 0 < length <= run:
                continue
        elif 0 < length <= run:
            run = 0
            continue
        else:
            lengths, last, length, run = as_i64(index[f.LENGTHS]), word - 1, run, 0
            while lengths[0] < length:
                code = hash_of(prefixes, last, lengths[0], lengths[1])
                _filter_word(index, code)[0] |= swap_bytes(_needle_bits(code))
                lengths = lengths + 2
            power = lengths[1]
        start, size = span_of(starts, last, length)
        codes[count], spans[count] = hash_of(prefixes, last, length, power), start << 32 | size
        prefetch(address_of(_filter_word(index, codes[count])))
        prefetch(index[f.SLOTS] + 4 * _first_slot(index, codes[count]))
        count += 1
    index[f.RUN], words[f.SEARCHED] = run, words[f.HELD]
    return count


@kernel
def add_phrases(scanner: I64, words: I64, index: I64) -> int:
    """Adds the needles of the scanner's texts. The index has been sized for them, and knows their lengths."""
    slots, index[f.SPELLING] = as_u32(index[f.SLOTS]), words[f.JOINED]
    while scanner[k.TEXT] < scanner[k.TEXTS]:
        status = take_chunk(scanner, words, False)
        if status != k.DONE:
            return status
        for i in range(_list_needles(words, index)):
            code, needle = as_i64(words[f.CODES])[i], index[f.NEEDLES]
            span = as_i64(index[f.SPANS])[needle]
            slot = _slot_of(index, code, as_u8(words[f.JOINED]) + (span >> 32), span & _LOW_HALF)
            slots[slot] = slots[slot] or _tag(index, code) | needle + 1
            as_u32(index[f.ORIGINALS])[needle] = (slots[slot] & index[f.NUMBER_MASK]) - 1
            _filter_word(index, code)[0] |= _needle_bits(code)
            index[f.NEEDLES] += 1
    return k.DONE


@inline
def _confirm(words: I64, index: I64, lasts: I64, count: int, length: int, power: int, hits: I64) -> I64:
    """Writes a hit for each of the listed words at which a needle of this length ends. Returns the end of the hits."""
    starts, prefixes = as_i64(words[f.STARTS]), as_i64(words[f.PREFIXES])
    for i in range(count):
        prefetch(index[f.SLOTS] + 4 * _first_slot(index, hash_of(prefixes, lasts[i], length, power)))
    for i in range(count):
        start, size = span_of(starts, lasts[i], length)
        slot = _slot_of(index, hash_of(prefixes, lasts[i], length, power), as_u8(words[f.JOINED]) + start, size)
        hits[f.NEEDLE] = needle = (as_u32(index[f.SLOTS])[slot] & index[f.NUMBER_MASK]) - 1
        hits[f.FIRST_WORD] = words[f.DROPPED] + lasts[i] + 1 - length
        hits[f.HIT_TEXT] = shift_right(starts[lasts[i]], f.TEXT_SHIFT)
        hits = hits + f.HIT_WORDS * (needle >= 0)
    return hits


@routine
def _search(words: I64, index: I64, size: int, lengths: I64, length_count: int, hits: I64) -> I64:
    """Finds the needles of some lengths that end at the next `size` words. Returns the end of the hits."""
    prefixes, codes = as_i64(words[f.PREFIXES]), as_i64(words[f.CODES])
    lasts, candidates = codes + k.BATCH, codes + 2 * k.BATCH
    bits, shift, first = as_i64(index[f.FILTER]), index[f.FILTER_SHIFT], words[f.SEARCHED]
    for i in range(size):
        lasts[i] = first + i
    for level in range(length_count):
        length, power, going_on, count = lengths[2 * level], lengths[2 * level + 1], 0, 0
        for i in range(size):
            codes[i] = code = hash_of(prefixes, lasts[i], length, power)
            prefetch(address_of(bits + shift_right(code, shift)))
        for i in range(size):
            word, wanted, last = bits[shift_right(codes[i], shift)], _needle_bits(codes[i]), lasts[i]
            candidates[count] = lasts[going_on] = last
            count += not wanted & ~word
            going_on += not wanted & ~swap_bytes(word)
        hits, size = _confirm(words, index, candidates, count, length, power, hits), going_on
        if not size:
            break
    return hits


@kernel
def find_needles(scanner: I64, words: I64, index: I64, hits: I64, room: int, written: I64) -> int:
    """Writes the matches in the scanner's texts, and sets how many there are. Each needle's come in order."""
    written[0], end = 0, hits
    while True:
        while words[f.SEARCHED] < words[f.HELD]:
            if written[0] + k.BATCH * (index[f.LENGTH_COUNT] + 1) >= room:
                return f.WANTS_HITS_TAKEN
            size = min(words[f.HELD] - words[f.SEARCHED], k.BATCH)
            if index[f.LENGTH_COUNT]:
                end = _search(words, index, size, as_i64(index[f.LENGTHS]), index[f.LENGTH_COUNT], end)
            if index[f.WINDOW]:  # windows are too many to mark their endings, so they are tried at every word
                end = _search(words, index, size, index + f.WINDOW, 1, end)
            words[f.SEARCHED] += size
            written[0] = (address_of(end) - address_of(hits)) // (8 * f.HIT_WORDS)
        if scanner[k.TEXT] == scanner[k.TEXTS]:
            return k.DONE
        status = take_chunk(scanner, words, True)
        if status != k.DONE:
            return status
