"""Caches open results and the answers to slow questions about them, so that drawing a page again is quick."""

from __future__ import annotations

import threading
import time
from collections.abc import Callable, Collection, Hashable, Mapping, Sequence
from functools import lru_cache, partial
from typing import Any, Generic, NamedTuple, TypeVar

from cluster.dashboard import charts, tree
from cluster.dashboard.operations import GLANCE, Operation, OperationState
from cluster.results.catalogue import Catalogue
from cluster.results.reading import Result
from cluster.results.selecting import ProgressCallback, Selection

Value = TypeVar("Value")

KEPT, KEPT_ANSWERS = 8, 16  # a result holds files open, and so does a sum
ABANDONED_AFTER = 3.0  # seconds; a page that waits for a sum asks several times a second


class OpenResult:
    """One version of a result, with its folders' listings cached."""

    def __init__(self, name: str) -> None:
        self.result = Result(name)
        self.children = lru_cache(256)(lambda folder: self.result.children(folder or None))
        self.ticks = lru_cache(KEPT)(partial(tree.ticks, self.children))

    def select(self, clicks: tuple[str, ...]) -> Selection:
        return self.result.select(self.ticks(clicks).paths)


class SelectionSum:
    """The sum of a selection, less what `filters` leave out, with its charts. Making one is the slow part."""

    def __init__(self, selection: Selection, filters: Mapping[str, Any], progress: ProgressCallback) -> None:
        self.selection, self.ranking = selection, selection.ranking(progress=progress, **filters)
        self.page, self.coverage = lru_cache(KEPT)(self.ranking.page), lru_cache(KEPT)(self.ranking.coverage)
        self.classes = selection.classes() if (selection.rule.count, selection.rule.window) == ("chars", 1) else {}
        self.charts = {
            "top": charts.top(self.page(0, charts.TOP).rows, selection.tokens),
            "ranks": charts.log_log(self.ranking.sample(), selection.tokens),
            "classes": charts.bars(self.classes, "character"),
        }


class Answer(NamedTuple, Generic[Value]):
    """What is known so far of a slow call."""

    value: Value | None  # of an earlier version while the latest is being made; None if there is none yet
    running: Operation | None
    error: str | None


class _Tracker:
    """Follows one question from version to version. A call is never restarted, so a busy watcher can't starve it."""

    def __init__(self) -> None:
        self.operation: Operation | None = None
        self.value: Any = None
        self._version: object = None
        self._asked = 0.0

    def ask(self, version: object, work: Callable[[Operation], object], patience: float, expires: bool) -> Operation:
        """Returns the operation that makes the value. A failed one is retried only when its page is opened anew."""
        away, self._asked = time.monotonic() - self._asked > ABANDONED_AFTER, time.monotonic()
        last = self.operation
        given_up = last and (last.state is OperationState.INTERRUPTED or (away and (last.error or expires)))
        if last is None or (not last.running and (given_up or self._version != version)):
            self._version = version
            last = self.operation = Operation(lambda operation: setattr(self, "value", work(operation)))
        last.wanted_until = self._asked + patience
        return last


class ResultCache:
    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._opened: dict[str, OpenResult] = {}
        self._answers: dict[tuple[str, Hashable], _Tracker] = {}

    def open(self, name: str, catalogue: Catalogue | None) -> OpenResult:
        """Returns the version that `catalogue` describes, or a later one."""
        with self._lock:
            opened = self._opened.pop(name, None)
            if opened is None or opened.result.catalogue != catalogue:
                if opened is None or not _goes_on(opened.result.catalogue, catalogue):
                    self._drop_answers(name)
                opened = OpenResult(name)
            self._opened = dict([*self._opened.items(), (name, opened)][-KEPT:])
            return opened

    def show(
        self, opened: OpenResult, clicks: Sequence[str], version: object = None, **filters: Any
    ) -> Answer[SelectionSum]:
        def work(operation: Operation) -> SelectionSum:
            return SelectionSum(opened.select(tuple(clicks)), filters, operation.progress)

        return self.answer(opened, ("sum", tuple(clicks), *filters.items()), work, version=version)

    def answer(
        self,
        opened: OpenResult,
        question: Hashable,
        work: Callable[[Operation], Value],
        *,
        version: object = None,
        patience: float = 0,
        expires: Callable[[Value], object] = lambda value: False,
    ) -> Answer[Value]:
        """Runs `work` in the background, and again when the result or `version` has changed. It never waits long.

        Work that reports its progress is stopped once its page is left, or `patience` seconds later. A value that
        `expires` is also made again when its page is opened anew.
        """
        key = opened.result.name, question
        with self._lock:
            tracker = self._answers.pop(key, None) or _Tracker()
            self._answers = dict([*self._answers.items(), (key, tracker)][-KEPT_ANSWERS:])
            is_expired = tracker.value is not None and bool(expires(tracker.value))
            operation = tracker.ask((opened, version), work, max(patience, ABANDONED_AFTER), is_expired)
        operation.wait(operation.created + GLANCE - time.time())
        running = operation if operation.running else None  # first, so that a call that has ended has its value
        return Answer(tracker.value, running, operation.error)

    def keep_only(self, names: Collection[str]) -> None:
        """Closes all other results, since a removed one takes up disk for as long as it is open."""
        with self._lock:
            for name in self._opened.keys() - names:
                del self._opened[name]
                self._drop_answers(name)

    def operations(self) -> list[Operation]:
        with self._lock:
            return [tracker.operation for tracker in self._answers.values() if tracker.operation]

    def _drop_answers(self, name: str) -> None:
        self._answers = {key: tracker for key, tracker in self._answers.items() if key[0] != name}


def _goes_on(before: Catalogue, now: Catalogue | None) -> bool:
    """Tells a watcher's update from another count under the same name."""
    return now is not None and before.origin == now.origin == "watch" and before.counted_by(now.rule, now.rule_version)
