"""Makes the cells of a sparse matrix, and puts them in order as compressed sparse rows."""

from cluster.analysis.matrix.kernels import DIGITS
from cluster.native.language import I64, U32, address_of, inline, kernel, prefetch, select

_FEW = 32  # cells that are quicker sorted by insertion


@kernel
def sum_cells(numbers: U32, counts: I64, edges: I64, runs: int, latest: I64, before: int, lengths: I64) -> int:
    """Adds up, in place, the counts that have the same number within each run. Returns how many cells are left.

    `latest` has the place, from 1, of each number's latest cell among all, of which so many came `before` this call.
    """
    size, last = 0, edges[runs] - 1
    for run in range(runs):
        first = size
        for place in range(edges[run], edges[run + 1]):
            prefetch(address_of(latest + numbers[min(place + 32, last)]))
            number, count = numbers[place], counts[place]
            is_new = latest[number] - before <= first
            cell = select(is_new, size, latest[number] - before - 1)
            numbers[size], counts[size] = number, 0
            counts[cell] += count
            latest[number], size = before + cell + 1, size + is_new
        lengths[run] = size - first
    return size


@kernel
def append_runs(
    runs: I64, size: int, columns: U32, counts: I64, places: U32, ends: I64, to: U32, to_counts: I64
) -> None:
    """Copies runs of cells, each given as its row and length, to the ends of those rows. `places` has their columns."""
    start = 0
    for run in range(size):
        end, length = ends[runs[2 * run]], runs[2 * run + 1]
        for i in range(length):
            to[end + i], to_counts[end + i] = places[columns[start + i]], counts[start + i]
        start, ends[runs[2 * run]] = start + length, end + length


@inline
def _sort_by_digit(cells: I64, target: I64, size: int, shift: int, starts: I64) -> None:
    for digit in range(DIGITS):
        starts[digit] = 0
    for i in range(size):
        starts[cells[i] >> shift & DIGITS - 1] += 1
    total = 0
    for digit in range(DIGITS):
        starts[digit], total = total, total + starts[digit]
    for i in range(size):
        start = starts + (cells[i] >> shift & DIGITS - 1)
        target[start[0]] = cells[i]
        start[0] += 1


@kernel
def sort_rows(starts: I64, height: int, width: int, columns: U32, counts: I64, work: I64) -> None:
    """Sorts each row's cells by column. `work` has DIGITS words, and two for each cell of the longest row."""
    for row in range(height):
        first, size = starts[row], starts[row + 1] - starts[row]
        cells, spare = work + DIGITS, work + DIGITS + size
        for i in range(size):  # a cell is its column, above its place
            cell, place = columns[first + i] << 32 | i, i
            while size <= _FEW and place and cell < cells[place - 1]:
                cells[place], place = cells[place - 1], place - 1
            cells[place] = cell
        shift = 0
        while size > _FEW and width >> shift:
            _sort_by_digit(cells, spare, size, 32 + shift, work)
            cells, spare, shift = spare, cells, shift + 8
        for i in range(size):
            spare[i] = counts[first + (cells[i] & 0xFFFFFFFF)]
        for i in range(size):
            columns[first + i], counts[first + i] = cells[i] >> 32, spare[i]
