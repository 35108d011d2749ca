"""Adds up a column by group, exactly, so that no sum depends on how a job was cut into tasks."""

from __future__ import annotations

import math
from collections.abc import Iterator
from decimal import MAX_PREC, localcontext
from fractions import Fraction
from itertools import pairwise
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa

from cluster import arrow
from cluster.graph.columnar import arrays
from cluster.graph.columnar.grouping import Groups, gather
from cluster.graph.columnar.values import column_of, values_of

ADDABLE = ("int", "float", "bool", "None", "Decimal", "Fraction", "timedelta")
LARGEST_SPLIT = 2.0**900  # floats up to this size can be split into terms without overflow


class Terms(NamedTuple):
    """A value for each group, in order, and then any further values, whose groups are in `extra`."""

    values: pa.Array
    extra: np.ndarray = np.empty(0, np.int64)


def add_up(groups: Groups, name: str, column: pa.Array, *, final: bool) -> Terms:
    """Returns each group's sum, or None if it has no value. Unless `final`, floats take enough terms to be exact."""
    if column.type in arrays.WORDS:
        ids, numbers, has_value = groups.ids, arrays.numbers_in(column), None
        if column.null_count:
            present = arrow.present(column)
            numbers, has_value = np.where(present, numbers, 0), groups.totals(present.astype(np.int64)) > 0
        if column.type == pa.int64() and _fits(numbers):
            return Terms(arrays.nullable(groups.totals(numbers), has_value))
        if column.type == pa.float64() and np.abs(numbers).max(initial=0) < LARGEST_SPLIT:
            return _float_sums(_exact_terms(ids, groups.size, numbers), groups.size, has_value, final)
    terms = [_terms(values, final) for values in _values_by_group(groups, column)]
    values = [each[0] for each in terms] + [term for each in terms for term in each[1:]]
    extra = np.repeat(np.arange(groups.size), np.array([len(each) - 1 for each in terms], np.int64))
    return Terms(column_of(name, values), extra)


def _fits(numbers: np.ndarray) -> bool:
    return max(int(numbers.max(initial=0)), -int(numbers.min(initial=0))) * len(numbers) < 2**63


def _exact_terms(ids: np.ndarray, size: int, numbers: np.ndarray) -> Iterator[np.ndarray]:
    """Yields arrays with a term for each group, whose exact sum is that of the group's numbers.

    Adding and subtracting a large power of two leaves a number's high bits: multiples of one unit, and so few that they
    add up without rounding. What is left of the numbers goes to the next term.
    """
    while largest := np.abs(numbers).max(initial=0):
        power = math.ldexp(1, math.frexp(largest)[1] + len(numbers).bit_length() + 1)
        high = (numbers + power) - power
        yield np.bincount(ids, high, size)
        numbers = numbers - high
        if 2 * np.count_nonzero(numbers) < len(numbers):
            ids, numbers = ids[numbers != 0], numbers[numbers != 0]


def _float_sums(terms: Iterator[np.ndarray], size: int, has_value: np.ndarray | None, final: bool) -> Terms:
    sums, lost = np.zeros(size), []  # for each term, the groups whose sums were rounded, and by how much
    for term in terms:
        before, sums = sums, sums + term
        added = sums - before
        error = (before - (sums - added)) + (term - added)
        lost.append((np.flatnonzero(error), error[error != 0]))
    extra = np.concatenate([np.empty(0, np.int64), *(ids for ids, _ in lost)])
    errors = np.concatenate([np.empty(0), *(some for _, some in lost)])
    if not final:
        valid = None if has_value is None else np.concatenate([has_value, np.ones(len(extra), bool)])
        return Terms(arrays.nullable(np.concatenate([sums, errors]), valid), extra)
    order, edges = gather(extra, size)
    for group in np.flatnonzero(np.diff(edges) > 1).tolist():
        sums[group] = math.fsum([sums[group], *errors[order[edges[group] : edges[group + 1]]]])
    once = np.flatnonzero(np.diff(edges) == 1)  # one addition rounds as `fsum` would
    sums[once] += errors[order[edges[once]]]
    return Terms(arrays.nullable(sums, has_value))


def _values_by_group(groups: Groups, column: pa.Array) -> Iterator[list[Any]]:
    values, edges = by_group(groups, column)
    listed = values_of(values)
    return (listed[start:stop] for start, stop in pairwise(edges.tolist()))


def by_group(groups: Groups, column: pa.Array) -> tuple[pa.Array, np.ndarray]:
    """Returns the values other than None, with each group's together and in order, and the edges of the groups."""
    present = np.flatnonzero(arrow.present(column))
    order, edges = gather(groups.ids[present], groups.size)
    return arrays.take(column, present[order]), edges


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
