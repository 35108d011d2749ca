"""Reads a file on this host, and makes sure that it is still the one that the job was planned on.

A stamp is `(inode, mtime, ctime)`. No program can set a ctime, so a different file never shares a stamp, while NFS
shows the same one to every host. Where a file system makes up its inode numbers, as sshfs does, they are ignored.

A fingerprint adds `(volume, checksum of samples)`. With it, the host that planned the job can tell a file that grew
from one that was written anew; `checksums` then guards against smaller edits.
"""

from __future__ import annotations

import contextlib
import os
import time
import zlib
from collections.abc import Sequence
from functools import lru_cache

from cluster.config import KIB, MIB
from cluster.errors import FileGrew, Unreadable
from cluster.inputs.filesystems.aliases import Aliases
from cluster.inputs.filesystems.checksums import CHANGED, GREW, RETRY, RecheckedFile, checked, unchecked
from cluster.model import OpenFile, Source

Stamp = tuple[int, ...]

# Fingerprints go to the files that are likely to grow during a job, and to those beside which they cost nothing.
RECENT_FILES = 1000
LARGE_FILE = 16 * MIB
SAMPLE = 16 * KIB  # taken from the start, the middle and the end

# A pipe that has taken a file's place must not block the open.
_FLAGS = os.O_RDONLY | os.O_NONBLOCK
_REPLACED = f"it was replaced {RETRY}"


def stamp_of(status: os.stat_result) -> tuple[int, int, int]:
    return status.st_ino, status.st_mtime_ns, status.st_ctime_ns


def inode_of(stamp: Stamp) -> int:
    return stamp[0]


def modified_ns(stamp: Stamp) -> int:
    return stamp[1]


def without_inode(stamp: Stamp) -> Stamp:
    return stamp[1:]


def is_unchanged(source: Source, size: int, stamp: Stamp) -> bool:
    """Whether the file still has a size and a stamp that it had earlier."""
    return source.size == size and source.stamp[1:3] == stamp[1:3] and is_same_inode(source, stamp[0])


def is_same_inode(source: Source, inode: int) -> bool:
    """Whether this may be the number of the same file."""
    if source.stamp[0] == inode:
        return True
    aliases = _aliases(int(time.monotonic()))
    return aliases.mounts.may_renumber(aliases.real(source.path))


@lru_cache(maxsize=1)
def _aliases(second: int) -> Aliases:
    """Returns a cache that lasts a second, since all the files of a tree may have been renumbered."""
    return Aliases()


def fingerprinted(sources: Sequence[Source]) -> list[Source]:
    """Adds fingerprints to the large and the recently modified sources, which may then grow while they are counted."""
    marked = list(sources)
    times = {index: source.stamp[1] for index, source in enumerate(sources) if source.path[0] == "/"}  # not URLs
    recent = sorted(times, key=times.__getitem__)[-RECENT_FILES:]
    for index in {*recent, *(index for index in times if sources[index].size >= LARGE_FILE)}:
        source = sources[index]
        with contextlib.suppress(OSError):  # the task that opens it will say why not
            descriptor = os.open(source.path, _FLAGS)
            try:
                fingerprint = _volume(os.fstat(descriptor)), _sampled(descriptor, source.size)
            finally:
                os.close(descriptor)
            marked[index] = source._replace(stamp=source.stamp[:3] + fingerprint)
    return marked


def open_here(source: Source) -> OpenFile:
    """Opens a file on this host. Raises Unreadable unless it is the very file that was planned."""
    return checked(_LocalFile(source), source) if source.checksums else _LocalFile(source)


def open_shared(source: Source) -> OpenFile:
    """Opens a file that another host planned. Its inode must match, as a different file may agree in all else."""
    with contextlib.suppress(OSError):
        if os.stat(source.path).st_ino == source.stamp[0]:
            return open_here(source)
    raise Unreadable("it is not on this host")


def open_alone(source: Source) -> OpenFile:
    """Opens a file that one reader reads whole, outside any job. Closing it may raise Unreadable too."""
    if len(source.stamp) == 3 or source.size <= 3 * SAMPLE:
        return _LocalFile(source)
    file = _LocalFile(unchecked(source))
    return RecheckedFile(file, lambda: not file.grown)


def explain(error: OSError) -> str:
    if isinstance(error, FileNotFoundError | NotADirectoryError):
        return "no such file or folder; check the path"
    if isinstance(error, PermissionError):
        return "permission denied; make it readable, or leave it out with --exclude"
    return f"can't be read ({error.strerror or error}); repair it, or leave it out with --exclude"


class _LocalFile:
    __slots__ = ("_descriptor", "_source", "_state", "grown")

    def __init__(self, source: Source) -> None:
        self._source = source
        self._descriptor = -1
        self.grown = False
        # The size and stamp last found in order. A fingerprint is always checked once: clocks tick too slowly to
        # show a rewrite that closely follows the planning.
        self._state = (source.size, *source.stamp)
        try:
            self._descriptor = os.open(source.path, _FLAGS)
            self._check()
        except BaseException as error:
            self.close()
            if isinstance(error, OSError):
                raise Unreadable(explain(error)) from None
            raise

    def read_at(self, offset: int, length: int) -> bytes:
        if offset + length > self._source.size:
            length = max(0, self._source.size - offset)
        try:
            data = os.pread(self._descriptor, length, offset)
            while len(data) < length:
                if not (more := os.pread(self._descriptor, length - len(data), offset + len(data))):
                    raise Unreadable(f"it shrank {RETRY}")
                data += more
            self._check()
        except OSError as error:
            raise Unreadable(explain(error)) from None
        return data

    def close(self) -> None:
        if self._descriptor >= 0:
            os.close(self._descriptor)
            self._descriptor = -1

    def _check(self) -> None:
        status = os.fstat(self._descriptor)
        if (status.st_size, status.st_ino, status.st_mtime_ns, status.st_ctime_ns) != self._state:
            self._require_planned_bytes(status)

    def _require_planned_bytes(self, status: os.stat_result) -> None:
        size, stamp = self._source.size, self._source.stamp
        if not (is_same_inode(self._source, status.st_ino) and os.path.samestat(status, os.stat(self._source.path))):
            raise Unreadable(_REPLACED)
        if status.st_size < size:
            raise Unreadable(f"it shrank {RETRY}")
        # The size counts too, as some file systems keep times in whole seconds.
        untouched = status.st_size == size and stamp_of(status)[1:] == stamp[1:3]
        if len(stamp) == 3:
            intact = untouched
        else:
            intact = (untouched or _volume(status) == stamp[3]) and _sampled(self._descriptor, size) == stamp[4]
        changed = CHANGED if status.st_ino == stamp[0] else _REPLACED
        if not intact:
            raise Unreadable(changed)
        if not untouched and size > 3 * SAMPLE:  # the samples of a smaller file are all of it
            if not self._has_grown(status):
                raise Unreadable(changed)
            if self._source.checksums is None:
                raise FileGrew(GREW)
            self.grown = True
        self._state = (status.st_size, *stamp_of(status))

    def _has_grown(self, status: os.stat_result) -> bool:
        if status.st_size > self._source.size:
            return True
        time.sleep(0.05)  # an append sets the times first, and the size a moment later
        return os.fstat(self._descriptor).st_size > self._source.size


def _volume(status: os.stat_result) -> int:
    return zlib.crc32(os.fsencode(f"{os.uname().nodename} {status.st_dev}"))


def _sampled(descriptor: int, size: int) -> int:
    if size <= 3 * SAMPLE:
        return zlib.crc32(os.pread(descriptor, size, 0))
    return zlib.crc32(b"".join(os.pread(descriptor, SAMPLE, at) for at in (0, (size - SAMPLE) // 2, size - SAMPLE)))
