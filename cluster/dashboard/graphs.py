"""Draws a job's graph, with a bar in each step that shows how far its stages are."""

from __future__ import annotations

import re
from collections import defaultdict
from collections.abc import Sequence
from xml.etree import ElementTree

from markupsafe import Markup

from cluster.graph.drawing.formats import COLOURS
from cluster.graph.drawing.svg import Edge, Node, svg
from cluster.model import StageStatus
from cluster.output.figures import counted

# The lines that `cluster.graph.drawing.formats.mermaid` writes.
NODE = re.compile(r'^ *(\w+)\["(.*)"\]:::(\w+)$', re.MULTILINE)
EDGE = re.compile(r"^ *(\w+) -->(?:\|(\w+)\|)? (\w+)$", re.MULTILINE)
STAGE = re.compile(r"^ *%% stage (.*): (.*)$", re.MULTILINE)

INSET, THICKNESS = 6, 4


def picture(drawing: str, stages: Sequence[StageStatus]) -> Markup:
    by_name, working = {stage.name: stage for stage in stages}, defaultdict(list)
    for name, steps in STAGE.findall(drawing):
        for step in steps.split():
            working[step].append(by_name[name])
    nodes = []
    for step, label, kind in NODE.findall(drawing):
        done, tasks = _totals(working[step])
        figures = [f"{done:,} of {counted(tasks, 'task')}"] if working[step] else []
        nodes.append(Node(step, [*map(_plain, label.split("<br>")), *figures], kind, COLOURS[kind]))
    edges = [Edge(start, end, side) for start, side, end in EDGE.findall(drawing)]
    # `svg` escapes the labels. Without its namespace, the tags are written out as HTML expects them.
    root = ElementTree.fromstring(re.sub(r' xmlns="[^"]*"', "", svg(nodes, edges), count=1))
    for group in root.iterfind("g"):
        if own := working[group.attrib["data-node"]]:
            _add_bar(group, own)
    return Markup(ElementTree.tostring(root, encoding="unicode"))


def _plain(line: str) -> str:
    text = re.sub(r"#(\d+);", lambda match: chr(int(match[1])), line)
    return re.sub("[\ufffe\uffff]", "\ufffd", text)  # XML has no way to write these two


def _totals(stages: Sequence[StageStatus]) -> tuple[int, int]:
    return sum(stage.done for stage in stages), sum(stage.tasks for stage in stages)


def _add_bar(group: ElementTree.Element, stages: Sequence[StageStatus]) -> None:
    done, tasks = _totals(stages)
    x, y, width, height = (float(group[0].attrib[name]) for name in ("x", "y", "width", "height"))
    for kind, share in (("track", 1), ("bar", done / tasks if tasks else 1)):
        box = {"x": x + INSET, "y": y + height - 2 * THICKNESS, "width": (width - 2 * INSET) * share}
        attributes = {"class": kind, "height": str(THICKNESS)} | {name: f"{value:.1f}" for name, value in box.items()}
        ElementTree.SubElement(group, "rect", attributes)
    group[-3].set("class", "tasks")
    if any(stage.running for stage in stages):
        group.set("data-running", "")
