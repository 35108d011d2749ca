"""The main loop of the child process that `inputs.sandbox` starts.

A request is a pickled header, the file's chunks and an empty chunk. Each reply is `(items, done, refusal)`.
"""

from __future__ import annotations

import fcntl
import io
import os
import pickle
import resource
import signal
import sys
import time
from importlib import import_module
from multiprocessing.connection import Connection

from cluster.errors import Unreadable
from cluster.inputs.crashes import refusal_for
from cluster.inputs.extractors.limits import Limits

REPLY_EVERY = 0.02  # seconds; most files then take one reply, and a long one is counted while it is read


def serve(descriptor: str) -> None:
    resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
    # Left to their default action, these end the process even while native code holds the interpreter.
    for number in signal.SIGPROF, signal.SIGIO:
        signal.signal(number, signal.SIG_DFL)
    signal.pthread_sigmask(signal.SIG_SETMASK, [])
    # Asks for SIGIO when the parent's end of standard input closes.
    fcntl.fcntl(0, fcntl.F_SETOWN, os.getpid())
    fcntl.fcntl(0, fcntl.F_SETFL, os.O_ASYNC)
    with Connection(int(descriptor)) as connection:
        while True:
            _answer(connection)


def _answer(connection: Connection) -> None:
    extractor, format, options, limits = connection.recv()
    _impose(limits)
    data = io.BytesIO()
    data.writelines(iter(connection.recv_bytes, b""))
    items, due, refusal = [], time.monotonic() + REPLY_EVERY, None
    try:
        for item in import_module(f"cluster.inputs.extractors.{extractor}").extract(data.getvalue(), **options):
            items.append(item)
            if time.monotonic() > due:
                connection.send((items, False, None))
                items, due = [], time.monotonic() + REPLY_EVERY
    except MemoryError:
        raise  # and end, as native code does
    except Unreadable as error:
        items, refusal = [], str(error)
    except BaseException as error:  # a panic in Rust is no Exception
        items, refusal = [], str(refusal_for(format, error))
    connection.send_bytes(pickle.dumps((items, True, refusal)))


def _impose(limits: Limits) -> None:
    signal.setitimer(signal.ITIMER_PROF, limits.seconds)
    if sys.platform == "linux":  # macOS has no limit on memory that works
        _, hard = resource.getrlimit(resource.RLIMIT_DATA)
        soft = limits.memory if hard == resource.RLIM_INFINITY else min(limits.memory, hard)
        resource.setrlimit(resource.RLIMIT_DATA, (soft, hard))
