"""What a file's name says about how to read it."""

from __future__ import annotations

import codecs
from functools import lru_cache
from typing import NamedTuple

from cluster.model import Source
from cluster.options import Reading

COMPRESSIONS = {"gz": "gzip", "bz2": "bzip2", "xz": "xz", "zst": "zstd"}
RECORD_FORMATS = {"jsonl": "jsonl", "ndjson": "jsonl", "json": "json", "csv": "csv", "tsv": "tsv", "parquet": "parquet"}
TEXT_ENDINGS = {"txt", "text", "md", "markdown", "rst", "log", "tex", "html", "htm", "xml", "srt", "vtt"}
ARCHIVE_ENDINGS = {"zip", "tar", "tgz", "tbz", "tbz2", "txz", "tzst", "7z", "rar", "cpio", "lz4", "lzma", "br"}

BYTE_ORDER_MARKS = {
    codecs.BOM_UTF8: "utf-8",
    codecs.BOM_UTF32_LE: "utf-32-le",  # before UTF-16's, with which it begins
    codecs.BOM_UTF32_BE: "utf-32-be",
    codecs.BOM_UTF16_LE: "utf-16-le",
    codecs.BOM_UTF16_BE: "utf-16-be",
}

_SIGNATURES = {
    "gz": (b"\x1f\x8b",),
    "bz2": tuple(b"BZh%d%s" % (level, block) for level in range(1, 10) for block in (b"1AY&SY", b"\x17rE8P\x90")),
    "xz": (b"\xfd7zXZ\0",),
    "zst": (b"\x28\xb5\x2f\xfd", *(b"%c\x2a\x4d\x18" % skippable for skippable in range(0x50, 0x60))),
    "parquet": (b"PAR1\x15",),
}


class Kind(NamedTuple):
    format: str  # one of options.FORMATS
    compression: str | None  # a key of COMPRESSIONS
    ending: str  # in lower case, without the compression's; may be empty


def kind_of(path: str, reading: Reading) -> Kind:
    return _kind(path.rpartition("/")[2].partition(".")[2], reading.format)


@lru_cache(maxsize=1024)
def _kind(all_endings: str, given_format: str | None) -> Kind:
    endings = ["", *all_endings.lower().split(".")]
    compression = endings.pop() if endings[-1] in COMPRESSIONS else None
    return Kind(given_format or RECORD_FORMATS.get(endings[-1], "text"), compression, endings[-1])


def can_cut(source: Source, reading: Reading) -> bool:
    """May the planner cut this file at any byte? If its content forbids that, its first piece reads all of it."""
    kind = kind_of(source.path, reading)
    if kind.compression or kind.format in ("csv", "tsv"):
        return False
    return kind.format == "parquet" or is_utf8(reading.encoding)


def is_utf8(encoding: str | None) -> bool:
    return encoding is None or codecs.lookup(encoding).name in ("utf-8", "utf-8-sig")


def ending_by_signature(head: bytes) -> str | None:
    """The ending that a compressed or Parquet file with these first bytes should have."""
    return next((ending for ending, signatures in _SIGNATURES.items() if head.startswith(signatures)), None)


def marked_encoding(head: bytes) -> str | None:
    """The encoding that a byte order mark names. Decoding with it keeps the mark, as U+FEFF."""
    return next((encoding for mark, encoding in BYTE_ORDER_MARKS.items() if head.startswith(mark)), None)
