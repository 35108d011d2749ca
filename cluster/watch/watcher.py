"""Runs the pipeline: in the foreground, in a background thread, or just until its results are current."""

from __future__ import annotations

import threading
from collections.abc import Iterable, Iterator, Sequence
from concurrent.futures import Future, wait
from contextlib import ExitStack, closing, contextmanager, nullcontext, suppress
from dataclasses import replace
from itertools import islice
from typing import TYPE_CHECKING, Any

from cluster.arguments import checked, for_python
from cluster.errors import ClusterError, Refusal, ServerError, UsageError
from cluster.messages import Message, marked
from cluster.model import Observer, Runner
from cluster.options import Placement, Reading, Rule, Sizing
from cluster.results.committing import ResultWriter, sweep
from cluster.results.folders import NameTaken, checked_name, root
from cluster.system.threads import in_background
from cluster.watch import editing
from cluster.watch.pipeline import Pipeline, load, parse, read_text, require_seconds
from cluster.watch.scanning import InputScanner, Scan
from cluster.watch.state import SHOWN, StatusFile, WatchState

if TYPE_CHECKING:
    from cluster.watch.updater import Updater

TICK = 0.1  # seconds between looks at cluster.toml and the clock
SAVE_WITHIN = 0.05  # seconds for which a changed cluster.toml must stay the same
READER_LOOKS = 0.03  # seconds for which a reader may hold a result's lock; a lasting watch just tries again
LAST_WAIT = 5.0  # seconds that Ctrl-C gives an update to end, as one may be waiting for a server that is gone


@checked
class Watcher:
    """Serves every counter that no other watcher has. Use it once: `run`, `catch_up`, or `start` and `stop`."""

    def __init__(
        self,
        placement: Placement | None = None,
        *,
        runner: Runner | None = None,
        sizing: Sizing | None = None,
        interval: float | None = None,
        observer: Observer | None = None,
    ) -> None:
        """Jobs run on `runner`, or else where `placement` says. `interval` and a split size overrule the file's."""
        if interval is not None:
            require_seconds("\0--interval\0", interval, 0.01)
        self._placement, self._runner = placement or Placement(), runner
        self._sizing, self._interval, self._observer = sizing or Sizing(), interval, observer or Observer()
        self._name: str | None = None
        self._pipeline = Pipeline()
        self._scanners: dict[str, InputScanner] = {}
        self._writers: dict[str, ResultWriter] = {}  # of the results that it has locked
        self._updaters: dict[str, Updater] = {}
        self._replacing: set[str] = set()  # the results to be counted anew
        self._wake, self._stop, self._started = threading.Event(), threading.Event(), threading.Event()
        self._ended: Future[None] | None = None
        self._followed = ""  # the latest text of cluster.toml without a mistake
        self._trouble = ""  # as last reported

    @checked
    def watch(
        self,
        folders: editing.Folders,
        name: str,
        *,
        rule: Rule | None = None,
        sizes: range | None = None,
        reading: Reading | None = None,
        include: Sequence[str] = (),
        exclude: Sequence[str] = (),
        disk: str | None = None,
        replace: bool = False,
    ) -> Watcher:
        """Adds an input and a counter of this name, as `cluster watch DIR --name NAME` does. Call it before running.

        `sizes` is as for `add_counter`.
        """
        name, rule = checked_name(name), rule or Rule()
        rules = rule.by_name(name, sizes)
        # The results are held first, or a watcher that is already running would take them.
        with self._holding(name, rules), editing.edited() as edit:
            for each in () if replace else rules:
                editing.require_own_result(each, rules[each], ", or add \0--replace\0")
            edit.set_input(name, folders, disk, include, exclude, reading or Reading())
            edit.set_counter(name, rule, sizes, own_watch=True)
            edit.link(name, name)  # their other links stay
        self._replacing.update(rules if replace else ())
        return self

    @checked
    def resume_watch(self, name: str) -> Watcher:
        """Goes on with an earlier `watch`, with the folders and options that the pipeline has for that name."""
        name, pipeline = checked_name(name), load()
        if not any(map(pipeline.inputs_of, pipeline.named(name))):
            raise UsageError(f"nothing is linked to a counter named {name}; give the folders to watch")
        with self._holding(name, pipeline.named(name)):
            return self

    @contextmanager
    def _holding(self, name: str, results: Iterable[str]) -> Iterator[None]:
        """Locks the results of the watch of this name, and keeps them if the block ends well."""
        with ExitStack() as undo:
            writers = {each: undo.enter_context(ResultWriter(each)) for each in results}
            yield
            undo.pop_all()
        self._name = name
        self._writers |= writers

    def run(self) -> None:
        """Runs in the calling thread until `stop` is called."""
        self._serve(once=False)

    def catch_up(self) -> list[Refusal]:
        """Brings the results up to date, and returns what is refused, out of reach or still being written."""
        return self._serve(once=True)

    def start(self) -> None:
        """Runs in a background thread. An error in starting is raised here, and a later one by `stop`."""
        self._ended = in_background(self.run, wake=self._started)
        self._started.wait()
        if self._ended.done():
            self.stop()

    def stop(self) -> None:
        """Stops the watcher. An update that has not been stored yet is given up."""
        self._stop.set()
        self._wake.set()
        ended, self._ended = self._ended, None
        if ended:
            ended.result()

    def __enter__(self) -> Watcher:
        self.start()
        return self

    def __exit__(self, *_: object) -> None:
        self.stop()

    def _serve(self, once: bool) -> list[Refusal]:
        from cluster.runtime.runners import connect

        self._updaters = {}  # those of an earlier run have let go of their results
        with ExitStack() as stack:
            stack.callback(self._release)
            status_file = stack.enter_context(closing(StatusFile()))
            self._follow(read_text())
            sweep(root())
            while not self._stop.is_set():
                try:
                    connection = nullcontext(self._runner) if self._runner else connect(self._placement, self._observer)
                    with connection as runner:
                        self._started.set()
                        self._loop(runner, status_file, once)
                    break
                except ServerError as error:
                    if once or not self._started.is_set():
                        raise
                    self._report(f"the results are not current: {marked(error)}")
                    self._stop.wait(self._pipeline.interval)
        for name, updater in self._updaters.items():
            if once and updater.error:
                raise ClusterError(for_python(f"{name}: {updater.error}"))
        return sorted({file for updater in self._updaters.values() for file in updater.left_out()})

    def _loop(self, runner: Runner, status_file: StatusFile, once: bool) -> None:
        updaters, timeout = self._updaters, None
        try:
            while not self._stop.is_set():
                self._wake.clear()
                self._reload()
                self._advance(runner, once)
                counters = {name: updater.live() for name, updater in updaters.items()}
                status_file.write(self._followed, {name: self._live(name) for name in self._scanners}, counters)
                if once and all(updater.served and not updater.running for updater in updaters.values()):
                    return
                self._wake.wait(TICK)
        except (KeyboardInterrupt, SystemExit):
            timeout = LAST_WAIT
            raise
        finally:
            for updater in updaters.values():
                updater.wanted = {}
            wait([updater.running for updater in updaters.values() if updater.running], timeout)

    def _advance(self, runner: Runner, once: bool) -> None:
        """Keeps an updater for each counter that it can lock, and lets each start what is due."""
        from cluster.watch.updater import Updater  # slow to import

        pipeline, writers, updaters = self._pipeline, self._writers, self._updaters
        rules = {name: counter.rule for name, counter in pipeline.counters.items() if pipeline.inputs_of(name)}
        sizing = replace(self._sizing, split_size=self._sizing.split_size or pipeline.split_size)
        for name in rules.keys() - updaters.keys():
            with suppress(NameTaken):  # another watcher has it; this one takes over if that one ends
                writers[name] = writers.get(name) or ResultWriter(name, timeout=READER_LOOKS if once else 0)
                updaters[name] = Updater(writers[name], rules[name], self._observer, name in self._replacing)
                self._replacing.discard(name)
        for name, updater in list(updaters.items()):
            updater.wanted = pipeline.inputs_of(name) if rules.get(name) == updater.rule else {}
            if updater.wanted:
                scans = {origin: self._latest_scan(origin) for origin in updater.wanted}
                updater.advance(scans, pipeline, runner, sizing, once, self._wake)
            elif not updater.running or updater.running.done():
                del updaters[name]
        for name in writers.keys() - rules.keys() - updaters.keys():
            writers.pop(name).close()

    def _latest_scan(self, name: str) -> Scan | None:
        if (spec := self._pipeline.inputs[name]).paused:
            return Scan(spec)
        if name not in self._scanners:
            self._scanners[name] = InputScanner(name, self._pipeline, self._observer, self._wake)
        if (scanner := self._scanners[name]).ended.done():
            scanner.ended.result()  # raises what ended it
        return scanner.latest

    def _live(self, name: str) -> dict[str, Any]:
        """Returns the fields of an input's InputState that change as it works."""
        if not (scan := self._scanners[name].latest):
            return {"state": WatchState.SCANNING}
        reading = max((updater.counting.get(name, ()) for updater in self._updaters.values()), key=len, default=())
        return {
            "state": WatchState.READING if reading else WatchState.IDLE,
            "reading": [source.name for source in reading[:SHOWN]],
            "reading_files": len(reading),
            "files": len(scan.files) + len(scan.settling),
            "settling": list(islice(scan.settling, SHOWN)),
            "unreachable": dict(islice(scan.unreachable.items(), SHOWN)),
        }

    def _reload(self) -> None:
        try:
            # An editor may empty the file before it writes it, and half a pipeline would drop counts.
            if (text := read_text()) != self._followed and not self._stop.wait(SAVE_WITHIN) and read_text() == text:
                self._follow(text)
        except UsageError as mistake:
            self._report(f"{marked(mistake)} (the pipeline goes on as it was)")

    def _follow(self, text: str) -> None:
        """Switches to a version of cluster.toml, and has everything scanned anew."""
        pipeline, self._followed, self._trouble = parse(text), text, ""
        counters = {
            name: counter
            for name, counter in pipeline.counters.items()
            if not counter.own_watch or self._name in (None, name, counter.range_name)
        }
        for name, spec in pipeline.inputs.items():
            if spec.paused and spec != self._pipeline.inputs.get(name) and counters.keys() & spec.counters:
                self._observer.note(Message(f"the input {name} is paused\0 until `cluster pipeline resume {name}`\0"))
        self._pipeline = replace(pipeline, counters=counters, interval=self._interval or pipeline.interval)
        while self._scanners:
            self._scanners.popitem()[1].closed.set()

    def _release(self) -> None:
        """Ends the scans, and unlocks each result once its update has ended."""
        self._follow("")
        while self._writers:
            name, writer = self._writers.popitem()
            if name in self._updaters and (running := self._updaters[name].running):
                running.add_done_callback(writer.__exit__)
            else:
                writer.close()

    def _report(self, trouble: str) -> None:
        if trouble != self._trouble:
            self._observer.note(for_python(trouble))
        self._trouble = trouble
