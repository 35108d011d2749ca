"""Reads the pipeline from cluster.toml: its inputs, counters and links. A mistake's message names its key."""

from __future__ import annotations

import difflib
import json
import math
import os
import tomllib
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, TypeVar

from cluster import config
from cluster.arguments import options_in, wording
from cluster.errors import UsageError
from cluster.inputs.filesystems.urls import is_url
from cluster.messages import Message
from cluster.options import CounterOptions, Reading, ReadingOptions, Rule, Sizing
from cluster.options.tokenizer_file import TokenizerFile
from cluster.options.values import Repeated, Settings, Sizes, parse_sizes
from cluster.results.folders import checked_name

INTERVAL = 2.0  # seconds between scans
SETTLE = 1.0  # seconds for which a file must be left alone before it is counted
NO_URLS = "a URL can't be watched;\0 count it with `cluster submit`, or\0 watch a folder that is synced with it"
Built = TypeVar("Built", bound=Settings)


Types = Mapping[str, Sequence[type]]  # those that each key of a table takes
_CALLED = {
    str: "text in quotes",
    bool: "true or false",
    float: "a number",
    int: "a whole number",
    list: 'a list, such as ["a", "b"]',
    dict: "a table",
}


def _types_of(group: Any) -> Types:
    """Returns the types that cluster.toml takes for each option of a group."""
    by_type: dict[Any, list[type]] = {bool: [bool], Repeated: [str, list], Sizes: [int, str]}
    return {name: [int] if one.is_number else by_type.get(one.type, [str]) for name, one in options_in(group).items()}


def _fits(value: Any, types: Sequence[type]) -> bool:
    if type(value) is list and list in types:
        return all(_fits(item, [str]) for item in value)
    return type(value) in types and not (type(value) is str and "\0" in value)


def _as_key(name: str, value: object) -> str:
    return name if value is None else f"{name} = {json.dumps(value, ensure_ascii=False)}"


class TomlTable(dict[str, Any]):
    """A TOML table whose keys are known and whose values are of the right kinds."""

    def __init__(self, prefix: str, values: Any, kinds: Types) -> None:
        if not isinstance(values, dict):
            raise UsageError(f"{prefix[:-1]} must be a table, under a line such as [{prefix[:-1]}]")
        super().__init__(values)
        self.prefix = prefix
        for key, value in values.items():
            if key not in kinds:
                alike = difflib.get_close_matches(key, kinds, 1)
                advice = f"did you mean {alike[0]}?" if alike else f"the keys here are {', '.join(kinds)}"
                raise UsageError(f"{prefix}{key} is unknown; {advice}")
            if not _fits(value, kinds[key]):
                raise UsageError(f"{prefix}{key} must be {_CALLED[kinds[key][0]]}, not {value!r}")

    @contextmanager
    def blaming(self, key: str) -> Iterator[None]:
        """Puts the key in the message of a check that was written for the command line."""
        try:
            yield
        except UsageError as error:
            raise UsageError(f"{self.prefix}{key}: {Message(error, wording(_as_key))}") from None

    def settings(self, cls: type[Built]) -> Built:
        """Builds settings from the table. Its keys are added one at a time, to find the one that is at fault."""
        options: dict[str, Any] = {}
        for key, value in self.items():
            with self.blaming(key):
                cls.of(options := options | {key: value})
        return cls.of(options)

    def tables(self, key: str, kinds: Types) -> dict[str, TomlTable]:
        for name in self.get(key, {}):
            with self.blaming(f"{key}.{name}"):
                if checked_name(name) != name:
                    raise UsageError("write the name with composed letters (NFC)")
        return {name: TomlTable(f"{key}.{name}.", values, kinds) for name, values in self.get(key, {}).items()}


@dataclass(frozen=True)
class InputSpec:
    """Folders on one disk, and how their files are read."""

    folders: tuple[str, ...]
    base: str  # where relative folders start; files are named as if `submit` were run there
    disk: str | None = None
    include: tuple[str, ...] = ()
    exclude: tuple[str, ...] = ()
    reading: Reading = field(default_factory=Reading)
    paused: bool = False
    counters: tuple[str, ...] = field(default=(), compare=False)  # another link changes no count

    @property
    def paths(self) -> list[str]:
        """The folders as absolute paths, which mean the same from any working folder."""
        return [os.path.normpath(os.path.join(os.path.abspath(self.base), folder)) for folder in self.folders]


@dataclass(frozen=True)
class CounterSpec:
    """A rule, which owns the result of the counter's name."""

    rule: Rule
    own_watch: bool = False  # made by `cluster watch --name`; a watch with another name leaves it alone
    range_name: str | None = None  # for NAME-2, one size of a range, the NAME that cluster.toml has


@dataclass(frozen=True)
class Pipeline:
    interval: float = INTERVAL
    settle: float = SETTLE
    listen: bool = True
    split_size: int | None = None
    disks: tuple[str, ...] = ()
    inputs: Mapping[str, InputSpec] = field(default_factory=dict)
    counters: Mapping[str, CounterSpec] = field(default_factory=dict)

    def named(self, name: str) -> list[str]:
        """Returns the counter of that name, or those of the sizes of that range."""
        return [each for each, counter in self.counters.items() if name in (each, counter.range_name)]

    def inputs_of(self, counter: str) -> dict[str, InputSpec]:
        """Returns the counter's inputs that have folders, and so give it something to count."""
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
    """Parses the text of cluster.toml. Raises UsageError, naming the key, at the first mistake."""
    try:
        return _pipeline(TomlTable("", tomllib.loads(text), _TOP))
    except (UsageError, tomllib.TOMLDecodeError) as error:
        raise UsageError(f"{pipeline_file()}: {error}") from None


def require_seconds(what: str, seconds: float, least: float) -> None:
    if not (math.isfinite(seconds) and seconds >= least):
        raise UsageError(f"{what} must be a number of seconds, {least} or more, not {seconds}")


_TIMING: Types = {"interval": [float, int], "settle": [float, int], "listen": [bool]}
_TOP: Types = {**_TIMING, "split_size": [str, int], "disks": [list], "inputs": [dict], "counters": [dict]}
_FILES: Types = {"folders": [list], "base": [str], "disk": [str], "include": [list], "exclude": [list]}
_INPUT: Types = {**_FILES, **_types_of(ReadingOptions), "paused": [bool], "counters": [list]}
_COUNTER: Types = {**_types_of(CounterOptions), "own_watch": [bool]}


def _pipeline(top: TomlTable) -> Pipeline:
    interval, settle = top.get("interval", INTERVAL), top.get("settle", SETTLE)
    require_seconds("interval", interval, 0.01)
    require_seconds("settle", settle, 0)
    split_size = top.settings(Sizing).split_size
    disks = tuple(top.get("disks", ()))
    tables = {name: _counters(name, table) for name, table in top.tables("counters", _COUNTER).items()}
    counters = {name: counter for each in tables.values() for name, counter in each.items()}
    for name, counter in tables.items():
        if clashes := [each for each in counter if each != name and each in tables]:
            raise UsageError(
                f"counters.{name} keeps the result {clashes[0]}, which is another counter's name; rename one"
            )
    inputs = {name: _input(table, disks, tables) for name, table in top.tables("inputs", _INPUT).items()}
    return Pipeline(interval, settle, top.get("listen", True), split_size, disks, inputs, counters)


def _counters(name: str, table: TomlTable) -> dict[str, CounterSpec]:
    """Returns a table's counter, or one for each size of its range."""
    with table.blaming("ngram"):
        sizes = given if isinstance(given := parse_sizes(table.get("ngram")), range) else None
    if sizes:
        table["ngram"] = sizes[-1]
    if table.get("tokenizer"):
        with table.blaming("tokenizer"):
            table["tokenizer"] = TokenizerFile.of(table["tokenizer"], config.home())
    rules, own_watch = table.settings(Rule).by_name(name, sizes), table.get("own_watch", False)
    return {checked_name(each): CounterSpec(rule, own_watch, name if sizes else None) for each, rule in rules.items()}


def _input(table: TomlTable, disks: tuple[str, ...], counters: Mapping[str, Iterable[str]]) -> InputSpec:
    if "folders" not in table:
        raise UsageError(f'{table.prefix}folders is missing; add a line such as folders = ["/data/texts"]')
    if {"", "-"} & set(table["folders"]):
        raise UsageError(f"{table.prefix}folders must be paths; standard input can't be watched")
    if any(map(is_url, table["folders"])):
        raise UsageError(f"{table.prefix}folders: {NO_URLS}")
    if "disk" in table and table["disk"] not in disks:
        raise UsageError(f"{table.prefix}disk: there is no disk {table['disk']}; add it to the list `disks` at the top")
    for name in table.get("counters", ()):
        if name not in counters:
            raise UsageError(f"{table.prefix}counters: there is no counter {name}; add [counters.{name}]")
    return InputSpec(
        folders=tuple(map(os.path.expanduser, table["folders"])),
        base=str(config.home() / os.path.expanduser(table.get("base", ""))),
        disk=table.get("disk"),
        include=tuple(table.get("include", ())),
        exclude=tuple(table.get("exclude", ())),
        reading=table.settings(Reading),
        paused=table.get("paused", False),
        counters=tuple(each for name in table.get("counters", ()) for each in counters[name]),
    )
