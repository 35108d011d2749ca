"""Keeps one counter's result equal to a fresh count of what its inputs hold."""

from __future__ import annotations

import os
from collections.abc import Mapping, Sequence
from itertools import islice
from typing import Any

from cluster import text
from cluster.errors import ClusterError
from cluster.inputs import report
from cluster.inputs.filesystems.checksums import RETRY
from cluster.inputs.filesystems.local import is_unchanged
from cluster.model import Observer, Runner, Source
from cluster.options import Rule, Sizing
from cluster.output.figures import counted
from cluster.results.catalogue import Catalogue, read_catalogue
from cluster.results.claiming import Claim
from cluster.results.snapshot import Snapshot
from cluster.system.mounts import Mounts
from cluster.watch.deciding import Feed, Known, Work, decide, signature
from cluster.watch.editing import require_own_result
from cluster.watch.holdings import Holdings
from cluster.watch.jobs import Progress, count_together, requests
from cluster.watch.omissions import Descriptions, Omissions
from cluster.watch.scanning import as_it_is_now
from cluster.watch.state import SHOWN, UNSETTLED


class Abandoned(Exception):
    """The update is no longer wanted. Nothing of it was stored."""


class Keeper:
    """`update` runs in one thread at a time; other threads may set `abandon` and read the rest."""

    def __init__(self, claim: Claim, rule: Rule, observer: Observer, *, may_replace: bool) -> None:
        self.name, self.rule = claim.name, rule
        self.abandon = False
        self.counting: Mapping[str, Sequence[Source]] = {}  # by input
        self.problems: Mapping[str, str] = {}
        self.postponed: dict[str, str] = {}  # files that the latest update left as they were
        self._claim, self._observer, self._may_replace = claim, observer, may_replace
        self._settings = Catalogue(rule, text.RULE_VERSION, "file", "watch")
        self._holdings: Holdings | None = None
        self._progress: list[Progress] = []
        self._unreadable: set[Source] = set()  # beginnings of growing files, such as half an archive
        self._told_unreadable: set[str] = set()
        self._descriptions = Descriptions()
        self._omissions = Omissions(self._note, lambda line: observer.log(f"{self.name}: {line}"))

    def mark(self, names: Sequence[str] = ()) -> None:
        self._claim.mark(self._settings, names)

    def update(self, feeds: Mapping[str, Feed], runner: Runner, sizing: Sizing) -> None:
        feeds = self._descriptions.passed_over(feeds)
        self.postponed = {name: UNSETTLED for feed in feeds.values() if feed.scan for name in feed.scan.uncounted()}
        try:
            holdings = self._holdings = self._holdings or self._open()
            work = decide(holdings.known, holdings.unreached(), feeds)
            self._skip_unreadable(work, feeds)
            self._report(work.problems)
            if work.changes_anything() or holdings.misreports(work) or not self._claim.is_stored():
                self._carry_out(work, holdings, feeds, runner, sizing)
                holdings.compact()
            self._omissions.passed_over(work.passed_over | dict.fromkeys(sorted(holdings.binary), "binary"))
        except ClusterError:
            self._holdings = None  # the failure may have come after the commit
            raise
        finally:
            self.counting, self._progress = {}, []
            self._claim.unmark()

    def refused(self) -> Mapping[str, str]:
        return holdings.refused if (holdings := self._holdings) else {}

    def live(self) -> dict[str, Any]:
        """The fields of CounterState that change as it works."""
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

    def _open(self) -> Holdings:
        if self._may_replace:
            return Holdings(self._claim, self._settings, None)
        require_own_result(self.name, None, f"remove the counter, or stop the watch and `cluster rm {self.name}`")
        stored = read_catalogue(self._claim.folder)
        if stored and not stored.counted_by(self.rule, text.RULE_VERSION):
            self._note("its rule has changed, so every file is counted again")
            stored = None
        holdings = Holdings(self._claim, self._settings, Snapshot(self.name) if stored else None)
        if holdings.refused:
            self._note(f"{counted(len(holdings.refused), 'file')} still refused; `cluster results --refused` says why")
        return holdings

    def _skip_unreadable(self, work: Work, feeds: Mapping[str, Feed]) -> None:
        growing = {one.stamp for feed in feeds.values() if feed.scan for one in feed.scan.growing.values()}
        self._unreadable = {source for source in self._unreadable if source.stamp in growing}
        if self._unreadable:
            self.postponed |= {source.name: UNSETTLED for source in self._unreadable}
            rest = {name: [one for one in some if one not in self._unreadable] for name, some in work.count.items()}
            work.count = {name: some for name, some in rest.items() if some}

    def _carry_out(
        self, work: Work, holdings: Holdings, feeds: Mapping[str, Feed], runner: Runner, sizing: Sizing
    ) -> None:
        self.counting = work.count
        self.mark([source.name for sources in work.count.values() for source in sources])
        asked = requests(self.name, self.rule, work, feeds, sizing)
        self._progress = [Progress(self._observer, self._check_wanted) for _ in asked]
        with count_together(runner, asked, self._progress) as (counts, refusals, tallies):
            arrived = _records(work, feeds, refusals)
            changed = refusals.keys() - arrived.keys()
            self.postponed |= dict.fromkeys(changed, UNSETTLED)
            self._unreadable |= {one for sources in work.count.values() for one in sources if one.name in changed}
            self._report_unreadable({name: refusals[name] for name in changed})
            files = sum(count.files for count in counts)
            # As with `submit`, a result is not given up for a new count of nothing.
            if holdings.stored is None and not files and self._claim.is_stored():
                self._report(work.problems | {name: f"refused: {reason}" for name, reason in refusals.items()})
                work.passed_over |= dict.fromkeys(sorted(report.binary_files(tallies)), "binary")
                return
            catalogue = holdings.commit(arrived, work, counts, sizing.memory)
        self._may_replace = False

        for name, file in arrived.items():
            if file.refusal is not None and name in refusals:
                self._note(f"refused {name}: {file.refusal}")
        self._told_unreadable.difference_update(arrived, work.remove)
        self._omissions.forget(work.remove)
        if files:
            self._omissions.skipped([source.name for count in counts for source in count.sources], tallies)
        done = [f"counted {report.files_read(tallies)}"] * bool(files)
        done += [f"removed {counted(len(work.remove), 'file')}"] * bool(work.remove)
        if done:
            now = f"{counted(catalogue.tokens, 'token')} in {counted(catalogue.files, 'file')}"
            self._note(f"{', '.join(done)}; now {now}")

    def _report_unreadable(self, reasons: Mapping[str, str]) -> None:
        """For files that were refused while being written. One that never rests would never be heard of otherwise."""
        for name, reason in sorted(reasons.items()):
            if RETRY not in reason and name not in self._told_unreadable:
                self._told_unreadable.add(name)
                self._note(f"{name} is being written, and is not counted as it stands: {reason}")

    def _check_wanted(self) -> None:
        if self.abandon:
            raise Abandoned

    def _report(self, problems: Mapping[str, str]) -> None:
        for place, problem in problems.items():
            if self.problems.get(place) != problem:
                self._note(f"{place}: {problem}")
        self.problems = problems

    def _note(self, message: str) -> None:
        self._observer.note(f"{self.name}: {message}")


def _records(work: Work, feeds: Mapping[str, Feed], refusals: Mapping[str, str]) -> dict[str, Known]:
    """What to remember of the files that were read."""
    records, mounts = dict(work.moved), Mounts()
    for origin, sources in work.count.items():
        reading = signature(feeds[origin].spec.reading)
        for source in sources:
            refusal = refusals.get(source.name)
            if refusal is not None and not (
                (now := as_it_is_now(source)) and is_unchanged(now, source.size, source.stamp)
            ):
                continue  # it changed under the count, and keeps its old counts until it is at rest again
            folder = os.path.dirname(os.path.realpath(source.path) if os.path.islink(source.path) else source.path)
            records[source.name] = Known(
                origin, source.path, source.size, source.stamp, reading, mounts.under(folder), refusal
            )
    return records
