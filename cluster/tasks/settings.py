"""What the plan of a count tells its tasks. It is light on imports, since a client needs it before its job starts."""

from typing import NamedTuple

from cluster.config import LONGEST_WINDOW, MIB
from cluster.options import Reading, Rows, Rule
from cluster.output.parts import PartsFolder

PRUNED_TASKS = "pruned tasks"  # a tally; if there are any, nobody has counted the distinct keys
TOKENS_OF_SIZE = "tokens:"  # a tally's name goes on with the size, in a count of a range of them
OVERLAPS = "overlaps"  # a tally of the maps that counted some document in several groups
SLICE_BITS = 20
GROUP_SUMS_MEMORY = 8 * MIB


def partition_of_size(size: int | None, partition: int) -> int:
    """Returns where one size of a range keeps a partition of its own. The size is None if there is no range."""
    return partition * LONGEST_WINDOW + size - 1 if size else partition


class Pruning(NamedTuple):
    """How a count leaves out the keys that can't be printed."""

    rows: Rows  # those that can be printed; `top` is None if it would not help
    bits: int  # there are 2**bits buckets
    probes: int  # each window falls into this many
    candidates: int  # how many buckets a sample chooses to be counted in the first read; 0 for no sample
    stride: int = 1  # the sample has one chunk of text in so many

    @property
    def slices(self) -> int:
        """The buckets travel and are summed in this many equal slices."""
        return 1 << max(0, self.bits - SLICE_BITS)


class MapSettings(NamedTuple):
    rule: Rule
    reading: Reading
    memory: int
    reducers: int
    shard: tuple[int, int]  # (i, n): only the i-th of n parts of the keys, when a count takes several passes
    pruning: Pruning | None = None
    group_totals: bool = False  # see ranking/totals.py


class Repartitioning(NamedTuple):
    """The layout of a repartition stage, which has a task for each lane of each group."""

    groups: int  # of reducers; the maps take these for their reducers
    lanes: int  # map i belongs to lane i % lanes
    shard: tuple[int, int]  # as the maps'


class ReduceSettings(NamedTuple):
    rule: Rule
    rows: Rows
    grouped: bool
    memory: int
    reducers: int = 1
    repartitioning: Repartitioning | None = None
    folder: PartsFolder | None = None  # where it writes its rows, if it can
    sized: bool = False  # those rows get the column `size`
    group_totals: bool = False  # it emits its sums by group to the partition after all the reducers'
    by: tuple[str, ...] = ()  # and, if these are several, a column for each
