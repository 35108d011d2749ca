"""Counts short keys in the front cache, a small table whose slots each hold the latest key that hashed there.

The keys that it pushes out, and long ones, go on to a table of sums.
"""

from cluster.hashtable.kernels import ENTRY_WORDS, GROUP_SHIFT, SHORT
from cluster.hashtable.kernels.entries import difference, short_words
from cluster.hashtable.kernels.segments import add_key, end_of, extend, segment_for
from cluster.native.language import (
    I64,
    U8,
    U32,
    address_of,
    as_i64,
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

# Any odd numbers. The hash is a weak and quick one, as a collision costs only a little time.
_A, _B, _C = map(signed, (0x9E3779B97F4A7C15, 0xD6E8FEB86659FD93, 0x5AD3C1FF97E1B64D))


@inline
def slot_of(a: int, b: int, c: int, shift: int) -> int:
    return shift_right(wrapping_add(wrapping_add(a * _A, b * _B), c * _C), shift)


@inline
def _push_out(front: I64, table: I64, slot: int) -> I64:
    """Returns the slot's entry, for the caller to overwrite."""
    entry, segment = as_i64(front[k.SLOTS]) + ENTRY_WORDS * slot, segment_for(table, slot << front[k.SHIFT])
    copy = end_of(segment)
    copy[0], copy[1], copy[2], copy[3] = entry[0], entry[1], entry[2], entry[3]
    extend(table, segment, select(entry[0] != 0, ENTRY_WORDS, 0))
    return entry


@routine
def count_keys(front: I64, table: I64, text: U8, edges: U32, groups: U32, size: int) -> None:
    """Counts up to BATCH keys, for which the table has room; `groups` may be 0. Only the last loop can mispredict."""
    slots, shift, keys, short = as_i64(front[k.SLOTS]), front[k.SHIFT], as_i64(front[k.WORK]), table[SHORT]
    misses = keys + 4 * k.BATCH
    for i in range(size):
        a, b, c = short_words(text + edges[2 * i], edges[2 * i + 1] - edges[2 * i], short)
        if address_of(groups):
            c |= groups[i] << GROUP_SHIFT
        slot, key = slot_of(a, b, c, shift), keys + 4 * i
        key[0], key[1], key[2], key[3] = slot, a, b, c
        prefetch(address_of(slots + ENTRY_WORDS * slot))
    count = 0
    for i in range(size):
        key = keys + 4 * i
        entry = slots + ENTRY_WORDS * key[0]
        hit = difference(entry, key[1], key[2], key[3]) == 0
        entry[0] += hit
        misses[count] = i
        count += 1 - hit
    for j in range(count):
        i = misses[j]
        key = keys + 4 * i
        if key[3] < 0:
            group = groups[i] if address_of(groups) else 0
            add_key(table, text + edges[2 * i], edges[2 * i + 1] - edges[2 * i], group, 1, 0)
        else:
            entry = _push_out(front, table, key[0])
            entry[0], entry[1], entry[2], entry[3] = 1, key[1], key[2], key[3]
    front[k.COUNTED] += size


@kernel
def empty_front(front: I64, table: I64) -> None:
    """Moves the counts to the hash table. Each segment gets an equal number of slots."""
    for slot in range(shift_right(-1, front[k.SHIFT]) + 1):
        entry = _push_out(front, table, slot)
        entry[0] = entry[3] = 0
    front[k.COUNTED] = 0
