"""Chooses how much to count, now and then, of files that never rest but only grow, such as busy logs."""

from __future__ import annotations

import os
import time
from collections.abc import Mapping
from contextlib import suppress
from typing import NamedTuple

from cluster import config
from cluster.inputs.filesystems.local import inode_of, is_same_inode
from cluster.model import Source

PATIENCE = 10  # times `settle`, for which a growing file is given the chance to come to rest
BYTES_A_SECOND = 10 * config.MIB  # each count reads the whole file, so a large one waits longer for the next
TAIL = 64 * config.KIB  # searched for the last line end


class _Growth(NamedTuple):
    seen: Source
    due: float  # by the monotonic clock
    beyond: int  # the size that it must pass by then
    beginning: Source | None


class GrowingFiles:
    def __init__(self) -> None:
        self._files: dict[str, _Growth] = {}

    def beginnings(self, settling: Mapping[str, Source], settle: float) -> dict[str, Source]:
        """Returns the beginning to count of each growing file. It stays the same until its next count is due."""
        now, before, self._files = time.monotonic(), self._files, {}
        for name, source in settling.items():
            growth = before.get(name)
            same_file = growth is not None and is_same_inode(source, inode_of(growth.seen.stamp))
            if growth is None or not same_file or source.size < growth.seen.size:
                growth = _Growth(source, now + PATIENCE * settle, source.size, None)
            elif now >= growth.due and source.size > growth.beyond:
                due = now + PATIENCE * settle + source.size / BYTES_A_SECOND
                growth = _Growth(source, due, source.size, _whole_lines(source))
            self._files[name] = growth._replace(seen=source)
        return {name: growth.beginning for name, growth in self._files.items() if growth.beginning}


def _whole_lines(source: Source) -> Source:
    """Cuts a source at its last line end, since a writer's buffer may end within a word or a record."""
    start = max(0, source.size - TAIL)
    with suppress(OSError, ValueError):  # the count will say why it can't be read; it may have no line end
        descriptor = os.open(source.path, os.O_RDONLY | os.O_NONBLOCK)
        try:
            tail = os.pread(descriptor, source.size - start, start)
        finally:
            os.close(descriptor)
        return source._replace(size=start + tail.rindex(b"\n") + 1)
    return source
