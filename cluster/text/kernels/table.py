"""A hash table that counts strings of bytes: tokens, groups' names, or tuples of ids.

An entry is a count and a key of two words, and its id is its place in the arena. A key of up to 15 bytes stands in
those two words, with its size in the last byte. For a longer one they hold its hash and its size, and the bytes follow.
Entries lie in the order of first sight, so the common ones share cache lines. Sixteen bytes may be read past any key.
"""

from cluster.native.language import (
    I64,
    U8,
    U32,
    address_of,
    as_i64,
    as_u8,
    as_u32,
    constant,
    copy_bytes,
    inline,
    kernel,
    load_word,
    mix,
    prefetch,
    shift_right,
    signed,
)
from cluster.text import kernels as k

_SHORT = 15
_LONG_FLAG = signed(1 << 63)
# No text holds the byte FF, so none can cancel these and make a hash zero.
_SALT_A, _SALT_B = signed(0x9E3779B9FF4A7C15), signed(0xD6E8FEB8665FFF93)

# For each size: masks for the key's two words, and the last byte, which is never 0.
_shapes = constant(
    I64,
    [[signed((1 << 8 * n) - 1 >> shift & (1 << 64) - 1) for shift in (0, 64)] + [n + 1 << 56, 0] for n in range(16)],
)


@inline
def _short_key(start: U8, size: int) -> tuple[int, int]:
    shape = _shapes() + 4 * (size & _SHORT)
    return load_word(start) & shape[0], load_word(start + 8) & shape[1] | shape[2]


@inline
def _hash(low: int, high: int) -> int:
    return mix(low ^ _SALT_A, high ^ _SALT_B)


@inline
def _long_key(start: U8, size: int) -> tuple[int, int]:
    last = start + (size - 16)
    state = _hash(load_word(start), load_word(start + 8))
    place = 16
    while place < size - 16:
        state = _hash(load_word(start + place) ^ state, load_word(start + (place + 8)))
        place += 16
    return _hash(load_word(last) ^ state, load_word(last + 8)), size | _LONG_FLAG


@inline
def _differ(left: U8, right: U8, place: int) -> int:
    first = load_word(left + place) ^ load_word(right + place)
    return first | load_word(left + (place + 8)) ^ load_word(right + (place + 8))


@inline
def _same_long(left: U8, right: U8, size: int) -> bool:
    difference = _differ(left, right, 0) | _differ(left, right, size - 16)
    place = 16
    while place < size - 16 and not difference:
        difference = _differ(left, right, place)
        place += 16
    return difference == 0


@inline
def key_of(entry: I64) -> tuple[U8, int]:
    if entry[2] < 0:
        return as_u8(address_of(entry + k.HEAD)), entry[2] ^ _LONG_FLAG
    return as_u8(address_of(entry + 1)), (entry[2] >> 56) - 1


@inline
def words_in(entry: I64) -> int:
    return k.HEAD + (((entry[2] ^ _LONG_FLAG) + 7) >> 3 if entry[2] < 0 else 0)


@inline
def _count(table: I64, low: int, high: int, start: U8, size: int) -> int:
    """Counts one key, and returns its id. `size` is 0 for a short key, which `low` and `high` hold whole."""
    index, arena, shift = as_u32(table[k.INDEX]), as_i64(table[k.ARENA]), table[k.SHIFT]
    slot = shift_right(_hash(low, high), shift)
    while index[slot]:
        found = index[slot]
        entry = arena + found
        if entry[1] == low and entry[2] == high and (not size or _same_long(as_u8(address_of(entry + 3)), start, size)):
            entry[0] += 1
            return found
        slot = (slot + 1) & shift_right(-1, shift)
    new = index[slot] = table[k.USED]
    arena[new], arena[new + 1], arena[new + 2] = 1, low, high
    if size:
        copy_bytes(as_u8(address_of(arena + (new + k.HEAD))), start, size)
        table[k.KEY_BYTES] += size
        table[k.LONGEST_KEY] = max(table[k.LONGEST_KEY], size)
    table[k.USED] = new + k.HEAD + ((size + 7) >> 3)
    table[k.KEYS] += 1
    return new


@kernel
def count_keys(table: I64, text: U8, edges: U32, size: int, ids: U32) -> None:
    """Counts up to BATCH keys, for which the table has room, and writes their ids.

    The work is split into loops with no branch to mispredict, each of which prefetches what the next one reads. They
    settle every short key that is found at its first slot, which is nearly all of them, and list the others.
    """
    index, arena, shift = as_u32(table[k.INDEX]), as_i64(table[k.ARENA]), table[k.SHIFT]
    keys = as_i64(table[k.WORK])
    long_keys = keys + 2 * k.BATCH
    longs, misses = long_keys + 2 * k.BATCH, long_keys + 3 * k.BATCH
    long_count = miss_count = 0
    for i in range(size):
        start = edges[2 * i]
        length = edges[2 * i + 1] - start
        low, high = _short_key(text + start, length)
        slot = shift_right(_hash(low, high), shift)
        keys[2 * i], keys[2 * i + 1], ids[i], longs[long_count] = low, high, slot, i
        prefetch(address_of(index + slot))
        long_count += length > _SHORT
    for j in range(long_count):
        i = longs[j]
        low, high = _long_key(text + edges[2 * i], edges[2 * i + 1] - edges[2 * i])
        slot = shift_right(_hash(low, high), shift)
        long_keys[2 * j], long_keys[2 * j + 1], ids[i] = low, high, slot
        prefetch(address_of(index + slot))
    for i in range(size):
        found = ids[i] = index[ids[i]]
        prefetch(address_of(arena + found))
    for j in range(long_count):
        i = longs[j]
        prefetch(address_of(arena + (ids[i] + 6)))
        # The next loop will take it for the arena's empty entry.
        keys[2 * i] = keys[2 * i + 1] = ids[i] = 0
    for i in range(size):
        entry = arena + ids[i]
        hit = (entry[1] ^ keys[2 * i]) | (entry[2] ^ keys[2 * i + 1]) == 0
        entry[0] += hit
        misses[miss_count] = i
        miss_count += 1 - hit
    for j in range(miss_count):
        i = misses[j]
        ids[i] = _count(table, keys[2 * i], keys[2 * i + 1], text, 0)
    for j in range(long_count):
        i = longs[j]
        start = edges[2 * i]
        ids[i] = _count(table, long_keys[2 * j], long_keys[2 * j + 1], text + start, edges[2 * i + 1] - start)


@kernel
def has_room(table: I64, keys: int, size: int) -> int:
    """For so many new keys, of `size` bytes in all. If not, the table says what it wants."""
    table[k.WANTED_KEYS] = table[k.KEYS] + keys
    table[k.WANTED_USED] = table[k.USED] + keys * (k.HEAD + 1) + (size >> 3)
    return table[k.WANTED_KEYS] <= table[k.MOST_KEYS] and table[k.WANTED_USED] <= table[k.MOST_USED]


@kernel
def fill_index(table: I64) -> None:
    """Enters every entry in a new index, oldest first, so that common keys get their first slots."""
    index, arena, shift = as_u32(table[k.INDEX]), as_i64(table[k.ARENA]), table[k.SHIFT]
    work, place = as_i64(table[k.WORK]), k.HEAD
    while place < table[k.USED]:
        size = 0
        while size < 128 and place < table[k.USED]:
            slot = shift_right(_hash(arena[place + 1], arena[place + 2]), shift)
            prefetch(address_of(index + slot))
            work[2 * size], work[2 * size + 1] = slot, place
            size, place = size + 1, place + words_in(arena + place)
        for i in range(size):
            slot = work[2 * i]
            while index[slot]:
                slot = (slot + 1) & shift_right(-1, shift)
            index[slot] = work[2 * i + 1]


@kernel
def copy_key(table: I64, found: int, target: U8) -> int:
    """Returns its size."""
    start, size = key_of(as_i64(table[k.ARENA]) + found)
    copy_bytes(target, start, size)
    return size
