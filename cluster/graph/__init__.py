"""Processing graphs: describe a computation over records once, and run it here or on the cluster.

`graph.py` builds `nodes`, whose `operators` do the work on `columnar` batches. The `planner` turns nodes into steps and
stages, and `execution` runs those over the `sources`.
"""

from cluster.graph.execution.results import GraphResult
from cluster.graph.graph import Graph, draw, run
from cluster.graph.operators.aggregates import Collect, Count, Max, Mean, Min, Sum, WordFrequency
from cluster.graph.operators.mappers import (
    AddColumn,
    BatchMapper,
    Filter,
    Identity,
    LowerCase,
    RetainColumns,
    Tokenizer,
)
from cluster.graph.operators.reducers import FirstN
from cluster.graph.sources.files import Files

__all__ = [
    "AddColumn", "BatchMapper", "Collect", "Count", "Files", "Filter", "FirstN", "Graph", "GraphResult", "Identity",
    "LowerCase", "Max", "Mean", "Min", "RetainColumns", "Sum", "Tokenizer", "WordFrequency", "draw", "run",
]  # fmt: skip
