"""A graph as plain data: each node has an action and the nodes that it reads."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass

from cluster.errors import UsageError
from cluster.graph.operators.base import Input, Operator

OUTPUT = "output"  # the name of a graph's only output


@dataclass(frozen=True, eq=False, repr=False)
class GraphNode:
    action: Operator
    title: str
    parents: tuple[GraphNode, ...] = ()


def numbered(outputs: Mapping[str, GraphNode]) -> dict[GraphNode, int]:
    """Numbers the nodes as messages and drawings do: each comes once, after those that it reads."""
    if not outputs or not all(isinstance(each, GraphNode) for each in outputs.values()):
        raise UsageError('several outputs are a dict of graphs, such as {"words": words, "authors": authors}')
    path = list(outputs.values())[::-1]
    numbers: dict[GraphNode, int] = {}
    while path:
        if parent := next((each for each in path[-1].parents if each not in numbers), None):
            path.append(parent)
        else:
            numbers.setdefault(path.pop(), len(numbers) + 1)
    return numbers


def input_names(outputs: Mapping[str, GraphNode]) -> list[str]:
    return list(dict.fromkeys(graph.action.name for graph in numbered(outputs) if isinstance(graph.action, Input)))
