"""Pushes batches through steps. A run in one thread is one flow over the whole graph; a task is one over its stage."""

from __future__ import annotations

import copy
from collections import defaultdict
from collections.abc import Callable, Collection, Iterable, Iterator, Sequence
from functools import partial
from typing import Any

from cluster.errors import JobFailed
from cluster.graph.columnar import batches
from cluster.graph.columnar.batches import Batch, Buffer
from cluster.graph.execution.schemas import Schemas, StepSchema, naming_step
from cluster.graph.operators.base import Gatherer, Input, Mapper, Window
from cluster.graph.operators.joining import Join
from cluster.graph.planner.steps import Step
from cluster.messages import marked

# An endless stream is taken to have shown all its columns after this many records.
SCHEMA_RECORDS = 1000

StepBatches = Iterator[tuple[int, Batch]]  # batches, each with the step that gave it
_Coroutine = Iterator["tuple[int, Batch] | _Coroutine"]  # the same, and coroutines to run before it goes on
_Transform = Callable[..., Iterator[Batch]]


class Flow:
    """Runs connected steps. Its methods return iterators that work as they are read, and yield the batches of `taps`.

    `known` has the schemas of the steps, finished elsewhere, whose records it will be fed. A `whole` flow sees all the
    records of its steps, and so can tell by itself that a column is missing. `tick` is called during long work.
    """

    def __init__(
        self,
        steps: Sequence[Step],
        taps: Collection[int],
        known: Schemas,
        *,
        whole: bool,
        tick: Callable[[], object] = bool,
    ) -> None:
        self.schemas = {step.id: StepSchema(step.label) for step in steps} | known
        self._steps, self._taps, self._whole = steps, taps, whole
        self._operators: dict[int, Any] = {step.id: copy.deepcopy(step.action) for step in steps}
        self._readers: dict[int, list[tuple[Step, int]]] = defaultdict(list)
        self._held: dict[tuple[int, int], Buffer] = defaultdict(Buffer)  # by step and port
        self._filled: dict[int, int] = defaultdict(int)  # the records in each window's current set
        self._awaited: dict[int, set[int]] = defaultdict(set)  # what each window's sets are joined with
        self._ended: set[int] = set()
        self._fixed_schema: set[int] = set()  # the steps whose first batch has all their columns
        windows = {step.id: step.window for step in steps}
        for step in steps:
            if function := self._operators[step.id].function:
                function.connect(tick, partial(self.schemas[step.inputs[0]].ask, step.label))
            for port, source in enumerate(step.inputs):
                self._readers[source].append((step, port))
                self.schemas[source].ask(step.label, *step.action.needs)
                if isinstance(step.action, Join) and step.window is not None and windows.get(source) is None:
                    self._awaited[step.window].add(source)
                    self.declare_constant(step, port)
        for source in known:
            known[source].check()
            self.declare_fixed_schema(source)

    def declare_fixed_schema(self, source: int) -> None:
        """Notes that every batch of `source` has all its columns, so that a missing one can be named at once."""
        self._fixed_schema.add(source)
        for step in self._steps:
            if step.inputs and step.action.fixed_schema and self._fixed_schema.issuperset(step.inputs):
                self._fixed_schema.add(step.id)

    def declare_constant(self, step: Step, port: int) -> None:
        """Notes that a join gets the same batch at this port every time, so that it indexes it once."""
        self._operators[step.id].constant = port

    def push(self, source: int, batch: Batch) -> StepBatches:
        """Takes a batch that `source` gave."""
        return _unnested(self._push(source, batch))

    def gather(self, step: Step, *inputs: Batch) -> StepBatches:
        """Runs a gathering step on records that were brought together elsewhere."""
        return _unnested(self._apply(step, inputs))

    def end(self, source: int) -> StepBatches:
        """Notes that `source` gives no more, and finishes every step that waited only for that."""
        return _unnested(self._end(source))

    def _push(self, source: int, batch: Batch) -> _Coroutine:
        seen = self.schemas[source]
        batch = seen.observe(batch)
        if source in self._fixed_schema:
            seen.check()
        if source in self._taps:
            yield source, batch
        for step, port in self._readers[source]:
            operator = self._operators[step.id]
            if isinstance(operator, Mapper):
                yield from self._apply(step, [batch])
            elif isinstance(operator, Window) and self._ended >= self._awaited[step.id]:
                yield from self._cut(step, operator, batch)
            else:
                self._held[step.id, port].add(batch)
            if step.endless and seen.rows >= SCHEMA_RECORDS:
                seen.check()

    def _apply(self, step: Step, inputs: Iterable[Batch]) -> _Coroutine:
        operator = self._operators[step.id]
        return self._run(step, operator.apply, *(batches.supplied(batch, operator.needs) for batch in inputs))

    def _end(self, source: int) -> _Coroutine:
        self._mark_ended(source)
        while ready := next((step for step in self._steps if self._can_end(step)), None):
            if isinstance(operator := self._operators[ready.id], Window):
                yield from self._cut(ready, operator)
                if self._filled[ready.id]:
                    yield from self._end_set(ready)
            elif ready.window is None:
                yield from self._finish(ready)
            self._mark_ended(*ready.inputs, ready.id)

    def _can_end(self, step: Step) -> bool:
        is_open = step.id not in self._ended and not isinstance(step.action, Input)
        return is_open and self._ended >= self._awaited[step.id].union(step.inputs)

    def _mark_ended(self, *steps: int) -> None:
        self._ended.update(steps)
        for step in steps if self._whole else ():
            self.schemas[step].check()

    def _cut(self, step: Step, window: Window, *more: Batch) -> _Coroutine:
        """Fills the window's sets with the records that have waited, and then with `more`."""
        for rest in [*self._held.pop((step.id, 0), Buffer()).batches, *more]:
            while len(rest) >= (room := window.size - self._filled[step.id]):
                yield self._push(step.id, rest.slice(0, room))
                yield from self._end_set(step)
                rest = rest.slice(room)
            self._filled[step.id] += len(rest)
            yield self._push(step.id, rest)

    def _end_set(self, window: Step) -> _Coroutine:
        self._filled[window.id] = 0
        for step in self._steps:
            if step.window == window.id:
                yield from self._finish(step)

    def _finish(self, step: Step) -> _Coroutine:
        operator = self._operators[step.id]
        if isinstance(operator, Mapper):
            yield from self._run(step, operator.finish)
        elif isinstance(operator, Gatherer):
            yield from self._apply(step, [self._collected(step, port) for port in range(len(step.inputs))])

    def _collected(self, step: Step, port: int) -> Batch:
        source, held = step.inputs[port], self._held[step.id, port]
        with naming_step(self.schemas[source].label):
            batch = held.drain(self.schemas[source].schema)
        if step.window is not None and source in self._awaited[step.window]:
            held.add(batch)  # the next set is joined with it too
        return batch

    def _run(self, step: Step, work: _Transform, *inputs: Batch) -> _Coroutine:
        try:
            with naming_step(step.label):
                for batch in work(*inputs):
                    yield self._push(step.id, batch)  # run by `_unnested`, so later steps' errors don't come here
        except JobFailed as failure:
            # A None in place of a misspelt column is the likeliest cause.
            missing_columns = filter(None, (seen.missing_column() for id, seen in self.schemas.items() if id < step.id))
            if missing_column := next(missing_columns, None):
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
