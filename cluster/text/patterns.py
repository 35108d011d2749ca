"""`--pattern`: the `regex` module finds the tokens, and the kernel does the rest."""

from __future__ import annotations

import itertools
from collections.abc import Callable

import numpy as np
import regex

from cluster.text.sink import HOLE

_HOLE = bytes([HOLE]).decode(errors="surrogateescape")


class Matcher:
    def __init__(self, pattern: str) -> None:
        compiled = regex.compile(pattern)
        self._find: Callable[[str], list[str]] = compiled.findall
        # `findall` would give the groups, and a reversed search the last match first.
        if compiled.groups or compiled.flags & regex.REVERSE:
            self._find = lambda line: [match[0] for match in sorted(compiled.finditer(line), key=regex.Match.start)]

    def keep_matches(self, data: bytes | memoryview, offsets: np.ndarray) -> tuple[bytes, np.ndarray]:
        """The same texts and lines with only their matches left, parted by holes."""
        view = memoryview(data)
        texts = [self._matches_in(view[start:end]) for start, end in itertools.pairwise(offsets.tolist())]
        return b"".join(texts), np.cumsum([0, *map(len, texts)], dtype=np.int64)

    def _matches_in(self, data: memoryview) -> bytes:
        text = str(data, errors="surrogateescape")
        find = self._find_between_holes if _HOLE in text else self._find
        lines = text.replace("\r", "\n").split("\n")
        return "\n".join(map(_HOLE.join, map(find, lines))).encode(errors="surrogateescape")

    def _find_between_holes(self, line: str) -> list[str]:
        return [match for part in line.split(_HOLE) for match in self._find(part)]
