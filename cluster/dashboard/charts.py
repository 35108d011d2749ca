"""Places a chart's points, labels and gridlines, in pixels from the top left corner of its plot."""

from __future__ import annotations

import math
import unicodedata
from collections.abc import Mapping, Sequence
from typing import Any, Literal, NamedTuple

import numpy as np

from cluster.analysis.stats import profiles
from cluster.dashboard.labels import frequency, key_text
from cluster.output.figures import counted, share_text
from cluster.results.ranking import Row, RowWithDocuments

TOP = 100
GRIDLINES = 5
HIGH, WIDE, SQUARE = 220, 800, 440  # a linear scale's height, the width of bars, and the side of a scatter plot
LOG_SIDE = 290
LONGEST_LABEL = 24  # characters
LETTER, LINE = 6.4, 13  # pixels that a label's character takes across, and down
FIRST_TALL_SCRIPT = "\u0590"  # Hebrew; Arabic, Indic and Chinese follow, and Latin, Greek and Cyrillic precede
ABSENT, SCALE_START = 13, 44  # along a scatter plot's axis: the keys that a side lacks, and the least decade


class Label(NamedTuple):
    """A point's key, with the place of one of its edges."""

    text: str
    x: float
    y: float
    edge: Literal["left", "middle", "right"]
    is_turned: bool = False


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
    kind: Literal["ranks", "line", "bars", "scatter"]
    wide: int
    high: int
    points: Sequence[Point]
    across: Sequence[Gridline]
    up: Sequence[Gridline]
    x_title: str
    y_title: str
    below: int = 48  # the room under the plot


def top(rows: Sequence[Row | RowWithDocuments], tokens: int) -> Chart:
    """Charts counts by rank, on a linear scale from zero, each above its key. Tall scripts get more room."""
    most, up = _linear([row.occurrences for row in rows])
    texts = [key_text(row.key, LONGEST_LABEL) for row in rows]
    is_tall = sum(max(text, default="") >= FIRST_TALL_SCRIPT for text in texts) > len(rows) / 5
    pitch = max(22 if is_tall else LINE, min(48, 1000 // max(len(rows), 1)))
    points = []
    for row, text in zip(rows, texts, strict=True):
        x = (row.rank - 0.5) * pitch
        is_sign = len(row.key) == 1 and len(text) <= 2
        label = Label(text, x, HIGH + 18, "middle") if is_sign else Label(text, x + 4, HIGH + 8, "right", True)
        points.append(_of(row, tokens, x, _along(most - row.occurrences, most, HIGH), label))
    below = round(max(map(_width, texts), default=0)) + 24
    return Chart("ranks", pitch * max(len(rows), 10), HIGH, points, (), up, "", "count", below)


def log_log(rows: Sequence[Row | RowWithDocuments], tokens: int) -> Chart:
    """Charts counts by rank on logarithmic scales, with a gridline at each power of ten."""
    wide = _decades(max((row.rank for row in rows), default=1))
    high = _decades(max((row.occurrences for row in rows), default=1))
    points = [
        _of(row, tokens, _along(math.log10(row.rank), wide), _along(high - math.log10(row.occurrences), high))
        for row in rows
    ]
    across = [Gridline(_along(power, wide), _short(10**power)) for power in range(int(wide) + 1)]
    up = [Gridline(_along(high - power, high), _short(10**power)) for power in range(int(high) + 1)]
    return Chart("line", LOG_SIDE, LOG_SIDE, points, across, up, "rank", "count")


def bars(amounts: Mapping[str, int], unit: str) -> Chart:
    """Charts some amounts side by side, each above its name."""
    (most, up), whole = _linear(list(amounts.values())), sum(amounts.values())
    points = [
        Point(
            _along(place + 0.5, len(amounts), WIDE),
            _along(most - n, most, HIGH),
            name,
            f"{counted(n, unit)} · {share_text(n, whole)}",
            "" if n else "none",
        )
        for place, (name, n) in enumerate(amounts.items())
    ]
    return Chart("bars", WIDE, HIGH, points, [Gridline(point.x, point.key) for point in points], up, "", f"{unit}s")


def histogram(bins: np.ndarray) -> Chart:
    """Charts the bins of `profiles.binned`, with the length at which each starts written at its edge."""
    amounts = {f"{label.replace('-', '–')} word{'s' * (label != '1')}": n for label, n in profiles.labelled(bins)}
    edges = profiles.BIN_STARTS[(bins > 0).argmax() :][: len(amounts) + 1].tolist() if amounts else []
    across = [Gridline(_along(place, len(amounts), WIDE), _short(edge)) for place, edge in enumerate(edges)]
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

    def along(value: float) -> int:
        return round(SCALE_START + _along(math.log10(value) - least, span, SQUARE - SCALE_START)) if value else ABSENT

    points = {
        key: Point(
            along(row["per_million_a"]),
            SQUARE - along(row["per_million_b"]),
            key,
            f"per million: {frequency(row['per_million_a'])} in A, {frequency(row['per_million_b'])} in B",
            side,
        )
        for key, (row, side) in sided.items()
    }
    strongest = sorted((row for rows in keywords for row in rows), key=lambda row: -row["log_likelihood"])
    points |= _with_labels([points[row["key"]] for row in strongest])
    across = [Gridline(along(n), _short(n)) for n in [0, *(10**power for power in range(least, least + int(span) + 1))]]
    up = [Gridline(SQUARE - at, label) for at, label in across]
    ordered = sorted(points.values(), key=lambda point: (bool(point.side), point.x))
    return Chart("scatter", SQUARE, SQUARE, ordered, across, up, *(f"per million in {name}" for name in names))  # type: ignore[arg-type]


def _with_labels(points: Sequence[Point]) -> dict[str, Point]:
    """Labels each point in turn, if there is room by it that holds no other point and no earlier label."""
    taken, labelled = [(point.x - 5, point.x + 5, point.y + 4, LINE * 0.7) for point in points], {}
    for point in points:
        width, x, y = _width(text := key_text(point.key, LONGEST_LABEL)), point.x, point.y
        beside = [Label(text, x + 6, y + 4, "left"), Label(text, x - 6, y + 4, "right")][
            :: 1 if point.side == "a" else -1
        ]
        for label in *beside, Label(text, x, y - 7, "middle"), Label(text, x, y + 15, "middle"):
            left = label.x - width * {"left": 0, "middle": 0.5, "right": 1}[label.edge]
            in_way = any(a < left + width and left < b and abs(label.y - at) < high for a, b, at, high in taken)
            if 0 <= left <= SQUARE + 10 - width and label.y < SQUARE and not in_way:
                taken.append((left, left + width, label.y, LINE))
                labelled[point.key] = point._replace(label=label)
                break
    return labelled


def _of(row: Row | RowWithDocuments, tokens: int, x: float, y: float, label: Label | None = None) -> Point:
    figures = f"rank {row.rank:,} · {counted(row.occurrences, 'time')} · {share_text(row.occurrences, tokens)}"
    return Point(x, y, row.key, figures, "", label)


def _linear(amounts: Sequence[int]) -> tuple[int, list[Gridline]]:
    """Returns the top of a scale from zero that holds the amounts, and its gridlines."""
    largest = max([1, *amounts])
    power = 10 ** math.floor(math.log10(max(largest / GRIDLINES, 1)))
    step = next(power * times for times in (1, 2, 5, 10) if power * times * GRIDLINES >= largest)
    most = math.ceil(largest / step) * step
    return most, [Gridline(_along(most - count, most, HIGH), _short(count)) for count in range(0, most + 1, step)]


def _width(text: str) -> float:
    return LETTER * sum(1 + (unicodedata.east_asian_width(char) in "WF") for char in text)


def _along(part: float, whole: float, length: int = LOG_SIDE) -> float:
    return round(length * part / whole, 2)


def _decades(most: int) -> float:
    return max(1, math.log10(most) * 1.04)  # a little room past the last point


def _short(number: float) -> str:
    thousands = min((len(str(int(number))) - 1) // 3, 4)
    return f"{number / 1000**thousands:g}{['', 'k', 'M', 'B', 'T'][thousands]}"
