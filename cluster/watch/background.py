"""Work on a daemon thread: a scan of a network disk that hangs must not keep the process from ending."""

from __future__ import annotations

import threading
from collections.abc import Callable
from concurrent.futures import Future
from typing import Any


def in_background(ended: threading.Event, function: Callable[..., None], *arguments: Any) -> Future[None]:
    future: Future[None] = Future()
    future.add_done_callback(lambda _: ended.set())

    def run() -> None:
        try:
            function(*arguments)
        except BaseException as error:
            future.set_exception(error)
        else:
            future.set_result(None)

    threading.Thread(target=run, name=function.__name__, daemon=True).start()
    return future
