"""Expands the paths that a user gives into the files that a job reads, with one `stat` for each."""

from __future__ import annotations

import glob
import os
import re
import stat
from collections import deque
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from functools import cached_property, partial
from itertools import groupby
from operator import attrgetter
from pathlib import Path
from typing import TYPE_CHECKING, BinaryIO, NamedTuple

from cluster import config
from cluster.errors import Refusal, Unreadable, UsageError
from cluster.inputs import naming
from cluster.inputs.discovery.lists import read_whole, unpacked
from cluster.inputs.discovery.pipes import PRIVATE_PATHS, copy_stream, spooled, standard_input
from cluster.inputs.filesystems import urls
from cluster.inputs.filesystems.growing import allow_growth
from cluster.inputs.filesystems.identity import SeenFiles, real_path, same_file
from cluster.inputs.filesystems.local import explain, stamp_of
from cluster.inputs.report import PassReason
from cluster.model import Source

if TYPE_CHECKING:
    from cluster.inputs.filesystems.store.base import RemoteObject

PathLike = str | os.PathLike[str]


class PassedOver(NamedTuple):
    name: str
    why: PassReason


@dataclass
class Found:
    """The outcome of a search: the files to read, and those that are refused or passed over."""

    sources: list[Source] = field(default_factory=list)
    refusals: list[Refusal] = field(default_factory=list)
    passed_over: list[PassedOver] = field(default_factory=list)


def find(
    paths: Iterable[PathLike],
    *,
    files_from: PathLike | None = None,
    include: Sequence[str] = (),
    exclude: Sequence[str] = (),
    spool: Callable[[], Path] | None = None,
    may_grow: bool = True,
    base: PathLike | None = None,
    base_url: str | None = None,
) -> Found:
    """Lists the files under `paths`, each once, in an order that depends only on their names.

    Standard input (`-`) and named pipes are copied into the folder that `spool` gives, which the caller removes.
    Relative paths start from `base`, if given, and those in the list `files_from` from `base_url`.

    Which files may grow depends on the other files. To compare stamps between calls, pass `may_grow=False`,
    and apply `growing.allow_growth` to the sources that are then counted.
    """
    search = _Search(include, exclude, spool, base)
    given = [urls.concealed(os.fspath(path)) for path in paths]
    if files_from is not None:
        if files_from == "-" and "-" in given:
            raise UsageError("standard input can't be both the text and the list of \0--files-from\0")
        listed = search.read_list(urls.concealed(os.fspath(files_from)))
        given += [urls.concealed(urls.joined(base_url, path) if base_url else path) for path in listed]
    for are_urls, some in groupby(dict.fromkeys(given), urls.is_url):
        if are_urls:
            search.add_urls(list(some))
        else:
            for path in some:
                search.add(path)
    found = search.finish()
    if may_grow:
        found.sources = allow_growth(found.sources)
    return found


class _Search:
    def __init__(
        self,
        include: Sequence[str],
        exclude: Sequence[str],
        spool: Callable[[], Path] | None,
        base: PathLike | None,
    ) -> None:
        self._include, self._exclude = naming.path_filter(include), naming.path_filter(exclude)
        self._spool, self._base, self._home = spool, base or "", os.path.realpath(config.home())
        self._home_status = os.stat(self._home) if os.path.exists(self._home) else None
        self._seen = SeenFiles()
        self._sources: dict[str, Source] = {}  # by real path, or by URL
        self._refusals: dict[str, str] = {}
        self._passed_over: dict[str, PassReason] = {}

    def finish(self) -> Found:
        sources = list(self._sources.values())
        read = {source.name for source in sources if source.named} if self._passed_over else ()
        return Found(
            sources,
            [Refusal(*refusal) for refusal in self._refusals.items()],
            [PassedOver(name, why) for name, why in self._passed_over.items() if name not in read],
        )

    def read_list(self, path: str) -> list[str]:
        try:
            where = path if urls.is_url(path) else self._absolute(path)
            content = standard_input().read() if path == "-" else read_whole(where)
            return naming.listed_paths(unpacked(content), self._base)
        except (OSError, Unreadable) as error:
            cause = error.strerror if isinstance(error, OSError) else error
            raise UsageError(f"\0--files-from\0 {naming.printable(urls.shown(path))}: {cause}") from None

    def add_urls(self, given: Sequence[str]) -> None:
        from cluster.inputs.discovery.objects import expand_all

        for url, expansion in zip(given, expand_all(given), strict=True):
            try:
                if isinstance(expansion, Unreadable):
                    raise expansion
                self._add_objects(*expansion)
            except Unreadable as error:
                self._refuse(naming.tidy(urls.shown(url)), str(error))

    def _add_objects(self, objects: list[RemoteObject], folder: str | None) -> None:
        from cluster.inputs.filesystems import store

        named, below = folder is None, len(urls.shown(folder or ""))
        objects.reverse()
        while objects:  # each is freed as its source is made, since there may be millions
            url, size, version, media = found = objects.pop()
            name = urls.shown(url)
            if not named and self._passes_over_object(name, below):
                continue
            if name in self._sources and url.startswith(urls.WEB) and self._sources[name].path != url:
                name = f"{name}#{len(self._sources) + 1}"  # the two differ in their queries, which are not shown
            if name in self._sources:
                self._sources[name] = self._sources[name]._replace(named=named or self._sources[name].named)
            elif version is None:
                copy = spooled(name, partial(store.download, found), self._spool_for(name), len(self._sources))
                self._sources[name] = copy._replace(media=media)
            else:
                self._sources[name] = Source(naming.printable(name), url, size, store.stamp_of(version), named, media)

    def _passes_over_object(self, name: str, below: int) -> bool:
        """Applies the rules of a walk to an object, and to each folder that it lies in after `below` characters."""
        if not (self._exclude or self._include) and name.find("/.", below - 1) < 0:
            return False
        for end in [*(slash for slash in range(below, len(name)) if name[slash] == "/"), len(name)]:
            path = name[:end]
            if path.startswith("/.", max(below - 1, path.rfind("/"))):
                self._pass_over(path, "hidden")
                return True
            unwanted = end == len(name) and self._include and not self._include.search(path)
            if unwanted or (self._exclude and self._exclude.search(path)):
                self._pass_over(path, "filtered")
                return True
        return False

    def add(self, given: str) -> None:
        if given == "-":
            self._add_stream("-", standard_input(), self._spool_for("-"))
            return
        path = naming.tidy(given)
        if "\0" in path:
            self._refuse(path, "no file can have this name; check the path")
            return
        try:
            self._add_named(path)
        except OSError as error:
            if naming.is_glob(path) and not os.path.lexists(self._absolute(path)):
                self._add_glob(path)
            else:
                self._refuse(path, explain(error))

    def _add_named(self, path: str) -> None:
        real, status = self._seen.look(self._absolute(path))
        if stat.S_ISREG(status.st_mode) and not path.startswith(PRIVATE_PATHS):
            self._add_file(path, real, status, True)
        elif stat.S_ISDIR(status.st_mode):
            self._walk(path)
        elif stat.S_ISFIFO(status.st_mode) or path.startswith(PRIVATE_PATHS):
            folder = self._spool_for(path)  # first, since opening a pipe waits for its writer
            with open(self._absolute(path), "rb") as stream:
                self._add_stream(path, stream, folder)
        else:
            self._refuse(path, "it is a socket or a device; pipe its text to `-` instead")

    def _add_glob(self, pattern: str) -> None:
        # The standard library follows links under `**` round and round, so that part is matched by our own walk.
        top, deep, below = pattern.partition("**")
        if deep and (not top or top.endswith("/")):
            folders = sorted(glob.glob(top, root_dir=self._base or None)) if top else [""]
            wanted = f"{naming.glob_regex(deep + below)}(?:/|\\Z)"
            matches = sum(
                self._walk(naming.tidy(folder or "."), re.compile(re.escape(folder) + wanted, re.DOTALL))
                for folder in folders
            )
        else:
            paths = sorted(glob.glob(pattern, root_dir=self._base or None))
            matches = len(paths)
            for path in paths:
                if self._meet(path):
                    self._walk(path)
        if not matches:
            self._refuse(pattern, "no such file, and nothing matches it as a glob; check the path")

    def _walk(self, top: str, wanted: re.Pattern[str] | None = None) -> int:
        """Adds what a folder holds, and says how many entries were `wanted`.

        Links come last, so that a file that can be reached both ways goes by its own name.
        """
        folders, links, matches = [(top, self._real(top))], deque[str](), 0
        while folders or links:
            if not folders:
                if self._meet(link := links.popleft()):
                    folders.append((link, self._real(link)))
                continue
            folder, real = folders.pop()
            prefix = "" if folder == "." else folder.removesuffix("/") + "/"
            real_prefix, inner = real.removesuffix("/") + "/", []
            for entry in self._entries(folder, real, wanted):
                path = prefix + (name := entry.name)
                if wanted is None or wanted.match(path):
                    matches += 1
                elif not os.path.isdir(self._absolute(path)):
                    continue
                if name[0] == ".":
                    self._pass_over(path, "hidden")
                elif entry.is_symlink():
                    links.append(path)
                elif self._meet(path, entry, real_prefix + name):
                    inner.append((path, real_prefix + name))
            folders += reversed(inner)
        return matches

    def _entries(self, folder: str, real: str, wanted: re.Pattern[str] | None) -> Iterator[os.DirEntry[str]]:
        """Lists a folder through a descriptor, so that an entry's `stat` need not look up its whole path again."""
        try:
            descriptor = os.open(self._absolute(folder), os.O_RDONLY | os.O_DIRECTORY)
            try:
                if self._seen.enter(real, os.fstat(descriptor), wanted):
                    yield from sorted(os.scandir(descriptor), key=attrgetter("name"))
            finally:
                os.close(descriptor)
        except OSError as error:
            self._refuse(folder, explain(error))

    def _meet(self, path: str, entry: os.DirEntry[str] | None = None, real: str = "") -> bool:
        """Deals with something that a folder or a glob yields. True if it is a folder to go into."""
        if (self._exclude or self._include) and self._is_filtered(path):
            self._pass_over(path, "filtered")
            return False
        try:
            if entry:
                status = entry.stat()
            else:
                real, status = self._seen.look(self._absolute(path))
        except OSError as error:
            if os.path.islink(self._absolute(path)):
                self._refuse(path, "it is a link that leads to no file; mend it, or leave it out with \0--exclude\0")
            elif not isinstance(error, FileNotFoundError):  # gone since the folder was listed
                self._refuse(path, explain(error))
            return False
        if stat.S_ISREG(status.st_mode):
            self._add_file(path, real, status, False)
        elif not stat.S_ISDIR(status.st_mode):
            self._pass_over(path, "special")
        elif self._is_home(real, status):
            self._pass_over(path, "home")
        else:
            return True
        return False

    def _is_home(self, real: str, status: os.stat_result) -> bool:
        has_its_numbers = self._home_status is not None and os.path.samestat(status, self._home_status)
        return real == self._home or (has_its_numbers and same_file(self._home, real))

    def _is_filtered(self, path: str) -> bool:
        if self._exclude and self._exclude.search(path):
            return True
        return bool(self._include and not self._include.search(path) and not os.path.isdir(self._absolute(path)))

    def _add_file(self, path: str, real: str, status: os.stat_result, named: bool) -> None:
        """Adds a regular file. This runs for each before any worker can start, so it makes as few calls as it can."""
        if first := real if real in self._sources else self._seen.earlier_name(real, status):
            if first != real:
                self._pass_over(path, "link")
            if named:
                self._sources[first] = self._sources[first]._replace(named=True)
        else:
            name = path if path.isascii() and "\\" not in path else naming.printable(path)
            absolute = path if path[0] == "/" else self._here + path
            self._sources[real] = Source(name, absolute, status.st_size, stamp_of(status), named)

    def _real(self, path: str) -> str:
        return real_path(self._absolute(path))

    def _absolute(self, path: str) -> str:
        return path if not path or path[0] == "/" else self._here + path

    @cached_property
    def _here(self) -> str:
        return os.path.join(Path(self._base).absolute(), "")

    def _spool_for(self, name: str) -> Path:
        if self._spool is None:
            raise UsageError(f"{naming.printable(name)} is a pipe, which can't be read here; save it to a file first")
        return self._spool().absolute()

    def _add_stream(self, name: str, stream: BinaryIO, folder: Path) -> None:
        source = spooled(name, partial(copy_stream, stream), folder, len(self._sources))
        if source.size:
            self._sources[self._real(source.path)] = source
        else:  # no input, as when the command before it failed, so an earlier result must not be overwritten
            os.remove(source.path)
            self._pass_over(name, "empty")

    def _refuse(self, path: str, reason: str) -> None:
        self._refusals[naming.printable(path)] = reason

    def _pass_over(self, path: str, why: PassReason) -> None:
        self._passed_over[naming.printable(path)] = why
