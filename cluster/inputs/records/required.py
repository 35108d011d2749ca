"""Fails a count that names a field which none of its records has, as a misspelt `--by` does.

One file may lack such a field, so only the whole job can tell. Readers tally which of the fields they have met.
"""

from __future__ import annotations

from collections.abc import Iterable, Mapping, Sequence
from typing import Any

from cluster.conditions import PARTS, split_part
from cluster.errors import MissingField
from cluster.inputs import report
from cluster.inputs.open_piece import OpenPiece
from cluster.inputs.records import fields
from cluster.inputs.records.criteria import Criteria
from cluster.options import Reading

# These tallies' names go on with a path: one that the job names, or any that a file with some of those missing has.
MET = "field:"
OTHER = "other field:"
UNDECIDED = "schemas that leave a field open"


def required_names(reading: Reading) -> list[str]:
    """The fields that some record must have. A lone --field is not among them: a file without it is refused."""
    names = list(dict.fromkeys([*reading.fields, *reading.named_fields]))
    return names if len(names) > 1 else []


class FieldSearch:
    """Tallies which of the required fields one piece of a file has."""

    def __init__(self, piece: OpenPiece, criteria: Criteria) -> None:
        self._piece, self._listed, self._folder_fields = piece, False, list(criteria.given)
        paths = {each.name: each.path for each in criteria.operands if each.is_field}
        self._paths = {name: paths.get(name, name) for name in required_names(piece.reading)}
        self.missing = [path for path in dict.fromkeys(self._paths.values()) if path is not None]
        piece.tallies.update(MET + name for name, path in self._paths.items() if path is None)
        piece.tallies[report.FOLDER_FIELD] = (
            piece.first and "folder" in piece.reading.by and "folder" in criteria.beside
        )

    def add_schema(self, met: Iterable[str], present: Iterable[str]) -> None:
        for path in set(met).intersection(self.missing):
            self.missing.remove(path)
            self._piece.tallies.update(MET + name for name in self._paths if self._paths[name] == path)
        if self.missing and not self._listed:
            names = fields.first_names(present)
            self._piece.tallies.update(OTHER + name for name in [*names, *self._folder_fields])
            self._listed = bool(names)

    def add_record(self, record: dict[str, Any]) -> None:
        if self.missing:
            self.add_schema([path for path in self.missing if fields.has(record, path)], fields.paths_in(record))


def check_tallies(
    reading: Reading,
    tallies: Mapping[str, int],
    notes: Sequence[str] = (),
    passed_over: Iterable[str] = (),
    any_refused: bool = False,
) -> list[str]:
    """Raises MissingField, unless there were no records at all. `notes` name the files that took no part.

    `passed_over` are the files that --where ruled out, whose folders may have the fields. A --field that a refused
    file may have is no failure, since the count of the other fields is right without it: a note is returned.
    """
    missing = [name for name in required_names(reading) if not tallies.get(MET + name)]
    present = [name.removeprefix(OTHER) for name in tallies if name.startswith(OTHER)]
    for file in passed_over if missing and present else ():
        given = [each.name for each in Criteria(file, reading).operands if each.path is None]
        missing = [name for name in missing if name not in given]
    if missing and present and any_refused and not set(missing).intersection(reading.named_fields):
        return [f"no file that was counted has the field {' or '.join(map(repr, missing))}"]
    if missing and present:
        import difflib

        paths = list(dict.fromkeys(split_part(name)[0] for name in missing))
        alike = [name for path in paths for name in difflib.get_close_matches(path, present)]
        options = (
            "--field" if name in reading.fields else "--by" if name in reading.by else "--where" for name in missing
        )
        problem = (
            f"no record has the field {' or '.join(map(repr, paths))}; there are {fields.listing(alike + present)}. "
            f"Give {' and '.join(dict.fromkeys(options))} one of these"
        )
        if any(":" in path for path in paths):
            problem += f", alone or with one of :{', :'.join(PARTS)}"
        raise MissingField("\n".join([*notes, problem]))
    return []
