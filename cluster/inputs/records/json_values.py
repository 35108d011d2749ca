"""Runs the kernel that checks JSON and copies out the values under the wanted keys."""

from __future__ import annotations

import mmap
import unicodedata
from functools import lru_cache

import numpy as np
import numpy.typing as npt
import pyarrow as pa

from cluster import arrow, config, native
from cluster.inputs import kernels as k
from cluster.inputs.records.fields import EVERY, WantedKeys
from cluster.model import Blob
from cluster.native.library import address

_LARGE = 8 * config.MIB


class JsonValues:
    """The values in some lines of JSON that may lie on the wanted paths, in the order of the text.

    Each array has an item for each value; `kernels` says what they mean. A line that `holds_records` has objects.
    Nothing here checks that the lines are UTF-8.
    """

    def __init__(self, lines: Blob, wanted: WantedKeys, *, holds_records: bool = True) -> None:
        self.data, size = _padded(memoryview(lines)), len(lines)
        most = size // 2 + 3  # since a value and what follows it take two bytes
        table, key_edges = _room(most * k.VALUE_FIELDS, np.uint32).reshape(most, -1), _room(most + 1, np.int64)
        texts, keys = (_room(size + k.JSON_SLACK, np.uint8) for _ in range(2))
        key_edges[:2] = 0
        state = k.JsonState(
            holds_records=holds_records,
            most_items=config.MOST_JSON_ITEMS,
            deepest=config.DEEPEST_JSON,
            top_names=_beginnings(wanted.top),
            inner_names=_beginnings(wanted.inner),
            table=table,
            texts=texts,
            key_texts=keys,
            key_edges=key_edges,
            brackets=_room(config.DEEPEST_JSON + 1, k.Bracket),
            keys=1,
        )
        native.load(k.__name__).parse_lines(state, self.data, size)

        table[state.values, k.COPY] = state.copied
        columns = table[: state.values + 1].T.astype(np.int64, order="C")
        noted = columns[:, :-1]
        self.kinds, self.owners, self.key_numbers, self.members, self.starts, self.ends, _, self.depths = noted
        self.texts = arrow.from_buffers(texts[: state.copied + 1], columns[k.COPY])
        self.keys = arrow.from_buffers(keys, key_edges[: state.keys + 1])
        self.has_halves, self.may_repeat_keys = bool(state.halves), bool(state.may_repeat)

    @classmethod
    def of_column(cls, column: pa.Array, wanted: WantedKeys) -> JsonValues:
        """Takes large strings that each hold one value of any kind."""
        data, offsets = arrow.buffers_of(column)
        lines = _room(offsets[-1] - offsets[0] + len(column), np.uint8)
        native.load(k.__name__).as_lines(data, offsets, len(column), lines)
        return cls(lines.data, wanted, holds_records=False)

    def spelling(self, value: int) -> str:
        return str(self.data[self.starts[value] : self.ends[value]], "utf-8", "replace")

    def problem(self, value: int) -> str:
        """Words what is wrong with the line that a BAD value stands for."""
        rest = self.spelling(value)[:24].strip()
        return {
            k.MALFORMED: f"not valid JSON ({f'at {rest!r}' if rest else 'it ends too early'})",
            k.NO_OBJECT: "a value is not an object with fields",
            k.TOO_MANY: f"a record has over {config.MOST_JSON_ITEMS:,} keys and values (give each of its parts a line)",
            k.TOO_DEEP: f"a record is nested too deeply (over {config.DEEPEST_JSON} levels)",
        }[self.members[value]]


def _room(size: int, dtype: npt.DTypeLike) -> np.ndarray:
    """Room for the worst case, which costs only where it is used. NumPy would take huge pages for a large one."""
    length = size * np.dtype(dtype).itemsize
    return np.frombuffer(mmap.mmap(-1, length, mmap.MAP_PRIVATE), dtype) if length >= _LARGE else np.empty(size, dtype)


def _padded(lines: memoryview) -> memoryview:
    """The same lines, with a last line end and slack after it. Most blocks lie in a larger buffer, and need no copy."""
    whole = memoryview(lines.obj)
    if lines[-1:] == b"\n" and address(lines) + len(lines) + k.JSON_SLACK <= address(whole) + whole.nbytes:
        return lines
    padded = _room(len(lines) + k.JSON_SLACK, np.uint8)
    padded[: len(lines)], padded[len(lines) :] = lines, ord("\n")
    return padded.data


@lru_cache(maxsize=64)
def _beginnings(names: frozenset[str]) -> np.ndarray | None:
    """The names as the kernel compares them. They are decomposed, since a key's accent may follow its plain letter."""
    spellings = (unicodedata.normalize("NFD", name).encode("utf-8", "surrogatepass")[:8] for name in names)
    words = [int.from_bytes(spelling, "little") | k.LOWER_CASE for spelling in spellings]
    return None if EVERY in names else np.array([*words, 0], np.uint64)
