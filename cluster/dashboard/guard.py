"""Checks each request's token, host and origin. It wraps the whole application, so no route can be left out.

The token is never put in a cookie, which a browser would send to every port of the host. The pages' script keeps it in
storage that only their own origin can read, and sends it in a header (static/token.js).
"""

from __future__ import annotations

import ipaddress
import secrets
import socket
from urllib.parse import urlsplit

from starlette.datastructures import MutableHeaders
from starlette.requests import HTTPConnection
from starlette.responses import HTMLResponse, PlainTextResponse
from starlette.types import ASGIApp, Message, Receive, Scope, Send

HEADERS = {
    # Even if markup did slip into a page, it could run nothing and reach nobody. Forms are posted by the script
    # alone, which asks before it removes anything.
    "Content-Security-Policy": (
        "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; connect-src 'self'; "
        "form-action 'none'; base-uri 'none'; frame-ancestors 'none'"
    ),
    "Cross-Origin-Opener-Policy": "same-origin",
    "Cross-Origin-Resource-Policy": "same-origin",
    "Referrer-Policy": "same-origin",
    "X-Content-Type-Options": "nosniff",
    "Cache-Control": "no-store",
}
NO_TOKEN = "This needs the token: open the link that `cluster dashboard` printed. Each start prints a new one."
WRONG_HOST = "The dashboard does not go by that name: use the link that it printed, or give the name with --host."
WRONG_ORIGIN = "The dashboard takes orders only from its own pages."


class Guard:
    """`frame` is a page with no data. A browser that opens an address gets that, and its script asks for the rest."""

    def __init__(self, app: ASGIApp, token: str, host: str, frame: str) -> None:
        self._app, self._token, self._frame = app, token, frame
        self._names = {"localhost", host.lower(), socket.gethostname().lower()}

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] != "http":  # the pages use no socket
            await send({"type": "websocket.close"})
            return

        async def send_guarded(message: Message) -> None:
            if message["type"] == "http.response.start":
                MutableHeaders(scope=message).update(HEADERS)
            await send(message)

        await (self._refusal(HTTPConnection(scope)) or self._app)(scope, receive, send_guarded)

    def _refusal(self, request: HTTPConnection) -> ASGIApp | None:
        host, origin = request.headers.get("host", ""), request.headers.get("origin")
        if not self._is_own(host):
            return PlainTextResponse(WRONG_HOST, 403)
        if origin is not None and origin.partition("://")[2] != host:
            return PlainTextResponse(WRONG_ORIGIN, 403)
        given = request.query_params.get("token"), request.headers.get("x-cluster-token")
        if any(map(self._is_token, given)) or request.scope["path"].startswith("/static/"):
            return None
        is_opened = "text/html" in request.headers.get("accept", "")
        return HTMLResponse(self._frame, 403) if is_opened else PlainTextResponse(NO_TOKEN, 403)

    def _is_token(self, given: str | None) -> bool:
        return given is not None and secrets.compare_digest(given.encode(), self._token.encode())

    def _is_own(self, host: str) -> bool:
        """Accepts our names and any IP address, on any port. Another site's name can be made to resolve here."""
        try:
            name = urlsplit(f"//{host}").hostname or ""
            return name in self._names or bool(ipaddress.ip_address(name))
        except ValueError:
            return False
