"""Processing graphs: describe a computation over records once, and run it here or on the cluster."""

from cluster.graph.drawing.formats import draw
from cluster.graph.execution.files import Files
from cluster.graph.execution.results import Result
from cluster.graph.execution.running import run
from cluster.graph.graph import Graph
from cluster.graph.operators.mappers import (
    AddColumn,
    BatchMapper,
    Filter,
    Identity,
    LowerCase,
    RetainColumns,
    Tokenizer,
)
from cluster.graph.operators.reducers import Count, FirstN, Sum, WordFrequency

__all__ = [
    "AddColumn",
    "BatchMapper",
    "Count",
    "Files",
    "Filter",
    "FirstN",
    "Graph",
    "Identity",
    "LowerCase",
    "Result",
    "RetainColumns",
    "Sum",
    "Tokenizer",
    "WordFrequency",
    "draw",
    "run",
]
