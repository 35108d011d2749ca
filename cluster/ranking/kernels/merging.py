"""Merges sorted runs with a tournament tree."""

from cluster.native.language import I64, address_of, as_i64, below, inline, kernel, routine, select, swap_bytes
from cluster.ranking import kernels as k
from cluster.ranking.kernels.strings import compare_text, first_words
from cluster.ranking.kernels.views import append_row, cell, key_at, numbers_in


@inline
def load_head(head: I64) -> None:
    view, row = as_i64(head[k.HEAD_VIEW]), head[k.HEAD_ROW]
    key, size = key_at(view, row)
    first, second = first_words(key, size)
    head[k.HEAD_COUNT] = numbers_in(view, 0)[row]
    head[k.HEAD_FIRST], head[k.HEAD_SECOND] = swap_bytes(first), swap_bytes(second)


@routine
def compare_column(left: I64, right: I64, column: int) -> int:
    left_text, left_size = cell(as_i64(left[k.HEAD_VIEW]), column, left[k.HEAD_ROW])
    right_text, right_size = cell(as_i64(right[k.HEAD_VIEW]), column, right[k.HEAD_ROW])
    return compare_text(left_text, left_size, right_text, right_size)


@inline
def comes_first(left: I64, right: I64, grouped: bool) -> bool:
    if grouped:
        order = compare_column(left, right, k.GROUP_OFFSETS)
        if order:
            return order < 0
    if left[k.HEAD_COUNT] != right[k.HEAD_COUNT]:
        return left[k.HEAD_COUNT] > right[k.HEAD_COUNT]
    tied = left[k.HEAD_FIRST] == right[k.HEAD_FIRST]
    ours = select(tied, left[k.HEAD_SECOND], left[k.HEAD_FIRST])
    theirs = select(tied, right[k.HEAD_SECOND], right[k.HEAD_FIRST])
    if ours == theirs:
        return compare_column(left, right, k.KEY_OFFSETS) < 0
    return below(ours, theirs)


@inline
def winner_of(left: int, right: int, grouped: bool) -> int:
    return select(comes_first(as_i64(left), as_i64(right), grouped), left, right)


@kernel
def merge_rows(heads: I64, runs: int, tree: I64, out: I64) -> int:
    """Appends rows in order until `out` is full, and returns -1, or until a run's view is used up, and returns which.

    `tree` has two words for each run. Node n holds the address of the winning head of nodes 2n and 2n + 1.
    """
    grouped = out[k.GROUP_OFFSETS] != 0
    for run in range(runs):
        load_head(heads + k.HEAD_WORDS * run)
        tree[runs + run] = address_of(heads + k.HEAD_WORDS * run)
    for node in range(runs - 1, 0, -1):
        tree[node] = winner_of(tree[2 * node], tree[2 * node + 1], grouped)
    winner = tree[1]
    while True:
        head = as_i64(winner)
        view, row = as_i64(head[k.HEAD_VIEW]), head[k.HEAD_ROW]
        if not append_row(out, view, row):
            return -1
        run = (winner - address_of(heads)) // (8 * k.HEAD_WORDS)
        if row + 1 == view[k.ROWS]:
            return run
        head[k.HEAD_ROW] = row + 1
        load_head(head)
        node = runs + run
        while node > 1:
            winner = winner_of(winner, tree[node ^ 1], grouped)
            node >>= 1
            tree[node] = winner
