"""When two rows have the same key, which comes first, and which bucket a key belongs to."""

from __future__ import annotations

import datetime
import numbers
import zlib
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa

from cluster import native
from cluster.graph.batches import Batch, build, integers, nulls_in, raw, supplied
from cluster.graph.values import Mistake, Objects, kind_of, values_of

Order = tuple[tuple[str, bool], ...]  # columns, each with whether it descends
SLOTS_PER_ROW = 2


class Groups(NamedTuple):
    """Groups are numbered in the order of their first rows."""

    ids: np.ndarray  # each row's group
    firsts: np.ndarray  # each group's first row

    @property
    def size(self) -> int:
        return len(self.firsts)


def group(batch: Batch, by: Sequence[str]) -> Groups:
    groups = Groups(np.zeros(len(batch), np.int64), np.zeros(min(1, len(batch)), np.int64))
    for name in by:
        groups = _number_column(name, batch[name], groups if groups.size > 1 else None)
    return groups


def gather(ids: np.ndarray, size: int) -> tuple[np.ndarray, np.ndarray]:
    """The rows in stable order of their ids, and the `size + 1` edges between the ids in that order."""
    order, edges = np.empty(len(ids), np.int64), _edges(ids, size)
    _kernels().order_rows(np.ascontiguousarray(ids, np.int64), len(ids), edges.copy(), order)
    return order, edges


def sizes(ids: np.ndarray, size: int) -> np.ndarray:
    """How many rows each id has."""
    counts = np.zeros(size, np.int64)
    _kernels().count_rows(np.ascontiguousarray(ids, np.int64), len(ids), counts)
    return counts


def sorted_rows(batch: Batch, order: Order) -> np.ndarray:
    """Stable, with NaN and then None last in either direction."""
    import pyarrow.compute as pc

    columns = {name: _sortable(name, batch[name]) for name, _ in order}
    sort_keys = [(pc.field(name), "descending" if descends else "ascending") for name, descends in order]
    return raw(pc.sort_indices(build(columns, len(batch)), sort_keys))


def buckets_of(batch: Batch, by: Sequence[str], buckets: int) -> np.ndarray:
    """Equal keys get the same bucket on every host, whichever type their columns have in this batch."""
    batch, hashes = supplied(batch, by), np.zeros(len(batch), np.int64)
    for name in by:
        digests = _portable_digests(name, batch[name])
        if batch[name].null_count:
            digests = np.where(nulls_in(batch[name]), 0, digests)
        _kernels().fold_digests(digests, len(batch), hashes)
    return ((hashes >> 32) & 0xFFFF_FFFF) * buckets >> 32


def _kernels() -> Any:
    return native.load("cluster.graph.kernels")


def _edges(ids: np.ndarray, size: int) -> np.ndarray:
    return np.concatenate([[0], np.cumsum(sizes(ids, size))])


def _number(digests: np.ndarray, within: Groups | None, texts: pa.Array | None = None) -> Groups:
    rows = len(digests)
    outer, edges = (within.ids, _edges(within.ids, within.size)) if within else (0, np.array([0, rows]))
    edges *= SLOTS_PER_ROW
    slots, ids, firsts = np.zeros(edges[-1], np.uint32), np.empty(rows, np.int64), np.empty(rows, np.int64)
    data, offsets = (0, 0) if texts is None else _text_buffers(texts)
    _kernels().find_homes(digests, rows, outer, edges, ids)
    size = _kernels().number_rows(digests, rows, data, offsets, outer, edges, slots, ids, firsts)
    return Groups(ids, firsts[:size])


def _number_column(name: str, column: pa.Array, within: Groups | None = None) -> Groups:
    """Rows that are apart `within` those groups stay apart."""
    kind = kind_of(column.type)
    if _compared_in_python(column.type):
        known: dict[Any, int] = {}
        try:
            ids = [known.setdefault(_frozen(value), len(known)) for value in values_of(column)]
        except TypeError as error:
            raise Mistake(f"column {name!r} can't be a key ({error}); make it text or a tuple") from None
        return _number(np.array(ids, np.int64), within)
    if kind in ("str", "bytes"):
        groups = _number(_text_digests(column), within, column)
    elif kind == "int":
        groups = _number(raw(column), within)
    elif kind == "float":
        groups = _number(_float_bits(raw(column, np.float64)), within)
    else:
        groups = _number(raw(column.dictionary_encode().indices.cast(pa.int64())), within)
    return _number(np.where(nulls_in(column), -1, groups.ids), within) if column.null_count else groups


def _compared_in_python(arrow_type: pa.DataType) -> bool:
    return isinstance(arrow_type, pa.BaseExtensionType) or pa.types.is_nested(arrow_type)


def _frozen(value: Any) -> Any:
    if isinstance(value, list | tuple):
        return tuple(map(_frozen, value))
    if isinstance(value, dict):
        return frozenset((key, _frozen(each)) for key, each in value.items())
    return frozenset(value) if isinstance(value, set) else value


def _sortable(name: str, column: pa.Array) -> pa.Array:
    if not _compared_in_python(column.type):
        return column
    groups = _number_column(name, column)
    distinct = values_of(column.take(integers(groups.firsts)))
    try:
        order = sorted((each for each in range(groups.size) if distinct[each] is not None), key=distinct.__getitem__)
    except (TypeError, ArithmeticError) as error:
        raise Mistake(f"column {name!r} has no order ({error}); sort by a column of numbers or text") from None
    ranks = np.zeros(groups.size, np.int64)
    ranks[order] = np.arange(len(order))
    return pa.array(ranks[groups.ids], mask=nulls_in(column))


def _text_buffers(texts: pa.Array) -> tuple[int, np.ndarray]:
    data = texts.buffers()[2]
    return 0 if data is None else data.address, raw(texts, extra=1)


def _text_digests(texts: pa.Array) -> np.ndarray:
    digests = np.empty(len(texts), np.int64)
    _kernels().digest_texts(*_text_buffers(texts), len(texts), digests)
    return digests


def _float_bits(floats: np.ndarray) -> np.ndarray:
    """Both zeros are one key, and so are all NaNs."""
    return np.where(floats == 0, 0.0, np.where(np.isnan(floats), np.nan, floats)).view(np.int64)


def _portable_digests(name: str, column: pa.Array) -> np.ndarray:
    kind = kind_of(column.type)
    if kind == "int" and isinstance(column.type, Objects):
        return _float_bits(np.array([max(-1e300, min(1e300, value or 0)) for value in values_of(column)], np.float64))
    if kind in ("int", "float"):
        return _float_bits(raw(column, np.int64 if kind == "int" else np.float64).astype(np.float64))
    if kind in ("str", "bytes"):
        return _text_digests(column)
    groups = _number_column(name, column)
    distinct = values_of(column.take(integers(groups.firsts)))
    return np.array([_portable_hash(value) for value in distinct], np.int64)[groups.ids]


def _portable_hash(value: Any) -> int:
    """Python's own hash of a string differs from process to process. Values that we don't know share one hash."""
    if isinstance(value, str):
        return zlib.crc32(value.encode(errors="replace"))
    if isinstance(value, list | tuple):
        return hash(tuple(map(_portable_hash, value)))
    if isinstance(value, numbers.Number | datetime.timedelta):
        return hash(value) if value == value else 0
    if isinstance(value, datetime.datetime):
        return hash(value - datetime.datetime(1970, 1, 1, tzinfo=value.tzinfo and datetime.UTC))
    return value.toordinal() if isinstance(value, datetime.date) else 0
