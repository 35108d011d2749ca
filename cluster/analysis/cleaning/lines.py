"""The tasks of --repeated-lines: count the kept documents that hold each line, and find those left empty."""

from __future__ import annotations

from collections.abc import Callable

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from cluster import arrow, native
from cluster.analysis.cleaning import kernels as c
from cluster.analysis.cleaning.documents import DocumentBatch, read_again
from cluster.analysis.cleaning.exchange import DOCUMENT, TASK_SHIFT, Outbox, Topic, ids_in, removals, removed_by
from cluster.analysis.cleaning.steps import DELETED_LINES, LINE_BYTES
from cluster.analysis.cleaning.words import WordHasher
from cluster.errors import ClusterError
from cluster.hashtable.names import Names
from cluster.inputs import strings
from cluster.inputs.records.arrays import lengths_of, take
from cluster.model import TaskContext
from cluster.output.figures import size_text
from cluster.ranking.adding import Adder, Combiner
from cluster.ranking.counts import Counts, Strings
from cluster.ranking.shuffle import pack, partitioned, unpack

_LF, _CR = b"\n\r"


class TextLines:
    """The lines of some texts. `keys` has each without the space around it, and text i's begin at `firsts[i]`."""

    def __init__(self, texts: pa.Array) -> None:
        self._data, self._offsets = data, offsets = arrow.trimmed_buffers_of(texts)
        is_end = data == _LF
        is_end[:-1] |= (data[:-1] == _CR) & ~is_end[1:]
        is_end[offsets[offsets > 0] - 1] = True
        self._edges = np.append(0, np.flatnonzero(is_end) + 1)
        self.firsts = self._edges.searchsorted(offsets)
        self.keys = pc.utf8_trim_whitespace(strings.mended(arrow.from_buffers(data, self._edges)))

    def without(self, repeated: Names) -> tuple[pa.Array, int]:
        """Returns the texts without the repeated lines and their ends, and how many lines those were."""
        is_repeated, sizes = np.empty(len(self.keys), bool), np.diff(self._edges)
        native.load(c.__name__).mark_held(repeated.state, *arrow.buffers_of(self.keys), len(self.keys), is_repeated)
        offsets = self._offsets - np.append(0, (sizes * is_repeated).cumsum())[self.firsts]
        return arrow.from_buffers(self._data[np.repeat(~is_repeated, sizes)], offsets), int(is_repeated.sum())


def lines_task(context: TaskContext) -> None:
    def send(sums: Counts) -> None:
        for reducer, blob in partitioned(sums, context.argument):
            context.emit(Topic.LINES.of(reducer), blob)

    def count(documents: DocumentBatch) -> None:
        lines = TextLines(documents.texts)
        owners = documents.owners.repeat(np.diff(lines.firsts))
        once = np.unique(owners << 32 | Names().number(*arrow.trimmed_buffers_of(lines.keys)), return_index=True)[1]
        keys = take(lines.keys, once[lengths_of(lines.keys)[once] > 0])
        sums.add(Counts(None, Strings.from_arrow(keys), np.ones(len(keys), np.int64)))

    sums = Combiner(context.settings.sizing.memory // 2, send)
    _read_kept(context, count)
    sums.flush()


def repeated_task(context: TaskContext) -> None:
    adder = Adder(context.settings.sizing.memory, lambda: context.progress(0))
    for sums in adder.sums(map(unpack, context.read("lines", Topic.LINES.of(context.index)))):
        for common in sums.where(sums.counts >= context.settings.steps.repeated_lines):
            context.emit(Topic.LINES.of(0), pack(common))


def empty_task(context: TaskContext) -> None:
    def check(documents: DocumentBatch) -> None:
        texts, deleted = TextLines(documents.texts).without(repeated)
        rest = documents._replace(texts=texts)
        is_empty = hasher.runs(rest)[0] == 0
        context.tally(DELETED_LINES, deleted)
        context.tally(LINE_BYTES, (documents.sizes - rest.sizes) @ ~is_empty)
        outbox.remove(removals("empty", documents.ids, documents.sizes)[is_empty])

    repeated, hasher, outbox = repeated_lines(context), WordHasher(context), Outbox(context)
    _read_kept(context, check)
    outbox.flush()


def repeated_lines(context: TaskContext) -> Names:
    """Returns all the lines to delete. Raises ClusterError if they outgrow --memory."""
    lines, memory = Names(), context.settings.sizing.memory
    for common in map(unpack, context.read("repeated", Topic.LINES.of(0))):
        lines.number(common.keys.text, common.keys.offsets)
        if lines.size > memory // 2:
            raise ClusterError(
                f"the first {len(lines):,} repeated lines take over half of a worker's \0--memory\0 of "
                f"{size_text(memory)}; raise that, or \0--repeated-lines\0"
            )
    return lines


def _read_kept(context: TaskContext, visit: Callable[[DocumentBatch], None]) -> None:
    removed = removed_by(context, set(context.settings.removing) - {"empty"}, context.index)
    ids = (context.index << TASK_SHIFT) + np.arange(sum(map(len, ids_in(context, context.index).values())))
    read_again(context, ids[~np.isin(ids, removed[:, DOCUMENT])], visit)
