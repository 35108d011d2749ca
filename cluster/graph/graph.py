"""What to compute, apart from where it runs."""

from __future__ import annotations

import os
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, Literal, NamedTuple

from cluster.errors import UsageError
from cluster.graph.joining import KEEPS, Join
from cluster.graph.mappers import RecordMapper
from cluster.graph.operators import Mapper, column_names, whole_number
from cluster.graph.records import Record
from cluster.graph.reducers import Grouping, RecordReducer, Reduce, Reducer
from cluster.graph.sorting import Sort

if TYPE_CHECKING:
    from cluster.graph.results import Result


class Input(NamedTuple):
    name: str
    endless: bool


class Window(NamedTuple):
    size: int


Action = Input | Window | Mapper | Reduce | Sort | Join


@dataclass(frozen=True, eq=False, repr=False)
class Graph:
    """A stream of records, and how it is made. Start with `Graph.input`; each method gives a new graph."""

    action: Action
    title: str
    parents: tuple[Graph, ...] = ()

    @classmethod
    def input(cls, name: str, *, endless: bool = False) -> Graph:
        """The records that a run is given under `name`. Those of an `endless` input are never waited for."""
        if not isinstance(name, str) or not name:
            raise UsageError(f"Graph.input takes a name, not a {type(name).__name__}; give the records to .run()")
        return cls(Input(name, endless), f"{name} (endless)" if endless else name)

    def map(self, mapper: Mapper | Callable[[Record], Iterable[Record]]) -> Graph:
        _require_instance("map", mapper, other=Reducer)
        mapper = mapper if isinstance(mapper, Mapper) else RecordMapper(mapper)
        return Graph(mapper, f"map {mapper!r}", (self,))

    def reduce(
        self, reducer: Reducer | Callable[[Record, list[Record]], Iterable[Record]], by: Sequence[str] = ()
    ) -> Graph:
        _require_instance("reduce", reducer, other=Mapper)
        reducer = reducer if isinstance(reducer, Reducer) else RecordReducer(reducer)
        by = column_names("reduce", by)
        if reducer.makes and reducer.makes[-1] in (*by, *reducer.makes[:-1]):
            raise UsageError(f"{reducer!r} would overwrite the column {reducer.makes[-1]!r}; give it another `into`")
        return Graph(Reduce(reducer, Grouping(by)), f"reduce {reducer!r}" + _listed(" by ", by), (self,))

    def sort(self, *columns: str, descending: bool | Sequence[bool] = False) -> Graph:
        """`descending` holds for all the columns, or is a list with an entry for each."""
        names = [name for each in columns for name in column_names("sort", each)]
        directions = list(descending) if isinstance(descending, Sequence) else [descending] * len(names)
        if not names or len(directions) != len(names):
            raise UsageError("sort takes one or more columns, and `descending` for all of them or for each")
        order = tuple((name, bool(directions[names.index(name)])) for name in dict.fromkeys(names))
        return Graph(Sort(order), "sort by " + ", ".join(name + " descending" * down for name, down in order), (self,))

    def join(
        self,
        other: Graph,
        on: Sequence[str],
        how: Literal["inner", "left", "right", "outer"] = "inner",
        suffixes: Sequence[str] = ("_left", "_right"),
    ) -> Graph:
        """`suffixes` tell apart the other columns that both sides have."""
        if not isinstance(other, Graph):
            raise UsageError(f"join takes another graph, not a {type(other).__name__}; start one with Graph.input")
        if how not in KEEPS:
            raise UsageError(f"join's `how` must be one of {', '.join(KEEPS)}, not {how!r}")
        if len(pair := column_names("join's `suffixes`", suffixes)) != 2:
            raise UsageError(f"join takes two different suffixes, not {suffixes!r}")
        on = column_names("join", on)
        return Graph(
            Join(on, how, (pair[0], pair[1])), f"{how} join" + (_listed(" on ", on) or " of every pair"), (self, other)
        )

    def window(self, size: int) -> Graph:
        """Cuts the stream into sets of `size` records. Later reducers, sorts and joins work on each set by itself."""
        return Graph(Window(whole_number("window", size, 1)), f"window of {size:,}", (self,))

    def run(self, inputs: Mapping[str, Any], **options: Any) -> Result:
        """Here and lazily, unless the options say otherwise. They are those of `cluster.graph.run`."""
        from cluster.graph.running import run

        return run({OUTPUT: self}, inputs, **options)[OUTPUT]

    def draw(self, target: str | os.PathLike[str] = "mermaid") -> str:
        """As `cluster.graph.draw`."""
        from cluster.graph.drawing import draw

        return draw({OUTPUT: self}, target)

    def _repr_svg_(self) -> str:
        return self.draw("svg")

    def __repr__(self) -> str:
        return f"<Graph: {self.title}>"


OUTPUT = "output"  # the name of a graph's only output


def numbered(outputs: Mapping[str, Graph]) -> dict[Graph, int]:
    """Every step once, after those that it reads, with the number that messages and drawings give it."""
    if not isinstance(outputs, Mapping) or not outputs or not all(isinstance(each, Graph) for each in outputs.values()):
        raise UsageError('several outputs are a dict of graphs, such as {"words": words, "authors": authors}')
    numbers: dict[Graph, int] = {}
    path = list(outputs.values())[::-1]
    while path:
        if parent := next((each for each in path[-1].parents if each not in numbers), None):
            path.append(parent)
        else:
            numbers.setdefault(path.pop(), len(numbers) + 1)
    return numbers


def input_names(outputs: Mapping[str, Graph]) -> list[str]:
    return list(dict.fromkeys(graph.action.name for graph in numbered(outputs) if isinstance(graph.action, Input)))


def _listed(preposition: str, columns: Sequence[str]) -> str:
    return preposition + ", ".join(columns) if columns else ""


def _require_instance(method: str, given: Any, other: type) -> None:
    if isinstance(given, type) and issubclass(given, Mapper | Reducer):
        raise UsageError(f"{method} takes {given.__name__}(...), not the class itself")
    if isinstance(given, other):
        raise UsageError(f"{given!r} is a {other.__name__.lower()}, which .{method}() does not take")
