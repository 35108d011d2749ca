import os

import pytest

from cluster import config
from cluster.runtime.private_server import ServerState
from cluster.runtime.supervisor import redis_settings
from cluster.system import cgroups

GIB, NO_LIMIT_V1 = config.GIB, 9223372036854771712
OTHER_MOUNTS = "22 1 8:1 / / rw shared:1 - ext4 /dev/sda1 rw\n"
V2 = "30 22 0:26 / /sys/fs/cgroup rw,nosuid shared:4 - cgroup2 cgroup2 rw,nsdelegate\n"


def v1(root="/"):
    return "".join(
        f"31 22 0:27 {root} /sys/fs/cgroup/{names} rw master:9 - cgroup cgroup rw,{names}\n"
        for names in ("cpuset", "cpu,cpuacct", "memory")
    )


def quota_v1(group, quota):
    return {f"cpu,cpuacct/{group}cpu.cfs_quota_us": quota, f"cpu,cpuacct/{group}cpu.cfs_period_us": 100000}


def reader(groups, mounts, files):
    tree = {f"/sys/fs/cgroup/{name}": f"{text}\n" for name, text in files.items()}
    tree |= {"/proc/self/cgroup": groups, "/proc/self/mountinfo": OTHER_MOUNTS + mounts}
    return lambda path: tree.get(str(path), "")


MACHINES = {
    "no cgroups": ("", "", {}, None, None),
    "no limits": (
        "0::/user.slice\n",
        V2,
        {"user.slice/cpu.max": "max 100000", "user.slice/memory.max": "max"},
        None,
        None,
    ),
    "Docker v2": ("0::/\n", V2, {"cpu.max": "150000 100000", "memory.max": GIB, "memory.high": "max"}, 1.5, GIB),
    "Docker v1": (
        "5:cpuset:/docker/abc\n4:cpu,cpuacct:/docker/abc\n3:memory:/docker/abc\n",
        v1("/docker/abc"),
        quota_v1("", 200000) | {"memory/memory.limit_in_bytes": 2 * GIB},
        2,
        2 * GIB,
    ),
    "Kubernetes v1, with the limit on a pod that is out of sight": (
        "4:cpu,cpuacct:/kubepods/pod1/c\n3:memory:/kubepods/pod1/c\n",
        v1("/kubepods/pod1/c"),
        quota_v1("", -1)
        | {
            "memory/memory.limit_in_bytes": NO_LIMIT_V1,
            "memory/memory.stat": f"rss 5\nhierarchical_memory_limit {GIB}",
        },
        None,
        GIB,
    ),
    "Kubernetes v2, in the host's namespace": (
        "0::/kubepods.slice/pod1.slice/cri:containerd:c\n",
        V2,
        {
            "kubepods.slice/memory.max": 60 * GIB,
            "kubepods.slice/pod1.slice/cpu.max": "400000 100000",
            "kubepods.slice/pod1.slice/cri:containerd:c/cpu.max": "25000 50000",
            "kubepods.slice/pod1.slice/cri:containerd:c/memory.max": 3 * GIB,
            "kubepods.slice/pod2.slice/memory.max": 1,
        },
        0.5,
        3 * GIB,
    ),
    "systemd, with a quota on the slice and MemoryHigh": (
        "0::/a.slice/b.service\n",
        V2,
        {"a.slice/cpu.max": "300000 100000", "a.slice/memory.max": 8 * GIB, "a.slice/b.service/memory.high": 4 * GIB},
        3,
        4 * GIB,
    ),
    "a systemd container, whose name holds a backslash": (
        "0::/machine-a\\x2db.scope/init\n",
        V2.replace(" / ", " /machine-a\\134x2db.scope "),
        {"memory.max": GIB},
        None,
        GIB,
    ),
    "Slurm v2": (
        "0::/system.slice/slurmstepd.scope/job_7/step_0/user/task_0\n",
        V2,
        {"system.slice/slurmstepd.scope/job_7/memory.max": 16 * GIB},
        None,
        16 * GIB,
    ),
    "Slurm v1, beside an empty v2": (
        "4:cpu,cpuacct:/slurm/job_7\n3:memory:/slurm/uid_1/job_7/step_0\n0::/system.slice\n",
        v1() + V2.replace("/sys/fs/cgroup", "/sys/fs/cgroup/unified"),
        quota_v1("slurm/", 600000)
        | quota_v1("slurm/job_7/", -1)
        | {"memory/memory.limit_in_bytes": NO_LIMIT_V1, "memory/slurm/uid_1/job_7/memory.limit_in_bytes": 5 * GIB},
        6,
        5 * GIB,
    ),
    "a group outside the namespace": ("0::/../other\n", V2, {"cpu.max": "100000 100000", "memory.max": 1}, None, None),
}


@pytest.mark.parametrize("machine", MACHINES)
def test_the_least_limit_of_the_group_and_its_ancestors_holds(machine, monkeypatch):
    *tree, cores, memory = MACHINES[machine]
    monkeypatch.setattr(cgroups, "read", reader(*tree))
    assert (cgroups.cpu_quota(), cgroups.memory_limit()) == (cores, memory)


@pytest.mark.parametrize(("quota", "cores"), [(None, 8), (0.1, 1), (2.0, 2), (2.5, 3), (64, 8)])
def test_a_quota_bounds_the_number_of_cores(monkeypatch, quota, cores):
    monkeypatch.setattr(os, "sched_getaffinity", lambda pid: range(8), raising=False)
    monkeypatch.setattr(cgroups, "cpu_quota", lambda: quota)
    assert config.cores() == cores


def test_the_private_server_takes_a_third_of_the_memory_limit(monkeypatch):
    def cap(limit):
        monkeypatch.setattr(cgroups, "memory_limit", lambda: limit)
        return [
            line for line in redis_settings(ServerState("s", 1, False)).splitlines() if line.startswith("maxmemory ")
        ]

    assert cap(300_000_000) == ["maxmemory 100000000"]
    assert cap(NO_LIMIT_V1) == cap(None)
