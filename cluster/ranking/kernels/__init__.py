"""The layouts that the kernels and their callers share. Each is an array of 64-bit words, with these fields."""

# A view of counts: the addresses of Arrow's buffers (0 for absent groups), the numbers of rows and of summed columns,
# and last the address of each of those. One that is being filled also says how many rows fit, and how many bytes in
# each column of text, before its slack.
GROUP_OFFSETS, GROUP_TEXT, KEY_OFFSETS, KEY_TEXT, ROWS, WIDTH, MOST_ROWS, MOST_BYTES, COLUMNS = range(9)

# A blob's layout: the bytes of its numbers, of its groups' names and of its keys; its rows; the bytes that
# their groups take unpacked; which run of one group its last row was in; and one more than that row's place.
PACKED_NUMBERS, PACKED_NAMES, PACKED_KEYS, PACKED_ROWS, GROUP_BYTES, LAST_RUN, LAST_ROW, LAYOUT_WORDS = range(8)

# A sort splits a range by this many bits at most, and nests at most once for each bit of its length.
DIGIT_BITS = 12
SORT_WORDS = 64 << DIGIT_BITS

# Counts up to this one are told apart in a single step; few are larger.
SMALL_COUNT = 1023

# A row filter: the address of a set of stop words or 0, the most words in one of them and the tokens in a window;
# whether those are characters; the least count and documents (0 for no test), the rows to keep of each group,
# and how many of the current group have been kept.
STOP_WORDS, STOP_SPAN, WINDOW, OF_CHARS, MIN_COUNT, MIN_DOCUMENTS, TOP, KEPT = range(8)

# The head of a run in a merge: the address of a view, the next row, and the start of what that row is sorted by.
HEAD_VIEW, HEAD_ROW, HEAD_COUNT, HEAD_FIRST, HEAD_SECOND = range(5)
HEAD_WORDS = 8
