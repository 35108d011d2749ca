"""The task functions of a graph's stages."""

from __future__ import annotations

import pickle
from collections.abc import Iterable, Iterator
from functools import partial

from cluster.graph.columnar import batches, packing
from cluster.graph.columnar.batches import Batch
from cluster.graph.columnar.buckets import buckets_of
from cluster.graph.execution import exchange
from cluster.graph.execution.census import blamed
from cluster.graph.execution.exchange import Channel, Report, Writer
from cluster.graph.execution.files import read_pieces
from cluster.graph.execution.flow import Flow, Tapped
from cluster.graph.execution.guarding import records_tally
from cluster.graph.execution.routing import Route, Size, choose_route
from cluster.graph.graph import Input
from cluster.graph.operators.joining import Join
from cluster.graph.operators.local_reduce import whole_groups
from cluster.graph.operators.reducers import Reduce
from cluster.graph.operators.sorting import PLACE, Sort
from cluster.graph.planner import shipping
from cluster.graph.planner.staging import Work
from cluster.model import TaskContext


def input_task(context: TaskContext) -> None:
    task = _Task(context)
    if task.work.files is None:
        task.flow.declare_steady(task.head.id)
        records: Iterable[Batch] = map(packing.decode, context.argument)
    else:
        records = read_pieces(context, task.work.files, task.work.columns)
    assert isinstance(task.head.action, Input)
    tally = records_tally(task.head.action.name)
    with blamed(task.head.label):
        for batch in records:
            context.tally(tally, len(batch))
            task.write(task.flow.push(task.head.id, batch))
    task.finish(task.head.id)


def reduce_task(context: TaskContext) -> None:
    task = _Task(context)
    work, (feed,), action = task.work, task.work.feeds, task.head.action
    assert isinstance(action, Reduce)
    task.gather(task.load(feed, []))  # makes the columns known, even if no record comes
    records, weight = task.read(feed, [context.index]), task.weights[0] // work.tasks
    with blamed(task.head.label):
        for batch in whole_groups(records, weight, action, work.budget, work.tasks, task.tick):
            task.gather(batch)
    task.finish(task.head.id)


def route_task(context: TaskContext) -> None:
    task = _Task(context)
    work, action, buckets = task.work, task.head.action, task.route().buckets
    if not buckets:
        return
    assert isinstance(action, Sort | Join)
    with blamed(task.head.label):
        if isinstance(action, Sort):
            boundaries = action.boundaries(task.load(work.feeds[0], [work.tasks]), buckets)
        for feed, routed in zip(work.feeds, work.routed, strict=True):
            for batch in task.chunks(feed):
                if isinstance(action, Sort):
                    places = action.ranges_of(batch, boundaries)
                else:
                    places = buckets_of(batch, action.keys, buckets)
                exchange.scatter(context, routed, batches.without(batch, [PLACE]), places)


def sort_task(context: TaskContext) -> None:
    task = _Task(context)
    if task.route().buckets:
        task.gather_routed()
    elif task.share():
        task.gather(batches.without(task.load(task.work.feeds[0], task.share()), [PLACE]))
    task.finish(task.head.id)


def join_task(context: TaskContext) -> None:
    task = _Task(context)
    side, feeds = task.route().broadcast, task.work.feeds
    if side is None:
        task.gather_routed()
    elif task.share():
        task.gather(*(task.load(feed, []) for feed in feeds))  # makes the columns known, even if no record comes
        task.flow.declare_constant(task.head, side)
        small = task.load(feeds[side], range(task.work.tasks))
        for batch in batches.chunks(task.read(feeds[1 - side], task.share()), batches.BATCH_BYTES // 4):
            task.gather(*((batch, small) if side else (small, batch)))
    task.finish(task.head.id)


def window_task(context: TaskContext) -> None:
    task = _Task(context)
    # A window's feed comes before those that its sets are joined with, and its records would have to wait for them.
    for feed in reversed(task.work.feeds):
        task.write(task.flow.push(feed.step, task.load(feed, [])))
        for batch in task.chunks(feed):
            task.write(task.flow.push(feed.step, batch))
        task.write(task.flow.end(feed.step))
    task.finish()


class _Task:
    def __init__(self, context: TaskContext) -> None:
        self.context, self.tick = context, partial(context.progress, 0)
        self.work: Work = shipping.unpack(context.settings)
        work = self.work
        self.head = work.steps[0]
        reports = exchange.read_reports(context, work.feeds)
        census = exchange.census_of(reports)
        self.known = {feed.step: census[feed.step] for feed in work.feeds}
        self.weights = [sum(report.sizes[feed.slot] for report in reports[feed.stage]) for feed in work.feeds]
        self.flow = Flow(work.steps, {channel.step for channel in work.channels}, self.known, whole=False)
        self.flow.set_tick(self.tick)
        labels = {step.id: step.label for step in work.steps}
        self._writers = [Writer(context, each, work.tasks, work.budget, labels[each.step]) for each in work.channels]

    def route(self) -> Route:
        assert isinstance(self.head.action, Sort | Join)
        work = self.work
        sizes = [Size(size, self.known[feed.step].rows) for size, feed in zip(self.weights, work.feeds, strict=True)]
        return choose_route(self.head.action, sizes, work.tasks, work.workers, work.budget)

    def share(self) -> range:
        return self.route().share(self.context.index, self.work.tasks)

    def read(self, channel: Channel, buckets: Iterable[int]) -> Iterator[Batch]:
        """With the columns and types of the whole stream, not just of these buckets."""
        seen = self.known[channel.step]
        with blamed(seen.label):
            for batch in channel.read(self.context, buckets):
                yield batches.conform(batch, batches.widen(seen.schema, batch.schema))

    def load(self, channel: Channel, buckets: Iterable[int]) -> Batch:
        return batches.concat(list(self.read(channel, buckets)), self.known[channel.step].schema)

    def chunks(self, channel: Channel) -> Iterator[Batch]:
        """This task's own bucket, a budget at a time."""
        return batches.chunks(self.read(channel, [self.context.index]), self.work.budget)

    def gather(self, *inputs: Batch) -> None:
        self.write(self.flow.gather(self.head, *inputs))

    def gather_routed(self) -> None:
        for bucket in self.share():
            self.gather(*(self.load(channel, [bucket]) for channel in self.work.routed))

    def write(self, tapped: Tapped) -> None:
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
        self.context.emit(exchange.REPORTS, pickle.dumps(Report(self.flow.census, sizes)))
