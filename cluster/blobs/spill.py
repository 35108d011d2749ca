"""Blobs that wait on disk."""

from __future__ import annotations

import os
import tempfile
import threading
import weakref
from collections.abc import Iterator
from contextlib import contextmanager
from typing import NamedTuple

from cluster.errors import ClusterError


class Place(NamedTuple):
    offset: int
    size: int


class Spill:
    """A temporary file that threads may share. It has no name, so nothing is left however the process ends.

    `what` names its content in an error, such as "the partial counts".
    """

    def __init__(self, what: str) -> None:
        self._what, self._lock, self._end = what, threading.Lock(), 0
        with self._disk_errors():
            self._file = tempfile.TemporaryFile(buffering=0)  # noqa: SIM115
        self.close = weakref.finalize(self, self._file.close)

    def write(self, blob: bytes | memoryview) -> Place:
        left = memoryview(blob).cast("B")
        with self._lock:
            place = Place(self._end, len(left))
            self._end += len(left)
        with self._disk_errors():
            while left:
                left = left[os.pwrite(self._file.fileno(), left, place.offset + place.size - len(left)) :]
        return place

    def read(self, place: Place) -> bytes:
        with self._disk_errors():
            data = os.pread(self._file.fileno(), place.size, place.offset)
            while len(data) < place.size:  # one read gives at most 2 GiB
                data += os.pread(self._file.fileno(), place.size - len(data), place.offset + len(data))
        return data

    @contextmanager
    def _disk_errors(self) -> Iterator[None]:
        try:
            yield
        except OSError as error:
            raise ClusterError(
                f"can't keep {self._what} in a temporary file: {error.strerror}; point TMPDIR at a disk with room"
            ) from None
