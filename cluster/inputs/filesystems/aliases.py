"""Tells which paths lead to the same file or folder.

Equal device and inode numbers only suggest it: btrfs over NFS, and bindfs over two mounts, give different files the
same ones. Nor are they needed, since sshfs may renumber a file at any time. So a file is known by its *real path*, the
one without symbolic links. Two real paths are one file only if numbers, size and times agree, and the file can have a
second name there: it has that many hard links, the mount is another, or the spelling differs only in case.
Two files that were written within one tick of the clock can pass all those tests. So unless the file system is known
to number its files uniquely, their bytes must be equal too.
"""

from __future__ import annotations

import os
import stat
import unicodedata
from collections.abc import Callable, Hashable
from contextlib import suppress
from functools import cache, cached_property
from pathlib import PurePath

from cluster.config import MIB
from cluster.system.mounts import Mounts

MOST_LINKS = 40  # in a row, as in Linux
DEEPEST = 100  # folders that are resolved by recursion


class Aliases:
    """Resolves absolute paths, and knows a file that it has met before. It caches, so use one for a single search."""

    def __init__(self) -> None:
        self._inside: Callable[[str], str] = cache(self._real_prefix)
        self._first: dict[int, str] = {}
        self._by_inode: dict[int, _SameInode] = {}
        self._folders: dict[Hashable, set[str]] = {}
        self._entered: set[Hashable] = set()

    @cached_property
    def mounts(self) -> Mounts:
        return Mounts()

    def look(self, path: str) -> tuple[str, os.stat_result]:
        """The real path and its status, with one system call for a plain file. Raises OSError."""
        status = os.lstat(path)
        if not stat.S_ISREG(status.st_mode):
            return self.real(path), os.stat(path)
        folder, _, name = path.rpartition("/")
        return self._inside(folder) + name, status

    def in_real_folder(self, path: str) -> str:
        """The real path, but for a link at its very end."""
        folder, _, name = path.rpartition("/")
        return _real(path) if name in ("", ".", "..") else self._inside(folder) + name

    def real(self, path: str) -> str:
        """Resolves links like `os.path.realpath`, which takes ten times as long."""
        with suppress(OSError):  # it is no link
            for _ in range(MOST_LINKS):
                if (path := self.in_real_folder(path)).startswith("/proc/"):
                    break
                path = os.path.join(path.rpartition("/")[0] or "/", os.readlink(path))
        return path

    def earlier_name(self, real: str, status: os.stat_result) -> str | None:
        """Another real path under which this file has been met, if any: the first."""
        numbers = status.st_dev << 64 | status.st_ino  # a tuple for each file would keep the garbage collector busy
        first = self._first.setdefault(numbers, real)
        if first == real:
            return None
        if numbers not in self._by_inode:
            self._by_inode[numbers] = _SameInode(self.mounts, first)
        first = self._by_inode[numbers].first_name(real, status)
        return None if first == real else first

    def same_file(self, one: str, other: str) -> bool:
        one, other = self.real(one), self.real(other)
        try:
            return one == other or _SameInode(self.mounts, one).first_name(other, os.stat(other)) == one
        except OSError:
            return False

    def enter(self, real: str, status: os.stat_result, purpose: Hashable) -> bool:
        """Notes a folder, and returns False if it has been entered for that purpose or lies within itself.

        Any other folder is entered, however like an earlier one it is: two snapshots may differ only deep inside.
        """
        if (real, purpose) in self._entered:
            return False
        self._entered.add((real, purpose))
        namesakes = self._folders.setdefault((status.st_dev, status.st_ino, purpose), set())
        # A file system that follows links by itself shows a loop as folders without end.
        above = namesakes.intersection(map(str, PurePath(real).parents)) if namesakes else ()
        namesakes.add(real)
        return not any(self._is_loop(outer, real, status) for outer in above)

    def _is_loop(self, outer: str, inner: str, status: os.stat_result) -> bool:
        # Within one mount, only a loop has the same folder once more at the same distance.
        is_bound = self.mounts.of_file(outer) != self.mounts.of_file(inner)
        return is_same_folder(outer, inner, status) and (
            is_bound or is_same_folder(inner + inner.removeprefix(outer), inner, status)
        )

    def _real_prefix(self, folder: str) -> str:
        """With a slash at the end. Most folders are no links, and lie in one whose real path is known."""
        if not folder or folder.count("/") > DEEPEST or os.path.islink(folder):
            return _real(folder or "/").removesuffix("/") + "/"
        return self.in_real_folder(folder).removesuffix("/") + "/"


def alike(one: os.stat_result, other: os.stat_result) -> bool:
    """Whether numbers, size and times agree. That does not prove that two files are one."""
    return os.path.samestat(one, other) and _version(one) == _version(other)


def is_same_folder(known: str, path: str, status: os.stat_result) -> bool:
    """Whether `path`, which has this status, is `alike` the known folder and holds the same names."""
    try:
        return alike(os.stat(known), status) and set(os.listdir(known)) == set(os.listdir(path))
    except OSError:
        return False


class _SameInode:
    """The files that have one device and inode number."""

    def __init__(self, mounts: Mounts, first: str) -> None:
        self._mounts = mounts
        mount = mounts.of_file(first)
        self._names = {first: {mount: 1}}  # by each file's first name, how many names it has had under each mount
        self._mount_points = {mount}
        self._by_spelling = {_folded(first): first}

    def first_name(self, real: str, status: os.stat_result) -> str:
        spelling, mount = _folded(real), self._mounts.of_file(real)
        if (first := self._by_spelling.get(spelling)) and self._is_same(first, real, status):
            return first
        self._mount_points.add(mount)
        first = real
        # Without a table of mounts, nothing rules out a second name, such as macOS gives to every user's files.
        most = max(status.st_nlink, 1) if self._mounts.types else float("inf")
        if most > 1 or len(self._mount_points) > 1:
            with_room = (name for name, names in self._names.items() if names.get(mount, 0) < most)
            first = next((name for name in with_room if self._is_same(name, real, status)), real)
        names = self._names.setdefault(first, {})
        names[mount] = names.get(mount, 0) + 1
        self._by_spelling[spelling] = first
        return first

    def _is_same(self, earlier: str, path: str, status: os.stat_result) -> bool:
        try:
            # Of a file that is being written, what is seen between two looks lies between them.
            between = os.stat(earlier)
            seen, now = _version(status), _version(between)
            if not (os.path.samestat(between, status) and (seen == now or seen < now <= _version(os.stat(path)))):
                return False
            return self._mounts.has_unique_inodes(path) or _same_content(earlier, path)
        except OSError:
            return False


def _same_content(one: str, other: str) -> bool:
    """Compares files by the bytes that the first has now, as it may be growing, and folders by all that they hold."""
    status = os.lstat(one)
    if stat.S_ISDIR(status.st_mode):
        pairs = [(f"{one}/{name}", f"{other}/{name}") for name in {*os.listdir(one), *os.listdir(other)}]
        return all(alike(*map(os.lstat, pair)) and _same_content(*pair) for pair in pairs)
    if not stat.S_ISREG(status.st_mode):
        return True
    with open(one, "rb") as first, open(other, "rb") as second:
        sizes = (min(MIB, left) for left in range(status.st_size, 0, -MIB))
        return all(first.read(size) == second.read(size) for size in sizes)


def _version(status: os.stat_result) -> tuple[int, int, int]:
    return status.st_ctime_ns, status.st_mtime_ns, status.st_size


def _folded(path: str) -> str:
    return unicodedata.normalize("NFD", path).casefold()


def _real(path: str) -> str:
    # A link such as /proc/7/root leads into another process's mounts, though it reads as "/".
    return path if path.startswith("/proc/") else os.path.realpath(path)
