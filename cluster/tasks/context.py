"""The part of TaskContext that all runners share, and the call of a task's function."""

from __future__ import annotations

import time
import traceback
from collections import Counter
from collections.abc import Collection, Iterable, Iterator, Sequence
from functools import cached_property
from pkgutil import resolve_name
from typing import Any

from cluster.blobs.store import BlobsMissing, BlobStore, BlobWriter
from cluster.config import DEFAULT_MEMORY
from cluster.errors import ClusterError, FileGrew, Unreadable
from cluster.inputs.filesystems.growing import take_pin
from cluster.inputs.filesystems.read_ahead import ReadAhead, RemoteFile
from cluster.messages import marked
from cluster.model import ALL_TASKS, Blob, OpenFile, Prefetching, Source, StageShapes, Task
from cluster.output.figures import first_names
from cluster.scheduler.ledger import Crashed, Failed, Finished, HandedBack, Missing, Report, TaskId, shortened


class Interrupted(BaseException):
    """Ends a task early with the given report. Not an Exception, so that users' functions don't swallow it."""

    def __init__(self, report: Report) -> None:
        self.report = report


class Context:
    """Runs one attempt and reports its end. A runner's subclass supplies its files and blobs."""

    blobs: BlobStore
    writer: BlobWriter
    stages: StageShapes
    memory = DEFAULT_MEMORY

    def __init__(self, attempt: str, task_id: TaskId, task: Task, settings: Any, refused: Collection[str]) -> None:
        self.attempt, self.task_id, self.index = attempt, task_id, task_id[1]
        self.settings, self.argument = settings, task.argument
        self.pieces: Sequence = [piece for piece in task.pieces if piece.source.path not in refused]
        self.size_done = 0
        self.unwanted = False  # set from another thread or a signal handler
        self._tallies: Counter[str] = Counter()
        self._refusals: dict[str, tuple[str, str]] = {}
        self._seen_to_grow: set[str] = set()  # paths
        self._grown: set[Source] = set()  # those of them that the task gave up
        self._spoiled = False

    def open(self, source: Source) -> OpenFile:
        if source.disk is not None:
            self.acquire_disk(source.disk)
        return _TaskFile(self, source)

    def open_unleased(self, source: Source) -> OpenFile:
        raise NotImplementedError

    def open_remote(self, source: Source) -> RemoteFile:
        return RemoteFile(source, self._read_ahead)

    @cached_property
    def _read_ahead(self) -> ReadAhead:
        return ReadAhead(self.pieces, self.check_wanted)

    def acquire_disk(self, disk: str) -> None:
        """Waits for the lease that lets one attempt at a time read a disk."""
        raise NotImplementedError

    def release_disk(self) -> None:
        raise NotImplementedError

    def note_failure(self, source: Source, error: BaseException) -> None:
        """Remembers a FileGrew as it passes, since readers reword an error before they refuse the file."""
        if isinstance(error, FileGrew):
            self._seen_to_grow.add(source.path)

    def read(self, stage: str, partition: int, tasks: slice = ALL_TASKS) -> Iterator[Blob]:
        number, count = self.stages[stage]
        try:
            for blob in self.blobs.read(number, range(count)[tasks], partition):
                self.check_wanted()
                yield blob
        except BlobsMissing as gap:
            raise Interrupted(Missing(self.attempt, gap.stage, gap.tasks)) from None

    def emit(self, partition: int, blob: Blob) -> None:
        self.check_wanted()
        self.writer.add(partition, blob)

    def holders(self, paths: Sequence[str]) -> Iterable[TaskId]:
        """Returns the tasks that hold a piece of any of these files, for files that several tasks hold."""
        raise NotImplementedError

    def refuse(self, source: Source, reason: str, *, partly_used: bool) -> None:
        if source.path in self._seen_to_grow:
            self._grown.add(source)
        else:
            self._refusals.setdefault(source.path, (source.name, marked(reason)))
        self._spoiled |= partly_used

    def progress(self, size: int) -> None:
        self.size_done += size
        self.check_wanted()

    def uses(self, feature: str) -> None:
        """Does nothing, since within one process all tasks have the same libraries."""

    def tally(self, name: str, amount: int = 1) -> None:
        self._tallies[name] += int(amount)

    def check_wanted(self) -> None:
        if self.unwanted:
            raise Interrupted(HandedBack(self.attempt))

    def run(self, function: str) -> Report:
        began = time.monotonic()
        try:
            resolve_name(function)(self)
            pins = self._pins_of_grown()
            spoiled = set(self.holders([*self._refusals, *pins]))
            if self._refusals and len({piece.source.path for piece in self.pieces}) == len(self.pieces):
                spoiled.discard(self.task_id)  # it had no other piece of those files
            if self._spoiled or pins:
                spoiled.add(self.task_id)
            seconds = time.monotonic() - began
            if not self.writer.seal():
                return HandedBack(self.attempt)
            return Finished(
                self.attempt, self.writer.name, seconds, dict(self._tallies), self._refusals, sorted(spoiled), pins
            )
        except Interrupted as interruption:
            return interruption.report
        except ClusterError as error:
            return self.failure(error)
        except Exception as error:
            return Crashed(self.attempt, f"{type(error).__name__}: {error}", shortened(traceback.format_exc()))
        finally:
            vars(self).pop("_read_ahead", None)  # it refers to this context, so its buffers would await a collection

    def _pins_of_grown(self) -> dict[str, str]:
        pins = {}
        for source in self._grown:
            # Under a lease, or every task that holds a piece of the file would read all of it at once.
            leased = source._replace(disk=source.disk or f"pin of {source.name}")
            try:
                pins[source.path] = take_pin(leased, self.open, self.check_wanted)
            except Unreadable as error:
                self._refusals.setdefault(source.path, (source.name, marked(error)))
        return pins

    def failure(self, error: ClusterError) -> Report:
        return Failed(self.attempt, marked(error))


def label(task: Task, index: int) -> str:
    """Says in a few words what a task works on."""
    names = list(dict.fromkeys(piece.source.name for piece in task.pieces))
    return first_names(names) or f"partition {index + 1}"


class _TaskFile:
    """An OpenFile that gives its disk's lease back when it is closed, or fails to open."""

    def __init__(self, context: Context, source: Source) -> None:
        self._context, self._source, self._leased = context, source, source.disk is not None
        try:
            self._file = context.open_unleased(source)
        except BaseException as error:
            context.note_failure(source, error)
            self._release()
            raise

    def read_at(self, offset: int, length: int) -> bytes:
        try:
            return self._file.read_at(offset, length)
        except FileGrew as error:
            self._context.note_failure(self._source, error)
            raise

    def expect(self, ranges: Iterable[tuple[int, int]]) -> None:
        if isinstance(self._file, Prefetching):
            self._file.expect(ranges)

    def close(self) -> None:
        self._file.close()
        self._release()

    def _release(self) -> None:
        if self._leased:
            self._leased = False
            self._context.release_disk()
