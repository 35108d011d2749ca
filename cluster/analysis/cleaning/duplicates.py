"""The tasks that find duplicates, from the survey's digests and bands.

group    finds the exact copies, and the buckets of documents that agree in a band
sets     reads those documents again, and sends their sets of runs to the tasks that need them
compare  compares each map task's documents with their earlier candidates
decide   goes through the confirmed pairs in input order
"""

from __future__ import annotations

import tempfile
from collections.abc import Iterator
from fractions import Fraction
from itertools import pairwise

import numpy as np

from cluster import native
from cluster.analysis.cleaning import decisions
from cluster.analysis.cleaning import kernels as c
from cluster.analysis.cleaning.documents import DocumentBatch, read_again
from cluster.analysis.cleaning.exchange import (
    DOCUMENT,
    SOURCE,
    TASK_SHIFT,
    Outbox,
    Topic,
    received,
    removals,
    rows_in,
    table,
)
from cluster.analysis.cleaning.steps import MOST_HEADS, UNCOMPARED
from cluster.analysis.cleaning.words import WordHasher
from cluster.blobs.spill import SpillBuffer
from cluster.model import Blob, TaskContext
from cluster.output.target import write_errors

_COPIES_IN_SORTING = 8  # times the rows' own bytes, if nearly all share their key
_MEMBERS_AT_ONCE = 1 << 12


def group_task(context: TaskContext) -> None:
    outbox = Outbox(context)
    for digests in _in_shares(context, Topic.DIGESTS, 4):
        outbox.remove(decisions.exact_copies(digests))
    for members, heads in map(decisions.candidates, _in_shares(context, Topic.BANDS, 2)):
        outbox.scatter(Topic.MEMBERS, members[:, 0] >> TASK_SHIFT, members)
        outbox.scatter(Topic.HEADS, heads[:, 2], heads[:, :2])
        outbox.scatter(Topic.ORDERS, heads[:, 1] >> TASK_SHIFT, heads[:, 1:])
    outbox.flush()


def _in_shares(context: TaskContext, topic: Topic, width: int) -> Iterator[np.ndarray]:
    """Yields a reducer's rows, divided by their hashes into as many shares as it takes to fit --memory."""
    most, size = context.settings.sizing.memory // _COPIES_IN_SORTING, 0
    blobs = SpillBuffer[Blob]("the sketches that outgrew \0--memory\0", bytes, most)
    for blob in context.read("survey", topic.of(context.index)):
        blobs.add(blob, len(blob), memoryview)
        size += len(blob)
    for share in range(shares := -(-size // most)):
        context.progress(0)
        batches = (rows_in(blob, width) for blob in blobs)
        yield np.concatenate([rows[(rows[:, 0] >> 48) % shares == share] if shares > 1 else rows for rows in batches])


def sets_task(context: TaskContext) -> None:
    members = received(context, "group", Topic.MEMBERS, context.index, 2)[:, 0]
    heads, tasks = received(context, "group", Topic.ORDERS, context.index, 2).T
    # Each order is one number, with the document's place in this task above the task that needs it.
    first, hasher, outbox = context.index << TASK_SHIFT, WordHasher(context), Outbox(context)
    own = _distinct(members - first << 20 | context.index)
    orders = _distinct(np.append(own, heads - first << 20 | tasks))
    ordered, tasks = first + (orders >> 20), orders & (1 << 20) - 1
    is_kept = ~np.isin(orders >> 20, own >> 20)

    def send(documents: DocumentBatch) -> None:
        _, runs, edges = hasher.runs(documents)
        starts, stops = (ordered.searchsorted(documents.ids, side) for side in ("left", "right"))
        rows = zip(documents.ids, documents.sizes, starts, stops, pairwise(edges), strict=True)
        for document, size, start, stop, (first_run, end) in rows:
            distinct = _distinct(runs[first_run:end])
            for task in tasks[start:stop].tolist():
                outbox.send(Topic.SETS, task, np.array([[document, size, is_kept[start], len(distinct)]]))
                outbox.send(Topic.RUNS, task, distinct)

    read_again(context, ordered, send)
    outbox.flush()


def _distinct(values: np.ndarray) -> np.ndarray:
    """Sorts numbers and drops the repeats, in place: the runs of one document may take most of the memory."""
    values.sort()
    return values[: native.load(c.__name__).drop_repeats(values, len(values))] if len(values) else values


def compare_task(context: TaskContext) -> None:
    documents, buckets = received(context, "group", Topic.MEMBERS, context.index, 2).T
    if not len(documents):
        return
    ids, text_sizes, is_kept, sizes = received(context, "sets", Topic.SETS, context.index, 4).T.copy()
    heads = received(context, "group", Topic.HEADS, context.index, 2)
    head_buckets, head_ids = heads[heads[:, 0].argsort(kind="stable")].T.copy()
    head_sets, order = ids.searchsorted(head_ids), documents.argsort()
    crowded = _distinct(documents[buckets & 1 == 1])
    runs, numbers = _mapped_runs(context), np.arange(len(ids))
    sets = table(sizes.cumsum() - sizes, sizes, is_kept, numbers, numbers)  # each a RunSet
    limit, confirm = Fraction(context.settings.steps.similarity).limit_denominator(), native.load(c.__name__).confirm
    found, pairs = [removals("near", crowded, 0, crowded)], np.empty((_MEMBERS_AT_ONCE * MOST_HEADS, 3), np.int64)
    for start in range(0, len(order), _MEMBERS_AT_ONCE):
        context.progress(0)
        some = order[start : start + _MEMBERS_AT_ONCE]
        spans = (head_buckets.searchsorted(buckets[some] >> 1, side) for side in ("left", "right"))
        members = table(ids.searchsorted(documents[some]), *spans)
        count = confirm(runs, sets, members, len(some), head_sets, *limit.as_integer_ratio(), pairs)
        later, earlier, shared = pairs[:count].T
        similarity = shared / (sizes[later] + sizes[earlier] - shared)
        found.append(removals("near", ids[later], text_sizes[later], ids[earlier], similarity))
    rows, outbox = np.concatenate(found), Outbox(context)
    outbox.send(Topic.PAIRS, 0, rows[np.lexsort((rows[:, SOURCE], rows[:, DOCUMENT]))])
    outbox.flush()


def _mapped_runs(context: TaskContext) -> np.ndarray:
    """Returns the runs of all the sets that a task needs. They lie in a file, as they may outgrow --memory."""
    with write_errors(f"a temporary file in {tempfile.gettempdir()}"), tempfile.TemporaryFile() as file:
        file.writelines(context.read("sets", Topic.RUNS.of(context.index)))
        file.flush()
        return np.memmap(file, np.int64, "r")


def decide_task(context: TaskContext) -> None:
    outbox = Outbox(context)
    for rows in decisions.settled(rows_in(blob) for blob in context.read("compare", Topic.PAIRS.of(0))):
        is_crowded = rows[:, SOURCE] == rows[:, DOCUMENT]
        context.tally(UNCOMPARED, is_crowded.sum())
        outbox.remove(rows[~is_crowded])
    outbox.flush()
