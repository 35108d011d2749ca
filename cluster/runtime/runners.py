"""Picks the place where a job runs: a server given by URL, the private server, or this process."""

from __future__ import annotations

import os
import shlex
from collections.abc import Callable, Iterator
from contextlib import ExitStack, closing, contextmanager
from typing import TYPE_CHECKING

from cluster import config, native
from cluster.errors import ServerError
from cluster.model import Observer, Runner
from cluster.options import Placement
from cluster.runtime import private_server, spools
from cluster.runtime.private_server import PrivateServer, spawn

if TYPE_CHECKING:
    from cluster.broker.connection import Server
    from cluster.runtime.remote import RemoteRunner

MENTION_OUTAGE_AFTER = 1.0


def given_url(placement: Placement) -> str | None:
    return None if placement.local else placement.url or os.environ.get("RQ_REDIS_URL") or None


@contextmanager
def connect(placement: Placement, observer: Observer) -> Iterator[Runner]:
    """Gives the runner for a placement. Whatever had to be started for it is stopped at the end."""
    if placement.local or not (given_url(placement) or private_server.program() or PrivateServer().state()):
        if not placement.local:
            observer.note(f"counting in this process, as {private_server.HOW_TO_INSTALL}")
        native.compile_once(observer.note)
        spools.sweep()
        from cluster.runtime.local import LocalRunner

        yield LocalRunner(placement.workers or config.cores())
    else:
        with connect_remote(placement, observer) as runner:
            yield runner


@contextmanager
def connect_remote(placement: Placement, observer: Observer) -> Iterator[RemoteRunner]:
    """Gives a runner on the placement's server, which is the private one unless a URL is given."""
    url = given_url(placement)
    with _on_given(url, placement, observer) if url else _on_private(placement) as runner:
        runner.observer, runner.scratch = observer, placement.scratch
        spools.sweep(runner.server)
        yield runner


@contextmanager
def _on_given(url: str, placement: Placement, observer: Observer) -> Iterator[RemoteRunner]:
    from cluster.broker.connection import Server
    from cluster.broker.queue import Queue
    from cluster.runtime.remote import RemoteRunner

    with closing(Server.at(url)) as given, ExitStack() as stack:
        given.check()
        _mention_outages(given, observer)
        if placement.workers:
            Queue(given, placement.queue).refuse_if_foreign()
        beside = stack.enter_context(_side_pool(url, placement.queue, placement.workers or 0))
        queue = "" if placement.queue == Placement.queue else f" {shlex.quote(placement.queue)}"
        where = f"--url {shlex.quote(given.name)}"
        command = f"`cluster worker {where}{queue and ' --queue'}{queue}`, or `rq worker {where}{queue}`"
        yield RemoteRunner(given, placement.queue, beside, start_worker=command, where=where if placement.url else "")


@contextmanager
def _on_private(placement: Placement) -> Iterator[RemoteRunner]:
    private, on_pool = PrivateServer(), placement.queue == Placement.queue
    wanted = config.cores() if placement.workers is None else placement.workers
    connection: Server | None = None

    def is_needed() -> bool:
        from cluster.runtime.supervisor import is_needed

        if connection is None:
            return False
        connection.retry_for = 0
        with closing(connection):
            return is_needed(connection)

    def give_up_if_stopped(waited: float) -> None:
        if not private.state():
            raise ServerError(f"{private_server.NAME} was stopped, and its jobs went with it")

    def pool_size() -> int:
        state = private.read_state()
        return state.workers if state and on_pool else 0

    with private.used(wanted if on_pool else 0, is_needed) as state, ExitStack() as stack:
        # Imported only now, while the server starts.
        from cluster.broker.identity import view
        from cluster.broker.queue import Workers
        from cluster.runtime.remote import RemoteRunner

        connection = private.connect(state)
        connection.on_outage = give_up_if_stopped
        extra = max(0, wanted - pool_size()) if (placement.workers or not on_pool) and not placement.held else 0
        beside = stack.enter_context(_side_pool(state.url, placement.queue, extra))
        yield RemoteRunner(
            connection,
            placement.queue,
            own_workers=lambda: pool_size() + beside(),
            outlives_caller=lambda: placement.held or bool((now := private.read_state()) and now.kept),
            start_worker="`cluster scale 1`" if on_pool else f"`cluster worker --queue {shlex.quote(placement.queue)}`",
            # A stock worker does not say what it sees.
            shares_disk=lambda: not state.listen or Workers(connection).views(placement.queue) <= {None, view()},
        )


def _mention_outages(given: Server, observer: Observer) -> None:
    mentioned = False

    def on_outage(waited: float) -> None:
        nonlocal mentioned
        if waited >= MENTION_OUTAGE_AFTER and not mentioned:
            observer.note(f"{given.name} does not answer; trying again for up to {given.retry_for:.0f} s")
        mentioned = waited >= MENTION_OUTAGE_AFTER

    given.on_outage = on_outage


@contextmanager
def _side_pool(url: str, queue: str, size: int) -> Iterator[Callable[[], int]]:
    """Runs extra workers as long as this block, or this process. Gives a function that says how many there are."""
    if not size:
        yield lambda: 0
        return
    process = spawn("cluster.runtime.worker", {"url": url, "queue": queue, "size": size}, log=None)
    try:
        yield lambda: size if process.poll() is None else 0
    finally:
        process.terminate()
        process.communicate()
