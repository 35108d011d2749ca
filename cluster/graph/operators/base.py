"""The kinds of operator. A mapper takes records as they come, and a gatherer takes whole groups."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from dataclasses import dataclass

from cluster.graph.columnar.batches import Batch
from cluster.graph.operators.functions import Function

# A set of the columns that later steps name. It includes OTHERS if they may read any column.
Wanted = frozenset[str]
OTHERS = frozenset({"\0others"})


class Titled:
    title = ""  # as messages and drawings show it

    def __repr__(self) -> str:
        return self.title or type(self).__name__


class Operator(Titled):
    """The work of one step. Each task runs a deep copy, and supplies as None the `needs` that a batch lacks."""

    kind: str  # as drawings colour it
    needs: tuple[str, ...] = ()
    function: Function | None = None  # the user's, if it calls one
    fixed_schema = True  # whether the input's columns settle those of the output
    apply: Callable[..., Iterator[Batch]]  # does the work, on a batch for each input

    def reads(self, wanted: Wanted) -> Wanted:
        """Returns the columns of its input that it takes to give the `wanted` ones."""
        return wanted.union(self.needs)

    def uses(self, wanted: Wanted) -> Wanted:
        """Returns the columns that it reads for their values, and not just for their names."""
        return self.reads(wanted)


@dataclass(frozen=True)
class Input(Operator):
    kind = "input"
    name: str
    endless: bool
    whole_files: bool


@dataclass(frozen=True)
class Window(Operator):
    kind = "window"
    size: int


class Mapper(Operator):
    """Works on records as they come. It answers a batch with no rows too, so that its columns are known."""

    kind = "mapper"
    sets: tuple[str, ...] | None = ()  # the columns whose values it may change; None for any

    def finish(self) -> Iterator[Batch]:
        """Yields what it has held back, at the end of the input or of a window."""
        return iter(())


class Gatherer(Operator):
    """Needs all the records that share its `keys` at once: one batch for each of its inputs."""

    keys: tuple[str, ...] = ()
