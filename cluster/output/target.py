"""The file that -o names: what its name asks for, whether it can be written, and writing it whole or not at all."""

from __future__ import annotations

import os
import re
import stat
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from typing import BinaryIO, NamedTuple

from cluster.errors import ClusterError, UsageError

FORMATS = {"": "tsv", ".txt": "tsv", ".tsv": "tsv", ".csv": "csv", ".jsonl": "jsonl", ".parquet": "parquet"}
CODECS = {".gz": "gzip", ".zst": "zstd"}
STANDARD_STREAMS = {"-": 1, "/dev/stdout": 1, "/dev/stderr": 2}


class Kind(NamedTuple):
    format: str
    codec: str | None


def kind_of(path: str) -> Kind:
    stem, ending = os.path.splitext(path.lower())
    if codec := CODECS.get(ending):
        ending = os.path.splitext(stem)[1]
    if ending not in FORMATS:
        raise UsageError(
            f"can't write {path}: {ending} is no known format; end the name in .tsv, .csv, .jsonl or .parquet"
            " (.gz or .zst may follow)"
        )
    return Kind(FORMATS[ending], codec)


def check_target(path: str | os.PathLike[str]) -> None:
    """Raises UsageError unless `write_file` could write there. Changes nothing."""
    path = os.fspath(path)
    if not path:
        raise UsageError("-o needs a file name")
    if path.endswith(os.sep) or os.path.isdir(path):
        raise UsageError(f"can't write {path}: it is a folder; name a file, such as {os.path.join(path, 'counts.tsv')}")
    kind_of(path)
    try:
        _rehearse(path)
    except FileNotFoundError:
        folder = os.path.dirname(os.path.realpath(path))
        raise UsageError(f"can't write {path}: there is no folder {folder}; make it, or choose another file") from None
    except OSError as error:
        raise UsageError(f"can't write {path}: {error.strerror}; choose another file") from None


@contextmanager
def whole_file(path: str) -> Iterator[BinaryIO]:
    """A stream whose bytes replace the file at `path` if the block ends well. A pipe or a device gets them at once."""
    try:
        if (descriptor := _descriptor(path)) is not None:
            # Opening /dev/stdout anew would empty a file that the shell has opened for appending.
            with open(descriptor, "wb", closefd=False) as stream:
                yield stream
        elif _is_special(path):
            with open(path, "wb") as stream:
                yield stream
        else:
            with _replacing(os.path.realpath(path)) as stream:
                yield stream
    except BrokenPipeError:
        raise
    except OSError as error:
        raise ClusterError(f"can't write {path}: {error.strerror or error}; make room, or choose another file") from None


def _rehearse(path: str) -> None:
    if (descriptor := _descriptor(path)) is not None:
        os.write(descriptor, b"")
        return
    special = _is_special(path)
    if os.path.exists(path) and not os.access(path, os.W_OK):
        raise PermissionError(0, "it is read-only")
    if not special:
        draft = _draft_beside(os.path.realpath(path))
        try:
            open(draft, "xb").close()
        finally:
            _discard(draft)


@contextmanager
def _replacing(path: str) -> Iterator[BinaryIO]:
    draft = _draft_beside(path)
    old = os.stat(path) if os.path.exists(path) else None
    mode = stat.S_IMODE(old.st_mode) if old else 0o666
    try:
        with open(os.open(draft, os.O_WRONLY | os.O_CREAT | os.O_EXCL, mode), "wb") as stream:
            if old:
                # Only root can give a file away, and some file systems have no owners or modes.
                with suppress(OSError):
                    os.fchown(stream.fileno(), old.st_uid if os.geteuid() == 0 else -1, old.st_gid)
                with suppress(OSError):
                    os.fchmod(stream.fileno(), mode)
            yield stream
        os.replace(draft, path)
    finally:
        _discard(draft)


def _draft_beside(path: str) -> str:
    # Hidden, so that a job or a watch that reads the folder passes over it.
    return os.path.join(os.path.dirname(path), f".cluster-{os.urandom(8).hex()}.part")


def _discard(draft: str) -> None:
    with suppress(OSError):
        os.unlink(draft)


def _descriptor(path: str) -> int | None:
    """The open file of this process that `path` stands for, if any."""
    if match := re.fullmatch(r"(?:/dev|/proc/self)/fd/(\d{1,9})", path):
        return int(match[1])
    return STANDARD_STREAMS.get(path)


def _is_special(path: str) -> bool:
    try:
        return not stat.S_ISREG(os.stat(path).st_mode)
    except FileNotFoundError:
        return False
