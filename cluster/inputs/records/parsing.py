"""Reads a field's values, of any scalar type, as names, numbers, dates or URLs.

What can't be read so comes out as missing. `is_filled` tells that from a value that was missing to begin with.
"""

from __future__ import annotations

import re
from bisect import bisect
from contextlib import suppress
from datetime import UTC, datetime, timedelta
from decimal import Decimal

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from pyarrow import types

from cluster import arrow, text
from cluster.inputs.records import arrays
from cluster.inputs.records.fields import listing
from cluster.options.conditions import NUMBER

NO_TIME = np.iinfo(np.int64).min
DAY = 86_400 * 10**6
_EPOCH = datetime(1970, 1, 1, tzinfo=UTC)
_TIMES = range(-62_135_596_800 * 10**6, 253_402_300_800 * 10**6)  # the years 1 to 9999, in microseconds
_MICROSECONDS = {"D": DAY, "s": 10**6, "ms": 10**3, "us": 1}
_UNITS = {"year": "Y", "month": "M", "day": "D"}
_LEAST_UNIX_TIME = 10**8  # a smaller number is more likely a spreadsheet's day or some such
# Numbers that are surely Unix times, in seconds or in milliseconds, and the microseconds in each unit.
UNIX_TIMES = {range(_LEAST_UNIX_TIME, 19 * 10**8): 10**6, range(21 * 10**10, 10**13): 10**3}
_DAY = r"(?:19|20)\d\d(?:0[1-9]|1[0-2])(?:0[1-9]|[12]\d|3[01])"
HOUR_OR_UNIX_TIME = rf"{_DAY}(?:[01]\d|2[0-3])(?:\.0)?"
_COMPACT_DATE = rf"([12]\d{{7}}(?!\d)|{_DAY})(\d{{4}}|\d{{6}}|\d{{9}})?(?:\.0)?"
_HOST = (
    r"^(?:(?:[a-zA-Z][a-zA-Z0-9+.-]*:)?//(?:[^/?#]*@)?(?P<host>\[[^]]+\]|[^/?#:@\s]+)"
    r"|(?P<bare>(?:[^/?#:@\s.]+\.)+[^/?#:@\s.0-9][^/?#:@\s.]*|[0-9]+(?:\.[0-9]+){3}))(?::[0-9]*)?(?:[/?#]|$)"
)


def is_filled(values: pa.Array) -> np.ndarray:
    """Says which values are not null, NaN or blank."""
    if types.is_floating(values.type):
        return ~np.isnan(numbers(values))
    return arrays.lengths_of(arrays.names(values)) > 0 if arrays.is_string(values.type) else arrow.present(values)


def shown(values: pa.Array, chosen: np.ndarray) -> str:
    """Quotes the first of the chosen values, for a message."""
    return listing(arrays.names(values.slice(int(chosen.argmax()), 1)).to_pylist())


def is_number(kind: pa.DataType) -> bool:
    return bool(types.is_integer(kind) or types.is_floating(kind))


def is_time(kind: pa.DataType) -> bool:
    return bool(types.is_timestamp(kind) or types.is_date(kind))


def numbers(values: pa.Array) -> np.ndarray:
    """Returns the nearest floats, with NaN for what is no number. Floats keep their width."""
    if not is_number(values.type):
        values = arrays.names(values)
        values = _where(values, arrays.lengths_of(values) > 0)
        if (cast := _cast(values, pa.float64())) is None:
            is_numeric = pc.match_substring_regex(values, f"^(?:{NUMBER}|[+-]?(?i:inf|infinity))$")
            cast = _where(values, arrow.booleans_of(is_numeric)).cast(pa.float64())
        values = cast
    values = values if types.is_floating(values.type) else values.cast(pa.float64(), safe=False)
    return np.where(arrow.present(values), arrow.numbers_of(values, f"f{values.type.byte_width}"), np.nan)


def times(values: pa.Array, part: str | None = None) -> np.ndarray:
    """Returns microseconds since 1970 in UTC, or NO_TIME. A date that is too vague to have the `part` is none."""
    if is_time(values.type):
        return _microseconds(values)
    if not is_number(values.type):
        values = arrays.names(values)
        values = _where(values, arrays.lengths_of(values) > 0)
        for kind in pa.timestamp("us"), pa.timestamp("us", "UTC"):
            if (cast := _cast(values, kind)) is not None:
                return _microseconds(cast)
    if (cast := values if is_number(values.type) else _cast(values, pa.float64())) is not None:
        found, known = numbers(cast).astype(np.float64), arrow.present(cast)
        for span, scale in UNIX_TIMES.items():
            if ((found >= span.start) & (found < span.stop))[known].all():
                return np.where(known, np.rint(found * scale), NO_TIME).astype(np.int64)
    coded = arrays.names(values).dictionary_encode()
    distinct = np.array([time_of(each, part) for each in coded.dictionary.to_pylist()], np.int64)
    return distinct[arrow.numbers_of(coded.indices, np.int32)]


def time_of(value: str, part: str | None = None) -> int:
    """Returns one date's microseconds since 1970, or NO_TIME if it has no reading, or two."""
    if compact := re.fullmatch(_COMPACT_DATE, value):
        value = f"{compact[1]}T{(compact[2] or '00')[:6]}"
    elif re.fullmatch(NUMBER, value) and not re.fullmatch(r"\d{4}(\.0)?", value):
        return NO_TIME if re.fullmatch(HOUR_OR_UNIX_TIME, value) else _unix_time(value)
    elif re.match(r"\d{4}-\d\d-\d\d[/-]\d{4}", value):  # a span of days, whose end both parsers would take for a time
        return NO_TIME
    try:
        time = datetime.fromisoformat(value)
    except ValueError:
        from cluster.inputs.records.dates import spelled_time  # slow to import, for dateutil

        if (spelled := spelled_time(value.removesuffix(".0"), part)) is None:
            return NO_TIME
        time = spelled
    since = (time.replace(tzinfo=time.tzinfo or UTC) - _EPOCH) // timedelta(microseconds=1)
    return since if since in _TIMES else NO_TIME


def _unix_time(value: str) -> int:
    size = abs(number := Decimal(value))
    if 0 < size < _LEAST_UNIX_TIME or size >= 10**19:
        return NO_TIME
    since = int(number.scaleb(6 - 3 * bisect((10**11, 10**14, 10**17), size)))
    return since if since in _TIMES else NO_TIME


def _microseconds(values: pa.Array) -> np.ndarray:
    unit = getattr(values.type, "unit", "D" if types.is_date32(values.type) else "ms")
    stored = arrow.numbers_of(values, f"i{values.type.byte_width}").astype(np.int64)
    stored, scale = (stored // 1000, 1) if unit == "ns" else (stored, _MICROSECONDS[unit])
    known = arrow.present(values) & (stored >= _TIMES.start // scale) & (stored < _TIMES.stop // scale)
    return np.where(known, stored * scale, NO_TIME)


def part_of(values: pa.Array, part: str) -> pa.Array:
    """Returns the host of each URL, or the year, month or day of each date, as strings with nulls."""
    if part == "host":
        named, bare = pc.extract_regex(arrays.names(values), _HOST).flatten()
        hosts = pc.ascii_trim(pc.binary_join_element_wise(named, bare, arrow.from_list([b""])[0]), "[].")
        return _where(text.lower(hosts), arrow.present(hosts))
    found = times(values, part)
    distinct, places = np.unique(found.view("M8[us]").astype(f"M8[{_UNITS[part]}]").view(np.int64), return_inverse=True)
    spellings = arrow.from_list(distinct.view(f"M8[{_UNITS[part]}]").astype("S").tolist())
    return _where(arrays.take(spellings, places), found != NO_TIME)


def _cast(strings: pa.Array, kind: pa.DataType) -> pa.Array | None:
    with suppress(pa.ArrowInvalid):
        strings[:8].cast(kind)  # failing costs as much for each value as parsing ten
        return strings.cast(kind)
    return None


def _where(strings: pa.Array, known: np.ndarray) -> pa.Array:
    """Makes the other strings null."""
    return arrow.from_buffers(*arrow.buffers_of(strings), arrow.bitmap(known))
