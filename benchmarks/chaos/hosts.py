"""Hosts on one Linux machine: each has its own network, name and mounts, and a link to one bridge.

All of it happens inside `isolated`, whose namespaces have no names and no link to the machine's own network. The kernel
removes them, and every process in them, when the process that made them ends, however it ends.
"""

import json
import os
import shutil
import signal
import subprocess
import sys
from collections.abc import Callable, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any

ROOT = Path(__file__).parent.parent.parent
SERVER_ADDRESS = "10.77.0.1"
TOOLS = {"unshare": "util-linux", "nsenter": "util-linux", "setpriv": "util-linux", "ip": "iproute2", "nft": "nftables"}

# Ways to be cut off: nothing passes; commands arrive but their replies are lost; connections are reset.
CUTS = ("silent", "unanswered", "refused")
FIREWALL = """
table ip cuts {
    set silent { type ipv4_addr; }
    set unanswered { type ipv4_addr; }
    set refused { type ipv4_addr; }
    chain arriving {
        type filter hook input priority 0
        ip saddr @silent drop
        ip saddr @refused meta l4proto tcp reject with tcp reset
    }
    chain leaving {
        type filter hook output priority 0
        ip daddr @silent drop
        ip daddr @unanswered drop
    }
}
"""


class Broken(Exception):
    """A run did not go as it must."""


def unshare(*kinds: str) -> list[str]:
    return ["unshare", *(["--user", "--map-root-user"] if os.geteuid() else []), *kinds]


def why_not() -> str | None:
    """What keeps this machine from making hosts, if anything does."""
    if sys.platform != "linux":
        return "network namespaces need Linux"
    if missing := sorted({package for tool, package in TOOLS.items() if not shutil.which(tool)}):
        return f"install {' and '.join(missing)}"
    script = (
        "ip link add name near type veth peer name far && tc qdisc add dev near root tbf rate 1mbit burst 9k limit 9k"
    )
    command = _in_new_namespaces("sh", "-ec", f"{script} && nft -f -")
    probe = subprocess.run(command, input=FIREWALL, capture_output=True, text=True)
    return f"namespaces are not allowed here: {probe.stderr.strip()}" if probe.returncode else None


def isolated(function: Callable[..., Any], *arguments: Any) -> Any:
    """Call a function in a new process and new namespaces. Its arguments and its result travel as JSON."""
    name = f"{function.__module__}:{function.__name__}"
    command = _in_new_namespaces(sys.executable, "-m", "benchmarks.chaos.inside", name, json.dumps(arguments))
    ended = subprocess.run(command, cwd=ROOT, stdin=subprocess.DEVNULL, capture_output=True, text=True)
    if ended.returncode:
        raise Broken(ended.stderr.strip() or f"it ended with status {ended.returncode}")
    return json.loads(ended.stdout)


def _in_new_namespaces(*command: str) -> list[str]:
    kinds = ("--net", "--mount", "--uts", "--pid", "--fork", "--kill-child", "--mount-proc")
    return ["setpriv", "--pdeathsig", "KILL", *unshare(*kinds), *command]


def _run(*command: str, script: str | None = None) -> None:
    subprocess.run(command, input=script, text=True, check=True)


class Network:
    """The bridge, with the server's address on it."""

    def __init__(self) -> None:
        if os.getpid() != 1:
            raise Broken("a network is made only inside `isolated`")
        self._hosts = 0
        links = ["link set lo up", "link add name hub up type bridge", f"address add {SERVER_ADDRESS}/24 dev hub"]
        _run("ip", "-batch", "-", script="\n".join(links))
        _run("nft", "-f", "-", script=FIREWALL)

    def host(self, name: str, covers: tuple[Path, Path] | None = None, rate: int | None = None) -> "Host":
        """`covers` is a folder and the one that it is mounted over. The host receives `rate` bytes a second at most."""
        self._hosts += 1
        return Host(name, f"{SERVER_ADDRESS.rpartition('.')[0]}.{self._hosts + 1}", covers, rate)


class Host:
    def __init__(self, name: str, address: str, covers: tuple[Path, Path] | None, rate: int | None) -> None:
        self.name, self._address = name, address
        script = 'hostname "$0"; [ $# = 0 ] || mount --bind "$@"; echo; exec sleep infinity'
        command = ["unshare", "--net", "--mount", "--uts", "sh", "-ec", script, name, *(covers or ())]
        self._holder = subprocess.Popen(command, stdout=subprocess.PIPE)
        if not (self._holder.stdout and self._holder.stdout.readline()):
            raise Broken(f"the host {name} could not be made")
        self._network = os.readlink(f"/proc/{self._holder.pid}/ns/net")
        _run(*f"ip link add name {name} up master hub type veth peer name eth0 netns {self._holder.pid}".split())
        links = ["link set lo up", "link set eth0 up", f"address add {address}/24 dev eth0"]
        _run(*self.inside(["ip", "-batch", "-"]), script="\n".join(links))
        if rate:
            _run(*f"tc qdisc add dev {name} root tbf rate {rate}bps burst 32k limit 4m".split())

    def inside(self, command: Sequence[str]) -> list[str]:
        return ["nsenter", f"--target={self._holder.pid}", "--net", "--mount", "--uts", *command]

    def signal(self, number: int) -> None:
        """To all that runs here. A stock worker's child has a process group of its own, and may be just forking."""
        reached = {self._holder.pid}
        while fresh := self._processes() - reached:
            for pid in fresh:
                with suppress(ProcessLookupError):
                    os.kill(pid, number)
            reached |= fresh

    def pause(self) -> None:
        self.signal(signal.SIGSTOP)

    def wake(self) -> None:
        self.signal(signal.SIGCONT)

    def cut(self, how: str) -> None:
        _run("nft", f"add element ip cuts {how} {{ {self._address} }}")

    def reconnect(self, how: str) -> None:
        _run("nft", f"delete element ip cuts {how} {{ {self._address} }}")

    def _processes(self) -> set[int]:
        found = set()
        for pid in filter(str.isdigit, os.listdir("/proc")):
            with suppress(OSError):
                if os.readlink(f"/proc/{pid}/ns/net") == self._network:
                    found.add(int(pid))
        return found
