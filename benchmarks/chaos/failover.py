"""A failover that leaves the old connections open."""

from collections.abc import Callable
from typing import Any

import redis

from benchmarks.chaos.proxy import Proxy


class ReplicatedPair:
    """Makes the second of two servers on loopback a replica of the first, and puts a proxy before them.

    `until` waits for a condition.
    """

    def __init__(
        self,
        primary: redis.Redis,
        replica: redis.Redis,
        until: Callable[[Callable[[], Any]], Any],
        address: tuple[str, int] = ("127.0.0.1", 0),
    ) -> None:
        self.primary, self.replica, self._until = primary, replica, until
        for server in (primary, replica):
            server.config_set("repl-diskless-sync-delay", 0)
        replica.replicaof("127.0.0.1", _port(primary))
        self.proxy = Proxy(_port(primary), address)
        self._await_replica()

    def stop_replicating(self) -> None:
        """Whatever is written from now on will be lost in the failover."""
        self._await_replica()
        self.replica.replicaof("NO", "ONE")

    def fail_over(self) -> None:
        """The primary becomes a replica that never catches up, so a client that stays with it reads stale data."""
        self.primary.config_set("masteruser", "nobody")
        self.primary.config_set("masterauth", "wrong")
        self.primary.replicaof("127.0.0.1", _port(self.replica))
        self.replica.replicaof("NO", "ONE")
        self.primary, self.replica = self.replica, self.primary
        self.proxy.target = _port(self.primary)

    def _await_replica(self) -> None:
        written = self.primary.info("replication")["master_repl_offset"]

        def has_caught_up() -> bool:
            state = self.replica.info("replication")
            return state["master_link_status"] == "up" and state["slave_repl_offset"] >= written

        self._until(has_caught_up)


def _port(server: redis.Redis) -> int:
    return server.connection_pool.connection_kwargs["port"]
