"""The contract of a BlobStore, which every implementation must meet."""

import random
from array import array

import pytest

from cluster.blobs import in_process
from cluster.blobs.store import BlobsMissing
from cluster.broker import blobs
from cluster.broker.connection import Server
from cluster.broker.jobs import JobStore


@pytest.fixture(params=["in process", "redis"])
def store(request, monkeypatch):
    """Limits are small, so that the tests cross from memory to disk and from one round trip to the next."""
    monkeypatch.setattr(in_process, "HELD_IN_MEMORY", 500)
    monkeypatch.setattr(blobs, "ROUND_TRIP", 200)
    if request.param == "in process":
        return in_process.InProcessBlobStore()
    return blobs.RedisBlobStore(JobStore(Server.at(request.getfixturevalue("server").url), "job"))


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
