"""Makes each document count once for a key, though several partial counts may have seen it there.

A map can't tell whether an *open* document, one that is cut among tasks or across a flush, has the key elsewhere too.
So its row has the document's id, which is negative, in place of a number of documents.
"""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator

import numpy as np
import pyarrow as pa

from cluster.blobs.spill import SpillBuffer
from cluster.ranking.adding import Adder
from cluster.ranking.counts import Counts, Strings
from cluster.ranking.shuffle import pack, unpack

_ID_BYTES = 8


def closed(
    batches: Iterable[pa.RecordBatch], grouped: bool, memory: int, pulse: Callable[[], None]
) -> Iterator[pa.RecordBatch]:
    """Yields the same counts, in rows whose documents can be added up."""
    waiting = SpillBuffer("the counts that outgrew \0--memory\0", unpack, memory // 4)
    for chunk in map(Counts.from_arrow, batches):
        is_open = chunk.columns[1] < 0
        for rows in chunk.where(is_open):
            waiting.add(rows, rows.to_arrow().get_total_buffer_size(), pack)
        if not is_open.all():
            yield chunk.with_columns(*(column * ~is_open for column in chunk.columns)).to_arrow()
    for chunk in Adder(memory * 3 // 4, pulse).sums(map(_by_document, waiting.drain())):
        assert chunk.groups
        groups = _without_ids(chunk.groups) if grouped else None
        yield Counts(groups, chunk.keys, chunk.counts, np.ones(len(chunk), np.int64)).to_arrow()


def _by_document(rows: Counts) -> Counts:
    """Puts each row's document in front of its group."""
    offsets, text = Strings.of_numbers(rows.columns[1])
    if rows.groups:
        starts = rows.groups.offsets - rows.groups.offsets[0]
        offsets, text = offsets + starts, np.insert(rows.groups.used, starts[:-1].repeat(_ID_BYTES), text)
    return Counts(Strings(offsets, text), rows.keys, rows.counts)


def _without_ids(groups: Strings) -> Strings:
    ids = groups.offsets[:-1, None] + np.arange(_ID_BYTES)
    return Strings(groups.offsets - _ID_BYTES * np.arange(len(groups.offsets)), np.delete(groups.text, ids.ravel()))
