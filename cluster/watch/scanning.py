"""Scans an input's folders again and again, and tells the files at rest from those still being written."""

from __future__ import annotations

import math
import os
import threading
import time
from collections.abc import Iterator, Mapping
from functools import lru_cache
from pathlib import Path
from typing import Any, NamedTuple

from cluster import config
from cluster.errors import UsageError
from cluster.inputs import naming
from cluster.inputs.discovery import datasets
from cluster.inputs.discovery.search import find
from cluster.inputs.filesystems.growing import allow_growth
from cluster.inputs.filesystems.local import is_unchanged, modified_ns, stamp_of
from cluster.model import Observer, Source
from cluster.options import Reading
from cluster.results.folders import root
from cluster.system.threads import in_background
from cluster.watch.growing import GrowingFiles
from cluster.watch.pipeline import InputSpec, Pipeline

LOOK_EVERY = 0.1  # seconds between looks at the clock and the system's reports
COSTLY = 0.03  # a scan that takes this fraction of the interval is skipped while the system reports no change
LONGEST_TRUST = 30.0  # seconds without a scan, however quiet it is

OWN_FOLDER = "it is a folder of cluster's own (CLUSTER_HOME); keep the texts in another"


class Scan(NamedTuple):
    """What one scan of an input found, by name. A file is settling until it has been left alone for `settle` seconds.

    That of a paused input is empty.
    """

    spec: InputSpec
    files: Mapping[str, Source] = {}  # at rest
    settling: Mapping[str, Source] = {}
    unreachable: Mapping[str, str] = {}  # files and folders, with the reason
    growing: Mapping[str, Source] = {}  # the beginnings of some that are settling
    passed_over: Mapping[str, str] = {}  # with a key of report.PASSED_OVER

    def uncounted(self) -> set[str]:
        return self.settling.keys() - self.growing.keys()


class InputScanner:
    """Keeps `latest`, the scan of one input, from a thread of its own. It sets `wake` whenever that changes."""

    def __init__(self, name: str, pipeline: Pipeline, observer: Observer, wake: threading.Event) -> None:
        self._name, self._pipeline, self._observer, self._wake = name, pipeline, observer, wake
        self.latest: Scan | None = None
        # All the files as if at rest; and the same, with those that are settling set apart.
        self._found = self._sorted = Scan(pipeline.inputs[name])
        self._growing = GrowingFiles()
        self._may_listen = pipeline.listen
        self._reports: Iterator[set[Any]] | None = None  # from the system, while a scan is costly
        self._settles: dict[str, float] = {}  # this and the next two are times by the monotonic clock
        self._refreshed = self._scanned = -math.inf
        self._cost = 0.0  # of the latest scan, in seconds of CPU
        self.closed = threading.Event()
        self.ended = in_background(self._run)

    def _run(self) -> None:
        while not self.closed.is_set():
            self.look()
            self.closed.wait(min(LOOK_EVERY, self._pipeline.interval))
        self._reports = None

    def look(self) -> None:
        """Finds the changes, at most once an interval, and looks again at the files that should have settled."""
        now, before = time.monotonic(), self._found
        due = {before.files[name].path for name, settles in self._settles.items() if settles <= now}
        edited: set[str] | None = set()
        if now >= self._refreshed + self._pipeline.interval and (edited := self._edited()) != set():
            self._refreshed = now
        if edited is None or not self._look_again(due | edited):
            self._scan()
        elif self._reports and now >= self._scanned + LONGEST_TRUST:
            self._scan()
            if self._found != before:  # a folder may have been mounted or put in place anew, so listen anew
                self._reports = None

    def _edited(self) -> set[str] | None:
        """Returns the paths that the system reports as edited. None if any came or went, or it may have missed some."""
        reports, self._reports = self._reports, None
        if not reports:
            return None
        try:
            changes = next(reports)
        except FileNotFoundError:  # a folder is missing
            return None
        except (OSError, RuntimeError) as error:
            # For running out of watches, watchfiles gives neither a class nor an errno.
            cause = "out of inotify watches; raise fs.inotify.max_user_watches" if "MaxFiles" in str(error) else error
            self._observer.note(f"{self._name}: the system can't report changes ({cause}), so every scan is made")
            self._may_listen = False
            return None
        came_or_went = [path for change, path in changes if change.name != "modified"]
        # A failure to watch a new folder is never reported, but the next listener will meet it.
        self._reports = None if any(map(os.path.isdir, came_or_went)) else reports
        return None if came_or_went else {path for _, path in changes}

    def _scan(self) -> None:
        self._scanned, spec = time.monotonic(), self._found.spec
        if self._may_listen and not self._reports and self._cost > COSTLY * self._pipeline.interval:
            import watchfiles

            self._reports = watchfiles.watch(
                *filter(os.path.exists, (os.path.join(spec.base, folder) for folder in spec.folders)),
                watch_filter=None,
                step=1,  # this and the next two are milliseconds, so that asking never waits
                debounce=1,
                rust_timeout=1,
                yield_on_timeout=True,
                force_polling=False,
                ignore_permission_denied=False,  # True hides every error, and leaves the rest of the tree unwatched
            )
            self._edited()  # starts it, before the scan, so that no change falls between the two
        began = time.thread_time()
        self._take(scan_of(spec))
        self._cost = time.thread_time() - began

    def _look_again(self, paths: set[str]) -> bool:
        """Looks at these files alone. Returns False if one is unknown or gone, which takes a scan."""
        if not paths:
            return True
        known = (source for source in self._found.files.values() if source.path in paths)
        files = {source.name: source for source in map(restat, known) if source}
        if len(files) < len(paths):
            return False
        self._take(self._found._replace(files={**self._found.files, **files}))
        return True

    def _take(self, found: Scan) -> None:
        """Sets apart the files that are settling, and publishes the scan if it differs from the last."""
        before, settle, now, clock = self._sorted, self._pipeline.settle, time.monotonic(), time.time()
        files, settling, settles = dict(found.files), {}, {}
        recent = (clock - settle) * 1e9
        for source in [source for source in files.values() if modified_ns(source.stamp) > recent or not source.size]:
            name, age = source.name, clock - modified_ns(source.stamp) / 1e9
            if _is_as_seen(source, before.files.get(name)):
                continue
            if not source.size and name in before.files:
                age = 0  # a file that is opened for writing becomes empty a moment before its time changes
            # A file that is dated in the future must be seen at rest for the whole time.
            unchanged = _is_as_seen(source, before.settling.get(name))
            if (at := self._settles[name] if unchanged else now + settle - max(age, 0)) > now:
                settling[name], settles[name] = files.pop(name), at
        scan = found._replace(files=files, settling=settling, growing=self._growing.beginnings(settling, settle))
        self._found, self._sorted, self._settles = found, scan, settles
        if self.latest is None or scan != before:
            self.latest = _without_descriptions(scan)
            self._wake.set()


def scan_of(spec: InputSpec) -> Scan:
    """Lists an input's files, all as if at rest."""
    own = [folder for folder in spec.folders if _is_own(os.path.join(spec.base, folder))]
    folders = [folder for folder in spec.folders if folder not in own]
    try:
        found = find(folders, base=spec.base, include=spec.include, exclude=spec.exclude, may_grow=False)
    except UsageError as error:  # one of them is a pipe
        return Scan(spec, unreachable=dict.fromkeys(map(naming.tidy, spec.folders), str(error)))
    unreachable = dict(found.refusals) | dict.fromkeys(map(naming.tidy, own), OWN_FOLDER)
    return Scan(spec, {source.name: source for source in found.sources}, {}, unreachable, {}, dict(found.passed_over))


def _without_descriptions(scan: Scan) -> Scan:
    """Passes over a data set's README and the like. That depends on the other files, so each change decides anew."""
    files, settling, growing, passed_over = dict(scan.files), dict(scan.settling), dict(scan.growing), {}
    for source in datasets.descriptions([*files.values(), *settling.values()], scan.spec.reading, _holds_records):
        passed_over[source.name] = "description"
        for some in files, settling, growing:
            some.pop(source.name, None)
    return Scan(scan.spec, files, settling, scan.unreachable, growing, {**scan.passed_over, **passed_over})


@lru_cache(maxsize=1 << 17)  # it may have to open the file
def _holds_records(source: Source, reading: Reading) -> bool | None:
    return datasets.holds_records(allow_growth([source])[0], reading)


def restat(source: Source) -> Source | None:
    try:
        status = os.stat(source.path)
    except OSError:
        return None
    return source._replace(size=status.st_size, stamp=stamp_of(status))


def _is_as_seen(source: Source, seen: Source | None) -> bool:
    return seen is not None and is_unchanged(source, seen.size, seen.stamp)


def _is_own(folder: str) -> bool:
    """Tells whether updates write in this folder, and would set off more. `find` skips it only on its way down."""
    real, home = Path(os.path.realpath(folder)), Path(os.path.realpath(config.home()))
    return real == home or real.is_relative_to(os.path.realpath(root()))
