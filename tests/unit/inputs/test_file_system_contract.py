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
from cluster.inputs.filesystems.local import is_unchanged
from cluster.inputs.filesystems.read_ahead import RemoteFile
from cluster.inputs.filesystems.urls import is_url, store_name
from cluster.inputs.pieces import open_source
from cluster.model import Piece
from tests.support.reading import write
from tests.support.stores import WebStore, environment

CONTENTS = {name: random.Random(size).randbytes(size) for name, size in {"a": 0, "b": 1, "c/d": 600_000}.items()}


def unseen(source):
    raise Unreadable("it is not on this host")


class Folder(dict):
    """Shows a store the files in a folder as they are now, so that one change serves every file system."""

    def __init__(self, path):
        self.path = path

    def __iter__(self):
        return (str(each.relative_to(self.path)) for each in self.path.rglob("*") if each.is_file())

    def get(self, name):
        return (self.path / name).read_bytes() if (self.path / name).is_file() else None

    __getitem__ = get


@pytest.fixture(params=["local", "relayed", "relayed, but also mounted", "s3", "web", "relayed from a store"])
def kind(request):
    return request.param


@pytest.fixture
def paths(kind, tmp_path, monkeypatch):
    for name, content in CONTENTS.items():
        write(tmp_path / "in" / name, content)
    if kind not in ("s3", "web", "relayed from a store"):
        yield [tmp_path / "in"]
        return
    with WebStore() as store:
        store.files = Folder(tmp_path / "in")
        for name, value in environment(store.url).items():
            monkeypatch.setenv(name, value)
        yield ["s3://bucket"] if kind == "s3" else [f"{store.url}/bucket/{name}" for name in CONTENTS]


@pytest.fixture
def listed(paths):
    return find(paths).sources


@pytest.fixture
def open_file(kind, listed, monkeypatch):
    if not kind.startswith("relayed"):
        yield open_source
        return
    if kind == "relayed":
        monkeypatch.setattr(relay, "open_shared", unseen)
    fake = fakeredis.FakeServer()
    queue, sender = (RelayQueue(JobStore(Server(fakeredis.FakeRedis(server=fake), "the fake"), "job")) for _ in "ab")
    queue.announce()
    with relay.relaying(sender, lambda: {source.path: source for source in listed}):
        stream = relay.RelayStream(
            queue, 0, [Piece(each, 0, each.size) for each in listed], lambda: None, AssertionError
        )
        if kind == "relayed from a store":
            out_of_reach = {store_name(listed[0].path)}
            yield lambda source: relay.RelayedObject(source, RemoteFile(source), lambda: stream, out_of_reach)
        else:
            yield lambda source: relay.RelayedFile(source, lambda: stream)


def test_a_listing_gives_sizes_and_a_stamp_that_changes_with_the_file(listed, paths, tmp_path):
    assert [source.size for source in listed] == list(map(len, CONTENTS.values()))
    write(tmp_path / "in/b", b"?")
    os.utime(tmp_path / "in/b", (1, 1))
    pairs = zip(find(paths).sources, listed, strict=True)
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
    if is_url(listed[2].path):  # a store tells only these two apart
        cause = "no such object" if change is os.remove else "changed"
    with pytest.raises(Unreadable, match=cause), closing(open_file(listed[2])) as file:
        file.read_at(0, 10)
    with closing(open_file(listed[1])) as file:
        assert file.read_at(0, 1) == CONTENTS["b"]
