"""A radix sort of a table's records, from the most significant digit down.

It moves items of two words: a part of what the record is sorted by, and the record's index. When all the items of a
range agree in that part, they go on to the next stage, which loads the next part. The stages are the count if it is
small, the count in full, and then the key, seven bytes at a time.
"""

from cluster.native.language import (
    I64,
    address_of,
    as_i64,
    below,
    inline,
    kernel,
    leading_zeros,
    load_word,
    prefetch,
    routine,
    shift_right,
    swap_bytes,
)
from cluster.ranking.kernels import DIGIT_BITS, FIRST_RECORD, GROUPS, KEYS, MIN_COUNT, RECORDS, SMALL_COUNT, TOP, USED
from cluster.ranking.kernels.sieve import is_stopped
from cluster.ranking.kernels.strings import low_bytes
from cluster.ranking.kernels.table import IS_GROUP, group_of, text_of, words_in
from cluster.ranking.kernels.views import AHEAD

BY_SMALL_COUNT, BY_COUNT, BY_KEY = -2, -1, 0  # later stages are offsets into the key
FEW = 24  # items that are quicker sorted by insertion


@inline
def part_of(record: I64, stage: int) -> int:
    """Parts are compared as unsigned numbers."""
    if stage == BY_SMALL_COUNT:
        return SMALL_COUNT - min(record[0], SMALL_COUNT)
    if stage == BY_COUNT:
        return ~record[0]
    # The last byte says how much of the key is left, so that a key comes before a longer one that goes on with NUL.
    key, size = text_of(record)
    return swap_bytes(low_bytes(load_word(key + stage), min(size - stage, 7))) | min(size - stage, 8)


@inline
def next_stage(stage: int, part: int) -> int:
    if stage == BY_SMALL_COUNT:
        return BY_KEY if part else BY_COUNT
    return BY_KEY if stage == BY_COUNT else stage + 7


@inline
def load_parts(records: I64, items: I64, size: int, stage: int) -> None:
    for i in range(size):
        prefetch(address_of(records + items[2 * min(i + AHEAD, size - 1) + 1] + 2))
        items[2 * i] = part_of(records + items[2 * i + 1], stage)


@inline
def differing_bits(items: I64, size: int) -> int:
    bits = 0
    for i in range(1, size):
        bits |= items[2 * i] ^ items[0]
    return bits


@inline
def insertion_sort(records: I64, items: I64, result: I64, size: int) -> None:
    for i in range(size):
        part, index = items[2 * i], items[2 * i + 1]
        prefetch(address_of(records + index + 2))  # a tie will need it
        place = 2 * i
        while place and below(part, result[place - 2]):
            result[place], result[place + 1] = result[place - 2], result[place - 1]
            place -= 2
        result[place], result[place + 1] = part, index


@inline
def distribute(items: I64, target: I64, size: int, shift: int, digits: int, ends: I64) -> int:
    """Copies the items in the order of one digit, notes where each digit's items end, and returns the commonest."""
    for digit in range(digits):
        ends[digit] = 0
    for i in range(size):
        ends[shift_right(items[2 * i], shift) & (digits - 1)] += 1
    start = commonest = most = 0
    for digit in range(digits):
        found = ends[digit]
        if found > most:
            commonest, most = digit, found
        ends[digit], start = start, start + found
    for i in range(size):
        part, index = items[2 * i], items[2 * i + 1]
        digit = shift_right(part, shift) & (digits - 1)
        place = ends[digit]
        ends[digit] = place + 1
        target[2 * place], target[2 * place + 1] = part, index
    return commonest


@routine
def sort_range(records: I64, items: I64, spare: I64, result: I64, size: int, top: int, stage: int, work: I64) -> None:
    """Leaves the first `top` of some distinct records in `result`, which is `items` or `spare`."""
    while size > 1:
        bits = differing_bits(items, size)
        if not bits:
            stage = next_stage(stage, items[0])
            load_parts(records, items, size, stage)
        elif size <= FEW:
            insertion_sort(records, items, result, size)
            other = spare if address_of(result) == address_of(items) else items
            start = 0
            for end in range(1, size + 1):
                if end == size or result[2 * end] != result[2 * start]:
                    if end - start > 1:
                        tied = result + 2 * start
                        sort_range(records, tied, other, tied, end - start, size, stage, work)
                    start = end
            return
        else:
            width = min(DIGIT_BITS, 64 - leading_zeros(size))
            digits = 1 << width
            commonest = distribute(items, spare, size, max(64 - leading_zeros(bits) - width, 0), digits, work)
            start = 0
            for digit in range(digits):
                end = work[digit]
                if end > start and start < top and digit != commonest:
                    at, deeper = 2 * start, work + digits
                    sort_range(records, spare + at, items + at, result + at, end - start, top - start, stage, deeper)
                start = end
            # Looping over the largest range keeps the stack shallow, however long a prefix the keys share.
            start = work[commonest - 1] if commonest else 0
            if start >= top:
                return
            items, spare, result = spare + 2 * start, items + 2 * start, result + 2 * start
            size, top = work[commonest] - start, top - start
    if size:
        result[1] = items[1]


@kernel
def list_records(table: I64, sieve: I64, items: I64, tallies: I64) -> int:
    """Makes an item for each key that the sieve may keep, and returns how many. `tallies` has a zero per small count.

    Without groups, the least count worth listing rises whenever the top is full of larger ones.
    """
    records = as_i64(table[RECORDS])
    least, found, larger = sieve[MIN_COUNT], 0, 0
    rises = not table[GROUPS] and sieve[TOP] < table[KEYS] and least >= 0
    index = FIRST_RECORD
    while index < table[USED]:
        record = records + index
        key, size = text_of(record)
        if not record[0]:  # a group's name, or a key whose counts have cancelled out and which is therefore gone
            table[KEYS] -= group_of(record) != IS_GROUP
        elif record[0] >= least and not is_stopped(sieve, key, size):
            items[2 * found], items[2 * found + 1] = part_of(record, BY_SMALL_COUNT), index
            found += 1
            if rises and record[0] > least:
                tallies[min(record[0], SMALL_COUNT)] += 1
                larger += 1
                while larger >= sieve[TOP] and least < SMALL_COUNT:
                    least += 1
                    larger -= tallies[least]
        index += words_in(record)
    return found


@kernel
def sort_items(table: I64, items: I64, spare: I64, size: int, top: int, work: I64) -> int:
    """For a table without groups. Returns how many of the items are now the top."""
    sort_range(as_i64(table[RECORDS]), items, spare, items, size, top, BY_SMALL_COUNT, work)
    return min(size, top)


@inline
def sort_groups(table: I64, groups: I64, work: I64) -> None:
    records, index, size = as_i64(table[RECORDS]), FIRST_RECORD, 0
    while index < table[USED]:
        if group_of(records + index) == IS_GROUP:
            groups[2 * size], groups[2 * size + 1] = part_of(records + index, BY_KEY), index
            size += 1
        index += words_in(records + index)
    sort_range(records, groups, groups + 2 * size, groups, size, size, BY_KEY, work)


@kernel
def sort_items_by_group(table: I64, items: I64, spare: I64, size: int, top: int, work: I64, groups: I64) -> int:
    """Returns how many of the items are now the tops of the groups. `groups` has four words for each."""
    records = as_i64(table[RECORDS])
    sort_groups(table, groups, work)
    # A group's record has no count, so that word can say where its items go.
    for i in range(size):
        records[group_of(records + items[2 * i + 1])] += 1
    start = 0
    for i in range(table[GROUPS]):
        group = groups[2 * i + 1]
        records[group], start = start, start + records[group]
    for i in range(size):
        group = group_of(records + items[2 * i + 1])
        spare[2 * records[group]], spare[2 * records[group] + 1] = items[2 * i], items[2 * i + 1]
        records[group] += 1
    start = kept = 0
    for i in range(table[GROUPS]):
        end, result = records[groups[2 * i + 1]], items + 2 * kept
        sort_range(records, spare + 2 * start, result, result, end - start, top, BY_SMALL_COUNT, work)
        kept += min(end - start, top)
        start = end
    return kept
