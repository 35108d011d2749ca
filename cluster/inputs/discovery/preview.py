"""What --dry-run prints. It opens each file and reads only its start."""

from __future__ import annotations

import contextlib
from collections.abc import Iterator

from cluster.errors import Unreadable
from cluster.inputs import report
from cluster.inputs.content import content_of
from cluster.inputs.crashes import crash_refused
from cluster.inputs.detection import BinaryFile, detect
from cluster.inputs.discovery.search import Found
from cluster.inputs.encodings import is_utf8
from cluster.inputs.filesystems.checksums import unchecked
from cluster.inputs.filesystems.local import open_here
from cluster.inputs.formats import TEXT
from cluster.inputs.open_piece import HEAD, OpenPiece
from cluster.model import Piece, Source
from cluster.options import Reading


def describe(found: Found, reading: Reading) -> Iterator[str]:
    """A line for each entry, safe to print: "read", "pass over" or "refuse"; its name; and as what, or why."""
    for cells in _verdicts(found, reading):
        yield "\t".join(cell if cell.isprintable() else repr(cell) for cell in cells)


def _verdicts(found: Found, reading: Reading) -> Iterator[tuple[str, str, str]]:
    for source in found.sources:
        try:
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
    with contextlib.closing(open_here(unchecked(source))) as file:
        piece = OpenPiece(Piece(source, 0, source.size), reading, file, lambda size: None)
        with crash_refused(piece):
            detect(piece)
            facts = [piece.format.name]
            if piece.format.has_fields:
                with contextlib.closing(piece.reader.texts(piece)) as texts:
                    next(texts, None)
                facts.append(f"field {' and '.join(reading.fields)}")
            else:
                with content_of(piece) as content:
                    # Up to an ASCII byte, so as not to end in mid-character.
                    whole = len(content.head) < HEAD // 2
                    content.checked(content.head if whole else content.head.rstrip(bytes(range(128, 256))), 0)
                    if piece.format is TEXT and not is_utf8(content.encoding):
                        facts.append(content.encoding)
        facts += ["markup"] * piece.tallies[report.MARKUP_FILES] + ([piece.compression] if piece.compression else [])
    return ", ".join([*facts, f"{source.size:,} bytes"])
