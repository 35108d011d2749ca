"""Lays out a graph with no cycles, top to bottom, as an SVG that needs nothing else.

Nodes go in layers. An edge that skips a layer gets a waypoint there, which takes up room like a node, so no edge runs
through a box. Each point then lies as near as there is room for to the middle of those that it leads to.
"""

from __future__ import annotations

import unicodedata
from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass, field
from html import escape
from itertools import pairwise
from statistics import fmean
from typing import NamedTuple

INK = "#212121"
COLOURS = {
    "input": "#98fb98",  # green
    "output": "#ff8a80",  # red
    "mapper": "#ffffff",
    "reducer": "#90caf9",  # blue
    "sorter": "#ee82ee",  # violet
    "joiner": "#ffa500",  # orange
    "window": "#e0e0e0",
}
CHARACTER, LINE, PADDING = 8, 17, 10  # for a monospace font of 13 pixels
GAP_ACROSS, GAP_DOWN, MARGIN = 26, 42, 16
ARROW_HEAD = 8


class Node(NamedTuple):
    id: str
    lines: list[str]
    kind: str
    parents: Sequence[str]
    stages: Sequence[str] = ()  # of a job, those that work on it


@dataclass(eq=False)
class _Point:
    """A box or a waypoint. `x` is its middle, and `y` its top."""

    width: int
    rise: int = 0  # the longest way to an output
    below: list[_Point] = field(default_factory=list)
    x: float = 0
    y: int = 0


def edges(nodes: Sequence[Node]) -> Iterator[tuple[str, str, str]]:
    """Yields the start, the end and the label of each edge. Only the sides of a join have labels."""
    for node in nodes:
        for parent, label in zip(node.parents, ("left", "right") if node.kind == "joiner" else ("",), strict=False):
            yield parent, node.id, label


def columns_in(text: str) -> int:
    """Returns how many columns a text takes in a monospace font."""
    return sum(1 + (unicodedata.east_asian_width(char) in "WF") for char in text)


def svg(nodes: Sequence[Node]) -> str:
    """Draws nodes, which must come after those that lead to them."""
    boxes = {node.id: _Point(max(map(columns_in, node.lines)) * CHARACTER + 2 * PADDING) for node in nodes}
    links = [(boxes[start], boxes[end], label) for start, end, label in edges(nodes)]
    for start, end, _ in reversed(links):
        start.rise = max(start.rise, end.rise + 1)
    paths = [
        [start, *(_Point(0, rise) for rise in range(start.rise - 1, end.rise, -1)), end] for start, end, _ in links
    ]
    for path in paths:
        for upper, lower in pairwise(path):
            upper.below.append(lower)
    tall = max(len(node.lines) for node in nodes) * LINE + 2 * PADDING
    # In the order of the edges, which puts a join's left side on the left.
    width, height = _place(dict.fromkeys([*(point for path in paths for point in path[:-1]), *boxes.values()]), tall)
    return "\n".join(
        [
            f'<svg xmlns="http://www.w3.org/2000/svg" width="{width}" height="{height}" viewBox="0 0 {width} {height}"'
            f' font-family="monospace" font-size="13" text-anchor="middle" fill="{INK}">'
            '\n<rect width="100%" height="100%" fill="#fafafa"/>',
            *map(_arrow, paths, [label for *_, label in links]),
            *(_box(node, boxes[node.id], tall) for node in nodes),  # last, so that they cover the arrows' tails
            "</svg>\n",
        ]
    )


def _place(points: Collection[_Point], tall: int) -> tuple[float, int]:
    """Places the points layer by layer, from the bottom up, and returns the picture's width and height."""
    top = max(point.rise for point in points)
    for rise in range(top + 1):
        wishes = {point: fmean([each.x for each in point.below] or [0]) for point in points if point.rise == rise}
        edge = float("-inf")
        for point in sorted(wishes, key=wishes.__getitem__):
            point.x = max(wishes[point], edge + point.width / 2)
            edge = point.x + point.width / 2 + GAP_ACROSS
        drift = fmean(point.x - wish for point, wish in wishes.items())
        for point in wishes:
            point.x -= drift
            point.y = MARGIN + (top - rise) * (tall + GAP_DOWN)
    left = min(point.x - point.width / 2 for point in points)
    for point in points:
        point.x = round(point.x - left) + MARGIN
    return max(point.x + point.width // 2 for point in points) + MARGIN, top * (tall + GAP_DOWN) + tall + 2 * MARGIN


def _arrow(path: Sequence[_Point], label: str) -> str:
    """Draws a line through the tops of its points. It bends only in the gaps between layers."""
    line = f"M{path[0].x} {path[0].y}"
    for upper, lower in pairwise(path):
        x, y = lower.x + lower.width // 4 * {"left": -1, "right": 1}.get(label, 0), lower.y
        middle = y - GAP_DOWN // 2
        line += f"V{y - GAP_DOWN}C{upper.x} {middle} {x} {middle - ARROW_HEAD} {x} {y - ARROW_HEAD}"
    return (
        f'<path d="{line}" fill="none" stroke="{INK}"/><path d="M{x} {y}l-4-8h8z"/>'
        f'<text x="{x + 22}" y="{y - 4}" font-size="10">{label}</text>'
    )


def _box(node: Node, box: _Point, height: int) -> str:
    x, top = box.x, box.y + (height - len(node.lines) * LINE) // 2 - 4
    texts = (f'<text x="{x}" y="{top + LINE * row}">{escape(line)}</text>' for row, line in enumerate(node.lines, 1))
    return (
        f'<g class="{node.kind}" data-node="{node.id}"><rect x="{x - box.width // 2}" y="{box.y}" width="{box.width}"'
        f' height="{height}" rx="6" fill="{COLOURS[node.kind]}" stroke="{INK}"/>{"".join(texts)}</g>'
    )
