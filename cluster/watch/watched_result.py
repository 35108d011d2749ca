"""Stores a watched result with a record of each file that it holds, so that a restart counts only what changed."""

from __future__ import annotations

import os
from collections.abc import Mapping, Sequence
from dataclasses import replace

import pyarrow as pa

from cluster.results.building import with_refusals, write_data_file
from cluster.results.catalogue import Catalogue
from cluster.results.committing import ResultWriter
from cluster.results.snapshot import Snapshot
from cluster.results.updating import FileCounts, among, updated
from cluster.watch.deciding import Delta, FileRecord

# The stored table has a file's name and the fields of its record. All but these are text.
_TYPES = {"path": pa.large_binary(), "size": pa.int64(), "mount": pa.large_binary()}
SOURCES = pa.schema({name: _TYPES.get(name, pa.large_string()) for name in ("name", *FileRecord._fields)})


class WatchedResult:
    """A counter's result and its files' records, from `stored` or empty. Only `commit` changes its counts on disk."""

    def __init__(self, writer: ResultWriter, settings: Catalogue, stored: Snapshot | None) -> None:
        self._writer, self._settings, self.stored = writer, settings, stored
        self._sources = stored.file(stored.catalogue.sources).read() if stored else SOURCES.empty_table()
        self.known = _from_table(self._sources)
        self._sort_out()

    def _sort_out(self) -> None:
        """Finds the known files that have no table: they were refused, or are binary."""
        self.refused = _refused(self.known)
        self.binary = self.known.keys() - self.refused.keys() - set(self.stored.index.names if self.stored else ())

    def unreached(self) -> dict[str, str]:
        """Returns what the result lacks besides the files that were read and refused."""
        return {name: why for name, why in self.stored.refusals if name not in self.refused} if self.stored else {}

    def is_outdated_by(self, delta: Delta) -> bool:
        """Tells whether any count or record, or the stored list of what the result lacks, must change."""
        lacking = self.stored and dict(self.stored.refusals)
        return bool(delta.count or delta.remove or delta.moved) or lacking != delta.unreached | self.refused

    def commit(
        self, arrived: Mapping[str, FileRecord], delta: Delta, counted: Sequence[FileCounts], memory: int
    ) -> Catalogue:
        """Stores in one step the new tables and records, without those of the files that are gone or refused."""
        known = {**self.known, **arrived}
        for name in delta.remove:
            del known[name]
        # The rows that stay are not converted again, which would be slow for a large tree.
        kept = self._sources.filter(~among(self._sources, [*arrived, *delta.remove]))
        sources = pa.concat_tables([kept, _to_table(arrived)]).combine_chunks()
        with self._writer.changing():
            removed = [*delta.remove, *_refused(arrived)]
            catalogue = updated(self._writer, self.stored, self._settings, removed, counted, memory)
            catalogue = with_refusals(self._writer, catalogue, (delta.unreached | _refused(known)).items())
            self._writer.commit(replace(catalogue, sources=write_data_file(self._writer, "sources", sources)))
        self.stored, self._sources, self.known = Snapshot(self._writer.name), sources, known
        self._sort_out()
        return catalogue


def _refused(files: Mapping[str, FileRecord]) -> dict[str, str]:
    return {name: file.refusal for name, file in files.items() if file.refusal is not None}


def _to_table(files: Mapping[str, FileRecord]) -> pa.Table:
    rows = [
        (name, origin, os.fsencode(path), size, " ".join(map(str, stamp)), reading, os.fsencode(mount), refusal)
        for name, (origin, path, size, stamp, reading, mount, refusal) in files.items()
    ]
    return pa.table(list(zip(*rows, strict=True)), schema=SOURCES) if rows else SOURCES.empty_table()


def _from_table(table: pa.Table) -> dict[str, FileRecord]:
    rows = zip(*(table[column].to_pylist() for column in SOURCES.names), strict=True)
    return {
        name: FileRecord(
            origin, os.fsdecode(path), size, tuple(map(int, stamp.split())), reading, os.fsdecode(mount), why
        )
        for name, origin, path, size, stamp, reading, mount, why in rows
    }
