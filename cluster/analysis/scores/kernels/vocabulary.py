"""Looks keys up in a small set of names, and totals them."""

from cluster.analysis.scores.kernels import BUCKETS
from cluster.hashtable import kernels as k
from cluster.hashtable.kernels import NameSet
from cluster.hashtable.kernels.entries import find_slot, hash_words, with_slack, words_for
from cluster.native import language as op
from cluster.native.language import I64, U8, address_of, as_i64, kernel


@kernel
def total_known(names: NameSet, text: U8, offsets: I64, counts: I64, rows: int, buckets: I64, known: U8) -> None:
    """Adds each row's count to its name's entry or, if the set lacks the name, to a bucket. `known` says which."""
    entries, index, mask = names.entries, names.index, names.mask
    for row in range(rows):
        size = offsets[row + 1] - offsets[row]
        name = with_slack(text + offsets[row], size, names.scratch)
        a, b, c = words_for(name, size, k.SHORT_KEY, 0)
        hashed = hash_words(a, b, c)
        number = index[find_slot(entries, index, mask, hashed & mask, a, b, c, name)]
        known[row] = int(number != 0)
        bucket = buckets + (hashed & (BUCKETS - 1))
        as_i64(op.select(number != 0, address_of(entries + number), address_of(bucket)))[0] += counts[row]
