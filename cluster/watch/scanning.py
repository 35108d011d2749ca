"""Scans an input's folders again and again, and tells the files at rest from those still being written."""

from __future__ import annotations

import math
import os
import time
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass, field, replace
from pathlib import Path

from cluster import config
from cluster.errors import Refusal, UsageError
from cluster.inputs import naming
from cluster.inputs.discovery.search import Found, find
from cluster.inputs.filesystems.local import is_unchanged, modified_ns, stamp_of
from cluster.model import Observer, Source
from cluster.results.folders import root
from cluster.watch.growing import GrowingFiles
from cluster.watch.listening import Listener
from cluster.watch.pipeline import InputSpec, Pipeline

COSTLY = 0.03  # a scan that takes this fraction of the interval is skipped while the system reports no change
LONGEST_TRUST = 30.0  # seconds without a scan, however quiet it is
DISTRUST = 600.0  # seconds for which every scan is made, after a change went unreported or listening failed

OWN_FOLDER = "it is a folder of cluster's own (CLUSTER_HOME); keep the texts in another"


@dataclass(frozen=True)
class Scan:
    """What one scan found, by name. A file is settling until it has been left alone for `settle` seconds."""

    files: Mapping[str, Source] = field(default_factory=dict)  # at rest
    settling: Mapping[str, Source] = field(default_factory=dict)
    unreachable: Mapping[str, str] = field(default_factory=dict)  # files and folders, with the reason
    growing: Mapping[str, Source] = field(default_factory=dict)  # the beginnings of some that are settling
    passed_over: Mapping[str, str] = field(default_factory=dict)  # with a key of report.PASSED_OVER

    def uncounted(self) -> set[str]:
        return self.settling.keys() - self.growing.keys()


class InputScanner:
    """Keeps `latest`, the scan of one input. It stays the same object for as long as nothing changes."""

    def __init__(self, name: str, spec: InputSpec, observer: Observer) -> None:
        self._name, self.spec, self._observer = name, spec, observer
        self._failure: str | None = None  # of the latest listener that failed
        self.latest: Scan | None = None
        self._folders = [os.path.join(spec.base, folder) for folder in spec.folders]
        self._growing = GrowingFiles()
        self._listener: Listener | None = None
        self._listened_to: list[tuple[int, int] | None] = []
        # Times by the monotonic clock.
        self._settles: dict[str, float] = {}
        self._looked = self._refreshed = self._scanned = self._distrusted_until = -math.inf

    def hurry(self) -> None:
        self._scanned = -math.inf

    def is_due(self, interval: float) -> bool:
        now = time.monotonic()
        if self._scanned == -math.inf or any(settles <= now for settles in self._settles.values()):
            return True
        return now >= self._refreshed + interval and (now >= self._looked + interval or not self._is_quiet())

    def look(self, pipeline: Pipeline) -> None:
        """Finds the changes, at most once an interval, and looks again at the files that should have settled."""
        now = self._looked = time.monotonic()
        if self._listener and self._listener.has_ended():
            self._after_listener(self._listener.failure)
        # A folder that was mounted or put in place anew is not the one that the listener knows.
        if self._listener and (not pipeline.listen or list(map(_identity, self._folders)) != self._listened_to):
            self.close()
        if self._scanned == -math.inf or now >= self._refreshed + pipeline.interval:
            modified = self._listener.take_modified() if self._listener else None
            if modified is None or now >= self._scanned + LONGEST_TRUST or not self._recheck(modified):
                self._refreshed = self._scanned = now
                self._scan_and_listen(pipeline, was_quiet=modified == set())
            elif modified:
                self._refreshed = now
        if self.latest:
            self._settle(self.latest, pipeline.settle)

    def close(self) -> None:
        if self._listener:
            self._listener.close()
        self._listener = None

    def _after_listener(self, failure: str | None) -> None:
        self.close()
        if failure:
            self._distrusted_until = self._looked + DISTRUST
            if failure != self._failure:
                self._observer.note(f"{self._name}: {failure}, so every scan is made")
            self._failure = failure

    def _is_quiet(self) -> bool:
        return self._listener is not None and self._listener.is_quiet()

    def _recheck(self, modified: set[str]) -> bool:
        """Makes the files at these paths due for a look. Returns False if one is unknown, which takes a scan."""
        if not modified or not self.latest:
            return not modified
        known = (*self.latest.files.values(), *self.latest.settling.values())
        names = [source.name for source in known if source.path in modified]
        if len(names) < len(modified):
            return False
        self._settles = dict.fromkeys(names, -math.inf) | self._settles
        return True

    def _scan_and_listen(self, pipeline: Pipeline, was_quiet: bool) -> None:
        before, began = self.latest, time.thread_time()
        self._scan(pipeline.settle)
        if was_quiet and before and self.latest is not before and not before.settling and self._is_quiet():
            self.close()
            self._distrusted_until = self._looked + DISTRUST
        costly = time.thread_time() - began > COSTLY * pipeline.interval
        if costly and pipeline.listen and not self._listener and self._looked >= self._distrusted_until:
            self._listened_to = list(map(_identity, self._folders))
            self._listener = Listener([folder for folder in self._folders if os.path.exists(folder)])

    def _scan(self, settle: float) -> None:
        spec, before, now = self.spec, self.latest or Scan(), time.time()
        own = [folder for folder, path in zip(spec.folders, self._folders, strict=True) if _is_own(path)]
        folders = [folder for folder in spec.folders if folder not in own]
        try:
            found = find(folders, base=spec.base, include=spec.include, exclude=spec.exclude, may_grow=False)
        except UsageError as error:  # one of them is a pipe
            found = Found(refusals=[Refusal(naming.tidy(folder), str(error)) for folder in folders])
        found.refusals += [Refusal(naming.tidy(folder), OWN_FOLDER) for folder in own]
        files = {source.name: source for source in found.sources}
        settling, settles = {}, {}
        recent = (now - settle) * 1e9
        for source in [source for source in files.values() if modified_ns(source.stamp) > recent]:
            name = source.name
            if not _is_as_seen(source, before.files.get(name)):
                settling[name] = files.pop(name)
                unchanged = _is_as_seen(source, before.settling.get(name))
                settles[name] = self._settles[name] if unchanged else _settling_time(source, settle)
        growing = self._growing.beginnings(settling, settle)
        self._publish(Scan(files, settling, dict(found.refusals), growing, dict(found.passed_over)), settles)

    def _settle(self, scan: Scan, settle: float) -> None:
        now = time.monotonic()
        due = [name for name, settles in self._settles.items() if settles <= now]
        if not due:
            return
        files, settling, settles = dict(scan.files), dict(scan.settling), dict(self._settles)
        for name in due:
            last_seen = settling.pop(name, None) or files.pop(name)
            source = restat(last_seen)
            if source and (_is_as_seen(source, last_seen) or not settle):
                files[name] = source
                del settles[name]
            elif source:
                settling[name], settles[name] = source, _settling_time(source, settle)
            else:  # the next scan tells deleted from unreachable
                settling[name], settles[name] = last_seen, now + max(settle, 0.1)
        growing = self._growing.beginnings(settling, settle)
        self._publish(replace(scan, files=files, settling=settling, growing=growing), settles)

    def _publish(self, scan: Scan, settles: dict[str, float]) -> None:
        self._settles = settles
        if scan != self.latest:
            self.latest = scan


def restat(source: Source) -> Source | None:
    try:
        status = os.stat(source.path)
    except OSError:
        return None
    return source._replace(size=status.st_size, stamp=stamp_of(status))


def _identity(folder: str) -> tuple[int, int] | None:
    with suppress(OSError):
        status = os.stat(folder)
        return status.st_dev, status.st_ino
    return None


def _is_as_seen(source: Source, seen: Source | None) -> bool:
    return seen is not None and is_unchanged(source, seen.size, seen.stamp)


def _is_own(folder: str) -> bool:
    """Tells whether updates write in this folder, and would set off more. `find` skips it only on its way down."""
    real, home = Path(os.path.realpath(folder)), Path(os.path.realpath(config.home()))
    return real == home or real.is_relative_to(os.path.realpath(root()))


def _settling_time(source: Source, settle: float) -> float:
    """Returns when a file will have settled. One dated in the future must be seen at rest for the whole time."""
    age = time.time() - modified_ns(source.stamp) / 1e9
    return time.monotonic() + settle - max(age, 0)
