"""Chooses a table's quoting by how its rows come out under each, with no I/O."""

from __future__ import annotations

import re
from collections.abc import Sequence
from dataclasses import dataclass
from operator import add

from cluster.inputs import kernels as k
from cluster.inputs.readers.csv_rows import Dialect, RowBlock

# The quotings that each value of --quotes stands for. The first is preferred.
QUOTINGS = {"double": [k.DOUBLE], "backslash": [k.BACKSLASH_ANYWHERE, k.BACKSLASH_IN_QUOTES], "none": [k.NO_QUOTES]}
DECISIVE_ROWS = 50  # so many rows against a quoting end the search, which spares most tables a second pass


@dataclass
class Trial:
    """What one quoting makes of the table up to `offset`."""

    quoting: int
    offset: int
    misfits: tuple[int, ...] = (0, 0)  # as in a RowBlock
    escaped: int = 0  # rows with an escaped quote
    unusual: int = 0  # rows whose quotes could well be text

    def add(self, block: RowBlock) -> None:
        self.offset += block.size
        self.misfits = tuple(map(add, self.misfits, block.misfits))
        self.escaped += block.count(k.ESCAPED)
        self.unusual += block.count(k.UNUSUAL)

    def outdoes(self, other: Trial) -> bool:
        """Whether it fits so much better that the rest of the table need not be tried with `other`."""
        lead = sum(other.misfits) - sum(self.misfits)
        if other.quoting == k.NO_QUOTES and not (self.misfits[1] or self.unusual):
            lead += self.escaped
        return lead >= DECISIVE_ROWS and self.offset >= other.offset and self.misfits <= other.misfits


def quotings_of(dialect: Dialect, quotes: str | None) -> list[int]:
    """The quotings that a table may have, given the value of --quotes."""
    names = [quotes] if quotes else list(QUOTINGS)[: 3 if dialect.may_be_plain else 2]
    return [quoting for name in names for quoting in QUOTINGS[name]]


def name_of(quoting: int) -> str:
    return next(name for name, quotings in QUOTINGS.items() if quoting in quotings)


def is_telling(data: bytes, dialect: Dialect) -> bool:
    """Whether `data` holds anything that could speak for another quoting than double quotes."""
    if dialect.may_be_plain and b'"' in data:
        return True
    return b"\\" in data and re.search(rb'\\["\\\r\n\x%02x]' % dialect.separator, data) is not None


def best_of(trials: Sequence[Trial]) -> list[int]:
    """The quotings that fit best, in the order given. There are several only if nothing tells them apart."""
    fewest = min(trial.misfits for trial in trials)
    best = {trial.quoting: trial for trial in trials if trial.misfits == fewest}
    if k.BACKSLASH_ANYWHERE in best:
        best.pop(k.BACKSLASH_IN_QUOTES, None)
    for quoting in QUOTINGS["backslash"]:
        if quoting in best and len(best) > 1 and not best[quoting].escaped:
            del best[quoting]  # backslashes are common in text, so only an escaped quote speaks for escapes
    if k.NO_QUOTES in best and (quoted := [trial for trial in best.values() if trial.quoting != k.NO_QUOTES]):
        if not all(trial.unusual for trial in quoted):
            del best[k.NO_QUOTES]
        elif not any(trial.escaped for trial in quoted):
            return [k.NO_QUOTES]
    return list(best)
