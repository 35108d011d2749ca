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
    from cluster.text.dfa.matching import dfa_for, keep_matches

    # The automaton finds a line's matches, so it is given a pattern that spans the line, and no key with a line end.
    flags = "(?i)" if pattern.startswith("(?i)") else ""
    dfa = dfa_for(f"{flags}^(?:{pattern.removeprefix(flags)})$")
    fullmatch, safe = regex.compile(pattern).fullmatch, longest_safe_line(pattern)
    for chunk in filter(len, chunks):
        pulse()
        text, offsets = chunk.keys.used, chunk.keys.offsets - chunk.keys.offsets[0]
        if dfa and text.min(initial=255) > ord("\r") and (kept := keep_matches(dfa, text, offsets, False)):
            yield from chunk.where(np.diff(kept[1]) > 0)
            continue
        longest = int(np.diff(offsets).max())
        # A timeout slows every call, so it is set only where the pattern could run away.
        test = fullmatch if longest <= safe else partial(fullmatch, timeout=TIMEOUT + longest / 1e6)
        try:
            found = np.fromiter(map(bool, map(test, chunk.keys.to_arrow().to_pylist())), bool, len(chunk))
        except TimeoutError:
            raise ClusterError(
                f"\0--match\0 took over {TIMEOUT} s on one key; rewrite it so that it can match a text in only one way"
            ) from None
        yield from chunk.where(found)
