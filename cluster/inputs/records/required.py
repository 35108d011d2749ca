"""Fails a count that names a field which none of its records has, as a misspelt `--by` does.

One file may lack such a field, so only the whole job can tell. Readers tally which of the fields they have met.
"""

from __future__ import annotations

from collections.abc import Iterable, Mapping, Sequence

from cluster.errors import MissingField
from cluster.inputs import report
from cluster.inputs.open_piece import OpenPiece
from cluster.inputs.records import fields
from cluster.inputs.records.criteria import Criteria
from cluster.messages import marked
from cluster.options import Reading
from cluster.options.conditions import PARTS, split_part

# The first two are followed by a path: a required one that was met, or any other of a file that lacks some.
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
        # The path at which to look for each name, or None if a folder gives it.
        paths = dict.fromkeys(criteria.folder_texts) | {
            each.name: None if each.has_default else each.path for each in criteria.operands
        }
        self._paths = {name: paths.get(name, name) for name in required_names(piece.reading)}
        self.missing = [path for path in dict.fromkeys(self._paths.values()) if path is not None]
        piece.tallies.update(MET + name for name, path in self._paths.items() if path is None)
        piece.tallies[report.FOLDER_FIELD] = (
            piece.first and "folder" in piece.reading.by and "folder" in criteria.beside
        )

    def add(self, met: Iterable[str], present: Iterable[str]) -> None:
        """Notes the paths that a schema or some records have. `present` is read only if others are lacking."""
        for path in set(met).intersection(self.missing):
            self.missing.remove(path)
            self._piece.tallies.update(MET + name for name in self._paths if self._paths[name] == path)
        if self.missing and not self._listed:
            names = fields.first_names(present)
            self._piece.tallies.update(OTHER + name for name in [*names, *self._folder_fields])
            self._listed = bool(names)


def check_tallies(
    reading: Reading,
    tallies: Mapping[str, int],
    notes: Sequence[str] = (),
    refused_may_have: bool = False,
) -> list[str]:
    """Raises MissingField, after the `notes`, if there were records and none had some required field.

    If a refused file may have it, a note is returned instead.
    """
    missing = [name for name in required_names(reading) if not tallies.get(MET + name)]
    present = [name.removeprefix(OTHER) for name in tallies if name.startswith(OTHER)]
    if not (missing and present):
        return []
    import difflib

    paths = list(dict.fromkeys(split_part(name)[0] for name in missing))
    alike = [name for path in paths for name in difflib.get_close_matches(path, present)]
    lack = f"the field {' or '.join(map(repr, paths))}; there are {fields.listing(alike + present)}"
    if refused_may_have:
        return [f"no file that was counted has {lack}"]
    options = (
        "\0--field\0" if name in reading.fields else "\0--by\0" if name in reading.by else "\0--where\0"
        for name in missing
    )
    problem = f"no record has {lack}. Give {' and '.join(dict.fromkeys(options))} one of these"
    if any(":" in path for path in paths):
        problem += f", alone or with one of :{', :'.join(PARTS)}"
    raise MissingField("\n".join([*map(marked, notes), problem]))
