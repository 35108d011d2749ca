"""Kernels that bring rows with equal keys together, and move them."""

BLOCK = 256  # rows whose memory is asked for before the first is looked up

# A table's state: its slots in use, the bits of a slot that hold a number, and an entry for each row of a block.
CAPACITY, NUMBER_MASK, ENTRIES = range(3)
LOW, HIGH, SLOT, TAG, ENTRY_SIZE = range(5)
STATE_SIZE = ENTRIES + ENTRY_SIZE * BLOCK
