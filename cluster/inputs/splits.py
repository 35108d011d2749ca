"""Divides files among tasks, and chooses the number of reducers. Nothing here touches a file or a server."""

from __future__ import annotations

import math
from collections.abc import Collection, Sequence

from cluster import config
from cluster.errors import UsageError
from cluster.inputs.formats import PARQUET, most_pieces, type_of
from cluster.model import Piece, Source, Task
from cluster.options import Reading, Sizing

# Opening a file takes about as long as counting this many bytes.
FILE_COST = 4096
USUAL_COMPRESSION = 3


def cut(sources: Sequence[Source], reading: Reading, sizing: Sizing, workers: int, width: int = 1) -> list[Task]:
    """Divides the files, in order, into near-equal tasks: large ones are cut and small ones packed.

    `width` is the number of parts in a key: the words of its window, and its group.
    """
    if not sources:
        return []
    # A task's size in bytes means what it says to whoever asks for one.
    if sizing.maps or sizing.split_size:
        costs = [source.size for source in sources]
    else:
        costs = [source.size * type_of(source, reading).format.cost + FILE_COST for source in sources]
    total = sum(costs)
    count = sizing.maps or _default_count(sources, total, reading, sizing, workers, width)
    if count > config.MOST_MAPS:
        raise UsageError(
            f"\0--split-size\0 would make {count:,} tasks, and the limit is {config.MOST_MAPS:,}; raise it"
        )

    slots = count if sizing.maps or sizing.split_size else min(count, workers)
    tasks: list[list[Piece]] = [[]]
    left, room = total, -(-total // count)

    def start_task() -> int:
        tasks.append([])
        # Worked out anew each time, since a file that can't be cut may have overfilled the last one.
        return -(-left // (count - len(tasks) + 1))

    for source, cost in zip(sources, costs, strict=True):
        # A file whose cuts have a cost gets a fixed number of equal parts. Any other is cut where a task is full.
        start, most = 0, most_pieces(source, reading) if cost > room else 1
        parts = most and max(1, min(most, round(cost * slots / max(total, 1)), source.size))
        if tasks[-1] and cost and len(tasks) < count and (room <= 0 or (parts and cost > 2 * room * parts)):
            room = start_task()
        while (
            len(tasks) < count and 0 < (step := (source.size - start) // parts if parts else room) < source.size - start
        ):
            tasks[-1].append(Piece(source, start, start + step))
            start, cost, left, parts = start + step, cost - step, left - step, parts and parts - 1
            room = start_task()
        tasks[-1].append(Piece(source, start, source.size))
        room, left = room - cost, left - cost
    return [Task(pieces) for pieces in tasks]


def numbering_cut_files(tasks: Sequence[Task]) -> list[Task]:
    """Gives each task, as its argument, the number of each file that it shares with others, by path.

    That is the number of the first task that holds the file. No two cut files begin in one task, and `recut` keeps it.
    """
    numbers: dict[str, int] = {}
    cut_files = ([piece.source.path for piece in task.pieces if not piece.is_whole] for task in tasks)
    return [
        task._replace(argument={path: numbers.setdefault(path, index) for path in paths})
        for index, (task, paths) in enumerate(zip(tasks, cut_files, strict=True))
    ]


def text_size(sources: Sequence[Source], reading: Reading) -> int:
    """A guess at how much text the files hold. Small ones are taken as they are, as there may be very many."""
    kinds = ((source.size, type_of(source, reading)) for source in sources if source.size > config.MIB)
    packed = sum(size for size, kind in kinds if kind.compression or kind.format is PARQUET)
    return sum(source.size for source in sources) + packed * (USUAL_COMPRESSION - 1)


def _default_count(
    sources: Sequence[Source], total: int, reading: Reading, sizing: Sizing, workers: int, width: int
) -> int:
    if sizing.split_size:
        return max(1, -(-total // sizing.split_size))
    total = max(total, text_size(sources, reading))
    largest = max(config.MOST_SPLIT if width == 1 else config.MOST_WINDOW_SPLIT, config.CROWDED_SPLIT * workers**2)
    rounds = max(config.TASKS_PER_WORKER, -(-total // (largest * workers)))
    count = max(1, min(rounds * workers, total // config.LEAST_SPLIT, config.MOST_MAPS))
    # Whole rounds, so that no worker stands idle through the last one.
    return count if count < workers else count - count % workers


def default_reducers(size: int, width: int, workers: int) -> int:
    spread = min(workers, max(1, size * width // config.LEAST_SPLIT))
    if width == 1:
        wanted = math.sqrt(size / config.WORDS_PER_REDUCER)
    else:
        wanted = size * width * min(width, 3) / config.WINDOWS_PER_REDUCER
    return min(spread * max(1, math.ceil(wanted / spread)), config.MOST_REDUCERS)


def recut(
    tasks: Sequence[Task],
    sources: Sequence[Source],
    refused: Collection[str],
    reading: Reading,
    sizing: Sizing,
    workers: int,
) -> tuple[list[Task], list[int]]:
    """Fits a stopped job's tasks to the files as they are now. Returns the tasks, and which of the old ones changed.

    Tasks keep their numbers. A file that changed, or was refused, leaves its tasks and gets new ones at the end.
    """
    planned = {piece.source for task in tasks for piece in task.pieces}
    same = {source for source in sources if source in planned and source.path not in refused}
    kept = [Task([piece for piece in task.pieces if piece.source in same]) for task in tasks]
    changed = [index for index, task in enumerate(tasks) if len(kept[index].pieces) != len(task.pieces)]
    fresh = [source for source in sources if source not in same]
    return kept + cut(fresh, reading, Sizing(split_size=sizing.split_size), workers), changed
