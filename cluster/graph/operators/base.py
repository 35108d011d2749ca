"""The two shapes that every step comes down to, wherever it runs."""

from __future__ import annotations

from collections.abc import Callable, Iterator

from cluster.errors import UsageError
from cluster.graph.columnar.batches import Batch
from cluster.graph.operators.functions import Function

# The columns that later steps name, and OTHERS if they may read any.
Wanted = frozenset[str]
OTHERS = frozenset({"\0others"})


class Operator:
    """Each task works with a deep copy. Whoever runs it supplies, as None, the `needs` that a batch lacks."""

    needs: tuple[str, ...] = ()
    function: Function | None = None  # the user's, if it calls one
    fixed_schema = True  # whether the input's columns settle those of the output
    tick: Callable[[], object] = bool  # to be called during long work, as a task's chance to stop

    def reads(self, wanted: Wanted) -> Wanted:
        """The columns of its input that it takes to give the `wanted` ones."""
        return wanted.union(self.needs)

    def uses(self, wanted: Wanted) -> Wanted:
        """Those of them whose values matter, and not just their names."""
        return self.reads(wanted)


class Mapper(Operator):
    """Works on records as they come. It answers a batch with no rows too, so that its columns are known."""

    sets: tuple[str, ...] | None = None  # the columns whose values it may change; None for any

    def apply(self, batch: Batch) -> Iterator[Batch]:
        raise NotImplementedError

    def finish(self) -> Iterator[Batch]:
        """What it has held back, at the end of the input or of a window."""
        return iter(())


class Gatherer(Operator):
    """Needs all the records that share its `keys` at once: one batch for each of its inputs."""

    keys: tuple[str, ...] = ()

    def apply(self, *inputs: Batch) -> Iterator[Batch]:
        raise NotImplementedError


def whole_number(what: str, number: int, least: int) -> int:
    if number < least:
        raise UsageError(f"{what} takes a whole number, {least} or more, not {number!r}")
    return number
