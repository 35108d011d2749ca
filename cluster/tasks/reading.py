"""What the tasks of a count that read files have in common."""

from __future__ import annotations

from typing import Any, cast

from cluster.inputs.texts import reader_for
from cluster.model import Source, TaskContext
from cluster.tasks.settings import MapSettings
from cluster.text.buckets import BucketFilter
from cluster.text.counters import Emit
from cluster.text.counting import TextCounter
from cluster.text.documents.counter import DocumentIds
from cluster.text.sink import DocumentSink


def counter_for(context: TaskContext, emit: Emit, buckets: BucketFilter | None) -> TextCounter:
    settings: MapSettings = context.settings
    if settings.rule.pattern is not None:
        context.uses("pattern")
    if settings.rule.tokenizer is not None:
        context.uses("tokenizer")
    memory = settings.memory // 2 if buckets else settings.memory
    grouped, ids = bool(settings.reading.by), DocumentIds(context.index, context.argument)
    return TextCounter(settings.rule, grouped=grouped, memory=memory, emit=emit, buckets=buckets, ids=ids)


def read_into(context: TaskContext, settings: MapSettings, sink: DocumentSink, *, tallied: bool) -> None:
    """Reads the task's pieces. Of the stages that read a file, only one is `tallied`."""
    reader = context if tallied else cast(TaskContext, Untallied(context))
    reader_for(settings.rule)(reader, settings.reading, sink)


class Untallied:
    def __init__(self, context: TaskContext) -> None:
        self._context = context

    def tally(self, name: str, amount: int = 1) -> None:
        pass

    def __getattr__(self, name: str) -> Any:
        return getattr(self._context, name)


class Sampling(Untallied):
    """A context that refuses no file. A sample may lack a field, and misplaces lines; the next stage reads them all."""

    def refuse(self, source: Source, reason: str, *, partly_used: bool) -> None:
        pass
