"""Cuts documents into words under the job's rule, and gives their runs and their sketches."""

from __future__ import annotations

import numpy as np

from cluster import arrow, native
from cluster.analysis.cleaning import kernels as c
from cluster.analysis.cleaning.documents import DocumentBatch
from cluster.analysis.cleaning.steps import bands_for
from cluster.model import TaskContext
from cluster.text import kernels as k
from cluster.text.builder import scratch_for
from cluster.text.scanner import Scanner


class WordHasher:
    """Hashes the words of one batch at a time. A document's texts are taken end to end."""

    def __init__(self, context: TaskContext) -> None:
        if context.settings.rule.pattern is not None:
            context.uses("pattern")
        self._scanner, self._hashes = Scanner(context.settings.rule, k.TEXT_BREAKS), np.empty(0, np.int64)

    def runs(self, documents: DocumentBatch) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Returns each document's number of words, the runs of them all, and where each one's runs begin and end.

        The runs last until the next call.
        """
        data, offsets = arrow.buffers_of(documents.texts)
        scanner, ends, kernels = self._scanner, np.zeros(len(offsets), np.int64), native.load(c.__name__)
        if len(self._hashes) <= (size := offsets[-1] - offsets[0]):  # untouched pages cost nothing
            self._hashes = np.empty(size + size // 8 + 1, np.int64)

        def step() -> int:
            spelling = np.empty(k.GROWTH * scanner.capacity + k.PADDING, np.uint8)
            return kernels.hash_words(scanner.state, scratch_for(scanner.capacity), spelling, self._hashes, ends)

        scanner.run(data, offsets, k.TEXT_END, step)
        words = np.diff(edges := ends[documents.edges])
        kernels.join_runs(self._hashes, edges, len(words))
        return words, self._hashes, edges


def band_keys(runs: np.ndarray, edges: np.ndarray, tags: np.ndarray, similarity: float) -> np.ndarray:
    """Returns a row of keys for each document, which is undefined if it has no run. It overwrites the runs."""
    bands, width = bands_for(similarity)
    keys, bins = np.empty((len(tags), bands), np.int64), np.empty(c.MOST_BINS, np.int64)
    native.load(c.__name__).sketch(runs, edges, np.ascontiguousarray(tags), len(tags), bands, width, bins, keys)
    return keys
