"""Does all that `cluster submit URL` does before its job reaches the server, and prints the plan's size."""

import sys

from cluster.broker.plans import encode
from cluster.config import tune_process
from cluster.counts.job import CountJob
from cluster.counts.plan import plan_count
from cluster.jobs.search import Search
from cluster.model import Plan

if __name__ == "__main__":
    tune_process()
    count = CountJob.of({})
    found = Search.of(sys.argv[1], {}).run(None, count.reading)
    if found.refusals:
        sys.exit(str(found.refusals))
    plan = Plan(plan_count(count, found.sources, workers=100), "")
    print(len(found.sources), sum(map(len, encode(plan).values())))
