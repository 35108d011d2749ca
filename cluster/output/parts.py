"""Writes a ranking as a folder of Parquet parts, which is complete or marked as not.

Every write goes to a draft with a name of its own, in a hidden folder. Only the client turns drafts into parts, and
only those of committed attempts, so an attempt that is late or runs twice can't add a part or change one.
"""

from __future__ import annotations

import os
import posixpath
import re
import tempfile
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager, suppress
from typing import TYPE_CHECKING, Any, BinaryIO, NamedTuple, cast

from cluster.errors import ClusterError, NoResult, UsageError
from cluster.inputs.filesystems import urls
from cluster.output.files import write_parquet
from cluster.output.target import is_replaced, refuse_stored_results

if TYPE_CHECKING:
    import pyarrow as pa

SUCCESS = "_SUCCESS"
# It is not Parquet, so a reader that ignores SUCCESS fails on it instead of reading half a result.
INCOMPLETE = "INCOMPLETE.parquet"
DRAFTS = ".cluster-drafts-"
OPEN = "open"  # the file by which a worker knows that it sees the client's folder, and that drafts are still wanted
REQUESTS_AT_ONCE = 32

_PART = re.compile(r"part-\d{5,}-[0-9a-f]{16}\.parquet")


class Draft(NamedTuple):
    """A finished Parquet file that is not yet a part."""

    name: str
    size: int
    rows: int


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
        with self._opened(UsageError) as (files, root):
            names = [name for name in _sizes(files, root) if not name.startswith(".")]
        if others := [name for name in names if name not in (SUCCESS, INCOMPLETE) and not _PART.fullmatch(name)]:
            raise UsageError(
                f"can't write {self.name}: it holds {min(others)}, which is no part of an earlier output;"
                f" name a new or empty folder, such as {self.name}counts/"
            )
        return names

    def holds_rows(self) -> bool:
        """Says whether replacing the parts would lose anything. One that can't be read is taken to hold rows."""
        import pyarrow.parquet as pq

        with suppress(Exception), self._opened() as (files, root):
            for name in filter(_PART.fullmatch, _sizes(files, root)):
                with files.open(f"{root}/{name}") as stream:
                    if pq.read_metadata(stream).num_rows:
                        return True
            return False
        return True

    def open(self) -> None:
        """Makes the folder for drafts. Raises UsageError if it can't be written."""
        with self._opened(UsageError) as (files, root):
            if self._is_local:  # on a store, this would make a bucket
                files.makedirs(f"{root}/{self.drafts}", exist_ok=True)
            files.pipe_file(f"{root}/{self.drafts}/{OPEN}", b"")

    def is_open(self) -> bool:
        """Says whether this process sees the job's drafts. It soon gives up on a store that is out of reach."""
        with suppress(ClusterError):
            return is_replaced(f"{self.location}/{self.drafts}/{OPEN}")
        return False

    def write(self, batches: Iterable[pa.RecordBatch], schema: pa.Schema) -> Draft:
        """Writes the rows to a new draft. Raises ClusterError if this process can't, or the drafts have been closed."""
        name, rows = os.urandom(8).hex(), 0

        def counted() -> Iterator[pa.RecordBatch]:
            nonlocal rows
            for batch in batches:
                rows += len(batch)
                yield batch

        with self._opened() as (files, root):
            marker, path = f"{root}/{self.drafts}/{OPEN}", f"{root}/{self.drafts}/{name}"
            try:
                # A store gets a finished file, so that a failed upload can be tried again.
                with open(path, "wb") if self._is_local else tempfile.NamedTemporaryFile() as stream:
                    write_parquet(counted(), schema, cast(BinaryIO, stream), self.name)
                    size = stream.tell()
                    if not self._is_local:
                        stream.flush()
                        files.put_file(stream.name, path)
                files.info(marker)  # or nobody would be left to remove a late attempt's draft
            except BaseException:
                with suppress(Exception):
                    files.rm_file(path)
                raise
        return Draft(name, size, rows)

    def publish(self, drafts: Sequence[Draft], source: PartsFolder | None = None, *, whole: bool = True) -> None:
        """Replaces the folder's parts by these drafts, of its own or of `source`. If cut short, it can be run again.

        `whole` is whether they count all of the input. Only then is SUCCESS written.
        """
        self.check()
        parts = {f"part-{number:05}-{draft.name}.parquet": draft for number, draft in enumerate(drafts)}
        with self._opened() as (files, root), (source or self)._opened() as (_, source_root):
            hidden = f"{source_root}/{(source or self).drafts}"
            before, waiting = _sizes(files, root), _sizes(files, hidden)
            moves = {name: draft for name, draft in parts.items() if before.get(name) != draft.size}
            if any(waiting.get(draft.name) != draft.size for draft in moves.values()):
                raise self._lost()
            # A store has no renaming. It copies without the bytes passing through here, and `close` removes the drafts.
            move = os.rename if self._is_local else files.cp_file
            files.pipe_file(f"{root}/{INCOMPLETE}", b"A command was writing this folder, and has not finished.\n")
            _each(files.rm_file, [f"{root}/{SUCCESS}"] if SUCCESS in before else [])
            _each(lambda name: move(f"{hidden}/{moves[name].name}", f"{root}/{name}"), moves)
            _each(files.rm_file, [f"{root}/{name}" for name in before if _PART.fullmatch(name) and name not in parts])
            after = {name: size for name, size in _sizes(files, root).items() if _PART.fullmatch(name)}
            if after != {name: draft.size for name, draft in parts.items()}:
                raise self._lost()
            files.rm_file(f"{root}/{INCOMPLETE}")
            if whole:
                files.pipe_file(f"{root}/{SUCCESS}", b"")

    def close(self) -> None:
        """Removes the job's drafts, as far as it can."""
        with suppress(ClusterError), self._opened() as (files, root):
            hidden = f"{root}/{self.drafts}"
            with suppress(FileNotFoundError):
                files.rm_file(f"{hidden}/{OPEN}")  # first, so that an attempt which ends after the listing knows
            _each(files.rm_file, [f"{hidden}/{name}" for name in _sizes(files, hidden)])
            if self._is_local:
                os.rmdir(hidden)

    def read(self) -> Iterator[pa.RecordBatch]:
        """Yields the rows of all the parts in the order of a ranking, which it sorts in memory."""
        import pyarrow as pa
        import pyarrow.parquet as pq

        tables = []
        with self._opened() as (files, root):
            for name in filter(_PART.fullmatch, _sizes(files, root)):
                tables.append(pq.ParquetFile(pa.BufferReader(files.cat_file(f"{root}/{name}"))).read())
        table = pa.concat_tables(tables)
        if len(tables) > 1:
            groups = table.column_names[: table.column_names.index("key")]
            order = [*((name, "ascending") for name in groups), ("count", "descending"), ("key", "ascending")]
            table = table.sort_by(order)
        yield from table.to_batches()

    @property
    def _is_local(self) -> bool:
        return not urls.is_url(self.location)

    @contextmanager
    def _opened(self, failure: type[ClusterError] = ClusterError) -> Iterator[tuple[Any, str]]:
        """Gives the fsspec file system and the folder's path in it, and turns its errors into messages."""
        from fsspec import url_to_fs
        from fsspec.implementations.local import LocalFileSystem

        try:
            yield (
                (LocalFileSystem(), self.location)
                if self._is_local
                else url_to_fs(self.location, use_listings_cache=False)
            )
        except Exception as error:
            if isinstance(error, ClusterError) or (self._is_local and not isinstance(error, OSError)):
                raise
            # Each store's library has errors of its own, whose text may hold a signed URL.
            cause = "access was denied" if isinstance(error, PermissionError) else type(error).__name__
            cause = getattr(error, "strerror", cause) if self._is_local else cause
            raise failure(f"can't write {self.name}: {cause}; mend that, or choose another folder") from None

    def _lost(self) -> DraftsLost:
        return DraftsLost(f"something else has changed {self.name} while the job was writing it; run the job again")


def _sizes(files: Any, folder: str) -> dict[str, int]:
    """Lists a folder anew. One that does not exist is empty."""
    files.invalidate_cache()
    try:
        entries = files.ls(folder, detail=True)
    except FileNotFoundError:
        return {}
    # A store's console makes a folder as an empty object of that name.
    return {posixpath.basename(name): e["size"] for e in entries if (name := e["name"].rstrip("/")) != folder}


def _each(request: Callable[[str], object], names: Iterable[str]) -> None:
    from concurrent.futures import ThreadPoolExecutor

    with ThreadPoolExecutor(REQUESTS_AT_ONCE) as pool:
        list(pool.map(request, names))
