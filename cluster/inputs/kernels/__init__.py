"""Compiled checks for the readers."""

# What the checks of json_layout.py find.
FINE, TOO_MANY, TOO_DEEP, OPEN_STRING, STRAY_BRACKET = range(5)

# Where `put_on_lines` stopped and the depth there; the end of the last whole record and the depth there.
PLACE, DEPTH, CUT, CUT_DEPTH, LAYOUT_FIELDS = range(5)
