"""Options that can apply to some files only, such as `--encoding 'old/*=cp1252'`."""

from __future__ import annotations

import glob
import re
import shlex
from functools import lru_cache

from cluster.inputs import naming
from cluster.inputs.filesystems.urls import is_url
from cluster.options.values import split_scope


def value_for(name: str, values: tuple[str, ...]) -> str | None:
    """An option's value for the file of this name: that of the last glob to match, or else the one without a glob."""
    for pattern, value in _compiled(values) if values else ():
        if pattern is None or pattern.search(name):
            return value
    return None


def is_singled_out(name: str, values: tuple[str, ...]) -> bool:
    """Whether one of the option's globs matches the file."""
    return any(pattern and pattern.search(name) for pattern, _ in _compiled(values))


def advice(name: str, option: str, value: str) -> str:
    """The option as a user would type it to apply to this one file, marked for a message."""
    anchor = "" if name.startswith("/") or name == "-" or is_url(name) else "./"
    return f"\0{option} {shlex.quote(f'{anchor}{glob.escape(name)}={value}')}\0"


@lru_cache(maxsize=64)
def _compiled(values: tuple[str, ...]) -> list[tuple[re.Pattern[str] | None, str]]:
    scoped = sorted(map(split_scope, reversed(values)), key=lambda pair: pair[0] is None)
    return [(None if scope is None else naming.path_filter([scope]), value) for scope, value in scoped]
