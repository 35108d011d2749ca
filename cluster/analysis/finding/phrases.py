"""Loads the phrases to look up, and checks them before the job starts."""

from __future__ import annotations

import io
import os
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import replace
from itertools import pairwise
from typing import NamedTuple

import numpy as np
import pyarrow as pa

from cluster import arrow, config, native
from cluster.arguments import options_in
from cluster.counts.request import Search
from cluster.errors import Unreadable, UsageError
from cluster.inputs import report
from cluster.inputs.detection import BinaryFile
from cluster.inputs.pieces import peek, texts_in_fields
from cluster.inputs.records.arrays import take
from cluster.model import Attachment, Piece, Source
from cluster.options import FormatOptions, Reading, Rule
from cluster.options.values import split_scope
from cluster.output.figures import counted, size_text
from cluster.runtime.spools import Spool
from cluster.text import kernels as k
from cluster.text.scanner import Scanner

# What a worker holds: each byte as given and normalised; a query's place in the index; a phrase's sums and copies.
_PER_BYTE, _PER_QUERY, _PER_PHRASE, _PER_ENDING = 2, 32, 96, 4


class PhraseList(NamedTuple):
    """Phrases as the user spelled them, and how to cut them into queries. It travels with the job."""

    packed: Attachment  # the bytes of their texts, then those texts' offsets, and each one's number of words
    size: int  # how many there are
    rule: Rule
    window: int  # the K of --overlap, or 0

    @property
    def words(self) -> np.ndarray:
        return np.frombuffer(self.packed.content, np.int64, offset=len(self.packed.content) - 8 * self.size)

    @property
    def texts(self) -> pa.Array:
        start = len(self.packed.content) - 8 * (2 * self.size + 1)
        return arrow.from_buffers(
            self.packed.content, np.frombuffer(self.packed.content, np.int64, self.size + 1, start)
        )

    @property
    def queries(self) -> np.ndarray:
        """How many queries each phrase has."""
        return _queries(self.words, self.window)


class _Batch(NamedTuple):
    texts: pa.Array
    place: Callable[[int], str]  # names where a text was given
    are_lines: bool = False


def load_phrases(
    given: Sequence[str],
    file: str | None,
    fields: Sequence[str],
    reading: Reading,
    rule: Rule,
    window: int,
    memory: int,
) -> tuple[PhraseList, list[str]]:
    """Returns the given phrases and then the file's, with notes on what the file lacked. Raises UsageError."""
    packed, offsets, words, notes, needed = io.BytesIO(), [np.zeros(1, np.int64)], [], list[str](), 0
    for batch in _batches(given, file, replace(_for_named_files(reading), field=tuple(fields)), notes):
        kept, counts = _with_words(batch, rule)
        data, ends = arrow.trimmed_buffers_of(kept)
        offsets.append(packed.tell() + ends[1:])
        words.append(counts)
        packed.write(data.data)
        needed += _PER_BYTE * len(data) + _PER_PHRASE * len(kept) + _PER_QUERY * int(_queries(counts, window).sum())
        needed += _PER_ENDING * int((counts[counts < window] if window else counts).sum())
        if packed.tell() + 16 * sum(map(len, words)) > config.MOST_PHRASE_BYTES:
            raise UsageError(f"the phrases take over {size_text(config.MOST_PHRASE_BYTES)}, the limit; divide the list")
        if needed > memory:
            raise UsageError(
                f"the first {counted(sum(map(len, words)), 'phrase')} would take more than a worker's --memory of "
                f"{size_text(memory)}; raise it, or divide the list"
            )
    if not packed.tell():
        raise UsageError(f"--phrases {file} has no phrase in it" if file else "the list of phrases is empty")
    packed.writelines([bytes(-packed.tell() % 8), *(numbers.data for numbers in (*offsets, *words))])
    return PhraseList(Attachment(packed.getvalue()), sum(map(len, words)), rule, window), notes


def batches_of(offsets: np.ndarray) -> Iterator[np.ndarray]:
    """Divides texts' offsets into runs of about a megabyte, since --pattern copies all that it is given at once."""
    firsts = np.unique(np.searchsorted(offsets, np.arange(0, offsets[-1], config.MIB), "right") - 1)
    return (offsets[first : last + 1] for first, last in pairwise([*firsts.tolist(), len(offsets) - 1]))


def _queries(words: np.ndarray, window: int) -> np.ndarray:
    return np.maximum(words - (window - 1), 1) if window else np.ones(len(words), np.int64)


def _with_words(batch: _Batch, rule: Rule) -> tuple[pa.Array, np.ndarray]:
    """Returns the texts but for blank lines, and their numbers of words. Any other text must have some."""
    data, offsets = arrow.trimmed_buffers_of(batch.texts)
    scanner, counts = Scanner(rule, k.TEXT_BREAKS), np.zeros(len(offsets) - 1, np.int64)
    scanner.run(data, offsets, k.TEXT_END, lambda: native.load(k.__name__).count_per_text(scanner.state, counts))
    for row in np.flatnonzero(counts == 0).tolist():
        if (text := batch.texts[row].as_py()).strip() or not batch.are_lines:
            raise UsageError(
                f"{batch.place(row)}{text[:60]!r} has no word in it; leave it out"
                + ", or make it one with --tokens whitespace or --pattern" * bool(text.strip())
            )
    return batch.texts if counts.all() else take(batch.texts, np.flatnonzero(counts)), counts[counts > 0]


def _for_named_files(reading: Reading) -> Reading:
    """Keeps the options that name their files, or hold for all. The others describe the corpus, not the list."""
    names = [name for name, option in options_in(FormatOptions).items() if option.per_file]
    scoped = {name: [item for item in getattr(reading, name) if split_scope(item)[0]] for name in names}
    return Reading.of({**scoped, "lenient": reading.lenient, "no_header": reading.no_header})


def _batches(given: Iterable[str], file: str | None, reading: Reading, notes: list[str]) -> Iterator[_Batch]:
    try:
        if encoded := [phrase.encode() for phrase in given]:
            yield _Batch(arrow.from_list(encoded), lambda _: "the phrase ")
    except UnicodeEncodeError as error:
        raise UsageError(f"the phrase {error.object[:60]!r} is not valid UTF-8") from None
    if file is None:
        return
    with Spool() as spool:
        found = Search([file]).run(spool, reading)
        for name, reason in found.refusals:
            advice = "" if os.path.exists(file) else "; to give a phrase itself, use --phrase"
            raise UsageError(f"--phrases {name}: {reason}{advice}")
        for source in found.sources:
            try:
                yield from _in_file(source, reading, notes)
            except BinaryFile:
                raise UsageError(f"--phrases {source.name} is not text; save it as UTF-8") from None
            except Unreadable as error:
                reason = str(error).replace("--field", "--phrases-field")
                raise UsageError(f"--phrases {source.name}: {reason}") from None


def _in_file(source: Source, reading: Reading, notes: list[str]) -> Iterator[_Batch]:
    from cluster.inputs.readers import text

    def batch_of(texts: pa.Array, numbers: np.ndarray, unit: str) -> _Batch:
        return _Batch(texts, lambda row: f"--phrases {source.name}: {unit} {numbers[row]}: ", unit == "line")

    first = 1
    with peek(Piece(source, 0, source.size), reading) as opened:
        if opened.format.has_fields:
            for batch in texts_in_fields(opened):
                yield from (
                    batch_of(without_holes(texts), first + rows, "record") for texts, _, rows in batch.in_order()
                )
                first += batch.records
        else:
            for lines in text.records(opened, None):
                yield batch_of(lines[0], first + np.arange(len(lines)), "line")
                first += len(lines)
        notes += [f"--phrases {source.name}: {note}" for note in report.summarize([], [], +opened.tallies)]


def without_holes(texts: pa.Array) -> pa.Array:
    """Puts U+FFFD for each byte that --lenient has skipped."""
    if k.HOLE not in arrow.trimmed_buffers_of(texts)[0]:
        return texts
    return arrow.from_list([text.decode(errors="replace").encode() for text in arrow.to_list(texts)])
