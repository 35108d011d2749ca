"""The connection to a Redis server. It is checked once, outlasts outages, and never shows its password."""

from __future__ import annotations

import functools
import re
import socket
import time
from collections.abc import Callable, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any, Concatenate, ParamSpec, Protocol, TypeVar

import redis
from redis.backoff import NoBackoff
from redis.exceptions import AuthenticationError, NoPermissionError, OutOfMemoryError, RedisError, ResponseError
from redis.retry import Retry
from rq.connections import get_connection_kwargs

from cluster import config
from cluster.broker.urls import WELL_FORMED, masked
from cluster.errors import ServerError, ServerFull, ServerLost, UsageError

UNREACHABLE = (redis.ConnectionError, redis.TimeoutError)
# What a server that is no longer the primary says to a write, a blocked command and a read, and what one says that has
# lost its replicas. Redis marks them only in its reply's text, which scripts and transactions wrap in other errors.
DEMOTED = re.compile(r"read.only (replica|slave)|instance state changed|MASTER is down|enough good (replicas|slaves)")
OLDEST_SERVER = (6, 2)
RETRY_EVERY = 0.25
MAKE_ROOM = "raise its maxmemory or free some of its memory"
UNCAPPED_SHARE = 0.5  # of its host's memory, for a server with no maxmemory
UNKNOWN_CAP = 1 << 60  # for a server that tells neither; it will refuse a write when it is full
# Retrying is ours, in `retrying`, where it can be given up and told to the user.
SETTINGS: dict[str, Any] = {
    "socket_connect_timeout": 3,
    "socket_timeout": 15,
    "retry": Retry(NoBackoff(), 0),
    "protocol": 2,
    "driver_info": None,  # or each new connection would look up redis-py's version on disk, to tell the server
    "socket_read_size": config.MIB // 4,
}


def client(url: str) -> redis.Redis:
    if WELL_FORMED.fullmatch(url):
        with suppress(ValueError, TypeError, RedisError):  # their messages may quote the password
            connection = redis.Redis.from_url(url, **SETTINGS)
            # Applications often have this in the URL that they share with RQ.
            connection.connection_pool.connection_kwargs.pop("decode_responses", None)
            connection.connection_pool.make_connection()  # tries the URL's options; connects to nothing
            return connection
    raise UsageError(
        f"{masked(url)} is not a Redis URL; write redis://[:PASSWORD@]HOST[:PORT][/DB], rediss://… or unix://PATH, "
        "with any /?#[] in the password percent-encoded, and only options that redis-py knows"
    )


def drop_idle_connections(connection: redis.Redis) -> None:
    """Closes the connections that no thread is using. After a failover they may still lead to the old primary."""
    connection.connection_pool.disconnect(inuse_connections=False)


def reconnect_listener(pubsub: Any) -> None:
    """Makes the thread that reads a subscription connect anew. It sends nothing, so it would not notice a failover."""
    # Unlike `disconnect`, a shutdown is safe while the other thread reads.
    with suppress(AttributeError, OSError):  # it is not connected now
        pubsub.connection._sock.shutdown(socket.SHUT_RDWR)


@functools.cache
def _lua(name: str) -> bytes:
    return Path(__file__).with_name(f"{name}.lua").read_bytes()


def _reason(error: RedisError) -> str:
    """Returns the error's own words, without the arguments that it may quote: those of AUTH are the password."""
    return str(error).rpartition("caused error: ")[2].partition(", with args beginning")[0].rstrip(".")


class _OnServer(Protocol):
    @property
    def server(self) -> Server: ...


Owner = TypeVar("Owner", bound=_OnServer)
Arguments = ParamSpec("Arguments")
Value = TypeVar("Value")


def retrying(method: Callable[Concatenate[Owner, Arguments], Value]) -> Callable[Concatenate[Owner, Arguments], Value]:
    """Makes a method retry until the server answers, so it must be safe to apply twice. Errors become ServerError."""

    @functools.wraps(method)
    def call(owner: Owner, /, *arguments: Arguments.args, **named: Arguments.kwargs) -> Value:
        server, began = owner.server, time.monotonic()
        while True:
            try:
                return method(owner, *arguments, **named)
            except RedisError as error:
                if not (isinstance(error, UNREACHABLE) or DEMOTED.search(_reason(error))):
                    raise server.explain(error) from None
                drop_idle_connections(server.redis)
                waited = time.monotonic() - began
                if waited >= server.retry_for:
                    raise ServerLost(f"lost the connection to {server.name}: {_reason(error)}") from None
                server.on_outage(waited)
                time.sleep(RETRY_EVERY)

    return call


class Server:
    """A Redis server, with the `name` by which messages call it."""

    def __init__(self, connection: redis.Redis, name: str) -> None:
        self.redis: Any = connection  # redis-py's hints mix its blocking and asyncio clients
        self.name = name
        self.retry_for = config.RETRY_SERVER_FOR
        # Called before each retry with the seconds waited so far; it may raise to give up.
        self.on_outage: Callable[[float], None] = lambda waited: None

    @classmethod
    def at(cls, url: str, name: str | None = None) -> Server:
        return cls(client(url), name or masked(url))

    @classmethod
    def beside(cls, connection: redis.Redis) -> Server:
        """Connects anew to the server that an RQ worker uses, since RQ's connections wait minutes for an answer."""
        pool = connection.connection_pool
        settings = get_connection_kwargs(connection) | SETTINGS
        own = redis.ConnectionPool(connection_class=pool.connection_class, **settings)
        return cls(redis.Redis(connection_pool=own), "the server")

    @property
    def server(self) -> Server:
        return self

    def close(self) -> None:
        self.redis.connection_pool.disconnect()

    def script(self, name: str, keys: Sequence[str], arguments: Sequence[Any], through: Any = None) -> Any:
        """Runs the Lua file of that name. The scripts are short, so sending one each time costs next to nothing."""
        return (self.redis if through is None else through).eval(_lua(name), len(keys), *keys, *arguments)

    def check(self) -> None:
        """Refuses at once a server that can't be reached, or on which a count might not be exact."""
        try:
            info = self.redis.info()
        except AuthenticationError:
            way_out = "write redis://[USER]:PASSWORD@HOST"
            raise ServerError(f"{self.name} refused the user name or password; {way_out}") from None
        except UNREACHABLE as error:
            raise ServerError(f"can't reach {self.name}: {_reason(error)}; check the URL and the server") from None
        except RedisError as error:
            raise self.explain(error) from None
        version = str(info.get("redis_version", "of an unknown version"))
        if tuple(map(int, re.findall(r"\d+", version)[:2])) < OLDEST_SERVER:
            raise ServerError(f"{self.name} runs Redis {version}; RQ needs 6.2 or later")
        if info.get("cluster_enabled"):
            raise ServerError(f"{self.name} is a Redis Cluster, which RQ can't use; give the URL of a single server")
        if info.get("role") in ("slave", "replica"):
            raise ServerError(f"{self.name} is a replica; give the URL of its primary")
        if info.get("maxmemory") and info.get("maxmemory_policy", "noeviction") != "noeviction":
            raise ServerError(
                f"{self.name} evicts keys when it is full ({info['maxmemory_policy']}), which would lose counts; "
                "set its maxmemory-policy to noeviction"
            )

    def explain(self, error: RedisError) -> ServerError:
        if isinstance(error, OutOfMemoryError) or re.search("OOM command not allowed|'maxmemory'", str(error)):
            return ServerFull(f"{self.name} is full; {MAKE_ROOM}")
        if isinstance(error, NoPermissionError):
            return ServerError(
                f"{self.name} denies this user something: {_reason(error)}; docs/cluster.md lists what is needed"
            )
        if isinstance(error, ResponseError):
            return ServerError(f"{self.name} refused a command: {_reason(error)}")
        return ServerError(f"{self.name} does not answer like a Redis server; check the URL")

    @retrying
    def room(self, fill: float = config.SERVER_FILL) -> int:
        """Returns the bytes that blobs may still take. Hosted servers leave out some of the figures."""
        memory = self.redis.info("memory")
        cap = memory.get("maxmemory") or memory.get("total_system_memory", 0) * UNCAPPED_SHARE or UNKNOWN_CAP
        # Connections' buffers come and go, and are what the rest of the cap is for.
        return int(cap * fill - memory.get("used_memory", 0) + memory.get("mem_clients_normal", 0))

    @retrying
    def instance(self) -> str | None:
        """Names this run of the server and this database, by whatever address it was reached, if the server tells."""
        run = self.redis.info("server").get("run_id")
        return f"{run}/{self.redis.get_connection_kwargs().get('db', 0)}" if run else None

    def now(self) -> float:
        seconds, microseconds = self.redis.time()
        return float(seconds + microseconds / 1e6)
