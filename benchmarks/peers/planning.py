"""Does all that `cluster submit URL` does before its job reaches the server, and prints the plan's size."""

import sys

from cluster.broker.plans import encode
from cluster.config import tune_process
from cluster.counts.plan import CountRequest, plan_count
from cluster.counts.request import CountSpec

if __name__ == "__main__":
    tune_process()
    spec = CountSpec.of(sys.argv[1], {})
    found = spec.search.run(None, spec.reading)
    if found.refusals:
        sys.exit(str(found.refusals))
    plan = plan_count(CountRequest(found.sources, spec.rule, spec.reading, spec.rows, spec.sizing), workers=100)
    print(len(found.sources), sum(map(len, encode(plan).values())))
