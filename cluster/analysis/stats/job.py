"""Profiles a corpus: `cluster.stats`, and the job that it shares with the command."""

from __future__ import annotations

import math
import os
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, Unpack

from cluster.arguments import checked
from cluster.errors import UsageError
from cluster.jobs.driver import call
from cluster.jobs.kind import Kind
from cluster.jobs.run import Run
from cluster.jobs.search import Search
from cluster.model import Job, JobKind, Observer, Stage, Task
from cluster.options import Reading, Rule, Sizing, StatsOptions
from cluster.options.values import File, checked_value
from cluster.output.figures import counted
from cluster.output.progress import observing

if TYPE_CHECKING:
    import pyarrow as pa


@checked
def stats(
    paths: Any = None,
    *,
    texts: Any = None,
    tokenizer: File | Sequence[str | os.PathLike[str]] = None,
    histogram: bool = False,
    progress: bool = True,
    observer: Observer | None = None,
    **options: Unpack[StatsOptions],
) -> pa.Table:
    """Profile a corpus in one read, and return a table with one row, or one for each group with `by`.

    It takes its input as `cluster.count` does, and the options of `cluster stats`. The columns are `documents`,
    `empty`, `bytes`, `characters`, `words`, `tokens` with a `tokenizer`, and the words in the `shortest`, `median`,
    `p90`, `p99` and `longest` document. `histogram` adds a list of each length in `words`, with its `documents`.
    A `tokenizer` also adds `bytes_per_token`. With a list of them, each has its own rows and the column `tokenizer`.

        cluster.stats("posts.jsonl", by="lang").to_pylist()
    """
    kind, search = Stats.of({**options, "tokenizer": tokenizer}), Search.of(paths, options, texts)

    def table(run: Run | None) -> pa.Table:
        import pyarrow as pa

        whole = pa.Table.from_batches(run.rows if run else [], kind.schema(histogram=True))
        return whole.select(kind.schema(histogram).names)

    with observing(observer, progress) as shown:
        return call(kind, search, options, shown, table)


@dataclass(frozen=True)
class Stats(Kind):
    """Profiles a corpus. The result has a row for each group, in their order, with the columns of `schema`."""

    name = JobKind.STATS
    has_header = True
    rule: Rule  # says what a word is
    models: Sequence[Rule] = ()  # that of each --tokenizer, whose tokens are counted too
    lengths: str = "words"
    as_json: bool = False  # how the command prints it, and so a later `wait`

    @classmethod
    def of(cls, options: Mapping[str, Any], as_json: bool = False) -> Stats:
        given, sizing = options.get("tokenizer"), Sizing.of(options)
        files = [given] if isinstance(given, str | os.PathLike) else given or ()
        # Each refuses --pattern, since the two seldom have a cut in common.
        models = [Rule.of({**options, "tokens": None, "language": None, "tokenizer": file}) for file in files]
        for model in models:
            sizing = sizing.beside(model.tokenizer)
        if (lengths := checked_value("lengths", options.get("lengths") or "words")) == "tokens" and not models:
            raise UsageError("\0--lengths tokens\0 needs a model; name one with \0--tokenizer\0")
        return cls(Reading.of(options), sizing, Rule.of({**options, "tokenizer": None}), models, lengths, as_json)

    def schema(self, histogram: bool = False) -> pa.Schema:
        """Returns the columns that users get. The result itself always has the last, `histogram`."""
        from cluster.analysis.stats.profiles import schema

        columns = schema(self.reading.by, len(self.models), self.lengths)
        return columns if histogram else columns.remove(len(columns) - 1)

    @property
    def profiles(self) -> int:
        """How many there are of each group: one for each tokenizer, which has its own reducers."""
        return len(self.models) or 1

    def stages(self, maps: Sequence[Task]) -> Sequence[Stage]:
        grouped = bool(self.reading.by)
        reducers = self.sizing.reducers or max(1, math.isqrt(len(maps) // 2) * grouped)
        module, memory = "cluster.analysis.stats.measuring", self.sizing.memory
        return [
            Stage("map", f"{module}:stats_task", maps, (self, reducers)),
            Stage("reduce", f"{module}:reduce_task", [Task()] * reducers * self.profiles, memory, ("map",), keep=True),
        ]

    def collect(self, job: Job) -> Iterator[pa.RecordBatch]:
        from cluster.analysis.stats.profiles import profiles, schema
        from cluster.ranking.runs import merge_runs
        from cluster.ranking.shuffle import unpack

        runs = [map(unpack, job.read("reduce", index, index)) for index in range(len(job.plan.stages[-1].tasks))]
        columns = schema(self.reading.by[:1], len(self.models), self.lengths)
        for place, model in enumerate(self.models or [self.rule]):
            name = str(model.tokenizer).rpartition("#")[0]
            yield from profiles(merge_runs(runs[place :: self.profiles]), self.reading.by, columns, self.lengths, name)

    def rows(self, run: Run) -> Iterator[pa.RecordBatch]:
        from cluster import arrow

        for batch in run.value:
            run.tallies.update({name: int(arrow.numbers_of(batch[name]).sum()) for name in ("documents", "words")})
            yield batch

    def figures(self, run: Run) -> list[str]:
        return [counted(run.tallies[f"{unit}s"] // self.profiles, unit) for unit in ("document", "word")]
