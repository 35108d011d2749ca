"""Reads one piece of a task's input, from opening its file to tallying or refusing it."""

from __future__ import annotations

from collections.abc import Callable, Collection, Generator, Iterator
from contextlib import closing, contextmanager, nullcontext
from dataclasses import replace
from typing import TYPE_CHECKING, TypeVar

from cluster.errors import Unreadable
from cluster.inputs import report
from cluster.inputs.crashes import crash_refused
from cluster.inputs.detection import BinaryFile, detect
from cluster.inputs.filesystems.growing import open_here, unchecked
from cluster.inputs.filesystems.urls import is_url
from cluster.inputs.open_piece import OpenPiece
from cluster.inputs.records.folders import ruled_out_by
from cluster.model import OpenFile, Piece, Source, TaskContext
from cluster.options import Reading

if TYPE_CHECKING:
    from cluster.inputs.records.selector import TextBatch

T = TypeVar("T")


def texts_in_fields(opened: OpenPiece, *, keep_empty: bool = False) -> Generator[TextBatch]:
    """Yields the texts of the records that --where keeps. With `keep_empty`, one that has none gives an empty text."""
    from cluster.inputs.records.selector import Selector  # slow to import, for Arrow and numpy

    with crash_refused(opened):
        yield from Selector(opened, keep_empty=keep_empty).batches()


@contextmanager
def peek(piece: Piece, reading: Reading, file: OpenFile | None = None) -> Iterator[OpenPiece]:
    """Opens a piece with no effect on any job, and detects its format. Raises Unreadable or BinaryFile."""
    with nullcontext(file) if file else closing(open_source(unchecked(piece.source))) as used:
        opened = OpenPiece(piece, reading, used, lambda size: None)
        with crash_refused(opened):
            detect(opened)
            yield opened


def open_source(source: Source) -> OpenFile:
    """Opens a source with this process's own access, wherever it is."""
    if not is_url(source.path):
        return open_here(source)
    from cluster.inputs.filesystems.read_ahead import RemoteFile

    return RemoteFile(source)


def own_fields(
    source: Source, reading: Reading, paths: Collection[str], file: OpenFile | None = None, *, sample: bool = True
) -> set[str] | None:
    """Returns the paths that lead into a file's header or schema, or into the first records of JSON, which has none.

    The answer is None if those can't be read, and for JSON without `sample`.
    """
    from cluster.inputs.records.fields import steps  # slow to import, for Arrow and numpy
    from cluster.inputs.records.rows import keys_in

    unasked = replace(reading, field=(), by=(), where=(), lenient=True)
    try:
        with peek(Piece(source, 0, source.size), unasked, file) as piece:
            if piece.format.is_json and not sample:
                return None
            keys = keys_in(piece, list(paths)) if piece.format.has_fields else []
            return {path for path in paths if steps(keys, path)}
    except (BinaryFile, Unreadable):
        return None


def read_piece(
    context: TaskContext, piece: Piece, reading: Reading, read: Callable[[OpenPiece], Iterator[T]]
) -> Iterator[T]:
    """Yields what `read` makes of a piece. `read` must yield before it does anything that a refusal must undo."""
    used, left = False, piece.end - piece.start

    def progress(size: int) -> None:
        nonlocal left
        left -= size
        context.progress(size)

    try:
        with closing(context.open(piece.source)) as file:
            if is_ruled_out(piece.source, reading, file):
                _tally_ruled_out(context, piece, reading)
                context.progress(left)
                return
            opened = OpenPiece(piece, reading, file, progress, context.memory)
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


def is_ruled_out(source: Source, reading: Reading, file: OpenFile | None = None) -> bool:
    """Whether the file's folders fail --where, for a field that its format or schema proves none of its records has."""
    paths = ruled_out_by(source.name, reading)
    return bool(paths) and own_fields(source, reading, paths, file, sample=False) not in (None, paths)


def _tally_ruled_out(context: TaskContext, piece: Piece, reading: Reading) -> None:
    from cluster.inputs.records.criteria import Criteria  # slow to import, for Arrow and numpy
    from cluster.inputs.records.required import MET

    context.tally(report.RULED_OUT, piece.start == 0)
    for path in Criteria(piece.source.name, reading).from_folders:
        context.tally(MET + path)
