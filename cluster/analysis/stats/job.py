"""Profiles a corpus: `cluster.stats`, and the job that it shares with the command."""

from __future__ import annotations

import math
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, Unpack

from cluster.analysis.jobs import Analysed, Analysis, call
from cluster.arguments import checked
from cluster.counts.request import Search
from cluster.model import Job, JobKind, Observer, Outcome, Stage, Task
from cluster.options import Reading, Rule, Sizing, StatsOptions
from cluster.output.parts import write_output
from cluster.output.progress import observing

if TYPE_CHECKING:
    import pyarrow as pa


@checked
def stats(
    paths: Any = None,
    *,
    texts: Any = None,
    histogram: bool = False,
    progress: bool = True,
    observer: Observer | None = None,
    **options: Unpack[StatsOptions],
) -> pa.Table:
    """Profile a corpus in one read, and return a table with one row, or one for each group with `by`.

    It takes its input as `cluster.count` does, and the options of `cluster stats`. The columns are `documents`,
    `empty`, `bytes`, `characters`, `words`, `tokens` with a `tokenizer`, and the words in the `shortest`, `median`,
    `p90`, `p99` and `longest` document. `histogram` adds a list of each length in `words`, with its `documents`.

        cluster.stats("posts.jsonl", by="lang").to_pylist()
    """
    analysis, search = Stats.of(options), Search.of(paths, options, texts)

    def finish(analysed: Analysed[Iterator[pa.RecordBatch]] | None) -> pa.Table:
        import pyarrow as pa

        table = pa.Table.from_batches(analysed.value if analysed else [], analysis.schema(histogram=True))
        plain = table.select(analysis.schema().names)
        if analysed and search.output is not None:
            whole = not analysed.refusals
            for note in write_output(plain.to_batches(), plain.schema, search.output, header=True, whole=whole):
                shown.note(note)
        return table if histogram else plain

    with observing(observer, progress) as shown:
        return call(analysis, search, options, shown, finish)


@dataclass(frozen=True)
class Stats(Analysis[Iterator["pa.RecordBatch"]]):
    """Profiles a corpus. The result has a row for each group, in their order, with the columns of `schema`."""

    kind = JobKind.STATS
    rule: Rule  # says what a word is
    model: Rule | None  # that of --tokenizer, whose tokens are counted too
    as_json: bool = False  # how the command prints it, and so a later `wait`

    @classmethod
    def of(cls, options: Mapping[str, Any], as_json: bool = False) -> Stats:
        model = None
        if options.get("tokenizer") is not None:  # which refuses --pattern, since the two seldom have a cut in common
            model = Rule.of({**options, "tokens": None})
        return cls(Reading.of(options), Sizing.of(options), Rule.of({**options, "tokenizer": None}), model, as_json)

    def schema(self, histogram: bool = False) -> pa.Schema:
        """Returns the columns that users get. The result itself always has the last, `histogram`."""
        from cluster.analysis.stats.profiles import schema

        columns = schema(self.reading.by, self.model is not None)
        return columns if histogram else columns.remove(len(columns) - 1)

    def stages(self, maps: Sequence[Task]) -> Sequence[Stage]:
        grouped = bool(self.reading.by)
        reducers = self.sizing.reducers or max(1, math.isqrt(len(maps) // 2) * grouped)
        module, memory = "cluster.analysis.stats.measuring", self.sizing.memory
        return [
            Stage("map", f"{module}:stats_task", maps, (self, reducers)),
            Stage("reduce", f"{module}:reduce_task", [Task()] * reducers, memory, ("map",), keep=True),
        ]

    def collect(self, job: Job, outcome: Outcome, earlier: object) -> Iterator[pa.RecordBatch]:
        from cluster.analysis.stats.profiles import profiles
        from cluster.ranking.runs import merge_runs
        from cluster.ranking.shuffle import unpack

        runs = [map(unpack, job.read("reduce", index, index)) for index in range(len(job.plan.stages[-1].tasks))]
        return profiles(merge_runs(runs), self.reading.by, self.model is not None)

    def is_earlier_output(self, path: str) -> bool:
        from cluster.output.earlier import has_header

        return has_header(path, self.schema())
