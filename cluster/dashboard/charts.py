"""Places a chart's points, labels and gridlines, in pixels from the bottom left corner of its plot."""

from __future__ import annotations

import math
from collections.abc import Callable, Iterable, Mapping, Sequence
from itertools import chain, count
from operator import itemgetter
from typing import Any, Literal, NamedTuple

import numpy as np

from cluster.analysis.stats import profiles
from cluster.dashboard.labels import frequency, key_text
from cluster.graph.drawing.svg import columns_in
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
FREQUENCIES = itemgetter("per_million_a", "per_million_b")  # of a row of `compare`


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


class Axis(NamedTuple):
    place: Callable[[Any], float]  # gives a value's pixel
    marked: Iterable[float]  # the values that have a gridline

    @property
    def gridlines(self) -> list[Gridline]:
        return [Gridline(self.place(value), _short(value)) for value in self.marked]


def top(rows: Sequence[Row | RowWithDocuments], tokens: int) -> Chart:
    """Charts counts by rank, on a linear scale from zero, each above its key. Tall scripts get more room."""
    up, texts = _linear(row.occurrences for row in rows), [key_text(row.key, LONGEST_LABEL) for row in rows]
    is_tall = sum(max(text, default="") >= FIRST_TALL_SCRIPT for text in texts) > len(rows) / 5
    pitch = max(22 if is_tall else LINE, min(48, 1000 // max(len(rows), 1)))
    points = []
    for row, text in zip(rows, texts, strict=True):
        x = (row.rank - 0.5) * pitch
        is_sign = len(row.key) == 1 and len(text) <= 2
        label = Label(text, x, -18, "middle") if is_sign else Label(text, x + 4, -8, "right", True)
        points.append(_point(row, tokens, x, up)._replace(label=label))
    below = round(max(map(_width, texts), default=0)) + 24
    return Chart("ranks", pitch * max(len(rows), 10), HIGH, points, (), up.gridlines, "", "count", below)


def log_log(rows: Sequence[Row | RowWithDocuments], tokens: int) -> Chart:
    """Charts counts by rank on logarithmic scales, with a gridline at each power of ten."""
    across, up = _logarithmic([1, *(row.rank for row in rows)]), _logarithmic([1, *(row.occurrences for row in rows)])
    points = [_point(row, tokens, across.place(row.rank), up) for row in rows]
    return Chart("line", LOG_SIDE, LOG_SIDE, points, across.gridlines, up.gridlines, "rank", "count")


def bars(amounts: Mapping[str, int], unit: str) -> Chart:
    """Charts some amounts side by side, each above its name."""
    up, whole = _linear(amounts.values()), sum(amounts.values())
    points = [
        Point(WIDE * (place + 0.5) / len(amounts), up.place(n), name, f"{counted(n, unit)} · {share_text(n, whole)}")
        for place, (name, n) in enumerate(amounts.items())
    ]
    across = [Gridline(point.x, point.key) for point in points]
    return Chart("bars", WIDE, HIGH, points, across, up.gridlines, "", f"{unit}s")


def histogram(bins: np.ndarray) -> Chart:
    """Charts the bins of `profiles.binned`, with the length at which each starts written at its edge."""
    amounts = {
        label.replace("-", "–") + (" word" if label == "1" else " words"): n for label, n in profiles.labelled(bins)
    }
    edges = profiles.BIN_STARTS[(bins > 0).argmax() :][: len(amounts) + 1].tolist() if amounts else []
    across = [Gridline(WIDE * place / len(amounts), _short(edge)) for place, edge in enumerate(edges)]
    return bars(amounts, "document")._replace(across=across, x_title="words in a document")


def scatter(
    keywords: Sequence[Sequence[Mapping[str, Any]]],
    others: Sequence[Mapping[str, Any]],
    a: str,
    b: str,
) -> Chart:
    """Plots rows of `compare` by their frequency in A across and in B upwards, on one logarithmic scale."""
    points = {}
    axis = _logarithmic([n for row in chain(others, *keywords) for n in FREQUENCIES(row) if n], SCALE_START, SQUARE)
    for side, rows in zip(("", "a", "b"), (others, *keywords), strict=True):
        for row in rows:
            in_a, in_b = FREQUENCIES(row)
            figures = f"per million: {frequency(in_a)} in A, {frequency(in_b)} in B"
            points[row["key"]] = Point(axis.place(in_a), axis.place(in_b), row["key"], figures, side)
    strongest = sorted(chain(*keywords), key=itemgetter("log_likelihood"), reverse=True)
    points |= _with_labels([points[row["key"]] for row in strongest])
    lines = [Gridline(ABSENT, "0"), *axis.gridlines]
    ordered = sorted(points.values(), key=lambda point: (bool(point.side), point.x))
    return Chart("scatter", SQUARE, SQUARE, ordered, lines, lines, f"per million in A ({a})", f"per million in B ({b})")


def _with_labels(points: Sequence[Point]) -> dict[str, Point]:
    """Labels each point in turn, if there is room by it that holds no other point and no earlier label."""
    taken, labelled = [(point.x - 5, point.x + 5, point.y - 4, LINE * 0.7) for point in points], {}
    for point in points:
        width, x, y = _width(text := key_text(point.key, LONGEST_LABEL)), point.x, point.y
        after, before = Label(text, x + 6, y - 4, "left"), Label(text, x - 6, y - 4, "right")
        beside = (after, before) if point.side == "a" else (before, after)
        for label in *beside, Label(text, x, y + 7, "middle"), Label(text, x, y - 15, "middle"):
            left = label.x - width * {"left": 0, "middle": 0.5, "right": 1}[label.edge]
            in_way = any(a < left + width and left < b and abs(label.y - at) < high for a, b, at, high in taken)
            if 0 <= left <= SQUARE + 10 - width and label.y > 0 and not in_way:
                taken.append((left, left + width, label.y, LINE))
                labelled[point.key] = point._replace(label=label)
                break
    return labelled


def _point(row: Row | RowWithDocuments, tokens: int, x: float, up: Axis) -> Point:
    figures = f"rank {row.rank:,} · {counted(row.occurrences, 'time')} · {share_text(row.occurrences, tokens)}"
    return Point(x, up.place(row.occurrences), row.key, figures)


def _linear(amounts: Iterable[int]) -> Axis:
    """Returns an upright axis from zero that holds the amounts."""
    largest = max([1, *amounts])
    steps = (times * 10**power for power in count() for times in (1, 2, 5))
    step = next(each for each in steps if each * GRIDLINES >= largest)
    most = math.ceil(largest / step) * step
    return Axis(lambda amount: HIGH * amount / most, range(0, most + 1, step))


def _logarithmic(values: Sequence[float], start: int = 0, end: int = LOG_SIDE) -> Axis:
    """Returns an axis that holds the values, with a little room past the last. Zero lies at ABSENT."""
    least = math.floor(math.log10(min(values)))
    decades = max(1, (math.log10(max(values)) - least) * 1.04)

    def place(value: float) -> float:
        return round(start + (end - start) * (math.log10(value) - least) / decades, 2) if value else ABSENT

    return Axis(place, [10**power for power in range(least, least + int(decades) + 1)])


def _width(text: str) -> float:
    return LETTER * columns_in(text)


def _short(number: float) -> str:
    thousands = min((len(str(int(number))) - 1) // 3, 4)
    return f"{number / 1000**thousands:g}{['', 'k', 'M', 'B', 'T'][thousands]}"
