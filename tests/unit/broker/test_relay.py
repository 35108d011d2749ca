"""Files streamed from the submitter's host, through a fake server."""

import random
from concurrent.futures import wait
from contextlib import contextmanager
from pathlib import Path

import fakeredis
import pytest

from cluster.broker import relay
from cluster.broker.connection import Server
from cluster.broker.jobs import JobStore
from cluster.broker.relay_queue import RelayQueue
from cluster.errors import Unreadable
from cluster.inputs.discovery.search import find
from cluster.model import Piece
from tests.support.harness import until

ASK = 100


class CountedQueue(RelayQueue):
    asks = 0

    def request(self, spans):
        assert sum(span.length for span in spans) <= ASK
        self.asks += 1
        return super().request(spans)


@pytest.fixture
def feed(monkeypatch):
    monkeypatch.setattr(relay, "SHORTEST_REQUEST", ASK)
    monkeypatch.setattr(relay, "MARGIN", 8)
    return CountedQueue(JobStore(Server(fakeredis.FakeRedis(), "the fake"), "job"))


@contextmanager
def streamed(feed, pieces):
    feed.announce()
    with relay.relaying(feed, lambda: {piece.source.path: piece.source for piece in pieces}):
        yield (stream := relay.RelayStream(feed, 0, pieces, lambda: None, AssertionError))
        wait(stream._answers.values())  # here both ends share a connection, which is closed next


def whole_files(folder, sizes):
    for number, size in enumerate(sizes):
        (folder / f"{number:03}").write_bytes(random.Random(number).randbytes(size))
    return [Piece(source, 0, source.size) for source in find([folder]).sources]


def content(piece):
    return Path(piece.source.path).read_bytes()


def answers(feed):
    return feed.server.redis.keys("*:answer:*")


@pytest.mark.parametrize("seed", range(5))
def test_any_reads_in_any_order_give_the_files_bytes(feed, tmp_path, seed):
    chance = random.Random(seed)
    whole = whole_files(tmp_path, [chance.choice([0, 1, 30, 100, 101, 900]) for _ in range(12)])
    pieces = [Piece(source, *sorted(chance.choices(range(end + 1), k=2))) for source, _, end in whole]
    with streamed(feed, pieces) as stream:
        for piece in [*pieces, *chance.choices(pieces, k=10)]:
            for start, stop in piece[1:], sorted(chance.choices(range(piece.source.size + 1), k=2)):
                assert stream.read(piece.source.path, start, stop) == content(piece)[start:stop]
        until(lambda: answers(feed), [])


def test_small_files_share_an_ask_and_overlapping_reads_need_none(feed, tmp_path):
    *small, large = pieces = whole_files(tmp_path, [10] * 30 + [5 * ASK])
    with streamed(feed, pieces) as stream:
        for piece in small:
            assert stream.read(piece.source.path, 0, 10) == content(piece)
        until(lambda: feed.asks, 3 + 1)  # and the start of the large one is on its way
        for start in range(0, large.end - 70, 60):
            assert stream.read(large.source.path, start, start + 70) == content(large)[start : start + 70]
        assert feed.asks == 3 + 5


def test_a_changed_file_is_refused_alone(feed, tmp_path):
    before, changed, after = pieces = whole_files(tmp_path, [10, 10, 10])
    Path(changed.source.path).write_text("short")
    with streamed(feed, pieces) as stream:
        assert stream.read(before.source.path, 0, 10) == content(before)
        with pytest.raises(Unreadable, match="shrank"):
            stream.read(changed.source.path, 0, 10)
        assert stream.read(after.source.path, 0, 10) == content(after)


def test_an_answer_that_is_lost_is_asked_for_again(feed, tmp_path, monkeypatch):
    [piece] = whole_files(tmp_path, [ASK])
    monkeypatch.setattr(relay, "ASK_AGAIN_AFTER", 0.1)
    feed.answer = lambda *_: delattr(feed, "answer")
    with streamed(feed, [piece]) as stream:
        assert stream.read(piece.source.path, 0, ASK) == content(piece)
    assert feed.asks > 1


def test_a_file_that_grows_while_another_host_reads_it_in_place_is_streamed(feed, tmp_path):
    (tmp_path / "log.txt").write_text("one two")
    [source] = find([tmp_path]).sources
    elsewhere = source._replace(stamp=source.stamp[:3])  # on another host, growth is never trusted
    with streamed(feed, [Piece(source, 0, source.size)]) as stream:
        file = relay.RelayedFile(elsewhere, lambda: stream)
        assert (file.read_at(0, 3), feed.asks) == (b"one", 0)
        with open(source.path, "a") as log:
            log.write(" three")
        assert file.read_at(3, 100) == b" two"
