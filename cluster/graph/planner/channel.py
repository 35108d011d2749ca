"""A channel says in which partitions of a stage the records of one step wait for the next stage."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from dataclasses import dataclass

from cluster.graph.columnar import packing
from cluster.graph.columnar.batches import Batch
from cluster.graph.operators.base import OTHERS, Wanted
from cluster.graph.operators.sorting import Sort
from cluster.model import Job, TaskContext

BUCKET_BITS = 20


@dataclass(frozen=True)
class Channel:
    """Carries the output of one step to one reader. Each of its buckets is a partition of the stage."""

    stage: str
    slot: int  # from 1, within the stage
    step: int
    buckets: int
    by: tuple[str, ...] | None = None  # equal keys share a bucket; with None, the buckets keep the records' order
    sort: Sort | None = None  # records get a PLACE, and a sample of them goes to one more bucket
    columns: Wanted = OTHERS  # the rest stay behind, and are read as None

    def partition(self, bucket: int) -> int:
        return self.slot << BUCKET_BITS | bucket

    def read(self, place: TaskContext | Job, buckets: Iterable[int]) -> Iterator[Batch]:
        for bucket in buckets:
            yield from map(packing.decode, place.read(self.stage, self.partition(bucket)))
