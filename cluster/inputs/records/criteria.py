"""Applies --where and --by to the texts that a reader has found in a file's records."""

from __future__ import annotations

from collections import Counter
from collections.abc import Callable, Sequence
from functools import lru_cache
from typing import NamedTuple
from urllib.parse import unquote

import numpy as np
import pyarrow as pa

from cluster import arrow
from cluster.conditions import Condition, split_part
from cluster.errors import Unreadable
from cluster.inputs import report
from cluster.inputs.records import arrays, fields
from cluster.inputs.records.arrays import take
from cluster.inputs.records.columns import FieldValues, TextBatch, Texts
from cluster.options import FILES_FOLDER, Reading
from cluster.ranking.groups import join_groups, join_values

_NULL_FOLDER = "__HIVE_DEFAULT_PARTITION__"


class Operand(NamedTuple):
    """Where one file's records get the value that a --by or --where names."""

    name: str  # as it was given
    path: str | None  # in each record; None if all of them have the one `value`
    part: str | None = None  # of a URL or a date
    value: str | None = None
    is_field: bool = True  # rather than the file's name or folder

    def values(self, found: FieldValues | None = None) -> pa.Array:
        """Returns a value or a list for each text, or else the one value of them all."""
        if found and self.path is not None:
            return found.beside[self.path]
        return arrow.with_nulls([None if self.value is None else self.value.encode()])


class Criteria:
    """The --where and --by of a job, as they apply to one file.

    `has` says whether the file has a field. A real one called `folder` or `a:host` outranks the name's other meaning.
    """

    def __init__(self, name: str, reading: Reading, has: Callable[[str], bool] = lambda path: False) -> None:
        self._reading, self._has = reading, has
        folder, slash, _ = name.rpartition("/")
        self.given = _fields_of(folder)
        own = {"file": name, "folder": folder or slash or ".", FILES_FOLDER: folder or slash or "."}
        self.groups = [
            Operand(by, None, value=own[by], is_field=False)
            if by in own and not (by == "folder" and has(by))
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
        self._examples: dict[Condition, str] = {}

    def _operand(self, name: str) -> Operand:
        path, part = split_part(name)
        if part and (fields.match(self.given, name) is not None or self._has(name)):
            path, part = name, None
        if (key := fields.match(self.given, path)) is not None:
            return Operand(name, None, part, self.given[key])
        return Operand(name, path, part)

    def rules_out(self) -> bool:
        """Whether the file's folders show that none of its records is wanted."""
        given = [(condition, operand) for condition, operand in self.conditions if operand.path is None]
        return not all(_may_hold(condition, operand) for condition, operand in given)

    def group_of_file(self) -> str:
        """Returns the group of a file that has no records. Raises Unreadable."""
        if not any(operand.is_field for operand in self.groups):  # quick, for many small files
            return join_values([operand.value or "" for operand in self.groups])
        groups, is_bad = self._groups(None, 1)
        if is_bad.any():
            raise Unreadable("its folder gives no date or URL for --by; rename that, or leave it out with --exclude")
        return str(groups[0].as_py())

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
                groups, lacks_part = self._groups(each, len(each.rows), tallies)
                is_bad[each.rows[lacks_part]] = True
            parts.append(Texts(each.values, groups, each.rows))
        if is_bad.any():
            tallies[report.BAD_RECORDS] += int(is_bad.sum())
            parts = [part.taken(np.flatnonzero(~is_bad[part.rows])) for part in parts]
        return TextBatch(parts, records)

    def _holds(
        self, condition: Condition, operand: Operand, found: FieldValues, is_bad: np.ndarray, tallies: Counter[str]
    ) -> np.ndarray:
        """Says for which texts a condition holds. Of several values, one is enough."""
        from cluster.inputs.records import comparing  # slow to import, for pyarrow.compute

        values, owners = operand.values(found), np.arange(len(found.rows))
        if arrays.is_list(values.type):
            values, lengths = arrays.items_of(values)
            owners = np.repeat(owners, lengths)
        values, lacks_part = self._part(operand, values)
        holds, is_unfit, lacks_part = (
            np.broadcast_to(each, len(owners)) for each in (*comparing.holds(condition, values), lacks_part)
        )
        is_bad[found.rows[owners[lacks_part]]] = True
        if is_unfit.any():
            example = self._examples.setdefault(condition, _shown(values, is_unfit))
            tallies[report.UNFIT + f"{condition.text}\0{example}"] += int(is_unfit.sum())
        return (np.bincount(owners[holds], minlength=len(found.rows)) > 0) != (condition.operator == "!=")

    def _groups(
        self, found: FieldValues | None, size: int, tallies: Counter[str] | None = None
    ) -> tuple[pa.Array, np.ndarray]:
        """Returns each text's group, and whether it lacks a part that --by needs."""
        columns, is_bad, is_empty = [], np.zeros(size, bool), np.zeros(size, bool)
        for operand in self.groups:
            values, lacks_part = self._part(operand, operand.values(found))
            names = arrays.names(values) if operand.is_field else values
            is_bad, is_empty = is_bad | lacks_part, is_empty | (arrays.lengths_of(names) == 0)
            columns.append(take(names, np.zeros(size, np.int64)) if operand.path is None else names)
        if tallies is not None:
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
def _fields_of(folder: str) -> dict[str, str | None]:
    """Returns the fields that folders such as `lang=en` give, spelled as Hive, Spark and Arrow write them."""
    pairs = (name.partition("=") for name in folder.split("/"))
    return {
        unquote(key): None if value == _NULL_FOLDER else unquote(value, errors="backslashreplace")
        for key, equals, value in pairs
        if key and equals
    }


@lru_cache(maxsize=1024)
def _may_hold(condition: Condition, operand: Operand) -> bool:
    """Whether a condition holds for a folder's value, or else reading must say what is wrong with that."""
    from cluster.inputs.records import comparing, parsing

    values = parsing.part_of(operand.values(), operand.part) if operand.part else operand.values()
    holds, _ = comparing.holds(condition, values)
    return bool(holds[0] != (condition.operator == "!=") or (operand.value and values.null_count))


def _among(found: Sequence[FieldValues], records: int) -> np.ndarray:
    """Says which of the records have any of these values."""
    marks = np.zeros(records, bool)
    for each in found:
        marks[each.rows] = True
    return marks


def _shown(values: pa.Array, chosen: np.ndarray) -> str:
    return fields.listing(arrays.names(values.slice(int(chosen.argmax()), 1)).to_pylist())
