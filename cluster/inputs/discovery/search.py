"""Expands the paths that a user gives into the files that a job reads, with one `stat` for each."""

from __future__ import annotations

import glob
import os
import re
import stat
import sys
from collections import deque
from collections.abc import Callable, Hashable, Iterable, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from functools import cached_property, partial
from itertools import accumulate, groupby, starmap
from operator import attrgetter
from pathlib import Path
from typing import TYPE_CHECKING, Any, BinaryIO, NamedTuple

from cluster import config
from cluster.errors import ClusterError, Refusal, Unreadable, UsageError
from cluster.inputs import naming
from cluster.inputs.discovery.lists import read_whole, reading_for, unpacked
from cluster.inputs.filesystems import urls
from cluster.inputs.filesystems.growing import allow_growth
from cluster.inputs.filesystems.identity import SeenFiles, same_file
from cluster.inputs.filesystems.local import explain, stamp_of
from cluster.inputs.report import PassReason
from cluster.model import Source

if TYPE_CHECKING:
    from cluster.inputs.filesystems.store.base import RemoteObject

# These mean something else in each process, or have no true size, so workers need a copy, as of a pipe.
PRIVATE_PATHS = ("/dev/stdin", "/dev/fd/", "/dev/null", "/proc/")

_DEEP_PART = re.compile(r"(?<![^/])(?=\*\*)|\Z")  # where a glob's first name that opens with ** starts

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
    base: PathLike = "",
    base_url: str | None = None,
) -> Found:
    """Lists the files under `paths`, each once, in an order that depends only on their names.

    Standard input (`-`) and named pipes are copied into the folder that `spool` gives, which the caller removes.
    Relative paths start from `base`, if given, and those in the list `files_from` from `base_url`.

    Which files may grow depends on the other files. To compare stamps between calls, pass `may_grow=False`,
    and apply `growing.allow_growth` to the sources that are then counted.
    """
    search = _Search(naming.path_filter(include), naming.path_filter(exclude), spool, os.fspath(base))
    given = [os.fspath(path) for path in paths]
    if files_from is not None:
        if files_from == "-" and "-" in given:
            raise UsageError("standard input can't be both the text and the list of \0--files-from\0")
        with reading_for("\0--files-from\0", files_from, "check the path"):
            content = _standard_input().read() if files_from == "-" else read_whole(files_from, base)
            listed = naming.listed_paths(unpacked(content), base)
        given += [urls.joined(base_url, path) for path in listed] if base_url else listed
    for are_urls, some in groupby(dict.fromkeys(map(urls.concealed, given)), urls.is_url):
        if are_urls:
            search.add_urls(list(some))
        else:
            for path in some:
                search.add(path)
    sources = list(search.sources.values())
    named = {source.name for source in sources if source.named}
    return Found(
        allow_growth(sources) if may_grow else sources,
        list(starmap(Refusal, search.refusals.items())),
        [PassedOver(name, why) for name, why in search.passed_over.items() if name not in named],
    )


@dataclass
class _Search:
    include: re.Pattern[str] | None
    exclude: re.Pattern[str] | None
    spool: Callable[[], Path] | None
    base: str

    def __post_init__(self) -> None:
        self._seen, self._home = SeenFiles(), os.path.realpath(config.home())
        self._home_inode = os.path.exists(self._home) and os.stat(self._home).st_ino
        self.sources: dict[str, Source] = {}  # by real path, or by URL
        self.refusals: dict[str, str] = {}
        self.passed_over: dict[str, PassReason] = {}

    def add_urls(self, given: Sequence[str]) -> None:
        from cluster.inputs.discovery.objects import expand_all

        for url, expansion in zip(given, expand_all(given), strict=True):
            try:
                if isinstance(expansion, Unreadable):
                    raise expansion
                self._add_objects(*expansion)
            except Unreadable as error:
                self._refuse(naming.tidy(urls.shown(url)), str(error))

    def _add_objects(self, objects: list[RemoteObject], start: str) -> None:
        from cluster.inputs.filesystems import store

        named, below = not start, len(urls.shown(start))
        objects.sort(reverse=True)
        while objects:  # each is freed as its source is made, since there may be millions
            url, size, version, media = found = objects.pop()
            name = urls.shown(url)
            if start and self._passes_over_object(name, below):
                continue
            if name in self.sources and url.startswith(urls.WEB):
                name = f"{name}#{len(self.sources) + 1}"  # the two differ in their queries, which are not shown
            if version is None:
                copy = self._spooled(name, self._spool_for(name), partial(store.download, found))
                self.sources[name] = copy._replace(media=media)
            elif name in self.sources:
                self._met_again(name, named)
            else:
                self.sources[name] = Source(naming.printable(name), url, size, store.stamp_of(version), named, media)

    def _passes_over_object(self, name: str, below: int) -> bool:
        """Applies the rules of a walk to an object, and to each folder that it lies in after `below` characters."""
        path = name[:below]
        for part in name[below:].split("/"):
            path += part
            if part.startswith(".") and path.endswith(f"/{part}"):  # `below` may be within a name
                self._pass_over(path, "hidden")
                return True
            if self._filters_out(path, is_folder=lambda each: each != name):
                return True
            path += "/"
        return False

    def add(self, given: str) -> None:
        path = naming.tidy(given)
        if given == "-":
            self._add_stream(given, self._spool_for(given), _standard_input())
        elif "\0" in path:
            self._refuse(path, "no file can have this name; check the path")
        elif not naming.is_glob(path) or os.path.lexists(self._absolute(path)):
            self._walk(path, named=True)
        elif not sum(self._add_glob(*_DEEP_PART.split(path, maxsplit=1))):
            self._refuse(path, "no such file, and nothing matches it as a glob; check the path")

    def _add_glob(self, start: str, deep: str) -> Iterable[bool]:
        """Walks each match of a glob's start, and yields whether the glob matched there.

        The standard library follows links under `**` round and round, so that part is matched by our own walk.
        """
        rests = list(accumulate([*(f"{name}/" for name in deep.split("/")), "**"])) if deep else []
        for top in sorted(glob.glob(start, root_dir=self.base or None)) if start else [""]:
            steps = [re.compile(re.escape(top) + naming.glob_regex(rest), re.DOTALL) for rest in rests]
            yield self._walk(naming.tidy(top or "."), steps, named=bool(deep)) or not deep

    def _walk(self, top: str, steps: Sequence[re.Pattern[str]] = (), *, named: bool) -> bool:
        """Adds what is at a path or under it, and says whether any entry under it matched.

        `steps` are a glob up to each of its slashes, and last the glob with all that is under its matches.
        Links come last, so that a file that can be reached both ways goes by its own name.
        """
        waiting, has_match = deque([top]), False
        while waiting:
            folder, inner = waiting.popleft(), []
            prefix = "" if folder == "." else os.path.join(folder, "")
            # A folder is entered again under another name, if that name leads to other matches.
            purpose = tuple((step, not step.fullmatch(prefix)) for step in steps)
            for entry in self._meet(folder, purpose, named and folder == top):
                path = prefix + entry.name
                if not steps or steps[-1].fullmatch(f"{path}/"):
                    has_match = True
                elif not self._is_folder(path):
                    continue
                if entry.name[0] == ".":
                    self._pass_over(path, "hidden")
                elif entry.is_symlink():
                    waiting.append(path)
                elif entry.is_dir():
                    inner.append(path)
                else:
                    self._meet(path)
            waiting.extendleft(reversed(inner))
        return has_match

    def _meet(self, path: str, purpose: Hashable = (), named: bool = False) -> list[os.DirEntry[str]]:
        """Adds, refuses or passes over what is at a path. Returns its entries, if it is a folder to go into."""
        if (self.include or self.exclude) and not named and self._filters_out(path, self._is_folder):
            return []
        absolute = self._absolute(path)
        try:
            real, status = self._seen.look(absolute)
            if stat.S_ISDIR(status.st_mode):
                if not named and self._is_home(real, status):
                    self._pass_over(path, "home")
                elif self._seen.enter(real, status, purpose):
                    return sorted(os.scandir(absolute), key=attrgetter("name"))
            elif named and (stat.S_ISFIFO(status.st_mode) or path.startswith(PRIVATE_PATHS)):
                folder = self._spool_for(path)  # first, since opening a pipe waits for its writer
                with open(absolute, "rb") as stream:
                    self._add_stream(path, folder, stream)
            elif not stat.S_ISREG(status.st_mode):
                if named:
                    self._refuse(path, "it is a socket or a device; pipe its text to `-` instead")
                else:
                    self._pass_over(path, "special")
            elif first := real if real in self.sources else self._seen.earlier_name(real, status):
                self._met_again(first, named)
                if first != real:
                    self._pass_over(path, "link")
            else:
                self.sources[real] = Source(naming.printable(path), absolute, status.st_size, stamp_of(status), named)
        except OSError as error:
            if not named and os.path.islink(absolute) and not os.path.exists(absolute):
                self._refuse(path, "it is a link that leads to no file; mend it, or leave it out with \0--exclude\0")
            elif named or not isinstance(error, FileNotFoundError):  # or else it has gone since its folder was listed
                self._refuse(path, explain(error))
        return []

    def _met_again(self, key: str, named: bool) -> None:
        if named:
            self.sources[key] = self.sources[key]._replace(named=True)

    def _filters_out(self, path: str, is_folder: Callable[[str], bool]) -> bool:
        """Passes over a path that the filters reject, and says whether they do."""
        is_excluded = self.exclude and self.exclude.search(path)
        if is_excluded or (self.include and not self.include.search(path) and not is_folder(path)):
            self._pass_over(path, "filtered")
            return True
        return False

    def _is_home(self, real: str, status: os.stat_result) -> bool:
        return real == self._home or (status.st_ino == self._home_inode and same_file(self._home, real))

    def _is_folder(self, path: str) -> bool:
        return os.path.isdir(self._absolute(path))

    def _absolute(self, path: str) -> str:
        return path if not path or path[0] == "/" else self._here + path

    @cached_property
    def _here(self) -> str:
        return os.path.join(Path(self.base).absolute(), "")

    def _spool_for(self, name: str) -> Path:
        if self.spool is None:
            raise UsageError(f"{naming.printable(name)} is a pipe, which can't be read here; save it to a file first")
        return self.spool().absolute()

    def _add_stream(self, name: str, folder: Path, stream: Any) -> None:
        # After `read` has met the end, a terminal would wait for a second one.
        source = self._spooled(name, folder, lambda copy: copy.writelines(iter(partial(stream.read1, config.MIB), b"")))
        if source.size:
            self.sources[os.path.realpath(source.path)] = source
        else:  # no input, as when the command before it failed, so an earlier result must not be overwritten
            os.remove(source.path)
            self._pass_over(name, "empty")

    def _spooled(self, name: str, folder: Path, fill: Callable[[BinaryIO], object]) -> Source:
        """Lets `fill` write a file with the endings of this name, which tasks can cut and read again."""
        copy = folder / f"{len(self.sources)}-{os.path.basename(name.partition('#')[0])[-60:]}"
        name = naming.printable(name)
        try:
            with copy.open("xb") as target:
                fill(target)
        except OSError as error:
            raise ClusterError(f"can't copy {name} to {folder}: {error.strerror}; make room there") from None
        status = copy.stat()
        return Source(name, str(copy), status.st_size, stamp_of(status), named=True)

    def _refuse(self, path: str, reason: str) -> None:
        self.refusals[naming.printable(path)] = reason

    def _pass_over(self, path: str, why: PassReason) -> None:
        self.passed_over[naming.printable(path)] = why


def _standard_input() -> BinaryIO:
    if sys.stdin is None:
        raise UsageError("`-` reads standard input, which is closed; pipe some text in, or name a file")
    # A parent may have left it non-blocking, and a pause in the input would then look like its end.
    with suppress(OSError):
        os.set_blocking(sys.stdin.fileno(), True)
    return sys.stdin.buffer
