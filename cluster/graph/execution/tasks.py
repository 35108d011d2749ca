"""Runs one task of a graph's stage."""

from __future__ import annotations

import pickle
from collections.abc import Iterable, Iterator
from functools import partial
from typing import Any

from cluster.graph.columnar import batches, packing
from cluster.graph.columnar.batches import Batch
from cluster.graph.columnar.buckets import split
from cluster.graph.execution import exchange
from cluster.graph.execution.exchange import Channel, Writer
from cluster.graph.execution.flow import Flow, StepBatches
from cluster.graph.execution.schemas import naming_step
from cluster.graph.operators.mappers import Tokenizer
from cluster.graph.operators.reducers import whole_groups
from cluster.graph.planner import shipping
from cluster.graph.planner.routing import Route, choose_route
from cluster.graph.planner.staging import StageSpec
from cluster.graph.sources.data import records_tally
from cluster.graph.sources.files import read_pieces
from cluster.model import TaskContext


def run_task(context: TaskContext) -> None:
    task = _Task(context, spec := shipping.unpack(context.settings))
    with naming_step(task.head.label):
        getattr(task, spec.name.split()[-1])()


class _Task:
    """A task, with a method for each kind of stage: input, reduce, route, sort, join and windows."""

    def __init__(self, context: TaskContext, spec: StageSpec) -> None:
        self.context, self.spec, self.tick = context, spec, partial(context.progress, 0)
        if any(isinstance(step.action, Tokenizer) and step.action.tokenizer for step in spec.steps):
            context.uses("tokenizer")
        reports = exchange.read_reports(context, spec.incoming)
        schemas = exchange.schemas_of(reports)
        known = {channel.step: schemas[channel.step] for channel in spec.incoming}
        self.weights = [sum(sizes.get((each.stage, each.slot), 0) for _, sizes in reports) for each in spec.incoming]
        given = [] if spec.files or known else [spec.steps[0].id]  # records from Python, which were one table
        self.flow = Flow(spec.steps, known, given, tick=self.tick)
        self.head = self.flow.steps[0]
        self.action: Any = self.head.action
        self.writers = [Writer(context, each, spec, self.flow.schemas[each.step].label) for each in spec.outgoing]

    def input(self) -> None:
        context, files, head = self.context, self.spec.files, self.head
        for batch in read_pieces(context, files, head.wanted) if files else map(packing.decode, context.argument):
            context.tally(records_tally(self.action.name), len(batch))
            self._write(self.flow.push(head.id, batch))
        self._finish()

    def reduce(self) -> None:
        spec, (channel,) = self.spec, self.spec.incoming
        self._gather(self._load(channel))  # makes the columns known, even if no record comes
        records, weight = self._read(channel, [self.context.index]), self.weights[0] // spec.tasks
        for batch in whole_groups(records, weight, self.action, spec.budget, spec.tasks):
            self._gather(batch)
        self._finish()

    def route(self) -> None:
        spec, action, buckets = self.spec, self.action, self._route().buckets
        for channel, routed in zip(spec.incoming, spec.routed, strict=True) if buckets else ():
            boundaries = channel.sort and action.boundaries(self._load(channel, [spec.tasks]), buckets)
            for batch in self._chunks(channel):
                parts = action.ranges(batch, boundaries) if channel.sort else split(batch, action.keys, buckets)
                exchange.scatter(self.context, routed, parts)

    def join(self) -> None:
        spec, index, (buckets, side, stride) = self.spec, self.context.index, self._route()
        self._gather(*map(self._load, spec.incoming))  # makes the columns known, even if no record comes
        if side is None:
            for bucket in range(index * buckets // spec.tasks, (index + 1) * buckets // spec.tasks):
                self._gather(*(self._load(channel, [bucket]) for channel in spec.routed))
        elif index % stride == 0:
            self.action.constant = side
            small = self._load(spec.incoming[side], range(spec.tasks))
            large = self._read(spec.incoming[1 - side], range(index, index + stride))
            for batch in batches.chunks(large, batches.BATCH_BYTES // 4):
                self._gather(*((batch, small) if side else (small, batch)))
        self._finish()

    sort = join  # which is never broadcast

    def windows(self) -> None:
        # A window's channel comes before those that its sets are joined with, and its records would have to wait.
        for channel in reversed(self.spec.incoming):
            self._write(self.flow.push(channel.step, self._load(channel)))
            for batch in self._chunks(channel):
                self._write(self.flow.push(channel.step, batch))
            self._write(self.flow.end(channel.step))
        self._finish()

    def _route(self) -> Route:
        spec, rows = self.spec, [self.flow.schemas[each].rows for each in self.head.inputs]
        return choose_route(self.action, self.weights, rows, spec.tasks, spec.workers, spec.budget)

    def _read(self, channel: Channel, buckets: Iterable[int]) -> Iterator[Batch]:
        """Reads buckets, with the columns and types of the whole stream."""
        seen = self.flow.schemas[channel.step]
        with naming_step(seen.label):
            for batch in channel.read(self.context, buckets):
                self.tick()
                yield batches.concat([batch], seen.schema)

    def _load(self, channel: Channel, buckets: Iterable[int] = ()) -> Batch:
        return batches.concat(list(self._read(channel, buckets)), self.flow.schemas[channel.step].schema)

    def _chunks(self, channel: Channel) -> Iterator[Batch]:
        """Reads this task's own bucket, a budget at a time."""
        return batches.chunks(self._read(channel, [self.context.index]), self.spec.budget)

    def _gather(self, *inputs: Batch) -> None:
        self._write(self.flow.gather(self.head, inputs))

    def _write(self, given: StepBatches) -> None:
        for step, batch in given:
            for writer in self.writers:
                if writer.channel.step == step:
                    writer.add(batch)
        self.tick()

    def _finish(self) -> None:
        self._write(self.flow.end(self.head.id))
        for writer in self.writers:
            writer.flush()
        sizes = {(self.spec.name, writer.channel.slot): writer.size for writer in self.writers}
        self.context.emit(exchange.REPORTS, pickle.dumps((self.flow.schemas, sizes)))
