"""Reads and writes rows of counts in Arrow's layout."""

from cluster.native.language import I64, U8, U32, as_i64, as_u8, inline, kernel, prefetch
from cluster.ranking.kernels import COLUMNS, GROUP_OFFSETS, KEY_OFFSETS, MOST_BYTES, MOST_ROWS, ROWS, WIDTH
from cluster.ranking.kernels.strings import copy_text, same_text

AHEAD = 16  # how many rows early a prefetch starts


@inline
def cell(view: I64, column: int, row: int) -> tuple[U8, int]:
    """Finds a row's string. `column` is the field with the offsets; the text's is the next."""
    offsets = as_i64(view[column])
    return as_u8(view[column + 1]) + offsets[row], offsets[row + 1] - offsets[row]


@inline
def key_at(view: I64, row: int) -> tuple[U8, int]:
    return cell(view, KEY_OFFSETS, row)


@inline
def group_at(view: I64, row: int) -> tuple[U8, int]:
    if view[GROUP_OFFSETS]:
        return cell(view, GROUP_OFFSETS, row)
    return as_u8(0), 0


@inline
def numbers_in(view: I64, column: int) -> I64:
    """Returns a summed column. The first holds the counts."""
    return as_i64(view[COLUMNS + column])


@inline
def changes_group(view: I64, row: int) -> bool:
    """Whether there are groups, and this row is the first or has another than the row before."""
    if not view[GROUP_OFFSETS]:
        return False
    if row == 0:
        return True
    group, size = group_at(view, row)
    earlier, earlier_size = group_at(view, row - 1)
    return not same_text(group, size, earlier, earlier_size)


@inline
def put(out: I64, column: int, row: int, text: U8, size: int) -> bool:
    offsets = as_i64(out[column])
    start = offsets[row]
    if start + size > out[MOST_BYTES]:
        return False
    copy_text(as_u8(out[column + 1]) + start, text, size)
    offsets[row + 1] = start + size
    return True


@inline
def append(out: I64, group: U8, group_size: int, key: U8, key_size: int, count: int) -> bool:
    """Returns False if the row does not fit. Otherwise the caller fills in any further columns."""
    row = out[ROWS]
    if row == out[MOST_ROWS] or not put(out, KEY_OFFSETS, row, key, key_size):
        return False
    if out[GROUP_OFFSETS] and not put(out, GROUP_OFFSETS, row, group, group_size):
        return False
    numbers_in(out, 0)[row] = count
    out[ROWS] = row + 1
    return True


@inline
def append_row(out: I64, view: I64, row: int) -> bool:
    group, group_size = group_at(view, row)
    key, key_size = key_at(view, row)
    if not append(out, group, group_size, key, key_size, numbers_in(view, 0)[row]):
        return False
    for column in range(1, out[WIDTH]):
        numbers_in(out, column)[out[ROWS] - 1] = numbers_in(view, column)[row]
    return True


@kernel
def take_rows(view: I64, rows: U32, size: int, out: I64) -> None:
    """Appends the listed rows, as far as they fit."""
    for i in range(size):
        prefetch(view[KEY_OFFSETS] + 8 * rows[min(i + AHEAD, size - 1)])
        if not append_row(out, view, rows[i]):
            return


@kernel
def find_groups(view: I64, starts: U32) -> int:
    """Lists the rows at which the group changes, and returns how many there are."""
    found = 0
    for row in range(view[ROWS]):
        if changes_group(view, row):
            starts[found] = row
            found += 1
    return found
