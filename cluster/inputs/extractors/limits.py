"""What reading a formatted file or a spreadsheet may cost. That follows from its size alone, so all hosts agree."""

from __future__ import annotations

from typing import NamedTuple

from cluster.config import GIB, MIB
from cluster.errors import Unreadable

MOST_EXPANSION = 100  # real files unpack to about 5 to 30 times their size
WAY_OUT = "save it as plain text, or as .csv if it is a table, or leave it out with \0--exclude\0"


class OverLimit(Unreadable):
    """The input costs more to read than its limits allow, or crashes its library."""


class Limits(NamedTuple):
    memory: int
    seconds: float  # of CPU time, which a busy machine does not stretch
    unpacked: int  # bytes, both of what the file unpacks to and of its text


def limits_for(size: int) -> Limits:
    return Limits(min(512 * MIB + 100 * size, 8 * GIB), 10 + 40 * size / MIB, 64 * MIB + MOST_EXPANSION * size)


def unpacks_too_far(limits: Limits) -> OverLimit:
    return OverLimit(f"it unpacks to more than {limits.unpacked // MIB:,} MiB, the limit for its size; {WAY_OUT}")
