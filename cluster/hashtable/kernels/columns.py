"""Adds Arrow's columns to hash tables, and lists their entries.

Only this module has kernels that Python calls, so other packages can import the rest without compiling these again.
"""

from cluster.hashtable import kernels as k
from cluster.hashtable.kernels import NameSet, TableState
from cluster.hashtable.kernels.entries import AHEAD, entry_at, fetch_entry, fill_index, group_of, with_slack, words_in
from cluster.hashtable.kernels.names import fetch_name, number_of
from cluster.hashtable.kernels.segments import end_of, extend, sum_segment, write_key
from cluster.native.language import I64, U8, U32, address_of, as_i64, as_u8, inline, kernel, prefetch

_CACHED_NAMES = 1 << 14  # so few need no prefetching


@kernel
def add_rows(table: TableState, text: U8, offsets: I64, groups: U32, columns: I64, row: int, rows: int) -> int:
    """Returns the row at which the table was full or wanted room, or `rows`. `groups` may be 0.

    `columns` has the address of the counts, and then one for each extra word.
    """
    counts, extra = as_i64(columns[0]), table.extra
    while row < rows and not table.full:
        size = offsets[row + 1] - offsets[row]
        room = size + 8 * (k.ENTRY_WORDS + extra)
        if room > table.room:
            table.wanted_room = room
            break
        key = with_slack(text + offsets[row], size, as_u8(table.work))
        segment, words = write_key(table, key, size, groups[row] if groups else 0, counts[row])
        for i in range(extra):
            end_of(segment)[words + i] = as_i64(columns[1 + i])[row]
        extend(table, segment, words + extra)
        row += 1
    return row


@kernel
def number_names(names: NameSet, text: U8, offsets: I64, rows: int, numbers: U32) -> None:
    for row in range(rows):
        if names.count > _CACHED_NAMES and row + 32 < rows:
            fetch_name(names, text + offsets[row + 32], offsets[row + 33] - offsets[row + 32], False)
            fetch_name(names, text + offsets[row + 16], offsets[row + 17] - offsets[row + 16], True)
        numbers[row] = number_of(names, text + offsets[row], offsets[row + 1] - offsets[row])


@kernel
def index_names(names: NameSet) -> None:
    fill_index(names.entries, names.end, names.index, names.mask, 0)


@inline
def _list(entries: I64, words: int, items: I64, size: int, zeros: bool, extra: int) -> int:
    entry, end = entries + k.ENTRY_WORDS, entries + words
    while address_of(entry) < address_of(end):
        prefetch(entry + AHEAD)
        items[2 * size + 1] = address_of(entry)
        is_kept, entry = zeros | (entry[0] != 0), entry + words_in(entry)
        for i in range(extra):
            is_kept |= entry[i] != 0
        size, entry = size + is_kept, entry + extra
    return size


@kernel
def list_names(names: NameSet, items: I64) -> None:
    _list(names.entries, names.end, items, 0, True, 0)


@kernel
def list_sums(table: TableState, items: I64) -> int:
    """Returns how many keys there are, without those whose counts have cancelled out."""
    size = 0
    for number in range(table.segment_count):
        segment = table.segments + number
        if segment.end > segment.summed:
            sum_segment(table, segment)
        size = _list(segment.entries, segment.end, items, size, False, table.extra)
    return size


@kernel
def gather_groups(names: NameSet, order: I64, items: I64, size: int, target: I64) -> None:
    """Copies items group by group, as `order` lists all the names. Each name's count then says where its items end."""
    entries = names.entries
    for i in range(size):
        fetch_entry(items, min(i + 16, size - 1))
        target[2 * i] = group_of(entry_at(items, i))
        entries[target[2 * i]] += 1
    start = 0
    for i in range(names.count):
        name = entry_at(order, i)
        name[0], start = start, start + name[0]
    for i in range(size):
        end = entries + target[2 * i]
        target[2 * end[0] + 1] = items[2 * i + 1]
        end[0] += 1
