"""Packs items into batches by their size."""

import math
from collections.abc import Callable, Iterable
from typing import TypeVar

Item = TypeVar("Item")


def batches_by_size(
    items: Iterable[Item], size_of: Callable[[Item], int], limit: int, *, most: float = math.inf
) -> list[list[Item]]:
    """Groups the items, in order, into batches of at most `most` whose sizes add up to no more than `limit`.

    An item over the limit is a batch by itself.
    """
    batches: list[list[Item]] = []
    room = 0
    for item in items:
        size = size_of(item)
        if not batches or len(batches[-1]) >= most or size > room:
            batches.append([])
            room = limit
        batches[-1].append(item)
        room -= size
    return batches
