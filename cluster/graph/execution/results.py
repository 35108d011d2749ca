"""Hands out the output of a run as records, an Arrow table or a file."""

from __future__ import annotations

import os
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from importlib.util import find_spec
from itertools import count
from typing import TYPE_CHECKING

import pyarrow as pa

from cluster.arguments import checked, in_python
from cluster.errors import ClusterError, InputRefused, JobFailed, UsageError
from cluster.graph.columnar import batches
from cluster.graph.columnar.batches import Batch
from cluster.graph.columnar.records import Record, to_records
from cluster.graph.columnar.store import BatchStore
from cluster.graph.columnar.values import Objects, exported, not_for_arrow
from cluster.graph.execution.schemas import naming_step
from cluster.graph.sources.data import records_tally
from cluster.graph.sources.files import InputSummary
from cluster.jobs.destination import Destination, write_output
from cluster.jobs.inputs import Inputs
from cluster.output.target import is_folder, kind_of

if TYPE_CHECKING:
    import pandas

LABEL = "the output"


class GraphResult:
    """One output of a run. Iterate over it for its records, or call `to_arrow`, `to_pandas` or `write`.

    If files were refused, each of these ends by raising InputRefused. `batches` does not; see `summary`.
    """

    def __init__(
        self,
        summary: InputSummary,
        inputs: Inputs,
        names: Sequence[str],
        store: BatchStore,
        pull: Callable[[bool], Batch | None] = lambda promptly: None,
        *,
        keep: bool = True,
    ) -> None:
        """`names` are those of the inputs. `pull(promptly)` computes the next batch that the store lacks.

        Without `keep`, records are read once.
        """
        self.summary, self._inputs, self._names = summary, inputs, names
        self._store, self._pull, self._keep = store, pull, keep
        self._records: Iterator[Record] | None = None

    def __iter__(self) -> Iterator[Record]:
        self._records = self._records or self._iterate()
        return self._records

    def __next__(self) -> Record:
        return next(iter(self))

    def to_arrow(self) -> pa.Table:
        table = self._table()
        if self.summary.refusals:
            raise self._refused(table)
        return table

    def to_pandas(self) -> pandas.DataFrame:
        """Returns what `to_arrow` does as a data frame. Integers among which is a None stay exact, as Int64."""
        if not find_spec("pandas"):
            raise ClusterError("to_pandas needs pandas; run: pip install pandas")
        import pandas

        table = self.to_arrow()
        frame = table.to_pandas()
        for name, column in zip(table.column_names, table.columns, strict=True):
            if column.type == pa.int64() and column.null_count:
                frame[name] = column.to_pandas(types_mapper={pa.int64(): pandas.Int64Dtype()}.get)
        return frame

    @checked
    def write(self, path: str | os.PathLike[str]) -> None:
        """Writes the records in the format that the name's ending asks for, as `cluster run -o` does.

        It replaces no file that the run reads, nor one that holds rows if an input is missing or empty.
        """
        (destination := Destination.of({"output": path})).check()
        destination.guard(self._inputs)
        self.complete()
        destination.keep_rows([*self._inputs.lacking(self.summary.refusals), *self.empty_inputs()])
        self.write_unguarded(destination.outputs[""])
        if self.summary.refusals:
            raise self._refused(self._table())

    def write_unguarded(self, path: str) -> list[str]:
        schema, records = self._store.schema, self.batches()
        if is_folder(path) or kind_of(path).format == "parquet":
            records = self._exported(schema := self._exported_schema())
        with catching_unwritable():
            return write_output(records, schema, path, header=True, whole=not self.summary.refusals)

    def empty_inputs(self) -> list[str]:
        empty = [name for name in self._names if not self.summary.tallies[records_tally(name)]]
        return [f"the input {name!r} gave no records" for name in empty]

    def batches(self) -> Iterator[Batch]:
        """Yields each batch as soon as it is known, in the types that steps use."""
        if not self._keep:
            while (batch := self._pull(True)) is not None:
                yield batch
            return
        with naming_step(LABEL):
            for index in count():
                while index == len(self._store):
                    if (batch := self._pull(True)) is None:
                        return
                    self._store.add(batch)
                yield self._store[index]

    def complete(self) -> None:
        """Computes whatever a lazy run has yet to."""
        if not self._keep and self._records:
            raise UsageError("these records came from an iterator, and some were read already; run the graph again")
        self._keep = True
        while (batch := self._pull(False)) is not None:
            self._store.add(batch)

    def _iterate(self) -> Iterator[Record]:
        try:
            for batch in self.batches():
                yield from to_records(batch)
        finally:
            if self._keep:
                self._records = None  # the next loop starts again
        if self.summary.refusals:
            raise self._refused(self._table() if self._keep else pa.table({}))

    def _refused(self, table: pa.Table) -> InputRefused:
        error = InputRefused(sorted(self.summary.refusals), table)
        error.word(in_python)
        return error

    def _table(self) -> pa.Table:
        schema = self._exported_schema()
        return pa.Table.from_batches(self._exported(schema), schema)

    def _exported_schema(self) -> pa.Schema:
        self.complete()
        with naming_step(LABEL):
            return pa.schema({each.name: self._exported_type(each.name, each.type) for each in self._store.schema})

    def _exported_type(self, name: str, given: pa.DataType) -> pa.DataType:
        if not isinstance(given, Objects):
            return given
        parts = [pa.schema({name: exported(name, batch[name]).type}) for batch in self._store]
        try:
            return pa.unify_schemas(parts, promote_options="permissive").types[0]
        except pa.ArrowException as error:
            raise not_for_arrow(name, error) from None

    def _exported(self, schema: pa.Schema) -> Iterator[Batch]:
        with naming_step(LABEL):
            for batch in self._store:
                columns = {each.name: exported(each.name, batch[each.name], each.type) for each in schema}
                yield batches.build(columns, len(batch))


@contextmanager
def catching_unwritable() -> Iterator[None]:
    """Raises JobFailed for a value that the output's format can't hold, such as a dict with tuples as keys."""
    try:
        yield
    except (TypeError, UnicodeError, pa.ArrowNotImplementedError) as error:
        raise JobFailed(f"a value can't be written in this format ({error}); convert it in a mapper") from None
