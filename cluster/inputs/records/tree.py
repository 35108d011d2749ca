"""A batch of records as a tree of their values, and the one way in which a path is followed through it."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import suppress
from itertools import islice
from typing import NamedTuple

import numpy as np
import pyarrow as pa

from cluster import arrow
from cluster.inputs import kernels as k
from cluster.inputs.kernels import LISTED, NULL, OBJECT, OPEN, STRING
from cluster.inputs.records import arrays, fields
from cluster.inputs.records.fields import EVERY, TEXT, WantedKeys, folded
from cluster.inputs.records.json_values import JsonValues

NO_TEXT = NULL | OBJECT | k.BAD
_TYPES = {STRING: pa.large_string(), k.INTEGER: pa.int64(), k.FRACTION: pa.float64(), k.BOOLEAN: pa.bool_()}
_EXACT_DIGITS = 15  # of a whole number in a float
_MOST_DESCRIBED = 100_000  # values that a message may look through


class FollowedPath(NamedTuple):
    """Where a path leads in a tree."""

    ends: np.ndarray  # the scalars and nulls that it reaches
    textless: np.ndarray  # the objects that it ends at, which have no text and are no items of a list
    passed: np.ndarray  # for each value of the tree, whether some of the path is left there

    @property
    def is_met(self) -> bool:
        return bool(len(self.ends) or len(self.textless))


class Tree:
    """The values of some records that may lie on the wanted paths. Each is known by its number.

    The arrays `kinds`, `owners`, `codes` and `rows` give each value's kind, the object that it lies in, its key there
    and its record. Lists leave no trace but the bit LISTED, as their items lie in the object that holds the list.
    A record owns itself, and has the code 0.
    """

    def __init__(self, records: pa.RecordBatch | JsonValues, wanted: WantedKeys) -> None:
        self._wanted, self._size = wanted, 0
        self._codes: dict[str | None, int] = {None: 0}
        self._spellings: dict[str, list[str]] = {}  # the keys, by their folded form
        self._parts: list[tuple[np.ndarray, ...]] = []
        self._scalars: dict[int, pa.Array] = {}  # the values of each part, by the number of its first
        self.problem: tuple[int, str] | None = None  # the first record with malformed JSON, and what is wrong
        self.has_halves = False  # whether a string may hold a lone surrogate
        if isinstance(records, JsonValues):
            roots = np.flatnonzero(records.key_numbers == 0)
            self._add_json(records, roots, 0, np.arange(len(roots)), 0)
        else:
            rows = np.arange(len(records))
            self._add(records.to_struct_array(), rows, 0, rows, 0, wanted.top)
        self._join()

    def add_field(self, key: str, value: str | None, rows: np.ndarray) -> None:
        """Gives some records one more field."""
        self._add(arrays.repeated(value, len(rows)), self.roots[rows], self._code(key), rows)
        self._join()

    def _join(self) -> None:
        joined = (np.concatenate(each) if len(each) > 1 else each[0] for each in zip(*self._parts, strict=True))
        self.kinds, self.owners, self.codes, self.rows = joined
        self._is_root = self.codes == 0
        self.roots = np.flatnonzero(self._is_root)

    def _code(self, key: str) -> int:
        if key not in self._codes:
            self._codes[key] = len(self._codes)
            self._spellings.setdefault(folded(key), []).append(key)
        return self._codes[key]

    def _codes_of(self, keys: pa.Array) -> np.ndarray:
        """The code of each of some large strings."""
        if len(keys) > k.SHARED_KEYS and len((distinct := keys.dictionary_encode()).dictionary) < len(keys):
            return self._codes_of(distinct.dictionary)[arrow.numbers_of(distinct.indices, np.int32)]
        return np.array([self._code(key.decode(errors="surrogateescape")) for key in arrow.to_list(keys)], np.int64)

    def _append(self, values: pa.Array, *columns: np.ndarray) -> np.ndarray:
        self._parts.append(columns)
        self._scalars[self._size] = values
        self._size += len(values)
        return np.arange(self._size - len(values), self._size)

    def _add(
        self,
        values: pa.Array,
        owners: np.ndarray,
        code: np.ndarray | int,
        rows: np.ndarray,
        listed: int = 0,
        names: frozenset[str] | None = None,
    ) -> None:
        """Adds a decoded Arrow array. A null still has the parts of its type, so that a schema can be followed too."""
        is_json, values = isinstance(values.type, pa.JsonType), arrays.unlabelled(values)
        kind, codes, is_null = values.type, np.broadcast_to(code, len(values)), ~arrow.present(values)
        is_map = pa.types.is_map(kind)
        if is_json:
            filled = np.flatnonzero(~is_null)
            parsed = JsonValues.of_column(arrays.gathered(arrays.spelled(values), filled), self._wanted)
            lines = filled[parsed.owners[parsed.key_numbers == 0]]
            self._add_json(parsed, owners[lines], codes[lines], rows[lines], listed)
            kinds = np.full(values.null_count, NULL | OPEN)
            self._append(pa.nulls(len(kinds)), kinds, owners[is_null], codes[is_null], rows[is_null])
        elif arrays.is_list(kind) and not is_map:
            items, lengths = arrays.items_of(values)
            empty = np.flatnonzero(lengths == 0)
            for each, lists in (
                (items, np.repeat(np.arange(len(values)), lengths)),
                (pa.nulls(len(empty), items.type), empty),
            ):
                if len(lists):
                    self._add(each, owners[lists], codes[lists], rows[lists], LISTED)
        else:
            bits = (
                OBJECT | OPEN
                if is_map
                else OBJECT
                if pa.types.is_struct(kind)
                else STRING
                if arrays.is_string(kind)
                else 0
            )
            if pa.types.is_floating(kind):  # NaN is pandas' mark for a missing value
                is_null |= np.isnan(arrow.numbers_of(values, f"f{kind.byte_width}"))
            added = self._append(values, is_null + np.int64(bits | listed), owners, codes, rows)
            if is_map:
                entries, lengths = arrays.items_of(values)
                (keys, items), maps = entries.flatten(), np.repeat(np.arange(len(values)), lengths)
                self._add(items, added[maps], self._codes_of(arrays.spelled(keys)), rows[maps])
            elif bits == OBJECT:
                used = [name for name in kind.names if fields.is_among(name, names or self._wanted.inner)]
                fields.require_distinct(used)
                children = dict(zip(kind.names, values.flatten(), strict=True))
                for name in used:
                    self._add(children[name], added, self._code(name), rows)

    def _add_json(
        self, parsed: JsonValues, owners: np.ndarray, code: np.ndarray | int, rows: np.ndarray, listed: int
    ) -> None:
        """Adds parsed JSON. The other arguments are for the values that its lines hold themselves."""
        is_outer = parsed.key_numbers == 0
        outer, rows = np.flatnonzero(is_outer), rows[is_outer.cumsum() - 1]
        kinds, inner, codes = parsed.kinds, parsed.owners + self._size, self._codes_of(parsed.keys)[parsed.key_numbers]
        if parsed.may_repeat_keys:  # the last use of a key wins
            pairs = np.unique(np.where(is_outer, -1, inner * len(self._codes) + codes), return_inverse=True)[1]
            np.maximum.at(last := np.zeros_like(pairs), pairs, parsed.members)
            codes[parsed.members < last[pairs]] = -1
        inner[outer], codes[outer] = owners, code
        kinds[outer] |= listed
        self._append(parsed.texts, kinds, inner, codes, rows)
        self.has_halves |= parsed.has_halves
        for bad in np.flatnonzero(kinds >= k.BAD)[:1]:
            self.problem = self.problem or (rows[bad], parsed.problem(bad))

    def follow(self, path: str) -> FollowedPath:
        """Finds where a path leads. A key may hold dots, and in each object the longest one wins."""
        parts = path.split(".")
        reached = np.zeros((len(parts) + 1, self._size), bool)  # after each number of parts
        reached[0] = self._is_root
        for start, part in enumerate(parts):
            if part == EVERY:
                reached[start + 1] |= reached[start][self.owners] & (self.codes > 0)
                continue
            left = reached[start].copy()
            for end in range(len(parts), start, -1):
                reached[end, self._take_members(left, ".".join(parts[start:end]))] = True
        ends = reached[-1]
        if len(parts) > 1 and folded(parts[-1]) == TEXT:  # a string stands for an object with just a text
            ends |= reached[-2] & (self.kinds & STRING > 0)
        is_object, textless = self.kinds & OBJECT > 0, np.zeros(self._size, bool)
        while (left := ends & is_object).any():  # and an object for its text
            ends &= ~left
            ends[self._take_members(left, TEXT)] = True
            textless |= left & (self.kinds & LISTED == 0)
        return FollowedPath(np.flatnonzero(ends), np.flatnonzero(textless), np.logical_or.reduce(reached[:-1]))

    def _take_members(self, objects: np.ndarray, name: str) -> np.ndarray:
        """Returns what the marked objects hold under the key that a name stands for. It unmarks those that do."""
        found, first = [self.roots[:0]], None
        for key in sorted(alike := self._spellings.get(folded(name), []), key=name.__ne__):
            owners = self.owners[members := np.flatnonzero(self.codes == self._codes[key])]
            if key != name:  # then an object must not have two such keys
                first = objects.copy() if first is None else first
                if (first[owners] & ~objects[owners]).any():
                    fields.match([each for each in alike if each != name], name)
            found.append(members[objects[owners]])
            objects[owners] = False
        return np.concatenate(found)

    def beside(self, texts: np.ndarray, other: FollowedPath) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Relates texts to the values of another path, through the innermost object that both paths pass.

        Returns that object for each text; the values in those objects, without nulls; and the object for each of them.
        """
        while not (is_there := other.passed[texts]).all():
            texts = np.where(is_there, texts, self.owners[texts])
        is_shared = self.marks(texts)
        values = above = self.texts_among(other.ends)
        found = [(values[:0], above[:0])]
        while len(values):
            is_there, goes_on = is_shared[above], ~self._is_root[above]
            found.append((values[is_there], above[is_there]))
            values, above = values[goes_on], self.owners[above[goes_on]]
        values, above = map(np.concatenate, zip(*found, strict=True))
        return texts, values, above

    def texts_among(self, values: np.ndarray) -> np.ndarray:
        """Leaves out nulls, objects and malformed lines."""
        return values[self.kinds[values] & NO_TEXT == 0]

    def scalars(self, values: np.ndarray) -> pa.Array:
        """Returns some scalars as an array. They keep their type if they come from one column, and else are spelled."""
        if not len(values):
            return arrow.from_list([])
        firsts = np.array(list(self._scalars))
        low, high = firsts[firsts.searchsorted([values.min(), values.max()], "right") - 1]
        if low == high:
            return arrays.gathered(self._scalars[low], values - low)
        parts = _grouped(firsts[firsts.searchsorted(values, "right") - 1])
        spelled = [
            arrays.spelled(arrays.gathered(self._scalars[first], values[parts[first]] - first)) for first in parts
        ]
        return arrays.take(pa.concat_arrays(spelled), np.argsort(np.concatenate(list(parts.values()))))

    def typed(self, values: np.ndarray) -> pa.Array | None:
        """Returns scalars of JSON as strings, numbers or booleans; None unless one of those keeps them all exact."""
        cells, kinds = self.scalars(values), self.kinds[values] & ~LISTED
        mix = int(np.bitwise_or.reduce(kinds))
        if mix == k.FRACTION | k.INTEGER and arrays.lengths_of(cells)[kinds == k.INTEGER].max() <= _EXACT_DIGITS:
            mix = k.FRACTION
        with suppress(KeyError, pa.ArrowInvalid):
            return cells.cast(_TYPES[mix])
        return None

    def marks(self, values: np.ndarray) -> np.ndarray:
        """Says for each value of the tree whether it is one of these."""
        marks = np.zeros(self._size, bool)
        marks[values] = True
        return marks

    def records_of(self, values: np.ndarray) -> np.ndarray:
        """Says for each record whether it holds any of these values."""
        marks = np.zeros(len(self.roots), bool)
        marks[self.rows[values]] = True
        return marks

    def members(self) -> dict[str, np.ndarray]:
        """The values that lie in the records themselves, by their keys, in the order in which those first come."""
        names, codes = list(self._codes), np.where(self._is_root[self.owners], self.codes, 0)
        return {str(names[code]): values for code, values in _grouped(codes).items() if code > 0}

    def paths(self) -> Iterator[str]:
        """Yields every path that --field could take, with repeats."""
        names, paths = list(self._codes), list[str]()
        for kind, owner, code in islice(zip(self.kinds, self.owners, self.codes, strict=True), _MOST_DESCRIBED):
            paths.append(f"{paths[owner]}{names[code]}." if code else "")
            if code > 0 and not kind & OBJECT:
                yield paths[-1][:-1]


def _grouped(numbers: np.ndarray) -> dict[int, np.ndarray]:
    """The places at which each distinct number stands."""
    order = np.argsort(numbers, kind="stable")
    runs = np.split(order, np.flatnonzero(np.diff(numbers[order])) + 1)
    return {int(numbers[run[0]]): run for run in runs if len(run)}
