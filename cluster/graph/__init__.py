"""Processing graphs: describe a computation over records once, and run it here or on the cluster."""

from cluster.graph.drawing import draw
from cluster.graph.files import Files
from cluster.graph.graph import Graph
from cluster.graph.mappers import AddColumn, BatchMapper, Filter, Identity, LowerCase, RetainColumns, Tokenizer
from cluster.graph.reducers import Count, FirstN, Sum, WordFrequency
from cluster.graph.results import Result
from cluster.graph.running import run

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
