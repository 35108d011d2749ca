"""Keeps one counter's result equal to a fresh count of what its inputs hold."""

from __future__ import annotations

import math
import os
import threading
import time
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping, Sequence
from concurrent.futures import Future, wait
from contextlib import ExitStack, suppress
from dataclasses import replace
from itertools import chain, islice
from typing import Any

import pyarrow as pa

from cluster import text
from cluster.arguments import for_python
from cluster.counts.job import CountJob
from cluster.errors import ClusterError, Refusal, ServerError
from cluster.inputs import report
from cluster.inputs.discovery.search import Found
from cluster.inputs.filesystems.growing import allow_growth
from cluster.inputs.filesystems.local import is_unchanged
from cluster.inputs.records.required import check_tallies
from cluster.jobs.destination import Destination
from cluster.jobs.inputs import Inputs
from cluster.jobs.run import Request, Run
from cluster.messages import marked
from cluster.model import JobStatus, Observer, Plan, Runner, Source, StageStatus
from cluster.options import Reading, Rows, Rule, Sizing
from cluster.output.figures import counted
from cluster.results.catalogue import Catalogue, read_catalogue
from cluster.results.committing import ResultWriter
from cluster.results.snapshot import Snapshot
from cluster.results.updating import FileCounts
from cluster.system.mounts import Mounts
from cluster.system.threads import in_background
from cluster.watch.deciding import Delta, FileRecord, decide, signatures
from cluster.watch.editing import require_own_result
from cluster.watch.growing import PATIENCE
from cluster.watch.pipeline import InputSpec, Pipeline
from cluster.watch.scanning import Scan, restat
from cluster.watch.state import SHOWN, Unsettled, WatchState
from cluster.watch.watched_result import WatchedResult

FIRST_WAIT = 2.0  # seconds beyond `settle` for which a first update waits for files that are being written
LONGEST_BACKOFF = 60.0  # seconds between tries of an update that keeps failing


class Update(CountJob):
    """A watcher's count of the files that have changed."""

    owner = "a watcher"

    def described(self, plan: Plan) -> Plan:
        return super().described(plan)._replace(watched=True)


class _Abandoned(Exception):
    """The update is no longer wanted. Nothing of it was stored."""


class Updater(Observer):
    """Updates one counter's result, in a background thread, and observes the jobs that this takes."""

    def __init__(self, writer: ResultWriter, rule: Rule, observer: Observer, may_replace: bool) -> None:
        self.writer, self.rule, self._observer, self._may_replace = writer, rule, observer, may_replace
        self.wanted: Mapping[str, InputSpec] = {}  # an update that reads any other input is given up
        self.counting: Mapping[str, Sequence[Source]] = {}  # by input
        self.running: Future[None] | None = None  # until `advance` has seen its end
        self.served: Mapping[str, Scan] | None = None  # by the latest update that stored or failed
        self.error: str | None = None
        self._due, self._backoff = math.inf, 0.0  # when to update even with the same scans; the pause after a failure
        self._settings = Catalogue(rule, text.rule_version(rule), "file", "watch")
        self._result: WatchedResult | None = None
        self._stages: dict[int, Sequence[StageStatus]] = {}  # by the thread that waits for the job
        self._postponed: set[str] = set()  # files that the latest update left as they were
        self._unreadable: dict[str, Source] = {}  # beginnings of growing files, such as half an archive
        # What has been reported, by name.
        self._problems: Mapping[str, str] = {}
        self._passed_over: Mapping[str, str] = {}
        with suppress(ClusterError):  # a full disk is reported by the update that it stops
            writer.mark(self._settings)  # until the first scan, nobody knows whether the result is current

    def advance(
        self, scans: Any, pipeline: Pipeline, runner: Runner, sizing: Sizing, once: bool, wake: threading.Event
    ) -> None:
        """Starts an update if one is due. `scans` has each input's Scan, or None before its first.

        With `once`, there is only one update. Raises ServerError if the latest update did.
        """
        if ended := self.running:
            if not ended.done():
                return
            self.running = None
            with suppress(_Abandoned):
                ended.result()
        # An input that is being scanned for the first time may turn out to hold the files that another has lost.
        if not all(scans.values()) or (once and self.served):
            return
        now = time.monotonic()
        if self.served is None:
            rests = 1 + PATIENCE if once else 1  # an only update must outwait a file that keeps growing
            self._due = min(self._due, now + rests * pipeline.settle + FIRST_WAIT)
            if now < self._due and any(scan.uncounted() for scan in scans.values()):
                return
        elif now < self._due and self.served == scans:
            self.served = scans  # the very same objects are quick to compare next time
            return
        self._scans: Mapping[str, Scan] = scans  # of the update under way
        self.running = in_background(self._serve, runner, sizing, pipeline.interval, wake=wake)

    def left_out(self) -> list[Refusal]:
        """Lists what the latest update refused, could not reach or found still being written."""
        refusals = [Refusal(*each) for each in {**self._problems, **self._refused()}.items()]
        return refusals + [Unsettled(name, "it is still being written") for name in self._postponed]

    def live(self) -> dict[str, Any]:
        """Returns the fields of CounterState that change as it works."""
        counting, refused, stages = self.counting.values(), self._refused(), list(chain(*self._stages.values()))
        problems = {name: f"refused: {reason}" for name, reason in islice(refused.items(), SHOWN)}
        is_busy = self.running or not self.served
        return {
            "state": WatchState.COUNTING if is_busy else WatchState.FAILED if self.error else WatchState.IDLE,
            "error": self.error,
            "counting": [source.name for source in islice(chain(*counting), SHOWN)],
            "counting_files": sum(map(len, counting)),
            "size": sum(stage.size for stage in stages),
            "size_done": sum(stage.size_done for stage in stages),
            "refused_files": len(refused),
            "problems": dict(islice(self._problems.items(), SHOWN)) | problems,
        }

    def update(self, status: JobStatus) -> None:
        self._check_wanted()
        self._stages[threading.get_ident()] = status.stages

    def note(self, message: str) -> None:
        self._observer.note(for_python(f"{self.writer.name}: {marked(message)}"))

    def log(self, message: str) -> None:
        self._observer.log(message)

    def _serve(self, runner: Runner, sizing: Sizing, interval: float) -> None:
        """Makes one update, and says when the next is due."""
        try:
            self._catch_up(self._scans, runner, sizing)
            self.error, self._backoff, pause = None, 0, interval if self._postponed else math.inf
        except ClusterError as error:
            self._result = None  # the failure may have come after the commit
            if isinstance(error, ServerError):
                raise
            if marked(error) != self.error:
                self.note(f"the result is not current: {marked(error)}")
            self.error = marked(error)
            pause = self._backoff = min(2 * max(self._backoff, interval), LONGEST_BACKOFF)
        finally:
            self.counting, self._stages = {}, {}
            self.writer.unmark()
        self.served, self._due = self._scans, time.monotonic() + pause

    def _catch_up(self, scans: Mapping[str, Scan], runner: Runner, sizing: Sizing) -> None:
        growing = {name: source for scan in scans.values() for name, source in scan.growing.items()}
        skipped = {name for name, source in growing.items() if source == self._unreadable.get(name)}
        self._postponed = skipped.union(*map(Scan.uncounted, scans.values()))
        result = self._result = self._result or self._open()
        delta = decide(result.known, result.unreached(), scans, skipped)
        self._report(delta.problems)
        if result.is_outdated_by(delta):
            self.counting = delta.count
            self.writer.mark(self._settings, [source.name for source in chain(*delta.count.values())])
            with ExitStack() as stack:
                runs = [stack.enter_context(Run(runner, request, self)) for request in self._requests(sizing)]
                for ended in wait([in_background(run.execute) for run in runs]).done:
                    ended.result()
                self._store(delta, result, runs, growing, sizing.memory)
        passed_over = delta.passed_over | dict.fromkeys(result.binary, "binary")
        new, self._passed_over = sorted(passed_over.items() - self._passed_over.items()), passed_over
        for line in report.summarize(new, (), {}):
            self.note(line)
        for line in report.unabridged(new, (), {}):
            self.log(line)

    def _open(self) -> WatchedResult:
        name, stored = self.writer.name, None
        if not self._may_replace:
            require_own_result(name, None, f", or remove the counter\0, or stop the watch and `cluster rm {name}`\0")
            if stored := read_catalogue(self.writer.folder):
                if not stored.counted_by(self.rule, self._settings.rule_version):
                    self.note("its rule has changed, so every file is counted again")
                    stored = None
                elif stored.refused_files:
                    refused = counted(stored.refused_files, "file")
                    self.note(f"{refused} still refused\0; `cluster results --refused` says why\0")
        return WatchedResult(self.writer, self._settings, Snapshot(name) if stored else None)

    def _requests(self, sizing: Sizing) -> Iterator[Request]:
        """Yields the counts that the update needs: one for each disk and way of reading."""
        groups: dict[tuple[Reading, str | None], list[Source]] = {}
        for origin, sources in self.counting.items():
            spec = self._scans[origin].spec
            on_disk = (source._replace(disk=spec.disk) for source in sources)
            groups.setdefault((replace(spec.reading, by=("file",)), spec.disk), []).extend(on_disk)
        sizing = sizing.beside(self.rule.tokenizer)
        # More tasks for one disk would only wait for its lease, on workers that could be reading another.
        on_one_disk = sizing if sizing.maps or sizing.split_size else replace(sizing, maps=1)
        for (reading, disk), sources in groups.items():
            kind = Update(reading, sizing if disk is None else on_one_disk, self.rule, Rows())
            yield Request(kind, Inputs(found=Found(allow_growth(sources))), Destination(), f"watch {self.writer.name}")

    def _store(
        self, delta: Delta, result: WatchedResult, runs: Sequence[Run], growing: Mapping[str, Source], memory: int
    ) -> None:
        """Commits what the jobs have counted, and reports it."""
        refusals = dict(chain(*(run.refused for run in runs)))
        tallies = sum((run.tallies for run in runs), Counter[str]())
        arrived = _records(delta, self._scans, refusals)
        for name, reason in sorted(refusals.items()):
            if name in arrived:
                self.note(f"refused {name}: {marked(reason)}")
                continue
            self._postponed.add(name)  # it changed under the count, and is counted again when it rests
            if name in growing:
                if name not in self._unreadable:
                    self.note(f"{name} is being written, and is not counted as it stands: {marked(reason)}")
                self._unreadable[name] = growing[name]
        # As with `submit`, a result is not given up for a new count of nothing, nor for one that lacks an input.
        if result.stored is None and (delta.unreached or not tallies[report.FILES]) and self.writer.is_stored():
            self._problems = delta.problems | refusals
            delta.passed_over |= dict.fromkeys(report.binary_files(tallies), "binary")
            return
        counts = [FileCounts(self._while_wanted(run), run.sources, report.binary_files(run.tallies)) for run in runs]
        catalogue, self._may_replace = result.commit(arrived, delta, counts, memory), False

        done = [f"removed {counted(len(delta.remove), 'file')}"] if delta.remove else []
        if tallies[report.FILES]:
            done.insert(0, f"counted {report.files_read(tallies)}")
            self._report_skipped(tallies, {run.kind.reading for run in runs})
        if done:
            now = f"{counted(catalogue.tokens, self.rule.unit)} in {counted(catalogue.files, 'file')}"
            self.note(f"{', '.join(done)}; now {now}")

    def _while_wanted(self, run: Run) -> Iterator[pa.RecordBatch]:
        for batch in run.value.rankings[0]:
            self._check_wanted()
            yield batch

    def _check_wanted(self) -> None:
        if any(self.wanted.get(origin) != self._scans[origin].spec for origin in self.counting):
            raise _Abandoned

    def _refused(self) -> Mapping[str, str]:
        return result.refused if (result := self._result) else {}

    def _report_skipped(self, tallies: Mapping[str, int], readings: Iterable[Reading]) -> None:
        figures = {name: amount for name, amount in tallies.items() if not name.startswith(report.BINARY)}
        lines = report.summarize((), (), figures)
        # A field that these files lack may be in others, so that is a note and no failure.
        for reading in filter(Reading.names_fields, readings):
            lines += check_tallies(reading, tallies, refused_may_have=True)
        for line in lines:
            self.note(line)

    def _report(self, problems: Mapping[str, str]) -> None:
        for place, problem in sorted(problems.items() - self._problems.items()):
            self.note(f"{place}: {marked(problem)}")
        self._problems = problems


def _records(delta: Delta, scans: Mapping[str, Scan], refusals: Mapping[str, str]) -> dict[str, FileRecord]:
    """Makes the records of the files that were read or moved."""
    records, mounts = dict(delta.moved), Mounts()
    for origin, sources in delta.count.items():
        signature = signatures(scans[origin].spec.reading)
        for source in sources:
            refusal = refusals.get(source.name)
            if refusal is not None and not ((now := restat(source)) and is_unchanged(now, source.size, source.stamp)):
                continue  # it changed under the count, and keeps its old counts until it is at rest again
            folder = os.path.dirname(os.path.realpath(source.path) if os.path.islink(source.path) else source.path)
            records[source.name] = FileRecord(
                origin, source.path, source.size, source.stamp, signature(source), mounts.under(folder), refusal
            )
    return records
