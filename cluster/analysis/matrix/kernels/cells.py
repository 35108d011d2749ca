"""Makes the cells of a sparse matrix, and lays them out as compressed sparse rows."""

from cluster.native.language import I64, U32, address_of, kernel, prefetch, select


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
