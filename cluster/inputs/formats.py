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
    is_text: bool = False  # whether its bytes are text, to which --encoding applies
    cost: int = 1  # about how many bytes of plain text are counted in the time that one of its bytes takes
    revision: int = 1  # as READERS_VERSION, for this format alone

    @property
    def is_formatted(self) -> bool:
        return self.reader == "formatted"

    @property
    def has_fields(self) -> bool:
        return not self.is_formatted and self is not TEXT

    @property
    def is_json(self) -> bool:
        """Whether it has no schema, so that each record has fields of its own."""
        return self.reader == "json"

    @property
    def is_separated(self) -> bool:
        """Whether it is a table in text, whose rows can be told only from its top."""
        return self.reader == "csv"

    @property
    def is_typed(self) -> bool:
        """Whether it holds Arrow's types."""
        return self in (PARQUET, ARROW)


TEXT = Format("text", "text", ("txt", "text", "md", "markdown", "rst", "log"), is_text=True, revision=0)
LINES = Format("lines", "lines", is_text=True, revision=0)
JSON_LINES = Format("jsonl", "json", ("jsonl", "ndjson", "jl", "jsonlines"), is_text=True)
PARQUET = Format("parquet", "parquet", ("parquet", "parq", "pq"))
ARROW = Format("arrow", "arrow", ("arrow", "feather"))
FORMATS = {
    format.name: format
    for format in (
        TEXT,
        LINES,
        JSON_LINES,
        Format("json", "json", ("json",), is_text=True),
        Format("csv", "csv", ("csv",), is_text=True, revision=2),
        Format("tsv", "csv", ("tsv", "tab"), is_text=True, revision=2),
        PARQUET,
        ARROW,
        Format("xlsx", "sheets", ("xlsx", "xlsm"), cost=100, revision=2),
        Format("xls", "sheets", ("xls",), cost=20, revision=2),
        Format("ods", "sheets", ("ods",), cost=100, revision=2),
        Format("warc", "warc", ("warc", "wet"), cost=3),
        Format("html", "formatted", ("html", "htm", "xhtml"), is_text=True, cost=20),
        Format("pdf", "formatted", ("pdf",), cost=100, revision=2),
        Format("docx", "formatted", ("docx",), cost=100),
        Format("odt", "formatted", ("odt",), cost=100),
        Format("rtf", "formatted", ("rtf",), cost=100),
        Format("epub", "formatted", ("epub",), cost=20),
        Format("srt", "formatted", ("srt",), is_text=True, cost=50),
        Format("vtt", "formatted", ("vtt",), is_text=True, cost=50),
    )
}

FROM_PYTHON = ".from-python.parquet"  # the ending of the spool's copy of a program's data
COMPRESSIONS = {"gz": "gzip", "bz2": "bzip2", "xz": "xz", "zst": "zstd", "zstd": "zstd"}
BY_ENDING = {ending: format for format in FORMATS.values() for ending in format.endings}

# The first bytes that give a file away, whatever its ending. An Arrow stream has only the start of any message: a mark,
# a length, and a small offset.
_SIGNATURES = re.compile(
    rb"""(?P<gzip>    \x1f\x8b\x08 )
       | (?P<bzip2>   BZh[1-9] (?:1AY&SY | \x17rE8P\x90) )
       | (?P<xz>      \xfd7zXZ\0 )
       | (?P<zstd>    \x28\xb5\x2f\xfd | [\x50-\x5f]\x2a\x4d\x18 )
       | (?P<parquet> PAR1\x15 )
       | (?P<arrow>   ARROW1\0\0 | \xff{4} .{3}\0 [\x04-\x20]\0\0\0 )
       | (?P<warc>    WARC/1\.[01]\r\n )
       | (?P<pdf>     %PDF-[12]\. )
       | (?P<rtf>     \{\\rtf1 )
       | (?P<pointer> version\ https://(?:git-lfs|hawser)\.github\.com/spec/ )
    """,
    re.DOTALL | re.VERBOSE,
)

MARKUP_ENDINGS = {"xml", "tei", "tmx", "xlf", "xliff", "sgm", "sgml", "svg", "rss", "atom", "ipynb"}
MARKUP_ENDINGS |= {"conllu", "conll", "vrt", "tex", "latex", "wiki", "ttml", "ass", "ssa", "eml", "mbox"}
OFFICE_ENDINGS = {"doc", "dot", "ppt", "pps", "pptx", "ppsx", "odp", "pages", "numbers", "wpd", "wps", "hwp"}
OFFICE_ENDINGS |= {"xps", "djvu", "mobi", "azw", "azw3", "chm"}
ARCHIVE_ENDINGS = {"zip", "tar", "tgz", "tbz", "tbz2", "txz", "tzst", "7z", "rar", "cpio", "lz4", "lzma", "br"}
# A binary file with one of these endings is refused, where any other is passed over: someone expects it to be counted.
KNOWN_ENDINGS = {*BY_ENDING, *MARKUP_ENDINGS, *OFFICE_ENDINGS, *ARCHIVE_ENDINGS}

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
        if not (compression or ending in KNOWN_ENDINGS):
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


def is_divisible(format: Format, compression: str | None, encoding: str | None) -> bool:
    """Whether several tasks can each read a piece of such a file."""
    if not format.is_text or format.is_formatted:
        return format is PARQUET and not compression
    # A piece of a table skims all that is before it, which only pays if there is nothing to unpack.
    return is_utf8(encoding) and (not compression or (compression in ("bzip2", "zstd") and not format.is_separated))


def most_pieces(source: Source, reading: Reading) -> int | None:
    """How many pieces the planner may cut a file into, at any bytes; None if its cuts cost nothing.

    If the file's content then forbids cutting it, its first piece reads it all.
    """
    format, compression, _, encoding, _ = type_of(source, reading)
    if not is_divisible(format, compression, encoding):
        return 1
    if format.is_separated:  # from a store, each piece would download all that is before it
        return 1 if is_url(source.path) else config.MOST_TABLE_PIECES
    return config.MOST_MAPS if compression == "zstd" else None  # which may turn out to be one frame


def signature_of(head: bytes) -> str:
    """Returns the format or compression that a file's first bytes show, "pointer" for Git LFS's, or else ""."""
    return ((match := _SIGNATURES.match(head)) and match.lastgroup) or ""


def compression_by_signature(head: bytes) -> str | None:
    return name if (name := signature_of(head)) in COMPRESSIONS.values() else None
