"""Every option of a count, declared once, and the checked settings that the options become.

An option is a key of one of the `...Options` groups. The commands, the Python API, cluster.toml and the dashboard are
built from these groups. The engine reads the option from the field of the same name in the dataclass below its group,
which also gives its default. This module is light on imports, so that a mistake is reported at once.
"""

import re
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field, replace
from typing import Annotated, Any, Self, TypedDict

from cluster import config
from cluster.arguments import OPTIONS as OPTIONS  # complete only once this module has run
from cluster.arguments import Option, checked, option_group
from cluster.errors import UsageError
from cluster.options.conditions import Condition, parse_condition
from cluster.options.languages import LANGUAGES
from cluster.options.tokenizer_file import TokenizerFile
from cluster.options.values import (
    File,
    Repeated,
    Settings,
    Size,
    Sizes,
    checked_value,
    groupings_of,
    parse_sizes,
    require_choice,
    require_regex,
    separator_byte,
    unscoped,
)

UNITS = ("words", "chars", "lines")
PRESETS = ("words", "alnum", "letters", "whitespace")
PIECE_RULES = ("gpt2", "llama3", "o200k")  # these cut a text as those models do before they merge
QUOTINGS = ("double", "backslash", "none")
FORMAT_NAMES = (
    "text", "lines", "jsonl", "json", "csv", "tsv", "parquet", "arrow", "xlsx", "xls", "ods", "warc", "html", "pdf",
    "docx", "odt", "rtf", "epub", "srt", "vtt",
)  # fmt: skip
DEFAULT_FIELD = "text"
TOKEN_COLUMNS = ("id", "text")
ADDED_COLUMNS = ("rank", "per_million", "coverage", "dispersion", *TOKEN_COLUMNS)
FILES_FOLDER = "file:folder"  # as --by folder, but even for records that have a field of that name


@option_group("Rule")
class RuleOptions(TypedDict, total=False):
    count: Annotated[str, Option("words (the default), chars or lines.", "WHAT", choices=UNITS)]
    tokens: Annotated[
        str,
        Option(
            "What a word is: words (the default), alnum, letters or whitespace; or pieces: gpt2, llama3 or o200k.",
            "PRESET",
            choices=PRESETS + PIECE_RULES,
        ),
    ]
    pattern: Annotated[str | None, Option("Count this pattern's matches as the words.", "REGEX")]
    tokenizer: Annotated[File, Option("Count a model's tokens: a tokenizer.json, or a Hugging Face name.", "FILE|NAME")]
    language: Annotated[
        str | None,
        Option("Cut l'homme in two (fr, it, ca), or lower I as in Turkish (tr, az).", "CODE", choices=LANGUAGES),
    ]
    keep_case: Annotated[bool, Option("Don't lowercase words.")]
    ngram: Annotated[
        Sizes,
        Option("Count phrases of K words or characters; 1-5 ranks each size.", "K", range=(1, config.LONGEST_WINDOW)),
    ]
    bag: Annotated[int | None, Option("Count K adjacent words, in any order.", "K", range=(1, config.LONGEST_WINDOW))]
    within_lines: Annotated[bool, Option("Keep phrases and bags from crossing line ends.")]
    within_sentences: Annotated[bool, Option("Keep phrases and bags within sentences.")]


@option_group("Result")
class DocumentOptions(TypedDict, total=False):
    documents: Annotated[bool, Option("Add the column documents: how many records or files hold the key.")]


class CounterOptions(RuleOptions, DocumentOptions, total=False):
    """The options of a watched counter."""


@checked
@dataclass(frozen=True)
class Rule(Settings):
    """What is counted. Counts made under equal rules can be added."""

    count: str = "words"
    tokens: str = "words"
    pattern: str | None = None
    keep_case: bool = False
    window: int = 1  # the K of `ngram` or `bag`
    bag: bool = False
    within_lines: bool = False
    within_sentences: bool = False
    tokenizer: File = None  # a TokenizerFile, once the rule is built
    documents: bool = False  # whether those that hold a key are counted too; it changes no key and no count
    language: str | None = None

    @classmethod
    def of(cls, options: Mapping[str, Any]) -> Self:
        options = {**options, "ngram": parse_sizes(options.get("ngram"))}
        if isinstance(options["ngram"], range):
            raise UsageError("\0--ngram\0 takes one size here, not a range")
        sizes = [options[name] for name in ("ngram", "bag") if options.get(name) is not None]
        if len(sizes) > 1:
            raise UsageError("\0--ngram\0 and \0--bag\0 are two kinds of window; give one of them")
        window = {"window": sizes[0] if sizes else None, "bag": options.get("bag") is not None}
        return super().of({**options, **window}).normalized()

    @classmethod
    def with_sizes(cls, options: Mapping[str, Any]) -> tuple[Self, range | None]:
        """Builds the rule, where `ngram` may be a range. Returns the rule of its largest size, and any range."""
        sizes = parse_sizes(options.get("ngram"))
        return (cls.of({**options, "ngram": sizes[-1]}), sizes) if isinstance(sizes, range) else (cls.of(options), None)

    def each(self, sizes: range | None) -> list[Self]:
        """Returns the rule for each size of a range, or just this one."""
        return [replace(self, window=size).normalized() for size in sizes] if sizes else [self]

    def by_name(self, name: str, sizes: range | None) -> dict[str, Self]:
        """Returns the rule of each result that is stored for a name: NAME-1, NAME-2 and so on for a range."""
        return {f"{name}-{rule.window}" if sizes else name: rule for rule in self.each(sizes)}

    def as_options(self) -> dict[str, Any]:
        options = super().as_options()
        options |= {"ngram": None, "bag": None, "bag" if self.bag else "ngram": options.pop("window")}
        return {name: options[name] for name in CounterOptions.__annotations__}

    def normalized(self) -> Self:
        """Returns the rule without the settings that change nothing, so that rules which count alike are equal."""
        rule = self if self.has_words else replace(self, keep_case=False)
        return rule if self.window > 1 else replace(rule, bag=False, within_lines=False, within_sentences=False)

    @property
    def unit(self) -> str:
        """The noun for what the rule's totals count."""
        word = "token" if self.tokenizer else "piece" if self.is_pieces else "word"
        one = {"words": word, "chars": "character", "lines": "line"}[self.count]
        return one if self.window == 1 else "phrase" if one == "word" else f"{one} n-gram"

    @property
    def has_words(self) -> bool:
        """Whether the tokens are words, of a preset or a pattern, which a query or a list can name."""
        return self.count == "words" and self.tokenizer is None and not self.is_pieces

    @property
    def has_plain_words(self) -> bool:
        """Whether the tokens are words of a preset, and so hold no white space."""
        return self.has_words and self.pattern is None

    @property
    def is_vocabulary(self) -> bool:
        """Whether the keys are a model's single tokens."""
        return self.tokenizer is not None and self.window == 1

    @property
    def is_pieces(self) -> bool:
        return self.tokens in PIECE_RULES

    def __post_init__(self) -> None:
        super().__post_init__()
        checked_value("bag" if self.bag else "ngram", self.window)
        for_words = {"\0--tokens\0": self.tokens != "words", "\0--pattern\0": self.pattern is not None}
        if self.window > 1:
            for_words |= {"\0--bag\0": self.bag, "\0--within-sentences\0": self.within_sentences}
            for_words["\0--ngram\0"] = self.count == "lines"
        for flag, is_given in for_words.items():
            if is_given and self.count != "words":
                raise UsageError(f"\0--count {self.count}\0 takes no {flag}, which is for words; leave one of them out")
        if self.is_pieces and self.window > 1 and (self.bag or self.within_lines or self.within_sentences):
            raise UsageError(
                f"\0--tokens {self.tokens}\0 keeps line ends in its pieces, and takes no \0--bag\0, "
                "\0--within-lines\0 or \0--within-sentences\0; leave one of them out"
            )
        if self.language and not (self.has_plain_words and self.tokens == "words"):
            raise UsageError(
                "\0--language\0 changes the default rule for words; "
                "leave it out, or \0--count\0, \0--tokens\0, \0--pattern\0 and \0--tokenizer\0"
            )
        if self.tokenizer is not None:
            if self.count != "words" or self.tokens != "words" or self.pattern is not None:
                raise UsageError(
                    "\0--tokenizer\0 says what is counted; leave out \0--count\0, \0--tokens\0 and \0--pattern\0"
                )
            if self.within_sentences and self.window > 1:
                raise UsageError("\0--within-sentences\0 is for words; with \0--tokenizer\0, try \0--within-lines\0")
            object.__setattr__(self, "tokenizer", TokenizerFile.of(self.tokenizer))
        if self.pattern is not None:
            if self.tokens != "words":
                raise UsageError("\0--pattern\0 and \0--tokens\0 both say what a word is; give one of them")
            require_regex("\0--pattern\0", self.pattern)


@option_group("Files")
class FilterOptions(TypedDict, total=False):
    include: Annotated[Repeated, Option("From folders, read only these files.", "GLOB")]
    exclude: Annotated[Repeated, Option("From folders, leave these out.", "GLOB")]


@option_group("Reading")
class FormatOptions(TypedDict, total=False):
    """The options that turn a file into records. Graphs take these too."""

    format: Annotated[
        Repeated,
        Option(
            "Read files as text, lines, jsonl, csv or another format.", "[GLOB=]FORMAT", "--as", choices=FORMAT_NAMES
        ),
    ]
    encoding: Annotated[Repeated, Option("For text that is not UTF-8, such as cp1252.", "[GLOB=]NAME")]
    separator: Annotated[Repeated, Option("Between a table's cells, such as ';' or tab.", "[GLOB=]CHAR")]
    quotes: Annotated[Repeated, Option("A table's quoting: double, backslash or none.", "[GLOB=]HOW", choices=QUOTINGS)]
    no_header: Annotated[bool, Option("Tables have no header; their columns are 1, 2 and so on.")]
    header: Annotated[Repeated, Option("Whether these tables have a header.", "[GLOB=]yes|no", choices=("yes", "no"))]
    lenient: Annotated[bool, Option("Skip bad records and bytes, rather than refuse their file.")]


@option_group("Reading")
class ReadingOptions(FormatOptions, total=False):
    field: Annotated[Repeated, Option("A field of records to count (default: text); repeatable.", "NAME")]
    where: Annotated[
        Repeated,
        Option("Keep the records for which it holds: = != < <= > >=, or ~ REGEX; repeatable.", "'FIELD OP VALUE'"),
    ]
    decimal: Annotated[
        Repeated,
        Option("For --where, the decimal mark in numbers like 1,200.", "[GLOB=]MARK", choices=("point", "comma")),
    ]


@checked
@dataclass(frozen=True)
class Reading(Settings):
    """How files become texts.

    The tuples are options that may be repeated, and may be given as one string. But for `field`, `by` and `where`, each
    of their items is VALUE or GLOB=VALUE.
    """

    # A watch records these in this order, and counts its files again if that changes: add new ones at the end.
    field: tuple[str, ...] = ()
    format: tuple[str, ...] = ()
    encoding: tuple[str, ...] = ()
    lenient: bool = False
    by: tuple[str, ...] = ()
    separator: tuple[str, ...] = ()
    quotes: tuple[str, ...] = ()
    no_header: bool = False
    header: tuple[str, ...] = ()  # overrules no_header
    where: tuple[str, ...] = ()
    groups: frozenset[str] | None = None  # no option: to read again only some groups of a stored result
    decimal: tuple[str, ...] = ()
    stride: int = 0  # no option: a sample parses only one part in so many of JSON

    def __post_init__(self) -> None:
        super().__post_init__()
        for condition in self.where:
            parse_condition(condition)
        for separator in unscoped("\0--separator\0", self.separator):
            separator_byte(separator)
        for encoding in unscoped("\0--encoding\0", self.encoding):
            try:
                "a".encode(encoding)
            except (LookupError, ValueError):
                raise UsageError(f"\0--encoding\0 {encoding} is unknown; try utf-8, cp1252 or utf-16") from None

    @property
    def fields(self) -> tuple[str, ...]:
        """The fields that are counted."""
        return self.field or (DEFAULT_FIELD,)

    @property
    def conditions(self) -> list[Condition]:
        return list(map(parse_condition, self.where))

    @property
    def named_fields(self) -> list[str]:
        """What --by and --where name, as it was given, but for the file and its folder."""
        by = [name for name in self.by if name not in ("file", "folder", FILES_FOLDER)]
        return [*by, *(condition.field for condition in self.conditions)]

    def names_fields(self) -> bool:
        """Whether the user has asked for a field, which a file without records can't have."""
        return bool(self.field or self.named_fields)


@option_group("Result")
class GroupOptions(TypedDict, total=False):
    by: Annotated[
        Repeated,
        Option("A result for each file, folder, FIELD, or FIELD:host, :year, :month or :day; repeatable.", "GROUP"),
    ]


@option_group("Result")
class RowFilterOptions(TypedDict, total=False):
    top: Annotated[int | None, Option("Print only the first N rows, of each group if there are any.", "N", range=(1,))]
    min_count: Annotated[int, Option("Print only rows counted N times or more.", "N", range=(0,))]
    stopwords: Annotated[
        File | Iterable[str], Option("Drop rows that hold a word of this file, or language such as en.", "FILE|LANG")
    ]
    match: Annotated[str | None, Option("Print only rows whose whole key matches.", "REGEX")]


@option_group("Result")
class RowOptions(GroupOptions, RowFilterOptions, DocumentOptions, total=False):
    min_documents: Annotated[int | None, Option("Print only rows that N documents hold, or more.", "N", range=(0,))]
    max_count: Annotated[int | None, Option("Print only rows counted N times or fewer.", "N", range=(0,))]
    columns: Annotated[Repeated, Option("Add rank,per_million,coverage,dispersion, or a token's id,text.", "NAMES")]
    totals: Annotated[bool, Option("Print only the sum of the counts, for each group with --by.")]
    classes: Annotated[bool, Option("Sum characters into upper, lower, digit, punctuation, space, other.")]


class KeyFilterOptions(TypedDict, total=False):
    """Of the options of a ranking's rows, those that judge each key by itself."""

    stopwords: File | Iterable[str]
    match: str | None
    min_count: int
    min_documents: int | None


@dataclass(frozen=True)
class Rows(Settings):
    """Which rows of a ranking are shown. Stop words are already in the form that the job's rule gives them."""

    top: int | None = None
    min_count: int = 1
    stopwords: frozenset[str] = frozenset()
    totals: bool = False
    classes: bool = False
    match: str | None = None
    columns: tuple[str, ...] = ()
    min_documents: int = 0
    max_count: int | None = None
    documents: bool = field(default=False, compare=False)  # it adds a column, but chooses no rows

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.match is not None:
            require_regex("\0--match\0", self.match)
        if self.max_count is not None and self.max_count < self.min_count:
            raise UsageError(f"\0--max-count {self.max_count}\0 leaves no row; give \0--min-count {self.max_count}\0")
        names = dict.fromkeys(name.strip() for item in self.columns for name in item.split(","))
        object.__setattr__(self, "columns", tuple(names))
        for name in names:
            require_choice("\0--columns\0", name, ADDED_COLUMNS)
        if names and self.totals:
            raise UsageError("\0--columns\0 describes keys, and \0--totals\0 prints none; leave one of them out")
        if self.documents and (self.totals or self.classes):
            flag = "\0--totals\0" if self.totals else "\0--classes\0"
            raise UsageError(
                f"{flag} adds up keys, and their documents can't be added; leave "
                "out \0--documents\0 and \0--min-documents\0\0, and for the number of documents see `cluster stats`\0"
            )

    @classmethod
    def of(cls, options: Mapping[str, Any]) -> Self:
        """Leaves the stop words for the caller to load, since that needs the rule."""
        documents = options.get("documents") or options.get("min_documents") is not None
        return super().of({**options, "stopwords": None, "documents": documents})

    def lists_unused(self, rule: Rule) -> bool:
        return self.min_count == 0 and rule.is_vocabulary

    def needs_all(self, rule: Rule) -> bool:
        """Whether these rows can only be chosen from the whole ranking."""
        return self.max_count is not None or self.lists_unused(rule)

    def check_columns(self, rule: Rule) -> None:
        if set(TOKEN_COLUMNS) & set(self.columns) and not rule.is_vocabulary:
            raise UsageError("the columns id and text are for a model's single tokens; count with \0--tokenizer\0")


@option_group("Work")
class MemoryOptions(TypedDict, total=False):
    memory: Annotated[Size, Option("The budget of each worker, or of this command (default: 1G).", "SIZE")]


@option_group("Work")
class SizingOptions(MemoryOptions, total=False):
    maps: Annotated[int | None, Option("Cut the input into N map tasks.", "N", short="-m", range=(1, config.MOST_MAPS))]
    reducers: Annotated[
        int | None, Option("Sum the counts in N reduce tasks.", "N", short="-r", range=(1, config.MOST_REDUCERS))
    ]
    split_size: Annotated[Size, Option("Input for each map task, such as 64M.", "SIZE", range=(1,))]


@checked
@dataclass(frozen=True)
class Sizing(Settings):
    """How the work is divided. Nothing here changes a count."""

    maps: int | None = None
    reducers: int | None = None
    split_size: int | None = None
    memory: int = config.DEFAULT_MEMORY

    @classmethod
    def of(cls, options: Mapping[str, Any]) -> Self:
        texts = [name for name in SizingOptions.__annotations__ if isinstance(options.get(name), str)]
        return super().of({**options, **{name: checked_value(name, options[name]) for name in texts}})

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.memory < config.LEAST_MEMORY:
            raise UsageError(f"\0--memory\0 must be {config.LEAST_MEMORY // config.MIB}M or more")

    def beside(self, tokenizer: File) -> Self:
        """Returns the sizing with the memory that a tokenizer leaves. Raises UsageError if it leaves too little."""
        return replace(self, memory=TokenizerFile.of(tokenizer).memory_left(self.memory)) if tokenizer else self


@option_group("Where it runs")
class PlacementOptions(TypedDict, total=False):
    url: Annotated[str | None, Option("A Redis server (default: RQ_REDIS_URL, else a private one).", "URL")]
    queue: Annotated[str, Option("The RQ queue (default: default).", "NAME")]
    workers: Annotated[
        int | None,
        Option(
            "Local workers (default: one per core; none with --url).",
            "N",
            short="-w",
            range=(0, config.MOST_LOCAL_WORKERS),
        ),
    ]
    scratch: Annotated[
        File, Option("A place that all workers reach, for partial results that outgrow the server.", "FOLDER|URL")
    ]
    local: Annotated[bool, Option("Run in this process, with no server.")]


@checked
@dataclass(frozen=True)
class Placement(Settings):
    """Where a job runs. With no `url`, RQ_REDIS_URL is used if set, else the private server."""

    url: str | None = field(default=None, repr=False)  # it may hold a password
    queue: str = "default"
    workers: int | None = None
    local: bool = False
    scratch: File = None
    held: bool = False  # this process holds the private server and its workers open, so they outlast the call

    def __post_init__(self) -> None:
        super().__post_init__()
        if not (self.queue and self.queue.isprintable()):
            raise UsageError(f"\0--queue\0 takes a name of ordinary characters, not {self.queue!r}")
        if self.local and self.url:
            raise UsageError("\0--local\0 runs without a server; leave out \0--local\0 or \0--url\0")
        # It is sent to the server and shown in messages.
        if re.match(r"\w+://([^/]*:.*@|.*\?)", str(self.scratch)):
            raise UsageError(
                "\0--scratch\0 takes a URL with no password or query; each worker uses its own credentials"
            )
        if self.scratch == "":
            raise UsageError("\0--scratch\0 is empty; give a folder or a URL, or leave it out")


@option_group("Result")
class DestinationOptions(TypedDict, total=False):
    output: Annotated[
        File,
        Option(
            "Write a .tsv, .csv, .jsonl or .parquet file; .gz or .zst may follow. FOLDER/ gets Parquet parts.",
            "FILE",
            short="-o",
        ),
    ]


class OutputOptions(RowOptions, DestinationOptions, total=False):
    """The options that say which rows of a ranking go where."""


@option_group("Storing")
class StoreOptions(TypedDict, total=False):
    name: Annotated[str | None, Option("Store the whole result under this name.", "NAME")]
    replace: Annotated[bool, Option("Replace the stored result of that name.")]


class FileOptions(FilterOptions, FormatOptions, total=False):
    """The options of a graph's files."""


class InputOptions(FilterOptions, ReadingOptions, total=False):
    """The options of a watched input."""


class JobOptions(RuleOptions, InputOptions, SizingOptions, PlacementOptions, total=False):
    """The options of any job that reads files and cuts them into words."""


class WatchOptions(JobOptions, DocumentOptions, total=False):
    """The options of `cluster watch`."""


@option_group("Files")
class ListOptions(TypedDict, total=False):
    files_from: Annotated[File, Option("More paths or URLs, one a line.", "LIST")]
    base_url: Annotated[str | None, Option("The URL that the paths in that list start from.", "URL")]


class CountOptions(OutputOptions, StoreOptions, JobOptions, ListOptions, total=False):
    """The options of `cluster submit` and `cluster.count`."""


class AnalysisOptions(
    GroupOptions, DestinationOptions, InputOptions, SizingOptions, PlacementOptions, ListOptions, total=False
):
    """The options that `stats` and `find` share. They read files as `submit` does, but print no ranking."""


class CompareOptions(RowFilterOptions, DestinationOptions, MemoryOptions, total=False):
    """The options of `cluster compare`."""

    min_documents: int | None


@option_group("Result")
class CollocationOptions(RowFilterOptions, DestinationOptions, MemoryOptions, total=False):
    with_word: Annotated[
        str | None, Option("Print only the pairs that hold this word, which may have a *.", "WORD", "--with")
    ]
    sort: Annotated[
        str,
        Option(
            "Sort by log_likelihood (the default), pmi, t_score, log_dice, count or key.",
            "COLUMN",
            choices=("log_likelihood", "pmi", "t_score", "log_dice", "count", "key"),
        ),
    ]


class CorpusCollocateOptions(RowFilterOptions, PlacementOptions, total=False):
    """The options of `Corpus.collocates`."""

    sort: str


@option_group("Reading")
class ImportOptions(RuleOptions, FormatOptions, MemoryOptions, total=False):
    key_column: Annotated[str | None, Option("The column of keys, if the list does not show it.", "NAME|N")]
    count_column: Annotated[str | None, Option("The column of counts, likewise.", "NAME|N")]


@option_group("Result")
class StatsOptions(AnalysisOptions, total=False):
    """The options of `cluster stats`. Of a rule's, it takes those that say what a word is."""

    tokens: str
    pattern: str | None
    language: str | None
    keep_case: bool
    lengths: Annotated[
        str, Option("Measure documents in words (the default), or in tokens.", "UNIT", choices=("words", "tokens"))
    ]


@option_group("Training")
class TrainingOptions(AnalysisOptions, total=False):
    """The options of `cluster train-tokenizer`."""

    size: Annotated[
        int | None, Option("The tokens in the vocabulary, with the bytes and special ones.", "N", range=(1, 1 << 24))
    ]
    special: Annotated[Repeated, Option("A special token, which gets one of the first ids; repeatable.", "TOKEN")]
    weight: Annotated[
        Repeated | Mapping[str, Any], Option("Train as if this group of --by came W times; repeatable.", "GROUP=W")
    ]
    from_: Annotated[Repeated, Option("Stored counts of pieces, in place of paths; repeatable.", "PART", "--from")]
    tokens: str
    min_count: int


class MatrixOptions(JobOptions, ListOptions, total=False):
    """The options of `cluster.matrix`. Of those that choose a ranking's rows, it takes these for its columns."""

    top: int | None
    min_count: int
    min_documents: int | None
    stopwords: File | Iterable[str]


@option_group("Phrases")
class FindOptions(AnalysisOptions, total=False):
    """The options of `cluster.find`. Those without a declaration here are a rule's or a ranking's."""

    phrase: Annotated[
        Repeated, Option("A phrase to look for, with * for any characters in a word; repeatable.", "PHRASE", short="-e")
    ]
    phrases_field: Annotated[Repeated, Option("The field of --phrases that holds them (default: text).", "NAME")]
    phrases_id: Annotated[str | None, Option("With --overlap, name each item of --phrases by this field.", "FIELD")]
    context: Annotated[
        int | None, Option("Print each occurrence, with N words on each side.", "N", range=(0, config.WIDEST_CONTEXT))
    ]
    id: Annotated[str | None, Option("Name each document by this field, in place of its number.", "FIELD")]
    overlap: Annotated[int | None, Option("Look for each run of K words of a phrase.", "K", range=(1,))]
    collocates: Annotated[
        int | None, Option("Score the words within N of each phrase.", "N", range=(1, config.WIDEST_SPAN))
    ]
    top: int | None
    min_count: int
    stopwords: File | Iterable[str]
    match: str | None
    sort: str
    tokens: str
    pattern: str | None
    language: str | None
    keep_case: bool
    within_lines: bool
    within_sentences: bool


@option_group("Phrases")
class FindCommandOptions(FindOptions, total=False):
    phrases: Annotated[File, Option("A file of phrases: one on each line, or records such as JSON lines.", "FILE")]


@option_group("Cleaning")
class CleanOptions(DestinationOptions, InputOptions, SizingOptions, PlacementOptions, ListOptions, total=False):
    """The options of `cluster.clean`. Those without a declaration here are a rule's, or those of `find`."""

    min_words: Annotated[int | None, Option("Remove documents of fewer words.", "N", range=(1,))]
    duplicates: Annotated[
        str | None, Option("Remove later copies: exact, or near ones too.", "WHICH", choices=("exact", "near"))
    ]
    similarity: Annotated[float, Option("How alike near duplicates are, from 0.5 to 1 (default: 0.8).", "S")]
    repeated_lines: Annotated[int | None, Option("Delete each line that N or more documents hold.", "N", range=(2,))]
    to: Annotated[File, Option("Write the kept documents to this new or empty folder.", "FOLDER|URL")]
    overlap: int | None
    phrases_field: Repeated
    phrases_id: str | None
    id: str | None
    tokens: str
    pattern: str | None
    language: str | None
    keep_case: bool


class CleanCommandOptions(CleanOptions, total=False):
    phrases: File


def describe(rule: Rule, by: Repeated = None, sizes: range | None = None) -> str:
    """Puts the settings in a few words, such as "words, ngram 2, by file"."""
    options = rule.normalized().as_options() | ({"ngram": f"{sizes[0]}-{sizes[-1]}"} if sizes else {})
    count, tokens, pattern = options.pop("count"), options.pop("tokens"), options.pop("pattern")
    settings = [tokens or count or "words" if pattern is None else f"pattern {pattern}"]
    if tokenizer := options.pop("tokenizer"):
        settings = [f"tokenizer {tokenizer}"]
    for name, value in {**options, "by": " and ".join(groupings_of(by)) or None}.items():
        if value is not None:
            words = "case kept" if name == "keep_case" else name.replace("_", " ")
            settings.append(words if value is True else f"{words} {value}")
    return ", ".join(settings)
