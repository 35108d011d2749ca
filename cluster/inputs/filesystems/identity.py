"""Tells which paths lead to one file.

Two paths are one file if their real paths match, or if their inode numbers, times, sizes and bytes do. The numbers
alone are not enough: btrfs over NFS, and bindfs over two disks, give different files the same ones.
"""

from __future__ import annotations

import os
import stat
from collections import defaultdict
from collections.abc import Callable, Hashable
from contextlib import suppress
from functools import cache

from cluster.config import MIB
from cluster.system.mounts import recent_mounts


def real_path(path: str) -> str:
    # A link such as /proc/7/root leads into another process's mounts, though it reads as "/".
    return path if path.startswith("/proc/") else os.path.realpath(path)


def same_file(one: str, other: str) -> bool:
    """Says whether two paths are one file. A folder's bytes are the names and kinds of what it holds."""
    if (one := real_path(one)) == (other := real_path(other)):
        return True
    with suppress(OSError):
        # The file may be growing, so what is seen by one path need only lie between two looks by the other.
        before, status, after = map(os.stat, (one, other, one))
        if os.path.samestat(before, status) and _version(before) <= _version(status) <= _version(after):
            return recent_mounts().has_unique_inodes(other) or _same_content(one, other, before.st_size)
    return False


class SeenFiles:
    """Knows the files and folders that a search has met. It caches real paths, so use it for one search only."""

    def __init__(self) -> None:
        self._real_folder: Callable[[str], str] = cache(lambda folder: os.path.join(real_path(f"{folder}/"), ""))
        self._first: dict[int, str] = {}
        self._later: defaultdict[Hashable, list[str]] = defaultdict(list)  # other files with the numbers of a first
        self._folders: defaultdict[Hashable, list[str]] = defaultdict(list)
        self._entered: set[Hashable] = set()

    def look(self, path: str) -> tuple[str, os.stat_result]:
        """Returns an absolute path's real path and status. Raises OSError."""
        if stat.S_ISLNK((status := os.lstat(path)).st_mode):
            return real_path(path), os.stat(path)
        return self.in_real_folder(path), status

    def in_real_folder(self, path: str) -> str:
        """Returns the real path, but for a link at its very end."""
        folder, _, name = path.rpartition("/")
        return os.path.normpath(self._real_folder(folder) + name)

    def earlier_name(self, real: str, status: os.stat_result) -> str | None:
        """Returns the first real path under which this file has been met, if that is another."""
        numbers = status.st_dev << 64 | status.st_ino  # a tuple for each file would keep the garbage collector busy
        if (first := self._first.setdefault(numbers, real)) == real:
            return None
        later = self._later[numbers, _version(status)]
        for name in first, *later:
            if same_file(name, real):
                return name
        later.append(real)
        return None

    def enter(self, real: str, status: os.stat_result, purpose: Hashable) -> bool:
        """Notes a folder, and returns False if it has been entered for that purpose or lies within itself.

        Any other folder is entered, however like an earlier one it is: two snapshots may differ only deep inside.
        """
        namesakes = self._folders[status.st_dev, status.st_ino, purpose]
        if (real, purpose) in self._entered or any(
            real.startswith(f"{outer}/") and same_file(outer, real) for outer in namesakes
        ):
            return False
        self._entered.add((real, purpose))
        namesakes.append(real)
        return True


def _same_content(one: str, other: str, size: int) -> bool:
    if os.path.isdir(one):
        return _entries(one) == _entries(other)
    with open(one, "rb") as first, open(other, "rb") as second:
        return all(first.read(min(MIB, left)) == second.read(min(MIB, left)) for left in range(size, 0, -MIB))


def _entries(folder: str) -> dict[str, bool]:
    return {entry.name: entry.is_dir() for entry in os.scandir(folder)}


def _version(status: os.stat_result) -> tuple[int, int]:
    return status.st_mtime_ns, status.st_size
