"""Spells values of any Arrow type as text."""

from __future__ import annotations

import base64
import datetime
import decimal
import json
import math
from typing import Any


def json_text(value: Any) -> str:
    return json.dumps(_simplified(value), ensure_ascii=False)


def plain_text(value: Any) -> str:
    """Spells a cell of a TSV or CSV: nothing for null, and JSON for a list or a record."""
    if value is None:
        return ""
    if isinstance(value, float):
        return repr(value)
    simple = _simplified(value)
    return simple if isinstance(simple, str) else json.dumps(simple, ensure_ascii=False)


def _simplified(value: Any) -> Any:
    """Converts a value to JSON's own types."""
    match value:
        case None | int() | str():
            return value
        case float():
            return value if math.isfinite(value) else None
        case dict():
            return {name: _simplified(item) for name, item in value.items()}
        case list() | tuple():
            return [_simplified(item) for item in value]
        case bytes():
            return base64.b64encode(value).decode()
        case datetime.date() | datetime.time():
            return value.isoformat()
        case datetime.timedelta():
            return value.total_seconds()
        case decimal.Decimal():
            return format(value, "f")
    return str(value)
