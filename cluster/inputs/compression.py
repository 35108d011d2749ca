"""Decompresses every member or frame of a stream, and refuses one that is cut off or damaged.

The libraries' file objects won't do: those of bzip2 and xz take a damaged second member for the end of the file.
"""

from __future__ import annotations

import sys
from collections import deque
from collections.abc import Callable, Iterator
from importlib import import_module
from itertools import chain, islice
from typing import Any

from cluster.config import KIB, MIB
from cluster.errors import Unreadable

# A decompressor copies the input that it has left over, so it gets little at a time.
_INPUT_SIZE = 128 * KIB
_INPUTS_AHEAD = 8
_LONGEST_ZSTD_WINDOW = 31  # as `zstd --long=31` writes
# The first bytes of a zstd frame, of a dictionary, and of the frame in which a crawl keeps one.
_FRAME, _DICTIONARY, _DICTIONARY_FRAME = b"\x28\xb5\x2f\xfd", b"\x37\xa4\x30\xec", b"\x5d\x2a\x4d\x18"
_LARGEST_DICTIONARY = 16 * MIB
_MOST_STEPS = 256  # in unpacking one, which is enough for that size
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
    return Unreadable(f"its text holds {name} data of its own, so workers can't divide it; unpack it, or give \0-m 1\0")


def decompressed(chunks: Iterator[bytes], name: str, size: int) -> Iterator[bytes]:
    """Yields what the chunks unpack to, at most `size` bytes at a time. `name` is a value of `formats.COMPRESSIONS`.

    In a large file, a second thread unpacks the next bytes while the caller uses these. It never reads `chunks`.
    """
    dictionary, chunks = _with_dictionary(chunks) if name == "zstd" else (b"", chunks)
    inputs = chain(
        (chunk[at : at + _INPUT_SIZE] for chunk in chunks for at in range(0, len(chunk), _INPUT_SIZE)), [b""]
    )
    waiting: deque[bytes] = deque()
    steps, unpacked = _steps(iter(waiting.popleft, b""), name, size, dictionary), 0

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


def _with_dictionary(chunks: Iterator[bytes]) -> tuple[bytes, Iterator[bytes]]:
    """The dictionary that a .warc.zst may have in its first frame, which zstd itself skips; and all the chunks."""
    head = next(chunks, b"")
    end = 8 + int.from_bytes(head[4:8], "little") if head.startswith(_DICTIONARY_FRAME) else 0
    while len(head) < min(end, _LARGEST_DICTIONARY) and (more := next(chunks, b"")):
        head += more
    dictionary = head[8:end]
    if dictionary.startswith(_FRAME):
        dictionary = b"".join(islice(decompressed(iter([dictionary]), "zstd", MIB), _MOST_STEPS))
    return dictionary, chain([head], chunks)


def _steps(inputs: Iterator[bytes], name: str, size: int, dictionary: bytes) -> Iterator[bytes]:
    """Yields the output, in steps that may be empty. No step takes more than one of the inputs."""
    (new, damage), member = _codec(name, dictionary), None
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


def _codec(name: str, dictionary: bytes) -> tuple[Callable[[], Any], Any]:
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
    zstd = zstd_module()
    options: dict[int, int] = {zstd.DecompressionParameter.window_log_max: _LONGEST_ZSTD_WINDOW}
    shared = zstd.ZstdDict(dictionary) if dictionary.startswith(_DICTIONARY) else None
    return lambda: zstd.ZstdDecompressor(shared, options), zstd.ZstdError


def zstd_module() -> Any:
    return import_module("compression.zstd" if sys.version_info >= (3, 14) else "backports.zstd")
