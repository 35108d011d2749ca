"""Decompresses every member or frame of a stream, and refuses one that is cut off or damaged.

The libraries' file objects won't do: those of bzip2 and xz take a damaged second member for the end of the file.
"""

from __future__ import annotations

import sys
from collections import deque
from collections.abc import Callable, Iterator
from itertools import chain, islice
from typing import Any

from cluster.config import KIB, MIB
from cluster.errors import Unreadable

# A decompressor copies the input that it has left over, so it gets little at a time.
_INPUT_SIZE = 128 * KIB
_INPUTS_AHEAD = 8
_LONGEST_ZSTD_WINDOW = 31  # as `zstd --long=31` writes
WITHOUT_THREAD = 4 * MIB  # of output, so that a small file, or a look at the start of a large one, starts no thread


class CutOff(Unreadable):
    """Compressed data that ends too early."""

    def __init__(self, name: str) -> None:
        super().__init__(f"its {name} data is cut off; download or compress it again")


class DamagedData(Unreadable):
    """Compressed data that can't be decoded, or fails its checksum."""

    def __init__(self, name: str) -> None:
        super().__init__(f"its {name} data is damaged; download or compress it again")


def inseparable(name: str) -> Unreadable:
    return Unreadable(f"its text holds {name} data of its own, so workers can't divide it; unpack it, or give -m 1")


def decompressed(chunks: Iterator[bytes], name: str, size: int) -> Iterator[bytes]:
    """Yields what the chunks unpack to, at most `size` bytes at a time. `name` is a value of `formats.COMPRESSIONS`.

    In a large file, a second thread unpacks the next bytes while the caller uses these. It never reads `chunks`.
    """
    inputs = chain(
        (chunk[at : at + _INPUT_SIZE] for chunk in chunks for at in range(0, len(chunk), _INPUT_SIZE)), [b""]
    )
    waiting: deque[bytes] = deque()
    steps, unpacked = _steps(iter(waiting.popleft, b""), name, size), 0

    def unpack_some() -> list[bytes]:
        outputs, room = [], size
        while waiting and room > 0:
            outputs.append(next(steps, b""))
            room -= len(outputs[-1])
        return outputs

    while unpacked < WITHOUT_THREAD:
        waiting.extend(islice(inputs, 1 - len(waiting)))
        if (output := next(steps, None)) is None:
            return
        unpacked += len(output)
        yield output

    from concurrent.futures import ThreadPoolExecutor

    with ThreadPoolExecutor(1, "decompress") as thread:
        outputs: list[bytes] = []
        while True:
            waiting.extend(islice(inputs, _INPUTS_AHEAD - len(waiting)))
            if not waiting:
                break
            coming = thread.submit(unpack_some)
            yield from outputs
            outputs = coming.result()
    yield from outputs


def _steps(inputs: Iterator[bytes], name: str, size: int) -> Iterator[bytes]:
    """Yields the output, in steps that may be empty. No step takes more than one of the inputs."""
    (new, damage), member = _codec(name), None
    for data in inputs:
        while member or (data := data.lstrip(b"\0")):  # padding may follow a member
            member = member or new()
            try:
                output = member.decompress(data, size)
            except damage:
                raise DamagedData(name) from None
            yield output
            if member.eof:
                data, member = member.unused_data, None
            elif not ((data := getattr(member, "unconsumed_tail", b"")) or output):  # only zlib hands input back
                break
        yield b""
    if member:
        raise CutOff(name)


def _codec(name: str) -> tuple[Callable[[], Any], Any]:
    """How to make a decompressor for one member, and what it raises."""
    if name == "gzip":
        from zlib_ng import zlib_ng

        return lambda: zlib_ng.decompressobj(16 + zlib_ng.MAX_WBITS), zlib_ng.error
    if name == "bzip2":  # for a stream; a file is read several times faster by `bzip2.Bzip2File`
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
