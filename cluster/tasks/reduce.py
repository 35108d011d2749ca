"""The reduce task: sums one partition of the partial counts, and sorts it."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass
from typing import TYPE_CHECKING

from cluster.model import TaskContext
from cluster.options import Rows, Rule

if TYPE_CHECKING:
    import pyarrow as pa


@dataclass(frozen=True)
class ReduceSettings:
    rule: Rule
    rows: Rows
    grouped: bool
    memory: int


def reduce_task(context: TaskContext) -> None:
    from cluster.ranking.shuffle import encode
    from cluster.ranking.summing import rank_partition

    settings: ReduceSettings = context.settings
    ranked = rank_partition(
        _partial_counts(context),
        settings.rows,
        rule=settings.rule,
        grouped=settings.grouped,
        memory=settings.memory,
        pulse=lambda: context.progress(0),
    )
    context.tally("tokens", ranked.tokens)
    context.tally("distinct", ranked.distinct)
    for chunk in ranked.chunks:
        context.emit(context.index, encode(chunk))
        context.progress(0)


def _partial_counts(context: TaskContext) -> Iterator[pa.RecordBatch]:
    from cluster.ranking.shuffle import decode
    from cluster.text import has_unspaced_script

    unspaced = False
    for batch in map(decode, context.read("map", context.index)):
        unspaced = unspaced or has_unspaced_script(batch["key"])
        yield batch
    context.tally("unspaced", int(unspaced))
