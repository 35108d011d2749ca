"""Runs the pipeline: in the foreground, in a background thread, or just until its results are current."""

from __future__ import annotations

import threading
from collections.abc import Iterable, Iterator, Sequence
from concurrent.futures import Future
from contextlib import ExitStack, closing, contextmanager, nullcontext
from dataclasses import replace
from typing import TYPE_CHECKING

from cluster.arguments import checked, for_python
from cluster.errors import Refusal, ServerError, UsageError
from cluster.messages import Message, marked
from cluster.model import Observer, Runner
from cluster.options import Placement, Reading, Rule, Sizing
from cluster.results.committing import ResultWriter, sweep
from cluster.results.folders import checked_name, root
from cluster.system.threads import in_background
from cluster.watch import editing
from cluster.watch.pipeline import load, parse, read_text, require_seconds
from cluster.watch.state import StatusFile

if TYPE_CHECKING:
    from cluster.watch.dispatching import Dispatcher

TICK = 0.1  # seconds between looks at cluster.toml and the clock
SAVE_WITHIN = 0.05  # seconds for which a changed cluster.toml must stay the same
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
        self._writers: dict[str, ResultWriter] = {}
        self._replacing: set[str] = set()
        self._wake, self._stop, self._started = threading.Event(), threading.Event(), threading.Event()
        self._ended: Future[None] | None = None
        self._text: str | None = None
        self._followed = ""  # the latest text without a mistake
        self._mistake: str | None = None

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
        from cluster.watch.dispatching import Dispatcher

        dispatcher = Dispatcher(self._observer, self._sizing, self._wake, self._writers, self._replacing)
        with closing(dispatcher), closing(StatusFile()) as status_file:
            self._follow(dispatcher, read_text())
            sweep(root())
            lost: str | None = None
            while not self._stop.is_set():
                try:
                    connection = nullcontext(self._runner) if self._runner else connect(self._placement, self._observer)
                    with connection as runner:
                        self._started.set()
                        self._loop(dispatcher, runner, status_file, once)
                    break
                except ServerError as error:
                    if once or not self._started.is_set():
                        raise
                    if str(error) != lost:
                        self._observer.note(for_python(f"the results are not current: {marked(lost := str(error))}"))
                    self._stop.wait(dispatcher.pipeline.interval)
            if once:
                dispatcher.raise_if_failed()
            return dispatcher.left_out()

    def _loop(self, dispatcher: Dispatcher, runner: Runner, status_file: StatusFile, once: bool) -> None:
        timeout = None
        try:
            while not self._stop.is_set():
                self._wake.clear()
                self._reload(dispatcher)
                dispatcher.advance(runner, once)
                status_file.write(self._followed, *dispatcher.live())
                if once and dispatcher.all_updated():
                    return
                self._wake.wait(TICK)
        except (KeyboardInterrupt, SystemExit):
            timeout = LAST_WAIT
            raise
        finally:
            dispatcher.interrupt(timeout)

    def _reload(self, dispatcher: Dispatcher) -> None:
        try:
            if (text := read_text()) != self._text:
                # An editor may empty the file before it writes it, and half a pipeline would drop counts.
                if self._stop.wait(SAVE_WITHIN) or read_text() != text:
                    return
                self._follow(dispatcher, text)
                self._mistake = None
        except UsageError as mistake:
            if str(mistake) != self._mistake:
                self._observer.note(for_python(f"{marked(mistake)} (the pipeline goes on as it was)"))
            self._mistake = str(mistake)

    def _follow(self, dispatcher: Dispatcher, text: str) -> None:
        self._text = text
        pipeline, self._followed = parse(text), text
        counters = {
            name: counter
            for name, counter in pipeline.counters.items()
            if not counter.own_watch or self._name in (None, name, counter.range_name)
        }
        for name, spec in pipeline.inputs.items():
            if spec.paused and spec != dispatcher.pipeline.inputs.get(name) and counters.keys() & spec.counters:
                self._observer.note(Message(f"the input {name} is paused\0 until `cluster pipeline resume {name}`\0"))
        dispatcher.follow(replace(pipeline, counters=counters, interval=self._interval or pipeline.interval))
