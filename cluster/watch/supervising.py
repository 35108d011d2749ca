"""Starts each input's scans and each counter's updates when they are due, following cluster.toml as it changes."""

from __future__ import annotations

import math
import threading
import time
from collections.abc import Callable, Mapping
from concurrent.futures import Future, wait
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import partial
from itertools import islice
from typing import Any

from cluster.errors import ClusterError, ServerError
from cluster.model import Observer, Runner
from cluster.options import Sizing
from cluster.results.catalogue import essence
from cluster.results.claiming import Claim
from cluster.results.folders import NameTaken
from cluster.watch.background import in_background
from cluster.watch.deciding import Feed
from cluster.watch.growing import PATIENCE
from cluster.watch.keeper import Abandoned, Keeper
from cluster.watch.pipeline import Pipeline
from cluster.watch.scanning import Scanner
from cluster.watch.state import SHOWN

FIRST_WAIT = 2.0  # seconds beyond `settle` for which a first update waits for files that are being written
LONGEST_BACKOFF = 60.0  # seconds between tries of an update that keeps failing


@dataclass
class _Scanning:
    scanner: Scanner
    task: Future[None] | None = None


@dataclass
class _Keeping:
    claim: Claim
    keeper: Keeper
    task: Future[None] | None = None
    feeds: Mapping[str, Feed] | None = None  # of the latest update
    again: float = math.inf  # when to update even with the same feeds, or with files still settling
    failures: int = 0
    error: str | None = None


class Supervisor:
    """All methods are called from one thread. The slow work goes to others, which set `wake` when they end."""

    def __init__(
        self, observer: Observer, sizing: Sizing, wake: threading.Event, claims: dict[str, Claim], replacing: set[str]
    ) -> None:
        """`claims` are results that are already held, and `replacing` those to be counted anew whatever they are."""
        self._observer, self._sizing, self._wake = observer, sizing, wake
        self._claims, self._replacing = claims, replacing
        self._pipeline = Pipeline()
        self._inputs: dict[str, _Scanning] = {}
        self._counters: dict[str, _Keeping] = {}
        self._next_claim = -math.inf

    def follow(self, pipeline: Pipeline) -> None:
        """Takes up a new version, with a scan of everything."""
        self._pipeline, self._next_claim = pipeline, -math.inf
        for scanning in self._inputs.values():
            scanning.scanner.hurry()

    def advance(self, runner: Runner, once: bool) -> None:
        """With `once`, each counter gets one update. Raises ServerError if an update did."""
        self._match_counters()
        self._match_inputs()
        for scanning in self._inputs.values():
            if scanning.task and scanning.task.done():
                scanning.task.result()
                scanning.task = None
            if not scanning.task and scanning.scanner.is_due(self._pipeline.interval):
                scanning.task = in_background(scanning.scanner.look, self._pipeline, wake=self._wake)
        for keeping in self._counters.values():
            self._advance_counter(keeping, runner, once)

    def all_updated(self) -> bool:
        return all(keeping.feeds is not None and not keeping.task for keeping in self._counters.values())

    def errors(self) -> list[str]:
        return [f"{name}: {keeping.error}" for name, keeping in self._counters.items() if keeping.error]

    def problems(self) -> dict[str, str]:
        """What the latest updates left out or could not reach, and why."""
        problems: dict[str, str] = {}
        for keeping in self._counters.values():
            problems |= {**keeping.keeper.problems, **keeping.keeper.refused(), **keeping.keeper.postponed}
        return problems

    def interrupt(self, patience: float | None) -> None:
        """Gives up the running updates and waits for them to end. A later `advance` makes them again."""
        for keeping in self._counters.values():
            keeping.keeper.abandon = True
        wait([keeping.task for keeping in self._counters.values() if keeping.task], patience)
        for keeping in self._counters.values():
            if keeping.task and keeping.task.done():
                keeping.task, keeping.again = None, -math.inf

    def close(self) -> None:
        for claim in self._claims.values():
            claim.close()
        for keeping in self._counters.values():
            _after(keeping.task, keeping.claim.close)
        for scanning in self._inputs.values():
            _after(scanning.task, scanning.scanner.close)

    def live(self) -> tuple[dict[str, dict[str, Any]], dict[str, dict[str, Any]]]:
        """What `Bulletin.post` takes."""
        inputs: dict[str, dict[str, Any]] = {}
        counters = {}
        for name, keeping in self._counters.items():
            busy = keeping.task or keeping.feeds is None
            state = "counting" if busy else "failed" if keeping.error else "idle"
            counters[name] = {"state": state, "error": keeping.error, **keeping.keeper.live()}
        for name, scanning in self._inputs.items():
            scan = scanning.scanner.latest
            reading = max((one.keeper.counting.get(name, ()) for one in self._counters.values()), key=len, default=())
            inputs[name] = {
                "state": "reading" if reading else "idle" if scan else "scanning",
                "reading": [source.name for source in reading[:SHOWN]],
                "reading_files": len(reading),
            }
            if scan:
                inputs[name] |= {
                    "files": len(scan.files) + len(scan.settling),
                    "settling": list(islice(scan.settling, SHOWN)),
                    "unreachable": dict(islice(scan.unreachable.items(), SHOWN)),
                }
        return inputs, counters

    def _match_counters(self) -> None:
        wanted = {name: one.rule for name, one in self._pipeline.counters.items() if self._pipeline.inputs_of(name)}
        for name, keeping in list(self._counters.items()):
            if name not in wanted or essence(wanted[name]) != essence(keeping.keeper.rule):
                keeping.keeper.abandon = True
                if not keeping.task or keeping.task.done():
                    self._claims[name] = self._counters.pop(name).claim
        for name in self._claims.keys() - wanted.keys():
            self._claims.pop(name).close()
        may_claim = time.monotonic() >= self._next_claim
        for name in wanted.keys() - self._counters.keys():
            if may_claim and name not in self._claims:
                with suppress(NameTaken):  # another watcher has it; this one takes over if that one ends
                    self._claims[name] = Claim(name, patience=0.03)
            if claim := self._claims.get(name):
                keeper = Keeper(claim, wanted[name], self._observer, may_replace=name in self._replacing)
                self._counters[name] = _Keeping(self._claims.pop(name), keeper)
                self._replacing.discard(name)
                with suppress(ClusterError):  # a full disk is reported by the update that it stops
                    keeper.mark()  # until the first scan, nobody knows whether the result is current
        if may_claim:
            self._next_claim = time.monotonic() + self._pipeline.interval

    def _match_inputs(self) -> None:
        wanted = {
            name: spec
            for counter in self._counters
            for name, spec in self._pipeline.inputs_of(counter).items()
            if not spec.paused
        }
        for name, scanning in list(self._inputs.items()):
            if name not in wanted or replace(wanted[name], counters=()) != scanning.scanner.spec:
                _after(self._inputs.pop(name).task, scanning.scanner.close)
        for name in wanted.keys() - self._inputs.keys():
            self._inputs[name] = _Scanning(Scanner(replace(wanted[name], counters=()), partial(self._note, name)))

    def _note(self, name: str, message: str) -> None:
        self._observer.note(f"{name}: {message}")

    def _feeds(self, counter: str) -> dict[str, Feed]:
        return {
            name: Feed(replace(spec, counters=()), self._inputs[name].scanner.latest if name in self._inputs else None)
            for name, spec in self._pipeline.inputs_of(counter).items()
        }

    def _advance_counter(self, keeping: _Keeping, runner: Runner, once: bool) -> None:
        keeper, feeds, now = keeping.keeper, self._feeds(keeping.keeper.name), time.monotonic()
        if keeping.task and not keeping.task.done():
            before = keeping.feeds or {}
            if any(name not in feeds or feeds[name].spec != before[name].spec for name in keeper.counting):
                keeper.abandon = True  # it is reading an input that has been paused, unlinked or changed
            return
        if keeping.task:
            task, keeping.task = keeping.task, None
            self._conclude(keeping, task)
        # An input that is being scanned for the first time may turn out to hold the files that another has lost.
        if not feeds or any(feed.scan is None and not feed.spec.paused for feed in feeds.values()):
            return
        if keeping.feeds is None:
            settling = any(feed.scan.uncounted() for feed in feeds.values() if feed.scan)
            rests = 1 + PATIENCE if once else 1  # an only update must outwait a file that keeps growing
            keeping.again = min(keeping.again, now + rests * self._pipeline.settle + FIRST_WAIT)
            if settling and now < keeping.again:
                return
        elif once or (_same(keeping.feeds, feeds) and now < keeping.again):
            return
        keeping.feeds, keeping.again, keeper.abandon = feeds, math.inf, False
        sizing = replace(self._sizing, split_size=self._sizing.split_size or self._pipeline.split_size)
        keeping.task = in_background(keeper.update, feeds, runner, sizing, wake=self._wake)

    def _conclude(self, keeping: _Keeping, task: Future[None]) -> None:
        now, interval = time.monotonic(), self._pipeline.interval
        try:
            task.result()
            keeping.again = now + interval if keeping.keeper.postponed else math.inf
            keeping.failures, keeping.error = 0, None
        except Abandoned:
            keeping.again = now
        except ServerError:
            keeping.again = now
            raise
        except ClusterError as error:
            if str(error) != keeping.error:
                self._observer.note(f"{keeping.keeper.name} is not current: {error}")
            keeping.failures, keeping.error = keeping.failures + 1, str(error)
            keeping.again = now + min(interval * 2 ** min(keeping.failures, 16), LONGEST_BACKOFF)


def _same(before: Mapping[str, Feed] | None, feeds: Mapping[str, Feed]) -> bool:
    """Scans are compared by identity: a scanner keeps one object for as long as nothing changes."""
    if before is None or before.keys() != feeds.keys():
        return False
    return all(feed.spec == before[name].spec and feed.scan is before[name].scan for name, feed in feeds.items())


def _after(task: Future[None] | None, action: Callable[[], None]) -> None:
    if task:
        task.add_done_callback(lambda _: action())
    else:
        action()
