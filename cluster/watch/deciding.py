"""Compares what a result holds with what the scans found, and decides what must be counted and what must leave."""

from __future__ import annotations

import os
from collections import Counter
from collections.abc import Callable, Container, Iterable, Mapping
from dataclasses import dataclass, field
from typing import NamedTuple

from cluster.inputs import naming
from cluster.inputs.filesystems.identity import SeenFiles, same_file
from cluster.inputs.filesystems.local import inode_of, is_same_inode, is_unchanged, without_inode
from cluster.inputs.formats import READERS_VERSION, type_of
from cluster.model import Source
from cluster.options import Reading
from cluster.output.figures import counted
from cluster.system.mounts import Mounts
from cluster.watch.pipeline import InputSpec
from cluster.watch.scanning import Scan


class FileRecord(NamedTuple):
    """A file as it was when it was last counted, or refused."""

    input: str
    path: str
    size: int
    stamp: tuple[int, ...]
    reading: str
    mount: str  # the mount point that it lay under
    refusal: str | None = None


class ScannedInput(NamedTuple):
    spec: InputSpec
    scan: Scan | None  # None while the input is paused or not yet scanned: its files stay as they are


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
    known: Mapping[str, FileRecord],
    unreached: Mapping[str, str],
    inputs: Mapping[str, ScannedInput],
    skipped: Container[str] = (),
) -> Delta:
    """Works out an update. `known` and `unreached` are what the result records; `skipped` files stay as they are."""
    delta, present = Delta(), _PresentFiles(several_inputs=len(inputs) > 1)
    scans = {name: one.scan for name, one in inputs.items() if one.scan}
    renumbered: list[tuple[str, Source]] = []
    for origin, scan in scans.items():
        signature = signatures(inputs[origin].spec.reading)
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
    # What one input leaves out, another may read.
    passed_over = delta.passed_over | present.links
    delta.passed_over = {name: why for name, why in passed_over.items() if name not in present.names}
    for origin, source in _renamed_over(renumbered, known, present):
        delta.count.setdefault(origin, []).append(source)
    unscanned = [folder for one in inputs.values() if not one.scan for folder in one.spec.folders]
    delta.unreached |= {name: why for name, why in unreached.items() if any(_lies_in(name, one) for one in unscanned)}
    _decide_absent(delta, known, inputs, scans, present)
    return delta


def _renamed_over(
    renumbered: list[tuple[str, Source]], known: Mapping[str, FileRecord], present: _PresentFiles
) -> list[tuple[str, Source]]:
    """Finds the files with a new inode number that may be another known file of that size and times, renamed."""
    if not renumbered:
        return []
    stamps = {(old.size, old.stamp) for old in known.values()}
    gone = {(known[name].size, without_inode(known[name].stamp)) for name in known.keys() - present.names}
    return [
        (origin, one)
        for origin, one in renumbered
        if (one.size, one.stamp) in stamps or (one.size, without_inode(one.stamp)) in gone
    ]


def _decide_absent(
    delta: Delta,
    known: Mapping[str, FileRecord],
    inputs: Mapping[str, ScannedInput],
    scans: Mapping[str, Scan],
    present: _PresentFiles,
) -> None:
    """Decides of each file that no scan found whether it leaves, or is out of reach and keeps its counts."""
    absent = {name: known[name] for name in known.keys() - present.names}
    mounts = Mounts()
    away = {mount for mount in {old.mount for old in absent.values()} if mount not in mounts}
    if away:  # unless its files have been moved to the disk underneath
        away -= {old.mount for name, old in known.items() if name in present.names}
    kept: dict[str, tuple[str, str]] = {}
    paused = {origin: _Reach(one.spec) for origin, one in inputs.items() if one.spec.paused}

    def give_up(name: str, old: FileRecord) -> None:
        """Removes a file that its input no longer has, unless a paused input has it too."""
        heir = next((origin for origin, reach in paused.items() if reach.holds(old.path)), None)
        if heir and (old.input not in inputs or os.path.exists(old.path)):  # or else its own input saw it deleted
            delta.moved[name] = old._replace(input=heir)
        else:
            delta.remove.append(name)

    for name, old in sorted(absent.items()):
        if present.holds(old.path, old.stamp):
            delta.remove.append(name)
        elif old.input not in inputs:
            give_up(name, old)
        elif old.input in scans:
            if cause := _out_of_reach(name, old, inputs[old.input].spec, scans[old.input], away):
                kept[name] = cause
            else:
                give_up(name, old)
    if kept:  # a folder that was moved or mounted elsewhere keeps its files' stamps, and may have been found there
        found = {(one.size, one.stamp) for scan in scans.values() for one in scan.files.values()}
        new = {_move_key(one): one for sources in delta.count.values() for one in sources}
        for name, old in [(name, known[name]) for name in kept]:
            moved = new.get(_move_key(old))
            if (old.size, old.stamp) in found or (moved and is_same_inode(moved, inode_of(old.stamp))):
                del kept[name]
                delta.remove.append(name)
    for (place, why), files in Counter(kept.values()).items():
        delta.kept[place] = f"{why}; the counts of {counted(files, 'file')} are kept"
        delta.unreached.pop(place, None)


def _move_key(file: Source | FileRecord) -> tuple[str, int, tuple[int, ...]]:
    """Returns what a file keeps when its folder is moved, even if its inode number changes."""
    return os.path.basename(file.path), file.size, without_inode(file.stamp)


def _out_of_reach(name: str, old: FileRecord, spec: InputSpec, scan: Scan, away: set[str]) -> tuple[str, str] | None:
    """Returns the place and the cause, if a file that was not found may still exist."""
    if old.mount in away and any(_lies_in(name, folder) for folder in spec.folders):
        return old.mount, "its disk is not mounted"
    if name in scan.unreachable and os.path.islink(old.path):
        return None  # the link's target was deleted
    place = name
    while scan.unreachable:
        if reason := scan.unreachable.get(place):
            return place, f"can't be reached: {reason.partition(';')[0]}"
        if place in (".", "/"):
            break
        place = os.path.dirname(place) or "."
    return None


def _lies_in(name: str, folder: str) -> bool:
    folder = os.path.normpath(folder)
    return folder == "." or os.path.join(os.path.normpath(name), "").startswith(os.path.join(folder, ""))


class _Reach:
    """Tells from a file's path alone whether a scan of an input would find it."""

    def __init__(self, spec: InputSpec) -> None:
        self._seen = SeenFiles()
        self._folders = dict(zip(map(os.path.realpath, spec.paths), map(naming.tidy, spec.folders), strict=True))
        self._include, self._exclude = naming.path_filter(spec.include), naming.path_filter(spec.exclude)

    def holds(self, path: str) -> bool:
        path = self._seen.in_real_folder(path)
        return any(
            path == real or (_lies_in(path, real) and self._lets_in(folder, os.path.relpath(path, real).split("/")))
            for real, folder in self._folders.items()
        )

    def _lets_in(self, folder: str, parts: list[str]) -> bool:
        names = [os.path.join(folder, *parts[: depth + 1]) for depth in range(len(parts))]
        if any(part.startswith(".") for part in parts) or (self._exclude and any(map(self._exclude.search, names))):
            return False
        return not self._include or bool(self._include.search(names[-1]))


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
