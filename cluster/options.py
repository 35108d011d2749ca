"""What a user can ask for, checked once. Light on imports, so that a mistake is reported at once."""

from __future__ import annotations

import re
from dataclasses import dataclass, field
from importlib import import_module
from typing import Any

from cluster import config
from cluster.arguments import checked
from cluster.errors import UsageError

UNITS = ("words", "chars", "lines")
PRESETS = ("words", "alnum", "letters", "whitespace")
QUOTINGS = ("double", "backslash", "none")
DEFAULT_FIELD = "text"


@checked
@dataclass(frozen=True)
class Rule:
    """What is counted. Counts made under equal rules can be added."""

    count: str = "words"
    tokens: str = "words"
    pattern: str | None = None
    keep_case: bool = False
    window: int = 1
    bag: bool = False
    within_lines: bool = False

    def __post_init__(self) -> None:
        require_choice("--count", self.count, UNITS)
        require_choice("--tokens", self.tokens, PRESETS)
        require_range("--bag" if self.bag else "--ngram", self.window, 1, config.LONGEST_WINDOW)
        if self.count != "words" and (self.window > 1 or self.pattern is not None or self.tokens != "words"):
            raise UsageError(f"--count {self.count} takes no --tokens, --pattern, --ngram or --bag: they are for words")
        if self.pattern is not None:
            self._check_pattern(self.pattern)

    def _check_pattern(self, pattern: str) -> None:
        import regex

        if self.tokens != "words":
            raise UsageError("--pattern and --tokens both say what a word is; give one of them")
        try:
            regex.compile(pattern)
        except regex.error as error:
            raise UsageError(f"--pattern is not a regular expression: {error}") from None


@checked
@dataclass(frozen=True)
class Reading:
    """How files become texts. `by` is "file", a field's name, or None for no groups.

    The tuples are options that may be repeated, and may be given as one string. But for `field`, each of their items is
    VALUE or GLOB=VALUE.
    """

    field: tuple[str, ...] = ()
    format: tuple[str, ...] = ()
    encoding: tuple[str, ...] = ()
    lenient: bool = False
    by: str | None = None
    separator: tuple[str, ...] = ()
    quotes: tuple[str, ...] = ()
    no_header: bool = False

    def __post_init__(self) -> None:
        for name in ("field", "format", "encoding", "separator", "quotes"):
            given = getattr(self, name) or ()
            object.__setattr__(self, name, (given,) if isinstance(given, str) else tuple(dict.fromkeys(given)))
        for format in _values("--as", self.format):
            require_choice("--as", format, format_names())
        for quotes in _values("--quotes", self.quotes):
            require_choice("--quotes", quotes, QUOTINGS)
        for separator in _values("--separator", self.separator):
            separator_byte(separator)
        for encoding in _values("--encoding", self.encoding):
            try:
                "a".encode(encoding)
            except (LookupError, ValueError):
                raise UsageError(f"--encoding {encoding} is unknown; try utf-8, cp1252 or utf-16") from None

    @property
    def fields(self) -> tuple[str, ...]:
        """The fields that are counted."""
        return self.field or (DEFAULT_FIELD,)

    def names_fields(self) -> bool:
        """Whether the user has asked for a field, which a file without records can't have."""
        return bool(self.field) or self.by not in (None, "file")


def reading_of(**options: Any) -> Reading:
    """A Reading from options as users give them: a string, a list or None for each that may be repeated."""
    return Reading(**options)


def format_names() -> tuple[str, ...]:
    return tuple(import_module("cluster.inputs.formats").FORMATS)  # that module imports this one


def split_scope(item: str) -> tuple[str | None, str]:
    """The glob and the value of GLOB=VALUE. The value itself may be an equals sign."""
    scope, _, value = item[:-1].rpartition("=")
    return (scope, value + item[-1:]) if scope else (None, item)


def separator_byte(separator: str) -> bytes:
    separator = "\t" if separator.lower() in ("tab", "\\t") else separator
    if len(separator) != 1 or not separator.isascii() or separator in '"\r\n\0':
        raise UsageError(f"--separator takes one ASCII character or `tab`, not {separator!r}")
    return separator.encode()


def _values(option: str, items: tuple[str, ...]) -> list[str]:
    scopes = [split_scope(item)[0] for item in items]
    if len(set(scopes)) < len(scopes):
        raise UsageError(f"{option} is given twice for the same files; give it once, or as {option} GLOB=VALUE")
    return [split_scope(item)[1] for item in items]


@dataclass(frozen=True)
class Rows:
    """Which rows of a ranking are shown. Stop words are already in the form that the job's rule gives them."""

    top: int | None = None
    min_count: int = 1
    stopwords: frozenset[str] = frozenset()
    totals: bool = False
    classes: bool = False

    def __post_init__(self) -> None:
        if self.top is not None:
            require_range("--top", self.top, 1)
        require_range("--min-count", self.min_count, 0)


@checked
@dataclass(frozen=True)
class Sizing:
    """How the work is divided. Nothing here changes a count."""

    maps: int | None = None
    reducers: int | None = None
    split_size: int | None = None
    memory: int = config.DEFAULT_MEMORY

    def __post_init__(self) -> None:
        if self.maps is not None:
            require_range("-m", self.maps, 1, config.MOST_MAPS)
        if self.reducers is not None:
            require_range("-r", self.reducers, 1, config.MOST_REDUCERS)
        if self.split_size is not None:
            require_range("--split-size", self.split_size, 1)
        if self.memory < config.LEAST_MEMORY:
            raise UsageError(f"--memory must be {config.LEAST_MEMORY // config.MIB}M or more")


@checked
@dataclass(frozen=True)
class Placement:
    """Where a job runs. With no `url`, RQ_REDIS_URL is used if set, else the private server."""

    url: str | None = field(default=None, repr=False)  # it may hold a password
    queue: str = "default"
    workers: int | None = None
    local: bool = False

    def __post_init__(self) -> None:
        if self.workers is not None:
            require_range("-w", self.workers, 0, config.MOST_LOCAL_WORKERS)
        if not (self.queue and self.queue.isprintable()):
            raise UsageError(f"--queue takes a name of ordinary characters, not {self.queue!r}")
        if self.local and self.url:
            raise UsageError("--local runs without a server; leave out --local or --url")


def require_choice(option: str, value: str, choices: tuple[str, ...]) -> None:
    if value not in choices:
        raise UsageError(f"{option} must be one of {', '.join(choices)}, not {value!r}")


def require_range(option: str, value: int, least: int, most: int = 2**63 - 1) -> None:
    if not isinstance(value, int) or value < least:
        raise UsageError(f"{option} must be a whole number, {least} or more, not {value!r}")
    if value > most:
        raise UsageError(f"{option} can be {most:,} at most, not {value:,}")


def parse_size(option: str, size: int | str) -> int:
    """Bytes from `4096`, `64M`, `1.5GB` or `2GiB`. Units are powers of 1024."""
    if isinstance(size, int):
        return size
    match = re.fullmatch(r"(\d+(?:\.\d+)?)\s*(?:([kmgt])i?)?b?", size.strip().lower())
    if not match:
        raise UsageError(f"{option} takes a size such as 500K, 64M or 2G, not {size!r}")
    return int(float(match[1]) * 1024 ** " kmgt".index(match[2] or " "))


def rule_of(
    count: str = "words",
    tokens: str = "words",
    pattern: str | None = None,
    keep_case: bool = False,
    ngram: int | None = None,
    bag: int | None = None,
    within_lines: bool = False,
) -> Rule:
    """The rule that users' options ask for. Options that change nothing are left out, so that like rules are equal."""
    if ngram is not None and bag is not None:
        raise UsageError("--ngram and --bag are two kinds of window; give one of them")
    if bag is not None:
        require_range("--bag", bag, 1, config.LONGEST_WINDOW)
    window = next((size for size in (ngram, bag) if size is not None), 1)
    wide = window != 1
    return Rule(
        count, tokens, pattern, keep_case and count == "words", window, wide and bool(bag), wide and within_lines
    )
