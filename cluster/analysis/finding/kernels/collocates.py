"""Counts every word, and the words in and around each query's matches, as groups of one hash table.

Group 0 has all the words. Each query then has two: the words of its windows, which take in the matches, and the words
of the matches alone. A word that several windows or matches share is listed once.
"""

from cluster.analysis.finding import kernels as f
from cluster.analysis.finding.kernels.queries import search_batch
from cluster.analysis.finding.kernels.words import PLACE_BITS, take_chunk
from cluster.hashtable.kernels import ENTRY_WORDS, TableState
from cluster.native.language import I64, U8, as_i64, as_u8, as_u32, inline, kernel, routine
from cluster.text import kernels as k
from cluster.text.kernels import FrontCache, ScanState
from cluster.text.kernels.front import count_keys

_ENTRY_BYTES = 8 * (ENTRY_WORDS + 1)  # at most, besides a long key's own
_HUGE_BATCH = 1 << 18  # bytes; words are then counted one at a time, as each may be listed many times


@inline
def _spelling(words: I64, word: int) -> U8:
    return as_u8(words[f.JOINED]) + (as_i64(words[f.STARTS])[word] & PLACE_BITS)


@routine
def _list_words(words: I64, near: I64, first: int, stop: int, group: int) -> None:
    """Lists the task's own words among those held from `first` up to `stop`, to be counted in a group."""
    starts, edges, groups = as_i64(words[f.STARTS]), as_u32(near[f.PLACE_EDGES]), as_u32(near[f.PLACE_GROUPS])
    joined, listed, number = as_u8(words[f.JOINED]), near[f.LISTED], as_u32(near[f.GROUP_NUMBERS])[group]
    for word in range(
        max(first, words[f.OWN_FIRST] - words[f.DROPPED]), min(stop, words[f.OWN_STOP] - words[f.DROPPED])
    ):
        edges[2 * listed], edges[2 * listed + 1], groups[listed] = starts[word], starts[word + 1] - 1, number
        listed += joined[starts[word] & PLACE_BITS] != k.TEXT_END
    near[f.LISTED] = listed


@inline
def _is_cut_off(words: I64, word: int) -> bool:
    """Whether a break, or the end of a text, keeps a word from the one before it."""
    start = _spelling(words, word)
    return start[0] == k.TEXT_END or start[-1] == f.BREAK or start[-2] == k.TEXT_END


@routine
def _list_around(words: I64, near: I64, query: int, number: int) -> None:
    """Lists the window of a query's next match, whose first word has this number."""
    own, dropped = as_i64(near[f.NEIGHBOURS]) + f.NEIGHBOUR_WORDS * query, words[f.DROPPED]
    first = start = number - dropped
    stop = end = start + own[f.LENGTH]
    while first > start - near[f.SPAN] and not _is_cut_off(words, first):
        first -= 1
    while stop < end + near[f.SPAN] and not _is_cut_off(words, stop):
        stop += 1
    _list_words(words, near, max(first, own[f.WINDOW_END] - dropped), stop, 2 * query + 1)
    _list_words(words, near, max(start, own[f.MATCH_END] - dropped), end, 2 * query + 2)
    own[f.WINDOW_END], own[f.MATCH_END] = stop + dropped, end + dropped
    own[f.MATCHES] += words[f.OWN_FIRST] <= number < words[f.OWN_STOP]


@kernel
def count_collocates(
    scanner: ScanState, words: I64, index: I64, hits: I64, near: I64, front: FrontCache, table: TableState
) -> int:
    """Searches the scanner's texts. Until a text ends, it stays SPAN words behind, so that each window is whole."""
    front_bytes = (_ENTRY_BYTES << 64 - front.shift) // table.segment_count  # each segment keeps room for these
    status = f.TOOK_CHUNK
    while status == f.TOOK_CHUNK:
        first, stop = words[f.SEARCHED], words[f.HELD]
        if _spelling(words, stop - 1)[0] != k.TEXT_END:
            stop -= near[f.SPAN]
        if near[f.LISTED]:
            size = min(near[f.LISTED], k.BATCH)
            edges, key_bytes = as_u32(near[f.PLACE_EDGES]) + 2 * near[f.LISTED], 0
            for i in range(-size, 0):
                key_bytes += edges[2 * i + 1] - edges[2 * i]
            if key_bytes > _HUGE_BATCH:
                key_bytes, size = edges[-1] - edges[-2], 1
            table.wanted_room = key_bytes + size * _ENTRY_BYTES + front_bytes
            if table.wanted_room > table.room or table.full:
                return f.WANTS_TABLE_ROOM
            near[f.LISTED] -= size
            groups = as_u32(near[f.PLACE_GROUPS]) + near[f.LISTED]
            count_keys(front, table, as_u8(words[f.JOINED]), edges + -2 * size, groups, size)
        elif first < stop:
            for i in range(search_batch(words, index, stop, hits)):
                _list_around(words, near, hits[f.HIT_WORDS * i + f.QUERY], hits[f.HIT_WORDS * i + f.FIRST_WORD])
            _list_words(words, near, first, words[f.SEARCHED], 0)
        else:
            status = take_chunk(scanner, words, True)
    return status
