"""The relay: the submitter sends bytes of files, through the server, to workers that can't see them."""

from __future__ import annotations

import threading
import time
from bisect import bisect_right
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from concurrent.futures import Future
from contextlib import closing, contextmanager, suppress
from functools import partial
from typing import TYPE_CHECKING

from cluster import config
from cluster.blobs.batching import batches_by_size
from cluster.broker.relay_queue import Answer, RelayQueue, Span
from cluster.errors import ServerError, Unreadable, UsageError
from cluster.inputs.filesystems import store
from cluster.inputs.filesystems.growing import open_here, unchecked
from cluster.inputs.filesystems.local import open_shared
from cluster.inputs.filesystems.store.base import CONNECTIONS, ObjectChanged, ObjectMissing, StoreFailing
from cluster.inputs.filesystems.urls import is_url, store_name
from cluster.model import OpenFile, Piece, Source
from cluster.system.threads import in_background, map_at_once

if TYPE_CHECKING:
    from cluster.inputs.filesystems.read_ahead import RemoteFile

# Long requests cost less for each byte. A worker has at most two out, shorter ones if the server has little room.
SHORTEST_REQUEST, LONGEST_REQUEST = 256 * config.KIB, 4 * config.MIB
REQUESTS_IN_ROOM = 16  # for each worker
MOST_SPANS = 256  # in one request, so that the sender turns to the next worker soon
MARGIN = 16 * config.KIB  # readers look a little past both ends of a piece, for the place to cut it
ASK_AGAIN_AFTER = 5.0

Parts = Mapping[Span, bytes | Unreadable]


class RelayStream:
    """Reads one attempt's input from the submitter's host.

    Tasks mostly read their pieces in order. So those are laid out as a row of requests, each for a part of a large file
    or for many small ones, and the next is under way while one is counted. Any other read is a request of its own.
    `room` is this worker's share of the server's memory.
    """

    def __init__(
        self,
        relay: RelayQueue,
        room: int,
        pieces: Sequence[Piece],
        check_wanted: Callable[[], None],
        no_sender: Callable[[], BaseException],
    ) -> None:
        self._relay, self._check_wanted, self._no_sender = relay, check_wanted, no_sender
        self._size = min(max(room // REQUESTS_IN_ROOM, SHORTEST_REQUEST), LONGEST_REQUEST)
        # A disk is read only by the attempt that holds its lease, so never ahead.
        self._row = _laid_out([piece for piece in pieces if piece.source.disk is None], self._size)
        self._numbers = {span: number for number, spans in enumerate(self._row) for span in spans}
        self._spans = sorted(self._numbers)
        self._reached = -1
        self._answers: dict[int, Future[Parts]] = {}  # with the one before, since reads overlap a little

    def read(self, path: str, start: int, stop: int, grown: bool = False) -> bytes:
        parts = []
        while start < stop:
            wanted = Span(path, grown, start, min(self._size, stop - start))
            span, answer = self._from_row(wanted) or (wanted, self._fetch([wanted]))
            if isinstance(data := answer[span], Unreadable):
                raise data
            parts.append(memoryview(data)[start - span.offset : stop - span.offset])
            start = span.offset + span.length
        return b"".join(parts)

    def _from_row(self, wanted: Span) -> tuple[Span, Parts] | None:
        """Returns the span of the row that holds the start of this one, and its answer, unless that was dropped."""
        if not (place := bisect_right(self._spans, wanted[:3], key=lambda span: span[:3])):
            return None
        span = self._spans[place - 1]
        if span[:2] != wanted[:2] or wanted.offset >= span.offset + span.length:
            return None
        if (number := self._numbers[span]) > self._reached:
            self._reached = number
            self._answers = {each: answer for each, answer in self._answers.items() if each >= number - 1}
            for each, spans in enumerate(self._row[number : number + 2], number):
                if each not in self._answers:
                    self._answers[each] = in_background(self._fetch, spans)
        return (span, self._answers[number].result()) if number in self._answers else None

    def _fetch(self, spans: Sequence[Span]) -> Parts:
        timeout = ASK_AGAIN_AFTER
        while request := self._relay.request(spans):
            deadline = time.monotonic() + timeout
            while time.monotonic() < deadline:
                self._check_wanted()
                if answer := self._relay.collect(request, config.TICK):
                    return dict(zip(spans, answer, strict=True))
            timeout *= 2  # the sender may only be behind, and asking again adds to its work
        raise self._no_sender()


def _laid_out(pieces: Sequence[Piece], size: int) -> list[list[Span]]:
    spans = []
    for source, start, end in pieces:
        stop, grown = min(end + MARGIN, source.size), source.pin is not None
        offsets = range(max(0, start - MARGIN), stop, size)
        spans += [Span(source.path, grown, offset, min(size, stop - offset)) for offset in offsets]
    return batches_by_size(spans, lambda span: span.length, size, most=MOST_SPANS)


class RelayedFile:
    """An OpenFile for a worker on another host: read in place while it is the very same file, and else streamed.

    Only the submitter's host can tell that a file is gone, or has changed rather than grown, so only it refuses one.
    """

    def __init__(self, source: Source, stream: Callable[[], RelayStream]) -> None:
        self._source, self._stream = source, stream
        self._here: OpenFile | None = None
        with suppress(Unreadable):
            self._here = open_shared(source)

    def read_at(self, offset: int, length: int) -> bytes:
        if self._here:
            with suppress(Unreadable):
                return self._here.read_at(offset, length)
            self.close()
        source = self._source
        return self._stream().read(source.path, offset, min(offset + length, source.size), source.pin is not None)

    def close(self) -> None:
        if self._here:
            self._here.close()
            self._here = None


class RelayedObject:
    """An OpenFile for a worker: read from its store, or streamed if this worker lacks the route, the key or the extra.

    `out_of_reach` holds the stores that have failed the attempt in that way, which it does not ask again.
    """

    def __init__(
        self, source: Source, direct: RemoteFile, stream: Callable[[], RelayStream], out_of_reach: set[str]
    ) -> None:
        self._source, self._direct, self._stream, self._out_of_reach = source, direct, stream, out_of_reach
        self.expect: Callable[[Iterable[tuple[int, int]]], None] = direct.expect

    def read_at(self, offset: int, length: int) -> bytes:
        source = self._source
        if (name := store_name(source.path)) not in self._out_of_reach:
            try:
                return self._direct.read_at(offset, length)
            except (ObjectChanged, StoreFailing):
                raise
            except ObjectMissing:  # or this worker has another endpoint; the submitter can tell
                pass
            except (Unreadable, UsageError):
                self._out_of_reach.add(name)
        return self._stream().read(source.path, offset, min(offset + length, source.size))

    def close(self) -> None:
        self._direct.close()


@contextmanager
def relaying(relay: RelayQueue, sources: Callable[[], Mapping[str, Source]]) -> Iterator[None]:
    """Answers workers' requests from a thread. Only the job's own files are ever served."""
    over = threading.Event()

    def serve() -> None:
        while not over.is_set():
            try:
                if request := relay.next_request(config.TICK):
                    relay.answer(request[0], _read_all(sources(), request[1]))
            except ServerError:  # the waiting thread meets the same error, and reports it
                over.wait(config.TICK)

    thread = threading.Thread(target=serve, name="sender", daemon=True)
    thread.start()
    try:
        yield
    finally:
        over.set()
        with suppress(ServerError):
            relay.retire()
        thread.join(config.TICK)
        if not thread.is_alive():
            relay.server.close()


def _read_all(sources: Mapping[str, Source], spans: Sequence[Span]) -> Answer:
    read = partial(_read, sources)
    return map_at_once(read, spans, CONNECTIONS) if any(is_url(span.path) for span in spans) else list(map(read, spans))


def _read(sources: Mapping[str, Source], span: Span) -> bytes | Unreadable:
    if not (source := sources.get(span.path)):
        return Unreadable("it is not one of the job's files")
    length = min(span.length, LONGEST_REQUEST, source.size - span.offset)
    try:
        if is_url(source.path):
            return store.read(source.path, span.offset, span.offset + length, source.stamp)
        with closing(open_here(unchecked(source) if span.grown else source)) as file:
            return file.read_at(span.offset, length)
    except Unreadable as error:
        return error
    except UsageError as error:  # `cluster wait` was run without the store's extra
        return Unreadable(str(error))
