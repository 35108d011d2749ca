"""The compiled part of training; see `cluster.native`.

The distinct pieces lie end to end, with a cell for each byte and a GAP after each piece. A token's id is in its first
and its last cell. All the places of a pair arise in the merge that makes its newer token. So they are listed once, and
its count can then only fall: lists and the heap are left as they are, and checked when they are used.
"""

from cluster.native.structs import I64, U32, Struct, struct

GAP = 0xFFFFFFFF  # no token: the cell between two pieces, or one inside a token
BLOCK_SHIFT = 7  # cells lie in blocks, and the pieces in a block have one weight
NO_PAIR, BYTE_PAIRS = -1, 256 * 256


@struct
class TokenPair(Struct):
    count: int
    ids: int  # the left and the right one, in the halves of a number
    start: int  # of its list of places
    size: int  # of that list
    next: int  # in its bucket's chain


@struct
class HeapEntry(Struct):
    count: int  # of a pair, when it was last looked at
    ids: int


@struct
class MergeState(Struct):
    cells: U32
    weights: I64  # of each block
    lengths: U32  # of each token, in cells
    places: U32  # the lists of all pairs, each in rising order
    listed: int  # how many places those take
    slots: TokenPair  # the pairs that one merge makes, by their older token and its side; at first, the pairs of bytes
    taken: U32  # the numbers of the slots in use
    found: I64  # the slot and the place of each occurrence that one merge makes, in the halves of a number
    floor: int  # no pair with a lower count can be merged, so none is kept
    pairs: TokenPair  # those that are kept, from 1 on; pair 0 stands for all others
    kept: int
    buckets: U32  # by hash, the first of a chain of pairs
    bucket_count: int
    heap: HeapEntry  # of the kept pairs, from 1 on
