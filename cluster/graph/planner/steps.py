"""Rewrites a user's graph as the steps that run: reducers get a combining step, and needless sorts are dropped."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any

from cluster.errors import UsageError
from cluster.graph.nodes import GraphNode, numbered
from cluster.graph.operators.aggregates import Aggregation, Count, Sum
from cluster.graph.operators.base import OTHERS, Gatherer, Input, Operator, Wanted, Window
from cluster.graph.operators.mappers import Identity, TokenCounts, Tokenizer
from cluster.graph.operators.nesting import Unnest
from cluster.graph.operators.reducers import Combine, Reducer
from cluster.graph.operators.sorting import Sort


@dataclass(frozen=True, eq=False)
class Step:
    id: int  # higher than those of its inputs
    number: int  # of the user's step that it does, or does a part of
    title: str
    action: Operator
    inputs: tuple[int, ...]
    window: int | None  # the step that cuts its records into sets
    endless: bool

    @property
    def label(self) -> str:
        return f"input {self.action.name!r}" if isinstance(self.action, Input) else f"step {self.number} ({self.title})"


@dataclass(frozen=True)
class Program:
    """The steps of a run by id, and the id of the last step of each output."""

    steps: dict[int, Step]
    outputs: dict[str, int]

    def inputs(self) -> dict[str, Step]:
        return {step.action.name: step for step in self.steps.values() if isinstance(step.action, Input)}

    def functions(self) -> list[Callable[..., Any]]:
        return [step.action.function.call for step in self.steps.values() if step.action.function]

    def wanted(self, *, values: bool = False) -> dict[int, Wanted]:
        """Returns the columns of each step that a later one reads; with `values`, only if it uses their values."""
        wanted = dict.fromkeys(self.outputs.values(), OTHERS)
        for step in reversed(self.steps.values()):
            reads = (step.action.uses if values else step.action.reads)(wanted[step.id])
            for source in step.inputs:
                wanted[source] = reads.union(wanted.get(source, ()))
        return wanted


def lower(outputs: Mapping[str, GraphNode], budget: int) -> Program:
    """Turns graphs into a program. `budget` is how many bytes of records a step may hold back to combine them."""
    lowering = _Lowering(numbered(outputs), budget)
    ends = {name: lowering.ends[graph] for name, graph in outputs.items()}
    used = set(ends.values())
    for step in reversed(lowering.steps):
        if step.id in used:
            used.update(step.inputs)
    return Program({step.id: step for step in lowering.steps if step.id in used}, ends)


class _Require(Identity):
    """Stands in for a sort that a later step does instead, so that a missing column is still reported."""

    def __init__(self, columns: tuple[str, ...]) -> None:
        self.needs = columns


class _Lowering:
    """Makes the steps of every node, even of one that its readers bypass; `lower` drops those that nothing uses."""

    def __init__(self, numbers: dict[GraphNode, int], budget: int) -> None:
        self.steps: list[Step] = []
        self.ends: dict[GraphNode, int] = {}
        self._numbers, self._budget = numbers, budget
        self._inputs: dict[str, int] = {}
        for graph in numbers:
            self.ends[graph] = self._lower(graph)

    def _lower(self, graph: GraphNode) -> int:
        action = graph.action
        if isinstance(action, Input):
            if action.name not in self._inputs:
                self._inputs[action.name] = self._add(graph, action)
            if (first := self.steps[self._inputs[action.name]]).action != action:
                kind = "is endless" if first.endless != action.endless else "has whole_files"
                raise UsageError(f"the input {action.name!r} {kind} in one place and not in another; make it one")
            return self._inputs[action.name]
        if isinstance(action, Reducer):
            return self._reduce(graph, action)
        return self._add(graph, action, *(self.ends[parent] for parent in graph.parents))

    def _reduce(self, graph: GraphNode, reducer: Reducer) -> int:
        (parent,) = graph.parents
        before, source = parent.action, self.ends[parent]
        if isinstance(before, Sort):  # each group is sorted by itself
            source = self._add(parent, _Require(before.needs), self.ends[parent.parents[0]])
            reducer = reducer.grouped(reducer.keys, before.order)
        elif isinstance(before, Tokenizer) and before.into not in reducer.keys and (into := _counted_into(reducer)):
            source = self._add(parent, TokenCounts(before), self.ends[parent.parents[0]])
            reducer = Aggregation([Sum(before.into, into)]).grouped(reducer.keys)
        if reducer.combines:
            source = self._add(graph, Combine(reducer, self._budget), source)
        return self._add(graph, reducer, source)

    def _add(self, graph: GraphNode, action: Operator, *inputs: int) -> int:
        is_combined = isinstance(action, Reducer) and action.combines
        if not is_combined and (dotted := tuple(name for name in action.needs if "." in name)):
            inputs = tuple(self._add(graph, Unnest(dotted), each) for each in inputs)
        sources, id = [self.steps[each] for each in inputs], len(self.steps)
        windows = {id} if isinstance(action, Window) else {each.window for each in sources if each.window is not None}
        endless = action.endless if isinstance(action, Input) else any(each.endless for each in sources)
        step = Step(id, self._numbers[graph], graph.title, action, inputs, min(windows, default=None), endless)
        if len(windows) > 1:
            raise UsageError(f"{step.label} joins the sets of two different windows; branch after one .window(n)")
        if isinstance(action, Gatherer) and any(each.endless and each.window is None for each in sources):
            raise UsageError(f"{step.label} would wait for an endless stream to end; put .window(n) before it")
        self.steps.append(step)
        return id


def _counted_into(reducer: Reducer) -> str | None:
    """Returns the column that a lone Count fills, or None for any other reducer."""
    match reducer:
        case Aggregation(members=[Count(into=into)], finer=()):
            return into
    return None
