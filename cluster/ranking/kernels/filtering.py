"""Decides which rows pass the stop words, --min-count, --min-documents and --top."""

from cluster.hashtable.kernels.names import holds
from cluster.native.language import U8, U32, inline, kernel, routine
from cluster.ranking.kernels import FilterState, View
from cluster.ranking.kernels.views import changes_group, key_at, numbers_in

SPACE = 0x20


@inline
def word_end(key: U8, size: int, place: int) -> int:
    while place < size and key[place] != SPACE:
        place += 1
    return place


@routine
def window_holds_stop_word(row_filter: FilterState, key: U8, size: int) -> bool:
    """Tests each run of the key's words, since a token from a pattern can hold spaces.

    A span can be a token if the words before and after it can make up the rest of the window.
    """
    words = 1
    for i in range(size):
        words += key[i] == SPACE
    start = 0
    for before in range(words):
        end = start - 1
        for span in range(1, min(row_filter.stop_span, words - before) + 1):
            end = word_end(key, size, end + 1)
            after = words - before - span
            fits = 1 + min(before, 1) + min(after, 1) <= row_filter.window <= 1 + before + after
            if fits and holds(row_filter.stop_words, key + start, end - start):
                return True
        start = word_end(key, size, start) + 1
    return False


@routine
def holds_stop_character(row_filter: FilterState, key: U8, size: int) -> bool:
    start = 0
    for end in range(1, size + 1):
        if end == size or key[end] & 0xC0 != 0x80:
            if holds(row_filter.stop_words, key + start, end - start):
                return True
            start = end
    return False


@inline
def is_stopped(row_filter: FilterState, key: U8, size: int) -> bool:
    if not row_filter.stop_words:
        return False
    if row_filter.window == 1:
        return holds(row_filter.stop_words, key, size)
    if row_filter.of_chars:
        return holds_stop_character(row_filter, key, size)
    return window_holds_stop_word(row_filter, key, size)


@kernel
def filter_rows(row_filter: FilterState, view: View, rows: U32) -> int:
    """Lists the rows to keep, and returns how many there are. The first row goes on with the group that KEPT counts."""
    found = 0
    for row in range(view.rows):
        if row and changes_group(view, row):
            row_filter.kept = 0
        key, size = key_at(view, row)
        if (
            row_filter.kept < row_filter.top
            and view.counts[row] >= row_filter.min_count
            and (not row_filter.min_documents or numbers_in(view, 1)[row] >= row_filter.min_documents)
            and not is_stopped(row_filter, key, size)
        ):
            row_filter.kept += 1
            rows[found] = row
            found += 1
    return found
