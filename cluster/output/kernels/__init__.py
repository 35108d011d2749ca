"""The layout that the kernel and its caller share."""

# A field of a line: its kind, the addresses of its numbers or offsets and of its text, and the fixed text after it.
KIND, VALUES, TEXT, AFTER, AFTER_SIZE = range(5)
FIELD_WORDS = 5
NUMBER, VERBATIM, ESCAPED, CSV_CELL = range(4)

SLACK = 32  # bytes past the end of the lines that may be overwritten, and past a fixed text that may be read
LONGEST_NUMBER = 19
LONGEST_ESCAPE = 6  # for one byte
CSV_MARKS = 3  # bytes that a cell can gain besides: two quotes and an apostrophe
