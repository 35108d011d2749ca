"""File system primitives: syncing, replacing a file in one step, and locks that end with their process."""

from __future__ import annotations

import fcntl
import os
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from cluster.errors import ClusterError

_held: set[Lock] = set()


class Lock:
    """An exclusive lock on a file that exists only while it is held, or after its holder was killed."""

    def __init__(self, path: Path, descriptor: int) -> None:
        self.path, self.descriptor = path, descriptor
        _held.add(self)

    @classmethod
    def take(cls, path: Path, timeout: float) -> Lock | None:
        """Takes the lock, making its folder if need be. Returns None if another holds it for `timeout` seconds."""
        deadline = time.monotonic() + timeout
        while True:
            make_folder(path.parent)
            # The last holder may remove the file, and its folder, at any point in between.
            with suppress(FileNotFoundError, BlockingIOError):
                lock = cls(path, os.open(path, os.O_RDWR | os.O_CREAT, 0o666))
                try:
                    fcntl.flock(lock.descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
                    if not os.path.samestat(os.fstat(lock.descriptor), path.stat()):
                        raise FileNotFoundError
                except BaseException:
                    lock._close()
                    raise
                return lock
            if time.monotonic() >= deadline:
                return None
            time.sleep(0.01)

    def release(self) -> None:
        if self in _held:
            with suppress(OSError):
                self.path.unlink()
            self._close()

    def _close(self) -> None:
        _held.remove(self)
        os.close(self.descriptor)


def _drop_inherited_locks() -> None:
    # A forked worker shares its parent's locks, and would keep them alive after the parent was killed.
    for lock in list(_held):
        lock._close()


os.register_at_fork(after_in_child=_drop_inherited_locks)


def is_locked(path: Path) -> bool:
    """Tells whether anyone holds the lock. Asking holds it for an instant, which is why `Lock.take` waits."""
    try:
        with path.open("rb") as file:
            fcntl.flock(file, fcntl.LOCK_SH | fcntl.LOCK_NB)
            fcntl.flock(file, fcntl.LOCK_UN)
    except OSError as error:
        return isinstance(error, BlockingIOError)
    return False


def flush(descriptor: int) -> None:
    if hasattr(fcntl, "F_FULLFSYNC"):  # on macOS, fsync stops at the drive's cache
        with suppress(OSError):
            fcntl.fcntl(descriptor, fcntl.F_FULLFSYNC)
    os.fsync(descriptor)


def flush_folder(folder: Path) -> None:
    descriptor = os.open(folder, os.O_RDONLY)
    try:
        flush(descriptor)
    finally:
        os.close(descriptor)


def make_folder(folder: Path) -> None:
    if not folder.is_dir():
        make_folder(folder.parent)
        folder.mkdir(mode=0o700, exist_ok=True)  # counts give away what the texts say
        flush_folder(folder.parent)


def write_draft(path: Path, text: str, *, durable: bool = True) -> Path:
    """Writes the next text of a file beside it, to be renamed into place. The caller must be its only writer."""
    draft = path.with_name(path.name + ".new")
    try:
        with draft.open("w", encoding="utf-8") as file:
            file.write(text)
            file.flush()
            if durable:
                flush(file.fileno())
    except BaseException:
        draft.unlink(missing_ok=True)
        raise
    return draft


def replace_text(path: Path, text: str, *, durable: bool = True) -> None:
    """Replaces a file so that readers see the old text or the new."""
    write_draft(path, text, durable=durable).replace(path)
    if durable:
        flush_folder(path.parent)


@contextmanager
def explained(what: str) -> Iterator[None]:
    """Turns a failed write under CLUSTER_HOME into a message."""
    try:
        yield
    except OSError as error:
        cause = error.strerror or error
        raise ClusterError(f"can't {what}: {cause}; make room, or set CLUSTER_HOME to a writable folder") from error
