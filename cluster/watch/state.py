"""Tells any process what the pipeline is doing now, through the status files that the watchers write."""

from __future__ import annotations

import json
import os
from collections import ChainMap
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from enum import StrEnum, auto
from pathlib import Path
from typing import Any

from cluster import config
from cluster.errors import Refusal, UsageError
from cluster.messages import Message
from cluster.options import describe
from cluster.results import disk
from cluster.system.marks import MARK
from cluster.watch.pipeline import Pipeline, load, parse, pipeline_file

SHOWN = 20  # names in any one list


class Unsettled(Refusal):
    """A file that an update left as it was, because it is still being written."""


class WatchState(StrEnum):
    """What an input or a counter is doing."""

    UNLINKED = auto()
    STOPPED = auto()  # no watcher runs it
    IDLE = auto()
    PAUSED = auto()  # this and the next two are for inputs
    SCANNING = auto()
    READING = auto()
    COUNTING = auto()  # this and the next are for counters
    FAILED = auto()


@dataclass(frozen=True)
class InputState:
    name: str
    folders: Sequence[str]
    disk: str | None
    counters: Sequence[str]
    paused: bool
    paths: Sequence[str]  # the folders, made absolute
    options: Mapping[str, Any]  # its filters and its way of reading, where they are not the defaults
    only_input_of: Sequence[str]  # the counters with no other folders; without this input they keep their results
    state: WatchState
    files: int = 0
    reading: Sequence[str] = ()  # the first of the files that a running job reads
    reading_files: int = 0
    settling: Sequence[str] = ()  # the first of those that are still being written
    unreachable: Mapping[str, str] = field(default_factory=dict)


@dataclass(frozen=True)
class CounterState:
    name: str
    settings: str
    inputs: Sequence[str]
    state: WatchState
    counting: Sequence[str] = ()  # the first of the files that it is counting
    counting_files: int = 0
    size: int = 0  # bytes of those files
    size_done: int = 0
    refused_files: int = 0
    problems: Mapping[str, str] = field(default_factory=dict)  # the first that are refused or out of reach, and why
    error: str | None = None  # why the last update failed; it is tried again
    together: Sequence[str] = ()  # it and the other sizes of its range, which are edited as one


@dataclass(frozen=True)
class PipelineState:
    file: str
    running: bool
    interval: float
    disks: Sequence[str]
    inputs: Sequence[InputState]
    counters: Sequence[CounterState]
    error: str | None = None  # a mistake in the file; the rest is then the last good version, if a watcher runs


def pipeline_state() -> PipelineState:
    """Returns the pipeline's inputs and counters, with what the running watchers say of them."""
    reports = _reports(locked=True).values()
    try:
        pipeline, error = load(), None
    except UsageError as mistake:
        pipeline, error = Pipeline(), str(mistake)
        for report in reports:
            with suppress(UsageError):
                pipeline = parse(report["followed"])
    live_counters = ChainMap(*(report["counters"] for report in reports))
    inputs, counters = [], []
    for name, spec in pipeline.inputs.items():
        idle = WatchState.PAUSED if spec.paused else None if spec.counters else WatchState.UNLINKED
        # Two watchers may read one input, for different counters.
        said: Any = max((report["inputs"].get(name, {}) for report in reports), key=_busyness, default={})
        live: dict[str, Any] = {"state": idle} if idle else _typed(said)
        given = {"include": spec.include, "exclude": spec.exclude, **spec.reading.as_options()}
        options = {option: value for option, value in given.items() if value}
        only = [counter for counter in spec.counters if pipeline.inputs_of(counter).keys() == {name}]
        inputs.append(
            InputState(name, spec.folders, spec.disk, spec.counters, spec.paused, spec.paths, options, only, **live)
        )
    for name, counter in pipeline.counters.items():
        linked = [source for source, spec in pipeline.inputs.items() if name in spec.counters]
        live = _typed(live_counters.get(name, {})) if pipeline.inputs_of(name) else {"state": WatchState.UNLINKED}
        live["error"] = live.get("error") and Message(live["error"])
        together = pipeline.named(counter.range_name or name)
        counters.append(CounterState(name, describe(counter.rule), linked, together=together, **live))
    file = str(pipeline_file())
    return PipelineState(file, bool(reports), pipeline.interval, pipeline.disks, inputs, counters, error)


class StatusFile:
    """The file in which one watcher reports. It counts only while locked, so a killed watcher shows as stopped."""

    def __init__(self) -> None:
        self._path = _folder() / f"{os.getpid()}-{os.urandom(4).hex()}.json"
        self._written = ""
        with disk.explained(f"write in {_folder()}"):
            self._lock = disk.Lock.take(self._path.with_suffix(".lock"), timeout=5.0)
            for path in _reports(locked=False):
                path.unlink(missing_ok=True)
                path.with_suffix(".lock").unlink(missing_ok=True)
        self.write("", {}, {})

    def write(
        self, followed: str, inputs: Mapping[str, Mapping[str, Any]], counters: Mapping[str, Mapping[str, Any]]
    ) -> None:
        """Replaces the report. `followed` is the text of cluster.toml that the watcher keeps to.

        The other values are fields of InputState and CounterState, from `state` on.
        """
        text = json.dumps({MARK: True, "followed": followed, "inputs": inputs, "counters": counters})
        if text != self._written:
            with suppress(OSError):  # a full disk is reported by the update that it stops
                disk.replace_text(self._path, text, durable=False)
                self._written = text

    def close(self) -> None:
        self._path.unlink(missing_ok=True)
        if self._lock:
            self._lock.release()


def _busyness(live: dict[str, Any]) -> tuple[int, int]:
    return live.get("reading_files", 0), len(live)


def _typed(live: dict[str, Any]) -> dict[str, Any]:
    return live | {"state": WatchState(live.get("state", WatchState.STOPPED))}


def _folder() -> Path:
    return config.home() / "watchers"


def _reports(*, locked: bool) -> dict[Path, dict[str, Any]]:
    """Reads the files of the watchers that run, or else of those that were killed. The folder may hold others."""
    reports = {}
    for path in _folder().glob("*.json"):
        with suppress(OSError, ValueError, TypeError, KeyError):
            if (report := json.loads(path.read_bytes()))[MARK] and disk.is_locked(path.with_suffix(".lock")) == locked:
                reports[path] = report
    return reports
