"""Decides for which values a --where holds. Here `!=` is treated as `=`, and the caller turns the answer around."""

from __future__ import annotations

import re
from collections.abc import Callable
from decimal import Decimal
from functools import cached_property

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from cluster import arrow, text
from cluster.errors import Unreadable
from cluster.inputs import report
from cluster.inputs.open_piece import OpenPiece
from cluster.inputs.records import arrays, parsing
from cluster.inputs.records.fields import WantedKeys
from cluster.inputs.records.tree import Tree
from cluster.options.conditions import ORDERS, Condition

# The spellings of a number for each decimal mark. Its thousands may be marked with the other.
_SPELLINGS = {
    "point": r"^[+-]?(?:[1-9]\d?\d?(?:[,'’\pZ]\d{3})+|\d+)(?:\.\d+)?$",
    "comma": r"^[+-]?(?:[1-9]\d?\d?(?:[.'’\pZ]\d{3})+|\d+)(?:,\d+)?$",
}
_MAY_BE_MARKED = r"^\s*[+-]?(?:\d+[,'’\pZ]\d|[1-9]\d?\d?\.\d{3}(?:\D|$))"
_TWO_DATES = rf"^(?:\d\d?[-/. ]\d\d?[-/. ]\d{{4}}|\d\d?[-/]\w{{1,3}}[-/]\d\d|{parsing.HOUR_OR_UNIX_TIME})(?:\D|$)"


class ConditionTest:
    """One --where, applied to the values of one file. It refuses those that have two readings.

    `first_values` gives the field in the file's first records. Every piece can read those, so all judge alike.
    """

    def __init__(self, condition: Condition, piece: OpenPiece, first_values: Callable[[], pa.Array]) -> None:
        self._condition, self._piece, self._first_values, self._example = condition, piece, first_values, ""

    @cached_property
    def _has_decimal_commas(self) -> bool:
        names = arrays.names(self._first_values())
        point, comma = (_matches(names, pattern) for pattern in _SPELLINGS.values())
        return bool((comma & ~point & _matches(names, ",")).any())

    def holds(self, values: pa.Array) -> np.ndarray:
        """Says for which values the condition holds, and tallies those that it can't read. Raises Unreadable."""
        condition, piece = self._condition, self._piece
        found, is_unfit = holds(condition, self._plain_numbers(values) if _may_be_marked(condition, values) else values)
        if is_unfit.any():
            if not piece.reading.lenient:
                way_out = "make it an ISO date, such as 2021-03-04, or leave such records out with \0--lenient\0"
                self._refuse_any(values, is_unfit, _TWO_DATES, f"which has two readings; {way_out}")
            self._example = self._example or parsing.shown(values, is_unfit)
            piece.tallies[f"{report.UNFIT}{condition.text}\0{self._example}"] += int(is_unfit.sum())
        return found

    def _plain_numbers(self, values: pa.Array) -> pa.Array:
        """Drops the marks between thousands, and turns decimal commas into points."""
        names, piece = arrays.names(values), self._piece
        point, comma = (_matches(names, pattern) for pattern in _SPELLINGS.values())
        if not (mark := piece.option(piece.reading.decimal)):
            with_point, with_comma = (piece.advice("--decimal", each) for each in _SPELLINGS)
            way_out = f"give {with_point} if 1.5 is a fraction here, or {with_comma} if 1,5 is"
            marks = "[,.]" if self._has_decimal_commas else ","
            self._refuse_any(names, point & comma, marks, f"which has two readings; {way_out}")
            if not self._has_decimal_commas:
                problem = "though its first records have no decimal comma"
                self._refuse_any(names, comma & ~point, ",", f"{problem}; {way_out}")
        comma &= ~point | (mark == "comma")
        for chosen, thousands in (point & ~comma, r"[,'’\pZ]"), (comma, r"[.'’\pZ]"):
            plain = pc.replace_substring(pc.replace_substring_regex(names, thousands, ""), ",", ".")
            names = pc.if_else(arrow.from_numbers(chosen.view(np.uint8)).cast(pa.bool_()), plain, names)
        return names

    def _refuse_any(self, values: pa.Array, among: np.ndarray, pattern: str, problem: str) -> None:
        """Refuses the file if a pattern is found in one of the chosen values."""
        chosen = arrays.names(arrays.take(values, np.flatnonzero(among)))
        if (found := _matches(chosen, pattern)).any():
            raise Unreadable(f"the field {self._condition.field!r} holds {parsing.shown(chosen, found)}, {problem}")


def fails_all(condition: Condition, path: str, part: str | None, batch: pa.RecordBatch) -> bool:
    """Whether the condition surely fails for each record, and there is nothing to say about any of them.

    Each must have one value or null on the path.
    """
    tree = Tree(batch, WantedKeys.of([path]))
    values, is_negated = tree.scalars(tree.texts_among(tree.follow(path).ends)), condition.operator == "!="
    parts = parsing.part_of(values, part) if part else values
    if parts.null_count or (is_negated and len(values) < len(batch)) or _may_be_marked(condition, parts):
        return False
    found, is_unfit = holds(condition, parts)
    return bool((found == is_negated).all() and not is_unfit.any())


def _may_be_marked(condition: Condition, values: pa.Array) -> bool:
    is_spelled = condition.kind == "number" and arrays.is_string(values.type)
    return is_spelled and bool(_matches(arrays.spelled(values), _MAY_BE_MARKED).any())


def _matches(strings: pa.Array, pattern: str) -> np.ndarray:
    return arrow.booleans_of(pc.match_substring_regex(strings, pattern))


def holds(condition: Condition, values: pa.Array) -> tuple[np.ndarray, np.ndarray]:
    """Says for which values the condition holds, and which are not the number or date that it needs."""
    if condition.kind == "pattern":
        return _matches(arrays.spelled(values), condition.value), np.zeros(len(values), bool)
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
