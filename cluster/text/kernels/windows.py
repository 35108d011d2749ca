"""Joins tokens into the keys of phrases, bags and groups.

The tokens are copied end to end with one separator after each, so that a phrase is just a span of that text.
Characters have no separator.
"""

from cluster.hashtable.kernels import TableState
from cluster.hashtable.kernels.entries import copy_key
from cluster.native.language import (
    I64,
    U8,
    U32,
    as_i64,
    compare_bytes,
    copy_bytes,
    inline,
    load_word,
    routine,
    select,
    shift_right,
    swap_bytes,
)
from cluster.text import kernels as k
from cluster.text.kernels import FrontCache, WindowState
from cluster.text.kernels.edges import BLANK
from cluster.text.kernels.front import count_in_front, count_keys

_WORD_NUMBER = (1 << 15) - 1  # the bits that say which word of the batch a sorted number stands for


@inline
def is_on_new_line(new_lines: U8, place: int) -> bool:
    return new_lines[place >> 3] >> (place & 7) & 1 != 0


@inline
def _join(windows: WindowState, text: U8, edges: U32, size: int, new_lines: U8) -> int:
    """Lists the window that ends at each token, where there is one. Returns how many there are."""
    joined, starts, spans = windows.joined, windows.starts, windows.spans
    group, groups, first_words = windows.group, windows.groups, windows.first_words
    window, gap, run, end = windows.window, windows.gap, windows.run, windows.carried
    count = 0
    for i in range(size):
        token, length = text + edges[2 * i], edges[2 * i + 1] - edges[2 * i]
        text_ends = token[0] == k.TEXT_END
        run = select(text_ends, 0, select(is_on_new_line(new_lines, edges[2 * i]), 1, run + 1))
        copy_key(joined + end, token, length)
        starts[window - 1 + i] = end
        end += length
        joined[end] = BLANK
        spans[2 * count], spans[2 * count + 1] = starts[i], end
        end += gap
        first_words[count] = i
        if group:
            groups[count], group = group[0], group + text_ends
        count += run >= window
    starts[window - 1 + size], windows.group, windows.run = end, group, run
    return count


@inline
def _carry(windows: WindowState, size: int) -> None:
    """Moves the words of the open window to the start, for the next batch."""
    joined, starts, last = windows.joined, windows.starts, windows.window - 1
    first = last - min(windows.run, last)
    origin = starts[size + first]
    windows.carried = starts[size + last] - origin
    if origin:
        copy_bytes(joined, joined + origin, windows.carried)
    for word in range(first, last):
        starts[word] = starts[size + word] - origin


@inline
def _sort(numbers: I64, size: int) -> None:
    """Sorts by insertion, with no branch on the values."""
    for last in range(1, size):
        moving = numbers[last]
        for place in range(last):
            numbers[place], moving = min(numbers[place], moving), max(numbers[place], moving)
        numbers[last] = moving


@inline
def _break_ties(joined: U8, starts: U32, orders: I64, size: int) -> None:
    """Sorts the words whose first bytes are equal by all their bytes."""
    for last in range(1, size):
        place = last
        while place and orders[place] ^ orders[place - 1] <= _WORD_NUMBER:
            ours, theirs = starts + (orders[place] & _WORD_NUMBER), starts + (orders[place - 1] & _WORD_NUMBER)
            length, other = ours[1] - ours[0] - 1, theirs[1] - theirs[0] - 1
            if (compare_bytes(joined + ours[0], joined + theirs[0], min(length, other)) or length - other) >= 0:
                break
            orders[place], orders[place - 1] = orders[place - 1], orders[place]
            place -= 1


@inline
def _sort_bags(windows: WindowState, count: int) -> None:
    """Copies each window with its words in order."""
    joined, starts, orders = windows.joined, windows.starts, windows.orders
    bags, spans, window, end = windows.keys, windows.spans, windows.window, 0
    for bag in range(count):
        first = windows.first_words[bag]
        for i in range(window):
            start, size = starts[first + i], starts[first + i + 1] - starts[first + i] - 1
            first_bytes = swap_bytes(load_word(joined + start)) & ~shift_right(-1, 8 * min(size, 6))
            orders[i] = shift_right(first_bytes, 1) | first + i
        _sort(orders, window)
        _break_ties(joined, starts, orders, window)
        spans[2 * bag] = end
        for i in range(window):
            word = starts + (orders[i] & _WORD_NUMBER)
            copy_key(bags + end, joined + word[0], word[1] - word[0])
            end += word[1] - word[0]
        spans[2 * bag + 1] = end - 1


@routine
def _count_in_documents(windows: WindowState, front: FrontCache, table: TableState, keys: U8, count: int) -> None:
    """Counts the listed keys, each of which has the number of its text in place of a group."""
    documents, texts = windows.documents, windows.groups
    of_keys, of_texts, groups = documents.of_keys, documents.of_texts, documents.groups
    for i in range(count):
        of_keys[i] = of_texts[texts[i]]
    for i in range(count if groups else 0):
        texts[i] = groups[texts[i]]
    count_in_front(front, table, keys, windows.spans, texts if groups else groups, of_keys, count, 1)


@inline
def _list_tokens(windows: WindowState, text: U8, edges: U32, size: int) -> int:
    """Lists single tokens and their groups where they stand, which is quicker than `_join`. Returns how many."""
    spans, groups, group, count = as_i64(windows.spans), windows.groups, windows.group, 0
    for i in range(size):
        is_end = text[edges[2 * i]] == k.TEXT_END
        spans[count], groups[count] = as_i64(edges)[i], group[0]
        count, group = count + 1 - is_end, group + is_end
    windows.group = group
    return count


@routine
def count_windows(
    windows: WindowState, front: FrontCache, table: TableState, text: U8, edges: U32, size: int, new_lines: U8
) -> None:
    """Counts the windows that end at some tokens."""
    if windows.window == 1:  # there are groups or documents, or else the caller would have counted the tokens
        count, keys = _list_tokens(windows, text, edges, size), text
    else:
        count, keys = _join(windows, text, edges, size, new_lines), windows.keys
        if windows.bag:
            _sort_bags(windows, count)
    if windows.documents:
        _count_in_documents(windows, front, table, keys, count)
    else:
        count_keys(front, table, keys, windows.spans, windows.groups if windows.group else windows.group, count)
    if windows.window > 1:
        _carry(windows, size)
