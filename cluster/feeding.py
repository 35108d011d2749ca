"""Both ends of streaming a file through the server, for workers that share no file system with the submitter."""

from __future__ import annotations

import threading
import time
from collections.abc import Callable, Iterator, Mapping
from contextlib import closing, contextmanager, suppress

from cluster import config
from cluster.errors import ServerError, Unreadable
from cluster.inputs.files import open_here
from cluster.model import OpenFile, Source
from cluster.store.feed import Ask, Feed

LONGEST_ASK = 2 * config.MIB  # a worker has one ask out at a time, so this bounds what the server holds for it
ASK_AGAIN_AFTER = 5.0


class FedFile:
    """An OpenFile for a worker on another host: read in place while it is the very same file, and else streamed.

    Only the submitter's host can tell that a file is gone, or has changed rather than grown, so only it refuses one.
    """

    def __init__(
        self, feed: Feed, source: Source, check_wanted: Callable[[], None], no_feeder: Callable[[], BaseException]
    ) -> None:
        self._feed, self._source, self._check_wanted, self._no_feeder = feed, source, check_wanted, no_feeder
        self._here: OpenFile | None = None
        with suppress(Unreadable):
            self._here = open_here(source)

    def read_at(self, offset: int, length: int) -> bytes:
        if self._here:
            with suppress(Unreadable):
                return self._here.read_at(offset, length)
            self.close()
        end = min(offset + length, self._source.size)
        return b"".join(self._fetch(start, min(LONGEST_ASK, end - start)) for start in range(offset, end, LONGEST_ASK))

    def close(self) -> None:
        if self._here:
            self._here.close()
            self._here = None

    def _fetch(self, offset: int, length: int) -> bytes:
        patience = ASK_AGAIN_AFTER
        while ask := self._feed.ask(self._source.path, offset, length):
            deadline = time.monotonic() + patience
            while time.monotonic() < deadline:
                self._check_wanted()
                if (data := self._feed.collect(ask, config.TICK)) is not None:
                    return data
            patience *= 2  # the feeder may only be behind, and asking again adds to its work
        raise self._no_feeder()


@contextmanager
def feeding(feed: Feed, sources: Callable[[], Mapping[str, Source]]) -> Iterator[None]:
    """Answer workers' asks from a thread. Only the job's own files are ever served."""
    over = threading.Event()

    def serve() -> None:
        while not over.is_set():
            try:
                feed.announce()
                if ask := feed.next_ask(config.TICK):
                    feed.answer(ask, _read(sources().get(ask.path), ask))
            except ServerError:  # the waiting thread meets the same error, and reports it
                over.wait(config.TICK)

    thread = threading.Thread(target=serve, name="feeder", daemon=True)
    thread.start()
    try:
        yield
    finally:
        over.set()
        with suppress(ServerError):
            feed.retire()
        thread.join(config.TICK)
        if not thread.is_alive():
            feed.server.close()


def _read(source: Source | None, ask: Ask) -> bytes | Unreadable:
    if source is None:
        return Unreadable("it is not one of the job's files")
    try:
        with closing(open_here(source)) as file:
            return file.read_at(ask.offset, min(ask.length, LONGEST_ASK))
    except Unreadable as error:
        return error
