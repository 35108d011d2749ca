"""Sums the keys that the front can't hold, with no large hash table.

A random read of memory costs as much as scanning dozens of bytes. So records are only appended to the part that their
hash picks. When a part has doubled it is summed in place, through an index of its own, while both fit in the cache.
"""

from cluster.native.language import (
    I64,
    U8,
    address_of,
    as_i64,
    as_u8,
    as_u32,
    compare_bytes,
    copy_bytes,
    copy_four_words,
    inline,
    kernel,
    leading_zeros,
    load_word,
    mix,
    prefetch,
    routine,
    select,
    shift_right,
    signed,
)
from cluster.text import kernels as k

_SALT_A, _SALT_B = map(signed, k.SALTS)
_SPREAD = 0x2D35FF8DCC6C78A5  # any odd number
_AT_ONCE = 64  # records summed together, so that their reads overlap
_NO_LIMIT = 1 << 62


@inline
def copy_key(target: U8, source: U8, size: int) -> None:
    """May overrun both by 32 bytes."""
    if size <= 32:
        copy_four_words(target, source)
    else:
        copy_bytes(target, source, size)


@inline
def key_of(record: I64) -> tuple[U8, int]:
    return as_u8(address_of(record + 1)), record[0] & k.SIZE_BITS


@inline
def group_of(record: I64) -> int:
    return record[1] & k.SIZE_BITS


@inline
def _words_in(record: I64) -> int:
    return max(k.RECORD_WORDS, (record[0] & k.SIZE_BITS) + 15 >> 3)


@inline
def difference(left: I64, right: I64) -> int:
    """Zero if two records' keys agree in their size and their first three words."""
    return (left[0] ^ right[0]) & k.SIZE_BITS | left[1] ^ right[1] | left[2] ^ right[2] | left[3] ^ right[3]


@inline
def copy_record(target: I64, source: I64) -> None:
    """One with a short key."""
    copy_four_words(as_u8(address_of(target)), as_u8(address_of(source)))


@inline
def _hash_long(key: U8, size: int) -> int:
    state, place = size, 0
    while place < size - 32:
        state = mix(load_word(key + place) ^ _SALT_A, load_word(key + (place + 8)) ^ _SALT_B ^ state)
        place += 16
    state = mix(load_word(key + place) ^ _SALT_A, load_word(key + (place + 8)) ^ _SALT_B ^ state)
    return mix(load_word(key + (size - 16)) ^ _SALT_A, load_word(key + (size - 8)) ^ _SALT_B ^ state)


@inline
def _hash(record: I64) -> int:
    key, size = key_of(record)
    if size > k.SHORT_KEY:
        return _hash_long(key, size)
    return mix(record[1] ^ _SALT_A, record[2] ^ _SALT_B ^ record[3] * _SPREAD)


@inline
def _add_fresh(records: I64, index_at: int, mask: int, slot: int, place: int, kept: int) -> int:
    """Adds a record to the one with its key, or else moves it down to `kept`. Returns the new end of those kept."""
    index, fresh = as_u32(index_at), records + place
    key, size = key_of(fresh)
    while True:
        found = index[slot]
        differs = difference(records + found, fresh)
        if size > k.SHORT_KEY and not differs:
            differs = compare_bytes(key_of(records + found)[0], key, size)
        # Nothing predicts whether a key is new, so both cases take the same steps. An empty slot is the empty record.
        if not select(found == 0, 0, differs):
            break
        slot = (slot + 1) & mask
    words = select(found == 0, _words_in(fresh), 0)
    records[found] += select(found == 0, 0, fresh[0] & ~k.SIZE_BITS)
    index[slot] = select(found == 0, kept, found)
    if words > k.RECORD_WORDS and kept < place:
        copy_bytes(as_u8(address_of(records + kept)), as_u8(address_of(fresh)), 8 * words)
    else:
        copy_record(records + kept, fresh)
    return kept + words


@routine
def _sum(table: I64, part: I64) -> None:
    records, index, end = as_i64(part[k.RECORDS]), as_u32(table[k.INDEX]), part[k.END]
    mask = shift_right(-1, leading_zeros(end) + 1)  # two to four slots for each record
    for slot in range(mask + 1):
        index[slot] = 0
    place, kept = k.RECORD_WORDS, part[k.SUMMED]
    while place < kept:
        prefetch(address_of(records + (place + 256)))
        slot = _hash(records + place) & mask
        while index[slot]:
            slot = (slot + 1) & mask
        index[slot] = place
        place += _words_in(records + place)
    places = as_i64(table[k.WORK]) + (k.WORK_WORDS - k.BATCH)
    slots = places + _AT_ONCE
    while place < end:
        size = 0
        while size < _AT_ONCE and place < end:
            prefetch(address_of(records + (place + 256)))
            places[size], slots[size] = place, _hash(records + place) & mask
            prefetch(address_of(index + slots[size]))
            place, size = place + _words_in(records + place), size + 1
        for i in range(size):
            prefetch(address_of(records + index[slots[i]]))
        for i in range(size):
            kept = _add_fresh(records, table[k.INDEX], mask, slots[i], places[i], kept)
    part[k.SUMMED] = part[k.END] = kept
    part[k.LIMIT] = min(2 * kept + k.LEAST_LIMIT, table[k.SHARE])
    if 4 * kept > 3 * table[k.SHARE]:  # summing it again would free too little
        table[k.FULL], part[k.LIMIT] = 1, _NO_LIMIT


@inline
def _part_of(table: I64, slot: int) -> I64:
    return as_i64(table[k.PARTS]) + k.PART_FIELDS * (slot >> table[k.PART_SHIFT])


@inline
def _extend(table: I64, part: I64, words: int) -> None:
    end = part[k.END] = part[k.END] + words
    prefetch(part[k.RECORDS] + 8 * end + 128)
    if end > part[k.LIMIT]:
        _sum(table, part)


@inline
def set_aside(table: I64, slot: int) -> None:
    """The record in a slot of the front, unless it is empty."""
    part, record = _part_of(table, slot), as_i64(table[k.FRONT]) + k.RECORD_WORDS * slot
    copy_record(as_i64(part[k.RECORDS]) + part[k.END], record)
    _extend(table, part, select(record[0] != 0, k.RECORD_WORDS, 0))


@inline
def add_long(table: I64, key: U8, size: int) -> None:
    part = _part_of(table, shift_right(_hash_long(key, size), table[k.FRONT_SHIFT]))
    record = as_i64(part[k.RECORDS]) + part[k.END]
    record[0] = k.ONE | size
    copy_key(key_of(record)[0], key, size)
    table[k.LONGEST_KEY] = max(table[k.LONGEST_KEY], size)
    _extend(table, part, _words_in(record))


@kernel
def sum_all(table: I64) -> int:
    """Empties the front into the parts, and sums those. Returns the most records that they may hold."""
    front, words = as_i64(table[k.FRONT]), 0
    for slot in range(table[k.PART_COUNT] << table[k.PART_SHIFT]):
        set_aside(table, slot)
        front[k.RECORD_WORDS * slot] = 0
    for number in range(table[k.PART_COUNT]):
        part = as_i64(table[k.PARTS]) + k.PART_FIELDS * number
        if part[k.END] > part[k.SUMMED]:
            _sum(table, part)
        words += part[k.END]
    return words // k.RECORD_WORDS


@kernel
def list_records(table: I64, listed: I64, ends: I64, grouped: int) -> None:
    """Writes each record's address, unless `listed` is 0, at the end of its group; and moves that end on."""
    for number in range(table[k.PART_COUNT]):
        part = as_i64(table[k.PARTS]) + k.PART_FIELDS * number
        records, place = as_i64(part[k.RECORDS]), k.RECORD_WORDS
        while place < part[k.END]:
            group = group_of(records + place) if grouped else 0
            if address_of(listed):
                listed[ends[group]] = address_of(records + place)
            ends[group] += 1
            place += _words_in(records + place)
