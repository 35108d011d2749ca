"""Adds Arrow's columns to hash tables, and lists their entries.

Only this module has kernels that Python calls, so other packages can import the rest without compiling these again.
"""

from cluster.hashtable import kernels as k
from cluster.hashtable.kernels.entries import AHEAD, entry_at, fetch_entry, fill_index, group_of, with_slack, words_in
from cluster.hashtable.kernels.names import fetch_name, number_of
from cluster.hashtable.kernels.segments import add_key, extra_words, sum_segment
from cluster.native.language import I64, U8, U32, address_of, as_i64, as_u8, as_u32, inline, kernel, prefetch

_CACHED_NAMES = 1 << 14  # so few need no prefetching


@kernel
def add_rows(table: I64, text: U8, offsets: I64, counts: I64, groups: U32, documents: I64, row: int, rows: int) -> int:
    """Returns the row at which the table was full or wanted room, or `rows`. `groups` and `documents` may be 0."""
    while row < rows and not table[k.FULL]:
        size = offsets[row + 1] - offsets[row]
        if size + 8 * k.ENTRY_WORDS > table[k.ROOM]:
            table[k.WANTED_ROOM] = size + 8 * k.ENTRY_WORDS
            break
        key = with_slack(text + offsets[row], size, as_u8(table[k.WORK]))
        group, extra = groups[row] if address_of(groups) else 0, documents[row] if address_of(documents) else 0
        add_key(table, key, size, group, counts[row], extra)
        row += 1
    return row


@kernel
def number_names(names: I64, text: U8, offsets: I64, rows: int, numbers: U32) -> None:
    for row in range(rows):
        if names[k.NAME_COUNT] > _CACHED_NAMES and row + 32 < rows:
            fetch_name(names, text + offsets[row + 32], offsets[row + 33] - offsets[row + 32], False)
            fetch_name(names, text + offsets[row + 16], offsets[row + 17] - offsets[row + 16], True)
        numbers[row] = number_of(names, text + offsets[row], offsets[row + 1] - offsets[row])


@kernel
def index_names(names: I64) -> None:
    fill_index(as_i64(names[k.ENTRIES]), names[k.END], as_u32(names[k.NAMES_INDEX]), names[k.NAMES_MASK], 0)


@inline
def _list(segment: I64, items: I64, size: int, zeros: bool, extra: int) -> int:
    entry, end = as_i64(segment[k.ENTRIES]) + k.ENTRY_WORDS, as_i64(segment[k.ENTRIES]) + segment[k.END]
    while address_of(entry) < address_of(end):
        prefetch(address_of(entry + AHEAD))
        items[2 * size + 1] = address_of(entry)
        words = words_in(entry)
        size, entry = size + (zeros | (entry[0] != 0) | (extra != 0 and entry[words] != 0)), entry + (words + extra)
    return size


@kernel
def list_names(names: I64, items: I64) -> None:
    _list(names, items, 0, True, 0)


@kernel
def list_sums(table: I64, items: I64) -> int:
    """Returns how many keys there are, without those whose counts have cancelled out."""
    size = 0
    for number in range(table[k.SEGMENT_COUNT]):
        segment = as_i64(table[k.SEGMENTS]) + k.SEGMENT_FIELDS * number
        if segment[k.END] > segment[k.SUMMED]:
            sum_segment(table, segment)
        size = _list(segment, items, size, False, extra_words(table))
    return size


@kernel
def size_of_first_segment(table: I64) -> int:
    segment = as_i64(table[k.SEGMENTS])
    sum_segment(table, segment)
    size, place = 0, k.ENTRY_WORDS
    while place < segment[k.END]:
        size, place = size + 1, place + words_in(as_i64(segment[k.ENTRIES]) + place) + extra_words(table)
    return size


@kernel
def gather_groups(names: I64, order: I64, items: I64, size: int, target: I64) -> None:
    """Copies items group by group, as `order` lists all the names. Each name's count then says where its items end."""
    entries = as_i64(names[k.ENTRIES])
    for i in range(size):
        fetch_entry(items, min(i + 16, size - 1))
        target[2 * i] = group_of(entry_at(items, i))
        entries[target[2 * i]] += 1
    start = 0
    for i in range(names[k.NAME_COUNT]):
        name = entry_at(order, i)
        name[0], start = start, start + name[0]
    for i in range(size):
        end = entries + target[2 * i]
        target[2 * end[0] + 1] = items[2 * i + 1]
        end[0] += 1
