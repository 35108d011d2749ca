"""Which rows are kept."""

from cluster.hashtable.kernels.names import holds
from cluster.native.language import I64, U8, U32, as_i64, inline, kernel, routine
from cluster.ranking.kernels import KEPT, MIN_COUNT, ROWS, STOP_SPAN, STOP_WORDS, TOP, WINDOW
from cluster.ranking.kernels.views import changes_group, count_at, key_at

SPACE = 0x20


@inline
def word_end(key: U8, size: int, place: int) -> int:
    while place < size and key[place] != SPACE:
        place += 1
    return place


@routine
def window_holds_stop_word(sieve: I64, key: U8, size: int) -> bool:
    """A token from a pattern can hold spaces, so it may span several of the key's words.

    A span can be a token if the words before and after it can make up the rest of the window.
    """
    words = 1
    for i in range(size):
        words += key[i] == SPACE
    start = 0
    for before in range(words):
        end = start - 1
        for span in range(1, min(sieve[STOP_SPAN], words - before) + 1):
            end = word_end(key, size, end + 1)
            after = words - before - span
            fits = 1 + min(before, 1) + min(after, 1) <= sieve[WINDOW] <= 1 + before + after
            if fits and holds(as_i64(sieve[STOP_WORDS]), key + start, end - start):
                return True
        start = word_end(key, size, start) + 1
    return False


@inline
def is_stopped(sieve: I64, key: U8, size: int) -> bool:
    if not sieve[STOP_WORDS]:
        return False
    if sieve[WINDOW] == 1:
        return holds(as_i64(sieve[STOP_WORDS]), key, size)
    return window_holds_stop_word(sieve, key, size)


@kernel
def sift_rows(sieve: I64, view: I64, rows: U32) -> int:
    """Lists the rows to keep, and returns how many there are. The first row goes on with the group that KEPT counts."""
    found = 0
    for row in range(view[ROWS]):
        if row and changes_group(view, row):
            sieve[KEPT] = 0
        key, size = key_at(view, row)
        if sieve[KEPT] < sieve[TOP] and count_at(view, row) >= sieve[MIN_COUNT] and not is_stopped(sieve, key, size):
            sieve[KEPT] += 1
            rows[found] = row
            found += 1
    return found
