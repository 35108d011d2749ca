"""Counts that wait on disk."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from typing import IO

from cluster.errors import ClusterError
from cluster.model import Blob
from cluster.ranking.counts import Counts
from cluster.ranking.shuffle import pack, unpack


class Spool:
    """Chunks in a temporary file, to be read once. It has no name, so nothing is left however the process ends."""

    def __init__(self, chunks: Iterable[Counts] = ()) -> None:
        import tempfile
        import weakref

        with _disk_errors():
            self._file = tempfile.TemporaryFile()  # noqa: SIM115
        self._close = weakref.finalize(self, _discard, self._file)
        for chunk in chunks:
            self.append(pack(chunk))

    def append(self, blob: Blob) -> None:
        with _disk_errors():
            self._file.write(len(blob).to_bytes(8))
            self._file.write(blob)

    def __iter__(self) -> Iterator[Counts]:
        with _disk_errors():
            self._file.seek(0)
            while size := self._file.read(8):
                yield unpack(self._file.read(int.from_bytes(size)))
        self._close()


def _discard(file: IO[bytes]) -> None:
    with suppress(OSError):  # closing flushes, which a full disk refuses
        file.close()


@contextmanager
def _disk_errors() -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise ClusterError(
            f"the counts outgrew memory, and a temporary file failed: {error.strerror};"
            " point TMPDIR at a disk with room, or raise --memory"
        ) from None
