"""Steps that work on each record by itself, and keep the order."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress
from typing import Any

import numpy as np
import pyarrow as pa

from cluster import arrow, text
from cluster.arguments import checked
from cluster.config import LONGEST_WINDOW
from cluster.errors import UsageError
from cluster.graph.columnar import arrays, batches
from cluster.graph.columnar.batches import Batch
from cluster.graph.columnar.records import Record, batched
from cluster.graph.columnar.values import TEXT, Objects, StepError, column_of, converted, exported, kind_of, values_of
from cluster.graph.operators.base import OTHERS, Mapper, Wanted
from cluster.graph.operators.functions import BRIEF, FAILURES, Function, failure, shown
from cluster.options import PRESETS
from cluster.options.tokenizer_file import TokenizerFile
from cluster.options.values import File, require_choice, require_range

WORD_BYTES = 16  # a usual word, with its offset


@checked
class Identity(Mapper):
    """Passes each record on."""

    def __init__(self) -> None:
        self.title = "Identity()"

    def apply(self, batch: Batch) -> Iterator[Batch]:
        yield batch


@checked
class RetainColumns(Mapper):
    """Keeps the given columns, in the given order."""

    def __init__(self, columns: Iterable[str]) -> None:
        self.needs = tuple(dict.fromkeys(columns))
        self.title = f"RetainColumns({', '.join(self.needs)})"

    def reads(self, wanted: Wanted) -> Wanted:
        return frozenset(self.needs)

    def apply(self, batch: Batch) -> Iterator[Batch]:
        yield batch.select(self.needs)


@checked
class LowerCase(Mapper):
    """Applies `str.lower` to a column."""

    def __init__(self, column: str) -> None:
        self.column = column
        self.needs = self.sets = (column,)
        self.title = f"LowerCase({column})"

    def apply(self, batch: Batch) -> Iterator[Batch]:
        yield batches.with_column(batch, self.column, text.lower(_texts_in(batch, self.column)))


@checked
class Tokenizer(Mapper):
    """Gives a record for each word of a column, with its case kept, in place of that column.

    With `tokenizer`, which is a tokenizer.json or a name on the Hugging Face hub, the words are that model's tokens.
    With `ngram`, it gives each run of so many words, with spaces between them.
    """

    def __init__(
        self, column: str, into: str | None = None, tokens: str = "words", tokenizer: File = None, ngram: int = 1
    ) -> None:
        require_choice("Tokenizer's tokens", tokens, tuple(PRESETS))
        if tokenizer is not None and tokens != "words":
            raise UsageError("Tokenizer takes tokens or tokenizer, not both")
        require_range("Tokenizer's ngram", ngram, 1, LONGEST_WINDOW)
        self.column, self.ngram = column, ngram
        self.into = column if into is None else into
        self.tokens, self.tokenizer = tokens, None if tokenizer is None else TokenizerFile.of(tokenizer)
        if self.tokenizer:
            self.tokenizer.read()  # so that its content is pickled with the graph
        self.needs, self.sets = (column,), (column, self.into)
        runs = f", ngram {ngram}" if ngram > 1 else ""
        self.title = f"Tokenizer({column} into {self.into}{runs})"

    def reads(self, wanted: Wanted) -> Wanted:
        return super().reads(wanted - {self.into})

    def apply(self, batch: Batch) -> Iterator[Batch]:
        lists = text.tokenize(_texts_in(batch, self.column), self.tokens, keep_case=True, tokenizer=self.tokenizer)
        words, rows = lists.flatten(), np.repeat(np.arange(len(batch)), np.diff(arrow.offsets_of(lists)))
        if reach := self.ngram - 1:
            starts = np.flatnonzero(rows[reach:] == rows[:-reach])
            rows = rows[starts]
        # Every word gets a copy of its record's other columns, so the output is made a batch at a time.
        others = self._replaced(batch, pa.nulls(len(batch)))
        for span in batches.spans((others, rows), more=WORD_BYTES * self.ngram):
            keys = self._joined(words, starts[span]) if reach else words[span]
            yield batches.with_column(batches.take(others, rows[span]), self.into, keys)

    def _replaced(self, batch: Batch, column: pa.Array) -> Batch:
        return batches.with_column(batches.without(batch, self.needs), self.into, column)

    def _joined(self, words: pa.Array, starts: np.ndarray) -> pa.Array:
        import pyarrow.compute as pc

        parts = [arrays.take(words, starts + place) for place in range(self.ngram)]
        return pc.binary_join_element_wise(*parts, arrow.from_list([b" "])[0])


class TokenCounts(Tokenizer):
    """Stands in for a Tokenizer whose records are only counted: it gives their number, in place of the words."""

    def __init__(self, tokenizer: Tokenizer) -> None:
        vars(self).update(vars(tokenizer))

    def apply(self, batch: Batch) -> Iterator[Batch]:
        counts = text.token_counts(_texts_in(batch, self.column), self.tokens, self.tokenizer) - (self.ngram - 1)
        yield batches.take(self._replaced(batch, arrow.from_numbers(counts)), np.flatnonzero(counts > 0))


class FunctionMapper(Mapper):
    function: Function

    def reads(self, wanted: Wanted) -> Wanted:
        return wanted | OTHERS if self.fixed_schema else OTHERS


@checked
class AddColumn(FunctionMapper):
    """Sets a column to what `function(record)` returns."""

    def __init__(self, column: str, function: Callable[[Record], Any]) -> None:
        self.column = column
        self.function = Function(function)
        self.sets = (column,)
        self.title = f"AddColumn({column})"

    def reads(self, wanted: Wanted) -> Wanted:
        return super().reads(wanted - {self.column})

    def apply(self, batch: Batch) -> Iterator[Batch]:
        yield batches.with_column(batch, self.column, column_of(self.column, self.function.each(batch)))


@checked
class Filter(FunctionMapper):
    """Keeps the records for which `keep(record)` is true."""

    def __init__(self, keep: Callable[[Record], Any]) -> None:
        self.function = Function(keep)
        self.title = f"Filter({self.function.name})"

    def apply(self, batch: Batch) -> Iterator[Batch]:
        try:
            kept = np.fromiter(map(bool, self.function.each(batch)), bool, len(batch))
        except (TypeError, ValueError) as error:
            raise StepError(f"it returned something that is neither true nor false: {error}") from None
        yield batches.take(batch, np.flatnonzero(kept))


class RecordMapper(FunctionMapper):
    """Calls a user's function that turns a record into any number of records."""

    fixed_schema, sets = False, None

    def __init__(self, function: Callable[[Record], Iterable[Record]]) -> None:
        self.function = Function(function)
        self.title = self.function.name

    def apply(self, batch: Batch) -> Iterator[Batch]:
        calls = zip(self.function.records(batch))
        return batched(self.function.flatten(calls, lambda row: f"the record {shown(batch, row)}"))


@checked
class BatchMapper(FunctionMapper):
    """Calls a function that turns an Arrow record batch, never an empty one, into a batch or a table."""

    fixed_schema, sets = False, None

    def __init__(self, function: Callable[[Batch], Batch | pa.Table]) -> None:
        self.function = Function(function)
        self.title = f"BatchMapper({self.function.name})"

    def apply(self, batch: Batch) -> Iterator[Batch]:
        if not len(batch):
            return
        columns = {name: _as_arrow(name, column) for name, column in batches.columns_of(batch).items()}
        try:
            result = self.function.call(batches.build(columns, len(batch)))
        except FAILURES as error:
            raise failure(error, f"a batch of {len(batch):,} records, from {shown(batch, 0)}") from error
        if not isinstance(result, pa.RecordBatch | pa.Table):
            raise StepError(f"it returned {BRIEF.repr(result)}; return a pyarrow.RecordBatch or Table")
        for part in batches.adopt(result):
            if 2 * len(result) < len(batch):  # they may be a slice, which would keep all of the batch in memory
                copies = {name: pa.concat_arrays([column]) for name, column in batches.columns_of(part).items()}
                part = batches.build(copies, len(part))
            yield part


def _texts_in(batch: Batch, name: str) -> pa.Array:
    column = batch[name]
    if column.type not in (TEXT, pa.null()):
        raise StepError(f"column {name!r} holds {kind_of(column.type)}, not text; convert it with AddColumn")
    return converted(name, column, TEXT)


def _as_arrow(name: str, column: pa.Array) -> pa.Array:
    """Converts pickled values to Arrow's own types, unless that would change them."""
    if isinstance(column.type, Objects) and column.type.kind != "int":
        with suppress(StepError):
            if (plain := exported(name, column)).to_pylist() == values_of(column):
                return plain
    return column
