"""Merges sorted runs with a tournament tree."""

from cluster.native.language import I64, below, compare_bytes, inline, kernel, routine, select, swap_bytes
from cluster.ranking.kernels import Head, View
from cluster.ranking.kernels.strings import first_words
from cluster.ranking.kernels.views import append_row, group_at, key_at


@inline
def load_head(head: Head) -> None:
    view, row = head.chunk, head.row
    key, size = key_at(view, row)
    first, second = first_words(key, size)
    head.count = view.counts[row]
    head.first, head.second = swap_bytes(first), swap_bytes(second)


@routine
def compare_texts(left: Head, right: Head, of_groups: bool) -> int:
    """Compares two rows' groups or keys as `memcmp` does. UTF-8 sorts by bytes as it does by code points."""
    ours, our_size = group_at(left.chunk, left.row) if of_groups else key_at(left.chunk, left.row)
    theirs, their_size = group_at(right.chunk, right.row) if of_groups else key_at(right.chunk, right.row)
    return compare_bytes(ours, theirs, min(our_size, their_size)) or our_size - their_size


@inline
def comes_first(left: Head, right: Head, grouped: bool) -> bool:
    if grouped:
        order = compare_texts(left, right, True)
        if order:
            return order < 0
    if left.count != right.count:
        return left.count > right.count
    tied = left.first == right.first
    ours = select(tied, left.second, left.first)
    theirs = select(tied, right.second, right.first)
    if ours == theirs:
        return compare_texts(left, right, False) < 0
    return below(ours, theirs)


@inline
def winner_of(heads: Head, left: int, right: int, grouped: bool) -> int:
    return select(comes_first(heads + left, heads + right, grouped), left, right)


@kernel
def merge_rows(heads: Head, runs: int, tree: I64, out: View) -> int:
    """Appends rows in order until `out` is full, and returns -1, or until a run's view is used up, and returns which.

    `tree` has two words for each run. Node n holds the winning run of nodes 2n and 2n + 1.
    """
    grouped = bool(out.group_offsets)
    for run in range(runs):
        load_head(heads + run)
        tree[runs + run] = run
    for node in range(runs - 1, 0, -1):
        tree[node] = winner_of(heads, tree[2 * node], tree[2 * node + 1], grouped)
    winner = tree[1]
    while True:
        head = heads + winner
        if not append_row(out, head.chunk, head.row):
            return -1
        head.row += 1
        if head.row == head.chunk.rows:
            return winner
        load_head(head)
        node = runs + winner
        while node > 1:
            winner = winner_of(heads, winner, tree[node ^ 1], grouped)
            node >>= 1
            tree[node] = winner
