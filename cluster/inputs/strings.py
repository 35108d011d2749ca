"""Checks and mends UTF-8. A byte that can't be decoded becomes a *hole*: a marker byte that ends a word."""

from __future__ import annotations

import codecs
import re
from collections import Counter
from collections.abc import Iterator
from typing import Any

import numpy as np
import pyarrow as pa

from cluster import arrow
from cluster.inputs import report
from cluster.model import Blob
from cluster.text import first_bad_byte
from cluster.text.sink import HOLE

HOLE_BYTE = bytes([HOLE])
HOLE_CHARACTER = HOLE_BYTE.decode("utf-8", "surrogateescape")
SURROGATE = re.compile("[\ud800-\udfff]")
ENCODED_SURROGATE = re.compile(rb"\xed[\xa0-\xbf][\x80-\xbf]")  # by Python's "surrogatepass"

_HOLES = "cluster-holes"


def _holes(error: Any) -> tuple[str, int]:
    return HOLE_CHARACTER * (error.end - error.start), error.end


codecs.register_error(_HOLES, _holes)


def transcoded(chunks: Iterator[bytes], encoding: str) -> Iterator[bytes]:
    """Converts to UTF-8, with a hole for each byte that can't be decoded."""
    for text in codecs.iterdecode(chunks, encoding, _HOLES):
        yield text.encode("utf-8", "surrogateescape")


def with_holes(data: Blob, tallies: Counter[str]) -> bytes:
    """Puts a hole for each byte that is not UTF-8, and tallies them, with no Python call for each."""
    original = np.frombuffer(data, np.uint8)
    marked = np.frombuffer(str(data, "utf-8", "surrogateescape").encode("utf-8", "replace"), np.uint8)
    holed = np.where(marked == original, original, HOLE).tobytes()
    tallies[report.BAD_BYTES] += holed.count(HOLE_BYTE)
    return holed


def all_valid(strings: pa.Array) -> bool:
    """Whether each string of a large_string array is UTF-8. Arrow's own check costs as much as reading Parquet."""
    if not len(strings):
        return True
    data, offsets = arrow.buffers_of(strings)
    firsts = np.asarray(data)[offsets[offsets < offsets[-1]]]
    return first_bad_byte(data[offsets[0] : offsets[-1]]) < 0 and not (firsts & 0xC0 == 0x80).any()


def is_sound(batch: pa.RecordBatch) -> bool:
    """Whether a batch is well-formed, and its strings at any depth are UTF-8."""
    try:
        for column in batch.columns:
            column.validate()
            if not (column.type in (pa.string(), pa.large_string()) and all_valid(arrow.widened(column))):
                column.validate(full=True)
    except pa.ArrowInvalid:
        return False
    return True


def mended(strings: pa.Array) -> pa.Array:
    """Puts U+FFFD for what is not UTF-8, for places where a hole can't go."""
    if all_valid(strings):
        return strings
    return arrow.with_nulls([value and value.decode(errors="replace").encode() for value in arrow.to_list(strings)])
