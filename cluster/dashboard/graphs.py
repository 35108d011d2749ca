"""Draws a job's graph, with a bar in each step that shows how far its stages are."""

from __future__ import annotations

import json
from collections.abc import Sequence

from markupsafe import Markup

from cluster.graph.drawing.svg import Node, svg
from cluster.model import StageStatus
from cluster.output.figures import counted

BAR = 10  # characters


def picture(drawing: str, stages: Sequence[StageStatus]) -> Markup:
    nodes = [Node(*each) for each in json.loads(drawing)]
    for node in nodes:
        own = [stage for stage in stages if stage.name in node.stages]
        done, tasks = sum(stage.done for stage in own), sum(stage.tasks for stage in own)
        if tasks:
            node.lines.extend([("━" * (BAR * done // tasks)).ljust(BAR, "┈"), f"{done:,} of {counted(tasks, 'task')}"])
    return Markup(svg(nodes))  # which escapes the labels
