"""Tells from raw JSON, without parsing it, that a key is not there. It errs towards "it may be"."""

from __future__ import annotations

import re
from collections.abc import Collection, Iterable
from itertools import combinations

from cluster.inputs.records import fields

_PLAIN_NAME = re.compile(r"[\w.-]+", re.ASCII)
_ESCAPED_PLAIN = re.compile(rb"\\u00(?:2[dDeE]|3\d|[4-7])")
_PADDING = rb"(?:[\s\x80-\xff]|\\[tnrf]|\\u....)*+"


def may_hold(data: bytes, path: str) -> bool:
    """Whether any record could have the field."""
    parts = path.split(".")
    if len(parts) > 1 and fields.is_text(parts[-1]) and may_hold(data, path.rpartition(".")[0]):
        return True
    return _may_have_key(data, [".".join(parts[start:]) for start in range(len(parts))], other_than=())


def may_spell_otherwise(data: bytes, paths: Iterable[str], keys: Iterable[str]) -> bool:
    """Whether any record could reach one of the paths by other keys than these."""
    split, keys = [path.split(".") for path in paths], set(keys)
    # An object may stand for its text, and a string for a final `text`.
    parts = {part for each in split for part in each if part != fields.TEXT} | (keys & {fields.TEXT})
    if parts != keys or len(set(map(fields.folded, parts))) < len(parts):
        return True
    # A key may hold dots, so it can stand for several parts in a row.
    runs = {".".join(each[start:end]) for each in split for start, end in combinations(range(len(each) + 1), 2)}
    return _may_have_key(data, parts | runs, other_than=parts)


def _may_have_key(data: bytes, names: Collection[str], other_than: Collection[str]) -> bool:
    if not all(map(_PLAIN_NAME.fullmatch, names)) or _ESCAPED_PLAIN.search(data):
        return True
    excluded = b"".join(b'(?!%s")' % re.escape(name.encode()) for name in other_than)
    wanted = b"|".join(re.escape(name.encode()) for name in names)
    return re.search(rb'"%s%s(?i:%s)%s"\s*:' % (excluded, _PADDING, wanted, _PADDING), data) is not None
