"""Compares what a result holds with what the scans found, and decides what must be counted and what must leave."""

from __future__ import annotations

import os
from collections import Counter
from collections.abc import Callable, Container, Iterable, Mapping
from dataclasses import dataclass, field
from functools import cache
from itertools import chain
from pathlib import PurePath
from typing import NamedTuple

from cluster.inputs import naming
from cluster.inputs.filesystems.identity import SeenFiles, same_file
from cluster.inputs.filesystems.local import inode_of, is_unchanged, modified_ns, without_inode
from cluster.inputs.formats import READERS_VERSION, type_of
from cluster.model import Source
from cluster.options import Reading
from cluster.output.figures import counted
from cluster.system.mounts import Mounts
from cluster.watch.scanning import Scan, scan_of


class FileRecord(NamedTuple):
    """A file as it was when it was last counted, or refused."""

    input: str
    path: str
    size: int
    stamp: tuple[int, ...]
    reading: str
    mount: str  # the mount point that it lay under
    refusal: str | None = None


@dataclass
class Delta:
    """The work that would bring a result up to date, and what it must leave out."""

    count: dict[str, list[Source]] = field(default_factory=dict)  # by input
    remove: list[str] = field(default_factory=list)
    moved: dict[str, FileRecord] = field(default_factory=dict)  # unchanged, but now reached another way
    unreached: dict[str, str] = field(default_factory=dict)  # files and folders that have no counts, and why
    kept: dict[str, str] = field(default_factory=dict)  # those that are out of reach but keep their counts
    passed_over: dict[str, str] = field(default_factory=dict)  # with a key of report.PASSED_OVER

    @property
    def problems(self) -> dict[str, str]:
        return {name: f"refused: {reason}" for name, reason in self.unreached.items()} | self.kept


def signatures(reading: Reading) -> Callable[[Source], str]:
    """Returns a function that gives a file a text, which differs whenever the file would be read differently."""
    options = {name: value for name, value in vars(reading).items() if value and name != "by"}
    common = f"readers {READERS_VERSION}: {options}"
    return lambda source: f"{common} {number}" if (number := type_of(source, reading).format.revision) else common


def decide(
    known: Mapping[str, FileRecord], unreached: Mapping[str, str], scans: Mapping[str, Scan], skipped: Container[str]
) -> Delta:
    """Works out an update. `known` and `unreached` are what the result records; `skipped` files stay as they are."""
    delta, present = Delta(), _PresentFiles(several_inputs=len(scans) > 1)
    renumbered: list[tuple[str, Source]] = []
    for origin, scan in scans.items():
        signature = signatures(scan.spec.reading)
        for source in present.admit({**scan.files, **scan.growing}):
            if source.name in skipped:
                continue
            old = known.get(source.name)
            same = old is not None and old.stamp == source.stamp and old.size == source.size
            if (
                old is None
                or old.reading != signature(source)
                or not (same or is_unchanged(source, old.size, old.stamp))
            ):
                delta.count.setdefault(origin, []).append(source)
                continue
            if not same:
                renumbered.append((origin, source))
            if old.input != origin or old.path != source.path:
                delta.moved[source.name] = old._replace(input=origin, path=source.path)
        present.admit(scan.settling)
        delta.unreached |= scan.unreachable
        delta.passed_over |= scan.passed_over
        if scan.spec.paused:
            delta.unreached |= {name: why for name, why in unreached.items() if _folder_of(name, scan) is not None}
    # What one input leaves out, another may read.
    passed_over = delta.passed_over | present.links
    delta.passed_over = {name: why for name, why in passed_over.items() if name not in present.names}
    absent = {name: known[name] for name in known.keys() - present.names}
    if renumbered:  # such a file may be another known one of that size and times, renamed
        stamps = {(old.size, old.stamp) for old in known.values()}
        gone = {(old.size, without_inode(old.stamp)) for old in absent.values()}
        for origin, source in renumbered:
            if (source.size, source.stamp) in stamps or (source.size, without_inode(source.stamp)) in gone:
                delta.count.setdefault(origin, []).append(source)
    mounts = Mounts()
    if away := {mount for mount in {old.mount for old in absent.values()} if mount not in mounts}:
        # Files that are found again have been moved to the disk underneath.
        away -= {old.mount for name, old in known.items() if name not in absent}
    _decide_absent(delta, absent, scans, present, away)
    return delta


def _decide_absent(
    delta: Delta, absent: Mapping[str, FileRecord], scans: Mapping[str, Scan], present: _PresentFiles, away: set[str]
) -> None:
    """Decides of each file that no scan found whether it leaves, or keeps its counts. `away` are unmounted disks."""

    @cache
    def is_empty(origin: str, folder: str) -> bool:
        files = chain(scans[origin].files.values(), scans[origin].settling.values())
        return not any(file.size and file.name.startswith(folder) for file in files)

    @cache
    def paused_files() -> dict[str, str]:
        """Returns the paused inputs by their files' real paths."""
        paused = ((origin, scan_of(scan.spec)) for origin, scan in scans.items() if scan.spec.paused)
        return {os.path.realpath(file.path): origin for origin, scan in paused for file in scan.files.values()}

    @cache
    def found() -> set[tuple[object, ...]]:
        """Returns the files that may have been moved. One that came from another disk has only its name left."""
        by_inode = {_move_key(file, inode_of(file.stamp)) for scan in scans.values() for file in scan.files.values()}
        return by_inode | {_move_key(file, os.path.basename(file.path)) for file in chain(*delta.count.values())}

    def out_of_reach(name: str, old: FileRecord, scan: Scan) -> tuple[str, str] | None:
        """Returns the place and the cause, if the file may still exist."""
        if (folder := _folder_of(name, scan)) is not None and old.mount in away:
            return old.mount, "its disk is not mounted"
        if name in scan.unreachable and os.path.islink(old.path):
            return None  # the link's target was deleted
        for place in (name, *map(str, PurePath(name).parents)) if scan.unreachable else ():
            if reason := scan.unreachable.get(place):
                return place, f"can't be reached: {reason.partition(';')[0]}"
        if folder is not None and not os.path.exists(old.path) and is_empty(old.input, folder):
            return os.path.normpath(folder), "it is empty, as if its disk were away"
        return None

    kept = Counter[tuple[str, str]]()
    for name, old in sorted(absent.items()):
        scan = scans.get(old.input)
        if present.holds(old.path, old.stamp):
            delta.remove.append(name)
        elif scan and scan.spec.paused:
            continue
        elif scan and (cause := out_of_reach(name, old, scan)):
            if found().isdisjoint([_move_key(old, inode_of(old.stamp)), _move_key(old, os.path.basename(old.path))]):
                kept[cause] += 1
            else:
                delta.remove.append(name)
        elif os.path.exists(old.path) and (heir := paused_files().get(os.path.realpath(old.path))):
            delta.moved[name] = old._replace(input=heir)  # its own input has let go of it
        else:
            delta.remove.append(name)
    for (place, why), files in kept.items():
        delta.kept[place] = f"{why}; the counts of {counted(files, 'file')} are kept"
        delta.unreached.pop(place, None)


def _move_key(file: Source | FileRecord, mark: int | str) -> tuple[object, ...]:
    """Returns what a file keeps when it is moved. `mark` is its inode number, or the last part of its path."""
    return mark, file.size, modified_ns(file.stamp)


def _folder_of(name: str, scan: Scan) -> str | None:
    """Returns how the names start in the innermost of an input's folders that holds this one, if any does."""
    folders = (naming.printable(naming.tidy(folder)) for folder in scan.spec.folders)
    starts = (os.path.join(folder, "").removeprefix("./") for folder in folders)
    return max(filter(f"{name}/".startswith, starts), key=len, default=None)


class _PresentFiles:
    """The files that the scans found, each once and under a name of its own, however many inputs reach it."""

    def __init__(self, several_inputs: bool) -> None:
        self.names: set[str] = set()
        self.links: dict[str, str] = {}  # second names of files that another input has, as `Delta.passed_over`
        self._several_inputs = several_inputs
        self._seen = SeenFiles()
        self._paths: set[str] = set()
        self._by_inode: dict[int, list[str]] = {}

    def admit(self, files: Mapping[str, Source]) -> Iterable[Source]:
        """Adds a scan's files, and returns those that were not yet present."""
        if not self._several_inputs:  # one scan has no file twice
            self.names.update(files)
            return files.values()
        admitted = []
        for source in files.values():
            if not self.holds(source.path, source.stamp):
                if source.name in self.names:  # the same relative path from another base
                    source = source._replace(name=naming.printable(source.path))
                self.names.add(source.name)
                admitted.append(source)
            elif self._seen.in_real_folder(source.path) not in self._paths and not os.path.islink(source.path):
                self.links[source.name] = "link"
        for source in admitted:  # only now, as the search has already told these apart
            self._paths.add(self._seen.in_real_folder(source.path))
            self._by_inode.setdefault(inode_of(source.stamp), []).append(source.path)
        return admitted

    def holds(self, path: str, stamp: tuple[int, ...]) -> bool:
        if self._paths and self._seen.in_real_folder(path) in self._paths:
            return True
        return any(same_file(path, other) for other in self._by_inode.get(inode_of(stamp), ()))
