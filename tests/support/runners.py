"""Runners that misbehave on purpose."""

from cluster.errors import ServerFull
from cluster.runtime import local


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
