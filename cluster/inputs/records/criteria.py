"""Applies --where and --by to the texts that a reader has found in a file's records."""

from __future__ import annotations

from collections import Counter
from collections.abc import Callable, Sequence
from functools import lru_cache
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa

from cluster import arrow
from cluster.errors import Unreadable
from cluster.inputs import report
from cluster.inputs.naming import folder_fields
from cluster.inputs.records import arrays, fields
from cluster.inputs.records.arrays import take
from cluster.inputs.records.columns import FieldValues, TextBatch, Texts
from cluster.options import FILES_FOLDER, Reading
from cluster.options.conditions import Condition, split_part
from cluster.ranking.groups import join_groups, join_values


class Operand(NamedTuple):
    """Where one file's records get the value that a --by or --where names."""

    name: str  # as it was given
    path: str | None  # in each record; None for the file's name or folder
    part: str | None = None  # of a URL or a date
    has_default: bool = False
    default: str | None = None  # what the file's name gives a record that has no value of its own

    def filled(self, own: pa.Array | None = None) -> pa.Array:
        """Returns the records' values with the default for each null, or just the default if all are null."""
        if own is not None and not (own.null_count and self.default is not None):
            return own
        default = arrays.repeated(self.default, 1)
        return default if own is None or own.null_count == len(own) else arrays.spelled(own).fill_null(default[0])


class Criteria:
    """The --where and --by of a job, as they apply to one file.

    `has` says whether the file has a field. A real one outranks a folder's, and the other meaning of a name such as
    `folder` or `a:host`. Without a schema, each record has fields of its own, and the folders give it those it lacks.
    """

    def __init__(
        self, name: str, reading: Reading, has: Callable[[str], bool] = lambda path: False, *, has_schema: bool = True
    ) -> None:
        self._reading, self._has, self._has_schema = reading, has, has_schema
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
        # The paths to read beside each text, and whether each must give it one value at most.
        self.beside = {each.path: each in self.groups for each in reversed(self.operands) if each.path is not None}
        self.paths = list(dict.fromkeys([*reading.fields, *self.beside]))
        # Each --field that a folder gives, with its text.
        keys = {path: fields.match(self.given, path) for path in reading.field}
        self.folder_texts = {path: self.given[key] for path, key in keys.items() if key and not has(path)}
        self._examples: dict[Condition, str] = {}
        self._name, self._comparisons = name, dict[Condition, Any]()

    def _operand(self, name: str) -> Operand:
        path, part = split_part(name)
        if part and (fields.match(self.given, name) is not None or self._has(name)):
            path, part = name, None
        if (key := fields.match(self.given, path)) is None or (self._has_schema and self._has(path)):
            return Operand(name, path, part)
        return Operand(name, path, part, True, self.given[key])

    def ruled_out_by(self) -> set[str]:
        """Returns the fields whose values in the file's folders fail a condition."""
        return {each.path for test, each in self.conditions if each.path and each.has_default and _fails(test, each)}

    def group_of_file(self) -> str:
        """Returns the group of a file that has no records. Raises Unreadable."""
        for operand in self.operands:
            if operand.part and operand.default and _default_of(operand).null_count:
                way_out = "rename that, or leave it out with --exclude"
                raise Unreadable(f"its folder's value {operand.default!r} gives no {operand.name}; {way_out}")
        return join_values([_name_of(each) if each.path else str(each.default) for each in self.groups])

    def with_folder_texts(self, batch: pa.RecordBatch) -> pa.RecordBatch:
        for path, value in self.folder_texts.items():
            batch = batch.append_column(path, arrays.repeated(value, len(batch)))
        return batch

    def texts(
        self, found: Sequence[FieldValues], records: int, tallies: Counter[str], *, keep_empty: bool, skipped: int = 0
    ) -> TextBatch:
        """Keeps the wanted texts of so many records, gives them their groups, and tallies the records that give none.

        With `keep_empty`, a wanted record without a text gives an empty one. `skipped` records are tallied already.
        """
        is_bad, wanted = np.zeros(records, bool), records - skipped
        for condition, operand in self.conditions:
            found = [each.where(self._holds(condition, operand, each, is_bad, tallies)) for each in found]
        if self.conditions:
            wanted = int((_among(found, records) | is_bad).sum())
            tallies[report.LEFT_OUT] += records - skipped - wanted
        texts = [each.where(arrow.present(each.values)) for each in found]
        is_done = _among(texts, records)
        tallies[report.KEPT_EMPTY if keep_empty else report.NO_FIELD] += wanted - int((is_done | is_bad).sum())
        for each in found if keep_empty and not is_done.all() else ():
            rows, firsts = np.unique(each.rows, return_index=True)
            if len(firsts := firsts[~is_done[rows]]):
                texts.append(each.taken(arrow.from_buffers(b"", np.zeros(len(firsts) + 1, np.int64)), firsts))
                is_done[rows] = True
        parts = []
        for each in texts:
            groups = None
            if self.groups:
                groups, lacks_part = self._groups(each, tallies)
                is_bad[each.rows[lacks_part]] = True
            parts.append(Texts(each.values, groups, each.rows))
        if is_bad.any():
            tallies[report.BAD_RECORDS] += int(is_bad.sum())
            parts = [part.taken(np.flatnonzero(~is_bad[part.rows])) for part in parts]
        if self._reading.groups is not None:
            parts = [part.taken(_places_among(part.groups, self._reading.groups)) for part in parts]
        return TextBatch(parts, records)

    def _holds(
        self, condition: Condition, operand: Operand, found: FieldValues, is_bad: np.ndarray, tallies: Counter[str]
    ) -> np.ndarray:
        """Says for which texts a condition holds. Of several values, one is enough."""
        from cluster.inputs.records import comparing  # slow to import, for pyarrow.compute

        values, owners = found.beside[str(operand.path)], np.arange(len(found.rows))
        if arrays.is_list(values.type):
            values, lengths = arrays.items_of(values)
            owners = np.repeat(owners, lengths)
        values, lacks_part = self._part(operand, operand.filled(values))
        comparison = self._comparisons.setdefault(condition, comparing.Comparison(condition, self._name, self._reading))
        holds, is_unfit, lacks_part = (
            np.broadcast_to(each, len(owners)) for each in (*comparison.holds(values), lacks_part)
        )
        is_bad[found.rows[owners[lacks_part]]] = True
        if is_unfit.any():
            example = self._examples.setdefault(condition, _shown(values, is_unfit))
            tallies[report.UNFIT + f"{condition.text}\0{example}"] += int(is_unfit.sum())
        return (np.bincount(owners[holds], minlength=len(found.rows)) > 0) != (condition.operator == "!=")

    def _groups(self, found: FieldValues, tallies: Counter[str]) -> tuple[pa.Array, np.ndarray]:
        """Returns each text's group, and whether it lacks a part that --by needs."""
        size = len(found.rows)
        columns, is_bad, is_empty = [], np.zeros(size, bool), np.zeros(size, bool)
        for operand in self.groups:
            own = found.beside[operand.path] if operand.path else None
            if own is not None:
                tallies[report.OWN_GROUPS + operand.name] += size - own.null_count
                tallies[report.FOLDERS_GROUPS + operand.name] += own.null_count * bool(operand.default)
            values, lacks_part = self._part(operand, operand.filled(own))
            names = arrays.names(values) if operand.path else values
            is_bad, is_empty = is_bad | lacks_part, is_empty | (arrays.lengths_of(names) == 0)
            columns.append(names if len(names) == size else take(names, np.zeros(size, np.int64)))
        tallies[report.NO_GROUP] += int((is_empty & ~is_bad).sum())
        return join_groups(columns), is_bad

    def _part(self, operand: Operand, values: pa.Array) -> tuple[pa.Array, np.ndarray]:
        """Returns the part of the values that is wanted, and which have none. Those raise, unless with --lenient."""
        if not operand.part:
            return values, np.zeros(len(values), bool)
        from cluster.inputs.records import parsing  # slow to import, for pyarrow.compute

        parts = parsing.part_of(values, operand.part)
        is_bad = ~arrow.present(parts) & (parts.null_count > values.null_count and parsing.is_filled(values))
        if is_bad.any() and not self._reading.lenient:
            kind = "a URL" if operand.part == "host" else "an ISO date, such as 2021-03-04, or a Unix time"
            field, value = split_part(operand.name)[0], _shown(values, is_bad)
            way_out = f"make it {kind}, or skip such records with --lenient"
            raise Unreadable(f"the field {field!r} holds {value}, which has no {operand.part}; {way_out}")
        return parts, is_bad


@lru_cache(maxsize=1024)
def _default_of(operand: Operand) -> pa.Array:
    """Returns the wanted part of a folder's value, which is null if it has none."""
    if not operand.part:
        return operand.filled()
    from cluster.inputs.records import parsing

    return parsing.part_of(operand.filled(), operand.part)


@lru_cache(maxsize=1024)
def _name_of(operand: Operand) -> str:
    return str(arrays.names(_default_of(operand))[0].as_py())


@lru_cache(maxsize=1024)
def _fails(condition: Condition, operand: Operand) -> bool:
    """Whether a condition fails for a folder's value. One that lacks the part is left for reading to refuse."""
    from cluster.inputs.records import comparing

    holds, _ = comparing.holds(condition, values := _default_of(operand))
    return bool(holds[0] == (condition.operator == "!=") and not (operand.default and values.null_count))


def _among(found: Sequence[FieldValues], records: int) -> np.ndarray:
    """Says which of the records have any of these values."""
    marks = np.zeros(records, bool)
    for each in found:
        marks[each.rows] = True
    return marks


def _places_among(groups: pa.Array, wanted: frozenset[str]) -> np.ndarray:
    return np.flatnonzero([group in wanted for group in groups.to_pylist()])


def _shown(values: pa.Array, chosen: np.ndarray) -> str:
    return fields.listing(arrays.names(values.slice(int(chosen.argmax()), 1)).to_pylist())
