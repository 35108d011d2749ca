"""Compiled checks and parsers for the readers, and the constants that they share with them."""

# What the checks of json_layout.py find.
FINE, TOO_MANY, TOO_DEEP, OPEN_STRING, STRAY_BRACKET = range(5)

# Where `put_on_lines` stopped and the depth there; the end of the last whole record and the depth there.
PLACE, DEPTH, CUT, CUT_DEPTH, LAYOUT_FIELDS = range(5)

# How a table is quoted. Python's csv module and MySQL escape with a backslash in any cell, Spark and R in quoted ones.
DOUBLE, BACKSLASH_ANYWHERE, BACKSLASH_IN_QUOTES, NO_QUOTES = range(4)

# What a row of a table shows, as bits.
UNCLOSED = 1  # a quote opens a cell and never closes it
OVERFULL = 2  # a cell past the last column holds text
STRAY = 4  # a quote or a backslash is where no writer of this quoting puts one
ESCAPED = 8  # a quote is escaped
UNUSUAL = 16  # a cell is quoted with no need, or not quoted though it has an escaped quote
SEVERAL_LINES = 32

# The places in the array of figures that the kernels of csv_rows fill in.
ROWS, CELLS, SIGNS, RAGGED_LINES, STRAY_ROWS, ESCAPED_ROWS, UNUSUAL_ROWS, BAD_ROWS, BAD_AT, JOINED_AT = range(10)
HEADER_ROWS = 10
FIGURES = 11
