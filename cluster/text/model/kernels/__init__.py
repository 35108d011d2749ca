"""The compiled part of counting a model's tokens; see `cluster.native`."""

HOLE = 0xFF  # that of cluster.text.sink
LINE_END = 0xFE  # parts texts as a HOLE does, where each line is encoded by itself
