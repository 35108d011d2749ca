"""Finds the lines to delete, and copies the records to keep."""

from cluster.hashtable.kernels import NameSet
from cluster.hashtable.kernels.names import holds
from cluster.native.language import I64, U8, copy_bytes, inline, kernel

_TAB, _LF, _CR, _SPACE = b"\t\n\r "


@kernel
def mark_held(names: NameSet, data: U8, offsets: I64, count: int, marks: U8) -> None:
    """Says for each string whether a set of names holds it."""
    for i in range(count):
        marks[i] = int(holds(names, data + offsets[i], offsets[i + 1] - offsets[i]))


@inline
def _is_edge(data: U8, size: int, place: int) -> bool:
    return not 0 <= place < size or data[place] in (_LF, _CR)


@kernel
def copy_records(data: U8, size: int, starts: I64, ends: I64, count: int, has_lines: int, target: U8) -> int:
    """Copies records, and returns their size. With `has_lines`, one that is alone on its line brings that whole line.

    Any other gets a line of its own.
    """
    written = 0
    for i in range(count):
        start, end = starts[i], ends[i]
        while start and data[start - 1] in (_SPACE, _TAB):
            start -= 1
        while end < size and data[end] in (_SPACE, _TAB):
            end += 1
        is_alone = has_lines != 0 and _is_edge(data, size, start - 1) and _is_edge(data, size, end)
        if is_alone:
            end = min(end + 1 + (end + 1 < size and data[end] == _CR and data[end + 1] == _LF), size)
        else:
            start, end = starts[i], ends[i]
        copy_bytes(target + written, data + start, end - start)
        target[written + end - start] = _LF
        written += end - start + (not is_alone)
    return written
