"""The contract of a BlobStore, which every implementation must meet."""

import random
from array import array
from itertools import cycle

import pytest

from cluster.blobs import in_process, indexed_file
from cluster.blobs.store import BlobsMissing
from cluster.broker import blobs, identity
from cluster.broker.connection import Server
from cluster.broker.jobs import JobStore
from cluster.broker.queue import Queue
from cluster.broker.scratch import MARKER, Scratch


@pytest.fixture(params=["in process", "redis", "folder", "redis, then folder", "bucket"])
def store(request, monkeypatch, tmp_path):
    """Limits are small, so that the tests cross from memory to disk and from one round trip to the next."""
    monkeypatch.setattr(in_process, "HELD_IN_MEMORY", 500)
    monkeypatch.setattr(blobs, "ROUND_TRIP", 200)
    monkeypatch.setattr(Scratch, "write_size", 900)
    monkeypatch.setattr(indexed_file, "EXTENT_BYTES", 400)
    if request.param == "in process":
        return in_process.InProcessBlobStore()
    job = JobStore(Server.at(request.getfixturevalue("server").url), "job")
    if request.param != "redis":
        parent = request.getfixturevalue("bucket") if request.param == "bucket" else str(tmp_path)
        job.scratch = Scratch.at(parent, "job", identity.view(), default=False)
        job.queue = Queue(job.server, "default")
        rooms = cycle([1 << 20, 1 << 20, -1] if "redis" in request.param else [-1])
        monkeypatch.setattr(Server, "room", lambda *_: next(rooms))
    return blobs.RedisBlobStore(job)


def files(tmp_path):
    return [path for path in tmp_path.glob(".cluster-scratch-*/*") if path.name != MARKER]


def sealed(store, *emitted):
    writer = store.writer()
    for partition, blob in emitted:
        writer.add(partition, blob)
    assert writer.seal()
    return writer.name


def read(store, tasks, partition=0, stage=0):
    return [bytes(blob) for blob in store.read(stage, tasks, partition)]


def test_a_partition_is_read_by_task_and_then_as_it_was_added(store):
    chance = random.Random(1)
    tasks = [[(chance.randrange(3), chance.randbytes(chance.choice([0, 9, 300]))) for _ in range(30)] for _ in range(3)]
    for task in (2, 0, 1):
        store.commit(sealed(store, *tasks[task]), (0, task))
    for partition in range(4):
        assert read(store, range(3), partition) == [b for own in tasks for p, b in own if p == partition]
    assert read(store, [1]) == [blob for partition, blob in tasks[1] if partition == 0]


def test_a_view_is_kept_as_its_bytes(store):
    numbers = array("q", range(100))
    store.commit(sealed(store, (0, memoryview(numbers))), (0, 0))
    assert read(store, [0]) == [numbers.tobytes()]


def test_only_the_committed_run_of_a_task_is_read(store):
    first, second = sealed(store, (0, b"a"), (1, b"b")), sealed(store, (0, b"c"))
    store.commit(first, (0, 0))
    assert read(store, [0]) == [b"a"]
    store.commit(second, (0, 0))
    assert (read(store, [0]), read(store, [0], partition=1)) == ([b"c"], [])


def test_a_missing_output_is_named_and_never_read_as_empty(store):
    for task in [(1, 0), (1, 1), (0, 2)]:
        store.commit(sealed(store), task)
    store.drop([sealed(store, (0, b"never committed"))], [(1, 1)])
    assert read(store, [0], stage=1) == []
    with pytest.raises(BlobsMissing) as missing:
        read(store, range(3), stage=1)
    assert (missing.value.stage, list(missing.value.tasks)) == (1, [1, 2])


@pytest.mark.parametrize("store", ["folder"], indirect=True)
def test_a_file_goes_with_its_output(store, tmp_path):
    first, second, loser = (sealed(store, (0, b"a")) for _ in range(3))
    unfinished = store.writer()
    unfinished.add(0, bytes(300))
    assert len(files(tmp_path)) == 4
    store.commit(first, (0, 0))
    store.commit(second, (0, 0))
    store.drop([loser, second])
    store.delete_files()
    assert {path.name for path in files(tmp_path)} == {second, unfinished.name}
    store.drop(tasks=[(0, 0)])
    store.delete_files()
    unfinished.discard()
    assert files(tmp_path) == []


@pytest.mark.parametrize("store", ["folder"], indirect=True)
def test_any_damage_to_a_file_is_a_missing_output(store, tmp_path):
    names = [sealed(store, (0, letter * 3), (1, b"de"), (1, b"")) for letter in (b"a", b"b")]
    for task, name in enumerate(names):
        store.commit(name, (0, task))
    other, path = (files(tmp_path)[0].with_name(name) for name in names)
    whole = path.read_bytes()
    flipped = [whole[:at] + bytes([whole[at] ^ 16]) + whole[at + 1 :] for at in range(len(whole))]
    for damaged in [*flipped, *(whole[:at] for at in range(len(whole))), bytes(len(whole)), other.read_bytes(), None]:
        path.unlink() if damaged is None else path.write_bytes(damaged)
        with pytest.raises(BlobsMissing) as missing:
            [read(store, [0, 1], partition) for partition in range(2)]
        assert list(missing.value.tasks) == store.missing(0, 2) == [1]
