"""Loads the phrases to look up, and checks them before the job starts."""

from __future__ import annotations

import os
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np
import pyarrow as pa

from cluster import arrow, config, native
from cluster.arguments import options_in
from cluster.counts.request import Search
from cluster.errors import Unreadable, UsageError
from cluster.inputs import report, strings
from cluster.inputs.detection import BinaryFile
from cluster.inputs.open_piece import OpenPiece
from cluster.inputs.pieces import peek, texts_in_fields
from cluster.inputs.records.arrays import take
from cluster.model import Attachment, Piece, Source
from cluster.options import FormatOptions, Reading, Rule, split_scope
from cluster.output.figures import counted, size_text
from cluster.runtime.spools import Spool
from cluster.text import kernels as k
from cluster.text import tidy
from cluster.text.scanner import Scanner

# What a worker holds: each byte as given and normalised; a needle's place in the index; a phrase's sums and copies.
_PER_BYTE, _PER_NEEDLE, _PER_PHRASE, _PER_ENDING = 2, 28, 96, 4


class PhraseList(NamedTuple):
    """Phrases as the user spelled them, and how to cut them into needles. It travels with the job."""

    packed: Attachment  # each phrase's number of words, then the offsets and the bytes of their texts
    size: int  # how many there are
    rule: Rule
    window: int  # the K of --overlap, or 0

    @property
    def words(self) -> np.ndarray:
        return np.frombuffer(self.packed.content, np.int64, self.size)

    @property
    def texts(self) -> pa.Array:
        offsets = np.frombuffer(self.packed.content, np.int64, self.size + 1, 8 * self.size)
        return arrow.from_buffers(memoryview(self.packed.content)[8 * (2 * self.size + 1) :], offsets)

    @property
    def needles(self) -> np.ndarray:
        """How many needles each phrase has."""
        return _needles(self.words, self.window)


class _Batch(NamedTuple):
    texts: pa.Array
    place: Callable[[int], str]  # names where a text was given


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
    texts, words, notes, size, needed = [], [], list[str](), 0, 0
    for batch in _batches(given, file, replace(_for_named_files(reading), field=tuple(fields)), notes):
        texts.append(arrow.trimmed_buffers_of(batch.texts))
        words.append(_count_words(*texts[-1], rule))
        if not words[-1].all():
            row = int(words[-1].argmin())
            raise UsageError(
                f"{batch.place(row)}{batch.texts[row].as_py()[:60]!r} has no word in it; leave it out, "
                "or make it one with --tokens whitespace or --pattern"
            )
        size += len(texts[-1][0]) + 16 * len(batch.texts)
        needed += _PER_BYTE * len(texts[-1][0]) + _PER_PHRASE * len(batch.texts)
        needed += _PER_NEEDLE * int(_needles(words[-1], window).sum())
        needed += _PER_ENDING * int(words[-1][words[-1] < window].sum() if window else words[-1].sum())
        if size > config.MOST_PHRASE_BYTES:
            raise UsageError(f"the phrases take over {size_text(config.MOST_PHRASE_BYTES)}, the limit; divide the list")
        if needed > memory:
            raise UsageError(
                f"the first {counted(sum(map(len, words)), 'phrase')} would take {size_text(needed)} in each worker, "
                f"and --memory is {size_text(memory)}; raise it, or divide the list"
            )
    if not words:
        raise UsageError(f"--phrases {file} has no phrase in it" if file else "the list of phrases is empty")
    offsets = np.concatenate([[0], *(np.diff(each) for _, each in texts)]).cumsum()
    packed = b"".join(part.data for part in (*words, offsets, *(data for data, _ in texts)))
    return PhraseList(Attachment(packed), len(offsets) - 1, rule, window), notes


def _needles(words: np.ndarray, window: int) -> np.ndarray:
    return np.maximum(words - (window - 1), 1) if window else np.ones(len(words), np.int64)


def _count_words(data: np.ndarray, offsets: np.ndarray, rule: Rule) -> np.ndarray:
    scanner, counts = Scanner(rule, k.TEXT_BREAKS), np.zeros(len(offsets) - 1, np.int64)
    scanner.run(data, offsets, k.TEXT_END, lambda: native.load(k.__name__).count_per_text(scanner.state, counts))
    return counts


def _for_named_files(reading: Reading) -> Reading:
    """Keeps the options that name their files. The others describe the corpus, not the list."""
    names = [name for name, option in options_in(FormatOptions).items() if option.per_file]
    scoped = {name: [item for item in getattr(reading, name) if split_scope(item)[0]] for name in names}
    return Reading.of({**scoped, "lenient": reading.lenient})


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
    before = 0
    with peek(Piece(source, 0, source.size), reading) as opened:
        unit = "record" if opened.format.has_fields else "line"
        for texts, rows, records in _records(opened) if opened.format.has_fields else _lines(opened):
            if not strings.all_valid(texts):  # --lenient has left holes
                texts = arrow.from_list([text.decode(errors="replace").encode() for text in arrow.to_list(texts)])
            if len(texts):
                yield _Batch(texts, lambda row: f"--phrases {source.name}: {unit} {before + rows[row] + 1}: ")  # noqa: B023
            before += records
        notes += [f"--phrases {source.name}: {note}" for note in report.summarize([], [], +opened.tallies)]


def _records(opened: OpenPiece) -> Iterator[tuple[pa.Array, np.ndarray, int]]:
    """Yields texts, each one's record within the batch, and the batch's number of records."""
    for batch in texts_in_fields(opened):
        for part in batch.in_order():
            yield part.texts, part.rows, 0
        yield arrow.from_list([]), np.empty(0, np.int64), batch.records


def _lines(opened: OpenPiece) -> Iterator[tuple[pa.Array, np.ndarray, int]]:
    """Does as `_records` for the lines of a text that are not blank."""
    from cluster.inputs.readers import text

    for batch in text.records(opened, None):
        assert isinstance(batch, pa.RecordBatch)
        rows = np.flatnonzero(np.diff(arrow.offsets_of(tidy(batch[0]))))
        yield take(batch[0], rows), rows, len(batch)
