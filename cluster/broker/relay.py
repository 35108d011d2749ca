"""The relay: the submitter sends bytes of files, through the server, to workers that can't see them."""

from __future__ import annotations

import threading
import time
from bisect import bisect_right
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import closing, contextmanager, suppress
from functools import partial
from typing import TYPE_CHECKING

from cluster import config
from cluster.blobs.batching import batches_by_size
from cluster.broker.relay_queue import Answer, RangeRequest, RelayQueue, Span
from cluster.errors import ServerError, Unreadable, UsageError
from cluster.inputs.filesystems import store
from cluster.inputs.filesystems.growing import open_here, unchecked
from cluster.inputs.filesystems.local import open_shared
from cluster.inputs.filesystems.store.base import CONNECTIONS, ObjectChanged, ObjectMissing, StoreFailing
from cluster.inputs.filesystems.urls import is_url, store_name
from cluster.model import OpenFile, Piece, Source
from cluster.system.threads import map_at_once

if TYPE_CHECKING:
    from cluster.inputs.filesystems.read_ahead import RemoteFile

# Long requests cost less for each byte. A worker has at most two out, shorter ones if the server has little room.
SHORTEST_REQUEST, LONGEST_REQUEST = 256 * config.KIB, 4 * config.MIB
REQUESTS_IN_ROOM = 16  # for each worker
MOST_SPANS = 256  # in one request, so that the sender turns to the next worker soon
MARGIN = 16 * config.KIB  # readers look a little past both ends of a piece, for the place to cut it
ASK_AGAIN_AFTER = 5.0


class RelayStream:
    """Reads one attempt's input from the submitter's host.

    Tasks mostly read their pieces in order. So those are laid out as a row of requests, each for a part of a large file
    or for many small ones, and the next is under way while one is counted. Any other read is a request of its own.
    """

    def __init__(
        self,
        relay: RelayQueue,
        pieces: Sequence[Piece],
        check_wanted: Callable[[], None],
        no_sender: Callable[[], BaseException],
    ) -> None:
        self._relay, self._check_wanted, self._no_sender = relay, check_wanted, no_sender
        self._size = min(max(relay.room_for_each_worker() // REQUESTS_IN_ROOM, SHORTEST_REQUEST), LONGEST_REQUEST)
        # A disk is read only by the attempt that holds its lease, so never ahead.
        self._row = _laid_out([piece for piece in pieces if piece.source.disk is None], self._size)
        self._places: dict[tuple[str, bool], list[tuple[Span, int]]] = {}
        for number, spans in enumerate(self._row):
            for span in spans:
                self._places.setdefault((span.path, span.grown), []).append((span, number))
        self._reached = -1
        self._held: dict[Span, bytes | Unreadable] = {}  # the last two answers, since reads overlap a little
        self._ahead: RangeRequest | None = None

    def read(self, path: str, start: int, stop: int, grown: bool = False) -> bytes:
        parts = []
        while start < stop:
            wanted = Span(path, start, min(self._size, stop - start), grown)
            span, data = self._from_row(wanted) or (wanted, self._await(self._relay.request([wanted]))[0])
            if isinstance(data, Unreadable):
                raise data
            parts.append(memoryview(data)[start - span.offset : stop - span.offset])
            start = span.offset + span.length
        return b"".join(parts)

    def drop_ahead(self) -> None:
        """Take an answer that will not be read off the server."""
        ahead, self._ahead = self._ahead, None
        if ahead:
            self._relay.collect(ahead, config.TICK)

    def _from_row(self, wanted: Span) -> tuple[Span, bytes | Unreadable] | None:
        places, offset = self._places.get((wanted.path, wanted.grown), ()), wanted.offset
        index = bisect_right(places, offset, key=lambda place: place[0].offset)
        if not index:
            return None
        span, number = places[index - 1]
        if not span.offset <= offset < span.offset + span.length:
            return None
        if number > self._reached:
            self._advance(number)
        return (span, self._held[span]) if span in self._held else None

    def _advance(self, number: int) -> None:
        if number > self._reached + 1:
            self.drop_ahead()
        spans = self._row[number]
        request = self._ahead or self._relay.request(spans)
        self._ahead = self._relay.request(self._row[number + 1]) if number + 1 < len(self._row) else None
        latest = {span: self._held[span] for span in self._row[self._reached]} if self._held else {}
        self._held = latest | dict(zip(spans, self._await(request), strict=True))
        self._reached = number

    def _await(self, request: RangeRequest | None) -> Answer:
        timeout = ASK_AGAIN_AFTER
        while request:
            while True:
                self._check_wanted()
                if (answer := self._relay.collect(request, config.TICK)) is not None:
                    return answer
                # Counted from the asking: an answer that was fetched ahead of a slow task may have expired.
                if time.monotonic() > request.made + timeout:
                    break
            request = self._relay.request(request.spans)
            timeout *= 2  # the sender may only be behind, and asking again adds to its work
        raise self._no_sender()


def _laid_out(pieces: Sequence[Piece], size: int) -> list[list[Span]]:
    spans = []
    for source, start, end in pieces:
        stop, grown = min(end + MARGIN, source.size), source.pin is not None
        offsets = range(max(0, start - MARGIN), stop, size)
        spans += [Span(source.path, offset, min(size, stop - offset), grown) for offset in offsets]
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
    """Answer workers' requests from a thread. Only the job's own files are ever served."""
    over = threading.Event()

    def serve() -> None:
        while not over.is_set():
            try:
                if request := relay.next_request(config.TICK):
                    relay.answer(request, _read_all(sources(), request.spans))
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
