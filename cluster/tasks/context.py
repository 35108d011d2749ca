"""What every runner's TaskContext has in common, and how a task function is called."""

from __future__ import annotations

import time
import traceback
from collections import Counter
from collections.abc import Callable, Collection, Iterable, Iterator, Sequence
from contextlib import closing
from pkgutil import resolve_name
from typing import Any

from cluster.errors import ClusterError, Unreadable
from cluster.inputs.filesystems.checksums import GREW, take_checksums, unchecked
from cluster.model import Blob, OpenFile, Source, Task
from cluster.scheduler.ledger import Crashed, Failed, Finished, HandedBack, Report, TaskId, shortened


class Interrupted(BaseException):
    """Ends a task early with the given report. Not an Exception, so that users' functions don't swallow it."""

    def __init__(self, report: Report) -> None:
        self.report = report


class Context:
    """A runner adds where blobs and files come from."""

    def __init__(self, attempt: str, task_id: TaskId, task: Task, settings: Any, refused: Collection[str]) -> None:
        self.attempt, self.task_id, self.index = attempt, task_id, task_id[1]
        self.settings, self.argument = settings, task.argument
        self.pieces: Sequence = [piece for piece in task.pieces if piece.source.path not in refused]
        self.size_done = 0
        self.unwanted = False  # set from another thread or a signal handler
        self._tallies: Counter[str] = Counter()
        self._refusals: dict[str, tuple[str, str]] = {}
        self._grown: set[Source] = set()
        self._spoiled = False

    def open(self, source: Source) -> OpenFile:
        raise NotImplementedError

    def read(self, stage: str, partition: int) -> Iterator[Blob]:
        raise NotImplementedError

    def emit(self, partition: int, blob: Blob) -> None:
        raise NotImplementedError

    def holders(self, paths: Sequence[str]) -> Iterable[TaskId]:
        """The tasks that hold a piece of any of these files, for files that several tasks hold."""
        raise NotImplementedError

    def seal(self) -> str:
        """Make the emitted blobs ready to commit, and return their name."""
        raise NotImplementedError

    def refuse(self, source: Source, reason: str, *, partly_used: bool) -> None:
        if GREW in reason:
            self._grown.add(source)
        else:
            self._refusals.setdefault(source.path, (source.name, reason))
        self._spoiled |= partly_used

    def progress(self, size: int) -> None:
        self.size_done += size
        self.check_wanted()

    def uses(self, feature: str) -> None:
        """Within one process, all tasks have the same libraries."""

    def tally(self, name: str, amount: int = 1) -> None:
        self._tallies[name] += int(amount)

    def check_wanted(self) -> None:
        if self.unwanted:
            raise Interrupted(HandedBack(self.attempt))

    def run(self, function: str) -> Report:
        began = time.monotonic()
        try:
            resolve_name(function)(self)
            checksums = self._checksums_of_grown()
            spoiled = set(self.holders([*self._refusals, *checksums]))
            if self._spoiled or checksums:
                spoiled.add(self.task_id)
            seconds = time.monotonic() - began
            return Finished(
                self.attempt, self.seal(), seconds, dict(self._tallies), self._refusals, sorted(spoiled), checksums
            )
        except Interrupted as interruption:
            return interruption.report
        except ClusterError as error:
            return self.failure(error)
        except Exception as error:
            return Crashed(self.attempt, f"{type(error).__name__}: {error}", shortened(traceback.format_exc()))

    def _checksums_of_grown(self) -> dict[str, str]:
        checksums = {}
        for source in self._grown:
            # Under a lease, or every task that holds a piece of the file would read all of it at once.
            leased = source._replace(disk=source.disk or f"checksums of {source.name}")
            try:
                with closing(self.open(unchecked(leased))) as file:
                    checksums[source.path] = take_checksums(file, source.size, self.check_wanted)
            except Unreadable as error:
                self._refusals.setdefault(source.path, (source.name, str(error)))
        return checksums

    def failure(self, error: ClusterError) -> Report:
        return Failed(self.attempt, str(error))


def label(task: Task, index: int) -> str:
    """What a task works on, in a few words."""
    names = list(dict.fromkeys(piece.source.name for piece in task.pieces))
    if not names:
        return f"partition {index + 1}"
    return ", ".join(names[:3]) + (f" and {len(names) - 3:,} more" if len(names) > 3 else "")


def open_leased(open_file: Callable[[], OpenFile], release: Callable[[], None]) -> OpenFile:
    """Open a file whose disk's lease is held; closing it, or failing to open it, gives the lease back."""
    try:
        return _Leased(open_file(), release)
    except BaseException:
        release()
        raise


class _Leased:
    def __init__(self, file: OpenFile, release: Callable[[], None]) -> None:
        self._file, self._release = file, release
        self.read_at = file.read_at

    def close(self) -> None:
        self._file.close()
        release, self._release = self._release, lambda: None
        release()
