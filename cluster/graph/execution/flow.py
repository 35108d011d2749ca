"""Pushes batches through steps. A run in one thread is one flow over the whole graph; a task is one over its stage."""

from __future__ import annotations

import copy
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator
from functools import partial

from cluster.errors import JobFailed
from cluster.graph.columnar import batches
from cluster.graph.columnar.batches import Batch, Buffer
from cluster.graph.execution.schemas import Schemas, StepSchema, naming_step
from cluster.graph.operators.base import Mapper, Window
from cluster.graph.operators.joining import Join
from cluster.graph.planner.steps import Step
from cluster.messages import marked

# An endless stream is taken to have shown all its columns after this many records.
SCHEMA_RECORDS = 1000

StepBatches = Iterator[tuple[int, Batch]]  # batches, each with the step that gave it
_Coroutine = Iterator["tuple[int, Batch] | _Coroutine"]  # the same, and coroutines to run before it goes on


class Flow:
    """Runs copies of connected steps. Its methods return iterators that work as they are read.

    `known` has the schemas of the steps, finished elsewhere, whose records it will be fed. Every batch of those, and
    of the steps `fixed`, has all the columns, so a missing one can be named at once. A task gives a `tick` to be called
    during long work. Any other flow sees all the records of its steps, and so can tell that a column is missing.
    """

    def __init__(
        self, steps: Iterable[Step], known: Schemas, fixed: Iterable[int], tick: Callable[[], object] | None = None
    ) -> None:
        self.steps = [copy.deepcopy(step) for step in steps]
        self.schemas = {step.id: StepSchema(step.label) for step in self.steps} | known
        self._fixed, self._is_whole = {*known, *fixed}, not tick
        self._readers: dict[int, list[tuple[Step, int]]] = defaultdict(list)
        self._held: dict[tuple[Step, int], Buffer] = defaultdict(Buffer)  # by step and port
        self._filled: dict[Step, int] = defaultdict(int)  # the records in each window's current set
        self._awaited: dict[int | None, set[int]] = defaultdict(set)  # what each window's sets are joined with
        self._ended: set[int] = set()
        windowed = {step.id for step in self.steps if step.window}
        for step in self.steps:
            action = step.action
            if action.function:
                action.function.connect(tick or bool, partial(self.schemas[step.inputs[0]].ask, step.label))
            if step.inputs and action.fixed_schema and self._fixed.issuperset(step.inputs):
                self._fixed.add(step.id)
            for port, source in enumerate(step.inputs):
                self._readers[source].append((step, port))
                self.schemas[source].ask(step.label, *action.needs)
                if isinstance(action, Join) and step.window and source not in windowed:
                    self._awaited[step.window].add(source)
                    action.constant = port
        for seen in known.values():
            seen.check()

    def push(self, source: int, batch: Batch) -> StepBatches:
        """Takes a batch that `source` gave."""
        return _unnested(self._push(source, batch))

    def gather(self, step: Step, inputs: Iterable[Batch]) -> StepBatches:
        """Runs a gathering step on records that were brought together elsewhere."""
        return _unnested(self._apply(step, inputs))

    def end(self, source: int) -> StepBatches:
        """Notes that `source` gives no more, and finishes every step that waited only for that."""
        return _unnested(self._end(source))

    def _push(self, source: int, batch: Batch) -> _Coroutine:
        seen = self.schemas[source]
        batch = seen.observe(batch)
        if source in self._fixed:
            seen.check()
        yield source, batch
        for step, port in self._readers[source]:
            if isinstance(step.action, Mapper):
                yield self._apply(step, [batch])
            elif isinstance(step.action, Window) and self._ended >= self._awaited[step.id]:
                yield self._cut(step, step.action.size, batch)
            else:
                self._held[step, port].add(batch)
            if step.endless and seen.rows >= SCHEMA_RECORDS:
                seen.check()

    def _apply(self, step: Step, inputs: Iterable[Batch]) -> _Coroutine:
        return self._run(step, step.action.apply, *(batches.supplied(batch, step.action.needs) for batch in inputs))

    def _end(self, source: int) -> _Coroutine:
        self._mark_ended(source)
        while ready := next(filter(self._can_end, self.steps), None):
            if isinstance(ready.action, Window):
                yield self._cut(ready, ready.action.size)
                if self._filled[ready]:
                    yield self._end_set(ready)
            elif not ready.window:
                yield self._finish(ready)
            self._mark_ended(*ready.inputs, ready.id)

    def _can_end(self, step: Step) -> bool:
        is_open = bool(step.inputs) and step.id not in self._ended
        return is_open and self._ended >= self._awaited[step.id].union(step.inputs)

    def _mark_ended(self, *steps: int) -> None:
        self._ended.update(steps)
        for step in steps if self._is_whole else ():
            self.schemas[step].check()

    def _cut(self, window: Step, size: int, *more: Batch) -> _Coroutine:
        """Fills the window's sets with the records that have waited, and then with `more`."""
        for rest in [*self._held.pop((window, 0), Buffer()).batches, *more]:
            while len(rest) >= (room := size - self._filled[window]):
                yield self._push(window.id, rest.slice(0, room))
                yield self._end_set(window)
                rest = rest.slice(room)
            self._filled[window] += len(rest)
            yield self._push(window.id, rest)

    def _end_set(self, window: Step) -> _Coroutine:
        self._filled[window] = 0
        return (self._finish(step) for step in self.steps if step.window == window.id and step is not window)

    def _finish(self, step: Step) -> _Coroutine:
        if isinstance(step.action, Mapper):
            return self._run(step, step.action.finish)
        return self._apply(step, (self._collected(step, *each) for each in enumerate(step.inputs)))

    def _collected(self, step: Step, port: int, source: int) -> Batch:
        seen, held = self.schemas[source], self._held[step, port]
        with naming_step(seen.label):
            batch = held.drain(seen.schema)
        if source in self._awaited[step.window]:
            held.add(batch)  # the next set is joined with it too
        return batch

    def _run(self, step: Step, work: Callable[..., Iterator[Batch]], *inputs: Batch) -> _Coroutine:
        try:
            with naming_step(step.label):
                for batch in work(*inputs):
                    yield self._push(step.id, batch)  # run by `_unnested`, so later steps' errors don't come here
        except JobFailed as failure:
            # A None in place of a misspelt column is the likeliest cause.
            for id, seen in self.schemas.items():
                if id < step.id and (missing_column := seen.missing_column()):
                    raise JobFailed(f"{marked(failure)}\nSo far, at {missing_column}") from failure.__cause__
            raise


def _unnested(coroutine: _Coroutine) -> StepBatches:
    """Runs nested coroutines on a list, as a graph can be longer than Python's stack is deep."""
    stack = [coroutine]
    while stack:
        if (item := next(stack[-1], None)) is None:
            stack.pop()
        elif isinstance(item, tuple):
            yield item
        else:
            stack.append(item)
