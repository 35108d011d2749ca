"""The task functions of a graph's stages."""

from __future__ import annotations

import pickle
from collections.abc import Iterable, Iterator
from functools import partial

from cluster.graph.columnar import batches, packing
from cluster.graph.columnar.batches import Batch
from cluster.graph.columnar.buckets import buckets_of
from cluster.graph.execution import exchange
from cluster.graph.execution.exchange import Channel, TaskReport, Writer
from cluster.graph.execution.flow import Flow, StepBatches
from cluster.graph.execution.schemas import naming_step
from cluster.graph.operators.base import Input
from cluster.graph.operators.joining import Join
from cluster.graph.operators.mappers import Tokenizer
from cluster.graph.operators.reducers import Reducer, whole_groups
from cluster.graph.operators.sorting import PLACE, Sort
from cluster.graph.planner import shipping
from cluster.graph.planner.routing import Route, Size, choose_route
from cluster.graph.planner.staging import StageSpec
from cluster.graph.sources.data import records_tally
from cluster.graph.sources.files import read_pieces
from cluster.model import TaskContext


def input_task(context: TaskContext) -> None:
    task = _Task(context)
    if task.spec.files is None:
        task.flow.declare_fixed_schema(task.head.id)
        records: Iterable[Batch] = map(packing.decode, context.argument)
    else:
        records = read_pieces(context, task.spec.files, task.spec.columns)
    assert isinstance(task.head.action, Input)
    tally = records_tally(task.head.action.name)
    with naming_step(task.head.label):
        for batch in records:
            context.tally(tally, len(batch))
            task.write(task.flow.push(task.head.id, batch))
    task.finish(task.head.id)


def reduce_task(context: TaskContext) -> None:
    task = _Task(context)
    spec, (channel,), action = task.spec, task.spec.incoming, task.head.action
    assert isinstance(action, Reducer)
    task.gather(task.load(channel, []))  # makes the columns known, even if no record comes
    records, weight = task.read(channel, [context.index]), task.weights[0] // spec.tasks
    with naming_step(task.head.label):
        for batch in whole_groups(records, weight, action, spec.budget, spec.tasks):
            task.gather(batch)
    task.finish(task.head.id)


def route_task(context: TaskContext) -> None:
    task = _Task(context)
    spec, action, buckets = task.spec, task.head.action, task.route().buckets
    if not buckets:
        return
    assert isinstance(action, Sort | Join)
    with naming_step(task.head.label):
        if isinstance(action, Sort):
            boundaries = action.boundaries(task.load(spec.incoming[0], [spec.tasks]), buckets)
        for channel, routed in zip(spec.incoming, spec.routed, strict=True):
            for batch in task.chunks(channel):
                if isinstance(action, Sort):
                    places = action.ranges_of(batch, boundaries)
                else:
                    places = buckets_of(batch, action.keys, buckets)
                exchange.scatter(context, routed, batches.without(batch, [PLACE]), places)


def routed_task(context: TaskContext) -> None:
    """Sorts or joins the records of its buckets."""
    task = _Task(context)
    spec, route = task.spec, task.route()
    buckets = route.own_buckets(context.index, spec.tasks)
    task.gather(*(task.load(each, []) for each in spec.incoming))  # makes the columns known, even if no record comes
    if (side := route.broadcast) is None:
        for bucket in buckets:
            task.gather(*(task.load(channel, [bucket]) for channel in spec.routed))
    elif buckets:
        task.flow.declare_constant(task.head, side)
        small = task.load(spec.incoming[side], range(spec.tasks))
        for batch in batches.chunks(task.read(spec.incoming[1 - side], buckets), batches.BATCH_BYTES // 4):
            task.gather(*((batch, small) if side else (small, batch)))
    task.finish(task.head.id)


def window_task(context: TaskContext) -> None:
    task = _Task(context)
    # A window's channel comes before those that its sets are joined with, and its records would have to wait for them.
    for channel in reversed(task.spec.incoming):
        task.write(task.flow.push(channel.step, task.load(channel, [])))
        for batch in task.chunks(channel):
            task.write(task.flow.push(channel.step, batch))
        task.write(task.flow.end(channel.step))
    task.finish()


class _Task:
    def __init__(self, context: TaskContext) -> None:
        self.context, self.tick = context, partial(context.progress, 0)
        self.spec: StageSpec = shipping.unpack(context.settings)
        spec = self.spec
        self.head = spec.steps[0]
        for step in spec.steps:
            if isinstance(step.action, Tokenizer) and step.action.tokenizer:
                context.uses("tokenizer")
        reports = exchange.read_reports(context, spec.incoming)
        schemas = exchange.schemas_of(reports)
        self.known = {channel.step: schemas[channel.step] for channel in spec.incoming}
        self.weights = [sum(report.sizes[each.slot] for report in reports[each.stage]) for each in spec.incoming]
        self.flow = Flow(
            spec.steps, {channel.step for channel in spec.outgoing}, self.known, whole=False, tick=self.tick
        )
        labels = {step.id: step.label for step in spec.steps}
        self._writers = [Writer(context, each, spec.tasks, spec.budget, labels[each.step]) for each in spec.outgoing]

    def route(self) -> Route:
        assert isinstance(self.head.action, Sort | Join)
        spec = self.spec
        sizes = [Size(size, self.known[each.step].rows) for size, each in zip(self.weights, spec.incoming, strict=True)]
        return choose_route(self.head.action, sizes, spec.tasks, spec.workers, spec.budget)

    def read(self, channel: Channel, buckets: Iterable[int]) -> Iterator[Batch]:
        """Reads buckets, with the columns and types of the whole stream."""
        seen = self.known[channel.step]
        with naming_step(seen.label):
            for batch in channel.read(self.context, buckets):
                self.tick()
                yield batches.conform(batch, batches.widen(seen.schema, batch.schema))

    def load(self, channel: Channel, buckets: Iterable[int]) -> Batch:
        return batches.concat(list(self.read(channel, buckets)), self.known[channel.step].schema)

    def chunks(self, channel: Channel) -> Iterator[Batch]:
        """Reads this task's own bucket, a budget at a time."""
        return batches.chunks(self.read(channel, [self.context.index]), self.spec.budget)

    def gather(self, *inputs: Batch) -> None:
        self.write(self.flow.gather(self.head, *inputs))

    def write(self, tapped: StepBatches) -> None:
        for step, batch in tapped:
            for writer in self._writers:
                if writer.channel.step == step:
                    writer.add(batch)
        self.tick()

    def finish(self, *sources: int) -> None:
        for source in sources:
            self.write(self.flow.end(source))
        for writer in self._writers:
            writer.flush()
        sizes = {writer.channel.slot: writer.size for writer in self._writers}
        self.context.emit(exchange.REPORTS, pickle.dumps(TaskReport(self.flow.schemas, sizes)))
