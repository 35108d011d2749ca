"""Runs an extractor in a child process with limits on memory and CPU time, so that a file can harm only its own count.

A child serves one file at a time and is kept for the next. Each thread that reads at the same moment has its own.
"""

from __future__ import annotations

import atexit
import os
import pickle
import signal
import subprocess
import sys
from collections.abc import Iterable, Iterator
from contextlib import suppress
from multiprocessing import Pipe
from typing import Any

from cluster.config import MIB
from cluster.errors import Unreadable
from cluster.inputs.extractors.limits import WAY_OUT, Limits, OverLimit, limits_for, unpacks_too_far
from cluster.inputs.open_piece import OpenPiece

WAIT = 0.1  # seconds between looks at whether the task is still wanted
LARGE_FILE = 16 * MIB  # a child that has read one is not kept, since it would hold on to the memory

_START = "import sys; sys.path[:] = sys.argv[2:]; from cluster.inputs.extractors import child; child.serve(sys.argv[1])"
# By default, glibc hands a page's memory back and asks for it again for the next, which takes a sixth of a PDF's time.
_KEEP_FREED_MEMORY = {"MALLOC_TRIM_THRESHOLD_": str(16 * MIB), "MALLOC_MMAP_THRESHOLD_": str(4 * MIB)}
_idle: list[_Child] = []


def extract(piece: OpenPiece, extractor: str, chunks: Iterable[bytes], size: int, **options: Any) -> Iterator[Any]:
    """Yields what `extractors.<extractor>.extract(data, **options)` makes of the joined chunks. Raises Unreadable.

    `size` is the size of the input as it is stored, from which the limits follow.
    """
    limits, child, reusable = limits_for(size), _take_child(), False
    try:
        child.send(pickle.dumps((extractor, piece.format.name, options, limits)))
        sent = 0
        for chunk in filter(None, chunks):
            if (sent := sent + len(chunk)) > limits.unpacked:
                raise unpacks_too_far(limits)
            child.send(chunk)
        child.send(b"")
        received, done = 0, False
        while not done:
            reply = child.receive(piece, limits)
            items, done, refusal = pickle.loads(reply)
            reusable = done and sent < LARGE_FILE
            if refusal:
                raise Unreadable(refusal)
            if (received := received + len(reply)) > limits.unpacked:
                raise unpacks_too_far(limits)
            yield from items
    finally:
        if reusable:
            _idle.append(child)
        else:
            child.stop()


class _Child:
    def __init__(self) -> None:
        self._connection, theirs = Pipe()
        with theirs:
            # Nothing is written to its standard input: the child ends when that closes, however this process ends.
            self.process = subprocess.Popen(
                [sys.executable, "-P", "-c", _START, str(theirs.fileno()), *sys.path],
                stdin=subprocess.PIPE,
                stdout=subprocess.DEVNULL,
                stderr=subprocess.DEVNULL,
                env=os.environ | _KEEP_FREED_MEMORY,
                pass_fds=[theirs.fileno()],
                start_new_session=True,  # Ctrl-C is for the task to act on, and must not look like a crash
            )

    def send(self, message: bytes) -> None:
        with suppress(ConnectionError):  # `receive` will say why
            self._connection.send_bytes(message)

    def receive(self, piece: OpenPiece, limits: Limits) -> bytes:
        piece.check_wanted()
        while not self._connection.poll(WAIT):
            piece.check_wanted()
        try:
            return self._connection.recv_bytes()
        except (EOFError, OSError):
            status = self.process.wait()
        piece.check_wanted()
        raise _cause_of_death(status, limits)

    def stop(self) -> None:
        with self.process, self._connection:
            self.process.kill()


def _cause_of_death(status: int, limits: Limits) -> Unreadable:
    if status in (-signal.SIGKILL, -signal.SIGTERM):
        return Unreadable("the process that read it was killed, perhaps for lack of memory; run the job again")
    if status == -signal.SIGPROF:
        excess = f"takes more than {limits.seconds:,.0f} s of CPU time"
    else:  # native code aborts when it gets no memory, so the two can't be told apart
        excess = f"crashes, or takes more than {limits.memory // MIB:,} MiB of memory"
    return OverLimit(f"reading it {excess}, the limit for its size; {WAY_OUT}")


def _take_child() -> _Child:
    with suppress(IndexError):
        while (child := _idle.pop()).process.poll() is not None:
            child.stop()
        return child
    return _Child()


@atexit.register
def stop_idle() -> None:
    """Ends the children that wait for a file."""
    while _idle:
        _idle.pop().stop()


os.register_at_fork(after_in_child=_idle.clear)  # they are the parent's
