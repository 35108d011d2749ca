"""Runs work on a daemon thread, so that a network disk or a server that hangs cannot keep the process from ending."""

from __future__ import annotations

import threading
from collections.abc import Callable
from concurrent.futures import Future
from typing import Any, TypeVar

Value = TypeVar("Value")


def in_background(
    function: Callable[..., Value], *arguments: Any, wake: threading.Event | None = None
) -> Future[Value]:
    future: Future[Value] = Future()

    def run() -> None:
        try:
            future.set_result(function(*arguments))
        except BaseException as error:
            future.set_exception(error)
        if wake:
            wake.set()

    threading.Thread(target=run, name=function.__name__, daemon=True).start()
    return future
