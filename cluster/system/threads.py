"""Work done on another thread while the caller gets on with its own."""

from __future__ import annotations

import threading
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future
from typing import Any, TypeVar

Item = TypeVar("Item")
Result = TypeVar("Result")


def in_background(
    function: Callable[..., Result], *arguments: Any, wake: threading.Event | None = None
) -> Future[Result]:
    """Calls a function on a daemon thread, so that a disk or a server that hangs can't keep the process from ending."""
    future: Future[Result] = Future()

    def run() -> None:
        try:
            future.set_result(function(*arguments))
        except BaseException as error:
            future.set_exception(error)
        if wake:
            wake.set()

    threading.Thread(target=run, daemon=True).start()
    return future


def map_at_once(function: Callable[[Item], Result], items: Iterable[Item], most: int) -> list[Result]:
    """Returns the function's result for each item. Up to `most` calls run at once, as suits requests to a server."""
    results, under_way = [], deque[Future[Result]]()
    for item in items:
        under_way.append(in_background(function, item))
        if len(under_way) == most:
            results.append(under_way.popleft().result())
    return results + [call.result() for call in under_way]


def ahead(items: Iterator[Item]) -> Iterator[Item]:
    """Yields the items, none of which may be None. Each is made on another thread while the one before it is in use.

    A caller that stops early does not wait for the item that is under way.
    """
    call = in_background(next, items, None)
    while (item := call.result()) is not None:
        call = in_background(next, items, None)
        yield item
