"""Calls users' functions, and says what went wrong in them."""

from __future__ import annotations

import copy
import reprlib
import traceback
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import suppress
from typing import Any

from cluster.graph.columnar.batches import Batch
from cluster.graph.columnar.records import Record, as_record, to_records
from cluster.graph.columnar.values import StepError
from cluster.output import printable

# A call of sys.exit must fail the job too, not end a worker.
FAILURES = (Exception, SystemExit)
FRAMES_SHOWN = 12
BRIEF = reprlib.Repr()
BRIEF.maxdict, BRIEF.maxstring, BRIEF.maxother = 30, 120, 120


class FunctionRecord(dict[str, Any]):
    """The dict that a user's function is given. An absent column reads as None, so batching can't change a result."""

    __slots__ = ()
    on_missing: Callable[[str], None]

    def __missing__(self, column: str) -> None:
        if not isinstance(column, str):
            raise KeyError(column)
        self.on_missing(column)

    def __contains__(self, column: Any) -> bool:
        return dict.get(self, column) is not None

    def get(self, column: str, default: Any = None) -> Any:
        value = dict.get(self, column)
        return default if value is None else value

    def __reduce__(self) -> Any:
        return dict, (dict(self),)


class Function:
    """Wraps a user's function, which can be called once it is connected."""

    def __init__(self, call: Callable[..., Any]) -> None:
        self.call = call
        self.name = getattr(call, "__name__", type(call).__name__).strip("<>")

    def __deepcopy__(self, memo: dict[int, Any]) -> Function:
        call = self.call
        with suppress(TypeError, copy.Error):  # it holds a lock or a connection, which only one thread will use
            call = copy.deepcopy(call, memo)
        return Function(call)

    def connect(self, tick: Callable[[], object], on_missing: Callable[[str], None]) -> None:
        """`tick` comes before each call, as a task's chance to stop. `on_missing` hears of absent columns."""
        self.tick = tick
        self._record = type("dict", (FunctionRecord,), {"__slots__": (), "on_missing": staticmethod(on_missing)})

    def records(self, batch: Batch) -> Iterator[Record]:
        return to_records(batch, self._record)

    def each(self, batch: Batch) -> list[Any]:
        """Calls the function on each record, and returns the results."""
        call, results = self.call, []
        for record in self.records(batch):
            self.tick()
            try:
                results.append(call(record))
            except FAILURES as error:
                raise failure(error, f"the record {shown(batch, len(results))}") from error
        return results

    def flatten(self, calls: Iterable[tuple[Any, ...]], subject: Callable[[int], str]) -> Iterator[Record]:
        """Yields the records from a call with each tuple of arguments. `subject` describes a call for an error."""
        call = self.call
        for number, arguments in enumerate(calls):
            self.tick()
            try:
                results = call(*arguments)
                if type(results) is not list and not _holds_records(results):
                    raise StepError(f"it returned {BRIEF.repr(results)}; yield records, or return a list of them")
                for record in results:
                    yield record.copy() if type(record) is dict else as_record(record)
            except StepError as error:
                raise StepError(f"{error}\nIt was given {subject(number)}") from None
            except FAILURES as error:
                raise failure(error, subject(number)) from error


def shown(batch: Batch, row: int) -> str:
    return printable(BRIEF.repr(next(to_records(batch.slice(row, 1)))))


def failure(error: BaseException, subject: str) -> StepError:
    return StepError(f"{type(error).__name__} on {subject}\n{traceback_of(error)}")


def traceback_of(error: BaseException) -> str:
    """Formats an error's traceback, from the first frame that is the user's."""
    frames = error.__traceback__
    while frames and frames.tb_frame.f_globals.get("__name__", "").startswith("cluster.graph."):
        frames = frames.tb_next
    trace = "".join(traceback.format_exception(type(error), error, frames, limit=-FRAMES_SHOWN))
    return "\n".join(printable(line[:500]) for line in trace.rstrip().split("\n"))


def _holds_records(results: Any) -> bool:
    return hasattr(results, "__next__") or (isinstance(results, Iterable) and not isinstance(results, Mapping | str))
