"""Memory for kernels to grow into."""

from __future__ import annotations

import contextlib
import mmap

import numpy as np


def reserve(words: int) -> np.ndarray:
    """Zeros, which take memory only where they are written.

    numpy would ask for huge pages, each of which is taken whole at its first write. In a virtual machine whose host
    has small pages, they also make a random read twice as slow.
    """
    memory = mmap.mmap(-1, 8 * max(words, 1), mmap.MAP_PRIVATE)
    with contextlib.suppress(AttributeError, OSError):  # where there are no huge pages
        memory.madvise(mmap.MADV_NOHUGEPAGE)
    return np.frombuffer(memory, np.int64, words)
