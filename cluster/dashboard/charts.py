"""Places a chart's points and gridlines, in percent from its top left corner, so that it fits any window."""

from __future__ import annotations

import math
import unicodedata
from collections.abc import Mapping, Sequence
from typing import Any, Literal, NamedTuple

import numpy as np

from cluster.analysis.stats import profiles
from cluster.dashboard.labels import frequency, key_text, share
from cluster.output.figures import counted
from cluster.results.ranking import Row, RowWithDocuments

TOP = 100
FEWEST_PLACES = 12  # a short ranking keeps to the left, and is not stretched across the page
GRIDLINES = 5
PITCH = {"plain": 11.2, "staggered": 11.2, "roomy": 22}  # pixels that a label needs along the axis
LABEL, LONG_LABEL = 10, 18  # characters; phrases and lines get the longer
FIRST_TALL_SCRIPT = "\u0590"  # Hebrew; Arabic, Indic and Chinese follow, and Latin, Greek and Cyrillic precede
ABSENT, SCALE_START = 3, 10  # percent along a scatter plot's axis: the keys that a side lacks, and the least decade
LETTER, LINE = 1.5, 3.1  # percent of a scatter plot that a label's character takes across, and down


class Label(NamedTuple):
    """Where a point's key is written: which edge of the text lies how many pixels from the point."""

    edge: Literal["left", "middle", "right"]
    across: int
    down: int


class Point(NamedTuple):
    x: float
    y: float
    key: str
    figures: str  # for its tooltip
    side: str = ""  # in a scatter plot, "a" or "b" for a keyword
    label: Label | None = None


class Gridline(NamedTuple):
    at: float
    label: str


class Chart(NamedTuple):
    kind: Literal["top", "line", "bars", "scatter"]
    points: Sequence[Point]
    across: Sequence[Gridline]
    up: Sequence[Gridline]
    x_title: str
    y_title: str

    @property
    def labels(self) -> str:
        """The labels' style: staggered if mostly single characters, else turned, with more room for tall scripts."""
        words = [point.key for point in self.points if len(point.key) > 1]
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
        return sum(len(point.key) > fitting(point.key, False) for point in self.points) > len(self.points) / 5


def fitting(key: str, long: bool) -> int:
    """Returns how many of a key's characters fit under the axis."""
    room = LONG_LABEL if long else LABEL
    return room // 2 if len(key) > 1 and _is_wide(key[:room]) else room


def top(rows: Sequence[Row | RowWithDocuments], tokens: int) -> Chart:
    """Charts counts by rank, on a linear scale from zero."""
    most, up = _linear([row.occurrences for row in rows])
    places = max(len(rows), FEWEST_PLACES)
    points = [
        _of(row, tokens, _percent(row.rank - 0.5, places), _percent(most - row.occurrences, most)) for row in rows
    ]
    return Chart("top", points, (), up, "", "count")


def log_log(rows: Sequence[Row | RowWithDocuments], tokens: int) -> Chart:
    """Charts counts by rank on logarithmic scales, with a gridline at each power of ten."""
    wide = _decades(max((row.rank for row in rows), default=1))
    high = _decades(max((row.occurrences for row in rows), default=1))
    points = [
        _of(row, tokens, _percent(math.log10(row.rank), wide), _percent(high - math.log10(row.occurrences), high))
        for row in rows
    ]
    across = [Gridline(_percent(power, wide), _short(10**power)) for power in range(int(wide) + 1)]
    up = [Gridline(_percent(high - power, high), _short(10**power)) for power in range(int(high) + 1)]
    return Chart("line", points, across, up, "rank", "count")


def bars(amounts: Mapping[str, int], unit: str) -> Chart:
    """Charts some amounts side by side, each above its name."""
    (most, up), whole = _linear(list(amounts.values())), sum(amounts.values())
    points = [
        Point(
            _percent(place + 0.5, len(amounts)),
            _percent(most - n, most),
            name,
            f"{counted(n, unit)} · {share(n, whole)}",
        )
        for place, (name, n) in enumerate(amounts.items())
    ]
    return Chart("bars", points, [Gridline(point.x, point.key) for point in points], up, "", f"{unit}s")


def histogram(bins: np.ndarray) -> Chart:
    """Charts the bins of `profiles.binned`, with the length at which each starts written at its edge."""
    amounts = {f"{label.replace('-', '–')} word{'s' * (label != '1')}": n for label, n in profiles.labelled(bins)}
    edges = profiles.BIN_STARTS[(bins > 0).argmax() :][: len(amounts) + 1].tolist() if amounts else []
    across = [Gridline(_percent(place, len(amounts)), _short(edge)) for place, edge in enumerate(edges)]
    return bars(amounts, "document")._replace(across=across, x_title="words in a document")


def scatter(
    keywords: Sequence[Sequence[Mapping[str, Any]]],
    others: Sequence[Mapping[str, Any]],
    names: Sequence[str],
) -> Chart:
    """Plots rows of `compare` by their frequency in A across and in B upwards, on one logarithmic scale."""
    sided = {row["key"]: (row, "") for row in others}
    sided |= {row["key"]: (row, side) for side, rows in zip("ab", keywords, strict=True) for row in rows}
    logs = [
        math.log10(row[name]) for row, _ in sided.values() for name in ("per_million_a", "per_million_b") if row[name]
    ]
    least = math.floor(min(logs))
    span = max(max(logs) - least, 1) * 1.05

    def along(value: float) -> float:
        return round(SCALE_START + (100 - SCALE_START) * (math.log10(value) - least) / span, 2) if value else ABSENT

    points = {
        key: Point(
            along(row["per_million_a"]),
            round(100 - along(row["per_million_b"]), 2),
            key,
            f"per million: {frequency(row['per_million_a'])} in A, {frequency(row['per_million_b'])} in B",
            side,
        )
        for key, (row, side) in sided.items()
    }
    strongest = sorted((row for rows in keywords for row in rows), key=lambda row: -row["log_likelihood"])
    points |= _with_labels([points[row["key"]] for row in strongest])
    across = [Gridline(along(n), _short(n)) for n in [0, *(10**power for power in range(least, least + int(span) + 1))]]
    up = [Gridline(100 - at, label) for at, label in across]
    titles = [f"per million in {key_text(name, 48)}" for name in names]
    return Chart("scatter", sorted(points.values(), key=lambda point: (bool(point.side), point.x)), across, up, *titles)


def _with_labels(points: Sequence[Point]) -> dict[str, Point]:
    """Labels each point in turn, if there is room by it that holds no other point and no earlier label."""
    taken, labelled = [(point.x - 1.2, point.x + 1.2, point.y, LINE * 0.7) for point in points], {}
    for point in points:
        width = LETTER * len(key_text(point.key, LONG_LABEL)) * (1.8 if _is_wide(point.key[:LONG_LABEL]) else 1)
        beside = [Label("left", 6, 4), Label("right", -6, 4)][:: 1 if point.side == "a" else -1]
        for label in *beside, Label("middle", 0, -7), Label("middle", 0, 15):
            left = point.x + {"left": 1.4, "middle": -width / 2, "right": -1.4 - width}[label.edge]
            y = point.y + (label.down - 4) / 11 * LINE * 0.75
            in_way = any(a < left + width and left < b and abs(y - middle) < high for a, b, middle, high in taken)
            if left >= 0 and left + width <= 102 and y < 98 and not in_way:
                taken.append((left, left + width, y, LINE))
                labelled[point.key] = point._replace(label=label)
                break
    return labelled


def _of(row: Row | RowWithDocuments, tokens: int, x: float, y: float) -> Point:
    figures = f"rank {row.rank:,} · {counted(row.occurrences, 'time')} · {share(row.occurrences, tokens)}"
    return Point(x, y, row.key, figures)


def _linear(amounts: Sequence[int]) -> tuple[int, list[Gridline]]:
    """Returns the top of a scale from zero that holds the amounts, and its gridlines."""
    step = _round_up(max(amounts, default=1) / GRIDLINES)
    most = max(math.ceil(max(amounts, default=0) / step), 1) * step
    return most, [Gridline(_percent(most - count, most), _short(count)) for count in range(0, most + 1, step)]


def _is_wide(text: str) -> bool:
    return any(unicodedata.east_asian_width(char) in "WF" for char in text)


def _percent(part: float, whole: float) -> float:
    return round(100 * part / whole, 2)


def _decades(most: int) -> float:
    return max(1, math.log10(most) * 1.04)  # a little room past the last point


def _round_up(step: float) -> int:
    power: int = 10 ** math.floor(math.log10(max(step, 1)))
    return next(power * times for times in (1, 2, 5, 10) if power * times >= step)


def _short(number: float) -> str:
    thousands = min((len(str(int(number))) - 1) // 3, 4)
    return f"{number / 1000**thousands:g}{['', 'k', 'M', 'B', 'T'][thousands]}"
