"""The constants and structs that the kernels share with their callers."""

from cluster.hashtable.kernels import NameSet
from cluster.native.structs import I64, U8, Struct, struct

# A sort splits a range by this many bits at most, and nests at most once for each bit of its length.
DIGIT_BITS = 12
SORT_WORDS = 64 << DIGIT_BITS
# Counts up to this one are told apart in a single step; few are larger.
SMALL_COUNT = 1023
BY_SMALL_COUNT, BY_COUNT, BY_KEY = -2, -1, 0  # the stages of a sort; later ones are offsets into the key


@struct
class View(Struct):
    """Rows of counts in Arrow's buffers."""

    group_offsets: I64  # 0 without groups
    group_text: U8
    key_offsets: I64
    key_text: U8
    counts: I64
    columns: I64  # the address of each summed column; the first is `counts`
    width: int  # how many of those there are
    rows: int
    most_rows: int  # that fit, while it is being filled
    most_bytes: int  # likewise, in each column of text before its slack


@struct
class Layout(Struct):
    """What one blob holds. The first three are the bytes in its parts, and while it is written, their addresses."""

    numbers: int
    names: int  # of its groups
    keys: int
    rows: int
    group_bytes: int  # that the rows' groups take unpacked
    last_run: int  # which run of one group its last row was in
    last_row: int  # one more than that row's place


@struct
class FilterState(Struct):
    stop_words: NameSet  # or 0
    stop_span: int  # the most words in one of them
    window: int  # tokens in a key
    of_chars: int  # whether those are characters
    min_count: int
    min_documents: int  # 0 for no test
    top: int  # rows to keep of each group
    kept: int  # of the current group so far


@struct
class Head(Struct):
    """The next row of a run in a merge, with its count and the first 16 bytes of its key."""

    chunk: View
    row: int
    count: int
    first: int
    second: int
