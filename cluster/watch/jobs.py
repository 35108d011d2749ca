"""Plans and runs the counts that one update needs."""

from __future__ import annotations

from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from concurrent.futures import wait
from contextlib import ExitStack, contextmanager
from dataclasses import replace

import pyarrow as pa

from cluster.counts.passes import run_count
from cluster.counts.plan import CountRequest
from cluster.inputs import report
from cluster.inputs.filesystems.growing import allow_growth
from cluster.model import JobStatus, Observer, Runner, Source
from cluster.options import Reading, Rows, Rule, Sizing
from cluster.results.updating import FileCounts
from cluster.runtime.lifecycle import Lifecycle
from cluster.system.threads import in_background
from cluster.watch.deciding import Delta, ScannedInput


class JobFollower(Observer):
    """Follows one job, and ends it when `check_wanted` raises."""

    def __init__(self, observer: Observer, check_wanted: Callable[[], None]) -> None:
        self._observer, self.check_wanted = observer, check_wanted
        self.size = self.size_done = 0

    def update(self, status: JobStatus) -> None:
        self.check_wanted()
        self.size = sum(stage.size for stage in status.stages)
        self.size_done = sum(stage.size_done for stage in status.stages)

    def note(self, message: str) -> None:
        self._observer.note(message)

    def log(self, message: str) -> None:
        self._observer.log(message)


def requests(
    name: str, rule: Rule, delta: Delta, inputs: Mapping[str, ScannedInput], sizing: Sizing
) -> list[CountRequest]:
    """Returns the counts that an update needs: one for each disk and way of reading."""
    groups: dict[tuple[Reading, str | None], list[Source]] = {}
    for origin, sources in delta.count.items():
        reading, disk = replace(inputs[origin].spec.reading, by=("file",)), inputs[origin].spec.disk
        groups.setdefault((reading, disk), []).extend(source._replace(disk=disk) for source in sources)
    # More tasks for one disk would only wait for its lease, on workers that could be reading another.
    on_one_disk = sizing if sizing.maps or sizing.split_size else replace(sizing, maps=1)
    title = f"watch {name}"
    return [
        CountRequest(allow_growth(sources), rule, reading, Rows(), sizing if disk is None else on_one_disk, title)
        for (reading, disk), sources in groups.items()
    ]


@contextmanager
def count_together(
    runner: Runner, asked: Sequence[CountRequest], followers: Sequence[JobFollower]
) -> Iterator[tuple[list[FileCounts], dict[str, str], Counter[str]]]:
    """Gives each count's tables, which can be read until the block ends; why files were refused; and the tallies."""
    refusals: dict[str, str] = {}
    tallies: list[Mapping[str, int]] = []

    def count(request: CountRequest, progress: JobFollower) -> FileCounts:
        counts = stack.enter_context(run_count(jobs, request, progress))
        refusals.update(counts.refusals)
        tallies.append(counts.tallies)
        binaries = report.binary_files(counts.tallies)
        return FileCounts(_while_wanted(counts.batches, progress), counts.sources, binaries)

    # Nobody will resume or collect an update, so its jobs are freed however they end.
    with Lifecycle(runner, resumable=False) as jobs, ExitStack() as stack:
        counts = [in_background(count, *arguments) for arguments in zip(asked, followers, strict=True)]
        wait(counts)
        yield [ended.result() for ended in counts], refusals, sum(map(Counter, tallies), Counter[str]())


def _while_wanted(batches: Iterable[pa.RecordBatch], progress: JobFollower) -> Iterator[pa.RecordBatch]:
    for batch in batches:
        progress.check_wanted()
        yield batch
