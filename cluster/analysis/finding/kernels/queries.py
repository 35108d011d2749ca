"""Builds the index of queries, and finds them in texts. A hash only proposes a match; the bytes decide."""

from cluster.analysis.finding import kernels as f
from cluster.analysis.finding.kernels import IndexState, WordState
from cluster.analysis.finding.kernels.wildcards import search_wildcard
from cluster.analysis.finding.kernels.words import add_hit, hash_of, place_of, span_of, take_chunk
from cluster.native.language import (
    I64,
    U8,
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
from cluster.text.kernels import ScanState

_SPREAD = signed(0x9E3779B97F4A7C15)  # any odd number
_LOW_HALF = 0xFFFFFFFF
_AHEAD = 16  # words or queries to prefetch


@inline
def _filter_word(index: IndexState, code: int) -> I64:
    return index.filter + shift_right(code, index.filter_shift)


@inline
def _query_bits(code: int) -> int:
    """Returns the bits of its filter word that mark a query. With their bytes swapped, they mark an ending."""
    return 1 << (code >> 8 & 63) | 1 << (code >> 14 & 63) | 1 << (code >> 20 & 63)


@inline
def _first_slot(index: IndexState, code: int) -> int:
    return shift_right(shift_right(code * _SPREAD, 32) * index.slot_count, 32)


@inline
def _tag(index: IndexState, code: int) -> int:
    return code >> 8 & _LOW_HALF & ~index.number_mask


@inline
def _is_query(index: IndexState, query: int, spelling: U8, size: int) -> bool:
    span = index.spans[query]
    return span & _LOW_HALF == size and not compare_bytes(index.spelling + (span >> 32), spelling, size)


@inline
def _slot_of(index: IndexState, code: int, spelling: U8, size: int) -> int:
    """Returns the slot of the query with these bytes, or the free one where it would go."""
    slots, slot, tag, mask = index.slots, _first_slot(index, code), _tag(index, code), index.number_mask
    while slots[slot]:
        if slots[slot] & ~mask == tag and _is_query(index, (slots[slot] & mask) - 1, spelling, size):
            break
        slot = 0 if slot + 1 == index.slot_count else slot + 1
    return slot


@inline
def _mark_ending(index: IndexState, code: int) -> None:
    _filter_word(index, code)[0] |= swap_bytes(_query_bits(code))


@inline
def _list_queries(words: WordState, index: IndexState) -> int:
    """Notes the span and the hash of each query that ends at a new word, and fills the filter. Returns how many."""
    prefixes, sample, count, run = words.prefixes, index.sample, 0, index.run
    for word in range(words.searched, words.held):
        last, length, power = word, index.window, index.window_power
        if words.joined[place_of(words, word)] != k.TEXT_END:
            run += 1
            if 0 < sample <= run:
                later = min(word + _AHEAD, words.held - 1)
                prefetch(_filter_word(index, hash_of(prefixes, later, sample, index.sample_power)))
                _mark_ending(index, hash_of(prefixes, word, sample, index.sample_power))
            if not 0 < length <= run:
                continue
        elif 0 < length <= run:
            run = 0
            continue
        else:
            lengths, last, length, run = index.lengths, word - 1, run, 0
            while lengths[0] < length:
                _mark_ending(index, hash_of(prefixes, last, lengths[0], lengths[1]))
                lengths += 2
            power = lengths[1]
            code = hash_of(prefixes, last, length, power)
            _filter_word(index, code)[0] |= _query_bits(code)
        start, size = span_of(words, last, length)
        words.codes[count], index.spans[index.queries + count] = (
            hash_of(prefixes, last, length, power),
            start << 32 | size,
        )
        count += 1
    index.run, words.searched = run, words.held
    return count


@kernel
def add_phrases(scanner: ScanState, words: WordState, index: IndexState) -> int:
    """Adds the queries of the scanner's texts. The index has been sized for them, and knows their lengths."""
    slots, index.spelling, status = index.slots, words.joined, f.TOOK_CHUNK
    while status == f.TOOK_CHUNK:
        status = take_chunk(scanner, words, False)
        count = _list_queries(words, index)
        for i in range(count):
            prefetch(slots + _first_slot(index, words.codes[min(i + _AHEAD, count - 1)]))
            code, span = words.codes[i], index.spans[index.queries]
            slot = slots + _slot_of(index, code, words.joined + (span >> 32), span & _LOW_HALF)
            if slot[0]:
                words.allowance -= span & _LOW_HALF
            else:
                slot[0] = _tag(index, code) | index.queries + 1
            index.originals[index.queries] = (slot[0] & index.number_mask) - 1
            index.queries += 1
    return status


@routine
def _confirm(words: WordState, index: IndexState, lasts: I64, count: int, length: int, power: int) -> None:
    """Adds a hit for each of the listed words at which a query of this length ends.

    Each loop reads what the one before has prefetched: a hash's slot, that query's span, and its bytes.
    """
    slots, spans, mask = index.slots, index.spans, index.number_mask
    prefixes, queries = words.prefixes, words.codes + 2 * k.BATCH
    for i in range(count):
        queries[i] = slot = _first_slot(index, hash_of(prefixes, lasts[i], length, power))
        prefetch(slots + slot)
    for i in range(count):
        queries[i] = query = max((slots[queries[i]] & mask) - 1, 0)
        prefetch(spans + query)
    for i in range(count):
        prefetch(index.spelling + (spans[queries[i]] >> 32))
    for i in range(count):
        last, query = lasts[i], queries[i]
        start, size = span_of(words, last, length)
        text = words.joined + start
        if not _is_query(index, query, text, size):
            query = (slots[_slot_of(index, hash_of(prefixes, last, length, power), text, size)] & mask) - 1
        if query >= 0:
            add_hit(words, query, last, length)
            words.allowance -= size
        if words.allowance < 0:
            break


@routine
def _sift(
    prefixes: I64, index: IndexState, lasts: I64, size: int, length: int, power: int, queries: I64
) -> tuple[int, int]:
    """Tests the runs that end at the listed words. Returns how many may be endings, and how many queries.

    The former stay listed, and the latter are written to `queries`.
    """
    bits, shift, endings, count = index.filter, index.filter_shift, 0, 0
    codes = lasts + 2 * k.BATCH
    for i in range(size):
        codes[i] = code = hash_of(prefixes, lasts[i], length, power)
        prefetch(bits + shift_right(code, shift))
    for i in range(size):
        word, wanted = bits[shift_right(codes[i], shift)], _query_bits(codes[i])
        queries[count] = lasts[endings] = lasts[i]
        count += not wanted & ~word
        endings += not wanted & ~swap_bytes(word)
    return endings, count


@inline
def _search_phrases(words: WordState, index: IndexState, size: int) -> None:
    """Finds the whole phrases that end at the next `size` words."""
    lasts, candidates, first = words.codes, words.codes + k.BATCH, words.searched
    for i in range(size):
        lasts[i] = first + i
    for level in range(index.length_count):
        length, power = index.lengths[2 * level], index.lengths[2 * level + 1]
        size, count = _sift(words.prefixes, index, lasts, size, length, power, candidates)
        _confirm(words, index, candidates, count, length, power)
        if not size:
            break


@inline
def _search_windows(words: WordState, index: IndexState, size: int) -> None:
    """Finds the windows that end there. A sample lies in each of the `stride` windows that end with it or after."""
    lasts, samples, unused = words.codes, words.codes + k.BATCH, words.codes + 4 * k.BATCH
    prefixes, length, power = words.prefixes, index.sample, index.sample_power
    first, stride, count = words.searched, index.window - length + 1, 0
    sampled = (size + stride - 1) // stride
    for i in range(sampled):
        samples[i] = first + i * stride
    for i in range(_sift(prefixes, index, samples, sampled, length, power, unused)[0]):
        for last in range(samples[i], min(samples[i] + stride, first + size)):
            lasts[count], count = last, count + 1
    for back in 0, 1 - stride:  # each window's last sample, and then its first
        count, _ = _sift(prefixes + back, index, lasts, count, length, power, unused)
    _confirm(words, index, lasts, count, index.window, index.window_power)


@routine
def search_batch(words: WordState, index: IndexState, stop: int) -> None:
    """Adds the matches that end at the next batch of the words before `stop`. Each query's come in order."""
    size = min(stop - words.searched, k.BATCH)
    if index.length_count:
        _search_phrases(words, index, size)
    if index.window:
        _search_windows(words, index, size)
    for number in range(index.wildcard_count):
        search_wildcard(words, index.wildcards + number, size)
    words.searched += size


@kernel
def find_queries(scanner: ScanState, words: WordState, index: IndexState, room: int) -> int:
    """Finds the matches in the scanner's texts. It stops once there are over `room`, which a batch may exceed."""
    words.found, status = 0, f.TOOK_CHUNK
    while status == f.TOOK_CHUNK:
        if words.found > room:
            return f.WANTS_HITS_TAKEN
        if words.searched < words.held:
            search_batch(words, index, words.held)
        else:
            status = take_chunk(scanner, words, True)
    return status
