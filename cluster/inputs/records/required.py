"""Fails a count that names a field which none of its records has, as a misspelt `--by` does.

One file may lack such a field, so only the whole job can tell. Readers tally which of the fields they have met.
"""

from __future__ import annotations

from collections.abc import Iterable, Mapping, Sequence
from typing import Any

from cluster.errors import MissingField
from cluster.inputs.open_piece import OpenPiece
from cluster.inputs.records import fields
from cluster.options import Reading

# These tallies' names go on with a path: one that the job names, or any that a file with some of those missing has.
MET = "field:"
OTHER = "other field:"
UNDECIDED = "schemas that leave a field open"


def required_paths(reading: Reading) -> list[str]:
    """The paths that some record must have. A lone --field is not among them: a file without it is refused."""
    paths = fields.paths_of(reading)
    return paths if len(paths) > 1 else []


class FieldSearch:
    """Tallies which of the required paths one piece of a file has."""

    def __init__(self, piece: OpenPiece) -> None:
        self._piece, self._listed = piece, False
        self.missing = required_paths(piece.reading)

    def add_schema(self, met: Iterable[str], present: Iterable[str]) -> None:
        for path in set(met).intersection(self.missing):
            self.missing.remove(path)
            self._piece.tallies[MET + path] = 1
        if self.missing and not self._listed:
            names = fields.first_names(present)
            self._piece.tallies.update(OTHER + name for name in names)
            self._listed = bool(names)

    def add_record(self, record: dict[str, Any]) -> None:
        if self.missing:
            self.add_schema([path for path in self.missing if fields.has(record, path)], fields.paths_in(record))


def check_tallies(reading: Reading, tallies: Mapping[str, int], notes: Sequence[str] = ()) -> None:
    """Raises MissingField, unless there were no records at all. `notes` name the files that took no part."""
    missing = [path for path in required_paths(reading) if not tallies.get(MET + path)]
    present = [name.removeprefix(OTHER) for name in tallies if name.startswith(OTHER)]
    if missing and present:
        import difflib

        alike = [name for path in missing for name in difflib.get_close_matches(path, present)]
        options = dict.fromkeys("--field" if path in reading.fields else "--by" for path in missing)
        problem = (
            f"no record has the field {' or '.join(map(repr, missing))}; there are {fields.listing(alike + present)}. "
            f"Give {' and '.join(options)} one of these"
        )
        raise MissingField("\n".join([*notes, problem]))
