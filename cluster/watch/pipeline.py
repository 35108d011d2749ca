"""The pipeline as cluster.toml describes it: inputs, counters and the links between them."""

from __future__ import annotations

import difflib
import math
import os
import re
import tomllib
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any, NamedTuple, TypeVar

from cluster import config
from cluster.errors import UsageError
from cluster.options import Reading, Rule, Sizing, parse_size
from cluster.results.catalogue import checked_name

INTERVAL = 2.0  # seconds between scans
SETTLE = 1.0  # seconds for which a file must be left alone before it is counted

Options = TypeVar("Options", Rule, Reading)


@dataclass(frozen=True)
class Input:
    """Folders on one disk, and how their files are read."""

    folders: tuple[str, ...]
    base: str  # where relative folders start; files are named as if `submit` were run there
    disk: str | None = None
    include: tuple[str, ...] = ()
    exclude: tuple[str, ...] = ()
    reading: Reading = field(default_factory=Reading)
    paused: bool = False
    counters: tuple[str, ...] = ()


@dataclass(frozen=True)
class Counter:
    """A rule, which owns the result of the counter's name."""

    rule: Rule
    own_watch: bool = False  # made by `cluster watch --name`; a watch with another name leaves it alone


@dataclass(frozen=True)
class Pipeline:
    interval: float = INTERVAL
    settle: float = SETTLE
    listen: bool = True
    split_size: int | None = None
    disks: tuple[str, ...] = ()
    inputs: Mapping[str, Input] = field(default_factory=dict)
    counters: Mapping[str, Counter] = field(default_factory=dict)

    def inputs_of(self, counter: str) -> dict[str, Input]:
        """Those that give it something to count."""
        return {name: spec for name, spec in self.inputs.items() if counter in spec.counters and spec.folders}


def pipeline_file() -> Path:
    return config.home() / "cluster.toml"


def read_text() -> str:
    try:
        return pipeline_file().read_text("utf-8-sig")
    except FileNotFoundError:
        return ""
    except OSError as error:
        raise UsageError(f"can't read {pipeline_file()}: {error.strerror}") from None
    except UnicodeError:
        raise UsageError(f"{pipeline_file()} is not UTF-8; save it as that") from None


def load() -> Pipeline:
    return parse(read_text())


def parse(text: str) -> Pipeline:
    """Raises UsageError, naming the key, at the first mistake."""
    try:
        return _pipeline(_Table("", tomllib.loads(text), _TOP))
    except (UsageError, tomllib.TOMLDecodeError) as error:
        raise UsageError(f"{pipeline_file()}: {error}") from None


def require_seconds(what: str, seconds: float, least: float) -> None:
    if not (math.isfinite(seconds) and seconds >= least):
        raise UsageError(f"{what} must be a number of seconds, {least} or more, not {seconds}")


class _Kind(NamedTuple):
    called: str
    fits: Callable[[Any], bool]


_TEXT: _Kind = _Kind("text in quotes", lambda value: isinstance(value, str) and "\0" not in value)
_FLAG = _Kind("true or false", lambda value: isinstance(value, bool))
_NUMBER = _Kind("a number", lambda value: type(value) in (int, float))
_WHOLE = _Kind("a whole number", lambda value: type(value) is int)
_SIZE = _Kind('a size, such as "64M"', lambda value: type(value) in (int, str))
_LIST = _Kind('a list, such as ["a", "b"]', lambda value: isinstance(value, list) and all(map(_TEXT.fits, value)))
_TABLE = _Kind("a table", lambda value: isinstance(value, dict))

_TOP = {
    "interval": _NUMBER,
    "settle": _NUMBER,
    "listen": _FLAG,
    "split_size": _SIZE,
    "disks": _LIST,
    "inputs": _TABLE,
    "counters": _TABLE,
}
_FILES = {"folders": _LIST, "base": _TEXT, "disk": _TEXT, "include": _LIST, "exclude": _LIST}
_READING = {"field": _TEXT, "format": _TEXT, "encoding": _TEXT, "lenient": _FLAG}
_INPUT = {**_FILES, **_READING, "paused": _FLAG, "counters": _LIST}
_RULE = {"count": _TEXT, "tokens": _TEXT, "pattern": _TEXT, "keep_case": _FLAG, "within_lines": _FLAG}
_COUNTER = {**_RULE, "ngram": _WHOLE, "bag": _WHOLE, "own_watch": _FLAG}


class _Table(dict[str, Any]):
    """A TOML table whose keys are known and whose values are of the right kinds."""

    def __init__(self, prefix: str, values: Any, kinds: Mapping[str, _Kind]) -> None:
        if not isinstance(values, dict):
            raise UsageError(f"{prefix[:-1]} must be a table, under a line such as [{prefix[:-1]}]")
        super().__init__(values)
        self.prefix = prefix
        for key, value in values.items():
            if key not in kinds:
                alike = difflib.get_close_matches(key, kinds, 1)
                advice = f"did you mean {alike[0]}?" if alike else f"the keys here are {', '.join(kinds)}"
                raise UsageError(f"{prefix}{key} is unknown; {advice}")
            if not kinds[key].fits(value):
                raise UsageError(f"{prefix}{key} must be {kinds[key].called}, not {value!r}")

    @contextmanager
    def blaming(self, key: str) -> Iterator[None]:
        """Puts the key in the message of a check that was written for the command line."""
        try:
            yield
        except UsageError as error:
            message = re.sub(r"--([a-z-]+)", lambda option: option[1].replace("-", "_"), str(error))
            raise UsageError(f"{self.prefix}{key}: {message}") from None

    def applied(self, options: Options, keys: Mapping[str, _Kind]) -> Options:
        for key in keys.keys() & self.keys():
            with self.blaming(key):
                options = replace(options, **{key: self[key]})
        return options

    def tables(self, key: str, kinds: Mapping[str, _Kind]) -> dict[str, _Table]:
        for name in self.get(key, {}):
            with self.blaming(f"{key}.{name}"):
                if checked_name(name) != name:
                    raise UsageError("write the name with composed letters (NFC)")
        return {name: _Table(f"{key}.{name}.", values, kinds) for name, values in self.get(key, {}).items()}


def _pipeline(top: _Table) -> Pipeline:
    interval, settle = top.get("interval", INTERVAL), top.get("settle", SETTLE)
    require_seconds("interval", interval, 0.01)
    require_seconds("settle", settle, 0)
    with top.blaming("split_size"):
        split_size = parse_size("it", top["split_size"]) if "split_size" in top else None
        Sizing(split_size=split_size)
    disks = tuple(top.get("disks", ()))
    counters = {name: _counter(table) for name, table in top.tables("counters", _COUNTER).items()}
    inputs = {name: _input(table, disks, counters) for name, table in top.tables("inputs", _INPUT).items()}
    return Pipeline(interval, settle, top.get("listen", True), split_size, disks, inputs, counters)


def _counter(table: _Table) -> Counter:
    rule = table.applied(Rule(), _RULE)
    if "ngram" in table and "bag" in table:
        raise UsageError(f"{table.prefix}bag: a counter has ngram or bag; remove one")
    for key in {"ngram", "bag"} & table.keys():
        with table.blaming(key):
            rule = replace(rule, window=table[key], bag=key == "bag")
    return Counter(rule, table.get("own_watch", False))


def _input(table: _Table, disks: tuple[str, ...], counters: Mapping[str, Counter]) -> Input:
    if "folders" not in table:
        raise UsageError(f'{table.prefix}folders is missing; add a line such as folders = ["/data/texts"]')
    if {"", "-"} & set(table["folders"]):
        raise UsageError(f"{table.prefix}folders must be paths; standard input can't be watched")
    if "disk" in table and table["disk"] not in disks:
        raise UsageError(f"{table.prefix}disk: there is no disk {table['disk']}; add it to the list `disks` at the top")
    for name in table.get("counters", ()):
        if name not in counters:
            raise UsageError(f"{table.prefix}counters: there is no counter {name}; add [counters.{name}]")
    return Input(
        folders=tuple(map(os.path.expanduser, table["folders"])),
        base=str(config.home() / os.path.expanduser(table.get("base", ""))),
        disk=table.get("disk"),
        include=tuple(table.get("include", ())),
        exclude=tuple(table.get("exclude", ())),
        reading=table.applied(Reading(), _READING),
        paused=table.get("paused", False),
        counters=tuple(table.get("counters", ())),
    )
