"""The compiled part of training; see `cluster.native`.

The distinct pieces lie end to end, with a cell for each byte and a GAP after each piece. A token's id is in its first
and its last cell. All the places of a pair arise in the merge that makes its newer token. So they are listed once, and
its count can then only fall: lists and the heap are left as they are, and checked when they are used.
"""

GAP = 0xFFFFFFFF  # no token: the cell between two pieces, or one inside a token
BLOCK_SHIFT = 7  # cells lie in blocks, and the pieces in a block have one weight
NO_PAIR, BYTE_PAIRS = -1, 256 * 256

# A pair, whose IDS are the left and the right one in the halves of a number. An entry of the heap has the first two.
COUNT, IDS, START, SIZE, NEXT, PAIR_WORDS = range(6)

# The state of a training.
(
    CELLS,
    WEIGHTS,  # of each block
    LENGTHS,  # of each token, in cells
    PLACES,  # the lists of all pairs, each from its START, in rising order
    LISTED,  # how many places those take
    SLOTS,  # the pairs that one merge makes, by their older token and its side; at first, the pairs of bytes
    TAKEN,  # the numbers of the slots in use
    FOUND,  # the slot and the place of each occurrence that one merge makes, in the halves of a number
    FLOOR,  # no pair with a lower count can be merged, so none is kept
    PAIRS,  # those that are kept, from 1 on; pair 0 stands for all others
    KEPT,
    BUCKETS,  # by hash, the first of a chain of pairs
    BUCKET_COUNT,
    HEAP,  # of the kept pairs, from 1 on
    FIELDS,
) = range(15)
