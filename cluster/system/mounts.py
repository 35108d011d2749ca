"""The system's mount points, and what kind of file system each has."""

from __future__ import annotations

import os
import re
import time
from collections.abc import Callable
from contextlib import suppress
from functools import cache, lru_cache
from pathlib import Path

MOUNT_TABLE = Path("/proc/self/mounts")

# These may make up a file's inode number anew whenever the kernel has forgotten it. "fuse" covers sshfs and rclone.
_RENUMBERING = ("fuse", "vfat", "msdos", "exfat", "cifs", "smb", "9p", "vboxsf", "virtiofs")
# On these, no two files have the same device and inode number. Others, such as NFS and FUSE, may merge several disks.
_UNIQUE_INODES = ("ext2", "ext3", "ext4", "xfs", "btrfs", "zfs", "f2fs", "tmpfs")


class Mounts:
    """The mount points as they are now."""

    def __init__(self) -> None:
        # Only Linux has bind mounts, which `ismount` can't see within one file system, and only Linux has this table.
        self.types: dict[str, str] = {}
        with suppress(OSError):
            rows = (line.split(b" ") for line in MOUNT_TABLE.read_bytes().splitlines())
            self.types = {unescaped(os.fsdecode(row[1])): os.fsdecode(row[2]) for row in rows}
        self._at_or_above: Callable[[str], str] = cache(self._search_upward)
        self.under: Callable[[str], str] = cache(lambda folder: self._at_or_above(os.path.realpath(folder)))

    def __contains__(self, path: str) -> bool:
        return path in self.types or os.path.ismount(path)

    def of_file(self, real: str) -> str:
        """Returns the mount point of a file, given by a path without links. A file can be one itself."""
        return real if real in self.types else self._at_or_above(real.rpartition("/")[0] or "/")

    def may_renumber(self, real: str) -> bool:
        """Says whether an untouched file may get another inode number. Without a table, any may."""
        return not self.types or self.types.get(self.of_file(real), "").startswith(_RENUMBERING)

    def has_unique_inodes(self, real: str) -> bool:
        return self.types.get(self.of_file(real)) in _UNIQUE_INODES

    def _search_upward(self, real: str) -> str:
        return real if real == "/" or real in self else self._at_or_above(os.path.dirname(real))


def recent_mounts() -> Mounts:
    """Returns the mount points as they were at most a second ago, for questions that are asked of every file."""
    return _mounts_in(int(time.monotonic()))


@lru_cache(maxsize=1)
def _mounts_in(second: int) -> Mounts:
    return Mounts()


def unescaped(field: str) -> str:
    """Decodes a path from the mount table, which writes spaces and backslashes in octal."""
    return re.sub(r"\\([0-7]{3})", lambda match: chr(int(match[1], 8)), field)
