"""Reads and writes rows of counts in Arrow's layout."""

from cluster.native.language import I64, U8, U32, as_i64, as_u8, compare_bytes, inline, kernel, prefetch
from cluster.ranking.kernels import View
from cluster.ranking.kernels.strings import copy_text

AHEAD = 16  # how many rows early a prefetch starts


@inline
def cell(offsets: I64, text: U8, row: int) -> tuple[U8, int]:
    return text + offsets[row], offsets[row + 1] - offsets[row]


@inline
def key_at(view: View, row: int) -> tuple[U8, int]:
    return cell(view.key_offsets, view.key_text, row)


@inline
def group_at(view: View, row: int) -> tuple[U8, int]:
    if view.group_offsets:
        return cell(view.group_offsets, view.group_text, row)
    return as_u8(0), 0


@inline
def numbers_in(view: View, column: int) -> I64:
    """Returns a summed column. The first holds the counts."""
    return as_i64(view.columns[column])


@inline
def changes_group(view: View, row: int) -> bool:
    """Whether there are groups, and this row is the first or has another than the row before."""
    if not view.group_offsets:
        return False
    if row == 0:
        return True
    group, size = group_at(view, row)
    earlier, earlier_size = group_at(view, row - 1)
    return size != earlier_size or compare_bytes(group, earlier, size) != 0


@inline
def put(out: View, offsets: I64, target: U8, row: int, text: U8, size: int) -> bool:
    start = offsets[row]
    if start + size > out.most_bytes:
        return False
    copy_text(target + start, text, size)
    offsets[row + 1] = start + size
    return True


@inline
def append(out: View, group: U8, group_size: int, key: U8, key_size: int, count: int) -> bool:
    """Returns False if the row does not fit. Otherwise the caller fills in any further columns."""
    row = out.rows
    if row == out.most_rows or not put(out, out.key_offsets, out.key_text, row, key, key_size):
        return False
    if out.group_offsets and not put(out, out.group_offsets, out.group_text, row, group, group_size):
        return False
    out.counts[row] = count
    out.rows = row + 1
    return True


@inline
def append_row(out: View, view: View, row: int) -> bool:
    group, group_size = group_at(view, row)
    key, key_size = key_at(view, row)
    if not append(out, group, group_size, key, key_size, view.counts[row]):
        return False
    for column in range(1, out.width):
        numbers_in(out, column)[out.rows - 1] = numbers_in(view, column)[row]
    return True


@kernel
def take_rows(view: View, rows: U32, size: int, out: View) -> None:
    """Appends the listed rows, as far as they fit."""
    for i in range(size):
        prefetch(view.key_offsets + rows[min(i + AHEAD, size - 1)])
        if not append_row(out, view, rows[i]):
            return


@kernel
def find_groups(view: View, starts: U32) -> int:
    """Lists the rows at which the group changes, and returns how many there are."""
    found = 0
    for row in range(view.rows):
        if changes_group(view, row):
            starts[found] = row
            found += 1
    return found
