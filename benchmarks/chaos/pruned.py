"""The `cluster` command, with a planner that prunes every --top, however small the input."""

from typing import Any

from cluster.__main__ import main
from cluster.counts import plan
from cluster.options import Rows
from cluster.tasks.settings import Pruning


def _always(sources: Any, size: int, rule: Any, reading: Any, rows: Rows, sizing: Any) -> Pruning:
    return Pruning(rows, bits=14, probes=1, candidates=400)


if __name__ == "__main__":
    vars(plan)["pruning_for"] = _always
    main()
