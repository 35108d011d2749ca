"""Fails a count that names a field which none of its records has, as a misspelt `--by` does.

One file may lack such a field, so only the whole job can tell. Readers tally which of the fields they have met.
"""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterable, Mapping, Sequence

from cluster.errors import MissingField
from cluster.inputs.records import fields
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


def missing_names(reading: Reading, tallies: Mapping[str, int]) -> list[str]:
    """Returns the required fields that have not been met."""
    return [name for name in required_names(reading) if not {MET + name, MET + split_part(name)[0]} & tallies.keys()]


def note_fields(tallies: Counter[str], reading: Reading, met: Iterable[str], present: Iterable[str] = ()) -> None:
    """Tallies the paths that a file has. The names in `present` are read once at most, and only if some path lacks."""
    if missing_names(reading, tallies):
        tallies |= Counter(MET + path for path in met)
    if missing_names(reading, tallies) and not _others(tallies):
        tallies.update(OTHER + name for name in fields.first_names(present))


def _others(tallies: Mapping[str, int]) -> list[str]:
    return [name.removeprefix(OTHER) for name in tallies if name.startswith(OTHER)]


def check_tallies(
    reading: Reading,
    tallies: Mapping[str, int],
    notes: Sequence[str] = (),
    refused_may_have: bool = False,
) -> list[str]:
    """Raises MissingField, after the `notes`, if there were records and none had some required field.

    If a refused file may have it, a note is returned instead.
    """
    missing, present = missing_names(reading, tallies), _others(tallies)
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
