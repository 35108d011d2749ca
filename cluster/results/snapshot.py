"""Holds one version of a stored result open for reading."""

from __future__ import annotations

import os
from bisect import bisect_right
from collections.abc import Iterable, Iterator, Sequence
from functools import cached_property, lru_cache

import numpy as np
import pyarrow as pa

from cluster.errors import ClusterError, Refusal, UsageError
from cluster.inputs.naming import is_glob
from cluster.messages import from_stored, marked
from cluster.results import disk
from cluster.results.catalogue import Damaged, read_catalogue
from cluster.results.folders import LOCK, NoSuchResult, folder_of, unknown
from cluster.results.index import Index, lineage, spelled
from cluster.results.parquet import DataFile
from cluster.results.ranking import StoredRanking


class Snapshot:
    """One version of a result. It opens all its files at once, so later updates, even `rm`, do not affect it."""

    def __init__(self, name: str) -> None:
        folder = folder_of(name)
        self.name = folder.name
        while catalogue := read_catalogue(folder):
            try:
                self._files = {file: DataFile(folder / file) for file in catalogue.data_files()}
            except Damaged:
                if read_catalogue(folder) == catalogue:
                    raise
                continue  # an update came between the catalogue and its files
            self.catalogue, self.data_files = catalogue, self._files.values()
            return
        if disk.is_locked(folder / LOCK):
            raise ClusterError(f"{self.name} is still being counted; try again\0 when `cluster results` shows no *\0")
        raise unknown(name)

    def file(self, name: str | None) -> DataFile:
        if name is None:
            raise Damaged(self.name, "its catalogue is incomplete")
        return self._files[name]

    @cached_property
    def total(self) -> StoredRanking:
        catalogue = self.catalogue
        changes = self.file(catalogue.changes).read() if catalogue.changes else None
        ranking = self.file(catalogue.ranking)
        return StoredRanking(ranking, catalogue.rule, catalogue.tokens, changes, catalogue.changed_rows)

    @cached_property
    def index(self) -> Index:
        if self.catalogue.by is None:
            raise UsageError(f"{self.name} keeps no table per file; count it again with \0--by file\0")
        return Index(self.file(self.catalogue.index).read(), self.catalogue.groupings)

    @cached_property
    def refusals(self) -> list[Refusal]:
        """The files that were refused and so are not counted, by name."""
        if not self.catalogue.refusals:
            return []
        table = self.file(self.catalogue.refusals).read()
        return list(map(Refusal, table["name"].to_pylist(), map(from_stored, table["reason"].to_pylist())))

    def input_paths(self) -> list[str]:
        """The files that were counted, as far as it records them. A result by file also has their names as given."""
        listed = self.catalogue.sources or self.catalogue.inputs
        paths = list(map(os.fsdecode, self.file(listed).read(columns=["path"])["path"].to_pylist())) if listed else []
        return paths + self.index.names if self.catalogue.by == "file" and not self.catalogue.sources else paths

    def find(self, path: str) -> str:
        """Returns the stored spelling of a path, or of the only one that ends with it. Raises NoSuchResult."""
        if (found := self.index.find(path)) is not None:
            return found
        refused = dict(self.refusals if self.catalogue.by == "file" else ())
        if reason := refused.get(spelled(path)):
            raise NoSuchResult(f"{self.name} holds no {path}, which was refused: {marked(reason)}")
        ending = f"/{spelled(path).rstrip('/')}"
        holders = (name for name in (*self.index.names, *refused) if ending in name and self.index.has_folders)
        if len(ends := sorted({each for name in holders for each in lineage(name) if each.endswith(ending)})) > 1:
            raise NoSuchResult(
                f"{len(ends):,} paths in {self.name} end with {path!r}, such as {ends[0]!r} and {ends[1]!r}; "
                "give more of the path"
            )
        if ends and (found := self.index.find(ends[0])):
            return found
        what = path or "empty group"
        raise NoSuchResult(f"{self.name} holds no {what}\0; `cluster tree {self.name}` lists what it holds\0")

    def expanded(self, paths: Iterable[str], *, refused: bool = False) -> Iterator[str]:
        """Yields each path's stored spelling, or the names that it matches as a glob, with any `refused` ones."""
        for path in paths:
            if not is_glob(path) or self.index.find(path) is not None or spelled(path) in dict(self.refusals):
                yield self.find(path)
            elif found := self.index.matching(path, self.index.names):
                yield from found + self.index.matching(path, dict(self.refusals) if refused else ())
            else:
                raise NoSuchResult(
                    f"nothing in {self.name} matches {path}\0; `cluster tree {self.name}` lists it all\0"
                )

    def refusals_under(self, paths: Iterable[str]) -> list[Refusal]:
        """Lists the refused files that would have added to these paths. Any file may hold any value of a field."""
        wanted = set(self.expanded(paths, refused=True))
        if self.catalogue.by != "file":
            return self.refusals if wanted else []
        return [refusal for refusal in self.refusals if not wanted.isdisjoint(lineage(refusal.name))]

    def tables(self, chosen: np.ndarray, columns: Sequence[str]) -> Iterator[pa.RecordBatch]:
        """Yields the rows of the chosen groups, in name order."""
        files = list(map(self.file, self.catalogue.tables))
        readers = [lru_cache(1)(file.read) for file in files]  # a row group often holds the next rows wanted
        for table, start, stop in self.index.row_ranges(chosen):
            starts = files[table].starts
            while start < stop:
                number = bisect_right(starts, start) - 1
                rows = readers[table](number, tuple(columns)).slice(start - starts[number], stop - start)
                yield from rows.to_batches()
                start += len(rows)
