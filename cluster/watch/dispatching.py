"""Starts each input's scans and each counter's updates when they are due, following cluster.toml as it changes."""

from __future__ import annotations

import math
import threading
import time
from collections.abc import Callable, Mapping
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
from cluster.watch.state import SHOWN, Unsettled, WatchState
from cluster.watch.updater import Abandoned, Updater

FIRST_WAIT = 2.0  # seconds beyond `settle` for which a first update waits for files that are being written
LONGEST_BACKOFF = 60.0  # seconds between tries of an update that keeps failing


@dataclass
class _ActiveCounter:
    updater: Updater
    future: Future[None] | None = None
    inputs: Mapping[str, ScannedInput] | None = None  # of the latest update
    again: float = math.inf  # when to update even with the same inputs, or with files still settling
    failures: int = 0
    error: str | None = None


@dataclass
class Dispatcher:
    """Runs scans and updates in background threads. Call it from one thread."""

    _observer: Observer
    _sizing: Sizing
    _wake: threading.Event  # set when a scan or an update ends
    _writers: dict[str, ResultWriter]  # of the results that are already locked
    _replacing: set[str]  # the results to be counted anew

    def __post_init__(self) -> None:
        self._pipeline = Pipeline()
        self._inputs: dict[str, InputScanner] = {}
        self._looks: dict[str, Future[None]] = {}  # those of the scanners that are under way, by input
        self._counters: dict[str, _ActiveCounter] = {}
        self._next_lock = -math.inf

    def follow(self, pipeline: Pipeline) -> None:
        """Switches to a new version of the pipeline, and has everything scanned."""
        self._pipeline, self._next_lock = pipeline, -math.inf
        for scanner in self._inputs.values():
            scanner.hurry()

    def advance(self, runner: Runner, once: bool) -> None:
        """Starts what is due; with `once`, one update for each counter. Raises ServerError if an update did."""
        self._match_counters()
        self._match_inputs()
        for name, scanner in self._inputs.items():
            if name in self._looks and self._looks[name].done():
                self._looks.pop(name).result()
            if name not in self._looks and scanner.is_due(self._pipeline.interval):
                self._looks[name] = in_background(scanner.look, self._pipeline, wake=self._wake)
        for counter in self._counters.values():
            self._advance_counter(counter, runner, once)

    def all_updated(self) -> bool:
        return all(counter.inputs is not None and not counter.future for counter in self._counters.values())

    def errors(self) -> list[str]:
        return [
            for_python(f"{name}: {marked(counter.error)}") for name, counter in self._counters.items() if counter.error
        ]

    def left_out(self) -> list[Refusal]:
        """Lists what the latest updates refused, could not reach or found still being written."""
        files: dict[str, Refusal] = {}
        for updater in (counter.updater for counter in self._counters.values()):
            files |= {name: Refusal(name, why) for name, why in {**updater.problems, **updater.refused()}.items()}
            files |= {name: Unsettled(name, "it is still being written") for name in updater.postponed}
        return sorted(files.values())

    def interrupt(self, timeout: float | None) -> None:
        """Gives up the running updates and waits for them to end. A later `advance` makes them again."""
        for counter in self._counters.values():
            counter.updater.abandon = True
        wait([counter.future for counter in self._counters.values() if counter.future], timeout)
        for counter in self._counters.values():
            if counter.future and counter.future.done():
                counter.future, counter.again = None, -math.inf

    def close(self) -> None:
        for writer in self._writers.values():
            writer.close()
        for counter in self._counters.values():
            _after(counter.future, counter.updater.writer.close)
        for name, scanner in self._inputs.items():
            _after(self._looks.get(name), scanner.close)

    def live(self) -> tuple[dict[str, dict[str, Any]], dict[str, dict[str, Any]]]:
        """Returns the inputs' and the counters' fields for `StatusFile.write`."""
        inputs: dict[str, dict[str, Any]] = {}
        counters = {}
        for name, counter in self._counters.items():
            busy = counter.future or counter.inputs is None
            state = WatchState.COUNTING if busy else WatchState.FAILED if counter.error else WatchState.IDLE
            counters[name] = {
                "state": state,
                "error": counter.error and marked(counter.error),
                **counter.updater.live(),
            }
        for name, scanner in self._inputs.items():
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

    def _match_counters(self) -> None:
        wanted = {name: one.rule for name, one in self._pipeline.counters.items() if self._pipeline.inputs_of(name)}
        for name, counter in list(self._counters.items()):
            if name not in wanted or wanted[name].normalized() != counter.updater.rule.normalized():
                counter.updater.abandon = True
                if not counter.future or counter.future.done():
                    self._writers[name] = self._counters.pop(name).updater.writer
        for name in self._writers.keys() - wanted.keys():
            self._writers.pop(name).close()
        may_lock = time.monotonic() >= self._next_lock
        for name in wanted.keys() - self._counters.keys():
            if may_lock and name not in self._writers:
                with suppress(NameTaken):  # another watcher has it; this one takes over if that one ends
                    self._writers[name] = ResultWriter(name, timeout=0.03)
            if writer := self._writers.pop(name, None):
                updater = Updater(writer, wanted[name], self._observer, may_replace=name in self._replacing)
                self._counters[name] = _ActiveCounter(updater)
                self._replacing.discard(name)
                with suppress(ClusterError):  # a full disk is reported by the update that it stops
                    updater.mark()  # until the first scan, nobody knows whether the result is current
        if may_lock:
            self._next_lock = time.monotonic() + self._pipeline.interval

    def _match_inputs(self) -> None:
        wanted = {
            name: replace(spec, counters=())
            for counter in self._counters
            for name, spec in self._pipeline.inputs_of(counter).items()
            if not spec.paused
        }
        for name, scanner in list(self._inputs.items()):
            if name not in wanted or wanted[name] != scanner.spec:
                _after(self._looks.pop(name, None), self._inputs.pop(name).close)
        for name in wanted.keys() - self._inputs.keys():
            self._inputs[name] = InputScanner(name, wanted[name], self._observer)

    def _scanned_inputs(self, counter: str) -> dict[str, ScannedInput]:
        scans = {name: scanner.latest for name, scanner in self._inputs.items()}
        specs = self._pipeline.inputs_of(counter)
        return {name: ScannedInput(replace(spec, counters=()), scans.get(name)) for name, spec in specs.items()}

    def _advance_counter(self, counter: _ActiveCounter, runner: Runner, once: bool) -> None:
        updater, inputs, now = counter.updater, self._scanned_inputs(counter.updater.name), time.monotonic()
        if counter.future and not counter.future.done():
            before = counter.inputs or {}
            if any(name not in inputs or inputs[name].spec != before[name].spec for name in updater.counting):
                updater.abandon = True  # it is reading an input that has been paused, unlinked or changed
            return
        if counter.future:
            future, counter.future = counter.future, None
            self._conclude(counter, future)
        # An input that is being scanned for the first time may turn out to hold the files that another has lost.
        if not inputs or any(scanned.scan is None and not scanned.spec.paused for scanned in inputs.values()):
            return
        if counter.inputs is None:
            settling = any(scanned.scan.uncounted() for scanned in inputs.values() if scanned.scan)
            rests = 1 + PATIENCE if once else 1  # an only update must outwait a file that keeps growing
            counter.again = min(counter.again, now + rests * self._pipeline.settle + FIRST_WAIT)
            if settling and now < counter.again:
                return
        elif once or (_same(counter.inputs, inputs) and now < counter.again):
            return
        counter.inputs, counter.again, updater.abandon = inputs, math.inf, False
        sizing = replace(self._sizing, split_size=self._sizing.split_size or self._pipeline.split_size)
        counter.future = in_background(updater.update, inputs, runner, sizing, wake=self._wake)

    def _conclude(self, counter: _ActiveCounter, future: Future[None]) -> None:
        now, interval = time.monotonic(), self._pipeline.interval
        try:
            future.result()
            counter.again = now + interval if counter.updater.postponed else math.inf
            counter.failures, counter.error = 0, None
        except Abandoned:
            counter.again = now
        except ServerError:
            counter.again = now
            raise
        except ClusterError as error:
            if str(error) != counter.error:
                self._observer.note(for_python(f"{counter.updater.name} is not current: {marked(error)}"))
            counter.failures, counter.error = counter.failures + 1, str(error)
            counter.again = now + min(interval * 2 ** min(counter.failures, 16), LONGEST_BACKOFF)


def _same(before: Mapping[str, ScannedInput], inputs: Mapping[str, ScannedInput]) -> bool:
    """Compares scans by identity, since a scanner keeps one object for as long as nothing changes."""
    return before.keys() == inputs.keys() and all(
        spec == before[name].spec and scan is before[name].scan for name, (spec, scan) in inputs.items()
    )


def _after(future: Future[None] | None, action: Callable[[], None]) -> None:
    if future:
        future.add_done_callback(lambda _: action())
    else:
        action()
