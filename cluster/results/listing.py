"""Lists the stored results, and what is happening to each."""

from __future__ import annotations

import json
import os
from collections.abc import Iterable
from contextlib import suppress
from dataclasses import asdict, dataclass
from enum import StrEnum, auto
from pathlib import Path
from typing import Any, NamedTuple

from cluster.arguments import checked
from cluster.errors import ClusterError, UsageError
from cluster.options import describe
from cluster.results import disk
from cluster.results.catalogue import Catalogue, Damaged, read_catalogue, unreadable
from cluster.results.folders import LOCK, PENDING, folder_of, root, unknown


class ResultState(StrEnum):
    READY = auto()
    COUNTING = auto()
    WATCHING = auto()  # up to date, and kept so
    DAMAGED = auto()  # a file that its catalogue names is missing or cut short
    UNREADABLE = auto()


@dataclass(frozen=True)
class Summary:
    """One line of `cluster results`."""

    name: str
    state: ResultState
    catalogue: Catalogue | None  # for a first count, only its settings; None if unreadable
    is_stored: bool  # false until its first count has ended
    stored_bytes: int = 0
    error: str | None = None

    @property
    def label(self) -> str:
        return f"*{self.name}" if self.state is ResultState.COUNTING else self.name

    @property
    def settings(self) -> str:
        if not (catalogue := self.catalogue):
            return ""
        is_current = catalogue.has_current_rule()
        return describe(catalogue.rule, catalogue.by) + ("" if is_current else f", version {catalogue.rule_version}")

    @property
    def refused_files(self) -> int:
        return self.catalogue.refused_files if self.catalogue else 0

    def as_dict(self) -> dict[str, Any]:
        """Returns what `cluster results --json` prints."""
        record: dict[str, Any] = {"name": self.name, "state": self.state, "settings": self.settings}
        if catalogue := self.catalogue:
            folder = root() / self.name
            shown = (
                "rule_version",
                "by",
                "origin",
                "updated",
                "files",
                "input_bytes",
                "tokens",
                "distinct",
                "refused_files",
            )
            record |= {"rule": asdict(catalogue.rule), **{key: getattr(catalogue, key) for key in shown}}
            record["ranking"] = [str(folder / file) for file in (catalogue.ranking, catalogue.changes) if file]
        return record | {"stored_bytes": self.stored_bytes, "error": self.error}


class FileTable(NamedTuple):
    path: str
    label: str  # PATH-arity2, with * in front while the file is being counted
    counting: bool
    tokens: int | None  # None until its first count has ended


@checked
def list_results(names: Iterable[str] | None = None) -> list[Summary]:
    """Lists these results, or all of them by name, even those still being counted. It reads none of their rows."""
    if names is None:
        return list(filter(None, map(_summarise, sorted(root().glob("*")))))
    summaries = []
    for name in names:
        if not (summary := _summarise(folder_of(name))):
            raise unknown(name)
        summaries.append(summary)
    return summaries


def _summarise(folder: Path) -> Summary | None:
    # What is pending comes first: a count that ends in between is then seen as stored, not as absent.
    pending, _ = _read_pending(folder)
    catalogue, size, error = None, 0, None
    try:
        if (catalogue := read_catalogue(folder)) is None:
            return Summary(folder.name, ResultState.COUNTING, pending, False) if pending else None
        size = sum(_checked_size(folder / file) for file in catalogue.data_files())
        is_watched = catalogue.origin == "watch" and disk.is_locked(folder / LOCK)
        state = ResultState.WATCHING if is_watched else ResultState.READY
    except ClusterError as failure:
        with suppress(ClusterError):
            if read_catalogue(folder) != catalogue:  # an update came between the catalogue and its files
                return _summarise(folder)
        state = ResultState.DAMAGED if catalogue and isinstance(failure, Damaged) else ResultState.UNREADABLE
        error = str(failure)
    try:  # a result that was renamed by hand may have any name
        folder_of(folder.name).stat()
    except (UsageError, FileNotFoundError):
        catalogue, state = None, ResultState.UNREADABLE
        error = f"the folder {folder} holds a result, but its name can't be a result's; rename it"
    return Summary(folder.name, ResultState.COUNTING if pending else state, catalogue, True, size, error)


def _checked_size(path: Path) -> int:
    """Returns a data file's size. Raises Damaged unless it ends as every Parquet file does."""
    try:
        with path.open("rb", buffering=0) as file:
            size = file.seek(0, os.SEEK_END)
            if os.pread(file.fileno(), 4, max(size - 4, 0)) != b"PAR1":
                raise Damaged(path.parent.name, f"{path.name} is cut short")
            return size
    except FileNotFoundError:
        raise Damaged(path.parent.name, f"{path.name} is missing") from None
    except OSError as error:
        raise unreadable(path.parent, error.errno) from None


@checked
def file_tables(name: str) -> list[FileTable]:
    """Lists the table of each file, in name order. A result that is not by file has none."""
    from cluster.results.snapshot import Snapshot

    pending, counting = _read_pending(folder := folder_of(name))
    tokens: dict[str, int] = {}
    if not (catalogue := pending or read_catalogue(folder)):
        raise unknown(name)
    if read_catalogue(folder) and (snapshot := Snapshot(name)).catalogue.by == "file":
        tokens = dict(zip(snapshot.index.names, snapshot.index.tokens.tolist(), strict=True))
    arity = catalogue.rule.window
    return [
        FileTable(path, f"{'*' if path in counting else ''}{path}-arity{arity}", path in counting, tokens.get(path))
        for path in sorted(tokens.keys() | counting)
    ]


def _read_pending(folder: Path) -> tuple[Catalogue | None, set[str]]:
    """Reads the settings and the input files of the count that the result's writer has announced, if any."""
    with suppress(OSError, ClusterError):
        if disk.is_locked(folder / LOCK):
            text = (folder / PENDING).read_bytes()
            return Catalogue.from_json(folder.name, text), set(json.loads(text)["counting"])
    return None, set()
