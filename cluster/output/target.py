"""Checks the file that -o names, tells its format from its name, and writes it whole or not at all."""

from __future__ import annotations

import errno
import os
import re
import stat
import tempfile
from collections.abc import Iterator
from contextlib import AbstractContextManager, ExitStack, contextmanager, suppress
from typing import BinaryIO, NamedTuple

from cluster import config
from cluster.errors import ClusterError, UsageError
from cluster.inputs.filesystems.urls import concealed, is_url
from cluster.output.remote import check_store, size_of, uploading

FORMATS = {"": "tsv", ".txt": "tsv", ".tsv": "tsv", ".csv": "csv", ".jsonl": "jsonl", ".parquet": "parquet"}
CODECS = {".gz": "gzip", ".zst": "zstd"}
STANDARD_STREAMS = {"-": 1, "/dev/stdout": 1, "/dev/stderr": 2}
DRAFT = ".cluster-"  # hidden, so that a job or a watch that reads the folder passes over it
OPEN_FILES = "/proc/self/fd"
NO_ROOM = (errno.ENOSPC, errno.EDQUOT, errno.EFBIG)


class OutputFormat(NamedTuple):
    format: str
    codec: str | None


def kind_of(path: str) -> OutputFormat:
    stem, ending = os.path.splitext(path.lower())
    if codec := CODECS.get(ending):
        ending = os.path.splitext(stem)[1]
    if ending not in FORMATS:
        raise UsageError(
            f"can't write {path}: {ending} is no known format; end the name in .tsv, .csv, .jsonl or .parquet"
            " (.gz or .zst may follow)"
        )
    return OutputFormat(FORMATS[ending], codec)


def check_target(path: str | os.PathLike[str], is_table: bool = True) -> None:
    """Raises UsageError unless `write_file` could write there. Changes nothing."""
    path = concealed(os.fspath(path))
    if not path:
        raise UsageError("\0-o\0 needs a file name")
    if path.endswith(os.sep) or os.path.isdir(path):
        for_tables = f", such as {os.path.join(path, 'counts.tsv')}, or end the name in / for a folder of Parquet parts"
        raise UsageError(f"can't write {path}: it is a folder; name a file{for_tables if is_table else ''}")
    if is_table:
        kind_of(path)
    if is_url(path):
        return check_store(path)
    refuse_stored_results(path)
    try:
        _rehearse(path)
    except FileNotFoundError:
        folder = os.path.dirname(os.path.realpath(path))
        raise UsageError(f"can't write {path}: there is no folder {folder}; make it, or choose another file") from None
    except OSError as error:
        raise UsageError(f"can't write {path}: {error.strerror}; choose another file") from None


def refuse_stored_results(path: str) -> None:
    if f"{os.path.realpath(path)}/".startswith(os.path.join(os.path.realpath(config.home() / "results"), "")):
        raise UsageError(f"can't write {path}: that folder holds the stored results; choose another place")


def is_folder(output: str | None) -> bool:
    """Says whether -o asks for a folder of parts."""
    return output is not None and output.endswith("/")


def replaced_size(path: str) -> int | None:
    """Returns the size of the file that writing to `path` would replace. None if it makes one, or feeds a stream."""
    if is_url(path):
        return size_of(concealed(path))
    return os.path.getsize(path) if _descriptor(path) is None and os.path.isfile(path) else None


@contextmanager
def whole_file(path: str) -> Iterator[BinaryIO]:
    """Opens a stream whose bytes replace the file if the block ends well. A pipe or a device gets them at once."""
    with ExitStack() as stack:
        with write_errors(path):
            stream = stack.enter_context(_opened(path))
        yield stream
        with write_errors(path):
            stack.close()


@contextmanager
def write_errors(name: str) -> Iterator[None]:
    try:
        yield
    except BrokenPipeError:
        raise  # the reader has all that it wants
    except OSError as error:
        advice = "make room, or write elsewhere" if error.errno in NO_ROOM else "write elsewhere"
        raise ClusterError(f"can't write {name}: {error.strerror}; {advice}") from None


def _opened(path: str) -> AbstractContextManager[BinaryIO]:
    if is_url(path):
        return uploading(path)
    if (descriptor := _descriptor(path)) is not None:
        # Opening /dev/stdout anew would empty a file that the shell has opened for appending.
        return open(descriptor, "wb", buffering=0, closefd=False)
    return open(path, "wb", buffering=0) if _is_special(path) else _replacing(os.path.realpath(path))


def _rehearse(path: str) -> None:
    if (descriptor := _descriptor(path)) is not None:
        os.write(descriptor, b"")
    elif os.path.exists(path) and not os.access(path, os.W_OK):
        raise PermissionError(errno.EACCES, "it is read-only")
    elif not _is_special(path):
        tempfile.TemporaryFile(dir=os.path.dirname(os.path.realpath(path)), prefix=DRAFT).close()


@contextmanager
def _replacing(path: str) -> Iterator[BinaryIO]:
    folder = os.path.dirname(path)
    draft = f"{folder}/{DRAFT}{os.urandom(8).hex()}.part"
    old = os.stat(path) if os.path.exists(path) else None
    mode = stat.S_IMODE(old.st_mode) if old else 0o666
    try:
        unnamed = _unnamed_file(folder, mode)
        descriptor = os.open(draft, os.O_WRONLY | os.O_CREAT | os.O_EXCL, mode) if unnamed is None else unnamed
        with open(descriptor, "wb", buffering=0) as stream:
            if old:
                # Only root can give a file away, and some file systems have no owners or modes.
                with suppress(OSError):
                    os.fchown(descriptor, old.st_uid if os.geteuid() == 0 else -1, old.st_gid)
                with suppress(OSError):
                    os.fchmod(descriptor, mode)
            yield stream
            if unnamed is not None:
                # The absolute path makes src_dir_fd idle, but without one Python links to the link itself.
                os.link(f"{OPEN_FILES}/{descriptor}", draft, src_dir_fd=descriptor, follow_symlinks=True)
        os.replace(draft, path)
    finally:
        with suppress(OSError):
            os.unlink(draft)


def _unnamed_file(folder: str, mode: int) -> int | None:
    """Opens a file that vanishes if we are killed, where the system has such a thing."""
    if hasattr(os, "O_TMPFILE") and os.path.isdir(OPEN_FILES):
        with suppress(OSError):
            return os.open(folder, os.O_TMPFILE | os.O_WRONLY, mode)
    return None


def _descriptor(path: str) -> int | None:
    """Returns the open file of this process that `path` stands for, if any."""
    if match := re.fullmatch(r"(?:/dev|/proc/self)/fd/(\d{1,9})", path):
        return int(match[1])
    return STANDARD_STREAMS.get(path)


def _is_special(path: str) -> bool:
    try:
        return not stat.S_ISREG(os.stat(path).st_mode)
    except FileNotFoundError:
        return False
