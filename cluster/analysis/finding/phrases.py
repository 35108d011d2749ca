"""Loads the phrases to look up, and checks them before the job starts."""

from __future__ import annotations

import os
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import ArrayLike

from cluster import arrow, config, native
from cluster.analysis.finding import kernels
from cluster.analysis.wildcards import query_words
from cluster.arguments import options_in
from cluster.errors import Unreadable, UsageError
from cluster.inputs import report
from cluster.inputs.detection import BinaryFile
from cluster.inputs.filesystems.urls import concealed
from cluster.inputs.pieces import peek, texts_in_fields
from cluster.inputs.records.arrays import lengths_of, repeated, take
from cluster.jobs.search import Search
from cluster.messages import marked
from cluster.model import Attachment, Observer, Piece, Source
from cluster.native import cache
from cluster.options import PIECE_RULES, FormatOptions, Reading, Rule
from cluster.options.values import checked_value, split_scope
from cluster.output.figures import counted, size_text
from cluster.ranking.counts import Strings
from cluster.runtime.spools import Spool
from cluster.text import kernels as k
from cluster.text.scanner import Scanner
from cluster.text.strings import list_tokens, tidy

# What a worker holds: each byte as given and normalised; a query's place in the index; a phrase's sums and copies.
_PER_BYTE, _PER_QUERY, _PER_PHRASE, _PER_ENDING = 2, 32, 80, 4
_UNSEEN = r"[\s\pZ\p{Cf}]"
_KEEP_ALL = "give \0--tokens whitespace\0 or \0--pattern\0"


_COLUMNS = pa.schema({"text": pa.large_string(), "id": pa.large_string(), "item": pa.int64(), "words": pa.int64()})

# The phrases of some consecutive items: their texts, any ids, each one's item, and how many items there are.
_Phrases = tuple[pa.Array, pa.Array | None, np.ndarray, int]


class PhraseList(NamedTuple):
    """Phrases as the user spelled them, and how to cut them into queries. It travels with the job."""

    packed: Attachment  # a batch with _COLUMNS
    size: int  # how many there are
    rule: Rule
    window: int  # the K of --overlap, or 0
    has_ids: bool  # from --phrases-id
    wildcards: Mapping[int, bytes]  # for the number of each -e with a star, its words as the kernels join them
    own_rule: Rule | None  # cuts the phrases, if they are keys that `rule` would not find in themselves

    @property
    def words(self) -> np.ndarray:
        return arrow.numbers_of(self._column("words"))

    @property
    def texts(self) -> pa.Array:
        return self._column("text")

    @property
    def items(self) -> pa.Array:
        """The id of each phrase's item, or else the item's number. An item with several fields has several phrases."""
        return self._column("id" if self.has_ids else "item")

    @property
    def queries(self) -> np.ndarray:
        """How many queries each phrase has."""
        return _queries(self.words, self.window)

    def _column(self, name: str) -> pa.Array:
        return pa.ipc.read_record_batch(pa.py_buffer(self.packed.content), _COLUMNS)[name]


def phrases_for(phrases: Any, options: Mapping[str, Any], memory: int, observer: Observer) -> PhraseList:
    """Loads the phrases of -e, and then the listed ones, which are a file's path or strings. Raises UsageError."""
    file = concealed(os.fspath(phrases)) if isinstance(phrases, str | os.PathLike) else None
    given, fields, ids = (_strings(options.get(name)) for name in ("phrase", "phrases_field", "phrases_id"))
    if phrases is None and not given:
        raise UsageError("name what to look for, with \0--phrase\0 or a file of them in \0--phrases\0")
    if (fields or ids) and not file:
        flag = "\0--phrases-field\0" if fields else "\0--phrases-id\0"
        raise UsageError(f"{flag} names a field of the file in \0--phrases\0; give that file")
    window = 0 if options.get("overlap") is None else checked_value("overlap", options["overlap"])
    if window and "*" in "".join(given):
        raise UsageError("\0--overlap\0 takes no wildcard; for a star that is just text, use \0--phrases\0")
    if options.get("tokens") in PIECE_RULES:
        raise UsageError(f"\0--tokens {options['tokens']}\0 gives pieces, and phrases are made of words; leave it out")
    rule = Rule.of({**options, "ngram": 2})  # or --within-lines would be dropped, as it is for single words
    own_rule = (cut := options.get("key_pattern")) and replace(rule, pattern=cut, keep_case=True)
    native.compile_once(observer.note)
    if not cache.holds(kernels.__name__):
        observer.note("compiling the kernels of find for this machine; this happens once")
        native.load(kernels.__name__)
    spelled = [query_words(phrase, rule) for phrase in given]
    if not all(spelled):
        raise UsageError(f"the phrase {given[spelled.index([])]!r:.60} has no word in it; leave it out, or {_KEEP_ALL}")
    reading = replace(_for_named_files(Reading.of(options)), field=tuple(fields), by=tuple(ids))
    listed = _in_files(file, reading, observer) if file else [_each_an_item(_encoded(_strings(phrases)))]
    batch = _load(_encoded(given), spelled, listed, own_rule or rule, window, memory, observer)
    if not batch:
        raise UsageError(f"\0--phrases\0 {file} has no phrase in it" if file else "the list of phrases is empty")
    wildcards = {
        number: b"".join(word.encode() + b"\xff" for word in words)
        for number, words in enumerate(spelled)
        if "*" in given[number]
    }
    packed = Attachment(batch.serialize().to_pybytes())
    return PhraseList(packed, len(batch), rule, window, bool(ids), wildcards, own_rule)


def _strings(given: Any) -> list[str]:
    """Lists one string, or those of any iterable or Arrow column."""
    if given is None or isinstance(given, str):
        return [] if given is None else [given]
    is_list = isinstance(given, Iterable) and not hasattr(given, "columns")
    strings = (
        given.to_pylist() if isinstance(given, pa.Array | pa.ChunkedArray) else list(given) if is_list else [given]
    )
    for wrong in (each for each in strings if not isinstance(each, str)):
        raise UsageError(f"\0--phrases\0 takes a file's path or strings, not a value of type {type(wrong).__name__}")
    return strings


def _encoded(phrases: Iterable[str]) -> pa.Array:
    try:
        return Strings.of(phrases).to_arrow()
    except UnicodeEncodeError as error:
        raise UsageError(f"the phrase {error.object[:60]!r} is not valid UTF-8") from None


def _each_an_item(texts: pa.Array) -> _Phrases:
    return texts, None, np.arange(len(texts)), len(texts)


def _load(
    given: pa.Array,
    spelled: list[list[str]],
    listed: Iterable[_Phrases],
    rule: Rule,
    window: int,
    memory: int,
    observer: Observer,
) -> pa.RecordBatch:
    """Returns all the phrases with _COLUMNS. Those of -e come with their words. Raises UsageError if they don't fit."""
    changed, first, size, needed = _with_dropped_characters(given, _encoded(map(" ".join, spelled))), 1, 0, 0
    batches = [_batch_of(given, None, np.zeros(len(given)), [*map(len, spelled)])]
    for texts, ids, rows, items in listed:
        words = Scanner(rule, k.TEXT_BREAKS).count_tokens(*arrow.trimmed_buffers_of(texts))
        if not window and len(changed) <= report.MOST_LISTED:  # a benchmark's items all have punctuation
            tokens = list_tokens(*arrow.trimmed_buffers_of(texts), rule)
            changed += _with_dropped_characters(texts, pc.binary_join(tokens, _encoded([" "])[0]))
        batches.append(_batch_of(texts, ids, first + rows, words))
        first, size = first + items, size + batches[-1].nbytes
        needed += _PER_BYTE * texts.nbytes + _PER_PHRASE * len(texts) + _PER_QUERY * _queries(words, window).sum()
        needed += _PER_ENDING * (words[words < window] if window else words).sum()
        if size > config.MOST_PHRASE_BYTES:
            raise UsageError(f"the phrases take over {size_text(config.MOST_PHRASE_BYTES)}, the limit; divide the list")
        if needed > memory:
            raise UsageError(
                f"the first {counted(sum(map(len, batches)), 'phrase')} would take more than a worker's \0--memory\0 "
                f"of {size_text(memory)}; raise it, or divide the list"
            )
    batch = pa.concat_batches(batches)
    if wordless := take(batch["text"], np.flatnonzero(arrow.numbers_of(batch["words"]) == 0)).to_pylist():
        observer.note(f"found nothing for {counted(len(wordless), 'phrase')} with no word, such as {wordless[0]!r:.60}")
    if shown := ", ".join(changed[: report.MOST_LISTED]):
        more = " and others" if changed[report.MOST_LISTED :] else ""
        observer.note(f"the rule drops characters, so it looked for {shown}{more}; to keep them, {_KEEP_ALL}")
    return batch


def _batch_of(texts: pa.Array, ids: pa.Array | None, *numbers: ArrayLike) -> pa.RecordBatch:
    return pa.record_batch([texts, ids or repeated("", len(texts)), *map(arrow.from_integers, numbers)], _COLUMNS)


def _queries(words: np.ndarray, window: int) -> np.ndarray:
    return np.clip(words - (window - 1), words > 0, None) if window else np.minimum(words, 1)


def _with_dropped_characters(texts: pa.Array, words: pa.Array) -> list[str]:
    """Shows the first texts of which the rule keeps some `words`, but drops more than white space."""

    def sizes(strings: pa.Array) -> np.ndarray:
        return arrow.numbers_of(pc.utf8_length(strings)) - arrow.numbers_of(pc.count_substring_regex(strings, _UNSEEN))

    kept = sizes(words)
    rows = np.flatnonzero((kept > 0) & (kept < sizes(tidy(texts))))[: report.MOST_LISTED + 1].tolist()
    return [f"{words[row].as_py()!r:.60} in place of {texts[row].as_py()!r:.60}" for row in rows]


def _for_named_files(reading: Reading) -> Reading:
    """Keeps the options that name their files, or hold for all. The others describe the corpus, not the list."""
    names = [name for name, option in options_in(FormatOptions).items() if option.per_file]
    scoped = {name: [item for item in getattr(reading, name) if split_scope(item)[0]] for name in names}
    return Reading.of({**scoped, "lenient": reading.lenient, "no_header": reading.no_header})


def _in_files(file: str, reading: Reading, observer: Observer) -> Iterator[_Phrases]:
    with Spool() as spool:
        found = Search([file]).run(spool, reading)
        for name, reason in found.refusals:
            advice = "" if os.path.exists(file) else "; to give a phrase itself, use \0--phrase\0"
            raise UsageError(f"\0--phrases\0 {name}: {marked(reason)}{advice}")
        for source in found.sources:
            try:
                yield from _in_file(source, reading, observer)
            except BinaryFile:
                raise UsageError(f"\0--phrases\0 {source.name} is not text; save it as UTF-8") from None
            except Unreadable as error:
                why = marked(error).replace("\0--field\0", "\0--phrases-field\0")
                why = why.replace("\0--by\0", "\0--phrases-id\0")
                raise UsageError(f"\0--phrases\0 {source.name}: {why}") from None


def _in_file(source: Source, reading: Reading, observer: Observer) -> Iterator[_Phrases]:
    from cluster.inputs.readers import text

    with peek(Piece(source, 0, source.size), reading) as opened:
        if opened.format.has_fields:
            for batch in texts_in_fields(opened):
                yield without_holes(batch.texts), batch.groups, batch.rows, batch.records
        else:
            for lines in text.lines_of(opened):
                yield _each_an_item(take(lines[0], np.flatnonzero(lengths_of(tidy(lines[0])))))
        if reading.by and opened.tallies[report.NO_GROUP] and not opened.tallies[report.OWN_GROUPS + reading.by[0]]:
            raise Unreadable(f"it has no field {reading.by[0]!r}; name another with \0--phrases-id\0")
        del opened.tallies[report.NO_GROUP]
        for note in report.summarize([], [], +opened.tallies):
            observer.note(f"\0--phrases\0 {source.name}: {marked(note)}")


def without_holes(texts: pa.Array) -> pa.Array:
    """Puts U+FFFD for each byte that --lenient has skipped."""
    if k.HOLE not in arrow.trimmed_buffers_of(texts)[0]:
        return texts
    return arrow.from_list([text.decode(errors="replace").encode() for text in arrow.to_list(texts)])
