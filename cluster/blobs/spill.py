"""A list that keeps what does not fit in memory in a temporary file."""

from __future__ import annotations

import os
import tempfile
import threading
import weakref
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Generic, NamedTuple, TypeVar

from cluster.errors import ClusterError
from cluster.model import Blob

Item = TypeVar("Item")


class _Extent(NamedTuple):
    offset: int
    size: int


class SpillBuffer(Generic[Item]):
    """A list that holds its first `memory` bytes of items in memory, and spills the rest. Threads may share it.

    The file has no name, so nothing is left however the process ends. `decode` turns spilled bytes back into an item,
    and `what` names the content in an error, such as "the partial counts".
    """

    def __init__(self, what: str, decode: Callable[[bytes], Item], memory: int = 0) -> None:
        self._what, self._decode, self._memory = what, decode, memory
        self._items: list[Item | _Extent] = []
        self._lock, self._added, self._end = threading.Lock(), 0, 0
        self._close_file: Callable[[], object] | None = None

    def add(self, item: Item, size: int, encode: Callable[[Item], Blob]) -> int:
        """Appends an item that takes `size` bytes in memory, and returns its index."""
        with self._lock:
            self._added += size
            if self._added <= self._memory:
                self._items.append(item)
                return len(self._items) - 1
        return self.spill(encode(item))

    def spill(self, encoded: Blob) -> int:
        """Appends an encoded item straight to the file, and returns its index."""
        left = memoryview(encoded).cast("B")
        with self._disk_errors():
            with self._lock:
                if self._close_file is None:
                    self._file = tempfile.TemporaryFile(buffering=0)  # noqa: SIM115
                    self._close_file = weakref.finalize(self, self._file.close)
                self._items.append(_Extent(self._end, len(left)))
                index, end = len(self._items) - 1, self._end + len(left)
                self._end = end
            while left:
                left = left[os.pwrite(self._file.fileno(), left, end - len(left)) :]
        return index

    def __len__(self) -> int:
        return len(self._items)

    def __getitem__(self, index: int) -> Item:
        item = self._items[index]
        if not isinstance(item, _Extent):
            return item
        data = b""
        with self._disk_errors():
            while len(data) < item.size:  # one read gives at most 2 GiB
                data += os.pread(self._file.fileno(), item.size - len(data), item.offset + len(data))
        return self._decode(data)

    def __iter__(self) -> Iterator[Item]:
        return map(self.__getitem__, range(len(self)))

    def drain(self) -> Iterator[Item]:
        """Yields every item, and then closes the buffer."""
        yield from self
        self.close()

    def close(self) -> None:
        self._items.clear()
        if self._close_file:
            self._close_file()

    @contextmanager
    def _disk_errors(self) -> Iterator[None]:
        try:
            yield
        except OSError as error:
            raise ClusterError(
                f"can't keep {self._what} in a temporary file: {error.strerror}; point TMPDIR at a disk with room"
            ) from None
