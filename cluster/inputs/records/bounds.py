"""Tells from the least and the greatest of some values that a --where holds for none. It errs towards "it may"."""

from __future__ import annotations

import re

import numpy as np
import pyarrow as pa

from cluster import arrow
from cluster.inputs.records import arrays, comparing, parsing
from cluster.options.conditions import DATE, ORDERS, Condition


def may_hold(condition: Condition, part: str | None, bounds: pa.Array, has_nulls: bool) -> bool:
    """Whether the condition could hold for a value between two bounds, or for a null if there are any."""
    values = parsing.part_of(bounds, part) if part else bounds
    is_negated, is_float = condition.operator == "!=", pa.types.is_floating(bounds.type)  # NaN is outside any bounds
    if values.null_count or (is_negated and (has_nulls or is_float)):
        return True
    if bounds[0].equals(bounds[1]) and not is_float:
        holds, is_unfit = comparing.holds(condition, values)
        is_spelled = condition.kind == "number" and np.isnan(comparing.order_of(condition, values)[0])  # as 4,5 is
        return bool(holds[0] != is_negated or is_unfit[0] or is_spelled)
    if is_negated or part == "host":
        return True
    if arrays.is_string(bounds.type):
        return bool(part) or _may_hold_for_text(condition, *(end.decode("latin-1") for end in arrow.to_list(bounds)))
    return not _keeps_order(condition, part, bounds) or _is_reached(condition, values)


def _keeps_order(condition: Condition, part: str | None, bounds: pa.Array) -> bool:
    """Whether the condition puts values of this type in the order that they have as stored."""
    is_date = condition.kind == "date" or (condition.kind == "number" and part == "year")
    if parsing.is_time(bounds.type):
        return is_date or (condition.kind == "number" and not part)
    if not parsing.is_number(bounds.type):
        return False
    if is_date:
        least, most = parsing.numbers(bounds)
        return any(unit.start <= least and most < unit.stop for unit in parsing.UNIX_TIMES)
    return condition.kind == "number" and not part


def _may_hold_for_text(condition: Condition, least: str, most: str) -> bool:
    value = condition.value
    if condition.kind == "date" and least[:5] == most[:5] and all(re.fullmatch(DATE, end) for end in (least, most)):
        days = np.array([parsing.time_of(end[:10], "day") for end in (least, most)])
        widened = arrow.from_integers(days + parsing.DAY * np.array([-1, 2]))  # for the time of day, and its zone
        return parsing.NO_TIME in days or _is_reached(condition, widened.view(pa.timestamp("us")))
    # Texts are compared trimmed and composed. Between such bounds none opens with a space, and of ASCII's characters
    # only K, ; and ` can be composed from others.
    is_plain = all("!" <= end < "~" for end in (least, most)) and re.fullmatch(r"(?:(?![K;`])[!-~])+", value)
    return (
        not (is_plain and (condition.operator, condition.kind) == ("=", "text")) or least[: len(value)] <= value <= most
    )


def _is_reached(condition: Condition, ends: pa.Array) -> bool:
    low, high = comparing.order_of(condition, ends)
    return any(not (order < low or order > high) for order in ORDERS[condition.operator])
