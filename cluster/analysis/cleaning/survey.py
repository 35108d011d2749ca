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
    steps, hasher, outbox = job.steps, WordHasher(context), Outbox(context)

    def scatter(topic: Topic, rows: np.ndarray) -> None:
        """Sends rows to reducers by their first number, which is a hash."""
        outbox.scatter(topic, (rows[:, 0] >> c.TAG_BITS & 0xFFFF) * context.argument >> 16, rows)

    def survey(batch: TextBatch, first_id: int) -> None:
        documents = DocumentBatch.of(batch, first_id)
        ids, sizes, is_kept = documents.ids, documents.sizes, np.ones(len(documents.ids), bool)

        def remove(reason: str, marks: np.ndarray, sources: np.ndarray | int = -1) -> None:
            outbox.remove(removals(reason, ids, sizes, sources)[marks & is_kept])
            is_kept[marks] = False

        context.tally(DOCUMENTS, len(ids))
        context.tally(TEXT_BYTES, sizes.sum())
        outbox.remove(removals("malformed", first_id + np.delete(np.arange(batch.records), batch.rows), 0))
        if batch.groups is not None:
            context.emit(Topic.NAMES.of(context.index), pickle.dumps((ids, take(batch.groups, documents.edges[:-1]))))
        remove("where", batch.unwanted[ids - first_id])
        if steps.min_words or steps.is_near:
            words, runs, edges = hasher.runs(documents)
            remove("short", words < (steps.min_words or 0))
        if contamination:
            phrases = contamination.first_phrases(documents)
            remove("overlap", phrases != _NO_PHRASE, phrases)
        if steps.duplicates:
            digests, kept = documents.digests(), np.flatnonzero(is_kept)
            scatter(Topic.DIGESTS, table(*digests.T, ids, sizes)[kept])
        if steps.is_near:
            keys = band_keys(runs, edges, digests[:, 0], steps.similarity)
            # Reducers drop the bands of exact copies too, but a text that comes a million times should not reach them.
            kept = np.sort(kept[np.unique(digests[kept, 0], return_index=True)[1]])
            kept = kept[words[kept] > 0]
            scatter(Topic.BANDS, table(keys[kept].ravel(), ids[kept].repeat(keys.shape[1])))

    with shared_index(context) if job.phrases else nullcontext() as index:
        contamination = _Contamination(context, index) if index else None
        read_first(context, survey)
    outbox.flush()


class _Contamination(PhraseSink):
    """Finds the first phrase of which each document holds a window."""

    def __init__(self, context: TaskContext, index: QueryIndex) -> None:
        super().__init__(context, index)
        phrases = self.job.phrases
        numbers = np.where(phrases.words < phrases.window, _NO_PHRASE, np.arange(phrases.size))
        self._phrase_of_query = np.repeat(numbers, phrases.queries)

    def first_phrases(self, documents: DocumentBatch) -> np.ndarray:
        self._owners, self._found = documents.owners, np.full(len(documents.ids), _NO_PHRASE)
        self.add_texts(*arrow.buffers_of(documents.texts))
        return self._found

    def take(self, hits: np.ndarray) -> None:
        np.minimum.at(self._found, self._owners[hits["text"]], self._phrase_of_query[hits["query"]])
