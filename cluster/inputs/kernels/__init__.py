"""Compiled checks and parsers for the readers, and the constants that they share with them."""

from cluster.native.structs import I64, U8, U32, Struct, struct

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

SHARED_KEYS = 32  # so many keys keep their number when they come again; any other gets a new one each time
LOWER_CASE = 0x2020202020202020


@struct
class Bracket(Struct):
    """What is known of an open bracket in JSON."""

    closer: int
    noted: int  # its value's number, or -1
    seen: int  # a bit for each key that it has had
    owner: int  # this and the next two are those of its value
    key: int
    member: int
    names: I64  # those that are wanted in it


@struct
class JsonState(Struct):
    """The settings of `parse_lines`, its buffers, and how far it has come."""

    holds_records: int
    most_items: int
    deepest: int
    top_names: I64  # the first bytes of each key that is wanted in a record, up to a 0; or 0 for any key
    inner_names: I64  # and further in
    table: U32  # VALUE_FIELDS for each value
    texts: U8
    key_texts: U8
    key_edges: I64
    brackets: Bracket
    values: int
    copied: int  # bytes in `texts`
    keys: int
    items: int  # in this line
    problem: int  # if this line has a fault
    halves: int  # whether a string has held a lone surrogate
    may_repeat: int  # whether an object may have had a key twice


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
