"""Goes back from a stored result to the files that it was counted from: `cluster.corpus`."""

from __future__ import annotations

import os
from collections.abc import Iterable, Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from itertools import permutations
from typing import Any, Unpack

import pyarrow as pa

from cluster import config, text
from cluster.analysis.finding.job import lookup_for
from cluster.analysis.scores.scoring import Parts, selected
from cluster.analysis.stats.job import Stats
from cluster.arguments import checked
from cluster.counts.job import CountJob
from cluster.errors import ClusterError, InputRefused, NothingCounted, Refusal, Unreadable, UsageError
from cluster.inputs.filesystems import store
from cluster.inputs.filesystems.growing import allow_growth
from cluster.inputs.filesystems.local import modified_ns, stamp_of
from cluster.inputs.filesystems.urls import WEB, is_url
from cluster.jobs.destination import Destination
from cluster.jobs.driver import submit
from cluster.jobs.kind import Kind
from cluster.jobs.search import Search
from cluster.messages import marked
from cluster.model import Observer, Source
from cluster.options import CorpusCollocateOptions, Placement, PlacementOptions, Reading, Rows, Rule, Sizing
from cluster.output.progress import observing
from cluster.ranking.groups import values_of
from cluster.results.inputs import CountedFile, files_of, outside
from cluster.results.listing import list_results
from cluster.results.reading import Result
from cluster.results.selecting import Selection

CONTEXTS = pa.schema(dict.fromkeys(["file", "document", "left", "match", "right"], pa.large_string()))
LARGEST_BAG = 6  # each order of its words is looked up


class Corpus:
    """The files behind a selection. They are read as they were for the count, and for its groups only."""

    def __init__(self, selection: Selection) -> None:
        self.selection, self._name = selection, selection.results[0].snapshot.name
        self._files: dict[Reading, dict[CountedFile, None]] = {}
        self._needed: set[str] = set()  # the names of the files that may hold some of the selection
        for part in selection.results:
            if (files := files_of(part)) is None:
                raise UsageError(
                    f"{part.snapshot.name} has no record of the text that it was counted from, since it is an imported "
                    "list, or it or a part of it was stored by an earlier version; count the text again"
                )
            self._needed.update(file.name for file in set(files).difference(outside(part, files)))
            for file in files:
                self._files.setdefault(file.reading or Reading(), {})[file] = None
        self.size = sum(file.size for files in self._files.values() for file in files)

    @checked
    def contexts(
        self,
        key: str,
        *,
        context: int = 8,
        top: int = 100,
        observer: Observer | None = None,
        **options: Unpack[PlacementOptions],
    ) -> pa.Table:
        """Returns a key's first `top` occurrences, with `context` words on each side, in the columns of CONTEXTS.

        `document` is the record's number, or its group if the result has groups other than files. Raises InputRefused,
        which carries the table of the rest, if any file is gone or has changed.
        """
        rule, rows, refusals = self._word_rule(), list[dict[str, Any]](), list[Refusal]()
        words, cut = self._words_of(key)
        if rule.bag and (len(words) > LARGEST_BAG or " " in "".join(words)):
            raise UsageError(f"only a bag of up to {LARGEST_BAG} words without spaces can be looked up in every order")
        phrases = sorted(set(map(" ".join, permutations(words)))) if rule.bag else [key]
        asked = {**rule.as_options(), "bag": None, "context": context, "top": top, "key_pattern": cut}
        with observing(observer) as observer:
            lookup = lookup_for(phrases, asked, observer)
            for reading in self._files:
                for batch in self._run(replace(lookup, reading=reading), options, observer, refusals):
                    for row in batch[: top - len(rows)].to_pylist():
                        values = values_of(row["document"]) if len(reading.by) > 1 else [str(row["document"])]
                        rows.append(row | {"document": "/".join(value or "(none)" for value in values)})
        return _unless_refused(pa.Table.from_pylist(rows, CONTEXTS), refusals)

    @checked
    def collocates(
        self, key: str, *, span: int = 5, observer: Observer | None = None, **options: Unpack[CorpusCollocateOptions]
    ) -> pa.Table:
        """Returns the words within `span` of a key, with the columns of `cluster.collocations`, as `find` scores them.

        Raises InputRefused as `contexts` does.
        """
        rule, refusals = self._word_rule(), list[Refusal]()
        words, cut = self._words_of(key)
        if len(words) > 1 and rule.bag:
            raise UsageError(f"{self._name} counts bags, whose words have no order; ask for one word's collocates")
        asked = {**rule.as_options(), **options, "bag": None, "collocates": span, "key_pattern": cut}
        with observing(observer) as observer:
            lookup = lookup_for([key], asked, observer)
            batches = self._run(replace(lookup, reading=self._reading()), options, observer, refusals)
        return _unless_refused(pa.Table.from_batches(batches, lookup.schema()).drop_columns("phrase"), refusals)

    @checked
    def stats(self, *, observer: Observer | None = None, **options: Unpack[PlacementOptions]) -> pa.Table:
        """Returns what `cluster.stats` does with `histogram`: one row, or one for each group other than a file.

        Raises InputRefused as `contexts` does.
        """
        rule, refusals = self.selection.rule, list[Refusal]()
        analysis = Stats(
            self._reading(), Sizing(), Rule(tokens=rule.tokens, pattern=rule.pattern, language=rule.language)
        )
        with observing(observer) as observer:
            batches = self._run(analysis, options, observer, refusals)
        return _unless_refused(pa.Table.from_batches(batches, analysis.schema(histogram=True)), refusals)

    def pairs(self, under: Iterable[str] | None = None) -> Selection | None:
        """Finds a stored count of word pairs that was made from the same files, for `collocations`.

        It is a whole result, or else what the paths `under` select of one.
        """
        if self.selection.rule.window == 2:
            return self.selection
        rule = self._pair_rule()
        for summary in list_results():
            if summary.is_stored and summary.catalogue and summary.catalogue.counted_by(rule, text.rule_version(rule)):
                for paths in [None] if under is None else [None, under]:
                    with suppress(ClusterError):  # it lacks a path or a record, or is damaged
                        if Corpus(pairs := Result(summary.name).select(paths))._files == self._files:
                            return pairs
        return None

    @checked
    def count_pairs(self, *, observer: Observer | None = None, **options: Unpack[PlacementOptions]) -> Result:
        """Counts the pairs that `pairs` looks for, and stores them as NAME-pairs or the next name that is free."""
        reading, refusals = self._reading(), list[Refusal]()
        search = self._search(reading, refusals)
        if refusals:
            name, reason = refusals[0]
            raise UsageError(
                f"the pairs would not be those of {self._name}, so count that again first; {name}: {marked(reason)}"
            )
        reading = replace(reading, by=("file",)) if self.selection.by == "file" else reading
        count = CountJob(reading, Sizing(), self._pair_rule(), Rows(top=1))
        named = Destination(stem=f"{self._name[:40]}-pairs")
        with observing(observer) as observer, submit(count, search, Placement.of(options), named, observer) as run:
            [pairs] = map(Result, run.destination.results)
        if run.refusals:
            raise InputRefused(run.refusals, pairs.table(top=1))
        return pairs

    def _word_rule(self) -> Rule:
        rule = self.selection.rule
        if not rule.has_words:
            raise UsageError(f"only words and phrases can be looked up, and {self._name} counts {rule.unit}s")
        if self.selection.rule_version != text.rule_version(rule):
            raise UsageError(f"{self._name} was counted by an earlier version of the word rule; count it again")
        return replace(rule, documents=False)

    def _words_of(self, key: str) -> tuple[list[str], str | None]:
        """Returns a key's words, and a pattern that cuts it into them if the result's own does not.

        A key of `[A-Z][a-z]+` has lost its capital, and one of `(?<=@)\\w+` what stood before it.
        """
        rule = self.selection.rule
        words = text.words_of(key, replace(rule, window=1).normalized())
        if rule.pattern is None or " ".join(words) == key:
            return words, None
        if rule.window == 1:
            return [key], "(?s).+"
        if key.count(" ") >= rule.window:
            raise UsageError(
                f"the words of {key[:100]!r} hold spaces and can't be told apart, so it can't be looked up"
            )
        return key.split(" "), "[^ ]+"

    def _pair_rule(self) -> Rule:
        return replace(self._word_rule(), window=2, bag=False)

    def _reading(self) -> Reading:
        if len(self._files) > 1:
            raise UsageError(
                f"the files of {self._name} were read with different options; select those of one input, "
                "or use the results that were added up"
            )
        return next(iter(self._files), Reading())

    def _search(self, reading: Reading, refusals: list[Refusal]) -> Search:
        """Returns the files with this reading that are as they were, and adds the others to `refusals`."""
        now = list(map(_as_it_is, self._files.get(reading, ())))
        refusals += [each for each in now if isinstance(each, Refusal) and each.name in self._needed]
        sources = allow_growth([each for each in now if isinstance(each, Source)])
        return Search([f"the files of {self._name}"], known=sources)

    def _run(
        self, analysis: Kind, options: Mapping[str, Any], observer: Observer, refusals: list[Refusal]
    ) -> Sequence[pa.RecordBatch]:
        if not (search := self._search(analysis.reading, refusals)).known:
            return []
        try:
            with submit(analysis, search, Placement.of(options), Destination(), observer) as run:
                refusals += run.refusals
                return list(run.rows)
        except NothingCounted as error:
            refusals += error.refusals
            return []


def _as_it_is(file: CountedFile) -> Source | Refusal:
    if is_url(file.path):  # whoever reads it checks the version
        try:
            media = store.stat(file.path).media if file.path.startswith(WEB) else ""
        except Unreadable as error:
            return Refusal(file.name, str(error))
        return Source(file.name, file.path, file.size, (0, int(file.version)), file.named, media)
    if not os.path.isabs(file.path) or file.path.startswith(str(config.home().absolute() / "spool") + "/"):
        return Refusal(file.name, "it came from a pipe, a download or a Python program, and no copy was kept")
    try:
        status = os.stat(file.path)
    except FileNotFoundError:
        return Refusal(file.name, "it is gone")
    except OSError as error:
        return Refusal(file.name, f"it can't be read: {error.strerror}")
    if (status.st_size, str(modified_ns(stamp := stamp_of(status)))) != (file.size, file.version):
        return Refusal(file.name, "it has changed since it was counted")
    return Source(file.name, file.path, file.size, stamp, file.named)


def _unless_refused(table: pa.Table, refusals: Sequence[Refusal]) -> pa.Table:
    if refusals:
        raise InputRefused(sorted(set(refusals)), table)
    return table


@checked
def corpus(part: Parts) -> Corpus:
    """Returns the files that a stored part, such as `books` or `posts:en`, was counted from, to read them again."""
    return Corpus(selected(part))
