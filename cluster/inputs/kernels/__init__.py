"""Compiled checks and parsers for the readers, and the constants that they share with them."""

JSON_SLACK = 128  # bytes that must follow the data of the JSON kernels, and each buffer that they copy strings to

# What is wrong with some JSON.
FINE, MALFORMED, NO_OBJECT, TOO_MANY, TOO_DEEP, OPEN_STRING, STRAY_BRACKET = range(7)

# The kind of a value, as bits. NaN is NULL and FRACTION, and an empty list is NULL and LISTED.
NULL, STRING, INTEGER, FRACTION, BOOLEAN, OBJECT = 1, 2, 4, 8, 16, 32
LISTED = 64  # it is an item of a list
OPEN = 128  # in a schema: a map or JSON, whose keys only the records show
BAD = 256  # it stands for a whole line that has a fault

# What `parse_lines` notes of each value that it keeps. A line's own values have the key 0, and its number as OWNER.
KIND = 0
OWNER = 1  # the number of the object that it lies in, through any lists
KEY = 2  # the number of its key there
MEMBER = 3  # where that key lies, which tells apart two uses of one key; for a BAD line, what is wrong
START, END = 4, 5  # where it lies; a BAD line starts at its fault
COPY = 6  # where its text starts among the copies
LEVEL = 7  # how many brackets are open around it
VALUE_FIELDS = 8

# The state of `parse_lines`: its settings, the addresses of its buffers, and how far it has come.
HOLDS_RECORDS, MOST_ITEMS, DEEPEST, TOP_NAMES, INNER_NAMES, TABLE, TEXTS, KEY_TEXTS, KEY_EDGES, BRACKETS = range(10)
VALUES, COPIED, KEYS, ITEMS, PROBLEM, HALVES, MAY_REPEAT, STATE_FIELDS = range(10, 18)
BRACKET_FIELDS = 7  # for each open bracket
SHARED_KEYS = 32  # so many keys keep their number when they come again; any other gets a new one each time
LOWER_CASE = 0x2020202020202020

# How a table is quoted. Python's csv module and MySQL escape with a backslash in any cell, Spark and R in quoted ones.
DOUBLE, BACKSLASH_ANYWHERE, BACKSLASH_IN_QUOTES, NO_QUOTES = range(4)

# What a row of a table shows, as bits.
UNCLOSED = 1  # a quote opens a cell and never closes it
OVERFULL = 2  # a cell past the last column holds text
STRAY = 4  # a quote or a backslash is where no writer of this quoting puts one
ESCAPED = 8  # a quote is escaped
UNUSUAL = 16  # a cell is quoted with no need, or not quoted though it has an escaped quote
SEVERAL_LINES = 32
JOINED = 64  # its quotes join lines that are whole rows by themselves
BLANK, REPEATED_HEADER = 128, 256  # such a row has no other bit
BAD_ROW = UNCLOSED | OVERFULL

MOST_ROWS, MOST_CELLS = 1 << 16, 1 << 18  # after which `split_rows` begins no further row
