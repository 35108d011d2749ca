"""Writes a ranking as a folder of Parquet parts, which is complete or marked as not.

Every write goes to a draft with a name of its own, in a hidden folder. Only the client turns drafts into parts, and
only those of committed attempts, so an attempt that is late or runs twice can't add a part or change one.

Each part has a mark in its footer. A file without it is never deleted, whatever it is called.
"""

from __future__ import annotations

import os
import re
import tempfile
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from typing import TYPE_CHECKING, Any, BinaryIO, NamedTuple, cast

from cluster.config import KIB
from cluster.errors import ClusterError, NoResult, UsageError
from cluster.inputs.filesystems import store, urls
from cluster.inputs.filesystems.store.base import CONNECTIONS
from cluster.output import disk
from cluster.output.files import Sink, write_parquet
from cluster.output.remote import failure_named
from cluster.output.target import refuse_stored_results, replaced_size, write_errors
from cluster.system.threads import map_at_once

if TYPE_CHECKING:
    import pyarrow as pa

SUCCESS = "_SUCCESS"
# It is not Parquet, so a reader that ignores SUCCESS fails on it instead of reading half a result.
INCOMPLETE = "INCOMPLETE.parquet"
DRAFTS = ".cluster-drafts-"
OPEN = "open"  # the file by which a worker knows that it sees the client's folder, and that drafts are still wanted
MARK = b"part of an output of cluster"  # a key in a part's metadata
MARKED_END = 64 * KIB  # the mark is within this much of a file's end

_NOTICE = b"A command was writing this folder, and has not finished.\n"
_PART = re.compile(r"part-\d{5,}-[0-9a-f]{16}\.parquet")


class Draft(NamedTuple):
    """A finished file that is not yet in its place."""

    name: str
    size: int
    rows: int = 0


class DraftsLost(NoResult):
    """Drafts were removed before they became parts."""


class PartsFolder(NamedTuple):
    """An output folder, as one job writes it. It travels to the workers, and holds no credentials."""

    name: str  # as the user gave it
    location: str  # an absolute path or a URL, with no slash at its end
    drafts: str  # the name of this job's hidden folder

    @classmethod
    def at(cls, output: str) -> PartsFolder:
        output = urls.concealed(output)
        return cls(urls.shown(output), cls.locate(output), DRAFTS + os.urandom(8).hex())

    @staticmethod
    def locate(path: str) -> str:
        return path.rstrip("/") if urls.is_url(path) else os.path.realpath(path)

    def check(self) -> dict[str, int]:
        """Returns the sizes of an earlier output's files. Raises UsageError if the folder holds any others."""

        def require_mark(name: str) -> None:
            mark, size = MARK if _PART.fullmatch(name) else _NOTICE, sizes[name]
            if size and mark not in self._files.read(f"{self.location}/{name}", max(0, size - MARKED_END), size):
                raise self._foreign(name, UsageError)

        with self._errors(UsageError):
            map_at_once(require_mark, sizes := self._contents(_PART.fullmatch, UsageError), CONNECTIONS)
        return sizes

    def require_empty(self) -> None:
        """Raises UsageError unless the folder is new, or holds only hidden files."""
        with self._errors(UsageError):
            for name in self._contents(lambda _: False, UsageError):
                raise self._foreign(name, UsageError)

    def open(self) -> None:
        """Makes the folder for drafts. Raises UsageError if it can't be written."""
        with self._errors(UsageError):
            self._put(f"{self.drafts}/{OPEN}")

    def is_open(self) -> bool:
        """Says whether this process sees the job's drafts. It soon gives up on a store that is out of reach."""
        with suppress(ClusterError):
            return replaced_size(f"{self.location}/{self.drafts}/{OPEN}") is not None
        return False

    def write(self, batches: Iterable[pa.RecordBatch], schema: pa.Schema) -> Draft:
        """Writes the rows to a new draft. Raises ClusterError if this process can't, or the drafts have been closed."""
        rows = 0

        def counted() -> Iterator[pa.RecordBatch]:
            nonlocal rows
            for batch in batches:
                rows += len(batch)
                yield batch

        marked = schema.with_metadata({**(schema.metadata or {}), MARK: b""})
        draft = self.write_draft(lambda stream: write_parquet(counted(), marked, Sink(stream, self.name)))
        return draft._replace(rows=rows)

    def write_draft(self, fill: Callable[[BinaryIO], None]) -> Draft:
        """Makes a new draft of any content, which `fill` writes."""
        path = f"{self.location}/{self.drafts}/{(name := os.urandom(8).hex())}"
        with write_errors(self.name):  # what `fill` raises of its own input is not the folder's fault
            try:
                # A store gets a finished file, so that a failed upload can be tried again.
                with open(path, "wb") if self._files is disk else tempfile.NamedTemporaryFile() as stream:
                    fill(cast(BinaryIO, stream))
                    size = stream.tell()
                    if self._files is store:
                        stream.flush()
                        with self._errors():
                            store.put(path, stream.name)
                if not self.is_open():  # nobody would be left to remove a late attempt's draft
                    raise self._lost()
            except BaseException:
                with suppress(Exception):
                    self._files.delete(path)
                raise
        return Draft(name, size)

    def publish(self, drafts: Sequence[Draft], source: PartsFolder | None = None, *, whole: bool = True) -> None:
        """Replaces the folder's parts by these drafts, of its own or of `source`. If cut short, it can be run again.

        `whole` is whether they count all of the input. Only then is SUCCESS written.
        """
        parts = {f"part-{number:05}-{draft.name}.parquet": draft for number, draft in enumerate(drafts)}
        self._put_in_place(parts, source or self, self.check(), whole)

    def publish_files(self, drafts: Mapping[str, Draft], *, whole: bool) -> None:
        """Gives drafts these names, in a folder that was empty. It replaces nothing, and can be run again."""
        drafts = {name: draft for name, draft in drafts.items() if name != SUCCESS}
        sizes = {SUCCESS: 0, INCOMPLETE: len(_NOTICE)} | {name: draft.size for name, draft in drafts.items()}
        with self._errors():
            present = self._contents(drafts.get)
        for name, _ in present.items() - sizes.items():
            raise self._foreign(name, ClusterError)
        self._put_in_place(drafts, self, present, whole)

    def _put_in_place(
        self, drafts: Mapping[str, Draft], source: PartsFolder, present: Mapping[str, int], whole: bool
    ) -> None:
        """Gives the drafts of `source` these names, and deletes the other files that are `present`."""
        files, root = self._files, self.location
        moves = {name: draft for name, draft in drafts.items() if present.get(name) != draft.size}
        with self._errors():
            if not {draft[:2] for draft in moves.values()} <= set(source._entries(f"{source.drafts}/")):
                raise self._lost()
            self._put(INCOMPLETE, _NOTICE)
            _each(files.delete, [f"{root}/{SUCCESS}"] if SUCCESS in present else [])
            # A store copies them, without the bytes passing through here, and `close` removes the drafts.
            hidden = f"{source.location}/{source.drafts}"
            _each(lambda name: files.move(f"{hidden}/{moves[name].name}", f"{root}/{name}"), moves)
            _each(files.delete, [f"{root}/{name}" for name in present.keys() - {*drafts, SUCCESS, INCOMPLETE}])
            sizes = {name: draft.size for name, draft in drafts.items()} | {INCOMPLETE: len(_NOTICE)}
            if self._contents(lambda name: name in drafts or _PART.fullmatch(name)) != sizes:
                raise self._lost()
            files.delete(f"{root}/{INCOMPLETE}")
            if whole:
                self._put(SUCCESS)

    def _contents(self, is_ours: Callable[[str], object], kind: type[ClusterError] = ClusterError) -> dict[str, int]:
        """Returns the sizes of the files with our names. Raises at any other that is not hidden."""
        refuse_stored_results(self.name)
        sizes = {}
        for name, size in self._entries():  # stops early, as the folder may be a whole bucket
            if name in (SUCCESS, INCOMPLETE) or is_ours(name):
                sizes[name] = size
            elif not name.startswith("."):
                raise self._foreign(name, kind)
        return sizes

    def close(self) -> None:
        """Removes the job's drafts, as far as it can."""
        hidden = f"{self.location}/{self.drafts}"
        with suppress(ClusterError, OSError):
            self._files.delete(f"{hidden}/{OPEN}")  # first, so that an attempt which ends after the listing knows
            _each(self._files.delete, [f"{hidden}/{name}" for name, _ in self._entries(f"{self.drafts}/")])
            if self._files is disk:
                os.rmdir(hidden)

    def read(self) -> Iterator[pa.RecordBatch]:
        """Yields the rows of all the parts in the order of a ranking, which it sorts in memory."""
        import pyarrow as pa
        import pyarrow.parquet as pq

        with self._errors():
            parts = ((name, size) for name, size in self._entries() if _PART.fullmatch(name))
            contents = (self._files.read(f"{self.location}/{name}", 0, size) for name, size in parts)
            tables = [pq.ParquetFile(pa.BufferReader(content)).read() for content in contents]
        table = pa.concat_tables(tables).replace_schema_metadata()
        if len(tables) > 1:
            groups = table.column_names[: table.column_names.index("key")]
            order = [*((name, "ascending") for name in groups), ("count", "descending"), ("key", "ascending")]
            table = table.sort_by(order)
        yield from table.to_batches()

    @property
    def _files(self) -> Any:
        return store if urls.is_url(self.location) else disk

    def _entries(self, below: str = "") -> Iterator[tuple[str, int]]:
        """Yields the names and sizes of the files in the folder, or in one below it, at any depth."""
        folder = f"{self.location}/{below}"
        for found in self._files.listing(folder):
            # A store's console makes a folder as an empty object of that name.
            if name := urls.shown(found.url).removeprefix(folder):
                yield name, found.size

    def _put(self, name: str, content: bytes = b"") -> None:
        with tempfile.NamedTemporaryFile(buffering=0) as file:
            file.write(content)
            self._files.put(f"{self.location}/{name}", file.name)

    @contextmanager
    def _errors(self, kind: type[ClusterError] = ClusterError) -> Iterator[None]:
        try:
            with failure_named(self.name, kind):
                yield
        except OSError as error:
            raise kind(f"can't write {self.name}: {error.strerror}; mend that, or choose another folder") from None

    def _foreign(self, name: str, kind: type[ClusterError]) -> ClusterError:
        return kind(f"can't write {self.name}: it holds {name!r}, which it may not replace; name a new or empty folder")

    def _lost(self) -> DraftsLost:
        return DraftsLost(f"something else has changed {self.name} while the job was writing it; run the job again")


def _each(request: Callable[[str], object], names: Iterable[str]) -> None:
    map_at_once(request, names, CONNECTIONS)
