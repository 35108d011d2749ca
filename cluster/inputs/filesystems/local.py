"""Reads a file on this host, and refuses it unless it is still the one that the job was planned on.

A stamp is `(inode, mtime, ctime)`. No program can set a ctime, so a different file never shares a stamp, while NFS
shows the same one to every host. Where a file system makes up its inode numbers, as sshfs does, they are ignored.
"""

from __future__ import annotations

import os
from contextlib import suppress

from cluster.errors import Unreadable
from cluster.inputs.filesystems.identity import real_path
from cluster.model import OpenFile, Source
from cluster.system.mounts import recent_mounts

Stamp = tuple[int, ...]

RETRY = "while the job ran; run it again once the file is at rest"
CHANGED, REPLACED, SHRANK = f"it changed {RETRY}", f"it was replaced {RETRY}", f"it shrank {RETRY}"


def stamp_of(status: os.stat_result) -> tuple[int, int, int]:
    return status.st_ino, status.st_mtime_ns, status.st_ctime_ns


def inode_of(stamp: Stamp) -> int:
    return stamp[0]


def modified_ns(stamp: Stamp) -> int:
    return stamp[1]


def without_inode(stamp: Stamp) -> Stamp:
    return stamp[1:3]


def is_unchanged(source: Source, size: int, stamp: Stamp) -> bool:
    """Whether the file still has a size and a stamp that it had earlier."""
    return source.size == size and source.stamp[1:3] == stamp[1:3] and is_same_inode(source, stamp[0])


def is_same_inode(source: Source, inode: int) -> bool:
    """Whether this may be the number of the same file."""
    return source.stamp[0] == inode or recent_mounts().may_renumber(real_path(source.path))


def open_shared(source: Source) -> OpenFile:
    """Opens a file that another host planned. Its inode must match, as a different file may agree in all else."""
    with suppress(OSError):
        if os.stat(source.path).st_ino == source.stamp[0]:
            return LocalFile(source)
    raise Unreadable("it is not on this host")


def explain(error: OSError) -> str:
    if isinstance(error, FileNotFoundError | NotADirectoryError):
        return "no such file or folder; check the path"
    if isinstance(error, PermissionError):
        return "permission denied; make it readable, or leave it out with \0--exclude\0"
    return f"can't be read ({error.strerror or error}); repair it, or leave it out with \0--exclude\0"


def open_descriptor(path: str) -> int:
    return os.open(path, os.O_RDONLY | os.O_NONBLOCK)  # a pipe that has taken a file's place must not block


class LocalFile:
    """An OpenFile that checks the file's size and stamp after every read."""

    def __init__(self, source: Source) -> None:
        self._source = source
        self._accepted = (source.size, *source.stamp)  # the size and stamp last found in order
        try:
            self._descriptor = open_descriptor(source.path)
        except OSError as error:
            raise Unreadable(explain(error)) from None

    def read_at(self, offset: int, length: int) -> bytes:
        data, length = b"", min(length, self._source.size - offset)
        try:
            while len(data) < length and (more := os.pread(self._descriptor, length - len(data), offset + len(data))):
                data += more
            status = os.fstat(self._descriptor)
            if len(data) < length or status.st_size < self._source.size:
                raise Unreadable(SHRANK)
            if (state := (status.st_size, *stamp_of(status))) != self._accepted:
                self._require_same_file(status)
                self._accepted = state
        except OSError as error:
            raise Unreadable(explain(error)) from None
        return data

    def close(self) -> None:
        if self._descriptor >= 0:
            os.close(self._descriptor)
            self._descriptor = -1

    def _require_same_file(self, status: os.stat_result) -> None:
        source = self._source
        if not (is_same_inode(source, status.st_ino) and os.path.samestat(status, os.stat(source.path))):
            raise Unreadable(REPLACED)
        if not self._has_planned_bytes(is_unchanged(source, status.st_size, stamp_of(status))):
            raise Unreadable(CHANGED if status.st_ino == source.stamp[0] else REPLACED)

    def _has_planned_bytes(self, is_untouched: bool) -> bool:
        return is_untouched
