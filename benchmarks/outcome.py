"""What a case found, and the verdict on it. Pure, and the same shape as the JSON file."""

from collections import Counter
from dataclasses import dataclass, field

SAME, UNCHECKED, OTHER_WORK = "same", "unchecked", "other work"


@dataclass(frozen=True)
class Timing:
    name: str
    seconds: float  # the median of the runs
    memory: dict[str, int] = field(default_factory=dict)
    answer: str = UNCHECKED  # beside ours: SAME, OTHER_WORK, or how it differs
    rival: bool = False  # the target is set against the fastest rival
    stopped: bool = False
    error: str | None = None

    @property
    def differs(self) -> bool:
        return self.answer not in (SAME, UNCHECKED, OTHER_WORK)


@dataclass(frozen=True)
class Outcome:
    """One figure, held against a bound if it has one. The first of the timings is ours."""

    figure: float | None
    unit: str
    at_least: float | None = None
    at_most: float | None = None
    timings: list[Timing] = field(default_factory=list)
    input_bytes: int = 0
    error: str | None = None

    @property
    def verdict(self) -> str:
        if any(timing.differs for timing in self.timings):
            return "ANSWERS DIFFER"
        if self.error or self.figure is None:
            return "FAILED"
        if self.at_least is not None:
            return "met" if self.figure >= self.at_least else "missed"
        if self.at_most is not None:
            return "met" if self.figure <= self.at_most else "missed"
        return "measured"

    @property
    def broken(self) -> bool:
        return self.verdict in ("ANSWERS DIFFER", "FAILED")


def judge(timings: list[Timing], input_bytes: int, faster: float | None, within: float | None) -> Outcome:
    """Our time beside the fastest rival's: `faster` times as fast at least, or `within` that many times its time."""
    ours = timings[0]
    if ours.error or ours.stopped:
        return Outcome(None, "", timings=timings, input_bytes=input_bytes, error=ours.error or "out of time")
    if not any(timing.rival for timing in timings):
        return Outcome(ours.seconds, "s", None, None, timings, input_bytes)
    best = min((timing.seconds for timing in timings if timing.rival and not timing.error), default=None)
    if best is None:
        return Outcome(None, "", timings=timings, input_bytes=input_bytes, error="every rival failed")
    if within is not None:
        return Outcome(ours.seconds / best, "x the time", None, within, timings, input_bytes)
    return Outcome(best / ours.seconds, "x as fast", faster, None, timings, input_bytes)


def compare_answers(ours: bytes, theirs: bytes) -> str:
    if not ours:
        return "ours is empty"
    if ours == theirs:
        return SAME
    mine, other = Counter(ours.split(b"\n")), Counter(theirs.split(b"\n"))
    only_ours, only_theirs = mine - other, other - mine
    if not only_ours and not only_theirs:
        return "the same rows in another order"
    example = next(iter(only_ours or only_theirs))[:60].decode(errors="replace")
    return f"{only_ours.total():,} rows only ours, {only_theirs.total():,} only theirs, such as {example!r}"
