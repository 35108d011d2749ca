"""Writes a graph as Mermaid, DOT or SVG.

Step 3 is the node `n3`, and the first output is `out1`. The drawing in a job's plan ends with a comment for each stage,
such as `%% stage 4 reduce: n4 n5`: the stage named "4 reduce" works on the nodes n4 and n5. A node can be in several
stages, since a reducer combines before the shuffle and finishes after it.
"""

from __future__ import annotations

import html
import os
import textwrap
from collections.abc import Mapping, Sequence

from cluster.errors import UsageError
from cluster.graph.drawing.svg import INK, Edge, Node, svg
from cluster.graph.nodes import GraphNode, numbered
from cluster.graph.operators.base import Input
from cluster.output import printable
from cluster.output.target import whole_file

COLOURS = {
    "input": "#98fb98",  # green
    "output": "#ff8a80",  # red
    "mapper": "#ffffff",
    "reducer": "#90caf9",  # blue
    "sorter": "#ee82ee",  # violet
    "joiner": "#ffa500",  # orange
    "window": "#e0e0e0",
}
ENDINGS = {".mmd": "mermaid", ".mermaid": "mermaid", ".dot": "dot", ".gv": "dot", ".svg": "svg", ".html": "html"}
FORMATS = tuple(dict.fromkeys(ENDINGS.values()))
LINE_LENGTH, MOST_LINES = 34, 4


def render(outputs: Mapping[str, GraphNode], target: str) -> str:
    """Returns the drawing in the format that `target` names, and writes it there if `target` is a file."""
    format = target if target in FORMATS else ENDINGS.get(os.path.splitext(target)[1].lower())
    if format is None:
        raise UsageError(
            f"can't draw {target}: give one of {', '.join(FORMATS)}, or a file ending in {', '.join(ENDINGS)}"
        )
    text = mermaid(outputs) if format == "mermaid" else _dot(outputs) if format == "dot" else svg(*_parts(outputs))
    if format == "html":
        text = f'<!doctype html>\n<meta charset="utf-8">\n<title>{html.escape(", ".join(outputs))}</title>\n{text}'
    if target not in FORMATS:
        with whole_file(target) as file:
            file.write(text.encode())
    return text


def mermaid(outputs: Mapping[str, GraphNode], stages: Mapping[str, Sequence[int]] | None = None) -> str:
    nodes, edges = _parts(outputs)
    lines = ["flowchart TD"]
    lines += [f'    {node.id}["{"<br>".join(map(_for_mermaid, node.lines))}"]:::{node.kind}' for node in nodes]
    lines += [f"    {start} -->{f'|{label}|' if label else ''} {end}" for start, end, label in edges]
    for kind in dict.fromkeys(node.kind for node in nodes):
        lines.append(f"    classDef {kind} fill:{COLOURS[kind]},stroke:{INK},color:{INK}")
    for name, steps in (stages or {}).items():
        lines.append(f"    %% stage {name}: {' '.join(f'n{each}' for each in steps)}")
    return "\n".join(lines) + "\n"


def _dot(outputs: Mapping[str, GraphNode]) -> str:
    nodes, edges = _parts(outputs)
    lines = ["digraph {", '    node [shape=box, style="rounded,filled", fontname="sans-serif"];']
    for node in nodes:
        label = "\\n".join(line.replace("\\", "\\\\").replace('"', '\\"').replace("&", "&amp;") for line in node.lines)
        lines.append(f'    {node.id} [label="{label}", fillcolor="{node.colour}"];')
    lines += [f"    {start} -> {end}{f' [label={label}]' if label else ''};" for start, end, label in edges]
    return "\n".join([*lines, "}\n"])


def _parts(outputs: Mapping[str, GraphNode]) -> tuple[list[Node], list[Edge]]:
    numbers = numbered(outputs)
    nodes, edges = [], []
    ids: dict[GraphNode | Input, str] = {}
    for graph, number in numbers.items():
        if isinstance(graph.action, Input):  # one node, however often it is named
            ids[graph] = ids.setdefault(graph.action, f"n{number}")
        if ids.setdefault(graph, f"n{number}") == f"n{number}":
            nodes.append(_node(f"n{number}", f"{number}. {graph.title}", graph.action.kind))
        sides = ("left", "right") if len(graph.parents) == 2 else ("",)
        edges += [Edge(ids[parent], ids[graph], side) for parent, side in zip(graph.parents, sides, strict=False)]
    for number, (name, graph) in enumerate(outputs.items(), 1):
        nodes.append(_node(f"out{number}", name, "output"))
        edges.append(Edge(ids[graph], f"out{number}", ""))
    return nodes, edges


def _node(id: str, text: str, kind: str) -> Node:
    lines = textwrap.wrap(printable(text), LINE_LENGTH, max_lines=MOST_LINES, placeholder=" …")
    return Node(id, lines or [" "], kind, COLOURS[kind])


def _for_mermaid(line: str) -> str:
    """Escapes every character that could end a label, or be taken for Markdown or HTML."""
    return "".join(char if char.isalnum() or char in " ,.()" else f"#{ord(char)};" for char in line)
