"""Places a chart's points and gridlines, in percent from its top left corner, so that it fits any window."""

from __future__ import annotations

import math
import unicodedata
from collections.abc import Sequence
from typing import NamedTuple

from cluster.results.ranking import Row, RowWithDocuments

TOP = 100
FEWEST_PLACES = 12  # a short ranking keeps to the left, and is not stretched across the page
GRIDLINES = 5
PITCH = {"plain": 11.2, "staggered": 11.2, "roomy": 22}  # pixels that a label needs along the axis
LABEL, LONG_LABEL = 10, 18  # characters; phrases and lines get the longer
FIRST_TALL_SCRIPT = "\u0590"  # Hebrew; Arabic, Indic and Chinese follow, and Latin, Greek and Cyrillic precede


class Point(NamedTuple):
    x: float
    y: float
    row: Row | RowWithDocuments


class Gridline(NamedTuple):
    at: float
    label: str


class Chart(NamedTuple):
    points: Sequence[Point]
    across: Sequence[Gridline]
    up: Sequence[Gridline]

    @property
    def line(self) -> str:
        return " ".join(f"{point.x},{point.y}" for point in self.points)

    @property
    def labels(self) -> str:
        """The labels' style: staggered if mostly single characters, else turned, with more room for tall scripts."""
        words = [point.row.key for point in self.points if len(point.row.key) > 1]
        tall = sum(max(word[:20]) >= FIRST_TALL_SCRIPT for word in words)
        if tall > len(self.points) / 5:
            return "roomy"
        return "staggered" if len(words) < len(self.points) / 2 else "plain"

    @property
    def width(self) -> int:
        """The fewest pixels in which the labels stay apart. A narrower window scrolls."""
        return round(PITCH[self.labels] * max(len(self.points), FEWEST_PLACES))

    @property
    def has_long_labels(self) -> bool:
        return sum(len(point.row.key) > fitting(point.row.key, False) for point in self.points) > len(self.points) / 5


def fitting(key: str, long: bool) -> int:
    """Returns how many of a key's characters fit under the axis."""
    room = LONG_LABEL if long else LABEL
    return room // 2 if any(unicodedata.east_asian_width(char) in "WF" for char in key[:room]) else room


def top(rows: Sequence[Row | RowWithDocuments]) -> Chart:
    """Charts counts by rank, on a linear scale from zero."""
    step = _round_up(max((row.occurrences for row in rows), default=1) / GRIDLINES)
    most = max(math.ceil(rows[0].occurrences / step) if rows else 0, 1) * step
    places = max(len(rows), FEWEST_PLACES)
    points = [Point(_percent(row.rank - 0.5, places), _percent(most - row.occurrences, most), row) for row in rows]
    up = [Gridline(_percent(most - count, most), _short(count)) for count in range(0, most + 1, step)]
    return Chart(points, (), up)


def log_log(rows: Sequence[Row | RowWithDocuments]) -> Chart:
    """Charts counts by rank on logarithmic scales, with a gridline at each power of ten."""
    wide = _decades(max((row.rank for row in rows), default=1))
    high = _decades(max((row.occurrences for row in rows), default=1))
    points = [
        Point(_percent(math.log10(row.rank), wide), _percent(high - math.log10(row.occurrences), high), row)
        for row in rows
    ]
    across = [Gridline(_percent(power, wide), _short(10**power)) for power in range(int(wide) + 1)]
    up = [Gridline(_percent(high - power, high), _short(10**power)) for power in range(int(high) + 1)]
    return Chart(points, across, up)


def _percent(part: float, whole: float) -> float:
    return round(100 * part / whole, 2)


def _decades(most: int) -> float:
    return max(1, math.log10(most) * 1.04)  # a little room past the last point


def _round_up(step: float) -> int:
    power: int = 10 ** math.floor(math.log10(max(step, 1)))
    return next(power * times for times in (1, 2, 5, 10) if power * times >= step)


def _short(number: int) -> str:
    thousands = min((len(str(number)) - 1) // 3, 4)
    return f"{number / 1000**thousands:g}{['', 'k', 'M', 'B', 'T'][thousands]}"
