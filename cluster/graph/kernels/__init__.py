"""Kernels that bring rows with equal keys together, and order them."""

BLOCK = 256  # rows whose memory is asked for before the first is looked up

LOW, HIGH, SLOT, TAG, ENTRY_SIZE = range(5)  # the entry that each row of a block has
