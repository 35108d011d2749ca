"""Writes a graph as Mermaid, DOT or SVG. Step 3 is the node `n3`, and the first output is `out1`."""

from __future__ import annotations

import html
import json
import os
import textwrap
from collections.abc import Mapping, Sequence

from cluster.errors import UsageError
from cluster.graph.drawing.svg import COLOURS, INK, Node, edges, svg
from cluster.graph.nodes import GraphNode, numbered
from cluster.graph.operators.base import Input
from cluster.output import printable
from cluster.output.target import whole_file

ENDINGS = {".mmd": "mermaid", ".mermaid": "mermaid", ".dot": "dot", ".gv": "dot", ".svg": "svg", ".html": "html"}
LINE_LENGTH, MOST_LINES = 34, 4


def render(outputs: Mapping[str, GraphNode], target: str) -> str:
    """Returns the drawing in the format that `target` names, and writes it there if `target` is a file."""
    format = target if target in FORMATS else ENDINGS.get(os.path.splitext(target)[1].lower())
    if format is None:
        raise UsageError(
            f"can't draw {target!r}; give one of {', '.join(FORMATS)}, or a file ending in {', '.join(ENDINGS)}"
        )
    text = FORMATS[format](nodes_of(outputs, {}))
    if target not in FORMATS:
        with whole_file(target) as file:
            file.write(text.encode())
    return text


def nodes_of(outputs: Mapping[str, GraphNode], stages: Mapping[int, Sequence[str]]) -> list[Node]:
    """Returns the boxes of a drawing. `stages` names those that work on each step."""
    nodes: dict[GraphNode | Input | str, Node] = {}
    ids: dict[GraphNode, str] = {}
    for graph, number in numbered(outputs).items():
        lines, parents = _wrapped(f"{number}. {graph.title}"), [ids[parent] for parent in graph.parents]
        node = Node(f"n{number}", lines, graph.action.kind, parents, stages.get(number, ()))
        # An input is one node, however often it is named.
        ids[graph] = nodes.setdefault(graph.action if isinstance(graph.action, Input) else graph, node).id
    for number, (name, graph) in enumerate(outputs.items(), 1):
        nodes[name] = Node(f"out{number}", _wrapped(name), "output", [ids[graph]])
    return list(nodes.values())


def _wrapped(text: str) -> list[str]:
    return textwrap.wrap(printable(text), LINE_LENGTH, max_lines=MOST_LINES, placeholder=" …") or [" "]


def _mermaid(nodes: Sequence[Node]) -> str:
    text = "flowchart TD\n"
    for node in nodes:
        text += f'    {node.id}["{"<br>".join(map(_for_mermaid, node.lines))}"]:::{node.kind}\n'
    for start, end, label in edges(nodes):
        text += f"    {start} -->{label and f'|{label}|'} {end}\n"
    for kind in dict.fromkeys(node.kind for node in nodes):
        text += f"    classDef {kind} fill:{COLOURS[kind]},stroke:{INK},color:{INK}\n"
    return text


def _for_mermaid(line: str) -> str:
    """Escapes every character that could end a label, or be taken for Markdown or HTML."""
    return "".join(char if char.isalnum() or char in " ,.()" else f"#{ord(char)};" for char in line)


def _dot(nodes: Sequence[Node]) -> str:
    text = 'digraph {\n    node [shape=box, style="rounded,filled", fontname="sans-serif"];\n'
    for node in nodes:
        label = json.dumps("\n".join(node.lines), ensure_ascii=False).replace("&", "&amp;")  # DOT escapes as JSON does
        text += f'    {node.id} [label={label}, fillcolor="{COLOURS[node.kind]}"];\n'
    for start, end, label in edges(nodes):
        text += f"    {start} -> {end}{label and f' [label={label}]'};\n"
    return text + "}\n"


def _html(nodes: Sequence[Node]) -> str:
    title = ", ".join(node.lines[0] for node in nodes if node.kind == "output")
    return f'<!doctype html>\n<meta charset="utf-8">\n<title>{html.escape(title)}</title>\n{svg(nodes)}'


FORMATS = {"mermaid": _mermaid, "dot": _dot, "svg": svg, "html": _html}
