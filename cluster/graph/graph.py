"""The public interface: `Graph` builds a graph, `run` runs it and `draw` draws it."""

from __future__ import annotations

import os
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Annotated, Any, cast

from cluster import config
from cluster.arguments import checked
from cluster.errors import NothingCounted, UsageError
from cluster.graph.columnar.records import Record
from cluster.graph.drawing.formats import render
from cluster.graph.execution.results import GraphResult
from cluster.graph.execution.running import GraphRun
from cluster.graph.nodes import OUTPUT, GraphNode
from cluster.graph.operators.aggregates import Aggregate, Aggregation
from cluster.graph.operators.base import Input, Mapper, Window
from cluster.graph.operators.joining import Join, JoinType
from cluster.graph.operators.mappers import RecordMapper
from cluster.graph.operators.reducers import RecordReducer, Reducer
from cluster.graph.operators.sorting import Sort
from cluster.model import Observer
from cluster.options import Placement, Sizing
from cluster.options.values import File, parse_size, require_range
from cluster.output.progress import ProgressBar

AnyMapper = Annotated[Mapper | Callable[[Record], Iterable[Record]], "a reducer goes to .reduce()"]
AnyReducer = Annotated[
    Reducer | Aggregate | Callable[[Record, list[Record]], Iterable[Record]] | Sequence[Any], "a mapper goes to .map()"
]
Inputs = Annotated[Mapping[str, Any], "give the inputs as a dict, by name"]


class Graph(GraphNode):
    """A recipe for a stream of records. Start with `Graph.input`; each method returns a new graph."""

    @classmethod
    @checked
    def input(
        cls, name: Annotated[str, "give the records to .run()"], *, endless: bool = False, whole_files: bool = False
    ) -> Graph:
        """Starts a graph from the input `name` of a run. No step waits for an `endless` one to end.

        With `whole_files`, a file that holds no records is one record: its name as `id`, and its `text`.
        """
        if not name:
            raise UsageError("Graph.input takes a name, which can't be empty")
        if endless and whole_files:
            raise UsageError("an endless input is read line by line; leave out endless or whole_files")
        return cls(Input(name, endless, whole_files), f"{name} (endless)" if endless else name)

    @checked
    def map(self, mapper: AnyMapper) -> Graph:
        """Turns each record into any number of records."""
        _require_instance("map", mapper)
        mapper = mapper if isinstance(mapper, Mapper) else RecordMapper(mapper)
        return Graph(mapper, f"map {mapper!r}", (self,))

    @checked
    def reduce(self, reducer: AnyReducer, by: Sequence[str] = ()) -> Graph:
        """Turns each group of records that agree in the columns `by` into any number of records.

        A list of Count, Sum, Mean, Min, Max and Collect gives one record for each group, with a column from each.
        """
        whole, by = _as_reducer(reducer), tuple(dict.fromkeys(by))
        return Graph(whole.grouped(by, {}), f"reduce {whole!r}" + _listed(" by ", by), (self,))

    @checked
    def sort(self, *columns: str | list[str], descending: bool | list[bool] = False) -> Graph:
        """Sorts stably. `descending` holds for all the columns, or is a list with an entry for each."""
        names = [name for each in columns for name in ([each] if isinstance(each, str) else each)]
        directions = list(descending) if isinstance(descending, Sequence) else [descending] * len(names)
        if not names or len(directions) != len(names):
            raise UsageError("sort takes one or more columns, and `descending` for all of them or for each")
        order = {name: directions[names.index(name)] for name in names}
        shown = [f"{name} descending" if descends else name for name, descends in order.items()]
        return Graph(Sort(order), "sort" + _listed(" by ", shown), (self,))

    @checked
    def join(
        self,
        other: Annotated[Graph, "start one with Graph.input"],
        on: Annotated[Sequence[str], "both sides need the same names, so copy a column with AddColumn"],
        how: JoinType = "inner",
        suffixes: tuple[str, str] = ("_left", "_right"),
    ) -> Graph:
        """Pairs the records that agree in the columns `on`. `suffixes` tell apart other columns that both have."""
        if len(suffixes) != 2 or suffixes[0] == suffixes[1]:
            raise UsageError(f"join takes two different suffixes, not {suffixes!r}")
        on = tuple(dict.fromkeys(on))
        return Graph(Join(on, how, suffixes), f"{how} join" + (_listed(" on ", on) or " of every pair"), (self, other))

    @checked
    def window(self, size: int) -> Graph:
        """Cuts the stream into sets of `size` records. Later reducers, sorts and joins work on each set by itself."""
        require_range("a window's size", size, 1)
        return Graph(Window(size), f"window of {size:,}", (self,))

    @checked
    def run(self, inputs: Inputs, **options: Any) -> GraphResult:
        """Runs the graph, by default lazily in this thread. The options are those of `cluster.graph.run`."""
        return run({OUTPUT: self}, inputs, **options)[OUTPUT]

    @checked
    def draw(self, target: str | os.PathLike[str] = "mermaid") -> str:
        """Returns a drawing of the graph, as `cluster.graph.draw` does."""
        return draw({OUTPUT: self}, target)

    def _repr_svg_(self) -> str:
        return self.draw("svg")

    def __repr__(self) -> str:
        return f"<Graph: {self.title}>"


@checked
def run(
    outputs: Mapping[str, Graph],
    inputs: Inputs,
    *,
    threads: int | None = None,
    workers: int | None = None,
    url: str | None = None,
    queue: str = Placement.queue,
    scratch: File = None,
    maps: int | None = None,
    reducers: int | None = None,
    memory: int | str = config.DEFAULT_MEMORY,
    observer: Observer | None = None,
) -> dict[str, GraphResult]:
    """Runs several graphs at once, by name. What they share is computed once.

    With none of `threads`, `workers` and `url`, they run in this thread as their results are read. Otherwise they have
    run when this returns: on threads, on local RQ workers, or on the server at `url`, helped by any `workers`.
    `maps` and `reducers` set the number of tasks for each input and for each later stage; `memory` is each task's.
    Records that outgrow the server wait in `scratch`, a folder or URL that all workers reach.
    """
    prepared = GraphRun(outputs, inputs, Sizing(maps, reducers, memory=parse_size("memory", memory)))
    if threads is not None:
        require_range("threads", threads, 1, 1024)
        if workers is not None or url is not None:
            raise UsageError("threads run without a server; leave out threads, or workers and url")
    elif workers is None and url is None:
        return prepared.lazily()
    place = threads or Placement(url, queue, workers, scratch=scratch)
    try:
        with prepared.on(place, observer or ProgressBar(draws=False)) as done:
            return done.value
    except NothingCounted as error:  # each result raises for the refused files when it is read
        return cast(dict[str, GraphResult], error.value)


@checked
def draw(outputs: Mapping[str, Graph], target: str | os.PathLike[str] = "mermaid") -> str:
    """Returns a drawing. `target` is mermaid, dot, svg or html, or a file to write with such an ending."""
    return render(outputs, os.fspath(target))


def _listed(preposition: str, columns: Sequence[str]) -> str:
    return preposition + ", ".join(columns) if columns else ""


def _as_reducer(given: AnyReducer) -> Reducer:
    members: list[Any] = list(given) if isinstance(given, Sequence) else [given]
    for each in members:
        _require_instance("reduce", each)
    match members:
        case [Reducer() as reducer]:
            return reducer
        case [function] if callable(function):
            return RecordReducer(function)
    if not members or not all(isinstance(each, Aggregate) for each in members):
        raise UsageError(f"`reducer` takes a list only of Count, Sum, Mean, Min, Max and Collect, not {given!r}")
    return Aggregation(members)


def _require_instance(method: str, given: Any) -> None:
    if isinstance(given, type) and issubclass(given, Mapper | Reducer | Aggregate):
        raise UsageError(f"{method} takes {given.__name__}(...), not the class itself")
