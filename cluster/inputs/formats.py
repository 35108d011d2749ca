"""The table of formats, and what a file's name and the options say about how to read it."""

from __future__ import annotations

import re
from functools import lru_cache
from typing import NamedTuple

from cluster import config
from cluster.inputs.encodings import is_utf8
from cluster.inputs.filesystems.urls import is_url
from cluster.inputs.per_file import value_for
from cluster.model import Source
from cluster.options import Reading

# Raised when some file would be read differently, so that watched results count their files again.
READERS_VERSION = 2


class Format(NamedTuple):
    """A kind of file, and how it is read."""

    name: str  # for --as and the summary
    reader: str  # a module of `inputs.readers`
    endings: tuple[str, ...] = ()
    signatures: tuple[bytes, ...] = ()  # first bytes that give the format away, whatever the ending
    has_fields: bool = False
    splittable: bool = False  # whether one file can be cut into pieces
    is_text: bool = False  # whether its bytes are text, to which --encoding applies
    cost: int = 1  # about how many bytes of plain text are counted in the time that one of its bytes takes
    revision: int = 0  # as READERS_VERSION, for this format alone
    is_json: bool = False  # so that it has no schema, and each record has fields of its own
    is_separated: bool = False  # a table in text, whose rows can be told only from its top
    is_typed: bool = False  # it holds Arrow's types

    @property
    def is_formatted(self) -> bool:
        return not self.has_fields and self is not TEXT


TEXT = Format("text", "text", splittable=True, is_text=True)
LINES = Format("lines", "lines", has_fields=True, splittable=True, is_text=True)
JSON_LINES = Format(
    "jsonl",
    "json",
    ("jsonl", "ndjson", "jl", "jsonlines"),
    has_fields=True,
    splittable=True,
    is_text=True,
    is_json=True,
    revision=1,
)
PARQUET = Format(
    "parquet",
    "parquet",
    ("parquet", "parq", "pq"),
    (b"PAR1\x15",),
    has_fields=True,
    splittable=True,
    is_typed=True,
    revision=1,
)
ARROW = Format("arrow", "arrow", ("arrow", "feather"), (b"ARROW1\0\0",), has_fields=True, is_typed=True, revision=1)
FORMATS = {
    format.name: format
    for format in (
        TEXT,
        LINES,
        JSON_LINES,
        Format("json", "json", ("json",), has_fields=True, splittable=True, is_text=True, is_json=True, revision=1),
        Format("csv", "csv", ("csv",), has_fields=True, splittable=True, is_text=True, revision=2, is_separated=True),
        Format(
            "tsv", "csv", ("tsv", "tab"), has_fields=True, splittable=True, is_text=True, revision=2, is_separated=True
        ),
        PARQUET,
        ARROW,
        Format("xlsx", "sheets", ("xlsx", "xlsm"), has_fields=True, cost=100, revision=2),
        Format("xls", "sheets", ("xls",), has_fields=True, cost=20, revision=2),
        Format("ods", "sheets", ("ods",), has_fields=True, cost=100, revision=2),
        Format(
            "warc", "warc", ("warc", "wet"), (b"WARC/1.0\r\n", b"WARC/1.1\r\n"), has_fields=True, cost=3, revision=1
        ),
        Format("html", "formatted", ("html", "htm", "xhtml"), is_text=True, cost=20, revision=1),
        Format("pdf", "formatted", ("pdf",), (b"%PDF-1.", b"%PDF-2."), cost=100, revision=2),
        Format("docx", "formatted", ("docx",), cost=100, revision=1),
        Format("odt", "formatted", ("odt",), cost=100, revision=1),
        Format("rtf", "formatted", ("rtf",), (b"{\\rtf1",), cost=100, revision=1),
        Format("epub", "formatted", ("epub",), cost=20, revision=1),
        Format("srt", "formatted", ("srt",), is_text=True, cost=50, revision=1),
        Format("vtt", "formatted", ("vtt",), is_text=True, cost=50, revision=1),
    )
}

FROM_PYTHON = ".from-python.parquet"  # the ending of the spool's copy of a program's data
COMPRESSIONS = {"gz": "gzip", "bz2": "bzip2", "xz": "xz", "zst": "zstd", "zstd": "zstd"}
_COMPRESSION_SIGNATURES = {
    "gzip": (b"\x1f\x8b\x08",),
    "bzip2": tuple(b"BZh%d%s" % (level, block) for level in range(1, 10) for block in (b"1AY&SY", b"\x17rE8P\x90")),
    "xz": (b"\xfd7zXZ\0",),
    "zstd": (b"\x28\xb5\x2f\xfd", *(b"%c\x2a\x4d\x18" % skippable for skippable in range(0x50, 0x60))),
}

# Files that open with none of these are what their names say.
SIGNATURES = tuple(
    signature
    for signatures in (*_COMPRESSION_SIGNATURES.values(), *(format.signatures for format in FORMATS.values()))
    for signature in signatures
)
# A stream has no signature, only the start of any message: a mark, a length, and a small offset.
_ARROW_STREAM = re.compile(rb"\xff{4}.{3}\0[\x04-\x20]\0\0\0", re.DOTALL)
BY_ENDING = {ending: format for format in FORMATS.values() for ending in format.endings}

# A binary file with one of these endings is refused, where any other is passed over: someone expects it to be counted.
TEXT_ENDINGS = {"txt", "text", "md", "markdown", "rst", "log"}
MARKUP_ENDINGS = {"xml", "tei", "tmx", "xlf", "xliff", "sgm", "sgml", "svg", "rss", "atom", "ipynb"}
MARKUP_ENDINGS |= {"conllu", "conll", "vrt", "tex", "latex", "wiki", "ttml", "ass", "ssa", "eml", "mbox"}
OFFICE_ENDINGS = {"doc", "dot", "ppt", "pps", "pptx", "ppsx", "odp", "pages", "numbers", "wpd", "wps", "hwp"}
OFFICE_ENDINGS |= {"xps", "djvu", "mobi", "azw", "azw3", "chm"}
ARCHIVE_ENDINGS = {"zip", "tar", "tgz", "tbz", "tbz2", "txz", "tzst", "7z", "rar", "cpio", "lz4", "lzma", "br"}
_KNOWN_ENDINGS = {*BY_ENDING, *TEXT_ENDINGS, *MARKUP_ENDINGS, *OFFICE_ENDINGS, *ARCHIVE_ENDINGS}

# The formats that have no signature, by the Content-Type with which a web server sends them.
_ENDING_BY_MEDIA = {
    "text/html": "html",
    "application/xhtml+xml": "xhtml",
    "application/json": "json",
    "application/x-ndjson": "jsonl",
    "application/jsonl": "jsonl",
    "text/csv": "csv",
    "text/tab-separated-values": "tsv",
    "text/vtt": "vtt",
    "application/x-subrip": "srt",
    "application/epub+zip": "epub",
    "application/vnd.oasis.opendocument.text": "odt",
    "application/vnd.oasis.opendocument.spreadsheet": "ods",
    "application/vnd.openxmlformats-officedocument.wordprocessingml.document": "docx",
    "application/vnd.openxmlformats-officedocument.spreadsheetml.sheet": "xlsx",
    "application/vnd.ms-excel": "xls",
}


class FileType(NamedTuple):
    """How a file is to be read, going by its name and the options. Its first bytes may still overrule the name."""

    format: Format
    compression: str | None  # a value of COMPRESSIONS
    ending: str  # in lower case, without the compression's; may be empty
    encoding: str | None  # from --encoding, or from a web server
    forced: bool  # the format is from --as

    @property
    def is_unexpected_page(self) -> bool:
        """Whether a web server sends HTML for a name that ends otherwise."""
        return self.format.name == "html" and not self.forced and self.ending not in self.format.endings


def type_of(source: Source, reading: Reading) -> FileType:
    endings = source.path.rpartition("/")[2].partition(".")[2]
    named_as = _type(endings, value_for(source.name, reading.format), value_for(source.name, reading.encoding))
    return _as_served(named_as, source.media) if source.media else named_as


@lru_cache(maxsize=1024)
def _as_served(named_as: FileType, media: str) -> FileType:
    """Adds what a Content-Type says: the format, if the name has no known ending, and the encoding of text."""
    from cluster.inputs.extractors.html import charset_in  # slow to import

    format, compression, ending, encoding, forced = named_as
    if not forced and (served := _ENDING_BY_MEDIA.get(media.partition(";")[0].strip().lower())):
        if not (compression or ending in _KNOWN_ENDINGS):
            format, ending = BY_ENDING[served], served
        elif served == "html":
            format = BY_ENDING[served]
    if format.is_text and not (encoding or compression):
        encoding = charset_in(media)
    return FileType(format, compression, ending, encoding, forced)


@lru_cache(maxsize=1024)
def _type(all_endings: str, forced: str | None, encoding: str | None) -> FileType:
    endings = ["", *all_endings.lower().split(".")]
    compression = COMPRESSIONS[endings.pop()] if endings[-1] in COMPRESSIONS else None
    format = FORMATS[forced] if forced else BY_ENDING.get(endings[-1], TEXT)
    return FileType(format, compression, endings[-1], encoding, forced is not None)


def is_from_python(source: Source) -> bool:
    return source.path.endswith(FROM_PYTHON)


def can_cut(source: Source, reading: Reading) -> bool:
    """Whether the planner may cut this file at any byte. If its content forbids that, its first piece reads it all."""
    format, compression, _, encoding, _ = type_of(source, reading)
    return is_divisible(format, compression, encoding)


def is_divisible(format: Format, compression: str | None, encoding: str | None) -> bool:
    """Whether several tasks can each read a piece of such a file."""
    # A piece of a table skims all that is before it, which only pays if there is nothing to unpack.
    packings = ("bzip2", "zstd") if format.is_text and not format.is_separated else ()
    return format.splittable and compression in (None, *packings) and (is_utf8(encoding) or not format.is_text)


def most_pieces(source: Source, reading: Reading) -> int | None:
    """A limit on the pieces of a file whose cuts have a cost, so that it is cut only to give idle workers a part."""
    named_as = type_of(source, reading)
    if named_as.format.is_separated:  # from a store, each piece would download all that is before it
        return 1 if is_url(source.path) else config.MOST_TABLE_PIECES
    return config.MOST_MAPS if named_as.compression == "zstd" else None  # which may turn out to be one frame


def format_by_signature(head: bytes) -> Format | None:
    if _ARROW_STREAM.match(head):
        return ARROW
    return next((format for format in FORMATS.values() if head.startswith(format.signatures)), None)


def compression_by_signature(head: bytes) -> str | None:
    return next((name for name, signatures in _COMPRESSION_SIGNATURES.items() if head.startswith(signatures)), None)
