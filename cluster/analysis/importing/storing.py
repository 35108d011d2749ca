"""Stores a frequency list as a result, with its keys in the form that a rule gives them."""

from __future__ import annotations

import dataclasses
import os
from collections import Counter
from collections.abc import Iterator, Mapping
from typing import Any, Unpack

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from cluster import arrow, text
from cluster.analysis.importing.columns import ListColumns
from cluster.analysis.importing.reading import Entries, FrequencyList, without_nulls
from cluster.arguments import checked
from cluster.errors import ClusterError, Unreadable
from cluster.inputs import report
from cluster.inputs.pieces import peek
from cluster.inputs.records.arrays import lengths_of, take
from cluster.jobs.search import Search
from cluster.messages import marked
from cluster.model import Observer, Piece, Source
from cluster.options import ImportOptions, Reading, Rows, Rule, Sizing
from cluster.output.figures import counted
from cluster.output.progress import observing
from cluster.ranking.filtering import schema
from cluster.ranking.summing import rank
from cluster.results.reading import Result
from cluster.results.reserving import reserve
from cluster.runtime.spools import Spool
from cluster.system.threads import ahead
from cluster.text.strings import list_tokens

_TOTALS = ("", "total", "grand total", "sum")
_NOTES = {
    "empty": "left out {} whose key would give nothing in a text by this rule",
    "split": "split {} whose key would give several in a text; for a list of phrases, give \0--ngram\0",
}


@checked
def import_list(
    path: str | os.PathLike[str],
    name: str,
    *,
    replace: bool = False,
    observer: Observer | None = None,
    **options: Unpack[ImportOptions],
) -> Result:
    """Stores a frequency list under a name, as `cluster import` does. The options give its rule."""
    rule, reading, memory = Rule.of(options), Reading.of(options), Sizing.of(options).memory
    tallies, notes, seen = Counter[str](), [], list[ListColumns]()
    with Spool() as spool, reserve(name, rule, None, replace=replace, memory=memory) as reservation:
        found = Search.of([path], {}).run(spool, reading)
        for refusal in found.refusals:
            raise ClusterError(f"{refusal.name}: {marked(refusal.reason)}")
        batches = (each for source in found.sources for each in _read(source, reading, rule, options, tallies, seen))
        ranked = rank(ahead(batches), Rows(), rule=rule, grouped=False, memory=memory)
        if not ranked.tokens:
            raise ClusterError(
                "the list holds no counts of this rule's keys, so nothing is stored; "
                "check the file, and options such as \0--ngram\0"
            )
        columns, by = seen[0], ("group",) if len(seen[0].groups) == 1 else seen[0].groups
        # The documents of two rows can't be added, since some may be the same ones.
        documents = bool(columns.documents) and not tallies["bad documents"] and ranked.distinct == tallies["keys"]
        if columns.documents and not documents:
            cause = "some are not from 1 to their count" if tallies["bad documents"] else "several rows have one key"
            notes.append(f"left out the column of documents, since {cause}")
        if {columns.keys, columns.counts} != {"1", "2"} and columns.keys.isdecimal():
            notes.append(f"took column {columns.keys} for the keys, and column {columns.counts} for their counts")
        reservation.describe(documents, by)
        names = schema(Rows(documents=documents), bool(by)).names
        kept = (batch.select(names) for batch in ranked.chunks)
        reservation.store(ahead(kept), found.sources, overlaps=documents and bool(by))
    notes += [note.format(counted(tallies[tally], "row")) for tally, note in _NOTES.items() if tallies[tally]]
    notes += report.summarize(found.passed_over, [], +tallies)
    with observing(observer, progress=False) as observer:
        for note in notes:
            observer.note(note)
    return Result(name)


def _read(
    source: Source,
    reading: Reading,
    rule: Rule,
    options: Mapping[str, Any],
    tallies: Counter[str],
    seen: list[ListColumns],
) -> Iterator[pa.RecordBatch]:
    """Yields one list's rows to add up, and appends the columns of each batch to `seen`."""
    try:
        with peek(Piece(source, 0, source.size), reading) as piece:
            piece.tallies = tallies
            listed = FrequencyList(piece, options.get("key_column"), options.get("count_column"))
            for entries in listed.entries():
                seen.append(entries.columns)
                if seen[0].groups != seen[-1].groups or bool(seen[0].documents) != bool(seen[-1].documents):
                    raise ClusterError(
                        "the lists differ in their groups or documents; import each\0, and `cluster sum` them\0"
                    )
                bad = entries.counts < 0
                bad[-1] |= _ends_with_total(entries, tallies["tokens"])
                if bad.any() and not reading.lenient:
                    row, fault = entries.rows[bad.argmax()], _fault(entries, int(bad.argmax()))
                    raise Unreadable(f"{listed.unit} {row}: {fault}; mend it, or skip such rows with \0--lenient\0")
                yield _counts(entries, bad, rule, tallies)
    except Unreadable as error:
        raise ClusterError(f"{source.name}: {marked(error)}") from None


def _ends_with_total(entries: Entries, earlier: int) -> bool:
    """Whether the last row is a spreadsheet's total."""
    above, label = entries.counts[:-1], (entries.keys[-1].as_py() or "").strip(' ":').casefold()
    return label in _TOTALS and len(above) > 1 and entries.counts[-1] == earlier + above.sum(dtype=float)


def _fault(entries: Entries, index: int) -> str:
    key, count = entries.keys[index].as_py(), entries.cells[index].as_py()
    if entries.counts[index] >= 0:
        return "it holds the total of the rows above"
    if None in (key, count):
        return "it is not one key and its count"
    return f"{count!r:.100}, beside {key!r:.100}, is not a count, which is a whole number in digits"


def _counts(entries: Entries, bad: np.ndarray, rule: Rule, tallies: Counter[str]) -> pa.RecordBatch:
    """Returns the rows to add up, and tallies them."""
    keys, rows = _in_form(without_nulls(entries.keys), rule)
    made, counts = np.bincount(rows, minlength=len(bad))[~bad], np.where(bad, 0, entries.counts)[rows]
    tallies.update({report.BAD_RECORDS: int(bad.sum())}, empty=int((made == 0).sum()), split=int((made > 1).sum()))
    tallies.update(tokens=int(counts.sum(dtype=float)), keys=int((counts > 0).sum()))
    if tallies["tokens"] >= 9e18:
        raise Unreadable("its counts add up to more than a 64-bit number holds; check its column of counts")
    batch = {} if entries.groups is None else {"group": take(entries.groups, rows)}
    batch |= {"key": keys, "count": arrow.from_numbers(counts)}
    if entries.documents is not None:
        documents = np.clip(entries.documents[rows], counts > 0, counts)
        tallies["bad documents"] += int(((documents != entries.documents[rows]) & (counts > 0)).sum())
        batch["documents"] = arrow.from_numbers(documents)
    return pa.record_batch(batch)


def _in_form(keys: pa.Array, rule: Rule) -> tuple[pa.Array, np.ndarray]:
    """Returns the keys that these would give in a text, and the row that each comes from."""
    if not rule.has_plain_words:  # a match, a character or a model's token can't be found again without its context
        keys = keys if rule.keep_case or rule.pattern is None else text.lower(keys)
        tokens = pc.split_pattern(keys, " ").cast(pa.large_list(keys.type))
        if rule.count == "chars":
            rows = np.flatnonzero(arrow.numbers_of(pc.utf8_length(keys)) == rule.window)
        else:
            rows = np.flatnonzero((lengths_of(tokens) >= rule.window) & (lengths_of(keys) > 0))
        return take(_joined(tokens, rule) if rule.bag else keys, rows), rows
    tokens = list_tokens(*arrow.trimmed_buffers_of(keys), dataclasses.replace(rule, window=1).normalized())
    words, rows = tokens.values, arrow.numbers_of(tokens.value_parent_indices())
    if rule.window == 1:
        return words, rows
    starts = np.flatnonzero(np.arange(len(rows)) + rule.window <= arrow.offsets_of(tokens)[rows + 1])
    words = take(words, (starts[:, None] + np.arange(rule.window)).ravel())
    windows = pa.LargeListArray.from_arrays(arrow.from_numbers(np.arange(len(starts) + 1) * rule.window), words)
    return _joined(windows, rule), rows[starts]


def _joined(windows: pa.Array, rule: Rule) -> pa.Array:
    if rule.bag:
        words = pa.table({"row": windows.value_parent_indices(), "word": windows.values})
        order = pc.sort_indices(words, [("row", "ascending"), ("word", "ascending")])
        windows = pa.LargeListArray.from_arrays(windows.offsets, windows.values.take(order))
    return pc.binary_join(windows, arrow.from_list([b" "])[0])
