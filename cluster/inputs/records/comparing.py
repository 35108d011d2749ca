"""Decides for which values a --where holds. Here `!=` is treated as `=`, and the caller turns the answer around."""

from __future__ import annotations

import re
from decimal import Decimal

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from cluster import arrow, text
from cluster.inputs.records import arrays, parsing
from cluster.options.conditions import ORDERS, Condition


def holds(condition: Condition, values: pa.Array) -> tuple[np.ndarray, np.ndarray]:
    """Says for which values the condition holds, and which are not the number or date that it needs."""
    if condition.kind == "pattern":
        found = arrow.booleans_of(pc.match_substring_regex(arrays.spelled(values), condition.value))
        return found, np.zeros(len(values), bool)
    order = order_of(condition, values)
    is_unfit = np.isnan(order) & (condition.operator[0] in "<>" or condition.kind == "date")
    if is_unfit.any():
        is_unfit &= parsing.is_filled(values)
    return np.isin(order, ORDERS[condition.operator]), is_unfit


def order_of(condition: Condition, values: pa.Array) -> np.ndarray:
    """Returns -1, 0 or 1 for a value that is less than the condition's, equal or greater; NaN if they don't compare."""
    if condition.kind == "date":
        return _order_in_time(condition.value, values)
    if condition.kind == "number":
        return _order_as_numbers(condition.value, values)
    names, wanted = arrays.names(values), text.tidy(arrow.from_list([condition.value.encode()]))
    if condition.kind == "boolean":
        names, wanted = pc.ascii_lower(names), pc.ascii_lower(wanted)
    order = arrow.booleans_of(pc.greater(names, wanted[0])).astype(float) - arrow.booleans_of(pc.less(names, wanted[0]))
    is_known = arrow.present(values) if ORDERS[condition.operator] == (0,) else arrays.lengths_of(names) > 0
    return np.where(is_known, order, np.nan)


def _order_in_time(value: str, values: pa.Array) -> np.ndarray:
    times = parsing.times(values)
    return np.where(times == parsing.NO_TIME, np.nan, np.sign(times - parsing.time_of(value)))


def _order_as_numbers(value: str, values: pa.Array) -> np.ndarray:
    is_year = re.fullmatch("[0-9]{4}", value) is not None  # if it meets dates
    if is_year and parsing.is_time(values.type):
        return _order_as_numbers(value, parsing.part_of(values, "year"))
    numbers = parsing.numbers(values)
    with np.errstate(over="ignore"):
        wanted = numbers.dtype.type(value)
    order = np.where(np.isnan(numbers), np.nan, (numbers > wanted).astype(float) - (numbers < wanted))
    if abs(float(wanted)) >= 2**53 and len(ties := np.flatnonzero(order == 0)):  # floats can't tell these apart
        spellings = arrays.names(arrays.take(values, ties)).to_pylist()
        order[ties] = [Decimal(each).compare(Decimal(value)) for each in spellings]
    if is_year and not parsing.is_number(values.type):
        others = np.flatnonzero(np.isnan(order))
        if len(others):
            order[others] = np.sign(parsing.numbers(parsing.part_of(arrays.take(values, others), "year")) - wanted)
    return order
