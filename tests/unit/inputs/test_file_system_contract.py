"""What every file system must do: give any range of the version that was listed, or refuse the file."""

import os
import random
from contextlib import ExitStack, closing

import fakeredis
import pytest

from cluster.broker import relay
from cluster.broker.connection import Server
from cluster.broker.jobs import JobStore
from cluster.broker.relay_queue import RelayQueue
from cluster.errors import Unreadable
from cluster.inputs.discovery.search import find
from cluster.inputs.filesystems.local import is_unchanged, open_here
from cluster.model import Piece
from tests.support.reading import write

CONTENTS = {name: random.Random(size).randbytes(size) for name, size in {"a": 0, "b": 1, "c/d": 600_000}.items()}


class Roomless(RelayQueue):
    def room_for_each_worker(self):
        return 0


def unseen(source):
    raise Unreadable("it is not on this host")


@pytest.fixture
def listed(tmp_path):
    for name, content in CONTENTS.items():
        write(tmp_path / "in" / name, content)
    return find([tmp_path / "in"]).sources


@pytest.fixture(params=["local", "relayed", "relayed, but also mounted"])
def open_file(request, listed, monkeypatch):
    if request.param == "local":
        yield open_here
        return
    if request.param == "relayed":
        monkeypatch.setattr(relay, "open_shared", unseen)
    queue = Roomless(JobStore(Server(fakeredis.FakeRedis(), "the fake"), "job"))
    queue.announce()
    with relay.relaying(queue, lambda: {source.path: source for source in listed}):
        stream = relay.RelayStream(queue, [Piece(each, 0, each.size) for each in listed], lambda: None, AssertionError)
        yield lambda source: relay.RelayedFile(source, lambda: stream)


def test_a_listing_gives_sizes_and_a_stamp_that_changes_with_the_file(listed, tmp_path):
    assert [source.size for source in listed] == list(map(len, CONTENTS.values()))
    write(tmp_path / "in/b", b"?")
    os.utime(tmp_path / "in/b", (1, 1))
    pairs = zip(find([tmp_path / "in"]).sources, listed, strict=True)
    assert [is_unchanged(now, then.size, then.stamp) for now, then in pairs] == [True, False, True]


def test_any_range_gives_its_bytes_and_stops_at_the_end(listed, open_file):
    chance = random.Random(0)
    with ExitStack() as stack:
        files = [(stack.enter_context(closing(open_file(source))), source.size) for source in listed]
        for (file, size), content in chance.choices(list(zip(files, CONTENTS.values(), strict=True)), k=20):
            for offset, length in (0, size), (size, 5), (size + 5, 5), (0, 0), chance.choices(range(size + 9), k=2):
                assert file.read_at(offset, length) == content[offset : offset + length]


def replace(path):
    os.replace(write(path.with_name("new"), bytes(600_000)), path)


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        (os.remove, "no such file"),
        (lambda path: os.truncate(path, 10), "shrank"),
        (lambda path: write(path, bytes(600_000)), "changed"),
        (replace, "replaced"),
    ],
)
def test_another_version_is_refused_and_the_other_files_are_still_read(listed, open_file, tmp_path, change, cause):
    change(tmp_path / "in/c/d")
    with pytest.raises(Unreadable, match=cause), closing(open_file(listed[2])) as file:
        file.read_at(0, 10)
    with closing(open_file(listed[1])) as file:
        assert file.read_at(0, 1) == CONTENTS["b"]
