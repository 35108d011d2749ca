"""Settings for a process that is ours alone: a command, a worker or the supervisor, but never a caller of `count`."""

import gc
import os

from cluster import config


def tune_process() -> None:
    """Tunes the garbage collector and numpy's threads. Call it before the heavy imports."""
    gc.set_threshold(config.GC_THRESHOLD)
    # numpy would start a thread per core for linear algebra that nothing here uses.
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
