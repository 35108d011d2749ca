"""The first read: removes what can be judged by itself, and sends the digests and sketches of the rest."""

from __future__ import annotations

import pickle
from contextlib import nullcontext

import numpy as np

from cluster import arrow
from cluster.analysis.cleaning import kernels as c
from cluster.analysis.cleaning.documents import DocumentBatch, read_first
from cluster.analysis.cleaning.exchange import Outbox, Topic, removals, table
from cluster.analysis.cleaning.job import Cleaning
from cluster.analysis.cleaning.steps import DOCUMENTS, TEXT_BYTES
from cluster.analysis.cleaning.words import WordHasher, band_keys
from cluster.analysis.finding.kernels import HIT_TEXT, QUERY
from cluster.analysis.finding.matching import PhraseSink, QueryIndex, shared_index
from cluster.errors import ClusterError
from cluster.inputs.records.arrays import take
from cluster.inputs.records.selector import TextBatch
from cluster.model import TaskContext

_NO_PHRASE = 1 << 62


def survey_task(context: TaskContext) -> None:
    job: Cleaning = context.settings
    if job.copy and not job.copy.is_open():
        raise ClusterError(f"a worker can't reach {job.copy.name!r}; give \0--to\0 a folder that all see, or a bucket")
    with shared_index(context) if job.phrases else nullcontext() as index, Outbox(context) as outbox:
        read_first(context, _Survey(context, outbox, _Contamination(context, index) if index else None).add)


class _Contamination(PhraseSink):
    """Finds the first phrase of which each document holds a window."""

    def __init__(self, context: TaskContext, index: QueryIndex) -> None:
        super().__init__(context, index)
        phrases = context.settings.phrases
        numbers = np.where(phrases.words < phrases.window, _NO_PHRASE, np.arange(phrases.size))
        self._phrase_of_query = np.repeat(numbers, phrases.queries)

    def first_phrases(self, documents: DocumentBatch) -> np.ndarray:
        self._owners, self._found = documents.owners, np.full(len(documents.ids), _NO_PHRASE)
        self.add_texts(*arrow.buffers_of(documents.texts))
        return self._found

    def take(self, hits: np.ndarray) -> None:
        np.minimum.at(self._found, self._owners[hits[:, HIT_TEXT]], self._phrase_of_query[hits[:, QUERY]])


class _Survey:
    def __init__(self, context: TaskContext, outbox: Outbox, contamination: _Contamination | None) -> None:
        self._context, self._outbox, self._contamination = context, outbox, contamination
        self._steps, self._hasher = context.settings.steps, WordHasher(context)

    def add(self, batch: TextBatch, first_id: int) -> None:
        context, steps, documents = self._context, self._steps, DocumentBatch.of(batch, first_id)
        ids, sizes, is_kept = documents.ids, documents.sizes, np.ones(len(documents.ids), bool)

        def remove(reason: str, marks: np.ndarray, sources: np.ndarray | int = -1) -> None:
            if (marks := marks & is_kept).any():
                self._outbox.remove(removals(reason, ids, sizes, sources)[marks])
                is_kept[marks] = False

        context.tally(DOCUMENTS, len(ids))
        context.tally(TEXT_BYTES, sizes.sum())
        if len(ids) < batch.records:
            self._outbox.remove(removals("malformed", np.setdiff1d(first_id + np.arange(batch.records), ids), 0))
        if batch.groups is not None:
            names = take(batch.groups, documents.edges[:-1])
            context.emit(Topic.NAMES.of(context.index), pickle.dumps((ids, names)))
        remove("where", batch.unwanted[ids - first_id])
        if steps.min_words or steps.is_near:
            words, runs, edges = self._hasher.runs(documents)
            remove("short", words < (steps.min_words or 0))
        if self._contamination:
            phrases = self._contamination.first_phrases(documents)
            remove("overlap", phrases != _NO_PHRASE, phrases)
        if steps.duplicates:
            digests, kept = documents.digests(), np.flatnonzero(is_kept)
            self._scatter(Topic.DIGESTS, table(*digests.T, ids, sizes)[kept])
        if steps.is_near:
            keys = band_keys(runs, edges, digests[:, 0], steps.similarity)
            # Reducers drop the bands of exact copies too, but a text that comes a million times should not reach them.
            kept = np.sort(kept[np.unique(digests[kept, 0], return_index=True)[1]])
            kept = kept[words[kept] > 0]
            self._scatter(Topic.BANDS, table(keys[kept].ravel(), ids[kept].repeat(keys.shape[1])))

    def _scatter(self, topic: Topic, rows: np.ndarray) -> None:
        """Sends rows to reducers by their first number, which is a hash."""
        self._outbox.scatter(topic, (rows[:, 0] >> c.TAG_BITS & 0xFFFF) * self._context.argument >> 16, rows)
