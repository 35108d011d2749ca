"""Copies standard input, pipes and downloads without ranges to files, which tasks can cut and read again."""

from __future__ import annotations

import os
import sys
from collections.abc import Callable
from pathlib import Path
from typing import BinaryIO

from cluster.config import MIB
from cluster.errors import ClusterError, UsageError
from cluster.inputs.filesystems.local import stamp_of
from cluster.inputs.naming import printable
from cluster.model import Source

# These mean something else in each process, or have no true size, so workers need a copy too.
PRIVATE_PATHS = ("/dev/stdin", "/dev/fd/", "/dev/null", "/proc/")


def standard_input() -> BinaryIO:
    if sys.stdin is None:
        raise UsageError("`-` reads standard input, which is closed; pipe some text in, or name a file")
    return sys.stdin.buffer


def spooled(name: str, fill: Callable[[BinaryIO], object], folder: Path, number: int) -> Source:
    """Makes a file with the endings of this name, and lets `fill` write it."""
    copy = folder / f"{number}-{os.path.basename(name.partition('#')[0])[-60:]}"
    try:
        with copy.open("xb") as target:
            fill(target)
    except OSError as error:
        raise ClusterError(f"can't copy {printable(name)} to {folder}: {error.strerror}; make room there") from None
    status = copy.stat()
    return Source(printable(name), str(copy), status.st_size, stamp_of(status), named=True)


def copy_stream(stream: BinaryIO, target: BinaryIO) -> None:
    while target.write(stream.read(MIB)) == MIB:  # after a short read, a terminal would wait for a second end of input
        pass
