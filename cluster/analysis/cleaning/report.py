"""Turns a finished job's removals into the report, a map task at a time."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterator
from contextlib import suppress
from typing import TYPE_CHECKING, Any

import numpy as np
import pyarrow as pa

from cluster import arrow
from cluster.analysis.cleaning import exchange as x
from cluster.analysis.cleaning.exchange import Topic, ids_in, removed_by, unpickled
from cluster.analysis.cleaning.steps import REASONS
from cluster.errors import ClusterError
from cluster.inputs.formats import is_from_python
from cluster.inputs.records.arrays import repeated, take
from cluster.model import Job, Piece
from cluster.ranking.adding import Adder
from cluster.ranking.row_filter import RowFilter
from cluster.ranking.shuffle import unpack

if TYPE_CHECKING:
    from cluster.output.parts import Draft

_OVERLAP, _MALFORMED = REASONS.index("overlap"), REASONS.index("malformed")
_ROWS_AT_ONCE, _SHOWN_BYTES = 1 << 16, 1000


class RemovalReport:
    """The report's batches, which can be read any number of times while the job lasts."""

    def __init__(self, job: Job, cleaning: Any) -> None:  # a `Cleaning`, whose module imports this one
        self._job, self._cleaning, self._tasks = job, cleaning, range(len(job.plan.stages[0].tasks))
        self._pieces: list[Piece] = []  # those that have a record
        starts, origins, names, records = [], [], list[bytes](), Counter[bytes]()
        for number, task in enumerate(job.plan.stages[0].tasks):
            spans = ids_in(job, number)
            for piece in (piece for piece in task.pieces if spans.get(piece.source.path)):
                ids, source = spans[piece.source.path], piece.source
                # Data in Python has a source for each schema, and its rows are numbered through them all.
                name = names[0] if names and is_from_python(source) else source.name.encode()
                self._pieces.append(piece)
                starts.append(ids.start)
                origins.append(ids.start - records[name] - 1)
                names.append(name)
                records[name] += len(ids)
        # For each piece: its first id, what an id exceeds its document's number by, and its file's name.
        self._starts, self._origins, self._files = np.array(starts), np.array(origins), arrow.from_list(names)

    def __iter__(self) -> Iterator[pa.RecordBatch]:
        return (self._batch(rows, names) for rows, names in self._removals())

    def drafts(self) -> dict[str, Draft]:
        return {name: draft for some in unpickled(self._job, "copy", Topic.DRAFTS, 0) for name, draft in some.items()}

    def commonest_lines(self, top: int) -> list[dict[str, Any]]:
        """Returns the repeated lines that the most documents hold, each as a `key` and that `count`."""
        lines = map(unpack, self._job.read("repeated", Topic.LINES.of(0)))
        ranked = Adder(self._cleaning.sizing.memory).ranking(lines, RowFilter(top))
        return [row for chunk in ranked for row in chunk.to_arrow().to_pylist()]

    def examples(self, wanted: Counter[str]) -> list[tuple[dict[str, Any], str, str]]:
        """Returns the first rows for each reason, as many as are wanted, with the two texts that they are about."""
        found: list[tuple[list[int], dict[str, Any]]] = []
        for rows, names in self._removals():
            for reason in list(wanted := +wanted):
                some = rows[rows[:, x.REASON] == REASONS.index(reason)][: wanted[reason]]
                wanted[reason] -= len(some)
                found += zip(some.tolist(), self._batch(some, names).to_pylist(), strict=True)
            if not wanted.total():
                break
        found.sort(key=lambda each: each[0][x.REASON])
        return [(row, self._text(removal[x.DOCUMENT]), self._source_text(removal)) for removal, row in found]

    def _removals(self) -> Iterator[tuple[np.ndarray, dict[int, bytes] | None]]:
        """Yields the removals in input order. With --id, they come with the names of their documents and sources."""
        job, stages, names, sources = self._job, self._cleaning.removing, None, np.arange(0)
        if self._cleaning.reading.by:
            names, each = dict[int, bytes](), (removed_by(job, stages, task)[:, x.SOURCE] for task in self._tasks)
            sources = np.unique(np.concatenate([sources, *map(np.unique, each)]))
        for task in self._tasks:
            rows = removed_by(job, stages, task)
            if names is not None:
                wanted = np.union1d(rows[:, x.DOCUMENT], sources[sources >> x.TASK_SHIFT == task])
                for ids, values in unpickled(job, "survey", Topic.NAMES, task):
                    places = np.flatnonzero(wanted.searchsorted(ids, "right") > wanted.searchsorted(ids))
                    names.update(zip(ids[places].tolist(), arrow.to_list(take(values, places)), strict=True))
            rows = rows[rows[:, x.REASON] != _MALFORMED]
            yield from ((rows[start : start + _ROWS_AT_ONCE], names) for start in range(0, len(rows), _ROWS_AT_ONCE))

    def _batch(self, rows: np.ndarray, names: dict[int, bytes] | None) -> pa.RecordBatch:
        import pyarrow.compute as pc  # slow to import

        schema, phrases = self._cleaning.schema(), self._cleaning.phrases
        documents, reasons, _, sources, similarity = rows.T.copy()
        is_copy = ~np.isnan(similarity := similarity.view(float))
        kept = _only(is_copy, *self._located(np.choose(is_copy, [documents, sources]), names))
        kept[1] = kept[1].cast(schema.field("source_document").type)
        if phrases:
            lists, is_item = repeated(self._cleaning.list_name, len(rows)), reasons == _OVERLAP
            items = lists, take(phrases.items, sources * is_item).cast(kept[1].type)
            kept = list(map(pc.coalesce, kept, _only(is_item, *items)))
        columns = [*self._located(documents, names), take(arrow.from_list([*map(str.encode, REASONS)]), reasons), *kept]
        return pa.RecordBatch.from_arrays([*columns, *_only(is_copy, arrow.from_numbers(similarity))], schema=schema)

    def _located(self, ids: np.ndarray, names: dict[int, bytes] | None) -> tuple[pa.Array, pa.Array]:
        """Returns the file of each document, and its number there or else its name."""
        pieces = self._starts.searchsorted(ids, "right") - 1
        files = take(self._files, pieces)
        if names is None:
            return files, arrow.from_integers(ids - self._origins[pieces])
        return files, arrow.from_list([names[each] for each in ids.tolist()])

    def _source_text(self, removal: list[int]) -> str:
        if removal[x.REASON] == _OVERLAP:
            return self._cleaning.phrases.texts[removal[x.SOURCE]].as_py()
        return self._text(removal[x.SOURCE]) if removal[x.SOURCE] >= 0 else ""

    def _text(self, document: int) -> str:
        """Reads the start of a document's text again. It is empty if the file is out of reach by now."""
        from cluster.analysis.cleaning.documents import batches_in
        from cluster.inputs.pieces import peek

        piece = int(self._starts.searchsorted(document, "right")) - 1
        row = document - self._starts[piece]
        with suppress(ClusterError), peek(self._pieces[piece], self._cleaning.reading) as opened:
            for batch in batches_in(opened, self._cleaning.sizing.memory):
                if row < batch.records:
                    texts = arrow.to_list(take(batch.texts, np.flatnonzero(batch.rows == row)))
                    return b" ".join(texts)[:_SHOWN_BYTES].decode(errors="replace")
                row -= batch.records
        return ""


def _only(marks: np.ndarray, *columns: pa.Array) -> list[pa.Array]:
    """Puts nulls in the rows that are not marked."""
    validity = arrow.bitmap(marks)
    return [pa.Array.from_buffers(each.type, len(each), [validity, *each.buffers()[1:]]) for each in columns]
