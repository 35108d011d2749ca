"""Reserves address space for kernels, and keeps it for the next task: fresh pages slow a task by a tenth."""

from __future__ import annotations

import contextlib
import mmap
import os
import threading
import weakref

import numpy as np

_KEPT_SECONDS = 1.0  # at most
_spares: list[mmap.mmap] = []
_latest_size = 0  # only this size is kept, so that no spare adds to a task's peak
_timer_runs = threading.Lock()


def reserve(words: int) -> np.ndarray:
    """Returns an array of 64-bit words that may hold anything, and takes memory only where it has been written."""
    global _latest_size
    _latest_size = size = 8 * words
    array = np.frombuffer(memory := _spare(size) or _mapped(size), np.int64)
    weakref.finalize(array, _keep, memory).atexit = False
    return array


def _mapped(size: int) -> mmap.mmap:
    memory = mmap.mmap(-1, size, mmap.MAP_PRIVATE)
    # A huge page is taken whole at its first write, and a table writes to the start of each of its parts.
    with contextlib.suppress(AttributeError, OSError):  # where there are none
        memory.madvise(mmap.MADV_NOHUGEPAGE)
    return memory


def _spare(size: int) -> mmap.mmap | None:
    with contextlib.suppress(IndexError):
        while len(memory := _spares.pop()) != size:
            pass
        return memory
    return None


def _keep(memory: mmap.mmap) -> None:
    """A finalizer: it may run in any thread at any moment, so it waits for no lock."""
    if len(memory) != _latest_size:
        return
    _spares.append(memory)
    if _timer_runs.acquire(blocking=False):
        timer = threading.Timer(_KEPT_SECONDS, _give_back)
        timer.daemon = True
        timer.start()


def _give_back() -> None:
    if _timer_runs.locked():
        _timer_runs.release()  # first, so that a spare that comes too late for this timer starts another
    _spares.clear()


os.register_at_fork(after_in_child=_give_back)  # a child has no timer
