"""Decompresses every member or frame of a file, and refuses one that is cut off or damaged.

The libraries' file objects won't do: those of bzip2 and xz take a damaged second member for the end of the file.
"""

from __future__ import annotations

import sys
from collections.abc import Callable, Iterator
from typing import Any

from cluster.config import KIB
from cluster.errors import Unreadable

# A decompressor copies the input that it has left over, so it gets little at a time.
_INPUT_SIZE = 128 * KIB
_LONGEST_ZSTD_WINDOW = 31  # as `zstd --long=31` writes


def decompressed(chunks: Iterator[bytes], name: str, size: int) -> Iterator[bytes]:
    """Yields what the chunks unpack to, at most `size` bytes at a time. `name` is a value of `formats.COMPRESSIONS`."""
    inputs = (chunk[at : at + _INPUT_SIZE] for chunk in chunks for at in range(0, len(chunk), _INPUT_SIZE))
    new, damage = _codec(name)
    member, data = new(), b""
    while True:
        try:
            output = member.decompress(data, size)
        except damage:
            raise Unreadable(f"its {name} data is damaged; download or compress it again") from None
        yield output
        if member.eof:
            data = member.unused_data
            while not (data := data.lstrip(b"\0")):  # padding may follow a member
                if not (data := next(inputs, b"")):
                    return
            member = new()
        else:
            data = getattr(member, "unconsumed_tail", b"")  # only zlib hands input back
            if not (output or data or (data := next(inputs, b""))):
                raise Unreadable(f"its {name} data is cut off; download or compress it again")


def _codec(name: str) -> tuple[Callable[[], Any], Any]:
    """How to make a decompressor for one member, and what it raises."""
    if name == "gzip":
        from zlib_ng import zlib_ng

        return lambda: zlib_ng.decompressobj(16 + zlib_ng.MAX_WBITS), zlib_ng.error
    if name == "bzip2":
        import bz2

        return bz2.BZ2Decompressor, OSError
    if name == "xz":
        import lzma

        return lambda: lzma.LZMADecompressor(lzma.FORMAT_XZ), lzma.LZMAError
    if sys.version_info >= (3, 14):
        from compression import zstd
    else:
        from backports import zstd

    options: dict[int, int] = {zstd.DecompressionParameter.window_log_max: _LONGEST_ZSTD_WINDOW}
    return lambda: zstd.ZstdDecompressor(options=options), zstd.ZstdError
