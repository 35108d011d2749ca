"""`--pattern`: the `regex` module finds the tokens, and the kernel does the rest."""

from __future__ import annotations

import itertools

import numpy as np
import regex

from cluster.text.sink import HOLE

_HOLE = bytes([HOLE]).decode(errors="surrogateescape")
_CR_TO_HOLE = bytes.maketrans(b"\r", bytes([HOLE]))
# Giving up the GIL for each match nearly doubles the time. Only a long line could hold other threads up.
_LONG_LINE = 4096


class Matcher:
    def __init__(self, pattern: str) -> None:
        self._compiled = regex.compile(pattern)
        # `findall` would give the groups, and a reversed search the last match first.
        self._plain = not (self._compiled.groups or self._compiled.flags & regex.REVERSE)

    def keep_matches(self, data: bytes | memoryview, offsets: np.ndarray) -> tuple[bytes, np.ndarray]:
        """The same texts and lines with only their matches left, parted by holes."""
        view = memoryview(data)
        texts = [self._matches_in(view[start:end]) for start, end in itertools.pairwise(offsets.tolist())]
        return b"".join(texts), np.cumsum([0, *map(len, texts)], dtype=np.int64)

    def _matches_in(self, data: memoryview) -> bytes:
        text = str(data, errors="surrogateescape")
        lines = text.replace("\r", "\n").split("\n")
        found = ["\r".join(self._joined(line.split(_HOLE))) for line in lines] if _HOLE in text else self._joined(lines)
        return "\n".join(found).encode().translate(_CR_TO_HOLE)

    def _joined(self, lines: list[str]) -> list[str]:
        """Each line's matches, with a CR between them: no match holds one, and it is quicker to encode than a hole."""
        if self._plain:
            find = self._compiled.findall
            # The last argument is `concurrent`. Keywords would slow each call.
            return ["\r".join(find(line, None, None, False, len(line) > _LONG_LINE)) for line in lines]
        matches = (sorted(self._compiled.finditer(line), key=regex.Match.start) for line in lines)
        return ["\r".join(match[0] for match in line) for line in matches]
