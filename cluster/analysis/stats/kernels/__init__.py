"""The compiled part of `stats`; see `cluster.native`. Words are found by the kernels of `text`."""

HOLE = 0xFF  # as in cluster.text.sink
