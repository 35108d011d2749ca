"""Every key of ours. RQ's own keys, for the queue and its workers, are reached only through RQ's classes.

cluster:1:jobs                  sorted set  every job's id, by creation time
cluster:1:running               set         the ids of running jobs
cluster:1:master                TTL key     something long-lived is advancing jobs
cluster:1:worker:NAME           TTL key     the heartbeat of one of our workers
cluster:1:disk:NAME             TTL key     the attempt that may read this disk
cluster:1:job:ID                hash        the record: what `status` shows. All else of a job goes when it is freed.
cluster:1:job:ID:plan           hash        pickled stages, tasks and request; a tokenizer.json
cluster:1:job:ID:ledger         string      the pickled Ledger
cluster:1:job:ID:reports        list        what workers reported and the scheduler has not yet heard
cluster:1:job:ID:reported       set         ids of reports, so that one sent twice is heard once
cluster:1:job:ID:wanted         set         attempts whose result would be accepted
cluster:1:job:ID:issued         set         every attempt, to remove its RQ job
cluster:1:job:ID:tallies        hash        committed tasks' figures
cluster:1:job:ID:refused        hash        path to name and reason
cluster:1:job:ID:pins           hash        path to the pin of a file that grew
cluster:1:job:ID:news           stream      wakes waiting clients; carries the log
cluster:1:job:ID:outputs        set         names of the hashes of blobs below
cluster:1:job:ID:out:RUN        hash        one run's blobs; committing renames it to ...
cluster:1:job:ID:out:STAGE:TASK hash        ... the task's output
cluster:1:job:ID:beat:ATTEMPT   TTL key     a running attempt's heartbeat, holding its progress
cluster:1:job:ID:tick           TTL key     some master has just advanced this job
cluster:1:job:ID:turn           TTL key     a worker is advancing this job, so others need not
cluster:1:job:ID:sender         TTL key     a client on the submitter's host streams files
cluster:1:job:ID:requests       list        byte ranges that workers ask it for
cluster:1:job:ID:answer:ID      list        its answer to one of them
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
    """The names of one job's keys."""

    def __init__(self, job_id: str) -> None:
        self.record = base = f"{PREFIX}job:{job_id}"
        self.plan = f"{base}:plan"
        self.ledger = f"{base}:ledger"
        self.reports = f"{base}:reports"
        self.reported = f"{base}:reported"
        self.wanted = f"{base}:wanted"
        self.issued = f"{base}:issued"
        self.tallies = f"{base}:tallies"
        self.refused = f"{base}:refused"
        self.pins = f"{base}:pins"
        self.news = f"{base}:news"
        self.outputs = f"{base}:outputs"
        self.tick = f"{base}:tick"
        self.turn = f"{base}:turn"
        self.sender = f"{base}:sender"
        self.requests = f"{base}:requests"

    def working(self) -> list[str]:
        """The keys with fixed names that go when the job is freed."""
        return [key for key in vars(self).values() if key != self.record]

    def lasting(self) -> list[str]:
        """The keys that expire together when the job has been left alone for long enough."""
        brief = (self.tick, self.turn, self.sender, self.requests, self.reports, self.reported)
        return [key for key in vars(self).values() if key not in brief]

    def beat(self, attempt: str) -> str:
        return f"{self.record}:beat:{attempt}"

    def run(self, name: str) -> str:
        return f"{self.record}:out:{name}"

    def output(self, task: TaskId) -> str:
        return self.run(f"{task[0]}:{task[1]}")

    def answer(self, request: str) -> str:
        return f"{self.record}:answer:{request}"
