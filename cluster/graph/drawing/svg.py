"""Lays out a graph with no cycles, top to bottom, as an SVG that needs nothing else.

Nodes go in layers. An edge that skips a layer gets a waypoint there, which takes up room like a node, so no edge runs
through a box. Sweeps down and up then move each node towards its neighbours.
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
CHARACTER, LINE, PADDING = 7.9, 17, 10  # for a monospace font of 13 pixels
GAP_ACROSS, GAP_DOWN, MARGIN = 26, 42, 16
SWEEPS = 9


class Node(NamedTuple):
    id: str
    lines: Sequence[str]
    kind: str
    colour: str

    @property
    def width(self) -> float:
        cells = (sum(1 + (unicodedata.east_asian_width(char) in "WF") for char in line) for line in self.lines)
        return max(cells) * CHARACTER + 2 * PADDING

    @property
    def height(self) -> float:
        return len(self.lines) * LINE + 2 * PADDING


class Edge(NamedTuple):
    start: str
    end: str
    label: str


def svg(nodes: Sequence[Node], edges: Sequence[Edge]) -> str:
    """Draws nodes, which must come after those that lead to them, and edges, in the order of their ends."""
    by_id = {node.id: node for node in nodes}
    depth, paths = _layered(nodes, edges)
    widths = defaultdict(float, {node.id: node.width for node in nodes})
    x = _spread(depth, paths, widths)
    heights = [0.0] * (max(depth.values()) + 1)
    for node in nodes:
        heights[depth[node.id]] = max(heights[depth[node.id]], node.height)
    tops = [MARGIN + sum(heights[:layer]) + layer * GAP_DOWN for layer in range(len(heights))]

    def line(edge: Edge, path: Sequence[str]) -> str:
        across = [x[point] for point in path]
        if edge.label:  # the two sides of a join arrive apart, each on the side that it comes from
            other = next(each for each in paths if each[-1] == edge.end and each is not path)
            first = (x[path[-2]], edge.label) < (x[other[-2]], "right" if edge.label == "left" else "left")
            across[-1] += widths[edge.end] / 4 * (-1 if first else 1)
        drawn = f"M{across[0]:.1f} {tops[depth[edge.start]] + by_id[edge.start].height:.1f}"
        for layer, (left, right) in enumerate(pairwise(across), depth[edge.start] + 1):
            middle, top = tops[layer] - GAP_DOWN / 2, tops[layer] - 8
            drawn += f"V{tops[layer] - GAP_DOWN:.1f}"
            drawn += f"C{left:.1f} {middle:.1f} {right:.1f} {middle - 8:.1f} {right:.1f} {top:.1f}"
        text = f'<text x="{across[-1] + 7:.1f}" y="{top + 4:.1f}" font-size="10">{edge.label}</text>'
        head = f'<path d="M{across[-1] - 4:.1f} {top:.1f}h8l-4 8z"/>'
        return f'<path d="{drawn}" fill="none" stroke="{INK}"/>{head}{text if edge.label else ""}'

    width = max(x[point] + widths[point] / 2 for point in x) + MARGIN
    height = tops[-1] + heights[-1] + MARGIN
    parts = [
        f'<svg xmlns="http://www.w3.org/2000/svg" width="{width:.0f}" height="{height:.0f}"'
        f' viewBox="0 0 {width:.0f} {height:.0f}" font-family="monospace" font-size="13" fill="{INK}">',
        '<rect width="100%" height="100%" fill="#fafafa"/>',
        *map(line, edges, paths),
        *(_box(node, x[node.id], tops[depth[node.id]]) for node in nodes),
        "</svg>\n",
    ]
    return "\n".join(parts)


def _box(node: Node, middle: float, top: float) -> str:
    texts = "".join(
        f'<text x="{middle:.1f}" y="{top + PADDING + LINE * row - 4:.1f}" text-anchor="middle">{escape(line)}</text>'
        for row, line in enumerate(node.lines, 1)
    )
    return (
        f'<g class="{node.kind}" data-node="{node.id}"><rect x="{middle - node.width / 2:.1f}" y="{top:.1f}"'
        f' width="{node.width:.1f}" height="{node.height}" rx="6" fill="{node.colour}" stroke="{INK}"/>{texts}</g>'
    )


def _layered(nodes: Sequence[Node], edges: Sequence[Edge]) -> tuple[dict[str, int], list[list[str]]]:
    """Returns the layer of every node and waypoint, and the points that each edge passes."""
    depth = {node.id: 0 for node in nodes}
    for start, end, _ in edges:
        depth[end] = max(depth[end], depth[start] + 1)
    for node in reversed(nodes):  # down to just above its first reader, which keeps edges short
        depth[node.id] = min((depth[end] - 1 for start, end, _ in edges if start == node.id), default=depth[node.id])
    paths = []
    for number, (start, end, _) in enumerate(edges):
        waypoints = {f"{number} at {layer}": layer for layer in range(depth[start] + 1, depth[end])}
        depth |= waypoints
        paths.append([start, *waypoints, end])
    return depth, paths


def _spread(depth: dict[str, int], paths: Sequence[Sequence[str]], widths: dict[str, float]) -> dict[str, float]:
    """Returns the middle of every point, from left to right."""
    layers = [[point for point in depth if depth[point] == layer] for layer in range(max(depth.values()) + 1)]
    above, below = defaultdict(list), defaultdict(list)
    for path in paths:
        for upper, lower in pairwise(path):
            above[lower].append(upper)
            below[upper].append(lower)
    x = dict.fromkeys(depth, 0.0)
    for sweep in range(SWEEPS):
        neighbours = below if sweep % 2 else above
        for layer in reversed(layers) if sweep % 2 else layers:
            wishes = {point: fmean(x[each] for each in neighbours[point] or [point]) for point in layer}
            layer.sort(key=wishes.__getitem__)
            edge = float("-inf")
            for point in layer:
                x[point] = max(wishes[point], edge + widths[point] / 2)
                edge = x[point] + widths[point] / 2 + GAP_ACROSS
            drift = fmean(x[point] - wishes[point] for point in layer)
            x.update({point: x[point] - drift for point in layer})
    left = min(x[point] - widths[point] / 2 for point in x)
    return {point: place - left + MARGIN for point, place in x.items()}
