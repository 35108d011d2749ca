"""Buckets of windows. Their sums are upper bounds on counts, and far cheaper to make than the counts."""

from __future__ import annotations

from collections.abc import Callable, Collection
from typing import NamedTuple

import numpy as np

from cluster import native
from cluster.hashtable.kernels import ENTRY_WORDS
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
    match: str | None = None  # and so does one that plainly can't match this


class BucketFilter:
    """Lets a counter see only the windows whose buckets are all set in a bitmap.

    With `pruned_groups`, every window of any other group is seen too.
    """

    def __init__(self, hashing: Hashing, buckets: np.ndarray, pruned_groups: Collection[str] | None = None) -> None:
        self._kernels, self.buckets = native.load(k.__name__), buckets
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
        if hashing.match and hashing.rule.count != "chars":
            from cluster.text.dfa.matching import dfa_for, state_of  # `regex` is slow to import

            self._required = dfa_for(hashing.match, only_required=True)
            if self._required:
                self._set(k.REQUIRED_PART, state_of(self._required))
        self._set(k.REMEMBERED, np.zeros(ENTRY_WORDS << k.REMEMBERED_BITS, np.int64))
        for field in k.HASHES, k.LISTED, k.PREFIXES, k.SEED:
            self._set(field, np.zeros(k.BATCH + window, np.int64))

    @property
    def windows(self) -> int:
        """How many windows have been hashed, those that fall into no bucket included."""
        return int(self.state[k.WINDOWS])

    def prepare(self, longest: int, groups: int) -> None:
        """Comes before each call of the kernel, with the bytes that a token may have and the groups met so far."""
        if longest > self._longest:
            self._longest = longest
            self._set(k.WORD, np.empty(k.GROWTH * longest + k.PADDING, np.uint8))
            self._set(k.WORD_SCRATCH, scratch_for(longest))

    def name_groups(self, names: np.ndarray, offsets: np.ndarray) -> None:
        """Sets the group of each text in the next scan."""
        self.report_windows()
        seeds = np.zeros((len(offsets), 2), np.int64)
        pruned = 0 if self._pruned_groups is None else self._pruned_groups.state
        self._kernels.seed_groups(pruned, padded(names), offsets, len(offsets) - 1, seeds)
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

    def _set(self, field: int, buffer: np.ndarray) -> None:
        self._buffers[field], self.state[field] = buffer, address(buffer)


class BucketSums(BucketFilter):
    """Counts the windows in each bucket, in one of every `stride` chunks of text. It lets a counter see none."""

    def __init__(self, hashing: Hashing, stride: int = 1) -> None:
        super().__init__(hashing, np.zeros(1 << hashing.bits, np.uint16))
        self.state[[k.FILLING, k.LEAST, k.SKIPPED]] = 1, k.FULL_BUCKET + 1, stride - 1

    def follow(self, buckets: np.ndarray) -> None:
        """Lets the counter see every window of these buckets, by taking them for full."""
        self.buckets[buckets] = self.state[k.LEAST] = k.FULL_BUCKET


class FollowingSums(BucketSums):
    """Lets a counter see the windows of the buckets that are fullest so far: so many `per_group`, and some more."""

    def __init__(self, hashing: Hashing, per_group: int) -> None:
        super().__init__(hashing)
        self._per_group, self._next_review, self.followed = per_group, 0, 0
        self.state[k.LEAST] = 2  # at first every bucket is among the fullest

    def prepare(self, longest: int, groups: int) -> None:
        super().prepare(longest, groups)
        if self.windows >= self._next_review:
            self._next_review, least = self.windows * 9 // 8, int(self.state[k.LEAST])
            self.followed = max(self.followed, min(self._per_group * groups + 256, 1 + len(self.buckets) // 32))
            while least < k.FULL_BUCKET and np.count_nonzero(self.buckets >= least) > self.followed:
                least = min(least + 1 + least // 8, k.FULL_BUCKET)
            self.state[k.LEAST] = least
