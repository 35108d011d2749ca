"""Every key of ours. RQ's own keys, for the queue and its workers, are reached only through RQ's classes.

cluster:1:jobs                  sorted set  every job's id, by creation time
cluster:1:running               set         the ids of running jobs
cluster:1:master                TTL key     something long-lived is advancing jobs
cluster:1:worker:NAME           TTL key     the heartbeat of one of our workers
cluster:1:disk:NAME             TTL key     the attempt that may read this disk
cluster:1:job:ID                hash        the record: what `status` shows. All else of a job goes when it is freed.
cluster:1:job:ID:NAME           the keys that `JobKeys` lists
cluster:1:job:ID:out:RUN        hash        one run's blobs; committing renames it to ...
cluster:1:job:ID:out:STAGE:TASK hash        ... the task's output
cluster:1:job:ID:beat:ATTEMPT   TTL key     a running attempt's heartbeat, holding its progress
cluster:1:job:ID:answer:ID      list        the sender's answer to one request
"""

from cluster.scheduler.ledger import TaskId

PREFIX = "cluster:1:"
JOBS = PREFIX + "jobs"
RUNNING = PREFIX + "running"
MASTER = PREFIX + "master"


def worker(name: str) -> str:
    return f"{PREFIX}worker:{name}"


def disk(name: str) -> str:
    return f"{PREFIX}disk:{name}"


class JobKeys:
    """The names of one job's keys. Each of those below is the record's key, a colon and its own name."""

    # These expire together, when the job has been left alone for long enough.
    plan: str  # hash: pickled stages, tasks and request
    ledger: str  # string: the pickled Ledger
    wanted: str  # set: attempts whose result would be accepted
    issued: str  # set: every attempt, to remove its RQ job
    tallies: str  # hash: committed tasks' figures
    refused: str  # hash: path to name and reason
    pins: str  # hash: path to the pin of a file that grew
    news: str  # stream: wakes waiting clients, and carries the log
    outputs: str  # set: the names of the hashes of blobs
    # These get their expiry when they are written.
    reports: str  # list: what workers reported and the scheduler has not yet heard
    reported: str  # set: ids of reports, so that one sent twice is heard once
    tick: str  # some master has just advanced this job
    turn: str  # a worker is advancing this job, so others need not
    sender: str  # a client on the submitter's host streams files
    requests: str  # list: byte ranges that workers ask it for

    def __init__(self, job_id: str) -> None:
        self.record = f"{PREFIX}job:{job_id}"
        named = {name: f"{self.record}:{name}" for name in JobKeys.__annotations__}
        vars(self).update(named)
        self.working = list(named.values())  # they go when the job is freed
        self.lasting = [self.record, *self.working[: self.working.index(self.reports)]]

    def beat(self, attempt: str) -> str:
        return f"{self.record}:beat:{attempt}"

    def run(self, name: str) -> str:
        return f"{self.record}:out:{name}"

    def output(self, task: TaskId) -> str:
        return self.run(f"{task[0]}:{task[1]}")

    def answer(self, request: str) -> str:
        return f"{self.record}:answer:{request}"
