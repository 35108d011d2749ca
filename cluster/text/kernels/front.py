"""Counts short keys in the front cache, a small table whose slots each hold the latest key that hashed there.

The keys that it pushes out, and long ones, go on to a table of sums. With --documents, each entry has an extra word.
"""

from cluster.hashtable.kernels import ENTRY_WORDS, GROUP_SHIFT, TableState
from cluster.hashtable.kernels.entries import difference, short_words
from cluster.hashtable.kernels.segments import end_of, extend, segment_for, write_key
from cluster.native.language import (
    I64,
    U8,
    U32,
    as_u32,
    inline,
    kernel,
    prefetch,
    routine,
    select,
    shift_right,
    signed,
    wrapping_add,
)
from cluster.text import kernels as k
from cluster.text.kernels import FrontCache

# Any odd numbers. The hash is a weak and quick one, as a collision costs only a little time.
_A, _B, _C = map(signed, (0x9E3779B97F4A7C15, 0xD6E8FEB86659FD93, 0x5AD3C1FF97E1B64D))

_ONE_DOCUMENT = 1 << 32  # in an entry's count
_LAST = 2 * ENTRY_WORDS + 1  # the 32 bits of an entry that hold its last document


@inline
def slot_of(a: int, b: int, c: int, shift: int) -> int:
    return shift_right(wrapping_add(wrapping_add(a * _A, b * _B), c * _C), shift)


@inline
def _push_out(front: FrontCache, table: TableState, slot: int, words: int) -> I64:
    """Returns the slot's entry, which has so many words, for the caller to overwrite."""
    entry, segment = front.slots + words * slot, segment_for(table, slot << front.shift)
    copy = end_of(segment)
    for i in range(words):
        copy[i] = entry[i]
    extend(table, segment, select(entry[0] != 0, words, 0))
    return entry


@inline
def count_in_front(
    front: FrontCache, table: TableState, text: U8, edges: U32, groups: U32, documents: U32, size: int, extra: int
) -> None:
    """Counts up to BATCH keys, for which the table has room; `groups` may be 0. Only the last loop can mispredict.

    `extra` is the table's, as a constant. If it is 1, `documents` has each key's document.
    """
    slots, shift, keys, short = front.slots, front.shift, front.work, table.short
    misses, words, once = keys + 4 * k.BATCH, ENTRY_WORDS + extra, 1 + extra * _ONE_DOCUMENT
    for i in range(size):
        a, b, c = short_words(text + edges[2 * i], edges[2 * i + 1] - edges[2 * i], short)
        if groups:
            c |= groups[i] << GROUP_SHIFT
        slot, key = slot_of(a, b, c, shift), keys + 4 * i
        key[0], key[1], key[2], key[3] = slot, a, b, c
        prefetch(slots + words * slot)
    count = 0
    for i in range(size):
        key = keys + 4 * i
        entry = slots + words * key[0]
        hit, is_new = difference(entry, key[1], key[2], key[3]) == 0, False
        if extra:
            last = as_u32(entry) + _LAST
            document = select(hit, documents[i], last[0])
            is_new, last[0] = document != last[0], document
        entry[0] += hit + _ONE_DOCUMENT * is_new
        misses[count] = i
        count += 1 - hit
    # A key either hit each time or missed each time, so it still meets its documents in their order.
    for j in range(count):
        i = misses[j]
        key, seen = keys + 4 * i, documents[i] << 32 | documents[i] if extra else 0
        if key[3] < 0:
            group = groups[i] if groups else 0
            segment, written = write_key(table, text + edges[2 * i], edges[2 * i + 1] - edges[2 * i], group, once)
            end_of(segment)[written] = seen  # which the next entry overwrites, in a table that has no extra word
            extend(table, segment, written + extra)
        else:
            entry = _push_out(front, table, key[0], words)
            entry[0], entry[1], entry[2], entry[3] = once, key[1], key[2], key[3]
            if extra:
                entry[ENTRY_WORDS] = seen
    front.counted += size


@routine
def count_keys(front: FrontCache, table: TableState, text: U8, edges: U32, groups: U32, size: int) -> None:
    count_in_front(front, table, text, edges, groups, groups, size, 0)


@kernel
def empty_front(front: FrontCache, table: TableState) -> None:
    """Moves the counts to the hash table. Each segment gets an equal number of slots."""
    for slot in range(shift_right(-1, front.shift) + 1):
        entry = _push_out(front, table, slot, ENTRY_WORDS + table.extra)
        entry[0] = entry[3] = 0
    front.counted = 0
