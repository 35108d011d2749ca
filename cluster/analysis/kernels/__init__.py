"""The compiled part of `stats`, `matrix` and scores; see `cluster.native`. Words are found by the kernels of `text`."""

HOLE = 0xFF  # as in cluster.text.sink
DIGITS = 256  # of a radix sort
BUCKETS = 1 << 14  # among which a vocabulary spreads the keys that it lacks
