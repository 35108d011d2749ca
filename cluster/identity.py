"""What a process must share with another for their work to be mixed."""

import os
import socket
from contextlib import suppress
from functools import cache
from pathlib import Path

from cluster.config import VERSION
from cluster.text import RULE_VERSION

# Workers, masters and clients touch only jobs that were submitted with the same one.
ENGINE = f"cluster {VERSION} with word rule {RULE_VERSION}"


@cache
def view() -> str:
    """Equal for processes to which a path means the same file, with the same rights."""
    parts = [socket.gethostname(), str(os.geteuid())]
    with suppress(OSError):  # only Linux has these, and containers
        parts += [Path("/proc/sys/kernel/random/boot_id").read_text().strip(), os.readlink("/proc/self/ns/mnt")]
    return " ".join(parts)
