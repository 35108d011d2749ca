"""Indexes a list of phrases, and finds them in the texts that a task reads."""

from __future__ import annotations

import ctypes
import re
import threading
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from functools import cached_property
from itertools import count
from typing import Any, ClassVar
from weakref import WeakValueDictionary

import numpy as np
import pyarrow as pa

from cluster import arrow, native
from cluster.analysis.finding import kernels as f
from cluster.analysis.finding.phrases import PhraseList
from cluster.config import MIB
from cluster.errors import ClusterError, Unreadable
from cluster.inputs.records.arrays import spans_of, take
from cluster.inputs.texts import read_documents
from cluster.jobs.kind import Kind
from cluster.jobs.run import Run
from cluster.model import JobKind, Stage, Task, TaskContext
from cluster.native.library import address
from cluster.output.figures import counted, share_text
from cluster.text import kernels as k
from cluster.text.builder import scratch_for
from cluster.text.scanner import Scanner
from cluster.text.sink import Documents
from cluster.text.tokenizers import Data

BASE = 0x2D35FF8DCC6C78A5  # of the rolling hash; any odd number
_FILTER_BITS, _SAMPLE_BITS = 12, 4  # at least, for each phrase or ending, and for each sample
_SPARE_SLOTS, _NO_END = 1 << 17, 1 << 62
_HITS_AT_ONCE, _COPIES_AT_ONCE = 1 << 15, 1 << 16

_KEPT_SECONDS = 5.0  # for an index after its last task, since the job's next one will want it
_indexes = WeakValueDictionary[tuple[object, ...], "QueryIndex"]()
_timers: list[threading.Timer] = []
_indexing = threading.Lock()


class WordBuffer:
    """Owns a scanner and the buffers in which the kernels keep its latest words."""

    def __init__(self, scanner: Scanner, kept: int, room: int = 0) -> None:
        self.scanner, self._capacity = scanner, 0
        self.state = f.WordState(base=BASE, kept=kept, held=kept, searched=kept, dropped=-kept, room=room)
        self.state.set(allowance=f.FIRST_ALLOWANCE, own_stop=_NO_END)
        # Until there are enough words, each stand-in is a text's end.
        self._buffers = {
            "joined": np.full(2, k.TEXT_END, np.uint8),
            "starts": np.append(np.zeros(kept, np.int64), 2),
            "prefixes": np.zeros(kept + 1, np.int64),
        }

    @property
    def scanned(self) -> int:
        """The number of words scanned so far. Each text's end counts as one."""
        return self.state.dropped + self.state.held

    def run(self, data: Data, offsets: np.ndarray, ending: int, kernel: Callable[[], int]) -> None:
        """Calls a kernel until the texts are scanned, and makes any room that it wants."""

        def step() -> int:
            if self._capacity < self.scanner.capacity:
                self._fit(self.state.room)
            if (status := kernel()) == k.WANTS_ROOM:
                self._fit(2 * self.state.room)
            elif status == f.TOO_REPETITIVE:
                raise ClusterError(
                    "matches of thousands of words overlap at too many places to confirm them all; shorten any phrase "
                    "that repeats itself\0, or use an --overlap of 1000 or less\0"
                )
            return status

        self.state.text = 0
        self.scanner.run(data, offsets, ending, step)

    def _fit(self, room: int) -> None:
        self._capacity = capacity = self.scanner.capacity
        room, words = max(room, 8 * capacity), 2 * self.state.kept + capacity + 1
        for field, size in {"joined": room, "starts": words, "prefixes": words}.items():
            if len(old := self._buffers[field]) < size:
                self._buffers[field] = np.zeros(size, old.dtype)
                self._buffers[field][: len(old)] = old
        self.state.set(room=room, scratch=scratch_for(capacity), codes=np.empty(capacity, np.int64), **self._buffers)


class QueryIndex:
    """The queries of a list of phrases, numbered in its order but with the wildcards last. Threads may share it."""

    def __init__(self, phrases: PhraseList) -> None:
        starred = np.array(list(phrases.wildcards), np.int64)
        plain = np.setdiff1d(np.flatnonzero(phrases.words), starred, assume_unique=True)
        self.phrases = np.append(plain, starred)  # those that have a word, and so a query
        words, window = phrases.words[plain], phrases.window
        whole = words[words < window] if window else words
        lengths = np.flatnonzero(np.bincount(whole))
        window *= len(whole) < len(words)
        self.size, self.longest = int(phrases.queries.sum()), window or int(phrases.words.max(initial=1))
        self.searches = len(lengths) + 1 + len(starred)  # each finds at most one match that ends at a word
        self.originals = np.arange(self.size, dtype=np.uint32)
        self._patterns = phrases.wildcards.values()  # the kernel has only their addresses
        marks = len(whole) + int(np.searchsorted(lengths, whole).sum())
        samples = int(words.sum()) if window else 0
        bits = max(14, ((marks * _FILTER_BITS + samples * _SAMPLE_BITS) // 64).bit_length())
        slots, sample = 2 * self.size + _SPARE_SLOTS, window - window // 3
        self.state = state = f.IndexState(
            lengths=np.array([(length, _power(length)) for length in lengths.tolist()] or [(0, 0)]),
            length_count=len(lengths),
            window=window,
            window_power=_power(window),
            sample=sample,
            sample_power=_power(sample),
            filter=np.zeros(1 << bits, np.int64),
            filter_shift=64 - bits,
            slots=np.zeros(slots, np.uint32),
            slot_count=slots,
            number_mask=(1 << self.size.bit_length()) - 1,
            spans=np.zeros(self.size, np.int64),
            originals=self.originals,
            wildcards=np.array([*map(_wildcard, count(len(plain)), self._patterns)], f.Wildcard),
            wildcard_count=len(starred),
        )
        data, offsets = arrow.buffers_of(phrases.texts if len(words) == phrases.size else take(phrases.texts, plain))
        scanner, add = Scanner(phrases.own_rule or phrases.rule, k.TEXT_BREAKS), native.load(f.__name__).add_phrases
        room = (k.GROWTH + 1) * (len(data) + scanner.capacity) + 3 * len(words)  # untouched pages cost nothing
        self._words = joined = WordBuffer(scanner, self.longest + 1, room)
        for first, stop in spans_of(np.diff(offsets), MIB):  # since --pattern copies all that it is given at once
            joined.run(data, offsets[first : stop + 1], k.TEXT_END, lambda: add(scanner.state, joined.state, state))

    def with_copies(self, queries: np.ndarray) -> Iterator[tuple[np.ndarray, np.ndarray]]:
        """Yields, in batches, all the phrases that have these queries' words: places in `queries`, and numbers."""
        copies, firsts = self._copies
        stops = firsts[queries + 1]
        ends = (stops - firsts[queries]).cumsum()
        for start in range(0, ends.max(initial=0), _COPIES_AT_ONCE):
            rows = np.arange(start, min(start + _COPIES_AT_ONCE, ends[-1]))
            places = np.searchsorted(ends, rows, "right")
            yield places, self.phrases[copies[stops[places] - ends[places] + rows]]

    @cached_property
    def _copies(self) -> tuple[np.ndarray, np.ndarray]:
        sizes = np.bincount(self.originals, minlength=self.size)
        return np.argsort(self.originals, kind="stable"), np.append(0, sizes.cumsum())


@contextmanager
def shared_index(context: TaskContext) -> Iterator[QueryIndex]:
    """Gives a task the index of its job's phrases. A process builds it once for all its tasks."""
    phrases: PhraseList = context.settings.phrases
    if phrases.rule.pattern is not None:
        context.uses("pattern")
    key = phrases.packed.digest, phrases.rule, phrases.own_rule, phrases.window, *phrases.wildcards
    with _indexing:
        index = _indexes.get(key)
        _release_kept()
        _indexes[key] = index = index or QueryIndex(phrases)
    yield index
    with _indexing:
        _release_kept()
        kept = [index]
        _timers.append(timer := threading.Timer(_KEPT_SECONDS, kept.clear))
        timer.daemon = True
        timer.start()


def _release_kept() -> None:
    while _timers:
        _timers[-1].cancel()
        _timers.pop().function()


def _wildcard(query: int, pattern: bytes) -> tuple[int, ...]:
    """Returns the fields of a Wildcard. Its anchor is its longest stretch of plain bytes, up to 16."""
    start, end = max(re.finditer(rb"[^*\xff]{1,16}", pattern), key=lambda match: len(match[0])).span()
    later = pattern.count(f.SEPARATOR, end) - 1
    return query, address(pattern), pattern.count(f.SEPARATOR), address(pattern) + start, end - start - 1, later


def _power(length: int) -> int:
    """Returns minus BASE to a power, as a signed number of 64 bits."""
    return ctypes.c_int64(-pow(BASE, length, 1 << 64)).value


class PhraseSink:
    """The base of the DocumentSinks that find phrases. It passes the matches to `take`, some thousands at a time.

    A match is wanted with `span` words on each side, and a reader can look ahead of its piece but not behind it. So a
    piece of a long text leaves its first `margin` words to the piece before.
    """

    def __init__(self, context: TaskContext, index: QueryIndex, span: int = 0) -> None:
        self.context, self.job, self.index, rule = context, context.settings, index, context.settings.phrases.rule
        breaks = k.LINE_BREAKS if rule.within_lines or rule.within_sentences else k.TEXT_BREAKS
        self.words, self.margin = WordBuffer(Scanner(rule, breaks), index.longest + 2 * span), index.longest - 1 + span
        self._hits = np.empty(_HITS_AT_ONCE + k.BATCH * index.searches, f.Hit)
        self.words.state.set(hits=self._hits)
        self.is_open = False  # a long text has begun and not ended

    @classmethod
    def run_task(cls, context: TaskContext) -> None:
        with shared_index(context) as index:
            sink = cls(context, index)
            read_documents(context, sink.job.reading, sink, until=sink.has_enough)
            sink.finish()

    def take(self, hits: np.ndarray) -> None:
        """Receives the next of the task's own matches."""

    def finish(self) -> None:
        """Emits what is left, once the task has read its pieces."""

    def has_enough(self) -> bool:
        return False

    def name_documents(self, documents: Documents) -> None:
        self.documents = documents

    def next_cut(self, data: bytes | memoryview, start: int, stop: int) -> int | None:
        return self.words.scanner.tokenizer.next_cut(data, start, stop)

    def add_texts(self, data: bytes | memoryview, offsets: np.ndarray, groups: pa.Array | None = None) -> None:
        self._search(data, offsets, k.TEXT_END)

    def add_part(self, data: bytes | memoryview, group: str | None = None) -> None:
        if not self.is_open and self.documents.pieces[0].start:
            self.words.state.own_first = self.words.scanned + self.margin
        self.is_open = True
        self._search(data, np.array([0, len(data)]), k.FILLER)

    def look_ahead(self, data: bytes | memoryview) -> bool:
        stop = self.words.state.own_stop = min(self.words.state.own_stop, self.words.scanned + self.margin)
        if len(data):
            self.add_part(data)
        return self.words.scanned >= stop + self.margin

    def end_text(self) -> None:
        self._search(b"\0", np.zeros(2, np.int64), k.TEXT_END)
        self.words.state.set(own_first=0, own_stop=_NO_END)
        self.is_open = False

    def step(self) -> int:
        """Runs the kernel on the scanner's texts, and returns its status."""
        states = self.words.scanner.state, self.words.state, self.index.state
        status = native.load(f.__name__).find_queries(*states, _HITS_AT_ONCE)
        if found := self.words.state.found:
            self.take(self._hits[:found])
            self.context.progress(0)
        return status

    def _search(self, data: bytes | memoryview, offsets: np.ndarray, ending: int) -> None:
        try:
            self.words.run(data, offsets, ending, self.step)
        except Unreadable:
            PhraseSink.end_text(self)  # so that no match runs on from this text into the next
            raise


@dataclass(frozen=True)
class Lookup(Kind):
    """The base of the forms of `find`. The module of each has its `task`."""

    name = JobKind.FIND
    verb: ClassVar[str] = "found"
    phrases: PhraseList

    def stages(self, maps: Sequence[Task]) -> Sequence[Stage]:
        return [Stage("find", f"{self.__module__}:task", maps, self, keep=True)]

    def rows(self, run: Run) -> Any:
        for batch in run.value:
            run.tallies["found"] += int(np.count_nonzero(arrow.numbers_of(batch.columns[-1])))
            yield batch

    def figures(self, run: Run) -> list[str]:
        phrases = counted(self.phrases.size, "phrase")
        if self.reading.by:  # a terminal leaves most of these rows unmade
            return [phrases]
        for _ in run.rows:
            pass
        found = run.tallies["found"]
        return [f"{found:,} of {phrases} {self.verb} ({share_text(found, self.phrases.size)})"]
