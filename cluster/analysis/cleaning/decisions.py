"""Decides which documents are copies, which are compared, and which are removed. Nothing here reads or sends."""

from __future__ import annotations

from array import array
from bisect import bisect_left
from collections.abc import Iterable, Iterator

import numpy as np

from cluster.analysis.cleaning.exchange import DOCUMENT, SOURCE, TASK_SHIFT, removals, table
from cluster.analysis.cleaning.kernels import TAG_BITS
from cluster.analysis.cleaning.steps import MOST_HEADS


def exact_copies(digests: np.ndarray) -> np.ndarray:
    """Takes rows of DIGESTS in input order, and returns a removal for each but the first that has its digest."""
    digests = _shared(digests, digests[:, 0])
    high, low, documents, sizes = digests[np.lexsort(digests.T[1::-1])].T
    firsts = _firsts(_changes(high) | _changes(low))
    return removals("exact", documents, sizes, documents[firsts], 1)[firsts < np.arange(len(firsts))]


def candidates(bands: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Takes rows of BANDS in input order, and returns those of MEMBERS, and those of HEADS, each with its task.

    A *bucket* has the documents that agree in one band. Each is to be compared with the first MOST_HEADS of each of its
    buckets. A member with more before it is *crowded*.
    """
    bands = _shared(bands, bands[:, 0] >> TAG_BITS)
    # An exact copy has the same whole keys as its original, and so takes no part.
    keys, documents = bands[np.sort(np.unique(bands[:, 0], return_index=True)[1])].T
    order = np.argsort(keys >> TAG_BITS, kind="stable")
    buckets, documents = keys[order] >> TAG_BITS, documents[order]
    firsts = _firsts(_changes(buckets))
    ranks = np.arange(len(firsts)) - firsts
    members = table(documents, 2 * buckets + (ranks > MOST_HEADS))[ranks > 0]
    # A task needs the heads that come before its last member of the bucket.
    tasks = documents >> TASK_SHIFT
    lasts = np.flatnonzero(np.roll(_changes(buckets) | _changes(tasks), -1))
    counts = np.minimum(ranks[lasts], MOST_HEADS)
    heads = np.arange(counts.sum()) + np.repeat(firsts[lasts] - counts.cumsum() + counts, counts)
    return members, table(buckets[heads], documents[heads], tasks[lasts].repeat(counts))


def settled(pairs: Iterable[np.ndarray]) -> Iterator[np.ndarray]:
    """Takes batches of removals by document and then by source, and yields each document's first whose source is kept.

    So a document is never removed through a chain of others. A row whose source is its own document removes nothing,
    and is yielded if the document is kept.
    """
    removed = array("q", [-1])  # in rising order
    for batch in pairs:
        chosen = []
        for row, (document, source) in enumerate(batch[:, [DOCUMENT, SOURCE]].tolist()):
            if removed[-1] != document and removed[bisect_left(removed, source, hi=len(removed) - 1)] != source:
                chosen.append(row)
                if source != document:
                    removed.append(document)
        yield batch[chosen]


def _shared(rows: np.ndarray, hashes: np.ndarray) -> np.ndarray:
    """Leaves out most of the rows whose hash no other has. Sorting bare numbers is far quicker than sorting rows."""
    ordered = np.sort(hashes)
    repeated = ordered[~_changes(ordered)]
    marks = np.zeros(1 << (min(len(repeated).bit_length() + 5, 26)), bool)
    marks[repeated >> 16 & len(marks) - 1] = True  # the bits below have chosen the reducer
    return rows[marks[hashes >> 16 & len(marks) - 1]]


def _changes(values: np.ndarray) -> np.ndarray:
    """Says for each value whether it differs from the one before."""
    return np.append(True, values[1:] != values[:-1])[: len(values)]


def _firsts(changes: np.ndarray) -> np.ndarray:
    """Returns for each row the place of the latest change."""
    return np.flatnonzero(changes)[changes.cumsum() - 1]
