"""The reduce task: sums one partition of the partial counts, and sorts it."""

from __future__ import annotations

from dataclasses import dataclass

from cluster.model import TaskContext
from cluster.options import Rows, Rule


@dataclass(frozen=True)
class ReduceSettings:
    rule: Rule
    rows: Rows
    grouped: bool
    memory: int
    source: str = "map"


def reduce_task(context: TaskContext) -> None:
    from cluster.ranking.shuffle import decode, encode
    from cluster.ranking.summing import rank

    settings: ReduceSettings = context.settings
    batches = map(decode, context.read(settings.source, context.index))
    ranked = rank(batches, Rows(), rule=settings.rule, grouped=settings.grouped, memory=settings.memory)
    context.tally("tokens", ranked.tokens)
    context.tally("distinct", ranked.distinct)
    for chunk in ranked.chunks:
        context.emit(context.index, encode(chunk))
        context.progress(0)
