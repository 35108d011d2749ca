"""Applies --match to rows of counts."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator
from functools import partial

import numpy as np

from cluster.errors import ClusterError
from cluster.ranking.counts import Counts

TIMEOUT = 10  # seconds for one key, and one more for each megabyte


def matching(
    chunks: Iterable[Counts], pattern: str | None, pulse: Callable[[], None] = lambda: None
) -> Iterator[Counts]:
    """Yields the rows whose whole key matches, in their order. With no pattern, that is all."""
    if pattern is None:
        yield from chunks
        return
    import regex

    from cluster.text.backtracking import longest_safe_line

    fullmatch, safe = regex.compile(pattern).fullmatch, longest_safe_line(pattern)
    for chunk in filter(len, chunks):
        pulse()
        longest = int(np.diff(chunk.keys.offsets).max())
        # A timeout slows every call, so it is set only where the pattern could run away.
        test = fullmatch if longest <= safe else partial(fullmatch, timeout=TIMEOUT + longest / 1e6)
        try:
            found = np.fromiter(map(bool, map(test, chunk.keys.to_arrow().to_pylist())), bool, len(chunk))
        except TimeoutError:
            raise ClusterError(
                f"--match took over {TIMEOUT} s on one key; rewrite it so that it can match a text in only one way"
            ) from None
        yield from chunk.take(np.flatnonzero(found).astype(np.uint32))
