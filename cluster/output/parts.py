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
from pathlib import Path
from typing import TYPE_CHECKING, Any, BinaryIO, NamedTuple, cast

from cluster.config import KIB, MIB
from cluster.errors import ClusterError, NoResult, UsageError
from cluster.inputs.filesystems import store, urls
from cluster.inputs.filesystems.store.base import CONNECTIONS
from cluster.output import disk
from cluster.output.files import Sink, write_parquet
from cluster.output.remote import failure_named
from cluster.output.target import is_replaced, refuse_stored_results, write_errors
from cluster.system.threads import map_at_once

if TYPE_CHECKING:
    import pyarrow as pa
    import pyarrow.parquet as pq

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

    def check(self) -> list[str]:
        """Returns the names of an earlier output's files. Raises UsageError if the folder holds any others."""
        refuse_stored_results(self.name)
        if os.path.isfile(self.location):
            raise UsageError(f"can't write {self.name}: it is a file; choose another folder")
        sizes = {}
        with self._errors(UsageError):
            for name, size in self._entries():  # stops early, as the folder may be a whole bucket
                if name in (SUCCESS, INCOMPLETE) or _PART.fullmatch(name):
                    sizes[name] = size
                elif not name.startswith("."):
                    raise self._foreign(name)
            map_at_once(lambda name: self._require_ours(name, sizes[name]), sizes, CONNECTIONS)
        return list(sizes)

    def holds_rows(self) -> bool:
        """Says whether replacing the parts would lose anything. One that can't be read is taken to hold rows."""
        with suppress(ClusterError, OSError, ValueError):
            # A part with no rows is far shorter.
            return any(size > MIB or self._part(name, size).metadata.num_rows for name, size in self._parts().items())
        return True

    def open(self) -> None:
        """Makes the folder for drafts. Raises UsageError if it can't be written."""
        with self._errors(UsageError):
            self._put(f"{self.drafts}/{OPEN}")

    def is_open(self) -> bool:
        """Says whether this process sees the job's drafts. It soon gives up on a store that is out of reach."""
        with suppress(ClusterError):
            return is_replaced(f"{self.location}/{self.drafts}/{OPEN}")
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
        earlier, source, files, root = self.check(), source or self, self._files, self.location
        parts = {f"part-{number:05}-{draft.name}.parquet": draft for number, draft in enumerate(drafts)}
        with self._errors():
            before, waiting = self._parts(), dict(source._entries(f"{source.drafts}/"))
            moves = {name: draft for name, draft in parts.items() if before.get(name) != draft.size}
            if any(waiting.get(draft.name) != draft.size for draft in moves.values()):
                raise self._lost()
            self._put(INCOMPLETE, _NOTICE)
            _each(files.delete, [f"{root}/{SUCCESS}"] if SUCCESS in earlier else [])
            # A store copies them, without the bytes passing through here, and `close` removes the drafts.
            hidden = f"{source.location}/{source.drafts}"
            _each(lambda name: files.move(f"{hidden}/{moves[name].name}", f"{root}/{name}"), moves)
            _each(files.delete, [f"{root}/{name}" for name in earlier if name in before and name not in parts])
            if self._parts() != {name: draft.size for name, draft in parts.items()}:
                raise self._lost()
            files.delete(f"{root}/{INCOMPLETE}")
            if whole:
                self._put(SUCCESS)

    def require_empty(self) -> None:
        """Raises UsageError unless the folder is new, or holds only hidden files."""
        refuse_stored_results(self.name)
        if os.path.isfile(self.location):
            raise UsageError(f"can't write {self.name}: it is a file; choose another folder")
        with self._errors(UsageError):
            self._present({}, UsageError)

    def publish_files(self, drafts: Mapping[str, Draft], *, whole: bool) -> None:
        """Gives drafts these names, in a folder that was empty. It replaces nothing, and can be run again."""
        hidden, drafts = f"{self.location}/{self.drafts}", {n: draft for n, draft in drafts.items() if n != SUCCESS}
        sizes = {SUCCESS: 0, INCOMPLETE: len(_NOTICE)} | {name: draft.size for name, draft in drafts.items()}
        with self._errors():
            moves, waiting = drafts.keys() - self._present(sizes, ClusterError), dict(self._entries(f"{self.drafts}/"))
            if any(waiting.get(drafts[name].name) != sizes[name] for name in moves):
                raise self._lost()
            self._put(INCOMPLETE, _NOTICE)
            _each(lambda name: self._files.move(f"{hidden}/{drafts[name].name}", f"{self.location}/{name}"), moves)
            self._files.delete(f"{self.location}/{INCOMPLETE}")
            if whole:
                self._put(SUCCESS)

    def _present(self, sizes: Mapping[str, int], kind: type[ClusterError]) -> set[str]:
        """Returns those of some files that the folder holds. Raises if it holds any other that is not hidden."""
        entries, present = self._entries(), set()
        if self._files is disk:
            paths = (path for path in Path(self.location).rglob("*") if DRAFTS not in str(path) and not path.is_dir())
            entries = ((str(path.relative_to(self.location)), path.lstat().st_size) for path in paths)
        for name, size in entries:
            if sizes.get(name) == size:
                present.add(name)
            elif name in sizes or not name.startswith("."):
                raise kind(f"can't write {self.name}: it holds {name!r}; \0--to\0 takes a new or empty folder")
        return present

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

        with self._errors():
            tables = [self._part(name, size).read() for name, size in self._parts().items()]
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
        """Yields the names and sizes in the folder, or in one below it. Of a store, it yields deeper files too."""
        folder = f"{self.location}/{below}"
        for found in self._files.listing(folder):
            # A store's console makes a folder as an empty object of that name.
            if name := urls.shown(found.url).removeprefix(folder):
                yield name, found.size

    def _parts(self) -> dict[str, int]:
        return {name: size for name, size in self._entries() if _PART.fullmatch(name)}

    def _part(self, name: str, size: int) -> pq.ParquetFile:
        import pyarrow as pa
        import pyarrow.parquet as pq

        return pq.ParquetFile(pa.BufferReader(self._read(name, 0, size)))

    def _read(self, name: str, start: int, stop: int) -> bytes:
        return cast(bytes, self._files.read(f"{self.location}/{name}", start, stop))

    def _put(self, name: str, content: bytes = b"") -> None:
        with tempfile.NamedTemporaryFile(buffering=0) as file:
            file.write(content)
            self._files.put(f"{self.location}/{name}", file.name)

    def _require_ours(self, name: str, size: int) -> None:
        """Raises unless a file with one of our names has our mark too, or is empty."""
        mark = MARK if _PART.fullmatch(name) else _NOTICE
        if size and mark not in self._read(name, max(0, size - MARKED_END), size):
            raise self._foreign(name)

    @contextmanager
    def _errors(self, kind: type[ClusterError] = ClusterError) -> Iterator[None]:
        try:
            with failure_named(self.name, kind):
                yield
        except OSError as error:
            raise kind(f"can't write {self.name}: {error.strerror}; mend that, or choose another folder") from None

    def _foreign(self, name: str) -> UsageError:
        return UsageError(
            f"can't write {self.name}: it holds {name}, which is no part of an earlier output;"
            f" name a new or empty folder, such as {self.name}counts/"
        )

    def _lost(self) -> DraftsLost:
        return DraftsLost(f"something else has changed {self.name} while the job was writing it; run the job again")


def _each(request: Callable[[str], object], names: Iterable[str]) -> None:
    map_at_once(request, names, CONNECTIONS)
