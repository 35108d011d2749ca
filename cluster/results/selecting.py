"""Selects files, folders and whole results, and adds up their counts."""

from __future__ import annotations

import resource
import shlex
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from enum import StrEnum, auto
from functools import cached_property
from itertools import compress
from typing import Any, Unpack

import numpy as np
import pyarrow as pa

from cluster import arrow, config
from cluster.arguments import checked, for_python, in_python
from cluster.errors import Refusal, UsageError
from cluster.inputs.filesystems.identity import SeenFiles
from cluster.inputs.stopwords import load_stopwords
from cluster.model import GroupTotals
from cluster.options import KeyFilterOptions, Rows, describe
from cluster.options.values import Repeated, groupings_of
from cluster.ranking import filtering
from cluster.ranking.added_columns import with_columns
from cluster.ranking.summaries import is_summary
from cluster.ranking.summing import Ranked, rank
from cluster.results.folders import checked_name, folder_of, unknown
from cluster.results.parquet import integers
from cluster.results.ranking import StoredRanking
from cluster.results.snapshot import Snapshot


class SumPhase(StrEnum):
    WAITING = auto()  # for parts that are still being counted
    ADDING = auto()
    SORTING = auto()


# Is told the phase, the work done and the total. It may raise to end the sum.
ProgressCallback = Callable[[SumPhase, int, int], None]


def silent(phase: SumPhase, done: int, total: int) -> None:
    pass


class SelectedResult:
    """What a selection takes from one result: everything, or the groups at or under some paths."""

    def __init__(self, snapshot: Snapshot, paths: Sequence[str] | None) -> None:
        self.snapshot, catalogue = snapshot, snapshot.catalogue
        # The empty path is the top folder, unless it names a field's empty group.
        self._paths = None if paths is None or ("" in paths and catalogue.by in (None, "file")) else paths
        self._chosen = None if self._paths is None else snapshot.index.chosen(snapshot.expanded(self._paths))
        self.is_whole = self._chosen is None or bool(self._chosen.all())
        self.files, self.input_bytes, self.tokens = catalogue.files, catalogue.input_bytes, catalogue.tokens
        if not self.is_whole:
            self.files = int(self.chosen.sum()) if catalogue.by == "file" else 0
            self.input_bytes, self.tokens = self._sum_of("input_bytes"), self._sum_of("tokens")

    @property
    def chosen(self) -> np.ndarray:
        return np.ones(len(self.snapshot.index.names), bool) if self._chosen is None else self._chosen

    @property
    def refusals(self) -> list[Refusal]:
        return self.snapshot.refusals if self._paths is None else self.snapshot.refusals_under(self._paths)

    def rows(self, grouped: bool) -> int:
        return self.snapshot.catalogue.distinct if self.is_whole and not grouped else self._sum_of("rows")

    def is_sorted(self, grouped: bool) -> bool:
        return grouped or self.is_whole or self.chosen.sum() <= 1

    def has_documents(self, grouped: bool) -> bool:
        return self.snapshot.catalogue.has_documents(grouped or not (self.is_whole or self.chosen.sum() > 1))

    def batches(self, grouped: bool, documents: bool) -> Iterator[pa.RecordBatch]:
        names = filtering.schema(Rows(documents=documents), grouped).names
        if self.is_whole and not grouped:
            return (batch.select(names) for batch in self.snapshot.total.batches())
        return self.snapshot.tables(self.chosen, names)

    def _sum_of(self, column: str) -> int:
        return int(integers(self.snapshot.index.table[column])[self.chosen].sum())


class Selection:
    """Parts of one or more results that were counted by the same rule, to be added up."""

    def __init__(self, results: Sequence[SelectedResult]) -> None:
        self.results, self._catalogues = results, [one.snapshot.catalogue for one in results]
        for one in results[1:]:
            require_same_rule(results[0].snapshot, one.snapshot)
        first = self._catalogues[0]
        self.rule = replace(first.rule.normalized(), documents=all(each.rule.documents for each in self._catalogues))
        self.rule_version = first.rule_version
        self.by = first.by if len({_grouping(each.groupings) for each in self._catalogues}) == 1 else None
        self.files = sum(one.files for one in results)
        self.input_bytes = sum(one.input_bytes for one in results)
        self.tokens = sum(one.tokens for one in results)
        if self.tokens >= 2**63:
            raise UsageError("this sum has more tokens than a 64-bit count holds; select less")

    @cached_property
    def refusals(self) -> list[Refusal]:
        """The files that were refused and so are not counted, by name."""
        return sorted({Refusal(*refusal, in_python) for one in self.results for refusal in one.refusals})

    def group_totals(self) -> GroupTotals:
        """Returns the total of each selected group."""
        totals = Counter[tuple[str, int | None]]()
        for one in self.results:
            index = one.snapshot.index
            for name, total in compress(zip(index.groups, index.tokens.tolist(), strict=True), one.chosen):
                totals[name, None] += total
        return totals

    def rows_of(self, options: Mapping[str, Any]) -> Rows:
        """Returns the rows that the options of `show` ask for."""
        rows = replace(Rows.of(options), stopwords=load_stopwords(options.get("stopwords"), self.rule))
        return self.with_documents(rows, options.get("by"))

    def with_documents(self, rows: Rows, by: Repeated = None) -> Rows:
        """Returns the same rows with the column `documents`, if every part has it and they are rows of keys."""
        return rows if is_summary(rows) or self.why_no_documents(by) else replace(rows, documents=True)

    def why_no_documents(self, by: Repeated = None) -> str | None:
        """Says why the parts' documents can't be added up, and what to do; or None if they can."""
        for one in self.results:
            name, catalogue = one.snapshot.name, one.snapshot.catalogue
            if not catalogue.rule.documents:
                return f"{name} has no counts of documents; count it again with \0--documents\0"
            if not one.has_documents(bool(by)):
                groups = _by_options(catalogue.groupings)
                return (
                    f"a document of {name} may lie in several groups, whose documents therefore can't be added; "
                    f"show one group, or each with {groups}, or count it again without \0--by\0"
                )
        return None

    def note_lost_documents(self, by: Repeated, note: Callable[[str], object]) -> None:
        """Says why the sum lacks the column `documents`, if some part has it."""
        if any(each.rule.documents for each in self._catalogues) and (cause := self.why_no_documents(by)):
            note(for_python(f"left out the column documents: {cause}"))

    def ranked(
        self,
        rows: Rows,
        by: Repeated = None,
        *,
        memory: int = config.DEFAULT_MEMORY,
        progress: ProgressCallback = silent,
    ) -> Ranked:
        """Returns the final rows, with the columns of `filtering.schema(rows, bool(by))`."""
        by = groupings_of(by)
        self._check(rows, by)
        if "dispersion" in rows.columns:
            return self._with_dispersion(rows, by, memory, progress)
        grouped = bool(by)
        size = sum(one.rows(grouped) for one in self.results)
        if rows == Rows(totals=True) and not grouped:  # known without reading a row
            total = arrow.from_integers([self.tokens])
            return Ranked(iter([pa.record_batch([total], schema=filtering.schema(rows, grouped))]), self.tokens, size)
        counts: Iterator[pa.RecordBatch]
        counts = (batch for one in self.results for batch in one.batches(grouped, rows.documents))
        if len(self.results) == 1 and self.results[0].is_sorted(grouped):
            ranked = Ranked(filtering.select(counts, rows, rule=self.rule, grouped=grouped), self.tokens, size)
        else:
            counts = _reported(counts, SumPhase.ADDING, size, progress)
            kept = Rows() if rows.needs_all(self.rule) else rows
            ranked = rank(counts, kept, rule=self.rule, grouped=grouped, memory=memory)
            if kept != rows:
                ranked = replace(ranked, chunks=filtering.select(ranked.chunks, rows, rule=self.rule, grouped=grouped))
        if rows.columns:
            totals: GroupTotals = self.group_totals() if grouped else {("", None): self.tokens}
            return replace(ranked, chunks=with_columns(ranked.chunks, rows.columns, self.rule, totals))
        return ranked

    @checked
    def ranking(
        self,
        *,
        memory: int = config.DEFAULT_MEMORY,
        progress: ProgressCallback = silent,
        **options: Unpack[KeyFilterOptions],
    ) -> StoredRanking:
        """Adds up a ranking to page, search and sample. Keep it: making it is the slow part.

        The options leave rows out as they do for `cluster show`. Its `tokens` are still those of all the keys.
        """
        wanted = self.rows_of(options)
        if len(self.results) == 1 and self.results[0].is_whole and wanted == Rows():
            return self.results[0].snapshot.total
        ranked, columns = self.ranked(wanted, memory=memory, progress=progress), filtering.schema(wanted, False)
        rows = _reported(ranked.chunks, SumPhase.SORTING, ranked.distinct, progress)
        return StoredRanking.temporary(rows, columns, self.rule, self.tokens)

    def all_rows(self, by: Repeated, memory: int, progress: ProgressCallback) -> Iterator[pa.RecordBatch]:
        ranked = self.ranked(self.with_documents(Rows(), by), by, memory=memory, progress=progress)
        return _reported(ranked.chunks, SumPhase.SORTING, ranked.distinct, progress)

    def classes(self) -> dict[str, int]:
        """Totals a count of characters by class (upper, lower, digit and so on), commonest first."""
        return {
            row["key"]: row["count"] for batch in self.ranked(Rows(classes=True)).chunks for row in batch.to_pylist()
        }

    def _with_dispersion(self, rows: Rows, by: tuple[str, ...], memory: int, progress: ProgressCallback) -> Ranked:
        from cluster.ranking.dispersion import with_dispersion

        if by or rows.classes:
            flag = "\0--by\0" if by else "\0--classes\0"
            raise UsageError(f"dispersion describes one key across all the groups; leave out {flag}")
        groupings = self._catalogues[0].groupings
        self._check(Rows(), groupings)
        if not groupings or len(totals := self.group_totals()) < 2:
            raise UsageError(
                "dispersion needs two groups or more; select more, or count again with \0--by file\0, "
                "or with \0--by\0 a field such as a document's id"
            )
        others = replace(rows, columns=tuple(name for name in rows.columns if name != "dispersion"))
        shown = self.ranked(others, memory=memory // 2, progress=progress)
        grouped = self.ranked(Rows(), groupings, memory=memory // 2, progress=progress).chunks
        place = filtering.schema(rows, False).names.index("dispersion")
        return replace(shown, chunks=with_dispersion(shown.chunks, grouped, totals, place, memory))

    def _check(self, rows: Rows, by: tuple[str, ...]) -> None:
        rows.check_columns(self.rule)
        if rows.classes and (self.rule.count, self.rule.window) != ("chars", 1):
            raise UsageError(
                f"\0--classes\0 sums single characters, of \0--count chars\0, and this result counts {self.rule.unit}s"
            )
        for one in self.results:
            name, kept = one.snapshot.name, one.snapshot.catalogue.groupings
            if by and _grouping(by) != _grouping(kept):
                has = f"was counted by {' and '.join(kept)}" if kept else "has no groups"
                raise UsageError(f"{name} {has}; count it again with {_by_options(by)}")
        if rows.documents and (cause := self.why_no_documents(by)):
            raise UsageError(cause)


def parse_part(part: str) -> tuple[str, str | None]:
    """Splits `NAME` or `NAME:PATH` into a name and a path. None is the whole result, which `NAME:` need not be."""
    name, colon, path = part.partition(":")
    try:
        return checked_name(name), path if colon else None
    except UsageError:  # most often a path
        raise UsageError(unknown(repr(name))) from None


@checked
def selection(parts: str | Iterable[str]) -> Selection:
    """Selects parts such as `books` and `letters:data/1900`. A file selected twice in one result counts once."""
    seen, names, wanted = SeenFiles(), dict[str, str](), dict[str, list[Any]]()
    for name, path in map(parse_part, [parts] if isinstance(parts, str) else parts):
        # A disk that ignores case, or a link, gives one result several names.
        folder = str(folder_of(name).absolute())
        with suppress(OSError):  # opening it will say why
            real, status = seen.look(folder)
            folder = seen.earlier_name(real, status) or real
        wanted.setdefault(names.setdefault(folder, name), []).append(path)
    if not wanted:
        raise UsageError("nothing is selected; give a result's name, or NAME:PATH")
    results, room = [], resource.getrlimit(resource.RLIMIT_NOFILE)[0] // 4
    for name, paths in wanted.items():
        snapshot = Snapshot(name)
        if (room := room - len(snapshot.data_files)) < 0:  # the process can spare no more open files
            for file in snapshot.data_files:
                file.release()
        results.append(SelectedResult(snapshot, None if None in paths else paths))
    return Selection(results)


def _reported(
    batches: Iterable[pa.RecordBatch], phase: SumPhase, total: int, progress: ProgressCallback
) -> Iterator[pa.RecordBatch]:
    done = 0
    progress(phase, done, total)
    for batch in batches:
        yield batch
        done += len(batch)
        progress(phase, done, total)


def _by_options(by: Sequence[str]) -> str:
    return " ".join(f"\0--by {shlex.quote(each)}\0" for each in by)


def _grouping(by: Sequence[str]) -> tuple[str | None, ...]:
    """Returns `by` in a form to compare. Fields match in any letter case, but a field called `File` is not the file."""
    return tuple(None if name == "file" else name.strip().lower() for name in by)


def require_same_rule(one: Snapshot, other: Snapshot) -> None:
    alike = replace(other.catalogue.rule, documents=one.catalogue.rule.documents)
    if one.catalogue.counted_by(alike, other.catalogue.rule_version):
        return

    def described(snapshot: Snapshot) -> str:
        rule = describe(replace(snapshot.catalogue.rule, documents=False))
        return f"{snapshot.name} ({rule}, version {snapshot.catalogue.rule_version})"

    way_out = "count one again like the other"
    if one.catalogue.counted_by(alike, one.catalogue.rule_version):  # only the versions differ
        outdated = " and ".join(each.name for each in (one, other) if not each.catalogue.has_current_rule())
        way_out = f"count {outdated} again"
        way_out += (
            "\0, with `cluster count PATH --name NAME --replace` and the same options, or by starting its watch\0"
        )
    raise UsageError(
        f"{described(one)} and {described(other)} were counted by different rules, so they can't be added or compared; "
        + way_out
    )
