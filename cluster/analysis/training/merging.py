"""Learns the merges of byte-level BPE from a ranking of pieces, as `BpeTrainer` in `tokenizers` 0.23 does."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from itertools import chain, islice

import numpy as np
import pyarrow as pa

from cluster import native
from cluster.analysis.training import kernels as k
from cluster.analysis.training.recipe import Recipe
from cluster.errors import NoResult
from cluster.model import JobKind, JobState, JobStatus, Observer, StageStatus
from cluster.options import Rows
from cluster.ranking.counts import Counts
from cluster.ranking.summing import rank
from cluster.text.pieces import BYTE_CHARS

MEMORY_PER_CELL = 12  # bytes: 4 for the cell, 4 for the place of its first pair, and about 4 for all else
_LEAST_PER_CELL, _PER_PAIR = 9, 56  # bytes without the kept pairs, and for each of those
SPARE_PAIRS = 1 << 20  # these count among the buffers beside the budget
_REPORT_EVERY = 64  # tokens

Placed = list[tuple[Counts, np.ndarray]]  # chunks of pieces, each with the cell at which every piece starts


def train(ranking: Iterable[pa.RecordBatch], recipe: Recipe, observer: Observer) -> str:
    """Returns the tokenizer.json for a ranking of pieces, which has groups if there are weights."""
    ranking, size = _weighted(ranking, recipe), recipe.size
    if recipe.by:
        rows = Rows(min_count=recipe.min_count * recipe.scale)
        ranking = rank(ranking, rows, rule=recipe.rule, grouped=False, memory=recipe.memory // 2).chunks
    tokens, merges = [*recipe.special, *sorted(BYTE_CHARS)], []
    ids = {token: id for id, token in enumerate(tokens)}

    def report(state: JobState) -> None:
        observer.update(JobStatus("", state, "", JobKind.TRAINING, [StageStatus("merge", size, len(ids))], 0, 0))

    state, most = _laid_out(*_placed(ranking, recipe), recipe, np.array([ids[char] for char in BYTE_CHARS], np.uint32))
    kernels = native.load(k.__name__)
    while len(ids) < size and (pair := kernels.commonest_pair(state)) != k.NO_PAIR:
        if state.kept > most:  # as in random text, where nearly all pairs differ
            raise _too_many(recipe, state.floor)
        left, right = divmod(pair, 1 << 32)
        merges.append((tokens[left], tokens[right]))
        if (token := "".join(merges[-1])) not in ids:  # else it is a special token
            ids[token] = len(ids)
            tokens.append(token)
        kernels.merge(state, left, right, ids[token])
        if len(ids) % _REPORT_EVERY == 0:
            report(JobState.RUNNING)
    report(JobState.DONE)
    if len(ids) < size:
        observer.note(f"no pair is left to merge, so there are {len(ids):,} tokens, not {size:,}")
    return recipe.as_json(ids, merges)


def _weighted(ranking: Iterable[pa.RecordBatch], recipe: Recipe) -> Iterator[pa.RecordBatch]:
    """Yields the counts without their groups, each times its group's factor."""
    groups, total = set(), 0
    for part in (part for batch in ranking for part in Counts.from_arrow(batch).by_group()):
        groups.add(group := part.first_group())
        total += recipe.factor(group) * int(part.counts.astype(float) @ np.diff(part.keys.offsets))
        if total >= 2**62:
            raise NoResult("the weighted text is too long for 64-bit counts; give smaller or rounder weights")
        yield Counts(None, part.keys, part.counts * recipe.factor(group)).to_arrow()
    recipe.check_groups(groups)


def _placed(ranking: Iterable[pa.RecordBatch], recipe: Recipe) -> tuple[Placed, int]:
    """Gives each piece its cells, and returns how many there are in all. Raises NoResult if they don't fit."""
    placed, cells, most = [], 1, min(recipe.memory // MEMORY_PER_CELL, k.GAP)
    for chunk in map(Counts.from_arrow, ranking):
        lengths = np.diff(chunk.keys.offsets) + 1
        ends = cells + np.cumsum(lengths + ((np.diff(chunk.counts, prepend=0) != 0) << k.BLOCK_SHIFT))
        if (cells := int(ends[-1])) > most:
            raise _too_many(recipe, chunk.counts[np.argmax(ends > most)])
        placed.append((chunk, ends - lengths))
    return placed, cells


def _too_many(recipe: Recipe, too_rare: int) -> NoResult:
    return NoResult(
        f"the distinct pieces don't fit in {recipe.memory >> 20:,} MiB; drop the rarest with "
        f"\0--min-count {too_rare // recipe.scale + 1}\0, or give more \0--memory\0, up to 48G"
    )


def _laid_out(placed: Placed, cells: int, recipe: Recipe, byte_ids: np.ndarray) -> tuple[k.MergeState, int]:
    """Returns the pieces as tokens, and the most pairs that may be kept. An array takes memory only where written."""
    size, kernels = recipe.size, native.load(k.__name__)
    most = min((recipe.memory - _LEAST_PER_CELL * cells) // _PER_PAIR + SPARE_PAIRS, 2 * cells)
    # A merge makes one token of one piece at most, so one of the `size` commonest always has a pair left.
    floor = next(islice(chain.from_iterable(chunk.counts for chunk, _ in placed), size, None), 1)
    slots, buckets = max(2 * size, k.BYTE_PAIRS), 8 * size + cells // 8 // floor
    state = k.MergeState(
        cells=np.full(cells, k.GAP, np.uint32),
        weights=np.empty((cells >> k.BLOCK_SHIFT) + 1, np.int64),
        lengths=np.ones(size, np.uint32),
        places=np.empty(3 * cells, np.uint32),  # each merged occurrence makes two pairs at most
        slots=np.zeros(slots, k.TokenPair),
        taken=np.arange(slots + 1, dtype=np.uint32),
        found=np.empty(cells, np.int64),
        floor=floor,
        pairs=np.zeros(most + slots + 1, k.TokenPair),
        buckets=np.zeros(buckets, np.uint32),
        bucket_count=buckets,
        heap=np.zeros(most + slots + 1, k.HeapEntry),
    )
    while placed:
        chunk, starts = placed.pop()
        kernels.lay_out(state, byte_ids, *chunk.keys, chunk.counts, starts, len(chunk))
    kernels.list_first_pairs(state, cells)
    return state, most
