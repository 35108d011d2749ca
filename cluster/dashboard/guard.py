"""Checks each request's token, host and origin. It wraps the whole application, so no route can be left out."""

from __future__ import annotations

import ipaddress
import secrets
import socket
from urllib.parse import urlsplit

from starlette.datastructures import MutableHeaders
from starlette.requests import HTTPConnection
from starlette.responses import PlainTextResponse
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
    def __init__(self, app: ASGIApp, token: str, host: str, port: int) -> None:
        self._app, self._token = app, token
        self._names = {"localhost", host.lower(), socket.gethostname().lower()}
        self._cookie = f"cluster-{port}"  # a browser keeps one jar for all the ports of a host

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] != "http":  # the pages use no socket
            await send({"type": "websocket.close"})
            return
        request = HTTPConnection(scope)
        by_link = self._is_token(request.query_params.get("token"))
        refusal = self._refusal(request, by_link)

        async def send_guarded(message: Message) -> None:
            if message["type"] == "http.response.start":
                headers = MutableHeaders(scope=message)
                headers.update(HEADERS)
                if by_link and not refusal:
                    headers.append("Set-Cookie", f"{self._cookie}={self._token}; Path=/; HttpOnly; SameSite=Lax")
            await send(message)

        await (PlainTextResponse(refusal, 403) if refusal else self._app)(scope, receive, send_guarded)

    def _refusal(self, request: HTTPConnection, by_link: bool) -> str | None:
        host, origin = request.headers.get("host", ""), request.headers.get("origin")
        if not self._is_own(host):
            return WRONG_HOST
        if not (by_link or self._is_token(request.cookies.get(self._cookie))):
            return NO_TOKEN
        # A page on another port is sent our cookie too, so the cookie alone must never change anything.
        if origin is None:
            return None if by_link or request.scope["method"] in ("GET", "HEAD") else WRONG_ORIGIN
        return None if origin.partition("://")[2] == host else WRONG_ORIGIN

    def _is_token(self, given: str | None) -> bool:
        return given is not None and secrets.compare_digest(given.encode(), self._token.encode())

    def _is_own(self, host: str) -> bool:
        """Accepts our names and any IP address, on any port. Another site's name can be made to resolve here."""
        try:
            name = urlsplit(f"//{host}").hostname or ""
            return name in self._names or bool(ipaddress.ip_address(name))
        except ValueError:
            return False
