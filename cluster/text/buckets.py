"""Buckets of windows. Their sums are upper bounds on counts, and far cheaper to make than the counts."""

from __future__ import annotations

from collections.abc import Callable, Collection
from typing import NamedTuple

import numpy as np

from cluster import native
from cluster.hashtable.kernels import ENTRY_WORDS
from cluster.hashtable.names import Names
from cluster.options import Rule
from cluster.text import kernels as k
from cluster.text.builder import padded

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
        self._pruned_groups = None if pruned_groups is None else Names.of(pruned_groups).state
        self.on_windows: Callable[[np.ndarray, np.ndarray, np.ndarray], None] | None = None  # see `report_windows`
        self._groups: tuple[np.ndarray, np.ndarray] | None = None
        prefixes, hashes, listed, seed = np.zeros((4, k.BATCH + window), np.int64)
        self.state = k.BucketState(
            table=buckets,
            shift=64 - hashing.bits,
            probes=hashing.probes,
            base=base,
            power=-(base**window) % 2**64,
            prefixes=prefixes,
            hashes=hashes,
            listed=listed,
            seed=seed,
            stop_words=Names.of(hashing.stopwords).state if hashing.stopwords else None,
            remembered=np.zeros(ENTRY_WORDS << k.REMEMBERED_BITS, np.int64),
        )
        if hashing.match and hashing.rule.count != "chars":
            from cluster.text.dfa.matching import dfa_for, state_of  # `regex` is slow to import

            if required := dfa_for(hashing.match, only_required=True):
                self.state.required_part = state_of(required)

    @property
    def windows(self) -> int:
        """How many windows have been hashed, those that fall into no bucket included."""
        return self.state.windows

    def prepare(self, groups: int) -> None:
        """Comes before each call of the kernel, with the number of groups met so far."""

    def name_groups(self, names: np.ndarray, offsets: np.ndarray) -> None:
        """Sets the group of each text in the next scan."""
        self.report_windows()
        self.keep_text_ends(len(offsets) - 1)
        self._kernels.seed_groups(self._pruned_groups, padded(names), offsets, len(offsets) - 1, self._seeds)
        self._groups = offsets, names

    def report_windows(self) -> None:
        """Tells `on_windows` the groups of the last scan's texts, as offsets and names, and each text's windows."""
        if self.on_windows and self._groups:
            self.on_windows(*self._groups, self._seeds[:-1, 1].copy())

    def keep_text_ends(self, texts: int) -> None:
        """Lets the counter see where each text of the next scan ends, as it does if they have groups."""
        self._seeds = np.zeros((texts + 1, 2), np.int64)
        self.state.set(seed=self._seeds, grouped=True)


class BucketSums(BucketFilter):
    """Counts the windows in each bucket, in one of every `stride` chunks of text. It lets a counter see none."""

    def __init__(self, hashing: Hashing, stride: int = 1) -> None:
        super().__init__(hashing, np.zeros(1 << hashing.bits, np.uint16))
        self.state.set(filling=True, least=k.FULL_BUCKET + 1, skipped=stride - 1)

    def follow(self, buckets: np.ndarray) -> None:
        """Lets the counter see every window of these buckets, by taking them for full."""
        self.buckets[buckets] = self.state.least = k.FULL_BUCKET


class FollowingSums(BucketSums):
    """Lets a counter see the windows of the buckets that are fullest so far: so many `per_group`, and some more."""

    def __init__(self, hashing: Hashing, per_group: int) -> None:
        super().__init__(hashing)
        self._per_group, self._next_review, self.followed = per_group, 0, 0
        self.state.least = 2  # at first every bucket is among the fullest

    def prepare(self, groups: int) -> None:
        if self.windows >= self._next_review:
            self._next_review, least = self.windows * 9 // 8, self.state.least
            self.followed = max(self.followed, min(self._per_group * groups + 256, 1 + len(self.buckets) // 32))
            while least < k.FULL_BUCKET and np.count_nonzero(self.buckets >= least) > self.followed:
                least = min(least + 1 + least // 8, k.FULL_BUCKET)
            self.state.least = least
