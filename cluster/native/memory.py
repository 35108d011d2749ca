"""Address space for kernels to grow into, kept from one task for the next: fresh pages would cost a tenth of it."""

from __future__ import annotations

import contextlib
import mmap
import threading
import weakref

import numpy as np

_KEPT_SECONDS = 1.0
_spares: dict[object, mmap.mmap] = {}


def reserve(words: int) -> np.ndarray:
    """It may hold anything, and takes memory only where it has been written."""
    array = np.frombuffer(memory := _spare(8 * words) or _mapped(8 * words), np.int64)
    weakref.finalize(array, _keep, memory).atexit = False
    return array


def _mapped(size: int) -> mmap.mmap:
    memory = mmap.mmap(-1, size, mmap.MAP_PRIVATE)
    # A huge page is taken whole at its first write, and a table writes to the start of each of its parts.
    with contextlib.suppress(AttributeError, OSError):  # where there are none
        memory.madvise(mmap.MADV_NOHUGEPAGE)
    return memory


def _spare(size: int) -> mmap.mmap | None:
    """Those of other sizes are given back, so that they never add to a task's peak."""
    with contextlib.suppress(KeyError):
        while len(memory := _spares.popitem()[1]) != size:
            pass
        return memory
    return None


def _keep(memory: mmap.mmap) -> None:
    _spares[ticket := object()] = memory
    timer = threading.Timer(_KEPT_SECONDS, _spares.pop, [ticket, None])
    timer.daemon = True
    timer.start()
