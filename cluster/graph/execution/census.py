"""Which columns each step has given, and which others have asked of it.

A record that lacks a column holds None there, so a column is missing only if no record has it. One task can't know
that: tasks hand their census on, and whoever has them all checks it.
"""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field

import pyarrow as pa

from cluster.errors import JobFailed
from cluster.graph.columnar.batches import NO_COLUMNS, Batch, conform, widen
from cluster.graph.columnar.values import Mistake

COLUMNS_SHOWN = 40


@dataclass
class Seen:
    label: str
    schema: pa.Schema = field(default_factory=lambda: NO_COLUMNS)
    rows: int = 0
    asked: dict[str, str] = field(default_factory=dict)  # each column, with the label of the first step to ask for it

    def admit(self, batch: Batch) -> Batch:
        """Notes a batch, and gives it every column so far."""
        self.rows += len(batch)
        if batch.schema.equals(self.schema):
            return batch
        with blamed(self.label):
            self.schema = widen(self.schema, batch.schema)
            return conform(batch, self.schema)

    def ask(self, label: str, columns: Iterable[str]) -> None:
        for column in columns:
            self.asked.setdefault(column, label)

    def complaint(self) -> str | None:
        names = self.schema.names
        for column, label in self.asked.items():
            if self.rows and column not in names:
                listed = ", ".join(map(repr, names[:COLUMNS_SHOWN])) + ", ..." * (len(names) > COLUMNS_SHOWN)
                return f"{label}: no record has a column {column!r}; the columns are {listed or 'none'}"
        return None

    def check(self) -> None:
        if complaint := self.complaint():
            raise JobFailed(complaint)


Census = dict[int, Seen]  # by step


def merged(censuses: Iterable[Census]) -> Census:
    """The census of steps whose tasks are all done. Raises JobFailed if a column is missing, or its types disagree."""
    whole: Census = {}
    for census in censuses:
        for step, part in census.items():
            seen = whole.setdefault(step, Seen(part.label))
            seen.rows += part.rows
            seen.asked = part.asked | seen.asked
            with blamed(seen.label):
                seen.schema = widen(seen.schema, part.schema)
    for step in sorted(whole):
        whole[step].check()
    return whole


@contextmanager
def blamed(label: str) -> Iterator[None]:
    try:
        yield
    except Mistake as mistake:
        raise JobFailed(f"{label}: {mistake}") from mistake.__cause__
