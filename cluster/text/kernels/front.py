"""Counts short keys in a table that fits the cache. A slot holds the latest key that hashed to it, and its count."""

from cluster.native.language import (
    I64,
    U8,
    U32,
    address_of,
    as_i64,
    constant,
    kernel,
    load_word,
    prefetch,
    shift_right,
    signed,
    wrapping_add,
)
from cluster.text import kernels as k
from cluster.text.kernels.parts import add_long, copy_record, difference, set_aside

# Any odd numbers. The hash is a weak and quick one, as a collision costs only a little time.
_A, _B, _C = map(signed, (0x9E3779B97F4A7C15, 0xD6E8FEB86659FD93, 0x5AD3C1FF97E1B64D))

# For each size, masks for a key's words.
_masks = constant(
    I64, [[signed((1 << 8 * size) - 1 >> 64 * word & (1 << 64) - 1) for word in range(4)] for size in range(25)]
)


@kernel
def count_keys(table: I64, text: U8, edges: U32, size: int) -> None:
    """Counts up to BATCH keys, for which the table has room. Only the last loop has a branch to mispredict."""
    front, shift, keys = as_i64(table[k.FRONT]), table[k.FRONT_SHIFT], as_i64(table[k.WORK])
    slots = keys + k.RECORD_WORDS * k.BATCH
    misses = slots + k.BATCH
    for i in range(size):
        start, length = text + edges[2 * i], edges[2 * i + 1] - edges[2 * i]
        masks, key = _masks() + 4 * min(length, k.SHORT_KEY), keys + k.RECORD_WORDS * i
        a, b, c = load_word(start) & masks[0], load_word(start + 8) & masks[1], load_word(start + 16) & masks[2]
        key[0], key[1], key[2], key[3] = length, a, b, c
        slot = slots[i] = shift_right(wrapping_add(wrapping_add(a * _A, b * _B), c * _C), shift)
        prefetch(address_of(front + k.RECORD_WORDS * slot))
    count = 0
    for i in range(size):
        record = front + k.RECORD_WORDS * slots[i]
        hit = difference(record, keys + k.RECORD_WORDS * i) == 0
        record[0] += k.ONE * hit
        misses[count] = i
        count += 1 - hit
    for j in range(count):
        i = misses[j]
        key, slot = keys + k.RECORD_WORDS * i, slots[i]
        if key[0] > k.SHORT_KEY:
            add_long(table, text + edges[2 * i], key[0])
        else:
            set_aside(table, slot)
            copy_record(front + k.RECORD_WORDS * slot, key)
            front[k.RECORD_WORDS * slot] = k.ONE | key[0]
    table[k.COUNTED] += size
