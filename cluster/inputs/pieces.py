"""Reads one piece of a task's input, from opening its file to tallying or refusing it."""

from __future__ import annotations

from collections.abc import Callable, Generator, Iterator, Sequence
from contextlib import closing, contextmanager
from typing import TYPE_CHECKING, TypeVar

from cluster.errors import Unreadable
from cluster.inputs import report
from cluster.inputs.crashes import crash_refused
from cluster.inputs.detection import BinaryFile, detect
from cluster.inputs.filesystems.checksums import unchecked
from cluster.inputs.filesystems.opening import open_source
from cluster.inputs.open_piece import OpenPiece
from cluster.inputs.readers.interface import reader_of
from cluster.inputs.records.folders import is_ruled_out
from cluster.model import Piece, TaskContext
from cluster.options import Reading

if TYPE_CHECKING:
    from cluster.inputs.records.columns import Records, TextBatch

T = TypeVar("T")


def read_records(
    context: TaskContext, piece: Piece, reading: Reading, columns: Sequence[str] | None, whole_files: bool = False
) -> Iterator[Records]:
    """Yields the records in file order, in batches whose schemas may differ. JSON with no Arrow type comes as dicts.

    `columns` match as --field does, and come out as they are spelled here; None asks for all. Where one is lacking, the
    names of the other columns come with nulls, so that the caller can say what there is. A file without
    records gives one for each line or, with `whole_files`, one in all.
    """

    def read(opened: OpenPiece) -> Iterator[Records]:
        from cluster.inputs.readers import text

        with crash_refused(opened):
            of_text = text.whole_record if whole_files else text.records
            yield from (reader_of(opened.format).records if opened.format.has_fields else of_text)(opened, columns)

    return read_piece(context, piece, reading, read)


def texts_in_fields(opened: OpenPiece, *, keep_empty: bool = False) -> Generator[TextBatch]:
    """Yields the texts of the records that --where keeps. With `keep_empty`, one that has none gives an empty text."""
    opened.keep_empty = keep_empty
    with crash_refused(opened):
        yield from reader_of(opened.format).texts(opened)


@contextmanager
def peek(piece: Piece, reading: Reading) -> Iterator[OpenPiece]:
    """Opens a piece outside any job, and detects its format. Raises Unreadable or BinaryFile."""
    with closing(open_source(unchecked(piece.source))) as file:
        opened = OpenPiece(piece, reading, file, lambda size: None)
        with crash_refused(opened):
            detect(opened)
            yield opened


def read_piece(
    context: TaskContext, piece: Piece, reading: Reading, read: Callable[[OpenPiece], Iterator[T]]
) -> Iterator[T]:
    """Yields what `read` makes of a piece. `read` must yield before it does anything that a refusal must undo."""
    used, left = False, piece.end - piece.start

    def progress(size: int) -> None:
        nonlocal left
        left -= size
        context.progress(size)

    if is_ruled_out(piece.source, reading):  # a watch gets this far with such a file
        context.tally(report.RULED_OUT, piece.start == 0)
        context.progress(left)
        return
    try:
        with closing(context.open(piece.source)) as file:
            opened = OpenPiece(piece, reading, file, progress)
            with crash_refused(opened):
                has_work = detect(opened)
            context.uses(opened.format.name)
            for item in read(opened) if has_work else ():
                used = True
                yield item
    except BinaryFile:
        if piece.start == 0:
            context.tally(report.BINARY + piece.source.name)
    except Unreadable as error:
        context.refuse(piece.source, str(error), partly_used=used)
    else:
        opened.tallies[report.BYTES] += piece.end - piece.start
        if opened.first:
            opened.tallies.update([report.FILES, report.FORMAT + opened.format.name])
        for name, amount in (+opened.tallies).items():
            context.tally(name, amount)
    context.progress(left)
