"""A file of one run's blobs, from which any partition can be read with a few range requests.

The file holds extents, then for each partition a list of references to its extents, then a directory with a reference
to each list. An extent is some blobs of one partition, each after its size. A reference is an offset, a size and a
CRC-32. That covers the file's name and the partition too, so that neither zeros nor another file's bytes pass.
"""

from __future__ import annotations

import struct
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import BinaryIO, NamedTuple

from zlib_ng.zlib_ng import crc32

from cluster.blobs.batching import batches_by_size
from cluster.config import MIB
from cluster.model import Blob

SIZE, REFERENCE = struct.Struct("<Q"), struct.Struct("<QQI")
EXTENT_BYTES = 2 * MIB  # at most, unless it is one blob

# Takes files' names, offsets and sizes, and gives the bytes that are there: none for a file that is gone.
ReadRanges = Callable[[Sequence[tuple[str, int, int]]], Sequence[bytes]]


class FilePointer(NamedTuple):
    """What a reader must know of a file."""

    name: str
    directory: int  # its offset
    partitions: int

    def entry(self, partition: int) -> tuple[str, int, int]:
        return self.name, self.directory + partition * REFERENCE.size, REFERENCE.size


class Reference(NamedTuple):
    name: str
    offset: int
    size: int
    checksum: int


class IndexedFileWriter:
    def __init__(self, name: str, file: BinaryIO) -> None:
        self._name, self.file, self._end = name, file, 0
        self._lists: dict[int, bytearray] = {}

    def write(self, by_partition: Mapping[int, Sequence[Blob]]) -> None:
        for partition, blobs in by_partition.items():
            for extent in batches_by_size(blobs, len, EXTENT_BYTES):
                parts = [part for blob in extent for part in (SIZE.pack(len(blob)), blob)]
                self._lists.setdefault(partition, bytearray()).extend(self._append(partition, parts))

    def close(self) -> FilePointer:
        partitions = max(self._lists, default=0) + 1
        directory = [self._append(p, [bytes(self._lists.get(p, b""))]) for p in range(partitions)]
        self.file.write(b"".join(directory))
        self.file.close()
        return FilePointer(self._name, self._end, partitions)

    def _append(self, partition: int, parts: Sequence[Blob]) -> bytes:
        start, checksum = self._end, _seed(self._name, partition)
        for part in parts:
            self.file.write(part)
            self._end, checksum = self._end + len(part), crc32(part, checksum)
        return REFERENCE.pack(start, self._end - start, checksum)


def find_extents(read: ReadRanges, pointers: Sequence[FilePointer], partition: int) -> dict[str, list[Reference]]:
    """Returns a partition's extents by file. A file whose index is missing or damaged is left out."""
    extents: dict[str, list[Reference]] = {each.name: [] for each in pointers if partition >= each.partitions}
    pointers = [each for each in pointers if partition < each.partitions]
    lists = []
    for pointer, entry in zip(pointers, read([each.entry(partition) for each in pointers]), strict=True):
        found = Reference(pointer.name, *REFERENCE.unpack(entry)) if len(entry) == REFERENCE.size else None
        if found and found.offset + found.size <= pointer.directory:
            lists.append(found)
    for found, data in zip(lists, read_checked(read, lists, partition), strict=True):
        if data is not None:
            extents[found.name] = [Reference(found.name, *fields) for fields in REFERENCE.iter_unpack(data)]
    return extents


def read_checked(read: ReadRanges, references: Sequence[Reference], partition: int) -> list[bytes | None]:
    """Returns the bytes of each reference, or None where they are missing or damaged."""
    answers = iter(read([each[:3] for each in references if each.size]))
    contents = [next(answers) if each.size else b"" for each in references]
    return [
        data if len(data) == each.size and crc32(data, _seed(each.name, partition)) == each.checksum else None
        for each, data in zip(references, contents, strict=True)
    ]


def is_intact(read: ReadRanges, pointer: FilePointer) -> bool:
    """Reads all the blobs of a file, and returns whether they match their checksums."""
    [directory] = read([(pointer.name, pointer.directory, pointer.partitions * REFERENCE.size)])
    if len(directory) < pointer.partitions * REFERENCE.size:
        return False
    for partition, (_, size, checksum) in enumerate(REFERENCE.iter_unpack(directory)):
        if size or not checksum:  # an empty partition has a checksum too, unless it was overwritten with zeros
            extents = find_extents(read, [pointer], partition).get(pointer.name)
            if extents is None or any(read_checked(read, [each], partition) == [None] for each in extents):
                return False
    return True


def blobs_in(extent: bytes) -> Iterator[bytes]:
    end = 0
    while end < len(extent):
        start = end + SIZE.size
        end = start + SIZE.unpack_from(extent, end)[0]
        yield extent[start:end]


def _seed(name: str, partition: int) -> int:
    return crc32(f"{name} {partition}".encode())
