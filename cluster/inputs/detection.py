"""Decides what a file is, from its name and its first bytes, and refuses what no reader can take."""

from __future__ import annotations

import re

from cluster.config import KIB
from cluster.errors import ClusterError, Unreadable
from cluster.inputs import formats, per_file, report
from cluster.inputs.division import is_divisible
from cluster.inputs.encodings import decoded, marked_encoding
from cluster.inputs.formats import (
    ARCHIVE_ENDINGS,
    FORMATS,
    MARKUP_ENDINGS,
    OFFICE_ENDINGS,
    TEXT,
    FileType,
    signature_of,
)
from cluster.inputs.open_piece import OpenPiece
from cluster.options import DEFAULT_FIELD

SNIFFED = 8 * KIB  # a NUL in this much of a file's text makes it binary

_ZIP, _OLD_OFFICE = b"PK\3\4", b"\xd0\xcf\x11\xe0"
_OPENS_OBJECT = re.compile(rb"\s*\{")
_OPENS_MARKUP = re.compile(rb'\s*(?:<[A-Za-z!?]|(?:\[\s*)?\{\s*")')
_ARCHIVE = "it is an archive, which may hold text; unpack it, or leave it out with \0--exclude\0"


class BinaryFile(ClusterError):
    """Raised for a file that holds no text and is not expected to, so that it is passed over."""


def detect(piece: OpenPiece) -> bool:
    """Sets the piece's format, and says whether it has anything to read. Raises Unreadable or BinaryFile.

    The planner cuts files by their names alone. If a file turns out to be one that can't be cut, its first piece reads
    all of it.
    """
    _require_content(piece)
    if not piece.named_as.forced:
        piece.format = FORMATS.get(signature_of(piece.head), piece.format)
    if piece.format.is_text:
        _detect_text(piece)
    if not piece.format.has_fields and piece.reading.names_fields():
        _require_no_fields(piece)
    if not (piece.is_whole or is_divisible(piece)):
        piece.start, piece.end = 0, piece.source.size
        return piece.first
    return True


def is_plain(named_as: FileType, data: bytes) -> bool:
    """A quick test that `detect` would find these bytes, the whole of a file, to be text, and have nothing to say."""
    if data.find(0, 0, SNIFFED) >= 0 or signature_of(data) or named_as.ending in ARCHIVE_ENDINGS:
        return False
    return named_as.forced or not (_OPENS_OBJECT.match(data) or _is_markup(named_as, data))


def _require_no_fields(piece: OpenPiece) -> None:
    """Refuses a file without records if the job names a field, unless its folders give that."""
    from cluster.inputs.records.criteria import Criteria  # slow to import, for Arrow and numpy
    from cluster.inputs.records.required import note_fields

    criteria = Criteria(piece.source.name, piece.reading)
    lacking = {operand.path for operand in criteria.operands if not operand.has_default}
    if (piece.reading.field or lacking) and piece.head.strip():
        is_of_lines = piece.format is TEXT and lacking == {DEFAULT_FIELD} and not piece.reading.field
        way_out = piece.advice("--as", "lines" if is_of_lines else "csv")
        raise Unreadable(
            f"it has no fields, as it is read as {piece.format.name}; count it without \0--field\0, \0--where\0 and "
            f"\0--by\0 FIELD, or if it holds records, name their format, as in {way_out}"
        )
    criteria.group_of_file()  # raises if a folder lacks a part that is asked for
    note_fields(piece.tallies, piece.reading, criteria.from_folders)


def _require_content(piece: OpenPiece) -> None:
    """Refuses a file whose content is elsewhere, or packed in a way that we don't open."""
    named_as, signature = piece.named_as, signature_of(piece.raw_head)
    by_name = formats.BY_ENDING.get(named_as.ending, TEXT)
    if not named_as.forced and named_as.format is not by_name:  # only a web server's text/html overrules an ending
        way_out = piece.advice("--as", by_name.name)
        raise Unreadable(
            "its server sends a web page, such as a login page; check the URL and its login, "
            f"or if the server is mistaken, give {way_out}"
        )
    if signature == "pointer" and not (named_as.forced and named_as.format is TEXT):
        raise Unreadable("it is a Git LFS pointer, not the file itself; fetch the file with `git lfs pull`")
    if named_as.ending in ARCHIVE_ENDINGS and not _is_insisted_on(piece):
        raise Unreadable(_ARCHIVE)
    # pandas users often name a file .parquet.gz for the compression inside it.
    if named_as.compression and not signature:
        way_out = "download or compress it again, or if it is already unpacked, drop its last ending"
        raise Unreadable(f"it is not {named_as.compression} data, or is cut off; {way_out}")
    if piece.compression and formats.compression_by_signature(piece.head):
        raise Unreadable("it is compressed twice; unpack it once")


def _detect_text(piece: OpenPiece) -> None:
    named_as = piece.named_as
    encoding = marked_encoding(piece.head) or named_as.encoding
    head = decoded(piece.head, encoding, "replace").encode() if encoding else piece.head
    if b"\0" in head[:SNIFFED]:
        _judge_binary(piece, head)
    if piece.format is not TEXT or named_as.forced:
        return
    if _OPENS_OBJECT.match(head):
        from cluster.inputs.readers.json import opens_with_record  # slow to import, for Arrow and numpy

        if opens_with_record(head):
            piece.format = formats.JSON_LINES
            return
    piece.tallies[report.MARKUP_FILES] += piece.first and _is_markup(named_as, head)


def _is_markup(named_as: FileType, head: bytes) -> bool:
    return named_as.ending in MARKUP_ENDINGS or bool(not named_as.ending and _OPENS_MARKUP.match(head))


def _judge_binary(piece: OpenPiece, head: bytes) -> None:
    """Returns only if the file is to be read in spite of its NULs."""
    ending, nul = piece.named_as.ending, head.index(0)
    if not _is_insisted_on(piece):
        if head[257:262] == b"ustar":
            raise Unreadable(_ARCHIVE)
        if head.startswith(_ZIP) and not ending:
            raise Unreadable(
                "it is a zip archive, as office files are too; unpack it, or if it is an office file, "
                f"name its format, as in {piece.advice('--as', 'docx')}"
            )
        if ending in OFFICE_ENDINGS or (head.startswith(_OLD_OFFICE) and not ending):
            raise Unreadable("it is in an office format that can't be read here; save it as .docx, .xlsx or PDF")
        if not (piece.source.named or ending in formats.KNOWN_ENDINGS):
            raise BinaryFile
    # Read as UTF-8, such a file would fall apart into single letters.
    high, low = head[nul % 2 : 256 : 2], head[1 - nul % 2 : 256 : 2]
    if high.count(0) > max(1, len(high) // 2) and 0 not in low:
        way_out = piece.advice("--encoding", "utf-16-le" if nul % 2 else "utf-16-be")
        raise Unreadable(f"it looks like UTF-16 with no byte order mark; read it with {way_out}")
    if not piece.named_as.forced:
        way_out = piece.advice("--as", piece.format.name)
        raise Unreadable(
            f"it is binary (a NUL at byte {nul}); save it as UTF-8 text, or read it as it is with {way_out}"
        )


def _is_insisted_on(piece: OpenPiece) -> bool:
    """Whether the user has given --as for this very file, rather than for all that a folder holds."""
    source = piece.source
    return piece.named_as.forced and (source.named or per_file.is_singled_out(source.name, piece.reading.format))
