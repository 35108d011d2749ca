"""Parses what --where and --by are given. `inputs.records.criteria` applies it to records."""

from __future__ import annotations

import re
from functools import lru_cache
from typing import NamedTuple

from cluster.errors import UsageError

DATE_PARTS = ("year", "month", "day")
PARTS = ("host", *DATE_PARTS)
# The orders of a field and a value for which an operator holds: -1 if the field is less. `!=` is "not `=`".
ORDERS = {"=": (0,), "!=": (0,), "<": (-1,), "<=": (-1, 0), ">": (1,), ">=": (0, 1)}
# These two are in the syntax that Python and Arrow share.
NUMBER = r"[+-]?(?:[0-9]+\.?[0-9]*|\.[0-9]+)(?:[eE][+-]?[0-9]{1,4})?"
DATE = r"[0-9]{4}-(?:0[1-9]|1[0-2])(?:-[0-9]{2}(?:[T ].+)?)?"

_CONDITION = re.compile(r"""\s*("[^"]*"|'[^']*'|[^=!<>~]*?)\s*(~|[=!<>][=!<>~]*)\s*(.*?)\s*""", re.DOTALL)
_SECOND_CONDITION = re.compile(r"(?:\s(?:and|or)\s|&&|\|\|)\s*\S+?\s*[!=<>~]", re.IGNORECASE)


class Condition(NamedTuple):
    """One --where."""

    text: str  # as it was given
    field: str
    operator: str
    value: str
    kind: str  # how the value compares: as a "number", "date", "boolean" or "text"; or else it is a "pattern"


@lru_cache(maxsize=256)
def parse_condition(text: str) -> Condition:
    """Parses `FIELD OP VALUE`. Raises UsageError."""

    def wrong(problem: str) -> UsageError:
        return UsageError(f"\0--where\0 {text!r} {problem}")

    match = _CONDITION.fullmatch(text)
    if not match or not match[1] or match[2] not in (*ORDERS, "==", "~"):
        raise wrong("is not FIELD OP VALUE, with one of = != < <= > >= ~; write it in quotes, as 'stars >= 4'")
    if re.search("[\ud800-\udfff]", text):
        raise wrong("is not valid UTF-8; type it in a UTF-8 locale")
    operator, value = "=" if match[2] == "==" else match[2], _unquoted(match[3])
    as_text = f'to compare text, put "{value}" in those quotes'
    if operator == "~" and match[3]:
        kind = "pattern"
    elif value != match[3]:
        kind = "text"
    elif not value or value.lower() == "null":
        raise wrong(f"has no value; '{match[1]} ~ .' keeps the records that have one. Or {as_text}")
    elif _SECOND_CONDITION.search(value):
        raise wrong(
            "has two conditions; repeat \0--where\0 if both must hold, and write alternatives as 'lang ~ en|fr'"
        )
    elif re.fullmatch(NUMBER, value):
        kind = "number"
    elif re.fullmatch(DATE, value) and _is_date(value):
        kind = "date"
    elif operator[0] in "<>" and re.match("[+-]?[0-9]", value):
        raise wrong(f"needs a number such as 1000.5, or a date such as 2021-03-04; {as_text}")
    else:
        kind = "boolean" if value.lower() in ("true", "false") else "text"
    if kind == "pattern" and (problem := _fault_in(value)):
        raise wrong(f"has no regular expression in the syntax of RE2 ({problem}); mend it")
    return Condition(text, _unquoted(match[1]), operator, value, kind)


def split_part(name: str) -> tuple[str, str | None]:
    """Splits `url:host` into the field and the part of it that is wanted. Any other name has no part."""
    field, _, part = name.rpartition(":")
    return (field, part) if field and part in PARTS else (name, None)


def _unquoted(text: str) -> str:
    is_quoted = len(text) > 1 and text[0] == text[-1] and text[0] in "\"'" and text[0] not in text[1:-1]
    return text[1:-1] if is_quoted else text


def _is_date(value: str) -> bool:
    from datetime import datetime

    try:
        return len(value) == len("2021-03") or bool(datetime.fromisoformat(value))
    except ValueError:
        return False


def _fault_in(pattern: str) -> str | None:
    import pyarrow as pa
    import pyarrow.compute as pc

    try:
        pc.match_substring_regex(pa.nulls(1, pa.string()), pattern)
    except pa.ArrowInvalid as error:
        return str(error).removeprefix("Invalid regular expression: ")
    return None
