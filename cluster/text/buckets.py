"""Buckets of windows. Their sums are upper bounds on counts, and far cheaper to make than the counts."""

from __future__ import annotations

from collections.abc import Callable, Collection
from typing import NamedTuple

import numpy as np
import pyarrow as pa

from cluster import arrow, native
from cluster.hashtable.names import Names
from cluster.native.library import address
from cluster.options import Rule
from cluster.text import kernels as k
from cluster.text.builder import padded, scratch_for

_BASE = 0x2D35FF8DCC6C78A5  # of the rolling hash; any odd number


class Hashing(NamedTuple):
    """How the windows of one job fall into buckets. All its tasks must agree on it."""

    rule: Rule
    bits: int  # there are 2**bits buckets
    probes: int  # each window falls into this many
    stopwords: frozenset[str]  # a window that holds one falls into none


class BucketFilter:
    """Lets a counter see only the windows whose buckets are all set in a bitmap.

    With `pruned_groups`, every window of any other group is seen too.
    """

    def __init__(self, hashing: Hashing, buckets: np.ndarray, pruned_groups: Collection[str] | None = None) -> None:
        self._kernels, self._rule, self.buckets = native.load(k.__name__), hashing.rule, buckets
        window, base = hashing.rule.window, 1 if hashing.rule.bag else _BASE
        self._stopwords = Names.of(hashing.stopwords) if hashing.stopwords else None
        self._pruned_groups = None if pruned_groups is None else Names.of(pruned_groups)
        self._buffers: dict[int, np.ndarray] = {}
        self._longest = 0
        self.on_windows: Callable[[np.ndarray, np.ndarray, np.ndarray], None] | None = None  # see `report_windows`
        self._groups: tuple[np.ndarray, np.ndarray] | None = None
        self.state = np.zeros(k.BUCKET_FIELDS, np.int64)
        self.state[[k.BUCKETS, k.BUCKET_SHIFT, k.PROBES]] = address(buckets), 64 - hashing.bits, hashing.probes
        self.state[k.BASE], self.state.view(np.uint64)[k.POWER] = base, -(base**window) % 2**64
        self.state[k.STOP_WORDS] = address(self._stopwords.state) if self._stopwords else 0
        for field in k.HASHES, k.LISTED, k.PREFIXES, k.SEED:
            self._set(field, np.zeros(k.BATCH + window, np.int64))

    @property
    def windows(self) -> int:
        """How many windows have been hashed, those with a stop word included."""
        return int(self.state[k.WINDOWS])

    def fit(self, longest: int) -> None:
        """Makes room to normalise a token of so many bytes."""
        if longest > self._longest:
            self._longest = longest
            self._set(k.WORD, np.empty(k.GROWTH * longest + k.PADDING, np.uint8))
            self._set(k.WORD_SCRATCH, scratch_for(longest))

    def name_groups(self, names: np.ndarray, offsets: np.ndarray) -> None:
        """Sets the group of each text in the next scan."""
        self.report_windows()
        seeds = np.zeros((len(offsets), 2), np.int64)
        seeds[:, 0] = self._seeds(names, offsets)
        self._set(k.SEED, seeds)
        self._groups, self.state[k.GROUPED] = (offsets, names), 1

    def report_windows(self) -> None:
        """Tells `on_windows` the groups of the last scan's texts, as offsets and names, and each text's windows."""
        if self.on_windows and self._groups:
            self.on_windows(*self._groups, self._buffers[k.SEED][:-1, 1].copy())

    def keep_text_ends(self, texts: int) -> None:
        """Lets the counter see where each text of the next scan ends, as it does if they have groups."""
        self._set(k.SEED, np.zeros((texts + 1, 2), np.int64))
        self.state[k.GROUPED] = 1

    def end_text(self) -> None:
        self.state[k.TOKEN_RUN] = 0

    def _seeds(self, names: np.ndarray, offsets: np.ndarray) -> np.ndarray:
        seeds, pruned = np.zeros(len(offsets), np.int64), self._pruned_groups
        self._kernels.seed_groups(0 if pruned is None else pruned.state, padded(names), offsets, len(seeds) - 1, seeds)
        return seeds

    def _set(self, field: int, buffer: np.ndarray) -> None:
        self._buffers[field], self.state[field] = buffer, address(buffer)


class BucketSums(BucketFilter):
    """Counts the windows in each bucket. It lets a counter see none, until `follow_fullest` is called."""

    def __init__(self, hashing: Hashing) -> None:
        super().__init__(hashing, np.zeros(1 << hashing.bits, np.uint16))
        self.state[[k.FILLING, k.LEAST]] = 1, k.FULL_BUCKET + 1
        self._least = 2  # at first every bucket is among the fullest

    def follow_fullest(self, buckets: int) -> None:
        """From now on, lets the counter see the windows of about so many fullest buckets, and any that catch up."""
        while self._least < k.FULL_BUCKET and np.count_nonzero(self.buckets >= self._least) > buckets:
            self._least = min(self._least + 1 + self._least // 8, k.FULL_BUCKET)
        self.state[k.LEAST] = self._least

    def add(self, batch: pa.RecordBatch) -> None:
        """Adds rows of (group,) key and count, as if their windows had been hashed."""
        *groups, keys, counts = batch.columns
        text, offsets = arrow.trimmed_buffers_of(keys)
        seeds = self._seeds(*arrow.trimmed_buffers_of(groups[0])) if groups else 0
        parting = k.WHOLE_KEYS if self._rule.window == 1 else k.AT_BLANKS if self._rule.count == "words" else k.BY_CHARS
        self._kernels.add_keys(self.state, parting, padded(text), offsets, arrow.numbers_of(counts), seeds, len(batch))
