"""Draws a job's graph, with a bar in each step that shows how far its stages are."""

from __future__ import annotations

import re
from collections import defaultdict
from collections.abc import Sequence

from markupsafe import Markup

from cluster.graph.drawing.formats import COLOURS
from cluster.graph.drawing.svg import Edge, Node, svg
from cluster.model import StageStatus
from cluster.output.figures import counted

# The lines that `cluster.graph.drawing.formats.mermaid` writes.
NODE = re.compile(r'^ *(\w+)\["(.*)"\]:::(\w+)$', re.MULTILINE)
EDGE = re.compile(r"^ *(\w+) -->(?:\|(\w+)\|)? (\w+)$", re.MULTILINE)
STAGE = re.compile(r"^ *%% stage (.*): (.*)$", re.MULTILINE)

BAR = 10  # characters


def picture(drawing: str, stages: Sequence[StageStatus]) -> Markup:
    by_name, working = {stage.name: stage for stage in stages}, defaultdict(list)
    for name, steps in STAGE.findall(drawing):
        for step in steps.split():
            working[step].append(by_name[name])
    nodes = [
        Node(step, [*map(_plain, label.split("<br>")), *_progress(working[step])], kind, COLOURS[kind])
        for step, label, kind in NODE.findall(drawing)
    ]
    edges = [Edge(start, end, side) for start, side, end in EDGE.findall(drawing)]
    return Markup(svg(nodes, edges))  # which escapes the labels


def _plain(line: str) -> str:
    return re.sub(r"#(\d+);", lambda match: chr(int(match[1])), line)


def _progress(stages: Sequence[StageStatus]) -> list[str]:
    done, tasks = sum(stage.done for stage in stages), sum(stage.tasks for stage in stages)
    return [("━" * (BAR * done // tasks)).ljust(BAR, "┈"), f"{done:,} of {counted(tasks, 'task')}"] if tasks else []
