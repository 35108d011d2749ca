"""The task functions of a count. Each size of a range such as `--ngram 1-5` is a count of its own, with shared reads.

A stage's settings are a dict of those that each size would have by itself. Without a range, the one size is None.
"""

from __future__ import annotations

from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, ExitStack
from typing import Any, cast

from cluster.inputs.texts import reader_for
from cluster.model import ALL_TASKS, Blob, Source, TaskContext
from cluster.tasks import pruning, reduce, repartition
from cluster.tasks.map import map_sink
from cluster.tasks.reading import Untallied
from cluster.tasks.settings import TOKENS_OF_SIZE, partition_of_size
from cluster.text.sink import DocumentSink, Sinks

# Gives the sink for a task's text, or None if it need not be read; and afterwards emits what is left.
SinkFor = Callable[[TaskContext], AbstractContextManager[DocumentSink | None]]


def sample_task(context: TaskContext) -> None:
    _read(context, pruning.sample_sink, _Sampling(context))


def choose_task(context: TaskContext) -> None:
    pruning.choose_task(_for_size(context, *context.argument))


def bound_task(context: TaskContext) -> None:
    _read(context, pruning.bound_sink, context)


def select_task(context: TaskContext) -> None:
    pruning.select_task(_for_size(context, *context.argument))


def map_task(context: TaskContext) -> None:
    is_pruned = any(settings.pruning for settings in context.settings.values())
    _read(context, map_sink, Untallied(context) if is_pruned else context)


def repartition_task(context: TaskContext) -> None:
    for size in context.settings:
        repartition.repartition_task(_for_size(context, size, context.index))


def reduce_task(context: TaskContext) -> None:
    reduce.reduce_task(_for_size(context, *context.argument))


def _read(context: TaskContext, sink_for: SinkFor, reader: Any) -> None:
    """Feeds the task's pieces to each size's sink. `reader` is the context that hears of the files."""
    with ExitStack() as stack:
        contexts = [_for_size(context, size, context.index, context.argument) for size in context.settings]
        sinks = [stack.enter_context(sink_for(each)) for each in contexts]
        if wanted := list(filter(None, sinks)):
            settings = contexts[0].settings
            reader_for(settings.rule)(reader, settings.reading, Sinks(wanted))


class _Sampling(Untallied):
    """A context that refuses no file. A sample may lack a field, and misplaces lines; the next stage reads them all."""

    def refuse(self, source: Source, reason: str, *, partly_used: bool) -> None:
        pass


def _for_size(context: TaskContext, size: int | None, index: int, argument: Any = None) -> TaskContext:
    return cast(TaskContext, _SizeContext(context, size, index, argument))


class _SizeContext:
    """A task's context as one size sees it, with its own settings and partitions."""

    def __init__(self, context: TaskContext, size: int | None, index: int, argument: Any) -> None:
        self._context, self._size = context, size
        self.settings, self.index, self.argument = context.settings[size], index, argument

    def read(self, stage: str, partition: int, tasks: slice = ALL_TASKS) -> Iterator[Blob]:
        return self._context.read(stage, partition_of_size(self._size, partition), tasks)

    def emit(self, partition: int, blob: Blob) -> None:
        self._context.emit(partition_of_size(self._size, partition), blob)

    def tally(self, name: str, amount: int = 1) -> None:
        self._context.tally(name, amount)
        if name == "tokens" and self._size:
            self._context.tally(f"{TOKENS_OF_SIZE}{self._size}", amount)

    def __getattr__(self, name: str) -> Any:
        return getattr(self._context, name)
