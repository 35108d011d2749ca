"""The job of `cluster find`: its checked options, its one stage and its collector; and `cluster.find`."""

from __future__ import annotations

import os
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial
from itertools import chain
from typing import Any, Unpack

import pyarrow as pa

from cluster import arrow
from cluster.analysis.finding.phrases import PhraseList, phrases_for
from cluster.arguments import checked
from cluster.errors import UsageError
from cluster.inputs import report
from cluster.inputs.filesystems.urls import concealed
from cluster.inputs.stopwords import load_stopwords
from cluster.jobs.destination import Destination
from cluster.jobs.driver import call
from cluster.jobs.kind import Kind
from cluster.jobs.run import Run
from cluster.jobs.search import Search, is_pipe
from cluster.model import Job, JobKind, Observer, Stage, Task
from cluster.options import OPTIONS, FindOptions, Reading, Rows, Sizing
from cluster.options.values import checked_value
from cluster.output.figures import counted, share_text
from cluster.output.progress import observing
from cluster.ranking.groups import split_groups, split_schema

# By the option that asks for it, each form of the command, with the options that not all forms take.
_FORMS = {
    "": ("by", "min_count"),
    "context": ("id", "top"),
    "overlap": ("phrases_id",),
    "collocates": ("top", "min_count", "stopwords", "match", "sort"),
}
ROUND_GROWTH = 4  # with --top, each round has this many times the tasks of the last


@dataclass(frozen=True)
class Lookup(Kind):
    """Looks phrases up. The result is rows with the columns of `schema`. With --id, `reading.by` is that field."""

    name = JobKind.FIND
    phrases: PhraseList
    context: int | None
    top: int | None
    min_count: int

    def schema(self) -> pa.Schema:
        text, number = pa.large_string(), pa.int64()
        if self.phrases.window:
            columns = pa.schema({"id": text, "phrase": text, "windows": number, "found": number})
            return columns if self.phrases.has_ids else columns.remove(0)
        if self.context is not None:
            where = {"phrase": text, "file": text, "document": text if self.reading.by else number}
            return pa.schema({**where, "left": text, "match": text, "right": text})
        columns = pa.schema({"group": text, "phrase": text, "count": number, "documents": number})
        return split_schema(columns, self.reading.by) if self.reading.by else columns.remove(0)

    def stages(self, maps: Sequence[Task]) -> Sequence[Stage]:
        form = "overlap" if self.phrases.window else "occurrences" if self.context is None else "concordance"
        return [Stage("find", f"{__package__}.{form}:task", maps, self, keep=True)]

    def collect(self, job: Job, earlier: Any = None) -> Iterable[pa.RecordBatch]:
        if self.phrases.window:
            from cluster.analysis.finding.overlap import columns_from

            return [pa.RecordBatch.from_arrays(columns_from(job.read("find", 0), self.phrases), schema=self.schema())]
        if self.context is not None:
            from cluster.analysis.finding.ordering import Concordance

            concordance = earlier or Concordance(self.phrases, self.top, self.sizing.memory)
            concordance.add(job.read("find", 0))
            return concordance
        from cluster.analysis.finding.occurrences import CUT_FILES, SUMS, rows_from

        blobs, by = (job.read("find", SUMS), job.read("find", CUT_FILES)), self.reading.by
        rows = rows_from(*blobs, self.phrases, self.min_count, bool(by), self.sizing.memory)
        return (split_groups(batch, by) if by else batch.remove_column(0) for batch in rows)

    def execute(self, run: Run) -> Iterable[pa.RecordBatch]:
        """With --top, runs ever more of the maps in input order, each round as a job, until it has enough rows."""
        if self.top is None:
            return super().execute(run)
        maps, size = self.maps(run), run.runner.workers()
        found: Any = None
        while True:
            job = run.finish(self, partial(self.stages, maps[:size]))
            found, maps, size = self.collect(job, found), maps[size:], size * ROUND_GROWTH
            if not maps or found.is_full():
                run.read_all = not found.is_full()  # a task stops early too
                return found
            run.release(job)
            left = {source.path: source for source in run.sources}
            maps = [
                Task([p._replace(source=left[p.source.path]) for p in m.pieces if p.source.path in left]) for m in maps
            ]

    def why_run_again(self, destination: Destination) -> str | None:
        return None if self.top is None else "the job holds only its last round, so its input is read again"

    def rows(self, run: Run, batches: Iterable[pa.RecordBatch] | None = None) -> Iterator[pa.RecordBatch]:
        for batch in run.value if batches is None else batches:
            run.tallies["rows"] += len(batch)
            if self.context is None:
                figures = batch["found" if self.phrases.window else "count"]
                run.tallies["found"] += int((arrow.numbers_of(figures) > 0).sum())
            yield batch

    def figures(self, run: Run) -> list[str]:
        size, phrases = self.phrases.size, counted(self.phrases.size, "phrase")
        if self.context is not None:
            return [f"{counted(run.tallies['rows'], 'occurrence')} of {phrases}"]
        if self.reading.by:  # a terminal leaves most of these rows unmade
            return [phrases]
        for _ in run.rows:
            pass
        found, how = run.tallies["found"], "touched" if self.phrases.window else "found"
        return [f"{found:,} of {phrases} {how} ({share_text(found, size)})"]

    def terms(self) -> Mapping[str, str]:
        return {} if self.context is None else {"\0--by\0": "\0--id\0", report.INTO_EMPTY_GROUP: ""}


def lookup_for(phrases: Any, options: Mapping[str, Any], observer: Observer) -> Kind:
    """Checks the options and loads the phrases, which are a file's path or strings. Raises UsageError."""
    names = ("context", "top", "min_count", "collocates", "sort")
    given = {name: checked_value(name, options[name]) for name in names if options.get(name) is not None}
    _check_form(options)
    reading, sizing = Reading.of({**options, "by": options.get("id") or options.get("by")}), Sizing.of(options)
    loaded = phrases_for(phrases, options, sizing.memory, observer)
    if "collocates" not in given:
        return Lookup(reading, sizing, loaded, given.get("context"), given.get("top"), given.get("min_count", 0))
    from cluster.analysis.finding.collocates import CollocateSearch

    kept = replace(Rows.of(options), stopwords=load_stopwords(options.get("stopwords"), loaded.rule))
    return CollocateSearch(reading, sizing, loaded, given["collocates"], kept, given.get("sort", "log_likelihood"))


def search_for(paths: Any, phrases: Any, options: Mapping[str, Any], texts: Any = None) -> Search:
    """Returns the search of a lookup, which keeps -o from replacing a file of phrases, even one in a folder of them."""
    search = Search.of(paths, options, texts)
    if options.get("output") is None or not isinstance(phrases, str | os.PathLike):
        return search
    given = concealed(os.fspath(phrases))
    found = [] if is_pipe(given) else Search([given]).run(None, Reading()).sources
    return replace(search, also_read=[*search.also_read, given, *(source.path for source in found)])


@checked
def find(
    paths: Any = None,
    phrases: Any = None,
    *,
    texts: Any = None,
    progress: bool = True,
    observer: Observer | None = None,
    **options: Unpack[FindOptions],
) -> pa.Table:
    """Look phrases up, and return a row for each with columns `phrase`, `count` and `documents`.

    `phrases` is a list of strings, or the path of a file of them. `phrase` takes one or more queries, in which `*`
    stands for any characters within a word. `paths` and `texts` are as for `count`, and the options are those of
    `cluster find`:

        cluster.find("data/", ["green tea", "coffee"], by="lang")
        cluster.find("data/", phrase="green tea", context=5, top=20)   # phrase, file, document, left, match, right
        cluster.find("data/", phrase="tea*", collocates=5, top=20)   # phrase, key, count, and scores
        cluster.find("data/", "test.jsonl", phrases_field="question", overlap=13)   # phrase, windows, found

    Raises InputRefused, which carries the table of the rest, if any file had to be left out.
    """
    search = search_for(paths, phrases, options, texts)

    with observing(observer, progress) as shown:
        lookup = lookup_for(phrases, options, shown)
        return call(
            lookup, search, options, shown, lambda run: pa.Table.from_batches(run.rows if run else [], lookup.schema())
        )


def _check_form(options: Mapping[str, Any]) -> None:
    given = {name for name, value in options.items() if value not in (None, [], ())}
    form, *others = [name for name in _FORMS if name in given] or [""]
    if others:
        raise UsageError(f"\0--{form}\0 and \0--{others[0]}\0 print different rows; give one of them")
    for name in sorted(given.intersection(chain(*_FORMS.values())).difference(_FORMS[form])):
        flag = f"\0{OPTIONS[name].flag}\0"
        if form:
            raise UsageError(f"\0--{form}\0 takes no {flag}; leave one of them out")
        takers = " or ".join(f"\0--{each}\0" for each in _FORMS if name in _FORMS[each])
        raise UsageError(f"{flag} applies to the rows of {takers}; add that, or leave it out")
