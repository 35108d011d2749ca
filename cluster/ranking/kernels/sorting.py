"""Sorts a hash table's entries by radix, from the most significant digit down.

It moves items of two words: a part of what the entry is sorted by, and the entry's address. When all the items of a
range agree in that part, they go on to the next stage, which loads the next part. The stages are the count if it is
small, the count in full, and then the key, seven bytes at a time.
"""

from cluster.hashtable.kernels import NameSet
from cluster.hashtable.kernels.entries import entry_at, fetch_entry, group_name, key_of, words_in
from cluster.native import language as op
from cluster.native.language import I64, address_of, inline, kernel
from cluster.ranking.kernels import BY_COUNT, BY_KEY, BY_SMALL_COUNT, DIGIT_BITS, SMALL_COUNT, FilterState, View
from cluster.ranking.kernels.filtering import is_stopped
from cluster.ranking.kernels.strings import low_bytes
from cluster.ranking.kernels.views import AHEAD, append, numbers_in

FEW = 24  # items that are quicker sorted by insertion


@inline
def part_of(entry: I64, stage: int) -> int:
    """Parts are compared as unsigned numbers."""
    if stage == BY_SMALL_COUNT:
        return SMALL_COUNT - min(entry[0], SMALL_COUNT)
    if stage == BY_COUNT:
        return ~entry[0]
    # The last byte says how much of the key is left, so that a key comes before a longer one that goes on with NUL.
    key, size = key_of(entry)
    return op.swap_bytes(low_bytes(op.load_word(key + stage), min(size - stage, 7))) | min(size - stage, 8)


@inline
def next_stage(stage: int, part: int) -> int:
    if stage == BY_SMALL_COUNT:
        return BY_KEY if part else BY_COUNT
    return BY_KEY if stage == BY_COUNT else stage + 7


@inline
def load_parts(items: I64, size: int, stage: int) -> None:
    for i in range(size):
        fetch_entry(items, min(i + AHEAD, size - 1))
        items[2 * i] = part_of(entry_at(items, i), stage)


@inline
def differing_bits(items: I64, size: int) -> int:
    bits = 0
    for i in range(1, size):
        bits |= items[2 * i] ^ items[0]
    return bits


@inline
def insertion_sort(items: I64, result: I64, size: int) -> None:
    for i in range(size):
        part, address = items[2 * i], items[2 * i + 1]
        op.prefetch(address + 8)  # a tie will need it
        place = 2 * i
        while place and op.below(part, result[place - 2]):
            result[place], result[place + 1] = result[place - 2], result[place - 1]
            place -= 2
        result[place], result[place + 1] = part, address


@inline
def distribute(items: I64, target: I64, size: int, shift: int, digits: int, ends: I64) -> int:
    """Copies the items in the order of one digit, notes where each digit's items end, and returns the commonest."""
    for digit in range(digits):
        ends[digit] = 0
    for i in range(size):
        ends[op.shift_right(items[2 * i], shift) & (digits - 1)] += 1
    start = commonest = most = 0
    for digit in range(digits):
        found = ends[digit]
        if found > most:
            commonest, most = digit, found
        ends[digit], start = start, start + found
    for i in range(size):
        part, address = items[2 * i], items[2 * i + 1]
        digit = op.shift_right(part, shift) & (digits - 1)
        place = ends[digit]
        ends[digit] = place + 1
        target[2 * place], target[2 * place + 1] = part, address
    return commonest


@kernel
def sort_range(items: I64, spare: I64, result: I64, size: int, top: int, stage: int, work: I64) -> None:
    """Leaves the first `top` of some distinct entries in `result`, which is `items` or `spare`.

    The items hold the parts of `stage`.
    """
    while size > 1:
        bits = differing_bits(items, size)
        if not bits:
            stage = next_stage(stage, items[0])
            load_parts(items, size, stage)
        elif size <= FEW:
            insertion_sort(items, result, size)
            other = spare if address_of(result) == address_of(items) else items
            start = 0
            for end in range(1, size + 1):
                if end == size or result[2 * end] != result[2 * start]:
                    if end - start > 1:
                        tied = result + 2 * start
                        sort_range(tied, other, tied, end - start, size, stage, work)
                    start = end
            return
        else:
            width = min(DIGIT_BITS, 64 - op.leading_zeros(size))
            digits = 1 << width
            commonest = distribute(items, spare, size, max(64 - op.leading_zeros(bits) - width, 0), digits, work)
            start = 0
            for digit in range(digits):
                end = work[digit]
                if end > start and start < top and digit != commonest:
                    at, deeper = 2 * start, work + digits
                    sort_range(spare + at, items + at, result + at, end - start, top - start, stage, deeper)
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
def filter_items(row_filter: FilterState, items: I64, size: int, histogram: I64, by_group: int) -> int:
    """Keeps those that the row filter may keep, and returns how many. `histogram` has a zero for each small count.

    Without groups, the least count worth keeping rises whenever the top is full of larger ones.
    """
    least, fewest, found, larger = row_filter.min_count, row_filter.min_documents, 0, 0
    rises = not by_group and row_filter.top < size and least >= 0
    for i in range(size):
        op.prefetch(items[2 * min(i + 4 * AHEAD, size - 1) + 1])
        entry = entry_at(items, i)
        key, length = key_of(entry)
        if fewest and entry[words_in(entry)] < fewest:
            continue
        if entry[0] >= least and not is_stopped(row_filter, key, length):
            items[2 * found], items[2 * found + 1] = part_of(entry, BY_SMALL_COUNT), address_of(entry)
            found += 1
            if rises and entry[0] > least:
                histogram[min(entry[0], SMALL_COUNT)] += 1
                larger += 1
                while larger >= row_filter.top and least < SMALL_COUNT:
                    least += 1
                    larger -= histogram[least]
    return found


@kernel
def sort_each_group(names: I64, groups: int, gathered: I64, items: I64, top: int, work: I64) -> int:
    """Writes the tops of the gathered groups to `items`, and returns how many there are."""
    start = kept = 0
    for i in range(groups):
        group, size, result = gathered + 2 * start, entry_at(names, i)[0] - start, items + 2 * kept
        load_parts(group, size, BY_SMALL_COUNT)
        sort_range(group, result, result, size, top, BY_SMALL_COUNT, work)
        start, kept = start + size, kept + min(size, top)
    return kept


@kernel
def export_rows(names: NameSet, items: I64, size: int, out: View) -> None:
    """Fills an empty view with the listed entries, as far as they fit. `names` is 0 without groups."""
    for i in range(size):
        fetch_entry(items, min(i + 2 * AHEAD, size - 1))
        entry = entry_at(items, i)
        key, key_size = key_of(entry)
        group, group_size = group_name(names, entry) if names else (key, 0)
        if not append(out, group, group_size, key, key_size, entry[0]):
            return
        for column in range(1, out.width):
            numbers_in(out, column)[i] = entry[words_in(entry) + column - 1]
