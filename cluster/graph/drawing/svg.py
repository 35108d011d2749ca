"""Lays out a graph with no cycles, top to bottom, as an SVG that needs nothing else.

Nodes go in layers. An edge that skips a layer gets a waypoint there, which takes up room like a node, so no edge runs
through a box. Each point then lies as near as there is room for to the middle of those that it leads to.
"""

from __future__ import annotations

import unicodedata
from collections import defaultdict
from collections.abc import Sequence
from html import escape
from itertools import pairwise
from statistics import fmean
from typing import NamedTuple

INK = "#212121"
CHARACTER, LINE, PADDING = 8, 17, 10  # for a monospace font of 13 pixels
GAP_ACROSS, GAP_DOWN, MARGIN = 26, 42, 16
ARROW_HEAD = 8


class Node(NamedTuple):
    id: str
    lines: Sequence[str]
    kind: str
    colour: str

    @property
    def width(self) -> int:
        cells = (sum(1 + (unicodedata.east_asian_width(char) in "WF") for char in line) for line in self.lines)
        return max(cells) * CHARACTER + 2 * PADDING


class Edge(NamedTuple):
    start: str
    end: str
    label: str  # left or right, for the sides of a join


def svg(nodes: Sequence[Node], edges: Sequence[Edge]) -> str:
    """Draws nodes, which must come after those that lead to them, and edges, in the order of their ends."""
    layer_of, paths = _layered(nodes, edges)
    widths = defaultdict(int, {node.id: node.width for node in nodes})
    x = _spread(layer_of, paths, widths)
    tall = max(len(node.lines) for node in nodes) * LINE + 2 * PADDING
    y = {point: MARGIN + layer * (tall + GAP_DOWN) for point, layer in layer_of.items()}
    width, height = max(x[point] + widths[point] // 2 for point in x) + MARGIN, max(y.values()) + tall + MARGIN
    parts = [
        f'<svg xmlns="http://www.w3.org/2000/svg" width="{width}" height="{height}" viewBox="0 0 {width} {height}"'
        f' font-family="monospace" font-size="13" text-anchor="middle" fill="{INK}">'
        '\n<rect width="100%" height="100%" fill="#fafafa"/>'
    ]
    for edge, path in zip(edges, paths, strict=True):
        points = [(x[point], y[point]) for point in path]
        shift = widths[edge.end] // 4 * {"left": -1, "right": 1}.get(edge.label, 0)
        points[-1] = x[edge.end] + shift, y[edge.end]
        parts.append(_arrow(points, edge.label))
    parts += [_box(node, x[node.id], y[node.id], tall) for node in nodes]  # last, so that they cover the arrows' tails
    return "\n".join([*parts, "</svg>\n"])


def _arrow(points: Sequence[tuple[int, int]], label: str) -> str:
    """Draws a line through the tops of its points. It bends only in the gaps between layers."""
    line = "M{} {}".format(*points[0])
    for (before, _), (x, y) in pairwise(points):
        middle = y - GAP_DOWN // 2
        line += f"V{y - GAP_DOWN}C{before} {middle} {x} {middle - ARROW_HEAD} {x} {y - ARROW_HEAD}"
    return (
        f'<path d="{line}" fill="none" stroke="{INK}"/><path d="M{x} {y}l-4-8h8z"/>'
        f'<text x="{x + 22}" y="{y - 4}" font-size="10">{label}</text>'
    )


def _box(node: Node, x: int, y: int, height: int) -> str:
    top = y + (height - len(node.lines) * LINE) // 2 - 4
    texts = (f'<text x="{x}" y="{top + LINE * row}">{escape(line)}</text>' for row, line in enumerate(node.lines, 1))
    return (
        f'<g class="{node.kind}" data-node="{node.id}"><rect x="{x - node.width // 2}" y="{y}" width="{node.width}"'
        f' height="{height}" rx="6" fill="{node.colour}" stroke="{INK}"/>{"".join(texts)}</g>'
    )


def _layered(nodes: Sequence[Node], edges: Sequence[Edge]) -> tuple[dict[str, int], list[list[str]]]:
    """Returns the layer of every node and waypoint, and the points that each edge passes."""
    rise = {node.id: 0 for node in nodes}  # the longest way to an output
    for start, end, _ in reversed(edges):
        rise[start] = max(rise[start], rise[end] + 1)
    paths = []
    for number, (start, end, _) in enumerate(edges):
        waypoints = {f"{number} at {each}": each for each in range(rise[start] - 1, rise[end], -1)}
        rise |= waypoints
        paths.append([start, *waypoints, end])
    top = max(rise.values())
    return {point: top - each for point, each in rise.items()}, paths


def _spread(layer_of: dict[str, int], paths: Sequence[Sequence[str]], widths: dict[str, int]) -> dict[str, int]:
    """Returns the middle of every point, from left to right. It places the layers from the bottom up."""
    below = defaultdict(list)  # in the order of the edges, which puts a join's left side on the left
    for path in paths:
        for upper, lower in pairwise(path):
            below[upper].append(lower)
    x: dict[str, float] = {}
    for layer in range(max(layer_of.values()), -1, -1):
        points = [point for point in below | layer_of if layer_of[point] == layer]
        wishes = {point: fmean([x[each] for each in below[point]] or [0]) for point in points}
        edge = float("-inf")
        for point in sorted(points, key=wishes.__getitem__):
            x[point] = max(wishes[point], edge + widths[point] / 2)
            edge = x[point] + widths[point] / 2 + GAP_ACROSS
        drift = fmean(x[point] - wishes[point] for point in points)
        x |= {point: x[point] - drift for point in points}
    left = min(x[point] - widths[point] / 2 for point in x)
    return {point: round(place - left) + MARGIN for point, place in x.items()}
