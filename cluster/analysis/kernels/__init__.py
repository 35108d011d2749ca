"""The compiled part of `stats` and `matrix`; see `cluster.native`. Words are found by the kernels of `text`."""

HOLE = 0xFF  # as in cluster.text.sink
DIGITS = 256  # of a radix sort
