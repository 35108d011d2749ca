"""A hash table that counts strings of bytes: tokens, groups' names, or tuples of ids.

An entry is a count and a key of two words, and its id is its place in the arena. A key of up to 15 bytes stands in
those two words, with its size in the last byte. For a longer one they hold its hash and its size, and the bytes follow.
Entries lie in the order of first sight, so the common ones share cache lines. Sixteen bytes may be read past any key.

A slot of the index holds an id under a tag, the upper half of the key's hash. The front is a small table of such slots
that stays in the processor's cache, and remembers the latest key for each.
"""

from cluster.native.language import (
    I64,
    U8,
    U32,
    address_of,
    as_i64,
    as_u8,
    constant,
    copy_bytes,
    inline,
    kernel,
    load_word,
    mix,
    prefetch,
    routine,
    select,
    shift_right,
    signed,
)
from cluster.text import kernels as k

_SHORT = 15
_AHEAD = 16  # slots to prefetch; a processor drops most of a longer burst
_TAG, _ID = -1 << 32, (1 << 32) - 1
_LONG_FLAG = signed(1 << 63)
_SALT_A, _SALT_B = map(signed, k.SALTS)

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
def _is_key(entry: I64, low: int, high: int) -> bool:
    return (entry[1] ^ low) | (entry[2] ^ high) == 0


@inline
def _work_of(table: I64) -> tuple[I64, I64, I64, I64]:
    """For a batch: its keys, their hashes, a list of some of them, and the slots of those."""
    work = as_i64(table[k.WORK])
    return work, work + 2 * k.BATCH, work + 3 * k.BATCH, work + 4 * k.BATCH


@inline
def _probe(index: I64, mask: int, slot: int, hashed: int) -> int:
    """The first slot from here on that is empty or has the hash's tag."""
    while (index[slot] != 0) & ((index[slot] ^ hashed) & _TAG != 0):
        slot = (slot + 1) & mask
    return slot


@inline
def _append(table: I64, low: int, high: int, start: U8) -> int:
    new = table[k.USED]
    entry = as_i64(table[k.ARENA]) + new
    entry[0], entry[1], entry[2] = 0, low, high
    if high < 0:
        target, size = key_of(entry)
        copy_bytes(target, start, size)
        table[k.KEY_BYTES] += size
        table[k.LONGEST_KEY] = max(table[k.LONGEST_KEY], size)
    table[k.USED], table[k.KEYS] = new + words_in(entry), table[k.KEYS] + 1
    return new


@routine
def _count_misses(table: I64, text: U8, edges: U32, size: int, ids: U32) -> None:
    """Counts the listed keys by way of the index, which is too large for any cache, and adds those that are new."""
    index, arena, front = as_i64(table[k.INDEX]), as_i64(table[k.ARENA]), as_i64(table[k.FRONT])
    shift, mask, front_mask = table[k.SHIFT], shift_right(-1, table[k.SHIFT]), table[k.FRONT_MASK]
    keys, hashes, misses, slots = _work_of(table)
    for j in range(min(size, _AHEAD)):
        prefetch(address_of(index + shift_right(hashes[misses[j]], shift)))
    for j in range(size):
        prefetch(address_of(index + shift_right(hashes[misses[min(j + _AHEAD, size - 1)]], shift)))
        hashed = hashes[misses[j]]
        slot = slots[j] = _probe(index, mask, shift_right(hashed, shift), hashed)
        prefetch(address_of(arena + (index[slot] & _ID)))
        prefetch(address_of(arena + ((index[slot] & _ID) + k.HEAD + 1)))
    for j in range(size):
        i, hashed, slot = misses[j], hashes[misses[j]], slots[j]
        low, high, start = keys[2 * i], keys[2 * i + 1], text + edges[2 * i]
        while True:
            found = index[slot] & _ID
            if not found:
                found = _append(table, low, high, start)
                index[slot] = hashed & _TAG | found
                break
            entry = arena + found
            if _is_key(entry, low, high) and (high > 0 or _same_long(key_of(entry)[0], start, high ^ _LONG_FLAG)):
                break
            slot = _probe(index, mask, (slot + 1) & mask, hashed)
        arena[found] += 1
        ids[i], front[hashed & front_mask] = found, index[slot]


@kernel
def count_keys(table: I64, text: U8, edges: U32, size: int, ids: U32) -> None:
    """Counts up to BATCH keys, for which the table has room, and writes their ids.

    The work is split into loops with no branch to mispredict, each of which prefetches what the next one reads. They
    settle the keys that the front remembers, which are most of them, and list the others.
    """
    front, mask, arena = as_i64(table[k.FRONT]), table[k.FRONT_MASK], as_i64(table[k.ARENA])
    keys, hashes, listed, _ = _work_of(table)
    count = 0
    for i in range(size):
        start = edges[2 * i]
        length = edges[2 * i + 1] - start
        low, high = _short_key(text + start, length)
        keys[2 * i], keys[2 * i + 1], hashes[i], listed[count] = low, high, _hash(low, high), i
        count += length > _SHORT
    for j in range(count):
        i = listed[j]
        low, high = _long_key(text + edges[2 * i], edges[2 * i + 1] - edges[2 * i])
        keys[2 * i], keys[2 * i + 1], hashes[i] = low, high, low
    for i in range(size):
        found = front[hashes[i] & mask] ^ hashes[i] & _TAG
        found = ids[i] = select(found & _TAG == 0, found, 0)
        prefetch(address_of(arena + found))
    for j in range(count):
        i = listed[j]
        entry, high = arena + ids[i], keys[2 * i + 1]
        length = select(entry[2] == high, high ^ _LONG_FLAG, 16)
        ids[i] = select(_same_long(as_u8(address_of(entry + k.HEAD)), text + edges[2 * i], length), ids[i], 0)
    count = 0
    for i in range(size):
        entry = arena + ids[i]
        hit = _is_key(entry, keys[2 * i], keys[2 * i + 1])
        entry[0] += hit
        listed[count] = i
        count += 1 - hit
    _count_misses(table, text, edges, count, ids)


@kernel
def has_room(table: I64, keys: int, size: int) -> int:
    """For so many new keys, of `size` bytes in all. If not, the table says what it wants."""
    table[k.WANTED_KEYS] = table[k.KEYS] + keys
    table[k.WANTED_USED] = table[k.USED] + keys * (k.HEAD + 1) + (size >> 3)
    return table[k.WANTED_KEYS] <= table[k.MOST_KEYS] and table[k.WANTED_USED] <= table[k.MOST_USED]


@kernel
def fill_index(table: I64, old: I64, size: int) -> None:
    """Moves a smaller index into the table's new one. A tag gives its slot, so both are gone through in order."""
    index, shift, kept = as_i64(table[k.INDEX]), table[k.SHIFT], 0
    for place in range(size):
        old[kept] = old[place]
        kept += old[place] != 0
    for place in range(kept):
        slot = shift_right(old[place], shift)
        while index[slot]:
            slot = (slot + 1) & shift_right(-1, shift)
        index[slot] = old[place]


@kernel
def copy_key(table: I64, found: int, target: U8) -> int:
    """Returns its size."""
    start, size = key_of(as_i64(table[k.ARENA]) + found)
    copy_bytes(target, start, size)
    return size
