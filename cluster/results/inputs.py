"""Writes and reads a result's record of the files that it was counted from, and of how they were read."""

from __future__ import annotations

import ast
import os
from collections.abc import Iterable, Iterator
from dataclasses import replace
from itertools import compress, repeat
from typing import TYPE_CHECKING, Any, NamedTuple

import pyarrow as pa

from cluster import arrow
from cluster.model import Source
from cluster.options import FILES_FOLDER, Reading
from cluster.ranking.groups import values_of
from cluster.results.building import write_data_file
from cluster.results.catalogue import Catalogue
from cluster.results.committing import ResultWriter

if TYPE_CHECKING:
    from cluster.results.selecting import SelectedResult


class CountedFile(NamedTuple):
    """A file as it was when it was counted."""

    name: str
    path: str  # absolute, or a URL without its login and query
    size: int = 0
    version: str = ""  # a local file's mtime, or a digest of a remote one's version
    named: bool = False
    reading: Reading | None = None  # None if its text is no part of the result


def counted_files(sources: Iterable[Source], reading: Reading | None) -> Iterator[CountedFile]:
    if reading and reading.by == ("file",):  # such a result is selected by its files' names
        reading = replace(reading, by=())
    for name, path, size, stamp, named, *_ in sources:
        yield CountedFile(name, path, size, "".join(map(str, stamp[1:2])), named, reading)


def with_inputs(writer: ResultWriter, catalogue: Catalogue, files: Iterable[CountedFile]) -> Catalogue:
    """Writes the list of the files. The catalogue gets each distinct reading, which the list names by its number."""
    if not (listed := list(files)):
        return replace(catalogue, inputs=None, readings=())
    names, paths, sizes, versions, named, readings = zip(*listed, strict=True)
    # Most files share one object, and hashing it for each of a million is slow.
    objects = {id(reading): reading for reading in readings if reading}
    distinct = list(dict.fromkeys(objects.values()))
    numbers = {key: distinct.index(reading) for key, reading in objects.items()}
    columns = {
        "name": arrow.from_list([name.encode(errors="replace") for name in names]),
        "path": arrow.from_list(list(map(os.fsencode, paths))).view(pa.large_binary()),
        "size": arrow.from_integers(sizes),
        "stamp": arrow.from_list([version.encode() for version in versions]),
        "named": arrow.from_integers(named),
        "reading": arrow.from_integers([numbers.get(id(reading), -1) for reading in readings]),
    }
    file = write_data_file(writer, "inputs", pa.table(columns))
    return replace(catalogue, inputs=file, readings=tuple(map(_as_record, distinct)))


def files_of(selected: SelectedResult) -> list[CountedFile] | None:
    """Lists a selection's files, each with a reading that gives only its groups. None if there is no such record."""
    snapshot, catalogue = selected.snapshot, selected.snapshot.catalogue
    if not (catalogue.sources or catalogue.readings):
        return None
    rows = snapshot.file(catalogue.sources or catalogue.inputs).read().to_pydict()
    versions, named = rows["stamp"], map(bool, rows.get("named", repeat(False)))
    if catalogue.sources:
        signatures = set(rows["reading"])
        if not all(text.startswith("readers ") for text in signatures):  # those of 0.2.0, until it is watched again
            return None
        readings = {text: _from_signature(text) for text in signatures}
        versions = [stamp.split()[1] for stamp in versions]
    else:
        readings = dict(enumerate(map(_from_record, catalogue.readings)))
        if catalogue.by != "file" and not selected.is_whole:
            groups = frozenset(snapshot.index.sizes(selected.chosen))
            for number, one in readings.items():
                readings[number] = replace(one, groups=groups if one.groups is None else groups & one.groups)
    paths = map(os.fsdecode, rows["path"])
    files = map(CountedFile, rows["name"], paths, rows["size"], versions, named, map(readings.get, rows["reading"]))
    names = snapshot.index.sizes(selected.chosen) if catalogue.by == "file" else None
    return [file for file in files if file.reading and (names is None or file.name in names)]


def outside(selected: SelectedResult, files: Iterable[CountedFile]) -> Iterator[CountedFile]:
    """Yields the files that lie only in groups that are not selected, as a grouping by file or by folder shows."""
    by = () if selected.is_whole else selected.snapshot.catalogue.groupings
    for place, grouping in enumerate(by):
        if grouping in ("file", "folder", FILES_FOLDER):
            values = [values_of(group)[place] if by[1:] else group for group in selected.snapshot.index.groups]
            others = set(values).difference(compress(values, selected.chosen))
            own = str if grouping == "file" else lambda name: os.path.dirname(name) or "."
            yield from (file for file in files if own(file.name) in others)


def files_of_sum(parts: Iterable[SelectedResult]) -> Iterator[CountedFile]:
    """Lists what a sum records: its parts' files, if all are known, and then every path that -o must not replace."""
    known = {part: files_of(part) for part in parts}
    files = [] if None in known.values() else [file for some in known.values() for file in some or ()]
    yield from dict.fromkeys(files)
    paths = {path for part in known for path in part.snapshot.input_paths() if os.path.isabs(path)}
    yield from (CountedFile("", path) for path in sorted(paths - {file.path for file in files}))


def _from_signature(text: str) -> Reading:
    """Reads the options in the column `reading` of a watched result."""
    return Reading(**ast.literal_eval(text[text.index("{") : text.rindex("}") + 1]))


def _as_record(reading: Reading) -> dict[str, Any]:
    record = {name: value for name, value in vars(reading).items() if value}
    return record if reading.groups is None else record | {"groups": sorted(reading.groups)}


def _from_record(record: dict[str, Any]) -> Reading:
    return Reading.of({**record, "groups": frozenset(record["groups"]) if "groups" in record else None})
