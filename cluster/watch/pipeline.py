"""Reads the pipeline from cluster.toml: its inputs, its counters and the links between them."""

from __future__ import annotations

import math
import os
import tomllib
from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path

from cluster import config
from cluster.errors import UsageError
from cluster.options import Reading, ReadingOptions, Rule, RuleOptions, Sizing
from cluster.watch.checking import FLAG, LIST, NUMBER, SIZE, TABLE, TEXT, TomlTable, types_of

INTERVAL = 2.0  # seconds between scans
SETTLE = 1.0  # seconds for which a file must be left alone before it is counted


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
    counters: tuple[str, ...] = ()


@dataclass(frozen=True)
class CounterSpec:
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
    inputs: Mapping[str, InputSpec] = field(default_factory=dict)
    counters: Mapping[str, CounterSpec] = field(default_factory=dict)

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


_TOP = {
    "interval": NUMBER,
    "settle": NUMBER,
    "listen": FLAG,
    "split_size": SIZE,
    "disks": LIST,
    "inputs": TABLE,
    "counters": TABLE,
}
_FILES = {"folders": LIST, "base": TEXT, "disk": TEXT, "include": LIST, "exclude": LIST}
_INPUT = {**_FILES, **types_of(ReadingOptions), "paused": FLAG, "counters": LIST}
_COUNTER = {**types_of(RuleOptions), "own_watch": FLAG}


def _pipeline(top: TomlTable) -> Pipeline:
    interval, settle = top.get("interval", INTERVAL), top.get("settle", SETTLE)
    require_seconds("interval", interval, 0.01)
    require_seconds("settle", settle, 0)
    split_size = top.settings(Sizing).split_size
    disks = tuple(top.get("disks", ()))
    counters = {name: _counter(table) for name, table in top.tables("counters", _COUNTER).items()}
    inputs = {name: _input(table, disks, counters) for name, table in top.tables("inputs", _INPUT).items()}
    return Pipeline(interval, settle, top.get("listen", True), split_size, disks, inputs, counters)


def _counter(table: TomlTable) -> CounterSpec:
    return CounterSpec(table.settings(Rule), table.get("own_watch", False))


def _input(table: TomlTable, disks: tuple[str, ...], counters: Mapping[str, CounterSpec]) -> InputSpec:
    if "folders" not in table:
        raise UsageError(f'{table.prefix}folders is missing; add a line such as folders = ["/data/texts"]')
    if {"", "-"} & set(table["folders"]):
        raise UsageError(f"{table.prefix}folders must be paths; standard input can't be watched")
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
        counters=tuple(table.get("counters", ())),
    )
