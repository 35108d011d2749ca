"""Holds rows of counts as numpy arrays over Arrow's buffers, which is how kernels see them."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np
import pyarrow as pa

from cluster import arrow, native
from cluster.config import MIB
from cluster.hashtable.kernels import SLACK
from cluster.native.library import Library
from cluster.ranking.kernels import MOST_BYTES, MOST_ROWS, ROWS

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


@dataclass(eq=False)
class Counts:
    """A chunk of rows, each with a key, its count and perhaps a group and a number of documents."""

    groups: Strings | None
    keys: Strings
    counts: np.ndarray
    documents: np.ndarray | None = None

    @classmethod
    def from_arrow(cls, batch: pa.RecordBatch) -> Counts:
        """Views a batch with the columns key and count, perhaps after a group and before `documents`."""
        columns, size = batch.columns, 1 + (batch.schema.names[-1] == "documents")
        *groups, keys = map(Strings.from_arrow, columns[:-size])
        numbers = (each if each.type == pa.int64() else each.cast(pa.int64()) for each in columns[-size:])
        return cls(groups[0] if groups else None, keys, *map(arrow.numbers_of, numbers))

    def to_arrow(self) -> pa.RecordBatch:
        columns = [*(column.to_arrow() for column in self.texts), *map(arrow.from_numbers, self._numbers)]
        names = ["group", "key"][-len(self.texts) :] + ["count", "documents"][: len(self._numbers)]
        return pa.RecordBatch.from_arrays(columns, names)

    def __len__(self) -> int:
        return len(self.counts)

    @property
    def texts(self) -> list[Strings]:
        return [self.groups, self.keys] if self.groups else [self.keys]

    @property
    def has_documents(self) -> bool:
        return self.documents is not None

    @property
    def size(self) -> int:
        """The bytes of memory that it takes."""
        return sum(array.nbytes for array in [*self._numbers, *(part for column in self.texts for part in column)])

    @property
    def _numbers(self) -> list[np.ndarray]:
        return [self.counts] if self.documents is None else [self.counts, self.documents]

    @cached_property
    def view(self) -> np.ndarray:
        """The addresses and sizes that kernels take. They are good for as long as this object lives."""
        arrays = [*(self.groups or (None, None)), *self.keys, self.counts, self.documents]
        return np.array([*(0 if array is None else array.ctypes.data for array in arrays), len(self), 0, 0], np.int64)

    def slice(self, start: int, stop: int) -> Counts:
        groups = self.groups and self.groups.slice(start, stop)
        return Counts(groups, self.keys.slice(start, stop), *(numbers[start:stop] for numbers in self._numbers))

    def cut(self, size: int) -> Iterator[Counts]:
        """Yields slices that are no larger than a chunk of `size`, or are one row."""
        if len(self) > 1 and max(sum(len(column.used) for column in self.texts), len(self) * USUAL_KEY_BYTES) > size:
            yield from self.slice(0, len(self) // 2).cut(size)
            yield from self.slice(len(self) // 2, len(self)).cut(size)
        elif len(self):
            yield self

    def take(self, rows: np.ndarray) -> Iterator[Counts]:
        shape = self.groups is not None, self.has_documents
        return build_listed(lambda *rest: kernels().take_rows(self.view, *rest), rows, *shape, CHUNK_BYTES)

    def group_starts(self) -> list[int]:
        """Returns the rows at which the group changes, the first included."""
        starts = np.empty(len(self), np.uint32)
        return list(starts[: kernels().find_groups(self.view, starts)].tolist())


def build(fill: Callable[[np.ndarray, int], bool], grouped: bool, documents: bool, size: int) -> Iterator[Counts]:
    """Yields chunks that a kernel fills, with `size` bytes of text at most, unless one row has more.

    `fill(view, done)` appends what fits to a view, after `done` rows in earlier chunks, and says whether more remain.
    """
    rows, room, done, more = max(size // USUAL_KEY_BYTES, 1), size, 0, True
    while more:
        groups = Strings.unfilled(rows, room + SLACK) if grouped else None
        chunk = Counts(groups, Strings.unfilled(rows, room + SLACK), *np.empty((1 + documents, rows), np.int64))
        view = chunk.view
        view[ROWS], view[MOST_ROWS], view[MOST_BYTES] = 0, rows, room
        more = fill(view, done)
        if filled := int(view[ROWS]):
            done, room = done + filled, size
            yield chunk.slice(0, filled)
        else:
            room *= 2


def build_listed(
    append: Callable[[np.ndarray, int, np.ndarray], object],
    listed: np.ndarray,
    grouped: bool,
    documents: bool,
    size: int,
) -> Iterator[Counts]:
    """Does as `build`, for a kernel `append(listed, length, view)` that adds the listed rows as far as they fit."""

    def fill(out: np.ndarray, done: int) -> bool:
        append(listed[done:], len(listed) - done, out)
        return bool(done + out[ROWS] < len(listed))

    return build(fill, grouped, documents, size)
