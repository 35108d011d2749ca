"""The job of `cluster clean`: its stages and its delivery; and `cluster.clean`."""

from __future__ import annotations

import os
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Any, Self, Unpack

from cluster import config
from cluster.analysis.cleaning import steps as s
from cluster.analysis.cleaning.folder import check_folder, names_in_copy
from cluster.arguments import checked
from cluster.inputs import report, splits
from cluster.inputs.filesystems.growing import forbid_growth
from cluster.inputs.filesystems.urls import concealed
from cluster.inputs.formats import is_from_python
from cluster.jobs.destination import Destination, write_output
from cluster.jobs.driver import call
from cluster.jobs.kind import Kind
from cluster.jobs.run import Run
from cluster.jobs.search import Search
from cluster.model import Job, JobKind, Observer, Piece, Plan, Stage, Task
from cluster.options import CleanOptions, Reading, Rule, Sizing
from cluster.output.figures import counted, first_names, share_text
from cluster.output.parts import PartsFolder
from cluster.output.progress import observing
from cluster.output.target import is_folder, kind_of
from cluster.runtime.spools import Spool

if TYPE_CHECKING:
    import pyarrow as pa

    from cluster.analysis.cleaning.report import RemovalReport
    from cluster.analysis.finding.phrases import PhraseList

_FREED = ("sets", "compare", "lines")  # the stages whose blobs only the next one reads


@checked
def clean(
    paths: Any = None,
    *,
    texts: Any = None,
    phrases: Any = None,
    progress: bool = True,
    observer: Observer | None = None,
    **options: Unpack[CleanOptions],
) -> pa.Table:
    """Find the documents to remove from a training set, and return a row for each; `to` gets a copy of the rest.

    It takes its input as `cluster.count` does, and the options of `cluster clean`. The columns are `file`, `document`,
    `reason`, `source`, `source_document` and `similarity`. For data in Python, `document` is the row's number, from 1.

        cluster.clean("shards/", duplicates="near", phrases="test.txt", overlap=13, to="clean/")
        cluster.clean(frame, duplicates="exact", min_words=20)

    Raises InputRefused, which carries the table of the rest, if any file had to be left out.
    """
    with observing(observer, progress) as shown:
        job, search = Cleaning.of(paths, {**options, "phrases": phrases}, shown, texts)

        def table(run: Run | None) -> pa.Table:
            import pyarrow as pa

            return pa.Table.from_batches(run.rows if run else [], job.schema())

        return call(job, search, options, shown, table)


@dataclass(frozen=True)
class Cleaning(Kind):
    """Cleans a corpus. The result is the report, in the columns of `schema`. With --id, `reading.by` is that field."""

    name = JobKind.CLEAN
    rule: Rule
    steps: s.CleaningSteps
    phrases: PhraseList | None
    list_name: str  # of the phrases, for the report
    to: str | None
    copy: PartsFolder | None = None  # that folder, once it is open for drafts

    @classmethod
    def of(cls, paths: Any, options: Mapping[str, Any], observer: Observer, texts: Any = None) -> tuple[Self, Search]:
        """Checks the options and the folder, and loads the phrases. Raises UsageError."""
        steps, sizing, rule = s.CleaningSteps.of(options), Sizing.of(options), Rule.of(options)
        reading, listed, phrases = Reading.of({**options, "by": options.get("id")}), options["phrases"], None
        if listed is None:
            search = Search.of(paths, options, texts)
        else:
            from cluster.analysis.finding.job import search_for  # slow to import, for Arrow and numpy
            from cluster.analysis.finding.phrases import phrases_for

            search = search_for(paths, listed, options, texts)
            phrases = phrases_for(listed, options, sizing.memory, observer)
            _note_short_items(phrases, observer)
        if (to := options.get("to")) is not None:
            to = concealed(os.fspath(to))
            check_folder(to, search, Destination.of(options).output)
        name = Search([concealed(os.fspath(listed))]).title() if isinstance(listed, str | os.PathLike) else "phrases"
        return cls(reading, sizing, rule, steps, phrases, name, to), search

    def fitted(self, destination: Destination, spool: Spool, *, detached: bool) -> Self:
        return self if self.to is None else replace(self, copy=spool.open_drafts(self.to))

    def described(self, plan: Plan) -> Plan:
        places = [self.copy and self.copy.name, plan.destination]
        return super().described(plan)._replace(destination=" and ".join(filter(None, places)))

    @property
    def removing(self) -> list[str]:
        """The stages that remove documents."""
        steps = self.steps
        chosen = {"survey": True, "group": steps.duplicates, "decide": steps.is_near, "empty": steps.repeated_lines}
        return [stage for stage in chosen if chosen[stage]]

    def planned(self, run: Run) -> Sequence[Stage]:
        """Returns the stages. Each may read the blobs of all the earlier ones that are kept for the client."""
        # A copy that lacked what was appended meanwhile would pass for the whole file.
        sources = sorted(
            map(forbid_growth, run.sources), key=lambda source: "" if is_from_python(source) else source.name
        )
        maps = splits.cut(sources, self.reading, self.sizing, run.runner.workers())
        reducers = [Task()] * (self.sizing.reducers or min(len(maps) or 1, config.MOST_REDUCERS))
        maps, stages = [Task(task.pieces, len(reducers)) for task in maps], list[Stage]()

        def add(module: str, name: str, tasks: Sequence[Task], *needs: str) -> None:
            function, kept = f"{__package__}.{module}:{name}_task", [stage.name for stage in stages if stage.keep]
            stages.append(Stage(name, function, tasks, self, (*kept, *needs), name not in _FREED))

        add("survey", "survey", maps)
        if self.steps.duplicates:
            add("duplicates", "group", reducers)
        if self.steps.is_near:
            add("duplicates", "sets", maps)
            add("duplicates", "compare", [Task()] * len(maps), "sets")
            add("duplicates", "decide", [Task()], "compare")
        if self.steps.repeated_lines:
            add("lines", "lines", maps)
            add("lines", "repeated", reducers, "lines")
            add("lines", "empty", maps)
        if self.copy:
            names = names_in_copy(sources, run.inputs.searches[0][0], run.inputs.spool)
            add("copying", "copy", _copy_tasks(maps, names))
        return stages

    def schema(self) -> pa.Schema:
        import pyarrow as pa

        text = pa.large_string()
        own = text if self.reading.by else pa.int64()
        other = text if self.phrases and self.phrases.has_ids else own
        columns = {"file": text, "document": own, "reason": text, "source": text, "source_document": other}
        return pa.schema({**columns, "similarity": pa.float64()})

    def collect(self, job: Job) -> RemovalReport:
        from cluster.analysis.cleaning.report import RemovalReport

        return RemovalReport(job, self)

    def commit(self, run: Run) -> None:
        if self.copy:
            self.copy.publish_files(run.value.drafts(), whole=not run.refusals)
            lack = ", without the refused files, and so without _SUCCESS" if run.refusals else ""
            run.notes.append(f"the copy is in {self.copy.name}{lack}")
        if uncompared := run.tallies[s.UNCOMPARED]:
            run.notes.append(
                f"kept {counted(uncompared, 'document')} that had too many earlier candidates to compare with them all"
            )

    def write(self, run: Run, table: str, output: str) -> list[str]:
        if is_folder(output) or kind_of(output).format not in ("tsv", "csv"):
            return super().write(run, table, output)
        return write_output(self.spelled(run), self.schema(), output)

    def spelled(self, run: Run) -> Iterator[pa.RecordBatch]:
        """Yields the rows for a table in text, with four decimals."""
        import pyarrow as pa

        for batch in run.rows:
            columns = [*batch.columns[:-1], batch["similarity"].cast(pa.decimal128(5, 4))]
            yield pa.record_batch([column.cast(pa.large_string()) for column in columns], batch.schema.names)

    def figures(self, run: Run) -> list[str]:
        removed = {reason: run.tallies[s.REMOVED_DOCUMENTS + reason] for reason in s.REASONS[:-1]}
        total, documents = sum(removed.values()), run.tallies[s.DOCUMENTS]
        reasons = "".join(f", {amount:,} {reason}" for reason, amount in removed.items() if amount)
        figures = [f"{total:,} of {counted(documents, 'document')} to remove ({share_text(total, documents)}{reasons})"]
        if self.steps.repeated_lines:
            figures.append(f"{counted(run.tallies[s.DELETED_LINES], 'repeated line')} to delete")
        return figures

    def terms(self) -> Mapping[str, str]:
        return {"\0--by\0": "\0--id\0", report.INTO_EMPTY_GROUP: ""}


def _note_short_items(phrases: PhraseList, observer: Observer) -> None:
    if len(short := ((phrases.words < phrases.window) & (phrases.words > 0)).nonzero()[0]):
        named = [f"{phrases.items[row].as_py()} ({phrases.texts[row].as_py()[:40]!r})" for row in short[:5]]
        observer.note(f"items of under {phrases.window} words remove nothing: {first_names(named, len(short), 5)}")


def _copy_tasks(maps: Sequence[Task], names: Mapping[str, str]) -> list[Task]:
    """Gives the files that begin in one map task to one task, whole, with the numbers of the maps that read them."""
    lasts = {piece.source.path: number for number, task in enumerate(maps) for piece in task.pieces}
    tasks = []
    for number, task in enumerate(maps):
        if sources := [piece.source for piece in task.pieces if not piece.start]:
            argument = range(number, lasts[sources[-1].path] + 1), {each.path: names[each.path] for each in sources}
            tasks.append(Task([Piece(source, 0, source.size) for source in sources], argument))
    return tasks
