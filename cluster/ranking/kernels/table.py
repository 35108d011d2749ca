"""A hash table that adds up counts. The caller makes room before it adds rows.

Records lie one after another, each known by the index of its first word. A record is a count; a word with the key's
size in its high half and the group in its low half; and the key, filled up with zeros to two or more whole words.
A group's name is a record too. A slot is 0, or the high half of a hash beside a record's index.
"""

from cluster.native.language import (
    I64,
    U8,
    address_of,
    as_i64,
    as_u8,
    compare_bytes,
    copy_bytes,
    inline,
    kernel,
    prefetch,
    routine,
    shift_right,
)
from cluster.ranking.kernels import (
    BLOCK_ROWS,
    GROUPS,
    KEYS,
    RECORD_WORDS,
    RECORDS,
    ROWS,
    SEED,
    SLOT_BITS,
    SLOTS,
    USED,
)
from cluster.ranking.kernels.strings import first_words, hash_text
from cluster.ranking.kernels.views import AHEAD, append, changes_group, count_at, group_at, key_at

LOW_HALF = 0xFFFFFFFF
NO_GROUP, IS_GROUP = 0, 1  # in place of a group's index


@inline
def text_of(record: I64) -> tuple[U8, int]:
    return as_u8(address_of(record + 2)), record[1] >> 32


@inline
def group_of(record: I64) -> int:
    return record[1] & LOW_HALF


@inline
def words_in(record: I64) -> int:
    return max(RECORD_WORDS, 2 + ((record[1] >> 32) + 7 >> 3))


@inline
def hash_key(table: I64, group: int, key: U8, size: int) -> int:
    return hash_text(key, size, table[SEED] ^ group)


@inline
def home_of(table: I64, code: int) -> int:
    return shift_right(code, 64 - table[SLOT_BITS])


@inline
def next_candidate(table: I64, place: int, code: int) -> int:
    """The first slot from `place` on that is empty, or agrees with the hash."""
    slots, mask = as_i64(table[SLOTS]), (1 << table[SLOT_BITS]) - 1
    place &= mask
    while (slots[place] != 0) & ((slots[place] ^ code) >> 32 != 0):
        place = (place + 1) & mask
    return place


@inline
def find_slot(table: I64, place: int, code: int, group: int, key: U8, size: int) -> int:
    """The first slot from `place` on that is empty, or holds the key."""
    first, second = first_words(key, size)
    while True:
        place = next_candidate(table, place, code)
        slot = as_i64(table[SLOTS])[place]
        if not slot:
            return place
        record = as_i64(table[RECORDS]) + (slot & LOW_HALF)
        differences = record[1] ^ (size << 32 | group) | record[2] ^ first | record[3] ^ second
        if not differences and (size <= 16 or compare_bytes(text_of(record)[0], key, size) == 0):
            return place
        place += 1


@inline
def record_for(table: I64, place: int, code: int, group: int, key: U8, size: int) -> int:
    """Finds the key's record, or makes it."""
    slot = as_i64(table[SLOTS]) + find_slot(table, place, code, group, key, size)
    if slot[0]:
        return slot[0] & LOW_HALF
    index = table[USED]
    record = as_i64(table[RECORDS]) + index
    record[0], record[1] = 0, size << 32 | group
    record[2], record[3] = first_words(key, size)
    words = words_in(record)
    if size > 16:
        record[words - 1] = 0
        copy_bytes(text_of(record)[0], key, size)
    slot[0] = code & ~LOW_HALF | index
    table[USED] = index + words
    table[GROUPS if group == IS_GROUP else KEYS] += 1
    return index


@routine
def record_for_group(table: I64, name: U8, size: int) -> int:
    code = hash_key(table, IS_GROUP, name, size)
    return record_for(table, home_of(table, code), code, IS_GROUP, name, size)


@routine
def holds_key(table: I64, key: U8, size: int) -> bool:
    code = hash_key(table, NO_GROUP, key, size)
    return as_i64(table[SLOTS])[find_slot(table, home_of(table, code), code, NO_GROUP, key, size)] != 0


@kernel
def add_rows(table: I64, view: I64, scratch: I64) -> None:
    """`scratch` has three words for each row of a block."""
    slots, records = as_i64(table[SLOTS]), as_i64(table[RECORDS])
    codes, groups, places = scratch, scratch + BLOCK_ROWS, scratch + 2 * BLOCK_ROWS
    group = NO_GROUP
    for start in range(0, view[ROWS], BLOCK_ROWS):
        rows = min(BLOCK_ROWS, view[ROWS] - start)
        for i in range(rows):
            if changes_group(view, start + i):
                name, size = group_at(view, start + i)
                group = record_for_group(table, name, size)
            key, size = key_at(view, start + i)
            code = hash_key(table, group, key, size)
            codes[i], groups[i] = code, group
            prefetch(address_of(slots + home_of(table, code)))
        for i in range(rows):
            place = next_candidate(table, home_of(table, codes[i]), codes[i])
            places[i] = place
            prefetch(address_of(records + (slots[place] & LOW_HALF)))
        for i in range(rows):
            key, size = key_at(view, start + i)
            records[record_for(table, places[i], codes[i], groups[i], key, size)] += count_at(view, start + i)


@kernel
def move_slots(table: I64, old: I64, size: int) -> None:
    """Fills the table's new, empty slots. Both are in the order of the hash, so this reads and writes in sequence."""
    slots, mask = as_i64(table[SLOTS]), (1 << table[SLOT_BITS]) - 1
    filled = 0
    for i in range(size):  # with no branch, as nothing predicts which are empty
        slot = old[i]
        old[filled] = slot
        filled += slot != 0
    for i in range(filled):
        place = home_of(table, old[i])
        while slots[place]:
            place = (place + 1) & mask
        slots[place] = old[i]


@kernel
def export_rows(records: I64, items: I64, size: int, out: I64) -> None:
    """Appends the records that the sort's items point to, as far as they fit."""
    for i in range(size):
        coming = address_of(records + items[2 * min(i + AHEAD, size - 1) + 1])
        prefetch(coming)
        prefetch(coming + 47)
        record = records + items[2 * i + 1]
        group, group_size = text_of(records + group_of(record))
        key, key_size = text_of(record)
        if not append(out, group, group_size, key, key_size, record[0]):
            return
