"""The map task: counts its pieces of the input, and scatters the partial counts over the reducers."""

from __future__ import annotations

from dataclasses import dataclass
from typing import TYPE_CHECKING

from cluster.model import TaskContext
from cluster.options import Reading, Rule

if TYPE_CHECKING:
    import pyarrow as pa


@dataclass(frozen=True)
class MapSettings:
    rule: Rule
    reading: Reading
    memory: int
    reducers: int
    shard: tuple[int, int]  # (i, n): only the i-th of n parts of the keys, when a count takes several passes


def map_task(context: TaskContext) -> None:
    from cluster.inputs.texts import read_texts
    from cluster.ranking.shuffle import scatter
    from cluster.text.counting import TextCounter

    settings: MapSettings = context.settings
    if settings.rule.pattern is not None:
        context.uses("pattern")

    def emit(batch: pa.RecordBatch) -> None:
        for partition, blob in scatter(batch, settings.reducers, settings.shard):
            context.emit(partition, blob)

    counter = TextCounter(settings.rule, grouped=settings.reading.by is not None, memory=settings.memory, emit=emit)
    read_texts(context, settings.reading, counter)
    counter.finish()
