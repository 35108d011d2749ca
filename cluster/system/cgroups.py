"""The CPU quota and the memory limit that Linux control groups, v1 or v2, put on this process.

Docker, Kubernetes, systemd and Slurm all limit a process this way. The limit may be on its own group or on any group
above it, and the least one holds.
"""

import os
import re
from collections.abc import Iterator
from pathlib import Path, PurePosixPath

from cluster.system.mounts import unescaped


def read(path: PurePosixPath | str) -> str:
    """Returns a file's text, or "" if it can't be read."""
    try:
        return os.fsdecode(Path(path).read_bytes())
    except OSError:
        return ""


def cpu_quota() -> float | None:
    """Returns how many cores' worth of time the process may use, or None if there is no quota."""
    quotas = []
    for group in _groups("cpu"):
        setting = read(group / "cpu.max") or f"{read(group / 'cpu.cfs_quota_us')} {read(group / 'cpu.cfs_period_us')}"
        if match := re.fullmatch(r"(\d+)\s+(\d+)\s*", setting):  # no quota is "max" in v2, and -1 in v1
            quotas.append(int(match[1]) / int(match[2]))
    return min(quotas, default=None)


def memory_limit() -> int | None:
    """Returns the bytes past which the process is killed or throttled. For no limit, v1 gives a huge number."""
    limits = []
    for group in _groups("memory"):
        limits += [read(group / name).strip() for name in ("memory.max", "memory.high", "memory.limit_in_bytes")]
        # In v1 this also covers the groups above a container's, which it can't see.
        limits += re.findall(r"(?m)^hierarchical_memory_limit (\d+)$", read(group / "memory.stat"))
    return min((int(limit) for limit in limits if limit.isdecimal()), default=None)


def _groups(controller: str) -> Iterator[PurePosixPath]:
    """Yields the folders of the process's group and of its ancestors, as far up as they are mounted."""
    lines = re.findall(r"(?m)^\d+:([^:\n]*):(.*)$", read("/proc/self/cgroup"))
    paths = {name: PurePosixPath(path) for names, path in lines for name in names.split(",")}
    # A controller that no v1 hierarchy has belongs to v2, whose line names none.
    in_v1, path = controller in paths, paths.get(controller, paths.get(""))
    mounts = re.findall(r"(?m)^\S+ \S+ \S+ (\S+) (\S+) .* - (cgroup2?) \S* (\S+)$", read("/proc/self/mountinfo"))
    for root, mount_point, kind, options in mounts:
        serves = controller in options.split(",") if in_v1 else kind == "cgroup2"
        # A container may have only its own part of the hierarchy mounted, with `root` at the mount point.
        if serves and path and path.is_relative_to(unescaped(root)):
            below = path.relative_to(unescaped(root))
            if ".." not in below.parts:
                yield from (PurePosixPath(unescaped(mount_point), group) for group in (below, *below.parents))
