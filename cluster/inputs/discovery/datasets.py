"""Passes over the files of a data set that a job has no use for: its README and the like, and its caches."""

from __future__ import annotations

import json
import os
import re
from collections.abc import Callable, Sequence
from contextlib import suppress
from itertools import filterfalse, groupby

from cluster.errors import Unreadable
from cluster.inputs.discovery.lists import read_whole
from cluster.inputs.discovery.search import Found, PassedOver
from cluster.inputs.formats import TEXT, type_of
from cluster.model import Piece, Source
from cluster.options import Reading

_OF_DATASETS = ("dataset_info.json", "dataset_infos.json", "dataset_dict.json", "state.json")
_DESCRIPTION = re.compile(rf"(?:^|/)(?:_|(?:(?i:readme|licen[cs]e)[^/]*|{'|'.join(_OF_DATASETS)})\Z)")


def without_descriptions(found: Found, reading: Reading) -> Found:
    """Passes over the files that describe a data set, in place."""
    if unused := set(descriptions(found.sources, reading)):
        found.sources = [source for source in found.sources if source not in unused]
        # An empty one, such as the _SUCCESS of a cleaned copy, is not worth a note.
        found.passed_over += [PassedOver(source.name, "description") for source in sorted(unused) if source.size]
    return found


def descriptions(
    sources: Sequence[Source], reading: Reading, verdict_on: Callable[[Source, Reading], bool | None] | None = None
) -> list[Source]:
    """Returns the files that describe a data set, or repeat it. One that the user named is never one.

    A description has such a name, lacks the counted fields, and lies among files that all hold records.
    `verdict_on` stands in for `holds_records`, for a caller that remembers its answers.
    """
    # A folder whose name starts with _, such as Delta's _delta_log, counts too, unless it holds all the input.
    shared = len(os.path.commonprefix([source.name for source in sources]).rpartition("/")[0])  # noqa: RUF071

    def describes(source: Source) -> bool:
        return not source.named and _DESCRIPTION.search(source.name, shared) is not None

    caches = _caches(sources)
    if not (suspects := list(filter(describes, sources))):
        return caches
    any_records = False
    for source in filterfalse(describes, sources):
        if (verdict := (verdict_on or holds_records)(source, reading)) is False:
            return caches
        any_records |= bool(verdict)
    lacking = [source for source in suspects if not _has_fields(source, reading)]
    return caches + lacking if any_records or lacking != suspects else caches


def _has_fields(source: Source, reading: Reading) -> bool:
    from cluster.inputs.pieces import own_fields  # slow to import, for Arrow and numpy

    return not source.name.endswith(_OF_DATASETS) and bool(own_fields(source, reading, reading.fields))


def _caches(sources: Sequence[Source]) -> list[Source]:
    """Returns the Arrow files that a `state.json` beside them does not list, as Hugging Face's `datasets` writes it."""
    caches: list[Source] = []
    arrow_files = (source for source in sources if source.name.endswith(".arrow") and not source.named)
    for folder, files in groupby(arrow_files, lambda source: os.path.dirname(source.path)):
        with suppress(OSError, Unreadable, ValueError, LookupError, TypeError):  # it is no such data set
            listed = {
                f"{folder}/{each['filename']}" for each in json.loads(read_whole(f"{folder}/state.json"))["_data_files"]
            }
            caches += [source for source in files if source.path not in listed]
    return caches


def holds_records(source: Source, reading: Reading) -> bool | None:
    """Whether a file holds records rather than text; None if it is empty, binary or refused."""
    named_as = type_of(source, reading)
    if named_as.forced or named_as.format is not TEXT:
        return named_as.format.has_fields
    from cluster.inputs.detection import BinaryFile  # slow to import, for Arrow and numpy
    from cluster.inputs.pieces import peek

    unasked = Reading(format=reading.format, encoding=reading.encoding)  # with --field, text would be refused
    try:
        with peek(Piece(source, 0, source.size), unasked) as piece:
            return piece.format.has_fields if piece.head.strip() else None
    except (BinaryFile, Unreadable):
        return None
