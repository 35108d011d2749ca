"""Runners and planners that misbehave on purpose."""

from cluster.errors import ServerFull
from cluster.runtime import local
from cluster.tasks.settings import Pruning


class Cramped(local.LocalRunner):
    """Has room for a quarter of the keys at a time, and lets a test act between passes."""

    def __init__(self, before_pass):
        super().__init__()
        self.before_pass, self.passes = before_pass, 0

    def submit(self, plan):
        job, self.plan = super().submit(plan), plan
        if plan.request.shard[1] < 4:
            job.wait = self.overflow
        else:
            self.passes += 1
            self.before_pass(self.passes)
        return job

    def overflow(self, observer, meanwhile):
        raise ServerFull("full", excess=1.5)


def always_pruned(bits=12, probes=1, most_keys=-1):
    """Stands in for `pruning_for`, so that small inputs are pruned too."""

    def pruning_for(sources, size, rule, reading, rows, sizing):
        if rows.top or rows.min_count > 1:
            return Pruning(rows.top, rows.min_count, rows.stopwords, bits, probes, most_keys)
        return None

    return pruning_for
