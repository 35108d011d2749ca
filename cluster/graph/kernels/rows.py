"""Counts, orders and copies rows."""

from cluster.native.language import I64, U8, address_of, copy_within, kernel, prefetch

AHEAD = 16  # rows between asking for memory and using it


@kernel
def add_rows(ids: I64, rows: int, amounts: I64, totals: I64) -> None:
    """Adds each row's amount to the total of its id."""
    for row in range(rows):
        totals[ids[row]] += amounts[row]


@kernel
def order_rows(ids: I64, rows: int, places: I64, order: I64) -> None:
    """A stable counting sort. `places` holds where each id's rows begin, and is used up."""
    for row in range(rows):
        order[places[ids[row]]] = row
        places[ids[row]] += 1


@kernel
def take_offsets(offsets: I64, rows: I64, count: int, taken: I64) -> int:
    """Writes the offsets that the texts at `rows` have when put together, and returns their size."""
    size = taken[0] = 0
    for each in range(count):
        size += offsets[rows[each] + 1] - offsets[rows[each]]
        taken[each + 1] = size
    return size


@kernel
def take_texts(offsets: I64, data: U8, size: int, rows: I64, count: int, taken: U8) -> None:
    """Copies the texts at `rows`. `size` is that of `data`, and `taken` must have 32 bytes to spare."""
    for each in range(count):
        prefetch(address_of(data + offsets[rows[min(each + AHEAD, count - 1)]]))
        start = offsets[rows[each]]
        length = offsets[rows[each] + 1] - start
        copy_within(taken, data + start, length, size - start)
        taken = taken + length
