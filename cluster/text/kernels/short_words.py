"""Constants for hashing a short word as two machine words, which pruning and `find` both do."""

from cluster.hashtable.kernels import SALTS
from cluster.native.language import I64, constant, signed

SHORT = 16  # bytes
HIGH_BITS = signed(0x8080808080808080)
SALT_A, SALT_B = map(signed, SALTS)

# Four words for each size up to SHORT, and then for all larger ones: two masks for the bytes, -1 if too long, and 0.
size_masks = constant(
    I64,
    [[signed((1 << 8 * size) - 1 >> at & (1 << 64) - 1) for at in (0, 64)] + [0, 0] for size in range(SHORT + 1)]
    + [[0, 0, -1, 0]],
)
