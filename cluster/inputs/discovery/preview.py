"""Reads only the start of each file, before any job: for --dry-run, and to catch a misspelt field early."""

from __future__ import annotations

import contextlib
from collections import Counter
from collections.abc import Iterator, Sequence

from cluster.errors import Unreadable
from cluster.inputs import report
from cluster.inputs.content import Content
from cluster.inputs.detection import BinaryFile
from cluster.inputs.discovery.search import Found
from cluster.inputs.encodings import is_utf8
from cluster.inputs.formats import TEXT, type_of
from cluster.inputs.open_piece import HEAD, OpenPiece
from cluster.inputs.pieces import is_ruled_out, peek, texts_in_fields
from cluster.inputs.records import required
from cluster.messages import Message
from cluster.model import Piece, Source
from cluster.options import Reading


def describe(found: Found, reading: Reading) -> Iterator[str]:
    """Yields a printable line for each entry: "read", "pass over" or "refuse"; its name; and as what, or why."""
    for cells in _verdicts(found, reading):
        yield "\t".join(cell if cell.isprintable() else repr(cell) for cell in cells)


def _verdicts(found: Found, reading: Reading) -> Iterator[tuple[str, str, str]]:
    for source in found.sources:
        try:
            if is_ruled_out(source, reading):
                yield "pass over", source.name, Message("file in a folder that \0--where\0 rules out")
                continue
            yield "read", source.name, _look_at(source, reading)
        except BinaryFile:
            yield "pass over", source.name, report.PASSED_OVER["binary"][0]
        except Unreadable as error:
            yield "refuse", source.name, str(error)
    for name, why in found.passed_over:
        yield "pass over", name, report.PASSED_OVER[why][0]
    for name, reason in found.refusals:
        yield "refuse", name, reason


def _look_at(source: Source, reading: Reading) -> str:
    with peek(Piece(source, 0, source.size), reading) as piece:
        facts = [piece.format.name]
        if piece.format.has_fields:
            _read_first_texts(piece)
            facts.append(f"field {' and '.join(reading.fields)}")
        else:
            content = Content(piece)
            # Up to an ASCII byte, so as not to end in mid-character.
            whole = len(content.head) < HEAD // 2
            content.checked(content.head if whole else content.head.rstrip(bytes(range(128, 256))), 0)
            if piece.format is TEXT and not is_utf8(content.encoding):
                facts.append(content.encoding)
    facts += ["markup"] * piece.tallies[report.MARKUP_FILES] + ([piece.compression] if piece.compression else [])
    return ", ".join([*facts, f"{source.size:,} bytes"])


def check_schemas(reading: Reading, sources: Sequence[Source]) -> None:
    """Raises MissingField if every file has a schema, and none has some field. It stops once all have been met."""
    paths = required.required_names(reading)
    formats = (type_of(source, reading).format for source in sources)
    if not (paths and all(format.is_typed or format.is_separated for format in formats)):
        return
    tallies: Counter[str] = Counter()
    for source in sources:
        try:
            with peek(Piece(source, 0, 0), reading) as piece:
                _read_first_texts(piece)
        except (Unreadable, BinaryFile):
            return  # the job will name the file, which may be the one with the field
        tallies.update(piece.tallies)
        if tallies[required.UNDECIDED] or not required.missing_names(reading, tallies):
            return
    required.check_tallies(reading, tallies)


def _read_first_texts(piece: OpenPiece) -> None:
    with contextlib.closing(texts_in_fields(piece)) as texts:
        next(texts, None)
