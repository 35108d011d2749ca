"""Gives the records of any reader whole, with their types, as a graph or `import` takes them."""

from __future__ import annotations

import json
from collections.abc import Iterator, Mapping, Sequence
from typing import Any, TypeAlias

import numpy as np
import pyarrow as pa

from cluster import arrow
from cluster.errors import Unreadable
from cluster.inputs import kernels as k
from cluster.inputs import report, strings
from cluster.inputs.crashes import crash_refused
from cluster.inputs.open_piece import OpenPiece
from cluster.inputs.readers import text
from cluster.inputs.readers.interface import reader_of
from cluster.inputs.readers.json import JsonBlock
from cluster.inputs.readers.request import UNNAMED, ReadRequest
from cluster.inputs.records import arrays, columnar, fields
from cluster.inputs.records.json_values import JsonValues
from cluster.inputs.records.tree import Tree

Record: TypeAlias = dict[str, Any]
Records: TypeAlias = pa.RecordBatch | list[Record]

_DECODER = json.JSONDecoder(strict=False)  # a raw tab in a string can mean nothing else


def records_in(piece: OpenPiece, columns: Sequence[str] | None, whole_files: bool = False) -> Iterator[Records]:
    """Yields the records in file order, in batches whose schemas may differ. JSON with no Arrow type comes as dicts.

    `columns` match as --field does, and come out as they are spelled here; None asks for all. Where one is lacking, the
    names of the other columns come with nulls, so that the caller can say what there is. A file without records gives
    one for each line or, with `whole_files`, one in all.
    """
    request = _Columns(piece, columns)
    read = text.whole_record if whole_files and not piece.format.has_fields else reader_of(piece.format).read
    with crash_refused(piece):
        for batch in read(piece, request):
            yield request.of_json(batch) if isinstance(batch, JsonBlock) else request.of_table(batch)


def keys_in(piece: OpenPiece, wanted: Sequence[str]) -> list[str]:
    """Returns the names in a file's header or schema, without reading a row; or else those in its first records."""
    keys: list[str] = []

    class HeaderOnly(ReadRequest):
        fields = wanted

        def leaves(self, schema: pa.Schema) -> None:
            keys.extend(schema.names)

    if isinstance(first := next(reader_of(piece.format).read(piece, HeaderOnly()), None), JsonBlock):
        return list(Tree(first.parse(fields.ALL_KEYS), fields.ALL_KEYS).members())
    return keys


class _Columns(ReadRequest):
    """Asks for some columns by name, or for all."""

    def __init__(self, piece: OpenPiece, wanted: Sequence[str] | None) -> None:
        self._piece, self._wanted, self.fields = piece, wanted, wanted or piece.reading.fields

    def _chosen(self, names: Sequence[str]) -> dict[str, str]:
        """The name in the file of each column that is read, by the name that it was asked for by."""
        if self._wanted is None:
            return {name: name for name in names}
        return {name: key for name in self._wanted if (key := fields.match(names, name)) is not None}

    def _others(self, names: Sequence[str], chosen: Mapping[str, str]) -> list[str]:
        is_lacking = len(chosen) < len(self._wanted or ())
        return [name for name in dict.fromkeys(names) if is_lacking and name not in chosen.values()]

    def leaves(self, schema: pa.Schema) -> list[int]:
        self._schema, keys = schema, set(self._chosen(schema.names).values())
        fields.require_distinct([name for name in schema.names if name in keys])
        return [number for number, leaf in enumerate(columnar.leaves_of(schema)) if leaf.keys[0] in keys]

    def of_table(self, batch: pa.RecordBatch) -> Records:
        if self._piece.format.is_typed and not strings.is_sound(batch):
            raise Unreadable(f"a string in row {self.row} or soon after is not valid UTF-8; write the file again")
        chosen, rows = self._chosen(self._schema.names), len(batch)
        columns = {}
        for name, key in chosen.items():
            column, field = batch[key], self._schema.field(key)
            if self._piece.format.is_typed:  # whether it was read as a dictionary must not show in its type
                kind = arrays.decoded(pa.nulls(0, field.type)).type
                columns[name] = column if column.type == kind else column.cast(kind)
            # A separator at the end of each row makes no column.
            elif self._wanted or field.metadata != UNNAMED or arrays.lengths_of(column).any():
                columns[name] = self._mended(column)
        columns |= {name: pa.nulls(rows) for name in self._others(self._schema.names, chosen)}
        batch = pa.record_batch(columns) if columns else batch.select([])
        if any(isinstance(leaf.kind, pa.JsonType) for leaf in columnar.leaves_of(batch.schema)):
            return [_parsed(record, pa.struct(batch.schema)) for record in batch.to_pylist()]
        return batch

    def of_json(self, block: JsonBlock) -> Records:
        wanted = fields.ALL_KEYS if self._wanted is None else fields.WantedKeys.of(self._wanted)
        tree = Tree(parsed := block.parse(wanted), wanted)
        if tree.problem and not self._piece.reading.lenient:
            block.refuse(*tree.problem)
        if not (tree.problem or parsed.has_halves) and (batch := self._typed(tree, parsed)):
            return batch
        records = []
        for row, value in enumerate(tree.roots.tolist()):
            try:
                records.append(self._record(parsed, value))
            except ValueError as error:
                if not self._piece.reading.lenient:
                    block.refuse(row, str(error).partition(";")[0])
                self._piece.tallies[report.BAD_RECORDS] += 1
        return records

    def _typed(self, tree: Tree, parsed: JsonValues) -> pa.RecordBatch | None:
        """The wanted columns, if each is there, under one key, and holds scalars, or lists of them, of one type."""
        members = tree.members()
        chosen, has_rivals = self._chosen(list(members)), len(set(map(fields.folded, members))) < len(members)
        if self._wanted and (has_rivals or len(chosen) < len(self._wanted)):
            return None
        columns = {name: self._column(tree, parsed, members[key]) for name, key in chosen.items()}
        return None if any(column is None for column in columns.values()) else pa.record_batch(columns)

    def _column(self, tree: Tree, parsed: JsonValues, values: np.ndarray) -> pa.Array | None:
        """The values under one key, with a null for each record that has none."""
        values, size = values[tree.kinds[values] != k.NULL], len(tree.roots)
        if not len(values):
            return pa.nulls(size)
        is_there, depths = tree.records_of(values), parsed.depths[values] - parsed.depths[tree.owners[values]]
        if is_listed := depths.max() == 2:
            is_empty_list = (depths == 1) & (tree.kinds[values] == k.NULL | k.LISTED)
            values, depths = values[~is_empty_list], depths[~is_empty_list] - 1
        if (depths != 1).any() or (cells := tree.typed(values)) is None:
            return None
        cells = self._mended(cells)
        if is_listed:
            offsets = tree.rows[values].searchsorted(np.arange(size + 1)).astype(np.int32)
            buffers = [arrow.bitmap(is_there), pa.py_buffer(offsets)]
            return pa.Array.from_buffers(pa.list_(cells.type), size, buffers, children=[cells])
        return arrays.spread(cells, is_there)

    def _mended(self, column: pa.Array) -> pa.Array:
        return strings.mended(column) if self._piece.reading.lenient and column.type == pa.large_string() else column

    def _record(self, parsed: JsonValues, value: int) -> Record:
        """One record as Python's values. Raises ValueError."""
        record = _record_at(parsed, value)
        if self._wanted is not None:
            chosen = self._chosen(names := list(record))
            record = dict.fromkeys(self._others(names, chosen)) | {name: record[key] for name, key in chosen.items()}
        if parsed.has_halves and strings.SURROGATE.search(spelled := json.dumps(record, ensure_ascii=False)):
            if not self._piece.reading.lenient:
                raise ValueError("a string holds a lone surrogate, which is half a character")
            record = json.loads(strings.SURROGATE.sub("\ufffd", spelled))
        return record


def records_on_line(line: str) -> list[Record]:
    """Reads one line of JSON as a file's. Raises ValueError."""
    parsed = JsonValues(line.encode(), fields.WantedKeys.of([]))
    return [_record_at(parsed, value) for value, key in enumerate(parsed.key_numbers) if not key]


def _record_at(parsed: JsonValues, value: int) -> Record:
    """Builds a record that the kernel has checked. Raises ValueError if it is malformed."""
    if parsed.kinds[value] == k.BAD:
        raise ValueError(parsed.problem(value))
    return _DECODER.decode(parsed.spelling(value)) if parsed.kinds[value] & k.OBJECT else {}


def _parsed(value: Any, kind: pa.DataType) -> Any:
    """Replaces each text of Arrow's JSON type by its value."""
    if value is None or not (isinstance(kind, pa.JsonType) or kind.num_fields):
        return value
    if isinstance(kind, pa.JsonType):
        try:
            return _DECODER.decode(value)
        except (ValueError, RecursionError):
            raise Unreadable(f"a JSON column holds {value[:40]!r}, which is not valid JSON; mend it") from None
    if pa.types.is_struct(kind):
        items = value.values() if isinstance(value, dict) else value  # a map's entry is a pair
        parts = [_parsed(item, field.type) for item, field in zip(items, kind, strict=True)]
        return dict(zip(value, parts, strict=True)) if isinstance(value, dict) else tuple(parts)
    return [_parsed(item, kind.field(0).type) for item in value]
