"""Reads the pipeline from cluster.toml: its inputs, counters and links. A mistake's message names its key."""

from __future__ import annotations

import difflib
import json
import math
import os
import tomllib
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, TypedDict, TypeVar, get_origin, get_type_hints

from cluster import config
from cluster.arguments import as_type, wording
from cluster.errors import UsageError
from cluster.inputs.filesystems.urls import is_url
from cluster.messages import Message
from cluster.options import CounterOptions, Reading, ReadingOptions, Rule, Sizing
from cluster.options.tokenizer_file import TokenizerFile
from cluster.options.values import Settings, parse_sizes
from cluster.results.folders import checked_name

INTERVAL = 2.0  # seconds between scans
SETTLE = 1.0  # seconds for which a file must be left alone before it is counted
Built = TypeVar("Built", bound=Settings)


class _TopTable(TypedDict, total=False):
    """This and the next two declare the keys of cluster.toml, with their types."""

    interval: float
    settle: float
    listen: bool
    split_size: str | int
    disks: list[str]
    inputs: Mapping[str, Any]
    counters: Mapping[str, Any]


class _InputTable(ReadingOptions, total=False):
    folders: list[str | os.PathLike[str]]
    base: str | os.PathLike[str]
    disk: str
    include: list[str]
    exclude: list[str]
    paused: bool
    counters: list[str]


class _CounterTable(CounterOptions, total=False):
    own_watch: bool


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
        return _pipeline(_checked(tomllib.loads(text), _TopTable))
    except (UsageError, tomllib.TOMLDecodeError) as error:
        raise UsageError(f"{pipeline_file()}: {error}") from None


def require_seconds(what: str, seconds: float, least: float) -> None:
    if not (math.isfinite(seconds) and seconds >= least):
        raise UsageError(f"{what} must be a number of seconds, {least} or more, not {seconds}")


def _pipeline(top: dict[str, Any]) -> Pipeline:
    interval, settle, disks = top.get("interval", INTERVAL), top.get("settle", SETTLE), tuple(top.get("disks", ()))
    require_seconds("interval", interval, 0.01)
    require_seconds("settle", settle, 0)
    tables = _section(top, "counters", _CounterTable, _counters)
    counters: dict[str, CounterSpec] = {}
    for table, some in tables.items():
        for name in some.keys() & tables.keys() - {table}:
            raise UsageError(f"counters.{table} keeps the result {name}, which is another counter's name; rename one")
        counters |= some
    inputs = _section(top, "inputs", _InputTable, lambda _, table: _input(table, disks, tables))
    return Pipeline(
        interval, settle, top.get("listen", True), _settings(top, Sizing).split_size, disks, inputs, counters
    )


def _counters(name: str, table: dict[str, Any]) -> dict[str, CounterSpec]:
    """Returns a table's counter, or one for each size of its range."""
    with _blaming("ngram: "):
        sizes = given if isinstance(given := parse_sizes(table.get("ngram")), range) else None
    if sizes:
        table["ngram"] = sizes[-1]
    if table.get("tokenizer"):
        with _blaming("tokenizer: "):
            table["tokenizer"] = TokenizerFile.of(table["tokenizer"], config.home())
    rules, own_watch = _settings(table, Rule).by_name(name, sizes), table.get("own_watch", False)
    return {checked_name(each): CounterSpec(rule, own_watch, name if sizes else None) for each, rule in rules.items()}


def _input(table: dict[str, Any], disks: tuple[str, ...], counters: Mapping[str, Iterable[str]]) -> InputSpec:
    if "folders" not in table:
        raise UsageError('folders is missing; add a line such as folders = ["/data/texts"]')
    with _blaming("folders: "):
        folders = tuple(map(watchable, table["folders"]))
    if table.get("disk") not in (None, *disks):
        raise UsageError(f"disk: there is no disk {table['disk']}; add it to the list `disks` at the top")
    for name in table.get("counters", ()):
        if name not in counters:
            raise UsageError(f"counters: there is no counter {name}; add [counters.{name}]")
    return InputSpec(
        folders=folders,
        base=str(config.home() / os.path.expanduser(table.get("base", ""))),
        disk=table.get("disk"),
        include=tuple(table.get("include", ())),
        exclude=tuple(table.get("exclude", ())),
        reading=_settings(table, Reading),
        paused=table.get("paused", False),
        counters=tuple(each for name in table.get("counters", ()) for each in counters[name]),
    )


def watchable(folder: str | os.PathLike[str]) -> str:
    """Returns a folder's path, with any ~ spelled out. Raises UsageError if it is no path."""
    if (path := os.path.expanduser(folder)) in ("", "-"):
        raise UsageError("standard input can't be watched; give a folder")
    if is_url(path):
        raise UsageError(
            "a URL can't be watched;\0 count it with `cluster submit`, or\0 watch a folder that is synced with it"
        )
    return path


def _section(top: Mapping[str, Any], section: str, keys: Any, build: Callable[[str, Any], Any]) -> dict[str, Any]:
    """Checks and builds each input, or each counter."""
    built = {}
    for name, table in top.get(section, {}).items():
        with _blaming(f"{section}.{name}: "):
            if checked_name(name) != name:
                raise UsageError("write the name with composed letters (NFC)")
            if not isinstance(table, dict):
                raise UsageError(f"it must be a table, under a line such as [{section}.{name}]")
        with _blaming(f"{section}.{name}."):
            built[name] = build(name, _checked(table, keys))
    return built


def _checked(table: dict[str, Any], keys: Any) -> dict[str, Any]:
    """Returns a table, if it has only the keys of a TypedDict, with values of their types."""
    kinds = get_type_hints(keys)
    for key, value in table.items():
        if key not in kinds:
            alike = difflib.get_close_matches(key, kinds, 1)
            advice = f"did you mean {alike[0]}?" if alike else f"the keys here are {', '.join(kinds)}"
            raise UsageError(f"{key} is unknown; {advice}")
        if get_origin(kinds[key]) is list and not isinstance(value, list):
            raise UsageError(f'{key} must be a list, such as ["a", "b"], not {value!r}')
        as_type(value, kinds[key], key, "write true or false" if kinds[key] is bool else "")
    return table


def _settings(table: Mapping[str, Any], cls: type[Built]) -> Built:
    """Builds settings from a table. Its keys are added one at a time, to find the one that is at fault."""
    options: dict[str, Any] = {}
    for key, value in table.items():
        with _blaming(f"{key}: "):
            cls.of(options := options | {key: value})
    return cls.of(options)


@contextmanager
def _blaming(place: str) -> Iterator[None]:
    """Puts a place in the file before the message of a mistake, and spells the options in that as keys."""
    try:
        yield
    except UsageError as error:
        raise UsageError(f"{place}{Message(error, wording(_as_key))}") from None


def _as_key(name: str, value: object) -> str:
    return name if value is None else f"{name} = {json.dumps(value, ensure_ascii=False)}"
