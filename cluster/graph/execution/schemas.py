"""Tracks the columns that each step has given, and those that later steps have asked of it.

A record that lacks a column holds None there, so a column is missing only if no record has it. One task can't know
that: tasks hand their schemas on, and whoever has them all checks them.
"""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field

import pyarrow as pa

from cluster.errors import JobFailed
from cluster.graph.columnar.batches import NO_COLUMNS, Batch, conform, widen
from cluster.graph.columnar.values import StepError
from cluster.inputs.records.fields import listing


@dataclass
class StepSchema:
    label: str
    schema: pa.Schema = field(default_factory=lambda: NO_COLUMNS)
    rows: int = 0
    asked: dict[str, str] = field(default_factory=dict)  # each column, with the label of the first step to ask for it

    def observe(self, batch: Batch) -> Batch:
        """Notes a batch, and gives it every column so far."""
        self.rows += len(batch)
        if batch.schema.equals(self.schema):
            return batch
        with naming_step(self.label):
            self.schema = widen(self.schema, batch.schema)
            return conform(batch, self.schema)

    def ask(self, label: str, *columns: str) -> None:
        for column in columns:
            self.asked.setdefault(column, label)

    def missing_column(self) -> str | None:
        names = self.schema.names
        for column, label in self.asked.items():
            if self.rows and column not in names:
                return f"{label}: no record has a column {column!r}; the columns are {listing(names) or 'none'}"
        return None

    def check(self) -> None:
        if missing_column := self.missing_column():
            raise JobFailed(missing_column)


Schemas = dict[int, StepSchema]  # by step


@contextmanager
def naming_step(label: str) -> Iterator[None]:
    """Turns a StepError into a JobFailed that begins with the step's label."""
    try:
        yield
    except StepError as error:
        raise JobFailed(f"{label}: {error}") from error.__cause__
