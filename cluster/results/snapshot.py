"""One version of a stored result, held open."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Sequence
from functools import cached_property

import numpy as np
import pyarrow as pa

from cluster.errors import ClusterError, UsageError
from cluster.results import disk
from cluster.results.catalogue import Damaged, read_catalogue
from cluster.results.folders import LOCK, NoSuchResult, folder_of, unknown
from cluster.results.index import Index
from cluster.results.parquet import Part
from cluster.results.ranking import Ranking


class Snapshot:
    """Opens all its files at once, so later updates, even `rm`, change nothing that it reads."""

    def __init__(self, name: str) -> None:
        folder = folder_of(name)
        self.name = folder.name
        while catalogue := read_catalogue(folder):
            try:
                self._parts = {part: Part(folder / part) for part in catalogue.parts()}
            except OSError as error:
                if read_catalogue(folder) == catalogue:
                    raise Damaged(self.name, error) from None
                continue  # an update came between the catalogue and its files
            self.catalogue = catalogue
            return
        if disk.is_locked(folder / LOCK):
            raise ClusterError(f"{self.name} is still being counted; try again when `cluster results` shows no *")
        raise unknown(name)

    def part(self, name: str | None) -> Part:
        if name is None:
            raise Damaged(self.name, "its catalogue is incomplete")
        return self._parts[name]

    @cached_property
    def total(self) -> Ranking:
        catalogue = self.catalogue
        changes = self.part(catalogue.changes).read() if catalogue.changes else None
        return Ranking(self.part(catalogue.ranking), catalogue.tokens, changes, catalogue.changed_rows)

    @cached_property
    def index(self) -> Index:
        if self.catalogue.by is None:
            raise UsageError(f"{self.name} keeps no table per file; count it again with --by file")
        return Index(self.part(self.catalogue.index).read(), has_folders=self.catalogue.by == "file")

    def find(self, path: str) -> str:
        found = self.index.find(path)
        if found is None:
            raise NoSuchResult(f"{self.name} holds no {path}; `cluster tree {self.name}` lists what it holds")
        return found

    def chosen(self, paths: Iterable[str]) -> np.ndarray:
        return self.index.chosen(map(self.find, paths))

    def tables(self, chosen: np.ndarray, columns: Sequence[str]) -> Iterator[pa.RecordBatch]:
        """The tables of the chosen groups, in name order."""
        for table, start, stop in self.index.stretches(chosen):
            yield from self.part(self.catalogue.tables[table]).slices(start, stop, columns)
