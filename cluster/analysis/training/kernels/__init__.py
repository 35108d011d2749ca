"""The compiled part of training; see `cluster.native`.

The distinct pieces lie end to end, with a cell for each byte and a GAP after each piece. A token's id is in its first
and its last cell. A pair's places all arise in the merge that makes its newer token, so they are listed once, and its
count can then only fall. Merges therefore update no counts: a pair is counted again when it is at the top of the heap.
"""

GAP = 0xFFFFFFFF  # no token: the cell between two pieces, or one inside a token
BLOCK_SHIFT = 5  # cells lie in blocks, and the pieces in a block have one weight
NO_PAIR = -1

# A pair, in the heap or in a slot. Its IDS are the left and the right one, in the halves of a number.
COUNT, IDS, START, SIZE, PAIR_WORDS = range(5)

# The state of a training.
(
    CELLS,
    WEIGHTS,  # of each block
    LENGTHS,  # of each token, in cells
    PLACES,  # the lists of all pairs, each from its START, in rising order
    LISTED,  # how many places those have
    SLOTS,  # the pairs that one merge makes, by their older token and its side; at first, the pairs of bytes
    TAKEN,  # the numbers of the slots in use
    TAKEN_SIZE,
    FOUND,  # the slot and the place of each occurrence that one merge makes, in the halves of a number
    HEAP,
    HEAP_SIZE,
    FLOOR,  # no pair with a lower count can be merged
    FIELDS,
) = range(13)
