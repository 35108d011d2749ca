"""Applies --field, --where and --by to the records that any reader yields."""

from __future__ import annotations

from collections.abc import Generator, Iterable, Iterator, Sequence
from functools import partial
from itertools import chain
from typing import TYPE_CHECKING, NamedTuple, TypeGuard

import numpy as np
import pyarrow as pa

from cluster import arrow
from cluster.errors import Unreadable
from cluster.inputs import kernels as k
from cluster.inputs import report, strings
from cluster.inputs.formats import is_from_python
from cluster.inputs.open_piece import OpenPiece
from cluster.inputs.readers.csv_header import without_header
from cluster.inputs.readers.interface import reader_of
from cluster.inputs.readers.request import ReadRequest
from cluster.inputs.records import arrays, columnar, fields
from cluster.inputs.records.criteria import Criteria, Operand
from cluster.inputs.records.fields import ALL_KEYS, WantedKeys, listing
from cluster.inputs.records.required import UNDECIDED, note_fields
from cluster.inputs.records.tree import NO_TEXT, FollowedPath, Tree
from cluster.options.conditions import Condition, split_part
from cluster.ranking.groups import join_groups
from cluster.text import first_bad_byte

if TYPE_CHECKING:
    from cluster.inputs.readers.json import JsonBlock
    from cluster.inputs.records.comparing import ConditionTest

_ONE_STRING = [pa.string()], [pa.large_string()]
_WAY_OUT = "mend it, or skip what is bad with \0--lenient\0"


class TextBatch(NamedTuple):
    """The texts of some consecutive records and the group of each, as large strings. The texts may have holes."""

    texts: pa.Array
    groups: pa.Array | None
    rows: np.ndarray  # the record that each comes from; they never fall
    records: int  # with those that gave no text
    unwanted: np.ndarray  # for each record, whether it fails --where


def tree_of(batch: pa.RecordBatch | JsonBlock, wanted: WantedKeys) -> Tree:
    return Tree(batch if isinstance(batch, pa.RecordBatch) else batch.parse(wanted), wanted)


class Selector(ReadRequest):
    """Finds the texts of one piece. With `keep_empty`, a wanted record that has no text gives an empty one.

    With `keep_unwanted`, a record that fails --where gives its texts too.
    """

    def __init__(self, piece: OpenPiece, *, keep_empty: bool = False, keep_unwanted: bool = False) -> None:
        self._piece, self._reading, self._keep_empty = piece, piece.reading, keep_empty
        self.fields, self._keep_unwanted = self._reading.fields, keep_unwanted
        self._other_fields: list[str] = []  # of the tables that lack the counted ones
        # Whether the file is known to have a counted field. The first piece finds out for them all.
        self._has_field = not piece.first

    def batches(self) -> Generator[TextBatch]:
        """Yields the texts of the records that --where keeps. Raises Unreadable."""
        piece = self._piece
        if piece.format.is_json:
            self._begin(Criteria(piece.source.name, self._reading, self._first_record_has, has_schema=False))
        for batch in reader_of(piece.format).read(piece, self):
            if isinstance(batch, pa.RecordBatch) and not batch.num_columns:
                piece.tallies[report.LEFT_OUT] += len(batch)
                yield TextBatch(arrow.from_list([]), None, np.zeros(0, np.int64), len(batch), np.ones(len(batch), bool))
            elif self._is_all_texts(batch):
                texts, size = self._checked(arrays.spelled(batch[0])), len(batch)
                yield TextBatch(texts, None, np.arange(size), size, np.zeros(size, bool))
            else:
                yield self._select(batch)
        if self._other_fields and not hasattr(self, "_criteria"):
            raise _no_such_field(piece, self._other_fields)

    def _begin(self, criteria: Criteria) -> None:
        self._criteria, self._wanted = criteria, WantedKeys.of(criteria.paths)
        is_shadowed = any(each.path == each.name == "folder" for each in criteria.groups)
        self._piece.tallies[report.FOLDER_FIELD] = self._piece.first and is_shadowed
        note_fields(self._piece.tallies, self._reading, criteria.from_folders)
        self._has_field |= bool(criteria.folder_texts)
        self._comparisons: dict[Condition, ConditionTest] = {}

    def leaves(self, schema: pa.Schema) -> list[int] | None:
        def outline(wanted: WantedKeys) -> Tree:
            """A record of nulls, with every part that the schema has on the wanted paths."""
            used = [field for field in schema if fields.is_among(field.name, wanted.top)]
            nulls = [arrays.decoded(pa.nulls(1, field.type)) for field in used]
            return Tree(pa.RecordBatch.from_arrays(nulls, [field.name for field in used]), wanted)

        def has(path: str) -> bool:
            return outline(WantedKeys.of([path])).follow(path).is_met

        criteria = Criteria(self._piece.source.name, self._reading, has)
        tree = outline(wanted := WantedKeys.of(criteria.paths))
        followed = {path: tree.follow(path) for path in criteria.paths}
        met = {path for path in followed if followed[path].is_met}
        # The keys in a map or in JSON are in no schema, so only the records can tell.
        undecided = {path for path in followed if (tree.kinds[followed[path].passed] & k.OPEN).any()} - met
        present = (".".join(leaf.keys) for leaf in columnar.leaves_of(schema))
        if (met | undecided).isdisjoint(self.fields) and not criteria.folder_texts:
            self._other_fields += present
            return None
        self._begin(criteria)
        self._note_fields(met, present)
        self._piece.tallies[UNDECIDED] += bool(undecided)
        # A reader can test a condition by itself if its path leads to one scalar in each record, and no text is needed.
        self.conditions = [
            (condition, operand)
            for condition, operand in criteria.conditions
            if operand.path in met.difference(self.fields)
            and not self._keep_unwanted
            and not (outline(WantedKeys.of([operand.path])).kinds & (k.OPEN | k.LISTED)).any()
            and len(followed[operand.path].ends) == 1
        ]
        return columnar.leaves_on(schema, wanted)

    def _note_fields(self, met: set[str], present: Iterable[str]) -> None:
        self._has_field |= not met.isdisjoint(self.fields)
        note_fields(self._piece.tallies, self._reading, met, chain(present, self._criteria.given))

    def _from_start(self, paths: Sequence[str]) -> Iterator[Tree]:
        """Yields the batches of the whole file, and tallies nothing. It is for what no schema tells."""
        piece = self._piece.from_start()
        for batch in reader_of(piece.format).read(piece, Selector(piece, keep_unwanted=True)):
            yield tree_of(batch, WantedKeys.of(paths))

    def _first_record_has(self, path: str) -> bool:
        """Says whether the first record has a path. It stands in for a schema, since every piece can read it."""
        for tree in self._from_start([path]):
            for row in tree.rows[tree.kinds < k.BAD][:1]:
                return row in tree.rows[np.concatenate(tree.follow(path)[:2])]
        return False

    def _first_values(self, path: str) -> pa.Array:
        """Returns the values of a field in the file's first batch."""
        tree = next(self._from_start([path]))
        return tree.scalars(tree.texts_among(tree.follow(path).ends))

    def _is_all_texts(self, batch: pa.RecordBatch | JsonBlock) -> TypeGuard[pa.RecordBatch]:
        """Whether a batch is just the one counted column, with a string in each row."""
        is_plain = len(self.fields) == 1 and not (self._criteria.operands or self._criteria.folder_texts)
        return (
            is_plain
            and isinstance(batch, pa.RecordBatch)
            and batch.schema.types in _ONE_STRING
            and not batch[0].null_count
        )

    def _select(self, batch: pa.RecordBatch | JsonBlock) -> TextBatch:
        tallies, tree = self._piece.tallies, tree_of(batch, self._wanted)
        for path, value in self._criteria.folder_texts.items():
            tree.add_field(path, value, np.flatnonzero(~tree.records_of(tree.follow(path).ends)))
        self._batch, self._tree, self._is_bad = batch, tree, tree.records_of(tree.kinds >= k.BAD)
        if tree.problem:
            self._refuse(*tree.problem)
        self._followed = {path: self._follow(path) for path in self._criteria.paths}
        self._note_fields({path for path, found in self._followed.items() if found.is_met}, self._paths())
        if not (self._has_field or self._is_bad.all()):  # the search may go far beyond the piece
            if not any(each.follow(path).is_met for each in self._from_start(self.fields) for path in self.fields):
                raise _no_such_field(self._piece, self._paths())
            self._has_field = True

        values = np.concatenate([self._followed[path].ends for path in self.fields])
        conditions = self._criteria.conditions
        if conditions or self._keep_empty:  # a record without the fields stands for itself
            values = np.concatenate([values, tree.roots[~tree.records_of(values)]])
        values = every = values[np.argsort(tree.rows[values], kind="stable")]
        for condition, operand in conditions:
            values = self._sound(values)
            values = values[self._holds(condition, operand, values)]
        values = self._sound(values)
        is_wanted = tree.records_of(values) if conditions else ~self._is_bad
        is_unwanted = ~(is_wanted | self._is_bad)
        if self._keep_unwanted:
            values, is_wanted = every[tree.marks(values)[every] | is_unwanted[tree.rows[every]]], ~self._is_bad
        else:
            tallies[report.LEFT_OUT] += _count(is_unwanted)
        is_kept = tree.kinds[values] & NO_TEXT == 0
        is_empty = is_wanted & ~tree.records_of(values[is_kept])
        tallies[report.KEPT_EMPTY if self._keep_empty else report.NO_FIELD] += _count(is_empty)
        if self._keep_empty and is_empty.any():
            rows = tree.rows[values]
            is_kept |= is_empty[rows] & (np.diff(rows, prepend=-1) > 0)
        values, groups = values[is_kept], None
        if self._criteria.groups:
            groups = self._groups(values)
            is_kept = ~self._is_bad[tree.rows[values]]
            if self._reading.groups is not None:
                is_kept &= np.array([group in self._reading.groups for group in groups.to_pylist()], bool)
            values, groups = values[is_kept], arrays.gathered(groups, np.flatnonzero(is_kept))
        tallies[report.BAD_RECORDS] += _count(self._is_bad)
        return TextBatch(self._texts(values), groups, tree.rows[values], len(tree.roots), is_unwanted)

    def _sound(self, values: np.ndarray) -> np.ndarray:
        """Leaves out the values of malformed records."""
        return values[~self._is_bad[self._tree.rows[values]]] if self._is_bad.any() else values

    def _refuse(self, row: int, problem: str) -> None:
        """Refuses the file for a malformed record, unless with --lenient."""
        if self._reading.lenient:
            return
        if not isinstance(self._batch, pa.RecordBatch):
            self._batch.refuse(row, problem)
        raise Unreadable(f"{f'row {self.row + row}: ' if self.row else ''}{problem}; {_WAY_OUT}")

    def _follow(self, path: str) -> FollowedPath:
        tree = self._tree
        found = tree.follow(path)
        rows = tree.rows[found.textless[tree.kinds[found.textless] & k.NULL == 0]]
        if len(rows) and not self._reading.lenient:
            parts = (each for each in self._paths() if each.lower().startswith(f"{path}.".lower().partition("*")[0]))
            way_out = f"add `.*` to its name for all of it, or name a part: {listing(parts) or 'it has none'}"
            self._refuse(rows[0], f"the field {path!r} holds an object with no {fields.TEXT!r} ({way_out})")
        self._is_bad[rows] = True
        return found

    def _paths(self) -> Iterator[str]:
        """Yields the paths in the batch, for a message. They are found only if they are asked for."""
        yield from tree_of(self._batch, ALL_KEYS).paths()

    def _operand(
        self, operand: Operand, texts: np.ndarray, *, as_numbers: bool = False
    ) -> tuple[np.ndarray, pa.Array, np.ndarray, int]:
        """Finds what a --by or --where names beside some texts. An object without a value gets the default.

        Returns each text's object, the values, each value's object, and how many texts have a value of their own.
        """
        tree = self._tree
        objects, found, owners = tree.beside(texts, self._followed[str(operand.path)])
        values, is_lacking = tree.scalars(found), tree.marks(objects) & ~tree.marks(owners)
        if self._reading.lenient and not self._piece.format.is_typed:  # a group's name can't have holes
            values = strings.mended(values)
        if (
            as_numbers
            and not (operand.part or operand.default)
            and (tree.kinds[found] & (k.INTEGER | k.FRACTION)).all()
        ):
            values = tree.typed(found) or values
        if len(lacking := np.flatnonzero(is_lacking)):
            filler = pa.nulls(len(lacking), values.type)
            if operand.default is not None:
                values, filler = arrays.spelled(values), arrays.repeated(operand.default, len(lacking))
            values, owners = pa.concat_arrays([values, filler]), np.concatenate([owners, lacking])
        return objects, self._part(operand, values, owners), owners, _count(~is_lacking[objects])

    def _part(self, operand: Operand, values: pa.Array, owners: np.ndarray) -> pa.Array:
        """Returns the wanted part of each value. One that has none makes its record malformed."""
        if not operand.part:
            return values
        from cluster.inputs.records import parsing  # slow to import, for pyarrow.compute

        parts = parsing.part_of(values, operand.part)
        is_bad = ~arrow.present(parts) & (parts.null_count > values.null_count and parsing.is_filled(values))
        if is_bad.any() and not self._reading.lenient:
            kind = "a URL" if operand.part == "host" else "an ISO date, such as 2021-03-04, or a Unix time"
            field, value = split_part(operand.name)[0], parsing.shown(values, is_bad)
            way_out = f"make it {kind}, or skip such records with \0--lenient\0"
            raise Unreadable(f"the field {field!r} holds {value}, which has no {operand.part}; {way_out}")
        self._is_bad[self._tree.rows[owners[is_bad]]] = True
        return parts

    def _holds(self, condition: Condition, operand: Operand, texts: np.ndarray) -> np.ndarray:
        """Says for which texts a condition holds. Of several values, one is enough."""
        from cluster.inputs.records import comparing  # slow to import, for pyarrow.compute

        objects, values, owners, _ = self._operand(operand, texts, as_numbers=condition.kind == "number")
        comparison = comparing.ConditionTest(condition, self._piece, partial(self._first_values, str(operand.path)))
        holds = self._comparisons.setdefault(condition, comparison).holds(values)
        return self._tree.marks(owners[holds])[objects] != (condition.operator == "!=")

    def _groups(self, texts: np.ndarray) -> pa.Array:
        columns = [
            self._names(each, texts) if each.path else arrays.repeated(each.default, len(texts))
            for each in self._criteria.groups
        ]
        is_empty = np.any([arrays.lengths_of(names) == 0 for names in columns], axis=0)
        self._piece.tallies[report.NO_GROUP] += len(self._sound(texts[is_empty]))
        return join_groups(columns)

    def _names(self, operand: Operand, texts: np.ndarray) -> pa.Array:
        """Returns the value of a --by for each text."""
        objects, values, owners, with_own = self._operand(operand, texts)
        self._piece.tallies[report.OWN_GROUPS + operand.name] += with_own
        if operand.default:
            self._piece.tallies[report.FOLDERS_GROUPS + operand.name] += len(texts) - with_own
        names, places = arrays.names(values), np.empty(len(self._tree.kinds), np.int64)
        places[owners] = np.arange(len(owners))
        if (places[owners] != np.arange(len(owners))).any():
            codes = arrow.numbers_of(names.dictionary_encode().indices, np.int32)
            rows = self._tree.rows[owners[codes != codes[places[owners]]]]
            for row in rows[:1]:
                self._refuse(row, f"the field {operand.path!r} holds several values, and \0--by\0 needs one")
            self._is_bad[rows] = True
        return arrays.gathered(names, places[objects])

    def _texts(self, values: np.ndarray) -> pa.Array:
        """Spells the values, with an empty text for each that has none."""
        is_text = self._tree.kinds[values] & NO_TEXT == 0
        texts = self._checked(arrays.spelled(self._tree.scalars(values[is_text])), has_halves=self._tree.has_halves)
        if is_text.all():
            return texts
        data, offsets = arrow.buffers_of(texts)
        return arrow.from_buffers(data, offsets[np.append(0, is_text.cumsum())])

    def _checked(self, texts: pa.Array, *, has_halves: bool = False) -> pa.Array:
        """Puts a hole for each lone surrogate, and with --lenient for each byte that is not UTF-8.

        JSON and Python may hold the former, and no writer of Arrow's types is kept from the latter.
        """
        piece = self._piece
        if not (piece.format.is_typed or has_halves) or strings.all_valid(texts):
            return texts
        mended = []
        for text in arrow.to_list(texts):
            parts = strings.ENCODED_SURROGATE.split(text) if has_halves or is_from_python(piece.source) else [text]
            piece.tallies[report.HALF_CHARACTERS] += len(parts) - 1
            if piece.format.is_typed and max(map(first_bad_byte, parts)) >= 0:
                if not self._reading.lenient:
                    named = " or ".join(map(repr, self.fields))
                    problem = f"row {self.row} or one soon after is not valid UTF-8 in the field {named}"
                    raise Unreadable(f"{problem}; {_WAY_OUT}")
                parts = [strings.with_holes(part, piece.tallies) for part in parts]
            mended.append(strings.HOLE_BYTE.join(parts))
        return arrow.from_list(mended)


def _no_such_field(piece: OpenPiece, present: Iterable[str]) -> Unreadable:
    wanted = " or ".join(map(repr, piece.reading.fields))
    way_out = "name one with \0--field\0"
    if piece.format.is_text:
        way_out += f", or if it holds no records, read it with {piece.advice('--as', 'text')}"
    if piece.format.is_separated and piece.header != "no":
        way_out += f"; if its first row is data, {without_header(piece)}"
    return Unreadable(f"it has no field {wanted}, only {listing(present) or 'empty records'}; {way_out}")


def _count(marks: np.ndarray) -> int:
    return int(np.count_nonzero(marks))
