"""Keeps one counter's result equal to a fresh count of what its inputs hold."""

from __future__ import annotations

import os
from collections.abc import Mapping, Sequence
from itertools import islice
from typing import Any

from cluster import text
from cluster.arguments import for_python
from cluster.errors import ClusterError
from cluster.inputs import report
from cluster.inputs.filesystems.local import is_unchanged
from cluster.messages import marked
from cluster.model import Observer, Runner, Source
from cluster.options import Rule, Sizing
from cluster.output.figures import counted
from cluster.results.catalogue import Catalogue, read_catalogue
from cluster.results.committing import ResultWriter
from cluster.results.snapshot import Snapshot
from cluster.system.mounts import Mounts
from cluster.watch.deciding import Delta, FileRecord, ScannedInput, decide, signatures
from cluster.watch.editing import require_own_result
from cluster.watch.jobs import JobFollower, count_together, requests
from cluster.watch.omissions import Descriptions, Omissions
from cluster.watch.scanning import restat
from cluster.watch.state import SHOWN
from cluster.watch.watched_result import WatchedResult


class Abandoned(Exception):
    """The update is no longer wanted. Nothing of it was stored."""


class Updater:
    """Updates one counter's result. `update` runs in one thread at a time; others may set `abandon` and read."""

    def __init__(self, writer: ResultWriter, rule: Rule, observer: Observer, *, may_replace: bool) -> None:
        self.name, self.rule = writer.name, rule
        self.abandon = False
        self.counting: Mapping[str, Sequence[Source]] = {}  # by input
        self.problems: Mapping[str, str] = {}
        self.postponed: set[str] = set()  # files that the latest update left as they were
        self.writer, self._observer, self._may_replace = writer, observer, may_replace
        self._settings = Catalogue(rule, text.rule_version(rule), "file", "watch")
        self._result: WatchedResult | None = None
        self._progress: list[JobFollower] = []
        self._unreadable: set[Source] = set()  # beginnings of growing files, such as half an archive
        self._told_unreadable: set[str] = set()
        self._descriptions = Descriptions()
        self._omissions = Omissions(self._note, lambda line: observer.log(f"{self.name}: {line}"))

    def mark(self, names: Sequence[str] = ()) -> None:
        self.writer.mark(self._settings, names)

    def update(self, inputs: Mapping[str, ScannedInput], runner: Runner, sizing: Sizing) -> None:
        inputs = self._descriptions.passed_over(inputs)
        scans = [scan for _, scan in inputs.values() if scan]
        self.postponed = {name for scan in scans for name in scan.uncounted()}
        growing = {source.stamp for scan in scans for source in scan.growing.values()}
        try:
            result = self._result = self._result or self._open()
            delta = decide(result.known, result.unreached(), inputs)
            self._unreadable = {source for source in self._unreadable if source.stamp in growing}
            self._skip_unreadable(delta)
            self._report(delta.problems)
            if delta.count or delta.remove or delta.moved or result.misreports(delta) or not self.writer.is_stored():
                self._carry_out(delta, result, inputs, runner, sizing)
                result.compact()
            self._omissions.passed_over(delta.passed_over | dict.fromkeys(sorted(result.binary), "binary"))
        except ClusterError:
            self._result = None  # the failure may have come after the commit
            raise
        finally:
            self.counting, self._progress = {}, []
            self.writer.unmark()

    def refused(self) -> Mapping[str, str]:
        return result.refused if (result := self._result) else {}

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
            "problems": dict(islice(self.problems.items(), SHOWN)) | problems,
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

    def _skip_unreadable(self, delta: Delta) -> None:
        if self._unreadable:
            self.postponed |= {source.name for source in self._unreadable}
            rest = {name: [one for one in some if one not in self._unreadable] for name, some in delta.count.items()}
            delta.count = {name: some for name, some in rest.items() if some}

    def _carry_out(
        self, delta: Delta, result: WatchedResult, inputs: Mapping[str, ScannedInput], runner: Runner, sizing: Sizing
    ) -> None:
        self.counting = delta.count
        self.mark([source.name for sources in delta.count.values() for source in sources])
        asked = requests(self.name, self.rule, delta, inputs, sizing)
        self._progress = [JobFollower(self._observer, self._check_wanted) for _ in asked]
        with count_together(runner, asked, self._progress) as (counts, refusals, tallies):
            arrived = _records(delta, inputs, refusals)
            changed = refusals.keys() - arrived.keys()
            self.postponed |= changed
            self._unreadable |= {one for sources in delta.count.values() for one in sources if one.name in changed}
            self._report_unreadable({name: refusals[name] for name in changed}, inputs)
            files = sum(count.files for count in counts)
            # As with `submit`, a result is not given up for a new count of nothing, nor for one that lacks an input.
            if result.stored is None and (delta.unreached or not files) and self.writer.is_stored():
                self._report(delta.problems | {name: f"refused: {reason}" for name, reason in refusals.items()})
                delta.passed_over |= dict.fromkeys(sorted(report.binary_files(tallies)), "binary")
                return
            catalogue = result.commit(arrived, delta, counts, sizing.memory)
        self._may_replace = False

        for name, file in arrived.items():
            if file.refusal is not None and name in refusals:
                self._note(f"refused {name}: {marked(file.refusal)}")
        self._told_unreadable.difference_update(arrived, delta.remove)
        self._omissions.forget(delta.remove)
        if files:
            names = [source.name for count in counts for source in count.sources]
            self._omissions.skipped(names, tallies, {request.kind.reading for request in asked})
        done = [f"counted {report.files_read(tallies)}"] * bool(files)
        done += [f"removed {counted(len(delta.remove), 'file')}"] * bool(delta.remove)
        if done:
            now = f"{counted(catalogue.tokens, catalogue.rule.unit)} in {counted(catalogue.files, 'file')}"
            self._note(f"{', '.join(done)}; now {now}")

    def _report_unreadable(self, reasons: Mapping[str, str], inputs: Mapping[str, ScannedInput]) -> None:
        """Reports, once, a growing file whose beginning was refused. Any other file is counted again when it rests."""
        growing = {name for _, scan in inputs.values() if scan for name in scan.growing}
        for name in sorted(reasons.keys() & growing - self._told_unreadable):
            self._told_unreadable.add(name)
            self._note(f"{name} is being written, and is not counted as it stands: {marked(reasons[name])}")

    def _check_wanted(self) -> None:
        if self.abandon:
            raise Abandoned

    def _report(self, problems: Mapping[str, str]) -> None:
        for place, problem in problems.items():
            if self.problems.get(place) != problem:
                self._note(f"{place}: {marked(problem)}")
        self.problems = problems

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
