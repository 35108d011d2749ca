"""A count as a kind of job: its options, and how its rankings are stored, filtered and written."""

from __future__ import annotations

from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from importlib import import_module
from typing import TYPE_CHECKING, Any, Self

from cluster import native
from cluster.counts.passes import Counted, run_passes
from cluster.counts.plan import READING_STAGES, WHOLE, CountSpec
from cluster.errors import UsageError
from cluster.inputs import report, splits
from cluster.inputs.stopwords import load_stopwords
from cluster.jobs.destination import Destination
from cluster.jobs.run import Run
from cluster.model import JobKind, Plan, Source, Stage, TaskId
from cluster.options import Reading, Rows, Rule, Sizing, describe
from cluster.output.figures import counted
from cluster.output.target import is_folder
from cluster.runtime.spools import Spool
from cluster.tasks.settings import OVERLAPS, TOKENS_OF_SIZE

if TYPE_CHECKING:
    import pyarrow as pa

    from cluster.results.reserving import Reservation


@dataclass(frozen=True)
class CountJob(CountSpec):
    """Ranks the keys of some text. Its run's value is `Counted`."""

    name = JobKind.COUNT

    @classmethod
    def of(cls, options: Mapping[str, Any]) -> CountJob:
        """Checks the options of a count, which are those of `CountOptions`. Raises UsageError."""
        (rule, sizes), reading, rows = Rule.with_sizes(options), Reading.of(options), Rows.of(options)
        rule, sizing = replace(rule, documents=rows.documents), Sizing.of(options).beside(rule.tokenizer)
        if "dispersion" in rows.columns:
            raise UsageError(
                "dispersion is worked out from a stored result; count with \0--name\0 and \0--by file\0, "
                "or \0--by\0 a field such as a document's id, and ask that result for the column"
            )
        if rows.classes and rule.count != "chars":
            raise UsageError("\0--classes\0 sums characters; add \0--count chars\0")
        if rows.classes and rule.window > 1:
            raise UsageError("\0--classes\0 sums single characters; leave out \0--ngram\0")
        rows.check_columns(rule)
        rows = replace(rows, stopwords=load_stopwords(options.get("stopwords"), rule))
        return cls(reading, sizing, rule, rows, sizes, bool(rows.columns))

    def schema(self) -> pa.Schema:
        from cluster.ranking.filtering import schema
        from cluster.ranking.groups import split_schema

        return split_schema(schema(self.shown, bool(self.reading.by), bool(self.sizes)), self.reading.by)

    def execute(self, run: Run) -> Counted:
        return run_passes(self, run)

    def prepare(self) -> None:
        import_module("cluster.ranking.summing")
        for part in ("ranking", "output"):
            native.load(f"cluster.{part}.kernels")

    def described(self, plan: Plan) -> Plan:
        title = plan.title if self.shard == WHOLE else f"{plan.title} (pass {self.shard[0] + 1} of {self.shard[1]})"
        return plan._replace(title=title, settings=describe(self.rule, self.reading.by, self.sizes))

    def why_run_again(self, destination: Destination) -> str | None:
        if destination.results and (self.sent != Rows() or self.folder):
            return "the job kept only the rows to be printed, so it is counted again to be stored whole"
        if self.folder and destination.folder != f"{self.folder.location}/":
            return f"the job wrote its rows for {self.folder.name}, so it is counted again"
        return None

    def refitted(
        self, plan: Plan, sources: Sequence[Source], refused: Collection[str], workers: int
    ) -> tuple[Sequence[Stage], Sequence[TaskId]]:
        tasks, changed = splits.recut(plan.stages[0].tasks, sources, refused, self.reading, self.sizing, workers)
        if self.rule.documents:
            tasks = splits.numbering_cut_files(tasks)
        # A pruned count reads the files in two stages. Changing a task of the first makes all later stages run again.
        stages = [stage._replace(tasks=tasks) if stage.name in READING_STAGES else stage for stage in plan.stages]
        return stages, [(0, index) for index in changed]

    def fitted(self, destination: Destination, spool: Spool, *, detached: bool) -> Self:
        rows, output = self.shown, destination.output
        whole = bool(destination.results) or (detached and output is None)  # `wait` may be asked to store it
        whole = whole or rows.needs_all(self.rule.each(self.sizes)[0])
        # With any of these, a reducer's rows are not final.
        by_reducers = is_folder(output) and not (whole or rows.top or rows.totals or rows.classes or rows.columns)
        return replace(self, whole=whole, folder=spool.open_drafts(output) if output and by_reducers else None)

    def results_for(self, name: str) -> Mapping[str, Rule]:
        return self.rule.by_name(name, self.sizes)

    def store(self, run: Run, results: Sequence[Reservation]) -> None:
        binary = report.binary_files(run.tallies)
        sources = [source for source in run.sources if source.name not in binary]
        for result, ranking in zip(results, run.value.rankings, strict=True):
            result.write(ranking, sources, run.refusals, OVERLAPS in run.tallies, self.reading)

    def empty_inputs(self, run: Run) -> list[str]:
        return [] if run.tallies["tokens"] else ["the input gave no tokens"]

    def rows(self, run: Run) -> Iterator[pa.RecordBatch]:
        from cluster.ranking.sizes import join_sizes

        if names := run.destination.results:
            from cluster.results.reading import result

            run.tallies["distinct"] = sum(result(name).catalogue.distinct for name in names)
            rankings = [result(name).select().ranked(self.shown, self.reading.by).chunks for name in names]
        else:
            rules = self.rule.each(self.sizes)
            rankings = [self._filtered(run, *each) for each in zip(run.value.rankings, rules, strict=True)]
        return self._explained(run, join_sizes(rankings, self.sizes, bool(self.reading.by)))

    def write(self, run: Run, table: str, output: str) -> list[str]:
        if self.folder is None:
            return super().write(run, table, output)
        folder = run.inputs.spool.open_drafts(output)
        folder.publish(run.value.drafts, self.folder, whole=not run.refusals)
        list(run.rows)  # there are none, but it may have to say why
        run.rows = folder.read()
        return []

    def figures(self, run: Run) -> list[str]:
        distinct = [f"{run.tallies['distinct']:,} distinct"] if "distinct" in run.tallies else []
        return [counted(run.tallies["tokens"], self.rule.unit), *distinct]

    def _filtered(self, run: Run, ranking: Iterator[pa.RecordBatch], rule: Rule) -> Iterator[pa.RecordBatch]:
        from cluster.ranking.added_columns import with_columns
        from cluster.ranking.filtering import select

        grouped, size = bool(self.reading.by), rule.window if self.sizes else None
        if self.sent != self.shown:
            ranking = select(ranking, self.shown, rule=rule, grouped=grouped)
        if not self.shown.columns:
            return ranking
        whole = {("", size): run.tallies[f"{TOKENS_OF_SIZE}{size}" if size else "tokens"]}
        return with_columns(ranking, self.shown.columns, rule, run.value.group_totals if grouped else whole, size)

    def _explained(self, run: Run, batches: Iterator[pa.RecordBatch]) -> Iterator[pa.RecordBatch]:
        """Yields the batches with a column for each --by. If they end without a row, a note says why."""
        from cluster.ranking.groups import split_groups

        rows = sum(draft.rows for draft in run.value.drafts)
        for batch in batches:
            rows += len(batch)
            yield split_groups(batch, self.reading.by)
        if run.tallies[report.FILES] and not (rows and run.tallies["tokens"]):
            run.notes.append(report.why_no_rows(self.rule.each(self.sizes)[0], self.shown, run.tallies))
