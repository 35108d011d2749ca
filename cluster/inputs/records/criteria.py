"""Settles what the names in --field, --where and --by mean for one file."""

from __future__ import annotations

from collections.abc import Callable
from functools import lru_cache
from typing import NamedTuple

import pyarrow as pa

from cluster.errors import Unreadable
from cluster.inputs.naming import folder_fields
from cluster.inputs.records import arrays, fields
from cluster.options import FILES_FOLDER, Reading
from cluster.options.conditions import Condition, split_part
from cluster.ranking.groups import join_values


class Operand(NamedTuple):
    """Where one file's records get the value that a --by or --where names."""

    name: str  # as it was given
    path: str | None  # in each record; None for the file's name or folder
    part: str | None = None  # of a URL or a date
    has_default: bool = False
    default: str | None = None  # what the file's name gives a record that has no value of its own


class Criteria:
    """The --where and --by of a job, as they apply to one file.

    `has` says whether the file has a field. A real one outranks a folder's, and the other meaning of a name such as
    `folder` or `a:host`. Without a schema, each record has fields of its own, and the folders give it those it lacks.
    """

    def __init__(
        self, name: str, reading: Reading, has: Callable[[str], bool] = lambda path: False, *, has_schema: bool = True
    ) -> None:
        self._has, self._has_schema = has, has_schema
        folder, slash, _ = name.rpartition("/")
        self.given = folder_fields(folder)
        places = {"file": name} | dict.fromkeys(["folder", FILES_FOLDER], folder or slash or ".")
        self.groups = [
            Operand(by, None, None, True, places[by])
            if by in places and not (by == "folder" and has(by))
            else self._operand(by)
            for by in reading.by
        ]
        # A part is taken last, so that other conditions can leave out the values that have none.
        conditions = ((condition, self._operand(condition.field)) for condition in reading.conditions)
        self.conditions = sorted(conditions, key=lambda pair: pair[1].part is not None)
        self.operands = [*self.groups, *(operand for _, operand in self.conditions)]
        self.paths = list(dict.fromkeys([*reading.fields, *(each.path for each in self.operands if each.path)]))
        # Each --field that a folder gives, with its text.
        self.folder_texts = {
            path: self.given[key] for path in reading.field if (key := fields.match(self.given, path)) and not has(path)
        }
        self.from_folders = [path for path in self.paths if fields.match(self.given, path)]

    def _operand(self, name: str) -> Operand:
        path, part = split_part(name)
        if part and (fields.match(self.given, name) is not None or self._has(name)):
            path, part = name, None
        if (key := fields.match(self.given, path)) is None or (self._has_schema and self._has(path)):
            return Operand(name, path, part)
        return Operand(name, path, part, True, self.given[key])

    def ruled_out_by(self) -> set[str]:
        """Returns the fields whose values in the file's folders fail a condition."""
        return {str(each.path) for test, each in self.conditions if each.has_default and _fails(test, each)}

    def group_of_file(self) -> str:
        """Returns the group of a file that has no records. Raises Unreadable."""
        for operand in self.operands:
            if operand.part and operand.default and _default_of(operand).null_count:
                way_out = "rename that, or leave it out with \0--exclude\0"
                raise Unreadable(f"its folder's value {operand.default!r} gives no {operand.name}; {way_out}")
        return join_values([_name_of(each) if each.path else str(each.default) for each in self.groups])


@lru_cache(maxsize=1024)
def _default_of(operand: Operand) -> pa.Array:
    """Returns the wanted part of a folder's value, which is null if it has none."""
    values = arrays.repeated(operand.default, 1)
    if not operand.part:
        return values
    from cluster.inputs.records import parsing

    return parsing.part_of(values, operand.part)


@lru_cache(maxsize=1024)
def _name_of(operand: Operand) -> str:
    return str(arrays.names(_default_of(operand))[0].as_py())


@lru_cache(maxsize=1024)
def _fails(condition: Condition, operand: Operand) -> bool:
    """Whether a condition fails for a folder's value. One that lacks the part is left for reading to refuse."""
    from cluster.inputs.records import comparing

    holds, _ = comparing.holds(condition, values := _default_of(operand))
    return bool(holds[0] == (condition.operator == "!=") and not (operand.default and values.null_count))
