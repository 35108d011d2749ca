"""Work done on another thread while the caller gets on with its own."""

from __future__ import annotations

import threading
from collections.abc import Callable, Iterable, Iterator
from typing import Generic, TypeVar

Item = TypeVar("Item")
Result = TypeVar("Result")


def map_ahead(function: Callable[[Item], Result], items: Iterable[Item]) -> Iterator[Result]:
    """As `map`, but each call runs while the result before it is in use.

    A caller that stops early does not wait for the call that is under way, so the function must change nothing that
    matters by then.
    """
    call: _Call[Result] | None = None
    for item in items:
        ready = [call.result()] if call else []
        call = _Call(function, item)
        yield from ready
    if call:
        yield call.result()


class _Call(Generic[Result]):
    def __init__(self, function: Callable[[Item], Result], item: Item) -> None:
        self._error: BaseException | None = None
        self._thread = threading.Thread(target=self._run, args=(function, item), daemon=True)
        self._thread.start()

    def result(self) -> Result:
        self._thread.join()
        if self._error:
            raise self._error
        return self._result

    def _run(self, function: Callable[[Item], Result], item: Item) -> None:
        try:
            self._result = function(item)
        except BaseException as error:
            self._error = error
