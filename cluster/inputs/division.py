"""Finds where a piece of a compressed file starts and ends, and decodes from there.

An *entry* is a place from which such a file can be decoded: a zstd frame or a bzip2 block. A piece has
what lies between the first entry at or after its start and the first at or after its end. The file's start is surely an
entry, and each piece checks that its decoding ends exactly at the next piece's. So a false entry can't go unnoticed.
"""

from __future__ import annotations

from collections import deque
from collections.abc import Callable, Iterator
from contextlib import suppress
from functools import partial
from itertools import islice
from typing import NamedTuple

from cluster.config import KIB, MIB
from cluster.inputs import formats
from cluster.inputs.compression import CutOff, DamagedData, decompressed, inseparable, zstd_module
from cluster.inputs.encodings import marked_encoding
from cluster.inputs.open_piece import BLOCK, OpenPiece

_FRAME = b"\x28\xb5\x2f\xfd"
# Most zstd files are one frame. Unless a second starts this early, later pieces don't read all their bytes to seek one.
_LONGEST_FIRST_FRAME = 32 * MIB
_TRIED = 384 * KIB  # three of zstd's blocks, so that a frame that is stored inside one is seen to end in nonsense
_MOST_STEPS = 64  # or every tiny frame before some damage would be followed all the way to it


class Division(NamedTuple):
    """The decompressed bytes from a piece's entry on."""

    own: Iterator[bytes]
    following: Iterator[bytes]  # to the end of the file


def is_divisible(piece: OpenPiece) -> bool:
    """Whether the file's content lets each piece read its own part. All of its pieces get the same answer."""
    encoding = marked_encoding(piece.head) or piece.named_as.encoding
    if not formats.is_divisible(piece.format, piece.compression, encoding):
        return False
    if piece.compression != "zstd":
        return True
    with suppress(zstd_module().ZstdError):  # reading will name the damage
        stated_size = zstd_module().get_frame_info(piece.raw_head).decompressed_size or 0
        if stated_size > max(piece.source.size, _LONGEST_FIRST_FRAME):
            return False  # it has one frame, or very few
    return _first_frame(piece, 1, _LONGEST_FIRST_FRAME) is not None


def divide(piece: OpenPiece, start: int, end: int) -> Division | None:
    """The bytes that belong to a range of the file, or None if it has no entry."""
    entry: Callable[[int, int], int | None]
    decode: Callable[[int, int], Iterator[bytes]]
    size, entry, decode = piece.source.size, partial(_first_frame, piece), partial(_frames, piece)
    if piece.compression == "bzip2":
        file = piece.bzip2()
        size, entry, decode = 8 * size, file.first_block, file.chunks
    if (first := start and entry(start, end)) is None:
        return None
    last = entry(end, piece.source.size) or size
    return Division(decode(first, last), decode(last, size))


def _first_frame(piece: OpenPiece, start: int, stop: int) -> int | None:
    """The first signature in a range from which the data decodes for a while."""
    for offset in range(start, min(stop, piece.source.size), BLOCK):
        piece.check_wanted()
        data, at = piece.read_at(offset, min(BLOCK, stop - offset) + len(_FRAME) - 1, progress=False), -1
        while (at := data.find(_FRAME, at + 1)) >= 0:
            try:
                tried = iter([piece.read_at(offset + at, _TRIED, progress=False)])
                for _ in islice(decompressed(tried, "zstd", MIB), _MOST_STEPS):
                    piece.check_wanted()
            except CutOff:
                if offset + at + _TRIED >= piece.source.size:
                    continue
            except DamagedData:
                continue
            return offset + at
    return None


def _frames(piece: OpenPiece, start: int, stop: int) -> Iterator[bytes]:
    try:
        yield from decompressed(piece.stored(start, stop), "zstd", BLOCK)
    except CutOff:
        if stop == piece.source.size:
            raise
        # A frame runs past the next piece's entry. Reading on shows whether that is for damage.
        deque(decompressed(piece.stored(start, piece.source.size), "zstd", BLOCK), maxlen=0)
        raise inseparable("zstd") from None
