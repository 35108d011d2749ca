"""Holds rows of counts as numpy arrays over Arrow's buffers, which is how kernels see them."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator
from functools import cached_property
from typing import NamedTuple

import numpy as np
import pyarrow as pa

from cluster import arrow, native
from cluster.config import MIB
from cluster.hashtable.kernels import SLACK
from cluster.native.library import Library
from cluster.ranking.kernels import View

# The text in one chunk of rows. Chunks of this size stay in the processor's cache, and pass through Redis fastest.
CHUNK_BYTES = 1 * MIB
USUAL_KEY_BYTES = 16


def kernels() -> Library:
    return native.load("cluster.ranking.kernels")


class Strings(NamedTuple):
    offsets: np.ndarray  # string i is text[offsets[i]:offsets[i + 1]]
    text: np.ndarray

    @classmethod
    def of(cls, strings: Iterable[str]) -> Strings:
        text, offsets = arrow.buffers_from([string.encode() for string in strings])
        return cls(offsets, text)

    @classmethod
    def from_arrow(cls, array: pa.Array) -> Strings:
        text, offsets = arrow.trimmed_buffers_of(array)
        return cls(offsets, text)

    @classmethod
    def of_numbers(cls, numbers: np.ndarray) -> Strings:
        """Takes the eight bytes of each number for a string."""
        return cls(8 * np.arange(len(numbers) + 1), np.ascontiguousarray(numbers, np.int64).view(np.uint8))

    @classmethod
    def blank(cls, rows: int) -> Strings:
        return cls(np.zeros(rows + 1, np.int64), np.empty(0, np.uint8))

    @classmethod
    def unfilled(cls, rows: int, size: int) -> Strings:
        offsets = np.empty(rows + 1, np.int64)
        offsets[0] = 0
        return cls(offsets, np.empty(size, np.uint8))

    @property
    def used(self) -> np.ndarray:
        return self.text[self.offsets[0] : self.offsets[-1]]

    def at(self, row: int) -> bytes:
        return self.slice(row, row + 1).used.tobytes()

    def slice(self, start: int, stop: int) -> Strings:
        return Strings(self.offsets[start : stop + 1], self.text[: self.offsets[stop]])

    def to_arrow(self) -> pa.Array:
        return arrow.from_buffers(self.text, self.offsets)


class Counts:
    """A chunk of rows, each with a key, perhaps a group, and numbers that are summed by those.

    The first column is the count, by which rows are ranked. In a count with --documents, the second is the documents.
    """

    def __init__(self, groups: Strings | None, keys: Strings, *columns: np.ndarray) -> None:
        self.groups, self.keys, self.columns, self.counts = groups, keys, columns, columns[0]
        self.texts = [groups, keys] if groups else [keys]

    @classmethod
    def from_arrow(cls, batch: pa.RecordBatch) -> Counts:
        """Views a batch that has perhaps a group, then a key, and from `count` on the numbers."""
        columns, first = batch.columns, batch.schema.names.index("count")
        *groups, keys = map(Strings.from_arrow, columns[:first])
        numbers = (each if each.type == pa.int64() else each.cast(pa.int64()) for each in columns[first:])
        return cls(groups[0] if groups else None, keys, *map(arrow.numbers_of, numbers))

    def to_arrow(self) -> pa.RecordBatch:
        columns = [*(column.to_arrow() for column in self.texts), *map(arrow.from_numbers, self.columns)]
        names = ["group", "key", "count", "documents", *map(str, range(len(columns)))][not self.groups :]
        return pa.RecordBatch.from_arrays(columns, names[: len(columns)])

    def __len__(self) -> int:
        return len(self.counts)

    @cached_property
    def view(self) -> View:
        """The rows as kernels take them."""
        columns = np.array([each.ctypes.data for each in self.columns])
        return View(
            group_offsets=self.groups and self.groups.offsets,
            group_text=self.groups and self.groups.text,
            key_offsets=self.keys.offsets,
            key_text=self.keys.text,
            counts=self.counts,
            columns=columns,
            width=len(columns),
            rows=len(self),
        )

    def with_columns(self, *columns: np.ndarray) -> Counts:
        return Counts(self.groups, self.keys, *columns)

    def slice(self, start: int, stop: int) -> Counts:
        groups = self.groups and self.groups.slice(start, stop)
        return Counts(groups, self.keys.slice(start, stop), *(numbers[start:stop] for numbers in self.columns))

    def cut(self, size: int) -> Iterator[Counts]:
        """Yields slices that are no larger than a chunk of `size`, or are one row."""
        if len(self) > 1 and max(sum(len(column.used) for column in self.texts), len(self) * USUAL_KEY_BYTES) > size:
            yield from self.slice(0, len(self) // 2).cut(size)
            yield from self.slice(len(self) // 2, len(self)).cut(size)
        elif len(self):
            yield self

    def take(self, rows: np.ndarray) -> Iterator[Counts]:
        shape = self.groups is not None, len(self.columns)
        return build_listed(lambda *rest: kernels().take_rows(self.view, *rest), rows, *shape, CHUNK_BYTES)

    def where(self, wanted: np.ndarray) -> Iterable[Counts]:
        """Returns the rows for which a boolean is set."""
        return [self] if wanted.all() else self.take(np.flatnonzero(wanted).astype(np.uint32))

    def group_starts(self) -> list[int]:
        """Returns the rows at which the group changes, the first included."""
        starts = np.empty(len(self), np.uint32)
        return starts[: kernels().find_groups(self.view, starts)].tolist()

    def group_runs(self) -> tuple[list[str], np.ndarray]:
        """Returns the group and the length of each run of rows that have one. Without groups, it is the empty one."""
        starts = self.group_starts() or [0]
        names = [self.groups.at(row).decode() if self.groups else "" for row in starts]
        return names, np.diff(starts, append=len(self))

    def by_group(self) -> Iterator[Counts]:
        """Yields a slice for each run of rows that have one group."""
        starts = self.group_starts() or [0]
        return filter(len, map(self.slice, starts, [*starts[1:], len(self)]))

    def first_group(self) -> str:
        return self.groups.at(0).decode() if self.groups else ""


def build(fill: Callable[[View, int], bool], grouped: bool, width: int, size: int) -> Iterator[Counts]:
    """Yields chunks that a kernel fills, with `size` bytes of text at most, unless one row has more.

    `fill(view, done)` appends what fits to a view, after `done` rows in earlier chunks, and says whether more remain.
    """
    rows, room, done, more = max(size // USUAL_KEY_BYTES, 1), size, 0, True
    while more:
        groups = Strings.unfilled(rows, room + SLACK) if grouped else None
        chunk = Counts(groups, Strings.unfilled(rows, room + SLACK), *np.empty((width, rows), np.int64))
        chunk.view.set(rows=0, most_rows=rows, most_bytes=room)
        more = fill(chunk.view, done)
        if filled := chunk.view.rows:
            done, room = done + filled, size
            yield chunk.slice(0, filled)
        else:
            room *= 2


def build_listed(
    append: Callable[[np.ndarray, int, View], object],
    listed: np.ndarray,
    grouped: bool,
    width: int,
    size: int,
) -> Iterator[Counts]:
    """Yields chunks that a kernel `append(listed, length, view)` fills with the listed rows, as far as they fit."""

    def fill(out: View, done: int) -> bool:
        append(listed[done:], len(listed) - done, out)
        return done + out.rows < len(listed)

    return build(fill, grouped, width, size)
