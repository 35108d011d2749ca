"""Rewrites a user's graph as the steps that run: reducers get a combining step, and needless sorts are dropped."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass

from cluster.errors import UsageError
from cluster.graph.nodes import GraphNode, numbered
from cluster.graph.operators.aggregates import Aggregation, Count, Sum
from cluster.graph.operators.base import OTHERS, Gatherer, Input, Operator, Wanted, Window
from cluster.graph.operators.mappers import Identity, TokenCounts, Tokenizer
from cluster.graph.operators.nesting import Unnest
from cluster.graph.operators.reducers import Combine, Reducer
from cluster.graph.operators.sorting import Sort


@dataclass(eq=False)
class Step:
    id: int  # higher than those of its inputs
    number: int  # of the user's step that it does, or does a part of
    label: str  # for messages
    action: Operator
    inputs: list[int]
    window: int | None  # the step that cuts its records into sets
    endless: bool
    outputs: tuple[str, ...] = ()  # those that end with it
    wanted: Wanted = frozenset()  # its columns that later steps read
    used: Wanted = frozenset()  # those whose values they use, and not just their names
    streams: bool = False  # whether its records can reach an output before its input ends


Program = dict[int, Step]  # by id, in order


def lower(outputs: Mapping[str, GraphNode], budget: int) -> tuple[Program, dict[str, Step]]:
    """Returns the steps, and those of the inputs by name. A step may hold back `budget` bytes to combine records."""
    steps: list[Step] = []
    ends: dict[GraphNode, Step] = {}
    inputs: dict[str, Step] = {}
    numbers = numbered(outputs)

    def add(graph: GraphNode, action: Operator, *sources: Step) -> Step:
        is_combined = isinstance(action, Reducer) and action.combines
        if not is_combined and (dotted := tuple(name for name in action.needs if "." in name)):
            sources = tuple(add(graph, Unnest(dotted), each) for each in sources)
        id, label = len(steps), f"step {numbers[graph]} ({graph.title})"
        windows = {id} if isinstance(action, Window) else {each.window for each in sources if each.window}
        if len(windows) > 1:
            raise UsageError(f"{label} joins the sets of two different windows; branch after one .window(n)")
        if isinstance(action, Gatherer) and any(each.endless and not each.window for each in sources):
            raise UsageError(f"{label} would wait for an endless stream to end; put .window(n) before it")
        window, endless = min(windows, default=None), any(each.endless for each in sources)
        steps.append(Step(id, numbers[graph], label, action, [each.id for each in sources], window, endless))
        return steps[-1]

    def reduced(graph: GraphNode, reducer: Reducer, parent: GraphNode) -> Step:
        source = ends[parent]
        match parent.action, reducer:
            case Sort() as sort, _:  # each group is sorted by itself
                source = add(parent, _Require(sort.needs), ends[parent.parents[0]])
                reducer = reducer.grouped(reducer.keys, sort.order)
            case Tokenizer() as words, Aggregation(members=[Count(into=into)], finer=()) if (
                words.into not in reducer.keys
            ):
                source = add(parent, TokenCounts(words), ends[parent.parents[0]])
                reducer = Aggregation([Sum(words.into, into)]).grouped(reducer.keys, {})
        return add(graph, reducer, add(graph, Combine(reducer, budget), source) if reducer.combines else source)

    for graph in numbers:
        action = graph.action
        if isinstance(action, Input):
            step = inputs.setdefault(action.name, add(graph, action))
            step.label, step.endless = f"input {action.name!r}", action.endless
            if step.action != action:
                raise UsageError(f"the {step.label} differs in endless or whole_files between two places; make it one")
        elif isinstance(action, Reducer):
            step = reduced(graph, action, *graph.parents)
        else:
            step = add(graph, action, *(ends[parent] for parent in graph.parents))
        ends[graph] = step
    for name, graph in outputs.items():
        end = ends[graph]
        end.outputs += (name,)
        end.wanted = end.used = OTHERS
        end.streams = True
    return _needed(steps), inputs


def _needed(steps: list[Step]) -> Program:
    """Returns the steps that lead to an output, and tells each what the later ones need of it."""
    needed = {step for step in steps if step.outputs}
    for step in reversed(steps):
        for id in step.inputs if step in needed else ():
            needed.add(source := steps[id])
            source.wanted |= step.action.reads(step.wanted)
            source.used |= step.action.uses(step.used)
            if step.streams and (source.window or not isinstance(step.action, Gatherer)):
                source.streams = True
    return {step.id: step for step in steps if step in needed}


class _Require(Identity):
    """Stands in for a sort that a later step does instead, so that a missing column is still reported."""

    def __init__(self, columns: tuple[str, ...]) -> None:
        self.needs = columns
