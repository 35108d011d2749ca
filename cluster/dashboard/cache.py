"""Caches open results and the sums of their selections, so that drawing a page again costs next to nothing."""

from __future__ import annotations

import threading
import time
from collections.abc import Collection, Sequence
from functools import lru_cache, partial
from typing import NamedTuple

from cluster.dashboard import charts, tree
from cluster.dashboard.operations import GLANCE, Operation, OperationState, SumProgress
from cluster.results.catalogue import Catalogue
from cluster.results.reading import Result
from cluster.results.selecting import ProgressCallback, SumPhase

KEPT = 8  # results, and sums; each holds files open
ABANDONED_AFTER = 3.0  # seconds; a page that waits for a sum asks several times a second


class OpenResult:
    """One version of a result, with its folders' listings cached."""

    def __init__(self, name: str) -> None:
        self.result = Result(name)
        self.children = lru_cache(256)(lambda folder: self.result.children(folder or None))
        self.ticks = lru_cache(KEPT)(partial(tree.ticks, self.children))


class SelectionSum:
    """The sum of a selection, with its charts. Making one is the slow part."""

    def __init__(self, result: Result, paths: frozenset[str] | None, progress: ProgressCallback) -> None:
        self.selection = result.select(paths)
        self.ranking = self.selection.ranking(progress=progress)
        self.page = lru_cache(KEPT)(self.ranking.page)
        self.top = charts.top(self.page(0, charts.TOP).rows)
        self.log_log = charts.log_log(self.ranking.sample())
        rule = self.selection.rule
        self.classes = self.selection.classes() if (rule.count, rule.window) == ("chars", 1) else {}


class SumStatus(NamedTuple):
    sum: SelectionSum | None  # of an earlier version while the latest is being summed; None if there is none yet
    step: SumProgress | None
    error: str | None


class _SumTracker:
    """Follows one selection from version to version. A sum is never restarted, so a busy watcher can't starve it."""

    def __init__(self) -> None:
        self.operation: Operation | None = None
        self.sum: SelectionSum | None = None
        self._of: OpenResult | None = None
        self._asked = 0.0

    def ask(self, opened: OpenResult, clicks: tuple[str, ...]) -> Operation:
        """Returns the operation that makes the sum. A failed one is retried only when its page is opened anew."""
        away, self._asked = time.monotonic() - self._asked > ABANDONED_AFTER, time.monotonic()
        last = self.operation
        given_up = last and (last.state is OperationState.INTERRUPTED or (last.error and away))
        if last is None or (not last.running and (given_up or self._of is not opened)):
            self._of = opened
            last = self.operation = Operation(partial(self._make, opened, clicks))
        return last

    def _make(self, opened: OpenResult, clicks: tuple[str, ...], operation: Operation) -> None:
        def progress(phase: SumPhase, done: int, total: int) -> None:
            if time.monotonic() - self._asked > ABANDONED_AFTER:
                operation.interrupt()
            operation.progress(phase, done, total)

        self.sum = SelectionSum(opened.result, opened.ticks(clicks).paths, progress)


class ResultCache:
    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._opened: dict[str, OpenResult] = {}
        self._sums: dict[tuple[str, tuple[str, ...]], _SumTracker] = {}

    def open(self, name: str, catalogue: Catalogue | None) -> OpenResult:
        """Returns the version that `catalogue` describes, or a later one."""
        with self._lock:
            opened = self._opened.pop(name, None)
            if opened is None or opened.result.catalogue != catalogue:
                if opened is None or not _goes_on(opened.result.catalogue, catalogue):
                    self._drop_sums(name)
                opened = OpenResult(name)
            self._opened = dict([*self._opened.items(), (name, opened)][-KEPT:])
            return opened

    def show(self, opened: OpenResult, clicks: Sequence[str]) -> SumStatus:
        key = opened.result.name, tuple(clicks)
        with self._lock:
            summing = self._sums.pop(key, None) or _SumTracker()
            self._sums = dict([*self._sums.items(), (key, summing)][-KEPT:])
            operation = summing.ask(opened, key[1])
        operation.wait(operation.created + GLANCE - time.time())
        step = operation.step or SumProgress(SumPhase.ADDING, 0, 0)
        return SumStatus(summing.sum, step if operation.running else None, operation.error)

    def keep_only(self, names: Collection[str]) -> None:
        """Closes all other results, since a removed one takes up disk for as long as it is open."""
        with self._lock:
            for name in self._opened.keys() - names:
                del self._opened[name]
                self._drop_sums(name)

    def operations(self) -> list[Operation]:
        with self._lock:
            return [summing.operation for summing in self._sums.values() if summing.operation]

    def _drop_sums(self, name: str) -> None:
        self._sums = {key: summing for key, summing in self._sums.items() if key[0] != name}


def _goes_on(before: Catalogue, now: Catalogue | None) -> bool:
    """Tells a watcher's update from another count under the same name."""
    return now is not None and before.origin == now.origin == "watch" and before.counted_by(now.rule, now.rule_version)
