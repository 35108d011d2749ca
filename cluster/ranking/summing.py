"""Turns partial counts into a ranking."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from dataclasses import dataclass

import pyarrow as pa

from cluster.options import Rows, Rule
from cluster.ranking.filtering import schema, select


@dataclass(frozen=True)
class Ranked:
    chunks: Iterator[pa.RecordBatch]  # sorted; can be read once
    tokens: int  # this and the rest are taken before any filter
    distinct: int
    unspaced: bool = False


def rank(batches: Iterable[pa.RecordBatch], rows: Rows, *, rule: Rule, grouped: bool, memory: int) -> Ranked:
    """The final rows, with the columns of `schema(rows, grouped)`, from counts in any order whose keys may repeat."""
    plain = schema(Rows(), grouped)
    table = pa.Table.from_batches([batch.cast(plain) for batch in batches], plain)
    summed = table.group_by(plain.names[:-1]).aggregate([("count", "sum")]).rename_columns(plain.names)
    chunks = select(summed.to_batches(), rows, rule=rule, grouped=grouped)
    return Ranked(chunks, sum(summed["count"].to_pylist()), len(summed))
