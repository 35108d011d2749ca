"""Decides whether a count with --top or --min-count is pruned, and with how many buckets.

Pruning reads the input more than once, to spare the keys that can't be printed. Nothing here changes a row.
"""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import replace

from cluster.config import GIB, MIB
from cluster.inputs.filesystems.urls import is_url
from cluster.inputs.formats import LINES, type_of
from cluster.model import Source
from cluster.options import Reading, Rows, Rule, Sizing
from cluster.tasks.settings import Pruning

LEAST_SIZE = 24 * MIB  # of text; below it, more stages cost more than they save
FETCHING = 3  # a guess at the cost of a second download, in reads of plain text

BYTES_PER_TOKEN = {"words": 7, "chars": 1, "lines": 40}
CACHED_BITS = 20  # this many 16-bit sums fit a core's cache
MOST_TOP_BITS = 24
BUCKETS_PER_ROW = 256
FIELD_GROUPS = 1000  # a guess, for --by FIELD

# A sample ranks keys only roughly, so it chooses more than are wanted; and far more if the commonest may be dropped.
CANDIDATES_PER_ROW, SPARE_CANDIDATES = 4, 1024
SPARE_IF_FILTERED, BITS_IF_FILTERED = 16384, 22
# A smaller sample often misses a phrase that only one short stretch of the text repeats.
SAMPLE_SIZE, LEAST_STRIDE, MOST_STRIDE = 48 * MIB, 8, 32

# The windows that share a bucket with a frequent one are counted too. Each further probe leaves out nearly all of them.
SIZES_FOR_A_PROBE = (4 * GIB, 1024 * GIB)

# Every task sends all its sums, so there are few tasks; but few enough windows in each that a 16-bit sum seldom fills.
TASKS_PER_WORKER, LEAST_TASKS, MOST_SPLIT = 4, 16, 16 * GIB


def pruning_for(
    sources: Sequence[Source], size: int, rule: Rule, reading: Reading, rows: Rows, sizing: Sizing
) -> Pruning | None:
    """Returns how to prune a count of `size` bytes of text, or None where counting every key is expected to win."""
    rows = replace(rows, min_count=max(rows.min_count, rows.min_documents))  # no key has more documents than its count
    if not (rows.top or rows.min_count > 1) or rows.totals or rows.classes or size < LEAST_SIZE:
        return None
    # About how many words a key is worth. Single words repeat so much that counting them is as quick as bounding them.
    width = {"words": rule.window, "chars": rule.window // 4, "lines": 3}[rule.count]
    if width < 2 or _read_cost(sources, reading) >= 2 * width or _may_hold_blanks(rule):
        return None
    probes = 1 + sum(size > limit for limit in SIZES_FOR_A_PROBE)
    groups = {(): 1, ("file",): len(sources)}.get(reading.by, FIELD_GROUPS)
    # For --min-count, an ordinary bucket must stay well below it.
    for_least = _bits(4 * probes * size / BYTES_PER_TOKEN[rule.count] / max(1, rows.min_count))
    is_filtered = rows.match is not None or rows.min_documents > 1
    least_buckets = 1 << (BITS_IF_FILTERED if is_filtered else CACHED_BITS)
    for_top = _bits(probes * max(BUCKETS_PER_ROW * rows.top * groups, least_buckets)) if rows.top else for_least
    top, bits = (rows.top, for_top) if for_top < for_least else (None, for_least)
    tasks = sizing.maps or size // (sizing.split_size or size)
    if (top and bits > MOST_TOP_BITS + 1) or (bits > MOST_TOP_BITS and width < 4) or not (top or rows.min_count > 1):
        return None
    if 4 << bits > sizing.memory or tasks << bits > 4 * size:
        return None
    # Some group nearly always needs a second read, and a sample would only add to that.
    spare = SPARE_IF_FILTERED if is_filtered else SPARE_CANDIDATES
    candidates = probes * (CANDIDATES_PER_ROW * top + spare) if top and not reading.by else 0
    stride = min(max(size // SAMPLE_SIZE, LEAST_STRIDE), MOST_STRIDE)
    return Pruning(replace(rows, top=top), bits, probes, candidates, stride)


def most_tasks(size: int, workers: int) -> int:
    """The number of tasks that a pruned count cuts its input into, at most, unless the user says."""
    return max(LEAST_TASKS, TASKS_PER_WORKER * workers, -(-size // MOST_SPLIT))


def _may_hold_blanks(rule: Rule) -> bool:
    """Whether a token may hold one. Different tokens could then make the same key, and fall in different buckets."""
    if rule.pattern is None:
        return rule.tokenizer is not None or rule.is_pieces
    from cluster.text.dfa.matching import dfa_for

    return not (dfa := dfa_for(rule.pattern)) or bool(dfa.within[ord(" ")])


def _bits(buckets: float) -> int:
    return max(CACHED_BITS, round(math.log2(max(1, buckets))))


def _read_cost(sources: Sequence[Source], reading: Reading) -> float:
    """About how many times longer reading the files takes than reading as much plain text."""
    total = cost = 0.0
    for source in sources[:: 1 + len(sources) // 1000]:
        format, compression, *_ = type_of(source, reading)
        unpacking = {None: 0, "gzip": 1.5, "zstd": 1, "bzip2": 5}.get(compression, 20) + FETCHING * is_url(source.path)
        total, cost = (
            total + source.size,
            cost + source.size * (format.cost + 1.5 * (format.has_fields and format is not LINES) + unpacking),
        )
    return cost / max(1, total)
