"""Keeps a scanner for each input and an updater for each counter, following cluster.toml as it changes."""

from __future__ import annotations

import math
import threading
import time
from collections.abc import Mapping
from concurrent.futures import Future, wait
from contextlib import suppress
from dataclasses import dataclass, replace
from itertools import islice
from typing import Any

from cluster.arguments import for_python
from cluster.errors import ClusterError, Refusal, ServerError
from cluster.messages import marked
from cluster.model import Observer, Runner
from cluster.options import Sizing
from cluster.results.committing import ResultWriter
from cluster.results.folders import NameTaken
from cluster.system.threads import in_background
from cluster.watch.deciding import ScannedInput
from cluster.watch.growing import PATIENCE
from cluster.watch.pipeline import Pipeline
from cluster.watch.scanning import InputScanner
from cluster.watch.state import SHOWN, WatchState
from cluster.watch.updater import Abandoned, Updater

FIRST_WAIT = 2.0  # seconds beyond `settle` for which a first update waits for files that are being written
LONGEST_BACKOFF = 60.0  # seconds between tries of an update that keeps failing


@dataclass
class _ActiveCounter:
    updater: Updater
    future: Future[None] | None = None  # of the latest update, until its outcome has been taken
    inputs: Mapping[str, ScannedInput] | None = None  # of the latest update
    again: float = math.inf  # when to update even with the same inputs, or with files still settling
    failures: int = 0
    error: str | None = None


@dataclass
class Dispatcher:
    """Runs scans and updates in background threads. Call it from one thread."""

    _observer: Observer
    _sizing: Sizing
    _wake: threading.Event  # set when a scan finds a change, or an update ends
    _writers: dict[str, ResultWriter]  # of the results that are already locked
    _replacing: set[str]  # the results to be counted anew

    def __post_init__(self) -> None:
        self._scanners: dict[str, InputScanner] = {}
        self._counters: dict[str, _ActiveCounter] = {}
        self.follow(Pipeline())

    def follow(self, pipeline: Pipeline) -> None:
        """Switches to a new version of the pipeline, and has everything scanned anew."""
        self.pipeline, self._next_lock = pipeline, -math.inf
        while self._scanners:
            self._scanners.popitem()[1].closed.set()

    def advance(self, runner: Runner, once: bool) -> None:
        """Starts what is due; with `once`, one update for each counter. Raises ServerError if an update did."""
        self._match_counters()
        for name, counter in self._counters.items():
            inputs = {
                origin: ScannedInput(spec, None if spec.paused else self._scanner(origin).latest)
                for origin, spec in self.pipeline.inputs_of(name).items()
            }
            self._advance_counter(counter, inputs, runner, once)

    def all_updated(self) -> bool:
        return all(counter.inputs and not counter.future for counter in self._counters.values())

    def left_out(self) -> list[Refusal]:
        """Lists what the latest updates refused, could not reach or found still being written."""
        files = {file.name: file for counter in self._counters.values() for file in counter.updater.left_out()}
        return sorted(files.values())

    def raise_if_failed(self) -> None:
        for name, counter in self._counters.items():
            if counter.error:
                raise ClusterError(for_python(f"{name}: {counter.error}"))

    def interrupt(self, timeout: float | None) -> None:
        """Gives up the running updates and waits for them to end. A later `advance` makes them again."""
        for counter in self._counters.values():
            counter.updater.abandon = True
        wait([counter.future for counter in self._counters.values() if counter.future], timeout)
        for counter in self._counters.values():
            if counter.future and counter.future.done():
                counter.future, counter.again = None, -math.inf

    def close(self) -> None:
        """Ends the scans, and releases each result once its update has ended."""
        self.follow(Pipeline())
        self._match_counters()
        for counter in self._counters.values():
            assert counter.future
            counter.future.add_done_callback(lambda _, ended=counter: ended.updater.writer.close())  # type: ignore[misc]

    def live(self) -> tuple[dict[str, dict[str, Any]], dict[str, dict[str, Any]]]:
        """Returns the inputs' and the counters' fields for `StatusFile.write`."""
        inputs: dict[str, dict[str, Any]] = {}
        counters = {}
        for name, counter in self._counters.items():
            busy = counter.future or not counter.inputs
            state = WatchState.COUNTING if busy else WatchState.FAILED if counter.error else WatchState.IDLE
            counters[name] = {"state": state, "error": counter.error, **counter.updater.live()}
        for name, scanner in self._scanners.items():
            scan = scanner.latest
            reading = max((one.updater.counting.get(name, ()) for one in self._counters.values()), key=len, default=())
            inputs[name] = {
                "state": WatchState.READING if reading else WatchState.IDLE if scan else WatchState.SCANNING,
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

    def _scanner(self, name: str) -> InputScanner:
        if name not in self._scanners:
            self._scanners[name] = InputScanner(name, self.pipeline, self._observer, self._wake)
        if (scanner := self._scanners[name]).ended.done():
            scanner.ended.result()  # raises what ended it
        return scanner

    def _match_counters(self) -> None:
        wanted = {name: one.rule for name, one in self.pipeline.counters.items() if self.pipeline.inputs_of(name)}
        for name, counter in list(self._counters.items()):
            if wanted.get(name) != counter.updater.rule:
                counter.updater.abandon = True
                if not counter.future or counter.future.done():
                    self._writers[name] = self._counters.pop(name).updater.writer
        for name in self._writers.keys() - wanted.keys():
            self._writers.pop(name).close()
        if time.monotonic() >= self._next_lock:
            self._next_lock = time.monotonic() + self.pipeline.interval
            for name in wanted.keys() - self._counters.keys() - self._writers.keys():
                with suppress(NameTaken):  # another watcher has it; this one takes over if that one ends
                    self._writers[name] = ResultWriter(name, timeout=0.03)
        while self._writers:
            name, writer = self._writers.popitem()
            self._counters[name] = _ActiveCounter(
                Updater(writer, wanted[name], self._observer, name in self._replacing)
            )
            self._replacing.discard(name)

    def _advance_counter(
        self, counter: _ActiveCounter, inputs: Mapping[str, ScannedInput], runner: Runner, once: bool
    ) -> None:
        updater, now = counter.updater, time.monotonic()
        if counter.future and not counter.future.done():
            before = counter.inputs or {}
            if any(name not in inputs or inputs[name].spec != before[name].spec for name in updater.counting):
                updater.abandon = True  # it is reading an input that has been paused, unlinked or changed
            return
        if counter.future:
            future, counter.future = counter.future, None
            self._conclude(counter, future)
        # An input that is being scanned for the first time may turn out to hold the files that another has lost.
        if not inputs or not all(scan or spec.paused for spec, scan in inputs.values()):
            return
        if counter.inputs is None:
            rests = 1 + PATIENCE if once else 1  # an only update must outwait a file that keeps growing
            counter.again = min(counter.again, now + rests * self.pipeline.settle + FIRST_WAIT)
            if now < counter.again and any(scan and scan.uncounted() for _, scan in inputs.values()):
                return
        elif once or (now < counter.again and counter.inputs == inputs):
            counter.inputs = inputs  # the very same objects are quick to compare next time
            return
        counter.inputs, counter.again, updater.abandon = inputs, math.inf, False
        sizing = replace(self._sizing, split_size=self._sizing.split_size or self.pipeline.split_size)
        counter.future = in_background(updater.update, inputs, runner, sizing, wake=self._wake)

    def _conclude(self, counter: _ActiveCounter, future: Future[None]) -> None:
        now, interval = time.monotonic(), self.pipeline.interval
        counter.again = now
        try:
            future.result()
            counter.again = now + interval if counter.updater.postponed else math.inf
            counter.failures, counter.error = 0, None
        except Abandoned:
            pass
        except ServerError:
            raise
        except ClusterError as error:
            if marked(error) != counter.error:
                self._observer.note(for_python(f"{counter.updater.name} is not current: {marked(error)}"))
            counter.failures, counter.error = counter.failures + 1, marked(error)
            counter.again = now + min(interval * 2 ** min(counter.failures, 16), LONGEST_BACKOFF)
