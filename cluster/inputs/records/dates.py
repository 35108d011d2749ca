"""Reads dates as people and programs spell them. dateutil would guess, so each is parsed in every way that it might."""

from __future__ import annotations

import re
from datetime import datetime, timedelta
from functools import lru_cache

from dateutil import parser

# The hours of the zones that a mail's date may name (RFC 5322, 4.3). Other names have several meanings.
_ZONES = {"UT": 0, "EDT": -4, "EST": -5, "CDT": -5, "CST": -6, "MDT": -6, "MST": -7, "PDT": -7, "PST": -8}
_LONGEST = 100
# dateutil would turn the sign of `GMT+0200` around. Mail and JavaScript add the zone's name in brackets.
_NOISE = re.compile(r"(?:GMT|UTC)(?=[+-])|\(.*\)$|(?<=/\d{4}):")
_CLOCK = re.compile(r"(?<![\d:+-])([01]?\d|2[0-3]):([0-5]\d):([0-5]\d)\b(?!.*[AaPp]\.?[Mm]?\b)")


def spelled_time(value: str, part: str | None) -> datetime | None:
    """Returns the one reading of a date with a year of four digits, if it has the `part`: a month or a day."""
    if len(value) > _LONGEST or not re.search(r"\d{4}", value):
        return None
    value, time_of_day = _NOISE.sub(" ", value), timedelta()
    if clock := _CLOCK.search(value):  # parsing is slow, so it is done once for each day
        value = value.replace(clock[0], "00:00:00")
        time_of_day = timedelta(hours=int(clock[1]), minutes=int(clock[2]), seconds=int(clock[3]))
    time = _one_reading(value, part)
    return time and time + time_of_day


@lru_cache(maxsize=1 << 16)
def _one_reading(value: str, part: str | None) -> datetime | None:
    try:
        # What the value lacks is taken from the default, and so differs between two.
        time, other = (parser.parse(value, default=datetime(n, n, n), tzinfos=_offset) for n in (1, 2))
        if not re.match(r"\d{4}", value) and parser.parse(value, default=time, dayfirst=True, tzinfos=_offset) != time:
            return None
        time.utcoffset()  # raises if it is a day or more
    except (ValueError, ArithmeticError, KeyError):
        return None
    has_day = time.day == other.day
    has_enough = (time.month == other.month or not (has_day or part == "month")) and (has_day or part != "day")
    return time if has_enough and re.search(rf"\b{time.year:04}(?!\d)", value) and time.year == other.year else None


def _offset(zone: str | None, seconds: int | None) -> int:
    return 3600 * _ZONES[zone or "UT"] if seconds is None else seconds
