"""Builds the index of queries, and finds them in texts. A hash only proposes a match; the bytes decide."""

from cluster.analysis.finding import kernels as f
from cluster.analysis.finding.kernels.wildcards import search_wildcard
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
    load_word,
    prefetch,
    routine,
    shift_right,
    signed,
    swap_bytes,
    trailing_zeros,
    without_lowest,
)
from cluster.text import kernels as k
from cluster.text.kernels import ScanState

_SPREAD = signed(0x9E3779B97F4A7C15)  # any odd number
_LOW_HALF = 0xFFFFFFFF
_AHEAD = 16  # words or queries to prefetch


@inline
def _filter_word(index: I64, code: int) -> I64:
    return as_i64(index[f.FILTER]) + shift_right(code, index[f.FILTER_SHIFT])


@inline
def _query_bits(code: int) -> int:
    """Returns the bits of its filter word that mark a query. With their bytes swapped, they mark an ending."""
    return 1 << (code >> 8 & 63) | 1 << (code >> 14 & 63) | 1 << (code >> 20 & 63)


@inline
def _first_slot(index: I64, code: int) -> int:
    return shift_right(shift_right(code * _SPREAD, 32) * index[f.SLOT_COUNT], 32)


@inline
def _tag(index: I64, code: int) -> int:
    return code >> 8 & _LOW_HALF & ~index[f.NUMBER_MASK]


@inline
def _is_same(left: U8, right: U8, size: int) -> bool:
    """Compares bytes. Both sides are padded."""
    if size > 32:
        return not compare_bytes(left, right, size)
    last = max(size - 8, 0)
    differences = load_word(left) ^ load_word(right)
    for place in (min(8, last), min(16, last), last):  # these may overlap, so that no branch depends on the size
        differences |= load_word(left + place) ^ load_word(right + place)
    return not differences << 8 * max(8 - size, 0)


@inline
def _slot_of(index: I64, code: int, spelling: U8, size: int) -> int:
    """Returns the slot of the query with these bytes, or the free one where it would go."""
    slots, slot, tag, mask = as_u32(index[f.SLOTS]), _first_slot(index, code), _tag(index, code), index[f.NUMBER_MASK]
    while slots[slot]:
        if slots[slot] & ~mask == tag:
            span = as_i64(index[f.SPANS])[(slots[slot] & mask) - 1]
            if span & _LOW_HALF == size and _is_same(as_u8(index[f.SPELLING]) + (span >> 32), spelling, size):
                break
        slot = slot + 1 if slot + 1 < index[f.SLOT_COUNT] else 0
    return slot


@inline
def _mark_ending(index: I64, code: int) -> None:
    _filter_word(index, code)[0] |= swap_bytes(_query_bits(code))


@inline
def _list_queries(words: I64, index: I64) -> int:
    """Notes the span and the hash of each query that ends at a new word, and fills the filter. Returns how many."""
    starts, prefixes, joined = as_i64(words[f.STARTS]), as_i64(words[f.PREFIXES]), as_u8(words[f.JOINED])
    codes, spans, count, run = as_i64(words[f.CODES]), as_i64(index[f.SPANS]) + index[f.QUERIES], 0, index[f.RUN]
    sample, sample_power = index[f.SAMPLE], index[f.SAMPLE_POWER]
    for word in range(words[f.SEARCHED], words[f.HELD]):
        last, length, power = word, index[f.WINDOW], index[f.WINDOW_POWER]
        if joined[starts[word] & PLACE_BITS] != k.TEXT_END:
            run += 1
            if 0 < sample <= run:
                later = min(word + _AHEAD, words[f.HELD] - 1)
                prefetch(_filter_word(index, hash_of(prefixes, later, sample, sample_power)))
                _mark_ending(index, hash_of(prefixes, word, sample, sample_power))
            if not 0 < length <= run:
                continue
        elif 0 < length <= run:
            run = 0
            continue
        else:
            lengths, last, length, run = as_i64(index[f.LENGTHS]), word - 1, run, 0
            while lengths[0] < length:
                _mark_ending(index, hash_of(prefixes, last, lengths[0], lengths[1]))
                lengths += 2
            power = lengths[1]
            code = hash_of(prefixes, last, length, power)
            _filter_word(index, code)[0] |= _query_bits(code)
        start, size = span_of(starts, last, length)
        codes[count], spans[count] = hash_of(prefixes, last, length, power), start << 32 | size
        count += 1
    index[f.RUN], words[f.SEARCHED] = run, words[f.HELD]
    return count


@kernel
def add_phrases(scanner: ScanState, words: I64, index: I64) -> int:
    """Adds the queries of the scanner's texts. The index has been sized for them, and knows their lengths."""
    slots, index[f.SPELLING] = as_u32(index[f.SLOTS]), words[f.JOINED]
    status = f.TOOK_CHUNK
    while status == f.TOOK_CHUNK:
        status = take_chunk(scanner, words, False)
        count = _list_queries(words, index)
        for i in range(count):
            prefetch(slots + _first_slot(index, as_i64(words[f.CODES])[min(i + _AHEAD, count - 1)]))
            code, query = as_i64(words[f.CODES])[i], index[f.QUERIES]
            span = as_i64(index[f.SPANS])[query]
            slot = _slot_of(index, code, as_u8(words[f.JOINED]) + (span >> 32), span & _LOW_HALF)
            words[f.ALLOWANCE] -= span & _LOW_HALF if slots[slot] else 0
            slots[slot] = slots[slot] or _tag(index, code) | query + 1
            as_u32(index[f.ORIGINALS])[query] = (slots[slot] & index[f.NUMBER_MASK]) - 1
            index[f.QUERIES] += 1
    return status


@routine
def _confirm(words: I64, index: I64, lasts: I64, count: int, length: int, power: int, hits: I64) -> I64:
    """Writes a hit for each of the listed words at which a query of this length ends. Returns the end of the hits.

    Each loop reads what the one before has prefetched: a hash's slot, that query's span, and its bytes.
    """
    starts, prefixes, joined = as_i64(words[f.STARTS]), as_i64(words[f.PREFIXES]), as_u8(words[f.JOINED])
    slots, spans, spelling = as_u32(index[f.SLOTS]), as_i64(index[f.SPANS]), as_u8(index[f.SPELLING])
    queries, mask, allowance = as_i64(words[f.CODES]) + 2 * k.BATCH, index[f.NUMBER_MASK], words[f.ALLOWANCE]
    before_first = words[f.DROPPED] + 1 - length
    for i in range(count):
        queries[i] = slot = _first_slot(index, hash_of(prefixes, lasts[i], length, power))
        prefetch(slots + slot)
    for i in range(count):
        queries[i] = query = max((slots[queries[i]] & mask) - 1, 0)
        prefetch(spans + query)
    for i in range(count):
        prefetch(spelling + (spans[queries[i]] >> 32))
    for i in range(count):
        last, query = lasts[i], queries[i]
        (start, size), span = span_of(starts, last, length), spans[query]
        if span & _LOW_HALF != size or not _is_same(spelling + (span >> 32), joined + start, size):
            query = (slots[_slot_of(index, hash_of(prefixes, last, length, power), joined + start, size)] & mask) - 1
            if query < 0:
                continue
        hits[f.QUERY], hits[f.FIRST_WORD], hits[f.HIT_TEXT] = query, before_first + last, starts[last] >> f.TEXT_SHIFT
        hits, allowance = hits + f.HIT_WORDS, allowance - size
        if allowance < 0:
            break
    words[f.ALLOWANCE] = allowance
    return hits


@inline
def _copy_chosen(source: I64, chosen: int, target: I64, count: int) -> int:
    """Appends the items whose bits are set to `count` others, and returns how many there are then."""
    while chosen:
        target[count] = source[trailing_zeros(chosen)]
        count, chosen = count + 1, without_lowest(chosen)
    return count


@routine
def _sift(prefixes: I64, index: I64, lasts: I64, size: int, length: int, power: int, queries: I64) -> tuple[int, int]:
    """Tests the runs that end at the listed words. Returns how many may be endings, and how many queries.

    The former stay listed, and the latter are written to `queries`. Answers are gathered as bits first, since a store
    whose address awaits the filter can hold up all later loads.
    """
    bits, shift, endings, count = as_i64(index[f.FILTER]), index[f.FILTER_SHIFT], 0, 0
    codes = lasts + 2 * k.BATCH
    for i in range(size):
        codes[i] = code = hash_of(prefixes, lasts[i], length, power)
        prefetch(bits + shift_right(code, shift))
    for first in range(0, size, 64):
        are_endings = are_queries = 0
        for i in range(min(size - first, 64) - 1, -1, -1):
            word, wanted = bits[shift_right(codes[first + i], shift)], _query_bits(codes[first + i])
            are_queries = are_queries << 1 | (not wanted & ~word)
            are_endings = are_endings << 1 | (not wanted & ~swap_bytes(word))
        count = _copy_chosen(lasts + first, are_queries, queries, count)
        endings = _copy_chosen(lasts + first, are_endings, lasts, endings)
    return endings, count


@inline
def _search_phrases(words: I64, index: I64, size: int, hits: I64) -> I64:
    """Finds the whole phrases that end at the next `size` words. Returns the end of the hits."""
    lasts, candidates, first = as_i64(words[f.CODES]), as_i64(words[f.CODES]) + k.BATCH, words[f.SEARCHED]
    for i in range(size):
        lasts[i] = first + i
    for level in range(index[f.LENGTH_COUNT]):
        length, power = as_i64(index[f.LENGTHS])[2 * level], as_i64(index[f.LENGTHS])[2 * level + 1]
        size, count = _sift(as_i64(words[f.PREFIXES]), index, lasts, size, length, power, candidates)
        hits = _confirm(words, index, candidates, count, length, power, hits)
        if not size:
            break
    return hits


@inline
def _search_windows(words: I64, index: I64, size: int, hits: I64) -> I64:
    """Finds the windows that end there. A sample lies in each of the `stride` windows that end with it or after."""
    lasts, samples, unused = as_i64(words[f.CODES]), as_i64(words[f.CODES]) + k.BATCH, hits
    prefixes, length, power = as_i64(words[f.PREFIXES]), index[f.SAMPLE], index[f.SAMPLE_POWER]
    first, stride, count = words[f.SEARCHED], index[f.WINDOW] - length + 1, 0
    sampled = (size + stride - 1) // stride
    for i in range(sampled):
        samples[i] = first + i * stride
    for i in range(_sift(prefixes, index, samples, sampled, length, power, unused)[0]):
        for last in range(samples[i], min(samples[i] + stride, first + size)):
            lasts[count], count = last, count + 1
    count, _ = _sift(prefixes, index, lasts, count, length, power, unused)  # each window's last sample
    count, _ = _sift(prefixes + (1 - stride), index, lasts, count, length, power, unused)  # and its first
    return _confirm(words, index, lasts, count, index[f.WINDOW], index[f.WINDOW_POWER], hits)


@routine
def search_batch(words: I64, index: I64, stop: int, hits: I64) -> int:
    """Finds the matches that end at the next batch of the words before `stop`, and returns how many there are."""
    size, end = min(stop - words[f.SEARCHED], k.BATCH), hits
    if index[f.LENGTH_COUNT]:
        end = _search_phrases(words, index, size, end)
    if index[f.WINDOW]:
        end = _search_windows(words, index, size, end)
    for number in range(index[f.WILDCARD_COUNT]):
        end = search_wildcard(words, as_i64(index[f.WILDCARDS]) + f.WILDCARD_WORDS * number, size, end)
    words[f.SEARCHED] += size
    return (address_of(end) - address_of(hits)) // (8 * f.HIT_WORDS)


@kernel
def find_queries(scanner: ScanState, words: I64, index: I64, hits: I64, room: int, written: I64) -> int:
    """Writes the matches in the scanner's texts, and sets how many there are. Each query's come in order.

    It stops once there are over `room`, so `hits` must hold those of one more batch.
    """
    written[0], status = 0, f.TOOK_CHUNK
    while status == f.TOOK_CHUNK:
        if written[0] > room:
            return f.WANTS_HITS_TAKEN
        if words[f.SEARCHED] < words[f.HELD]:
            written[0] += search_batch(words, index, words[f.HELD], hits + f.HIT_WORDS * written[0])
        else:
            status = take_chunk(scanner, words, True)
    return status
