"""Adds up a column by group, exactly, so that no sum depends on how a job was cut into tasks."""

from __future__ import annotations

import math
from collections.abc import Iterator
from decimal import MAX_PREC, localcontext
from fractions import Fraction
from typing import NamedTuple

import numpy as np
import pyarrow as pa

from cluster import arrow
from cluster.graph.columnar import arrays
from cluster.graph.columnar.grouping import Groups, gather
from cluster.graph.columnar.values import column_of

ADDABLE = ("int", "float", "bool", "None", "Decimal", "Fraction", "timedelta")
LARGEST_SPLIT = 2.0**900  # floats up to this size can be split into terms without overflow


class Terms(NamedTuple):
    """A value for each group, and any `further` values, which belong to the groups `owners`."""

    values: pa.Array
    further: np.ndarray = np.empty(0)
    owners: np.ndarray = np.empty(0)


def add_up(groups: Groups, name: str, column: pa.Array) -> pa.Array:
    """Returns each group's sum, or None if it has no value. Floats are rounded once."""
    if column.type == pa.float64():
        return _rounded(partial_sums(groups, name, column))
    if column.type == pa.int64():
        numbers, has_value = _with_zeros(groups, column)
        if max(int(numbers.max(initial=0)), -int(numbers.min(initial=0))) * len(numbers) < 2**63:
            return arrays.nullable(groups.totals(numbers), has_value)
    with localcontext(prec=MAX_PREC):
        return column_of(name, [sum(each, each[0] * 0) if each else None for each in groups.lists(column)])


def partial_sums(groups: Groups, name: str, column: pa.Array) -> Terms:
    """Returns a few values for each group that have exactly its sum. Only floats need more than one."""
    if column.type != pa.float64():
        return Terms(add_up(groups, name, column))
    numbers, has_value = _with_zeros(groups, column)
    is_moderate = np.abs(numbers) < LARGEST_SPLIT  # the others, infinity and NaN among them, stay as they are
    further, owners = [numbers[~is_moderate]], [groups.ids[~is_moderate]]
    terms = _exact_terms(groups, np.where(is_moderate, numbers, 0))
    totals = next(terms, np.zeros(groups.size))
    for term in terms:
        before, totals = totals, totals + term
        added = totals - before
        lost = (before - (totals - added)) + (term - added)  # to rounding, exactly: Knuth's two-sum
        owners.append(np.flatnonzero(lost != 0))
        further.append(lost[owners[-1]])
    return Terms(arrays.nullable(totals, has_value), np.concatenate(further), np.concatenate(owners))


def _rounded(terms: Terms) -> pa.Array:
    """Adds up each group's floats. One addition rounds once, so only groups of three or more need Python."""
    firsts = arrays.numbers_in(terms.values)
    totals = firsts + np.bincount(terms.owners, terms.further, len(firsts))
    order, edges = gather(terms.owners, len(firsts))
    for each in np.flatnonzero(np.diff(edges) > 1).tolist():
        totals[each] = _float_sum([firsts.item(each), *terms.further[order[edges[each] : edges[each + 1]]].tolist()])
    return arrays.nullable(totals, arrow.present(terms.values))


def _with_zeros(groups: Groups, column: pa.Array) -> tuple[np.ndarray, np.ndarray]:
    """Returns the numbers with 0 for each None, and whether each group has a value."""
    if not column.null_count:
        return arrays.numbers_in(column), np.ones(groups.size, bool)
    present = arrow.present(column)
    return np.where(present, arrays.numbers_in(column), 0), groups.totals(present.astype(np.int64)) > 0


def _exact_terms(groups: Groups, numbers: np.ndarray) -> Iterator[np.ndarray]:
    """Yields arrays with a term for each group, whose exact sum is that of the group's numbers.

    Adding and subtracting a large power of two leaves a number's high bits: multiples of one unit, and so few that they
    add up without rounding. What is left of the numbers goes to the next term.
    """
    while largest := np.abs(numbers).max(initial=0):
        power = math.ldexp(1, math.frexp(largest)[1] + len(numbers).bit_length() + 1)
        high = (numbers + power) - power
        yield np.bincount(groups.ids, high, groups.size)
        numbers = numbers - high


def _float_sum(values: list[float]) -> float:
    try:
        return math.fsum(values) + 0.0  # never -0.0, which partial sums don't keep
    except (OverflowError, ValueError):  # infinities of both signs, or a sum that overflows on the way
        if special := [value for value in values if not math.isfinite(value)]:
            return sum(special)
    exact = sum(map(Fraction, values))
    try:
        return float(exact)
    except OverflowError:
        return math.inf if exact > 0 else -math.inf
