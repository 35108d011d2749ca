"""Adds up a column by group, exactly, so that no sum depends on how a job was cut into tasks."""

from __future__ import annotations

import math
from collections.abc import Iterator, Sequence
from decimal import MAX_PREC, localcontext
from fractions import Fraction
from itertools import pairwise
from typing import Any

import numpy as np
import pyarrow as pa

from cluster import arrow
from cluster.graph.columnar import arrays, batches
from cluster.graph.columnar.batches import Batch
from cluster.graph.columnar.grouping import Groups, gather, group
from cluster.graph.columnar.values import column_of, values_of

ADDABLE = ("int", "float", "bool", "None", "Decimal", "Fraction", "timedelta")


def add_up(batch: Batch, by: Sequence[str], name: str, *, final: bool) -> Batch:
    """Returns the `by` columns and the sums of column `name`, which are None for a group with no value.

    Unless `final`, a sum of floats takes as many rows as it needs to be exact.
    """
    groups, column = group(batch, by), batch[name]
    if column.type == pa.int64() and not column.null_count and _fits(arrow.numbers_of(column)):
        if groups.size == len(batch):
            return batch.select([*by, name])
        rows, sums = groups.firsts, arrow.from_integers(groups.totals(arrow.numbers_of(column)))
    else:
        terms = [_terms(values, final) for values in _values_by_group(groups, column)]
        rows = np.repeat(groups.firsts, [len(each) for each in terms])
        sums = column_of(name, [term for each in terms for term in each])
    return batches.with_column(batches.take(batch.select(by), rows), name, sums)


def _fits(numbers: np.ndarray) -> bool:
    return max(int(numbers.max(initial=0)), -int(numbers.min(initial=0))) * len(numbers) < 2**63


def _values_by_group(groups: Groups, column: pa.Array) -> Iterator[list[Any]]:
    present = np.flatnonzero(arrow.present(column))
    order, edges = gather(groups.ids[present], groups.size)
    values = values_of(arrays.take(column, present[order]))
    return (values[start:stop] for start, stop in pairwise(edges.tolist()))


def _terms(values: list[Any], final: bool) -> list[Any]:
    if values and isinstance(values[0], float):
        return list(_float_terms(values, final))
    with localcontext(prec=MAX_PREC):
        return [sum(values, values[0] * 0) if values else None]


def _float_terms(values: list[float], final: bool) -> Iterator[float]:
    """Yields the rounded sum and, unless `final`, what rounding lost, until the terms are exact."""
    try:
        total = math.fsum(values)
    except (OverflowError, ValueError):
        yield from [_extreme_sum(values)] if final else values
        return
    yield total
    while not final and math.isfinite(total):
        values.append(-total)
        if not (total := math.fsum(values)):
            return
        yield total


def _extreme_sum(values: list[float]) -> float:
    """Adds floats that `math.fsum` can't: infinities of both signs, and sums that overflow on the way."""
    if special := [value for value in values if not math.isfinite(value)]:
        return sum(special)
    exact = sum(map(Fraction, values))
    try:
        return float(exact)
    except OverflowError:
        return math.inf if exact > 0 else -math.inf
