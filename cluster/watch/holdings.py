"""A watched result together with its record of which files it holds, so that a restart counts only what changed."""

from __future__ import annotations

import os
from collections.abc import Collection, Mapping, Sequence
from dataclasses import replace

import pyarrow as pa

from cluster.results.catalogue import Catalogue
from cluster.results.claiming import Claim
from cluster.results.snapshot import Snapshot
from cluster.results.updating import Counted, among, compacted, updated
from cluster.results.writing import write_part
from cluster.watch.deciding import Known

SOURCES = pa.schema(
    [
        ("name", pa.large_string()),
        ("input", pa.large_string()),
        ("path", pa.large_binary()),
        ("size", pa.int64()),
        ("stamp", pa.large_string()),
        ("reading", pa.large_string()),
        ("mount", pa.large_binary()),
        ("refusal", pa.large_string()),
    ]
)


class Holdings:
    """Starts from `stored`, or from nothing. Either way the result on disk stays as it is until `commit`."""

    def __init__(self, claim: Claim, settings: Catalogue, stored: Snapshot | None) -> None:
        self._claim, self.settings, self.stored = claim, settings, stored
        self._sources = stored.part(stored.catalogue.sources).read() if stored else SOURCES.empty_table()
        self.known = _from_table(self._sources)
        self.refused = {name: file.refusal for name, file in self.known.items() if file.refusal is not None}

    def commit(
        self, arrived: Mapping[str, Known], gone: Collection[str], counted: Sequence[Counted], memory: int
    ) -> Catalogue:
        """One step takes in the new tables, drops those of the files that are gone or refused, and records it all."""
        refused = {name: file.refusal for name, file in arrived.items() if file.refusal is not None}
        kept = self._sources.filter(~among(self._sources, [*arrived, *gone]))
        sources = pa.concat_tables([kept, _to_table(arrived)]).combine_chunks()
        with self._claim.changing():
            catalogue = updated(self._claim, self.stored, self.settings, [*gone, *refused], counted, memory)
            self._claim.commit(replace(catalogue, sources=write_part(self._claim, "sources", sources)))
        self.stored, self._sources = Snapshot(self._claim.name), sources
        for name in gone:
            del self.known[name]
        self.known.update(arrived)
        self.refused = {name: why for name, why in self.refused.items() if name in self.known and name not in arrived}
        self.refused |= refused
        return self.stored.catalogue

    def compact(self) -> None:
        with self._claim.changing():
            if self.stored and (catalogue := compacted(self._claim, self.stored)):
                self._claim.commit(catalogue)
                self.stored = Snapshot(self._claim.name)


def _to_table(files: Mapping[str, Known]) -> pa.Table:
    rows = [
        (name, origin, os.fsencode(path), size, " ".join(map(str, stamp)), reading, os.fsencode(mount), refusal)
        for name, (origin, path, size, stamp, reading, mount, refusal) in files.items()
    ]
    return pa.table(list(zip(*rows, strict=True)), schema=SOURCES) if rows else SOURCES.empty_table()


def _from_table(table: pa.Table) -> dict[str, Known]:
    rows = zip(*(table[column].to_pylist() for column in SOURCES.names), strict=True)
    return {
        name: Known(origin, os.fsdecode(path), size, tuple(map(int, stamp.split())), reading, os.fsdecode(mount), why)
        for name, origin, path, size, stamp, reading, mount, why in rows
    }
