"""Orders rows by group, and finds those that may come first in a sort."""

from cluster.native.language import I64, U8, inline, kernel, select

LARGEST = (1 << 63) - 1
INFINITY = 0x7FF << 52


@kernel
def order_rows(ids: I64, rows: int, places: I64, order: I64) -> None:
    """A stable counting sort. `places` holds where each id's rows begin, and is used up."""
    for row in range(rows):
        order[places[ids[row]]] = row
        places[ids[row]] += 1


@inline
def sort_score(value: int, is_float: int, descends: int) -> int:
    """Returns a number that is higher for a value that sorts earlier, and equal for values that tie."""
    if is_float:
        magnitude = value & LARGEST
        if magnitude > INFINITY:
            return ~LARGEST
        value = select(value < 0, -magnitude, magnitude)
    return value if descends else ~value


@kernel
def find_top_rows(
    values: I64, is_float: int, descends: int, ids: I64, rows: int, n: int, best: I64, top_rows: I64
) -> int:
    """Lists the rows that fewer than `n` of their group sort before, and returns how many there are.

    `best` comes holding the least integer, `n` times for each group.
    """
    for row in range(rows):
        own, score, place = best + n * ids[row], sort_score(values[row], is_float, descends), 0
        if score > own[0]:
            while place + 1 < n and own[place + 1] < score:
                own[place] = own[place + 1]
                place += 1
            own[place] = score
    count = 0
    for row in range(rows):
        top_rows[count] = row
        count += sort_score(values[row], is_float, descends) >= best[n * ids[row]]
    return count


@kernel
def text_prefixes(offsets: I64, data: U8, rows: int, prefixes: I64) -> None:
    """Turns the first seven bytes of each text into an integer that sorts as they do."""
    for row in range(rows):
        prefix = 0
        for place in range(offsets[row], offsets[row] + 7):
            prefix = prefix << 8 | (data[place] if place < offsets[row + 1] else 0)
        prefixes[row] = prefix
