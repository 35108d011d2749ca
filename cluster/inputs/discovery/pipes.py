"""Copies standard input, pipes and downloads without ranges to files, which tasks can cut and read again."""

from __future__ import annotations

import os
import shutil
import sys
import tempfile
from pathlib import Path
from typing import TYPE_CHECKING, BinaryIO

from cluster.config import MIB
from cluster.errors import ClusterError, UsageError
from cluster.inputs.filesystems.local import stamp_of
from cluster.inputs.formats import ending_by_signature
from cluster.inputs.naming import printable
from cluster.model import Source

if TYPE_CHECKING:
    from cluster.inputs.filesystems.store.base import RemoteObject

# These mean something else in each process, or have no true size, so workers need a copy too.
PRIVATE_PATHS = ("/dev/stdin", "/dev/fd/", "/dev/null", "/proc/")


def standard_input() -> BinaryIO:
    if sys.stdin is None:
        raise UsageError("`-` reads standard input, which is closed; pipe some text in, or name a file")
    return sys.stdin.buffer


def downloaded(name: str, found: RemoteObject, folder: Path, number: int) -> Source:
    from cluster.inputs.filesystems.store import download

    with tempfile.TemporaryFile(dir=folder) as whole:
        download(found, whole)
        whole.seek(0)
        return spooled(name.partition("#")[0], whole, folder, number)._replace(name=printable(name), media=found.media)


def spooled(name: str, stream: BinaryIO, folder: Path, number: int) -> Source:
    """Copies a stream to a file, which keeps its ending, and gains one if its first bytes show its format."""
    head = stream.read(MIB)
    copy = folder / f"{number}-{os.path.basename(name)[-60:]}"
    if (ending := ending_by_signature(head)) and copy.suffix.lower() != f".{ending}":
        copy = copy.with_name(f"{copy.name}.{ending}")
    try:
        with copy.open("xb") as target:
            target.write(head)
            if len(head) == MIB:  # a terminal would wait for a second end of input
                shutil.copyfileobj(stream, target, MIB)
    except OSError as error:
        raise ClusterError(f"can't copy {printable(name)} to {folder}: {error.strerror}; make room there") from None
    status = copy.stat()
    return Source(printable(name), str(copy), status.st_size, stamp_of(status), named=True)
