"""Plans and runs the counts that one update needs."""

from __future__ import annotations

from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from concurrent.futures import wait
from contextlib import ExitStack, contextmanager
from dataclasses import replace

import pyarrow as pa

from cluster.arguments import for_python
from cluster.counts.job import CountJob
from cluster.inputs import report
from cluster.inputs.discovery.search import Found
from cluster.inputs.filesystems.growing import allow_growth
from cluster.jobs.destination import Destination
from cluster.jobs.inputs import Inputs
from cluster.jobs.run import Request, Run
from cluster.model import JobStatus, Observer, Plan, Runner, Source
from cluster.options import Reading, Rows, Rule, Sizing
from cluster.results.updating import FileCounts
from cluster.system.threads import in_background
from cluster.watch.deciding import Delta, ScannedInput


class Update(CountJob):
    """A watcher's count of the files that have changed."""

    owner = "a watcher"

    def described(self, plan: Plan) -> Plan:
        return super().described(plan)._replace(watched=True)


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
        self._observer.note(for_python(message))

    def log(self, message: str) -> None:
        self._observer.log(message)


def requests(name: str, rule: Rule, delta: Delta, inputs: Mapping[str, ScannedInput], sizing: Sizing) -> list[Request]:
    """Returns the counts that an update needs: one for each disk and way of reading."""
    groups: dict[tuple[Reading, str | None], list[Source]] = {}
    for origin, sources in delta.count.items():
        reading, disk = replace(inputs[origin].spec.reading, by=("file",)), inputs[origin].spec.disk
        groups.setdefault((reading, disk), []).extend(source._replace(disk=disk) for source in sources)
    sizing = sizing.beside(rule.tokenizer)
    # More tasks for one disk would only wait for its lease, on workers that could be reading another.
    on_one_disk = sizing if sizing.maps or sizing.split_size else replace(sizing, maps=1)
    return [
        Request(
            Update(reading, sizing if disk is None else on_one_disk, rule, Rows()),
            Inputs(found=Found(allow_growth(sources))),
            Destination(),
            f"watch {name}",
        )
        for (reading, disk), sources in groups.items()
    ]


@contextmanager
def count_together(
    runner: Runner, asked: Sequence[Request], followers: Sequence[JobFollower]
) -> Iterator[tuple[list[FileCounts], dict[str, str], Counter[str]]]:
    """Gives each count's tables, which can be read until the block ends; why files were refused; and the tallies."""
    refusals: dict[str, str] = {}
    tallies: list[Mapping[str, int]] = []

    def count(request: Request, progress: JobFollower) -> FileCounts:
        run = stack.enter_context(Run(runner, request, progress))
        run.execute()
        refusals.update(run.refused)
        tallies.append(run.tallies)
        return FileCounts(_while_wanted(run.value.rankings[0], progress), run.sources, report.binary_files(run.tallies))

    with ExitStack() as stack:
        counts = [in_background(count, *arguments) for arguments in zip(asked, followers, strict=True)]
        wait(counts)
        yield [ended.result() for ended in counts], refusals, sum(map(Counter, tallies), Counter[str]())


def _while_wanted(batches: Iterable[pa.RecordBatch], progress: JobFollower) -> Iterator[pa.RecordBatch]:
    for batch in batches:
        progress.check_wanted()
        yield batch
