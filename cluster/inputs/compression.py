"""Compressed files as streams: every member or frame, or a refusal.

The libraries' file objects won't do: those of bzip2 and xz take a damaged second member for the end of the file.
"""

from __future__ import annotations

import sys
from collections.abc import Callable, Iterator
from typing import Any

from cluster.config import KIB
from cluster.errors import Unreadable
from cluster.inputs.formats import COMPRESSIONS, ending_by_signature
from cluster.inputs.visit import BLOCK, Visit

# A decompressor copies the input that it has left over, so it gets little at a time.
_BITE = 128 * KIB
_LONGEST_ZSTD_WINDOW = 31  # as `zstd --long=31` writes


def unpacked(visit: Visit) -> Iterator[bytes]:
    """The file's bytes, in chunks of bounded size."""
    ending = visit.kind.compression
    if ending is None:
        return visit.chunks()
    if len(visit.head) >= 10 and (real := ending_by_signature(visit.head)) != ending:
        way_out = f"rename it to end in .{real}" if real else f"if it is already unpacked, rename it without .{ending}"
        raise Unreadable(f"it is not {COMPRESSIONS[ending]} data; {way_out}")
    bites = (chunk[at : at + _BITE] for chunk in visit.chunks() for at in range(0, len(chunk), _BITE))
    return _members(bites, COMPRESSIONS[ending], *_codec(ending))


def _members(bites: Iterator[bytes], name: str, new: Callable[[], Any], damage: type[Exception]) -> Iterator[bytes]:
    member, data = new(), b""
    while True:
        try:
            output = member.decompress(data, BLOCK)
        except damage:
            raise Unreadable(f"its {name} data is damaged; download or compress it again") from None
        yield output
        if member.eof:
            data = member.unused_data
            while not (data := data.lstrip(b"\0")):  # padding may follow a member
                if not (data := next(bites, b"")):
                    return
            member = new()
        else:
            data = getattr(member, "unconsumed_tail", b"")  # only zlib hands input back
            if not (output or data or (data := next(bites, b""))):
                raise Unreadable(f"its {name} data is cut off; download or compress it again")


def _codec(ending: str) -> tuple[Callable[[], Any], Any]:
    """How to make a decompressor for one member, and what it raises."""
    if ending == "gz":
        from zlib_ng import zlib_ng

        return lambda: zlib_ng.decompressobj(16 + zlib_ng.MAX_WBITS), zlib_ng.error
    if ending == "bz2":
        import bz2

        return bz2.BZ2Decompressor, OSError
    if ending == "xz":
        import lzma

        return lambda: lzma.LZMADecompressor(lzma.FORMAT_XZ), lzma.LZMAError
    if sys.version_info >= (3, 14):
        from compression import zstd
    else:
        from backports import zstd

    options: dict[int, int] = {zstd.DecompressionParameter.window_log_max: _LONGEST_ZSTD_WINDOW}
    return lambda: zstd.ZstdDecompressor(options=options), zstd.ZstdError
