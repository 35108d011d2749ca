"""Stores a frequency list as a result, with its keys in the form that a rule gives them."""

from __future__ import annotations

import os
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping
from itertools import chain
from typing import Any, Unpack

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from cluster import arrow, text
from cluster.analysis.importing.columns import ListColumns, without_nulls
from cluster.analysis.importing.reading import Entries, FrequencyList
from cluster.arguments import checked
from cluster.counts.request import Search
from cluster.errors import ClusterError, Unreadable
from cluster.inputs import report
from cluster.model import Observer, Source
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

_NO_COUNTS = "the list holds no counts, so nothing is stored; check the file"
_NOTES = {
    "empty": "left out {} whose key holds no word",
    "split": "counted each word of {} whose key holds several, as a count of the text would",
    report.BAD_RECORDS: "skipped {} that could not be read",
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
    tallies, notes = Counter[str](), []
    with Spool() as spool, reserve(name, rule, None, replace=replace, memory=memory) as reservation:
        found = Search.of([path], {}).run(spool, reading)
        for refusal in found.refusals:
            raise ClusterError(f"{refusal.name}: {refusal.reason}")
        read = (each for source in found.sources for each in _read(source, reading, rule, options, tallies))
        if (first := next(read, None)) is None:
            raise ClusterError(_NO_COUNTS)
        columns, by = first[0], ("group",) if len(first[0].groups) == 1 else first[0].groups
        batches = ahead(_alike(columns, chain([first], read)))
        ranked = rank(batches, Rows(), rule=rule, grouped=bool(by), memory=memory)
        if not ranked.tokens:
            raise ClusterError(_NO_COUNTS)
        # The documents of two rows can't be added, since some may be the same ones.
        documents = bool(columns.documents) and not tallies["bad documents"] and ranked.distinct == tallies["keys"]
        if columns.documents and not documents:
            cause = "some are not from 1 to their count" if tallies["bad documents"] else "several rows have one key"
            notes.append(f"left out the column of documents, since {cause}")
        if columns.keys.isdecimal() and (documents or by):
            kinds = ["group"] * len(by) + ["key", "count"] + ["documents"] * bool(columns.documents)
            notes.append(f"took its columns for those that `cluster show` prints: {', '.join(kinds)}")
        reservation.describe(documents, by)
        names = schema(Rows(documents=documents), bool(by)).names
        reservation.store(
            (batch.select(names) for batch in ahead(ranked.chunks)), found.sources, overlaps=documents and bool(by)
        )
    notes += [note.format(counted(tallies[tally], "row")) for tally, note in _NOTES.items() if tallies[tally]]
    with observing(observer, progress=False) as observer:
        for note in notes:
            observer.note(note)
    return Result(name)


def _alike(first: ListColumns, read: Iterable[tuple[ListColumns, pa.RecordBatch]]) -> Iterator[pa.RecordBatch]:
    for columns, batch in read:
        if (columns.groups, bool(columns.documents)) != (first.groups, bool(first.documents)):
            raise ClusterError("the lists differ in their groups or documents; import each, and `cluster sum` them")
        yield batch


def _read(
    source: Source, reading: Reading, rule: Rule, options: Mapping[str, Any], tallies: Counter[str]
) -> Iterator[tuple[ListColumns, pa.RecordBatch]]:
    try:
        listed = FrequencyList(source, reading, options.get("key_column"), options.get("count_column"))
        for entries in listed.entries():
            keys, rows, sizes = _in_form(without_nulls(entries.keys), rule)
            bad = (entries.counts < 0) | ((sizes != rule.window) & ((sizes > 0) | (rule.window > 1)))
            # A spreadsheet's last row may be its total.
            above = tallies["tokens"] + int(entries.counts[:-1].sum(dtype=float))
            last = (entries.keys[-1].as_py() or "").strip(' ":').casefold()
            bad[-1] |= last in ("", "total", "grand total", "sum") and entries.counts[-1] == above and len(bad) > 2
            if bad.any() and not reading.lenient:
                index = int(bad.argmax())
                raise Unreadable(
                    f"{listed.place(entries, index)}: {_fault(listed, entries, index, sizes[index], rule)}"
                )
            made, counts = np.bincount(rows, minlength=len(bad))[~bad], np.where(bad, 0, entries.counts)[rows]
            tallies.update({report.BAD_RECORDS: int(bad.sum()), "empty": int((made == 0).sum())})
            tallies.update(
                split=int((made > 1).sum()), tokens=int(counts.sum(dtype=float)), keys=int((counts > 0).sum())
            )
            if tallies["tokens"] >= 9e18:
                raise Unreadable("its counts add up to more than a 64-bit number holds; check its column of counts")
            batch = {} if entries.groups is None else {"group": entries.groups.take(arrow.from_numbers(rows))}
            batch |= {"key": keys, "count": arrow.from_numbers(counts)}
            if entries.documents is not None:
                documents = np.clip(entries.documents[rows], counts > 0, counts)
                tallies["bad documents"] += int(((documents != entries.documents[rows]) & (counts > 0)).sum())
                batch["documents"] = arrow.from_numbers(documents)
            assert listed.columns
            yield listed.columns, pa.record_batch(batch)
        tallies[report.BAD_RECORDS] += listed.tallies.get(report.BAD_RECORDS, 0)
    except Unreadable as error:
        raise ClusterError(f"{source.name}: {error}") from None


def _fault(listed: FrequencyList, entries: Entries, index: int, size: int, rule: Rule) -> str:
    key, count = entries.keys[index].as_py(), entries.cells[index].as_py()
    or_skip = "or skip such rows with --lenient"
    if entries.counts[index] >= 0 and (size == rule.window or (size, rule.window) == (0, 1)):
        return f"it holds the total of the rows above; remove it, {or_skip}"
    if entries.counts[index] >= 0:
        unit, flag = "character" if rule.count == "chars" else "word", "--bag" if rule.bag else "--ngram"
        way_out = f"give the list's rule, such as {flag} {max(size, 1)} or --tokens whitespace, {or_skip}"
        return f"{key!r:.100} has {counted(size, unit)} by this rule, not {rule.window}; {way_out}"
    fault = f"{count!r:.100} is not a count, which is a whole number in digits"
    header = "if it is a header, give --header yes; else " * bool(entries.rows[index] == 1 and not listed.has_header)
    return f"{'it is not one key and its count' if None in (key, count) else fault}; {header}mend it, {or_skip}"


def _in_form(keys: pa.Array, rule: Rule) -> tuple[pa.Array, np.ndarray, np.ndarray]:
    """Returns the rule's keys, the row that each comes from, and each row's tokens, which should be the window.

    A word such as `Re-use,` gives what it gives in a text. In a phrase that would count the same window twice.
    """
    if rule.count == "chars":
        return keys, np.arange(len(keys)), arrow.numbers_of(pc.utf8_length(keys))
    lengths = np.diff(arrow.offsets_of(keys))
    if rule.has_plain_words:
        tokens = list_tokens(*arrow.trimmed_buffers_of(keys), Rule(tokens=rule.tokens, keep_case=rule.keep_case))
    else:  # a match or a model's token can't be found again without its context
        keys = keys if rule.keep_case or rule.pattern is None else text.lower(keys)
        tokens = pc.split_pattern(keys, " ").cast(pa.large_list(keys.type))
    sizes = np.diff(arrow.offsets_of(tokens)) * (lengths > 0)
    joined = _joined(_sorted(tokens) if rule.bag else tokens, " ")
    if (sizes == rule.window).all():
        return joined, np.arange(len(keys)), sizes
    uncut, split = sizes > rule.window, np.zeros(len(keys), bool)
    if rule.has_plain_words:
        # A dictionary may cut a word that stands alone, though it did not in the text.
        keys, spaced = keys if rule.keep_case else text.lower(keys), text.token_counts(keys, "whitespace")
        split = uncut & (spaced == rule.window)
        uncut = split & arrow.booleans_of(pc.equal(_joined(tokens, ""), pc.replace_substring(keys, " ", "")))
        split &= ~uncut & (rule.window == 1)
    parts = [(joined, np.flatnonzero(sizes == rule.window)), (keys, np.flatnonzero(uncut))]
    words = tokens.take(arrow.from_numbers(np.flatnonzero(split))).flatten()
    found = pa.concat_arrays([*(some.take(arrow.from_numbers(rows)) for some, rows in parts), words])
    rows = np.concatenate([*(rows for _, rows in parts), np.repeat(np.flatnonzero(split), sizes[split])])
    return found, rows, np.where(uncut | split, rule.window, sizes)


def _joined(tokens: pa.Array, separator: str) -> pa.Array:
    return pc.binary_join(tokens, arrow.from_list([separator.encode()])[0])


def _sorted(tokens: pa.Array) -> pa.Array:
    order = pc.sort_indices(pa.table({"row": tokens.value_parent_indices(), "word": tokens.values}), _BY_ROW)
    return pa.LargeListArray.from_arrays(tokens.offsets, tokens.values.take(order))


_BY_ROW = [("row", "ascending"), ("word", "ascending")]
