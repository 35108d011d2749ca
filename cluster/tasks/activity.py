"""What a worker is doing, in memory that it shares with its pool. The pool can read it whatever holds the worker up."""

from __future__ import annotations

import ctypes
import mmap


class Activity(ctypes.Structure):
    _fields_ = (
        ("pulses", ctypes.c_int64),  # rises while the process's threads get to run; no server is involved
        ("renewals", ctypes.c_int64),  # rises with each heartbeat that the server took for a wanted attempt
        ("progress", ctypes.c_int64),
        ("task", ctypes.c_char * 256),  # the job's id and the attempt's, with a space between; empty while idle
        ("worker", ctypes.c_char * 1024),  # its name in RQ
    )

    @classmethod
    def shared(cls) -> Activity:
        """Returns an Activity that a process forked after this call shares with its parent."""
        return cls.from_buffer(mmap.mmap(-1, ctypes.sizeof(cls)))


# This process's own. A pool puts a shared one here in each process that it forks, and sets `is_watched`.
current = Activity()
is_watched = False
