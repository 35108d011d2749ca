"""Sums counts by key, with no large hash table.

A random read of memory costs more than all else that a key needs. So an entry is only appended to the segment that
its hash picks. Each time that a segment has doubled or more, it is summed in place, through an index of its own, while
both fit in the cache.
"""

from cluster.hashtable import kernels as k
from cluster.hashtable.kernels import Segment, TableState
from cluster.hashtable.kernels.entries import (
    AHEAD,
    fill_index,
    find_slot,
    hash_of,
    hash_words,
    words_for,
    words_in,
    write_entry,
)
from cluster.native import language as op
from cluster.native.language import I64, U8, U32, as_u8, inline, routine

_NO_LIMIT = 1 << 62
_LOW_HALF = 0xFFFFFFFF


@inline
def _add_up(entries: I64, index: U32, mask: int, slot: int, place: int, kept: int, extra: int, seen_in: int) -> int:
    """Adds an entry to the one with its key, or else moves it down to `kept`. Returns the new end of those kept."""
    fresh, moved = entries + place, entries + kept
    count, a, b, c, words = fresh[0], fresh[1], fresh[2], fresh[3], words_in(fresh)
    key = as_u8(fresh + k.ENTRY_WORDS)
    slot = find_slot(entries, index, mask, slot, a, b, c, key)
    found = index[slot]
    # A new key and a known one take the same steps: the empty entry takes a count, or a copy is left behind.
    entries[found], index[slot] = op.select(found == 0, 0, entries[found]) + count, op.select(found == 0, kept, found)
    moved[0], moved[1], moved[2], moved[3] = count, a, b, c
    if c < 0 and not found and kept < place:
        op.copy_bytes(as_u8(moved + k.ENTRY_WORDS), key, b)
    sums = entries + (index[slot] + words)
    for i in range(extra):
        later = fresh[words + i]
        both = op.wrapping_add(sums[i], later)
        if seen_in:  # a key's entries come in the order of the text, so only these two can be one document
            entries[found] -= ((sums[i] >> 32 ^ later) & _LOW_HALF == 0) << 32
            both = sums[i] & _LOW_HALF | later & ~_LOW_HALF
        sums[i] = op.select(found == 0, later, both)
    return kept + op.select(found == 0, words + extra, 0)


@routine
def sum_segment(table: TableState, segment: Segment) -> None:
    entries, index, end = segment.entries, table.index, segment.end
    mask = op.shift_right(-1, op.leading_zeros(end) + 1)  # two to four slots for each entry
    place = kept = segment.summed
    extra, seen_in = table.extra, table.seen_in
    fill_index(entries, kept, index, mask, extra)
    places = table.work
    slots = places + k.AT_ONCE
    while place < end:
        size = 0
        while size < k.AT_ONCE and place < end:
            op.prefetch(entries + (place + AHEAD))
            places[size], slots[size] = place, hash_of(entries + place) & mask
            op.prefetch(index + slots[size])
            place, size = place + words_in(entries + place) + extra, size + 1
        for i in range(size):
            op.prefetch(entries + index[slots[i]])
        for i in range(size):
            kept = _add_up(entries, index, mask, slots[i], places[i], kept, extra, seen_in)
    growth = 4 if 2 * kept > segment.summed + end else 2  # where most keys were new, summing soon would gain little
    segment.summed = segment.end = kept
    segment.limit = min(growth * kept + k.LEAST_LIMIT, table.most_words)
    if 4 * kept > 3 * table.most_words:  # summing it again would free too little
        table.full, segment.limit = 1, _NO_LIMIT


@inline
def segment_for(table: TableState, hashed: int) -> Segment:
    """Picks a segment by the upper half of a hash. Any hash will do, so long as a key always has the same."""
    return table.segments + (op.shift_right(hashed, 32) * table.segment_count >> 32)


@inline
def end_of(segment: Segment) -> I64:
    return segment.entries + segment.end


@inline
def extend(table: TableState, segment: Segment, words: int) -> None:
    """Extends a segment by the words written at its end, and sums it if that passes its limit."""
    segment.end += words
    op.prefetch(end_of(segment) + 16)
    if segment.end > segment.limit:
        sum_segment(table, segment)


@inline
def write_key(table: TableState, key: U8, size: int, group: int, count: int) -> tuple[Segment, int]:
    """Writes an entry at the end of its segment, which it returns with the words written. Any extra ones come next."""
    a, b, c = words_for(key, size, table.short, group)
    segment = segment_for(table, hash_words(a, b, c))
    if c < 0:
        table.longest_key = max(table.longest_key, size)
    return segment, write_entry(end_of(segment), count, a, b, c, key)
