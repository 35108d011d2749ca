"""Loads the phrases to look up, and checks them before the job starts."""

from __future__ import annotations

import io
import os
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import replace
from itertools import pairwise
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa

from cluster import arrow, config, native
from cluster.analysis.finding import kernels
from cluster.analysis.wildcards import query_words
from cluster.arguments import options_in
from cluster.errors import Unreadable, UsageError
from cluster.inputs import report
from cluster.inputs.detection import BinaryFile
from cluster.inputs.filesystems.urls import concealed
from cluster.inputs.pieces import peek, texts_in_fields
from cluster.inputs.records.arrays import take
from cluster.jobs.search import Search
from cluster.messages import marked
from cluster.model import Attachment, Observer, Piece, Source
from cluster.native import cache
from cluster.options import PIECE_RULES, FormatOptions, Reading, Rule
from cluster.options.values import checked_value, split_scope
from cluster.output.figures import counted, size_text
from cluster.runtime.spools import Spool
from cluster.text import kernels as k
from cluster.text.scanner import Scanner
from cluster.text.strings import list_tokens, tidy

# What a worker holds: each byte as given and normalised; a query's place in the index; a phrase's sums and copies.
_PER_BYTE, _PER_QUERY, _PER_PHRASE, _PER_ENDING = 2, 32, 96, 4
_UNSEEN = r"[\s\pZ\p{Cf}]"
_KEEP_ALL = "give \0--tokens whitespace\0 or \0--pattern\0"


class PhraseList(NamedTuple):
    """Phrases as the user spelled them, and how to cut them into queries. It travels with the job."""

    packed: Attachment  # the bytes of their strings, then those strings' offsets, and each phrase's number of words
    size: int  # how many there are
    rule: Rule
    window: int  # the K of --overlap, or 0
    has_ids: bool = False  # from --phrases-id
    wildcards: tuple[tuple[int, bytes], ...] = ()  # each -e with a star: its number, and its words as kernels join them
    own_rule: Rule | None = None  # cuts the phrases, if they are keys that `rule` would not find in themselves

    @property
    def words(self) -> np.ndarray:
        return np.frombuffer(self.packed.content, np.int64, offset=len(self.packed.content) - 8 * self.size)

    @property
    def texts(self) -> pa.Array:
        return self._strings[: self.size]

    @property
    def items(self) -> pa.Array:
        """With --overlap, the id of each phrase's item, or else the item's number as text."""
        return self._strings[self.size :]

    @property
    def _strings(self) -> pa.Array:
        content, count = self.packed.content, self.size * (2 if self.window else 1) + 1
        return arrow.from_buffers(
            content, np.frombuffer(content, np.int64, count, len(content) - 8 * (count + self.size))
        )

    @property
    def queries(self) -> np.ndarray:
        """How many queries each phrase has."""
        return _queries(self.words, self.window)


class _Phrases(NamedTuple):
    """The phrases of some consecutive items. An item with several fields has several."""

    texts: pa.Array
    ids: pa.Array | None
    rows: np.ndarray  # the item of each
    items: int

    @classmethod
    def of(cls, texts: pa.Array) -> _Phrases:
        return cls(texts, None, np.arange(len(texts)), len(texts))


def phrases_for(phrases: Any, options: Mapping[str, Any], memory: int, observer: Observer) -> PhraseList:
    """Loads the phrases of a job, which are a file's path or strings, and those of -e. Raises UsageError."""
    file = concealed(os.fspath(phrases)) if isinstance(phrases, str | os.PathLike) else None
    given, listed = _strings(options.get("phrase")), _strings(None if file else phrases)
    if phrases is None and not given:
        raise UsageError("name what to look for, with \0--phrase\0 or a file of them in \0--phrases\0")
    fields, ids = _strings(options.get("phrases_field")), _strings(options.get("phrases_id"))
    if (fields or ids) and not file:
        flag = "\0--phrases-field\0" if fields else "\0--phrases-id\0"
        raise UsageError(f"{flag} names a field of the file in \0--phrases\0; give that file")
    window = 0 if options.get("overlap") is None else checked_value("overlap", options["overlap"])
    if window and any("*" in phrase for phrase in given):
        raise UsageError("\0--overlap\0 takes no wildcard; for a star that is just text, use \0--phrases\0")
    if options.get("tokens") in PIECE_RULES:
        raise UsageError(f"\0--tokens {options['tokens']}\0 gives pieces, and phrases are made of words; leave it out")
    rule = Rule.of({**options, "ngram": 2})  # or --within-lines would be dropped, as it is for single words
    own_rule = (cut := options.get("key_pattern")) and replace(rule, pattern=cut, keep_case=True)
    native.compile_once(observer.note)
    if not cache.holds(kernels.__name__):
        observer.note("compiling the kernels of find for this machine; this happens once")
        native.load(kernels.__name__)
    reading = replace(_for_named_files(Reading.of(options)), field=tuple(fields), by=tuple(ids))
    loaded, notes = _load(given, file or listed, reading, own_rule or rule, window, memory)
    for note in notes:
        observer.note(note)
    return loaded._replace(rule=rule, own_rule=own_rule)


def _strings(given: Any) -> list[str]:
    """Lists one string, or those of any iterable or Arrow column."""
    if given is None or isinstance(given, str):
        return [] if given is None else [given]
    is_column = isinstance(given, pa.Array | pa.ChunkedArray)
    is_list = isinstance(given, Iterable) and not hasattr(given, "columns")
    strings = given.to_pylist() if is_column else list(given) if is_list else [given]
    for wrong in (each for each in strings if not isinstance(each, str)):
        raise UsageError(f"\0--phrases\0 takes a file's path or strings, not a value of type {type(wrong).__name__}")
    return strings


def _load(
    given: Sequence[str],
    listed: str | Sequence[str],
    reading: Reading,
    rule: Rule,
    window: int,
    memory: int,
) -> tuple[PhraseList, list[str]]:
    """Returns the phrases of -e and then the listed ones, which may be in a file, with notes. Raises UsageError."""
    packed, offsets, words, notes, needed = io.BytesIO(), [np.zeros(1, np.int64)], list[np.ndarray](), list[str](), 0
    wordless, changed, names, first = list[str](), list[str](), list[bytes](), 1
    starred = dict[int, list[str]]()
    for kept, ids, rows, items in _batches(given, listed, reading, notes):
        if window:
            names += [b"%d" % number for number in first + rows] if ids is None else arrow.to_list(ids)
        first += items
        data, ends = arrow.trimmed_buffers_of(kept)
        counts = Scanner(rule, k.TEXT_BREAKS).count_tokens(data, ends)
        if given and not words:
            spelled = [query_words(phrase, rule) for phrase in given]
            starred = {number: each for number, each in enumerate(spelled) if "*" in given[number]}
            counts[list(starred)] = list(map(len, starred.values()))
            changed += _with_dropped_characters(kept, arrow.from_list([" ".join(w).encode() for w in spelled]))
        elif not window and len(changed) <= report.MOST_LISTED:  # a benchmark's items all have punctuation
            changed += _with_dropped_characters(kept, _spellings(kept, rule))
        wordless += [f"{each!r:.60}" for each in take(kept, np.flatnonzero(counts == 0)).to_pylist()]
        if given and wordless and not words:
            raise UsageError(f"the phrase {wordless[0]} has no word in it; leave it out, or {_KEEP_ALL}")
        offsets.append(packed.tell() + ends[1:])
        words.append(counts)
        packed.write(data.data)
        needed += _PER_BYTE * len(data) + _PER_PHRASE * len(kept) + _PER_QUERY * int(_queries(counts, window).sum())
        needed += _PER_ENDING * int((counts[counts < window] if window else counts).sum())
        if packed.tell() + 16 * sum(map(len, words)) > config.MOST_PHRASE_BYTES:
            raise UsageError(f"the phrases take over {size_text(config.MOST_PHRASE_BYTES)}, the limit; divide the list")
        if needed > memory:
            raise UsageError(
                f"the first {counted(sum(map(len, words)), 'phrase')} would take more than a worker's \0--memory\0 of "
                f"{size_text(memory)}; raise it, or divide the list"
            )
    if not any(map(len, words)):
        raise UsageError(f"\0--phrases\0 {listed} has no phrase in it" if listed else "the list of phrases is empty")
    if wordless:
        notes.append(f"found nothing for {counted(len(wordless), 'phrase')} with no word, such as {wordless[0]}")
    if shown := changed[: report.MOST_LISTED]:
        more = " and others" if len(changed) > len(shown) else ""
        notes.append(f"the rule drops characters, so it looked for {', '.join(shown)}{more}; to keep them, {_KEEP_ALL}")
    data, ends = arrow.buffers_from(names)
    offsets.append(packed.tell() + ends[1:])
    packed.write(data.data)
    packed.writelines([bytes(-packed.tell() % 8), *(numbers.data for numbers in (*offsets, *words))])
    wildcards = tuple((number, b"".join(w.encode() + b"\xff" for w in each)) for number, each in starred.items())
    size = sum(map(len, words))
    return PhraseList(Attachment(packed.getvalue()), size, rule, window, bool(reading.by), wildcards), notes


def batches_of(offsets: np.ndarray) -> Iterator[np.ndarray]:
    """Divides texts' offsets into runs of about a megabyte, since --pattern copies all that it is given at once."""
    firsts = np.unique(np.searchsorted(offsets, np.arange(0, offsets[-1], config.MIB), "right") - 1)
    return (offsets[first : last + 1] for first, last in pairwise([*firsts.tolist(), len(offsets) - 1]))


def _queries(words: np.ndarray, window: int) -> np.ndarray:
    return np.clip(words - (window - 1), words > 0, None) if window else np.minimum(words, 1)


def _spellings(texts: pa.Array, rule: Rule) -> pa.Array:
    import pyarrow.compute as pc  # slow to import

    return pc.binary_join(list_tokens(*arrow.trimmed_buffers_of(texts), rule), arrow.from_list([b" "])[0])


def _with_dropped_characters(texts: pa.Array, words: pa.Array) -> list[str]:
    """Shows the first texts of which the rule keeps some `words`, but drops more than white space."""
    import pyarrow.compute as pc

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


def _batches(given: Sequence[str], file: str | Sequence[str], reading: Reading, notes: list[str]) -> Iterator[_Phrases]:
    try:
        for strings in filter(None, [given, () if isinstance(file, str) else file]):
            yield _Phrases.of(arrow.from_list([phrase.encode() for phrase in strings]))
    except UnicodeEncodeError as error:
        raise UsageError(f"the phrase {error.object[:60]!r} is not valid UTF-8") from None
    if not isinstance(file, str):
        return
    with Spool() as spool:
        found = Search([file]).run(spool, reading)
        for name, reason in found.refusals:
            advice = "" if os.path.exists(file) else "; to give a phrase itself, use \0--phrase\0"
            raise UsageError(f"\0--phrases\0 {name}: {marked(reason)}{advice}")
        for source in found.sources:
            try:
                yield from _in_file(source, reading, notes)
            except BinaryFile:
                raise UsageError(f"\0--phrases\0 {source.name} is not text; save it as UTF-8") from None
            except Unreadable as error:
                why = marked(error).replace("\0--field\0", "\0--phrases-field\0")
                why = why.replace("\0--by\0", "\0--phrases-id\0")
                raise UsageError(f"\0--phrases\0 {source.name}: {why}") from None


def _in_file(source: Source, reading: Reading, notes: list[str]) -> Iterator[_Phrases]:
    from cluster.inputs.readers import text

    with peek(Piece(source, 0, source.size), reading) as opened:
        if opened.format.has_fields:
            for batch in texts_in_fields(opened):
                yield _Phrases(without_holes(batch.texts), batch.groups, batch.rows, batch.records)
        else:
            for lines in text.lines_of(opened):
                yield _Phrases.of(take(lines[0], np.flatnonzero(np.diff(arrow.offsets_of(tidy(lines[0]))))))
        if reading.by and opened.tallies[report.NO_GROUP] and not opened.tallies[report.OWN_GROUPS + reading.by[0]]:
            raise Unreadable(f"it has no field {reading.by[0]!r}; name another with \0--phrases-id\0")
        del opened.tallies[report.NO_GROUP]
        notes += [f"\0--phrases\0 {source.name}: {marked(note)}" for note in report.summarize([], [], +opened.tallies)]


def without_holes(texts: pa.Array) -> pa.Array:
    """Puts U+FFFD for each byte that --lenient has skipped."""
    if k.HOLE not in arrow.trimmed_buffers_of(texts)[0]:
        return texts
    return arrow.from_list([text.decode(errors="replace").encode() for text in arrow.to_list(texts)])
