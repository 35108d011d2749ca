"""Runs the dashboard's web server."""

from __future__ import annotations

import ipaddress
import secrets
import socket
import threading
from contextlib import closing

import uvicorn

from cluster import config
from cluster.dashboard.app import application
from cluster.dashboard.backend import Backend
from cluster.dashboard.guard import Guard
from cluster.dashboard.rendering import frame
from cluster.errors import ClusterError, UsageError
from cluster.model import Observer
from cluster.options import Placement
from cluster.options.values import require_range

LEAVE_WITHIN = 2.0


def serve(placement: Placement, host: str, port: int, observer: Observer) -> None:
    """Prints the link, which holds the token, and serves the dashboard until Ctrl-C or SIGTERM."""
    with _listen(host, port) as listener, closing(Backend(placement, observer)) as backend:
        token, (address, port) = secrets.token_urlsafe(24), listener.getsockname()[:2]
        if not (bound := ipaddress.ip_address(address)).is_loopback:
            observer.note(
                "other machines can reach the dashboard, and its traffic is not encrypted; whoever has the link can "
                "read your files. An SSH tunnel is safer."
            )
        settings = uvicorn.Config(
            Guard(application(backend), token, host, frame()),
            http="h11",
            h11_max_incomplete_event_size=config.MIB,  # an address holds every click in a tree
            lifespan="off",
            log_level="error",
            access_log=False,  # it would show the token
            proxy_headers=False,
        )
        # On a thread, so that signals reach this one and end it as they end any other command.
        server = uvicorn.Server(settings)
        # It gets a socket of its own, since it may still be answering when this one is closed.
        thread = threading.Thread(target=server.run, args=[[listener.dup()]], daemon=True)
        thread.start()
        try:
            # The address, since a browser may take `localhost` for ::1, where anyone can listen on the same port.
            name = address if bound.is_loopback else socket.gethostname() if bound.is_unspecified else host
            observer.note("the dashboard is at this link; Ctrl-C ends it, and the jobs that it is running")
            print(f"http://{f'[{name}]' if ':' in name else name}:{port}/?token={token}", flush=True)
            thread.join()
            raise ClusterError("the dashboard's web server stopped; the lines above say why")
        finally:
            server.should_exit = True
            thread.join(LEAVE_WITHIN)


def _listen(host: str, port: int) -> socket.socket:
    """Opens the listening socket, on a port that the system draws if `port` is 0.

    There is no usual port, since a browser shares the token with any page that it once loaded from the same one.
    """
    require_range("--port", port, 0, 65535)
    if not host:
        raise UsageError("--host needs an address, such as 0.0.0.0 for all of this machine's")
    try:
        return socket.create_server((host, port), family=socket.AF_INET6 if ":" in host else socket.AF_INET)
    except OSError as error:
        cause = str(error.strerror).partition(" (")[0]
        raise UsageError(f"can't listen on {host}, port {port}: {cause}; see --host and --port") from None
