"""One address for a primary and its replica, as a load balancer or a DNS name gives."""

import socket
import threading
from collections.abc import Callable
from contextlib import suppress


class Proxy:
    """Forwards each new connection to the loopback port `target`. Changing that leaves open connections where they are.

    `edit` is applied to what the server sends.
    """

    def __init__(
        self, target: int, address: tuple[str, int] = ("127.0.0.1", 0), edit: Callable[[bytes], bytes] = bytes
    ) -> None:
        self.target, self._edit = target, edit
        self._listener = socket.create_server(address)
        self.port = self._listener.getsockname()[1]
        threading.Thread(target=self._accept, daemon=True).start()

    def close(self) -> None:
        with self._listener, suppress(OSError):
            self._listener.shutdown(socket.SHUT_RDWR)  # wakes the thread that accepts

    def _accept(self) -> None:
        with suppress(OSError):
            while True:
                threading.Thread(target=self._serve, args=(self._listener.accept()[0],), daemon=True).start()

    def _serve(self, client: socket.socket) -> None:
        with client, suppress(OSError), socket.create_connection(("127.0.0.1", self.target)) as server:
            replies = threading.Thread(target=_copy, args=(server, client, self._edit), daemon=True)
            replies.start()
            _copy(client, server, bytes)
            replies.join()


def _copy(source: socket.socket, sink: socket.socket, edit: Callable[[bytes], bytes]) -> None:
    with suppress(OSError):
        sink.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        while data := source.recv(1 << 16):
            sink.sendall(edit(data))
    with suppress(OSError):
        sink.shutdown(socket.SHUT_RDWR)
