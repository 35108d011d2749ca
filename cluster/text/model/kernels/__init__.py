"""The compiled part of counting a model's tokens; see `cluster.native`."""

HOLE = 0xFF  # that of cluster.text.sink
BATCH = 256  # pieces looked up at a time; each takes four words of scratch
