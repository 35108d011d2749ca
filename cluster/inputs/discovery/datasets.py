"""Tells the files that describe a data set, such as its README, from those that hold its records."""

from __future__ import annotations

import os
import re
from collections.abc import Callable, Sequence
from contextlib import closing
from itertools import filterfalse

from cluster.errors import Unreadable
from cluster.inputs.discovery.search import Found, PassedOver
from cluster.inputs.filesystems.checksums import unchecked
from cluster.inputs.filesystems.local import open_here
from cluster.inputs.formats import TEXT, type_of
from cluster.model import Piece, Source
from cluster.options import Reading

_NAMES = r"(?i:readme|licen[cs]e)[^/]*|dataset_(?:infos?|dict)\.json|state\.json"
_DESCRIPTION = re.compile(rf"(?:^|/)(?:_|(?:{_NAMES})\Z)")


def without_descriptions(found: Found, reading: Reading) -> Found:
    """The same search result, with the files that describe a data set passed over."""
    names = {source.name for source in descriptions(found.sources, reading)}
    if names:
        found.sources = [source for source in found.sources if source.name not in names]
        found.passed_over += [PassedOver(name, "description") for name in sorted(names)]
    return found


def descriptions(
    sources: Sequence[Source], reading: Reading, verdict_on: Callable[[Source, Reading], bool | None] | None = None
) -> list[Source]:
    """Those with a description's name, if all the others hold records. A file that the user named is never one.

    `verdict_on` stands in for `holds_records`, for a caller that remembers its answers.
    """
    # A folder whose name starts with _, such as Delta's _delta_log, counts too, unless it holds all the input.
    shared = len(os.path.commonprefix([source.name for source in sources]).rpartition("/")[0])  # noqa: RUF071

    def describes(source: Source) -> bool:
        return not source.named and _DESCRIPTION.search(source.name, shared) is not None

    if not any(map(describes, sources)):
        return []
    any_records = False
    for source in filterfalse(describes, sources):
        if (verdict := (verdict_on or holds_records)(source, reading)) is False:
            return []
        any_records |= bool(verdict)
    return list(filter(describes, sources)) if any_records else []


def holds_records(source: Source, reading: Reading) -> bool | None:
    """None for a file that adds nothing either way: an empty, binary or refused one."""
    named_as = type_of(source, reading)
    if named_as.forced or named_as.format is not TEXT:
        return named_as.format.has_fields
    from cluster.inputs.detection import BinaryFile, detect
    from cluster.inputs.open_piece import OpenPiece

    try:
        with closing(open_here(unchecked(source))) as file:
            unasked = Reading(format=reading.format, encoding=reading.encoding)  # or text would be refused
            piece = OpenPiece(Piece(source, 0, source.size), unasked, file, lambda size: None)
            detect(piece)
    except (BinaryFile, Unreadable):
        return None
    return piece.format.has_fields if piece.head.strip() else None
