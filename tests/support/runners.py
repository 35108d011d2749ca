"""Runs counts on a given runner; and runners and planners that misbehave on purpose."""

from contextlib import contextmanager
from dataclasses import replace

from cluster.counts.job import CountJob
from cluster.errors import ServerFull
from cluster.inputs.discovery.search import find
from cluster.jobs import driver
from cluster.jobs.destination import Destination
from cluster.jobs.inputs import Inputs
from cluster.jobs.run import Request, Run
from cluster.jobs.search import Search
from cluster.model import Observer
from cluster.options import Placement
from cluster.runtime import local
from cluster.tasks.settings import Pruning


def request_for(path, **options):
    """A count of the files that are there now."""
    return Request(CountJob.of(options), Inputs(found=find([path])), Destination(), "")


@contextmanager
def counting(runner, request, job=None):
    with driver.concluded(Run(runner, request, Observer(), job)) as run:
        yield run


def submitted(path, group_totals=False, **options):
    count = CountJob.of(options)
    count = replace(count, group_totals=count.group_totals or group_totals)
    return driver.submit(count, Search.of(path, options), Placement.of(options), Destination.of(options), Observer())


class Cramped(local.LocalRunner):
    """Has room for a quarter of the keys at a time, and lets a test act between passes."""

    def __init__(self, before_pass):
        super().__init__()
        self.before_pass, self.passes = before_pass, 0

    def submit(self, plan):
        job, self.plan = super().submit(plan), plan
        if plan.request.kind.shard[1] < 4:
            job.wait = self.overflow
        else:
            self.passes += 1
            self.before_pass(self.passes)
        return job

    def overflow(self, observer, meanwhile):
        raise ServerFull("full", excess=1.5)


def always_pruned(bits=12, probes=1, candidates=3, stride=4):
    """Stands in for `pruning_for`, so that small inputs are pruned too."""

    def pruning_for(sources, size, rule, reading, rows, sizing):
        if rows.top or rows.min_count > 1:
            return Pruning(rows, bits, probes, candidates if rows.top and not reading.by else 0, stride)
        return None

    return pruning_for
