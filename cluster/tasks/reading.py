"""What the tasks of a count that read files have in common."""

from __future__ import annotations

from typing import Any

from cluster.model import TaskContext
from cluster.tasks.settings import MapSettings
from cluster.text.buckets import BucketFilter
from cluster.text.counters import Emit
from cluster.text.counting import TextCounter
from cluster.text.documents import DocumentIds


def counter_for(context: TaskContext, emit: Emit, buckets: BucketFilter | None) -> TextCounter:
    settings: MapSettings = context.settings
    if settings.rule.pattern is not None:
        context.uses("pattern")
    if settings.rule.tokenizer is not None:
        context.uses("tokenizer")
    memory = settings.memory // 2 if buckets else settings.memory
    grouped, ids = bool(settings.reading.by), DocumentIds(context.index, context.argument)
    return TextCounter(settings.rule, grouped=grouped, memory=memory, emit=emit, buckets=buckets, ids=ids)


class Untallied:
    """A task's context that drops its tallies, for files that another stage has tallied."""

    def __init__(self, context: TaskContext) -> None:
        self._context = context

    def tally(self, name: str, amount: int = 1) -> None:
        pass

    def __getattr__(self, name: str) -> Any:
        return getattr(self._context, name)
