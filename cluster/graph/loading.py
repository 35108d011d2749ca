"""Finds the graphs in a user's Python file."""

from __future__ import annotations

import os
import sys
from pathlib import Path
from types import ModuleType
from typing import Any

from cluster.errors import ClusterError, UsageError
from cluster.graph.graph import Graph
from cluster.graph.nodes import OUTPUT, numbered
from cluster.graph.operators.functions import FAILURES, traceback_of

USUAL_NAME = "graph"
MODULE = "__graph__"  # not __main__, so that a file can also be a script that runs its graph


def load(place: str) -> dict[str, Graph]:
    """Returns the outputs that `FILE.py` or `FILE.py:VARIABLE` defines, by name.

    Without a variable, they are `graph` or else the graphs that no other reads. A variable may hold a dict of graphs.
    """
    path, variable = split(place)
    defined = {name: value for name, value in _execute(path).items() if _is_graphs(value)}
    if variable and variable not in defined:
        raise UsageError(f"{path} has no graph named {variable}; it has {', '.join(defined) or 'none'}")
    if chosen := defined.get(variable or USUAL_NAME):
        return chosen if isinstance(chosen, dict) else {OUTPUT: chosen}
    if not defined:
        raise UsageError(f"{path} defines no graph; give it a line such as: graph = Graph.input('docs').map(...)")
    tables = [value for value in defined.values() if isinstance(value, dict)]
    if len(tables) == 1:
        return tables[0]
    graphs = {name: each for name, each in defined.items() if isinstance(each, Graph)}
    read = {parent for graph in numbered(graphs) for parent in graph.parents}
    return {name: graph for name, graph in graphs.items() if graph not in read}


def split(place: str) -> tuple[str, str]:
    """Splits `FILE.py[:VARIABLE]` into the file and the variable, which may be empty."""
    path, _, variable = (place, "", "") if os.path.exists(place) or ":" not in place else place.rpartition(":")
    return path, variable


def _is_graphs(value: Any) -> bool:
    members = value.values() if isinstance(value, dict) and value else [value]
    return all(isinstance(member, Graph) for member in members)


def _execute(path: str) -> dict[str, Any]:
    try:
        source = Path(path).read_bytes()
    except OSError as error:
        raise UsageError(f"can't read {path}: {error.strerror}; name a Python file that defines a graph") from None
    module = sys.modules[MODULE] = ModuleType(MODULE)
    module.__file__ = os.path.abspath(path)
    sys.path.insert(0, os.path.dirname(module.__file__))  # as for a script
    try:
        exec(compile(source, module.__file__, "exec", dont_inherit=True), vars(module))
    except ClusterError:
        raise
    except FAILURES as error:
        raise ClusterError(f"{path} failed as it was loaded\n{traceback_of(error)}") from None
    return vars(module)
