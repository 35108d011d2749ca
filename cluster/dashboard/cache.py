"""Caches open results and the answers to slow questions about them, so that drawing a page again is quick."""

from __future__ import annotations

import copy
import threading
import time
from collections.abc import Callable, Collection, Hashable, Iterable
from functools import lru_cache, partial
from typing import Any

from cluster.dashboard import tree
from cluster.dashboard.fields import Fields
from cluster.dashboard.operations import GLANCE, Operation
from cluster.results.index import Entry
from cluster.results.listing import list_results
from cluster.results.reading import Result

KEPT = 8  # results, and answers about each; both hold files open
# Seconds for which work goes on although no page asks for it. A page that waits asks several times a second, unless
# its tab is hidden.
PATIENCE, PATIENCE_WITH_FILES = 3.0, 120.0

_lock = threading.Lock()


class OpenResult:
    """One version of a result. A watcher's update takes over the answers of the `earlier` version."""

    def __init__(self, name: str, earlier: OpenResult | None = None) -> None:
        self.result = result = Result(name)
        self.children = lru_cache(256)(lambda folder: self.readable(result.children(folder or None)))
        self.ticks = lru_cache(KEPT)(partial(tree.ticks, self.children))
        self.select = lru_cache(KEPT)(lambda clicks: result.select(self.ticks(clicks).paths))
        self.answers: dict[Hashable, Operation] = {}
        if earlier and earlier._watched_by() == self._watched_by() is not None:
            self.answers = earlier.answers

    def readable(self, entries: Iterable[Entry]) -> list[Entry]:
        """Returns the entries with their names as the records spell them."""
        return [
            one._replace(name=self.result.index.readable(one.path, len(one.path) - len(one.name))) for one in entries
        ]

    def answer(
        self,
        query: Fields,
        question: Hashable,
        work: Callable[[Operation], object],
        version: object = None,
        *,
        reads_files: bool = False,
    ) -> Operation:
        """Runs `work` in the background, and never waits long. Work that reports is stopped once its page is left.

        It runs again when the result, the stop words or `version` have changed. If it failed or `reads_files`, it
        also does each time that a page is opened. A call is never restarted, so a busy watcher can't starve it.
        Returns a copy of the operation, whose value is that of an earlier version while the latest is being made.
        """
        version, is_fresh = (self, query.stopwords_version(), version), "fresh" in query
        with _lock:
            last = self.answers.pop(question, None)
            if last is None or (is_fresh and not last.running and (last.error or reads_files)):
                last = Operation(work, request=version)
            elif not last.running and (last.was_interrupted or last.request != version):
                last = Operation(work, request=version, value=last.value)
            last.wanted_until = time.monotonic() + (PATIENCE_WITH_FILES if reads_files else PATIENCE)
            _keep(self.answers, question, last)
        last.wait(last.created + GLANCE - time.time())
        return copy.copy(last)

    def _watched_by(self) -> object:
        return self.result.catalogue.rule if self.result.catalogue.origin == "watch" else None


class ResultCache:
    def __init__(self) -> None:
        self._opened: dict[str, OpenResult] = {}

    def open(self, name: str) -> OpenResult:
        """Returns the latest version."""
        [summary] = list_results([name])
        with _lock:
            opened = self._opened.pop(summary.name, None)
            if opened is None or opened.result.catalogue != summary.catalogue:
                opened = OpenResult(summary.name, opened)
            _keep(self._opened, summary.name, opened)
            return opened

    def keep_only(self, names: Collection[str]) -> None:
        """Closes all other results, since a removed one takes up disk for as long as it is open."""
        with _lock:
            self._opened = {name: opened for name, opened in self._opened.items() if name in names}

    def operations(self) -> list[Operation]:
        with _lock:
            return [operation for opened in self._opened.values() for operation in opened.answers.values()]


def _keep(kept: dict[Any, Any], key: Hashable, value: object) -> None:
    kept[key] = value
    if len(kept) > KEPT:
        del kept[next(iter(kept))]
