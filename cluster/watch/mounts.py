"""Which folders are mount points, so that an unmounted disk is not taken for an emptied folder."""

from __future__ import annotations

import os
import re
from collections.abc import Callable
from contextlib import suppress
from functools import cache
from pathlib import Path

MOUNT_TABLE = Path("/proc/self/mounts")


class Mounts:
    """The mount points as they are now."""

    def __init__(self) -> None:
        # Only Linux has bind mounts, which `ismount` can't see within one file system, and only Linux has this table.
        self._listed: set[str] = set()
        with suppress(OSError):
            self._listed = {_unescaped(line.split(b" ")[1]) for line in MOUNT_TABLE.read_bytes().splitlines()}
        self._at_or_above: Callable[[str], str] = cache(self._search_upward)
        self.under: Callable[[str], str] = cache(lambda folder: self._at_or_above(os.path.realpath(folder)))

    def __contains__(self, path: str) -> bool:
        return path in self._listed or os.path.ismount(path)

    def _search_upward(self, real: str) -> str:
        return real if real == "/" or real in self else self._at_or_above(os.path.dirname(real))


def _unescaped(path: bytes) -> str:
    return os.fsdecode(re.sub(rb"\\([0-7]{3})", lambda octal: bytes([int(octal[1], 8)]), path))
