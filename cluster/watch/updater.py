"""Keeps one counter's result equal to a fresh count of what its inputs hold."""

from __future__ import annotations

import os
from collections.abc import Iterable, Mapping, Sequence
from contextlib import suppress
from itertools import islice
from typing import Any

from cluster import text
from cluster.arguments import for_python
from cluster.errors import ClusterError, Refusal
from cluster.inputs import report
from cluster.inputs.filesystems.local import is_unchanged
from cluster.inputs.records.required import check_tallies
from cluster.messages import marked
from cluster.model import Observer, Runner, Source
from cluster.options import Reading, Rule, Sizing
from cluster.output.figures import counted
from cluster.results.catalogue import Catalogue, read_catalogue
from cluster.results.committing import ResultWriter
from cluster.results.snapshot import Snapshot
from cluster.system.mounts import Mounts
from cluster.watch.deciding import Delta, FileRecord, ScannedInput, decide, signatures
from cluster.watch.editing import require_own_result
from cluster.watch.jobs import JobFollower, count_together, requests
from cluster.watch.scanning import restat
from cluster.watch.state import SHOWN, Unsettled
from cluster.watch.watched_result import WatchedResult


class Abandoned(Exception):
    """The update is no longer wanted. Nothing of it was stored."""


class Updater:
    """Updates one counter's result. `update` runs in one thread at a time; others may set `abandon` and read."""

    def __init__(self, writer: ResultWriter, rule: Rule, observer: Observer, may_replace: bool) -> None:
        self.name, self.rule = writer.name, rule
        self.abandon = False
        self.counting: Mapping[str, Sequence[Source]] = {}  # by input
        self.postponed: set[str] = set()  # files that the latest update left as they were
        self.writer, self._observer, self._may_replace = writer, observer, may_replace
        self._settings = Catalogue(rule, text.rule_version(rule), "file", "watch")
        self._result: WatchedResult | None = None
        self._progress: list[JobFollower] = []
        # What has been reported, by name.
        self._problems: Mapping[str, str] = {}
        self._passed_over: Mapping[str, str] = {}
        self._unreadable: dict[str, Source] = {}  # beginnings of growing files, such as half an archive
        with suppress(ClusterError):  # a full disk is reported by the update that it stops
            writer.mark(self._settings)  # until the first scan, nobody knows whether the result is current

    def update(self, inputs: Mapping[str, ScannedInput], runner: Runner, sizing: Sizing) -> None:
        scans = [scan for _, scan in inputs.values() if scan]
        growing = {name: source for scan in scans for name, source in scan.growing.items()}
        self._unreadable = {name: source for name, source in self._unreadable.items() if name in growing}
        skipped = {name for name, source in self._unreadable.items() if source == growing[name]}
        self.postponed = skipped.union(*(scan.uncounted() for scan in scans))
        try:
            result = self._result = self._result or self._open()
            delta = decide(result.known, result.unreached(), inputs, skipped)
            self._report(delta.problems)
            if delta.count or delta.remove or delta.moved or result.misreports(delta) or not self.writer.is_stored():
                self._carry_out(delta, result, inputs, growing, runner, sizing)
                result.compact()
            self._report_passed_over(delta.passed_over | dict.fromkeys(sorted(result.binary), "binary"))
        except ClusterError:
            self._result = None  # the failure may have come after the commit
            raise
        finally:
            self.counting, self._progress = {}, []
            self.writer.unmark()

    def refused(self) -> Mapping[str, str]:
        return result.refused if (result := self._result) else {}

    def left_out(self) -> list[Refusal]:
        refusals = [Refusal(*each) for each in {**self._problems, **self.refused()}.items()]
        return refusals + [Unsettled(name, "it is still being written") for name in self.postponed]

    def live(self) -> dict[str, Any]:
        """Returns the fields of CounterState that change as it works."""
        counting, refused = list(self.counting.values()), self.refused()
        problems = {name: f"refused: {reason}" for name, reason in islice(refused.items(), SHOWN)}
        return {
            "counting": [source.name for sources in counting for source in sources[:SHOWN]][:SHOWN],
            "counting_files": sum(map(len, counting)),
            "size": sum(progress.size for progress in self._progress),
            "size_done": sum(progress.size_done for progress in self._progress),
            "refused_files": len(refused),
            "problems": dict(islice(self._problems.items(), SHOWN)) | problems,
        }

    def _open(self) -> WatchedResult:
        if self._may_replace:
            return WatchedResult(self.writer, self._settings, None)
        require_own_result(
            self.name, None, f", or remove the counter\0, or stop the watch and `cluster rm {self.name}`\0"
        )
        stored = read_catalogue(self.writer.folder)
        if stored and not stored.counted_by(self.rule, self._settings.rule_version):
            self._note("its rule has changed, so every file is counted again")
            stored = None
        result = WatchedResult(self.writer, self._settings, Snapshot(self.name) if stored else None)
        if result.refused:
            self._note(
                f"{counted(len(result.refused), 'file')} still refused\0; `cluster results --refused` says why\0"
            )
        return result

    def _carry_out(
        self,
        delta: Delta,
        result: WatchedResult,
        inputs: Mapping[str, ScannedInput],
        growing: Mapping[str, Source],
        runner: Runner,
        sizing: Sizing,
    ) -> None:
        self.counting = delta.count
        self.writer.mark(self._settings, [source.name for sources in delta.count.values() for source in sources])
        asked = requests(self.name, self.rule, delta, inputs, sizing)
        self._progress = [JobFollower(self._observer, self._check_wanted) for _ in asked]
        with count_together(runner, asked, self._progress) as (counts, refusals, tallies):
            arrived = _records(delta, inputs, refusals)
            changed = refusals.keys() - arrived.keys()  # under the count; each is counted again when it rests
            self.postponed |= changed
            for name in sorted(changed & growing.keys()):
                if name not in self._unreadable:
                    self._note(f"{name} is being written, and is not counted as it stands: {marked(refusals[name])}")
                self._unreadable[name] = growing[name]
            files = tallies[report.FILES]
            # As with `submit`, a result is not given up for a new count of nothing, nor for one that lacks an input.
            if result.stored is None and (delta.unreached or not files) and self.writer.is_stored():
                self._report(delta.problems | {name: f"refused: {reason}" for name, reason in refusals.items()})
                delta.passed_over |= dict.fromkeys(sorted(report.binary_files(tallies)), "binary")
                return
            catalogue = result.commit(arrived, delta, counts, sizing.memory)
        self._may_replace = False

        for name in sorted(refusals.keys() - changed):
            self._note(f"refused {name}: {marked(refusals[name])}")
        done = []
        if files:
            self._report_skipped(tallies, {request.kind.reading for request in asked})
            done.append(f"counted {report.files_read(tallies)}")
        if delta.remove:
            done.append(f"removed {counted(len(delta.remove), 'file')}")
        if done:
            now = f"{counted(catalogue.tokens, catalogue.rule.unit)} in {counted(catalogue.files, 'file')}"
            self._note(f"{', '.join(done)}; now {now}")

    def _report_skipped(self, tallies: Mapping[str, int], readings: Iterable[Reading]) -> None:
        figures = {name: amount for name, amount in tallies.items() if not name.startswith(report.BINARY)}
        lines = report.summarize((), (), figures)
        # A field that these files lack may be in others, so that is a note and no failure.
        for reading in filter(Reading.names_fields, readings):
            lines += check_tallies(reading, tallies, refused_may_have=True)
        for line in lines:
            self._note(line)

    def _report_passed_over(self, reasons: Mapping[str, str]) -> None:
        new, self._passed_over = sorted(reasons.items() - self._passed_over.items()), reasons
        for line in report.summarize(new, (), {}):
            self._note(line)
        for line in report.unabridged(new, (), {}):
            self._observer.log(f"{self.name}: {line}")

    def _check_wanted(self) -> None:
        if self.abandon:
            raise Abandoned

    def _report(self, problems: Mapping[str, str]) -> None:
        for place, problem in problems.items():
            if self._problems.get(place) != problem:
                self._note(f"{place}: {marked(problem)}")
        self._problems = problems

    def _note(self, message: str) -> None:
        self._observer.note(for_python(f"{self.name}: {marked(message)}"))


def _records(delta: Delta, inputs: Mapping[str, ScannedInput], refusals: Mapping[str, str]) -> dict[str, FileRecord]:
    """Makes the records of the files that were read or moved."""
    records, mounts = dict(delta.moved), Mounts()
    for origin, sources in delta.count.items():
        signature = signatures(inputs[origin].spec.reading)
        for source in sources:
            refusal = refusals.get(source.name)
            if refusal is not None and not ((now := restat(source)) and is_unchanged(now, source.size, source.stamp)):
                continue  # it changed under the count, and keeps its old counts until it is at rest again
            folder = os.path.dirname(os.path.realpath(source.path) if os.path.islink(source.path) else source.path)
            records[source.name] = FileRecord(
                origin, source.path, source.size, source.stamp, signature(source), mounts.under(folder), refusal
            )
    return records
