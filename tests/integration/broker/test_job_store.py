"""What the broker promises the scheduler and the workers, on a real server. The tests play the workers."""

import pytest

from cluster import master
from cluster.broker.blobs import RedisBlobStore
from cluster.broker.connection import Server
from cluster.broker.jobs import JobGone, Jobs, JobStore
from cluster.broker.relay_queue import RelayQueue, Span
from cluster.broker.transaction import JobTransaction
from cluster.errors import ClusterError, FileGrew, ServerFull, Unreadable
from cluster.model import JobState, Plan, Stage, Task
from cluster.scheduler import scheduling
from cluster.scheduler.ledger import Finished, Overflow, Started, Stop

PLAN = Plan([Stage("only", "no.such:function", [Task(argument=7)], "settings", keep=True)], "test")


@pytest.fixture
def job(server):
    job = JobStore(Server.at(server.url), "job")
    job.create(PLAN, "default", 1)
    return job


@pytest.fixture
def attempt(job):
    [name] = master.advance(job)[0].attempts
    return name


def finish(job, attempt, blob):
    writer = RedisBlobStore(job).writer()
    writer.add(0, blob)
    assert writer.seal()
    job.report(Finished(attempt, writer.name, 0.1, {"tokens": 3}))
    return writer


def test_an_attempt_has_its_task_only_while_it_is_wanted(job, attempt):
    assert job.plan() == PLAN
    assert job.assignment(attempt, (0, 0)).task.argument == 7
    assert job.report(Started(attempt, "worker", "", 0)) and job.beat(attempt, 0)
    master.advance(job, Stop())
    assert (job.assignment(attempt, (0, 0)), job.beat(attempt, 0)) == (None, False)
    assert (job.status().state, Jobs(job.server).running()) == (JobState.STOPPED, [])


def test_a_task_that_ran_twice_counts_once_and_a_freed_job_leaves_only_its_record(server, job, attempt):
    finish(job, attempt, b"first")
    finish(job, attempt, b"second")
    assert master.advance(job)[0].state is JobState.DONE
    assert (list(RedisBlobStore(job).read(0, [0], 0)), job.outcome().tallies) == ([b"first"], {"tokens": 3})
    job.free()
    assert not job.report(Started(attempt, "late", "", 0))
    assert (server.leftovers(), job.status().collected) == ([], True)


def test_of_two_steps_that_overlap_only_one_applies(job):
    others = [job]

    def overtaken(ledger, events, observed):
        if others:
            master.advance(others.pop())
        return scheduling.step(ledger, events, observed)

    ledger, _ = JobTransaction(job).transact(overtaken)
    assert (ledger.issued, job.queue.rq.count) == (1, 1)


def test_an_output_lost_before_its_commit_is_found_missing(job, attempt):
    finish(job, attempt, b"lost").discard()
    master.advance(job)
    assert RedisBlobStore(job).missing(0, 1) == [0]


@pytest.mark.parametrize(
    ("error", "raised"), [(ServerFull("no room"), ServerFull), (ClusterError("no room"), JobGone), (None, ServerFull)]
)
def test_a_freed_job_remembers_whether_the_server_was_full(job, attempt, error, raised):
    if error is None:
        job.report(Overflow(attempt, "no room", 2, 1))
        master.advance(job)
    job.free(error)
    with pytest.raises(raised, match="no room"):
        job.plan()


def test_a_disk_is_leased_to_one_holder_at_a_time(job):
    assert job.lease("disk", "a") and job.lease("disk", "a")
    job.lease("disk", "b", release=True)
    assert not job.lease("disk", "b")
    job.lease("disk", "a", release=True)
    assert job.lease("disk", "b")


def test_the_relay_keeps_the_type_of_a_refusal(job):
    relay, spans = RelayQueue(job), [Span(path, False, 0, 1) for path in "abc"]
    assert relay.request(spans) is None
    relay.announce()
    request = relay.request(spans)
    relay.answer(relay.next_request(1)[0], [b"x", FileGrew("longer"), Unreadable("gone")])
    assert list(map(repr, relay.collect(request, 1))) == ["b'x'", "FileGrew('longer')", "Unreadable('gone')"]


def test_many_workers_share_their_steps_and_the_last_report_is_heard(server, monkeypatch):
    job, advance, steps = JobStore(Server.at(server.url), "wide"), master.advance, []
    job.create(Plan([Stage("only", "no.such:function", [Task()] * 300, keep=True)], "test"), "default", 200)
    advance(job)
    monkeypatch.setattr(master, "advance", lambda job: steps.append(advance(job)))
    while queued := server.redis.lpop(job.queue.rq.key):
        attempt = queued.decode().removeprefix("cluster-wide-")
        job.report(Started(attempt, "worker", "", 0))
        finish(job, attempt, b"")
        master.advance_in_turn(job)
    assert job.status().state is JobState.DONE
    assert len(steps) < 100
