"""Open results and the sums of their selections, kept so that drawing a page again costs next to nothing."""

from __future__ import annotations

import threading
import time
from collections.abc import Collection, Sequence
from functools import lru_cache, partial
from typing import NamedTuple

from cluster.dashboard import charts, tree
from cluster.dashboard.errands import GLANCE, Errand, Step
from cluster.results.catalogue import Catalogue
from cluster.results.reading import Result
from cluster.results.selecting import Progress

KEPT = 8  # results, and sums; each holds files open
ABANDONED_AFTER = 3.0  # seconds; a page that waits for a sum asks several times a second


class Opened:
    """One version of a result."""

    def __init__(self, name: str) -> None:
        self.result = Result(name)
        self.children = lru_cache(256)(self.result.children)
        self.ticks = lru_cache(KEPT)(partial(tree.ticks, self.children))


class View:
    """The sum of a selection, with its charts. Making one is the slow part."""

    def __init__(self, result: Result, paths: frozenset[str], progress: Progress) -> None:
        self.selection = result.select(paths or None)
        self.ranking = self.selection.ranking(progress=progress)
        self.page = lru_cache(KEPT)(self.ranking.page)
        self.top = charts.top(self.page(0, charts.TOP).rows)
        self.log_log = charts.log_log(self.ranking.sample())
        self.classes = self.selection.classes() if self.selection.rule.count == "chars" else {}


class Shown(NamedTuple):
    view: View | None  # of an earlier version while the latest is being summed; None if there is none yet
    step: Step | None
    error: str | None


class _Sum:
    """Follows one selection from version to version. A sum is never restarted, so a busy watcher can't starve it."""

    def __init__(self) -> None:
        self.errand: Errand | None = None
        self._view: View | None = None
        self._of: Opened | None = None
        self._asked = 0.0

    def ask(self, opened: Opened, clicks: tuple[str, ...]) -> Errand:
        """A sum that failed is tried again when its page is opened anew, and not each time that the page asks."""
        errand, away, self._asked = self.errand, time.monotonic() - self._asked > ABANDONED_AFTER, time.monotonic()
        given_up = errand and (errand.interrupted or (errand.error and away))
        if errand is None or (not errand.running and (given_up or self._of is not opened)):
            self._of = opened
            errand = self.errand = Errand(partial(self._make, opened, clicks))
        return errand

    def shown(self, errand: Errand) -> Shown:
        return Shown(self._view, (errand.step or Step("adding", 0, 0)) if errand.running else None, errand.error)

    def _make(self, opened: Opened, clicks: tuple[str, ...], errand: Errand) -> None:
        def progress(stage: str, done: int, total: int) -> None:
            if time.monotonic() - self._asked > ABANDONED_AFTER:
                errand.interrupt()
            errand.progress(stage, done, total)

        self._view = View(opened.result, opened.ticks(clicks).whole, progress)


class Views:
    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._opened: dict[str, Opened] = {}
        self._sums: dict[tuple[str, tuple[str, ...]], _Sum] = {}

    def open(self, name: str, catalogue: Catalogue | None) -> Opened:
        """The version that `catalogue` describes, or a later one."""
        with self._lock:
            opened = self._opened.pop(name, None)
            if opened is None or opened.result.catalogue != catalogue:
                if opened is None or not _goes_on(opened.result.catalogue, catalogue):
                    self._drop_sums(name)
                opened = Opened(name)
            self._opened = dict([*self._opened.items(), (name, opened)][-KEPT:])
            return opened

    def show(self, opened: Opened, clicks: Sequence[str]) -> Shown:
        key = opened.result.name, tuple(clicks)
        with self._lock:
            summing = self._sums.pop(key, None) or _Sum()
            self._sums = dict([*self._sums.items(), (key, summing)][-KEPT:])
            errand = summing.ask(opened, key[1])
        errand.wait(errand.created + GLANCE - time.time())
        return summing.shown(errand)

    def keep_only(self, names: Collection[str]) -> None:
        """A removed result takes up disk for as long as it is open."""
        with self._lock:
            for name in self._opened.keys() - names:
                del self._opened[name]
                self._drop_sums(name)

    def errands(self) -> list[Errand]:
        with self._lock:
            return [summing.errand for summing in self._sums.values() if summing.errand]

    def _drop_sums(self, name: str) -> None:
        self._sums = {key: summing for key, summing in self._sums.items() if key[0] != name}


def _goes_on(before: Catalogue, now: Catalogue | None) -> bool:
    """Whether it is a watcher's update, and not another count under the same name."""
    return now is not None and before.origin == now.origin == "watch" and before.rule == now.rule
