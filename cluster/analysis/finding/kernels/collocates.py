"""Counts every word, and the words in and around each query's matches, as groups of one hash table.

Group 0 has all the words. Each query then has two: the words of its windows, which take in the matches, and the words
of the matches alone. A word that several windows or matches share is listed once.
"""

from cluster.analysis.finding import kernels as f
from cluster.analysis.finding.kernels import Hit, IndexState, NearState, WordState
from cluster.analysis.finding.kernels.queries import search_batch
from cluster.analysis.finding.kernels.words import PLACE_BITS, place_of, take_chunk
from cluster.hashtable.kernels import ENTRY_WORDS, TableState
from cluster.native.language import inline, kernel, routine
from cluster.text import kernels as k
from cluster.text.kernels import FrontCache, ScanState
from cluster.text.kernels.front import count_keys

_ENTRY_BYTES = 8 * (ENTRY_WORDS + 1)  # at most, besides a long key's own
_HUGE_BATCH = 1 << 18  # bytes; words are then counted one at a time, as each may be listed many times


@routine
def _list_words(words: WordState, near: NearState, first: int, stop: int, group: int) -> None:
    """Lists the task's own words among those held from `first` up to `stop`, to be counted in a group."""
    starts, edges, groups, joined = words.starts, near.edges, near.groups, words.joined
    listed, number = near.listed, near.group_numbers[group]
    for word in range(max(first, words.own_first - words.dropped), min(stop, words.own_stop - words.dropped)):
        edges[2 * listed], edges[2 * listed + 1], groups[listed] = starts[word], starts[word + 1] - 1, number
        listed += joined[starts[word] & PLACE_BITS] != k.TEXT_END
    near.listed = listed


@inline
def _is_cut_off(words: WordState, word: int) -> bool:
    """Whether a break, or the end of a text, keeps a word from the one before it."""
    start = words.joined + place_of(words, word)
    return start[0] == k.TEXT_END or start[-1] == f.BREAK or start[-2] == k.TEXT_END


@routine
def _list_around(words: WordState, near: NearState, hit: Hit) -> None:
    """Lists the window of a query's next match."""
    own, dropped = near.queries + hit.query, words.dropped
    first = start = hit.first_word - dropped
    stop = end = start + own.length
    while first > start - near.span and not _is_cut_off(words, first):
        first -= 1
    while stop < end + near.span and not _is_cut_off(words, stop):
        stop += 1
    _list_words(words, near, max(first, own.window_end - dropped), stop, 2 * hit.query + 1)
    _list_words(words, near, max(start, own.match_end - dropped), end, 2 * hit.query + 2)
    own.window_end, own.match_end = stop + dropped, end + dropped
    own.matches += words.own_first <= hit.first_word < words.own_stop


@kernel
def count_collocates(
    scanner: ScanState, words: WordState, index: IndexState, near: NearState, front: FrontCache, table: TableState
) -> int:
    """Searches the scanner's texts. Until a text ends, it stays a span behind, so that each window is whole."""
    front_bytes = (_ENTRY_BYTES << 64 - front.shift) // table.segment_count  # each segment keeps room for these
    status = f.TOOK_CHUNK
    while status == f.TOOK_CHUNK:
        first, stop = words.searched, words.held
        if words.joined[place_of(words, stop - 1)] != k.TEXT_END:
            stop -= near.span
        if near.listed:
            size = min(near.listed, k.BATCH)
            edges, key_bytes = near.edges + 2 * near.listed, 0
            for i in range(-size, 0):
                key_bytes += edges[2 * i + 1] - edges[2 * i]
            if key_bytes > _HUGE_BATCH:
                key_bytes, size = edges[-1] - edges[-2], 1
            table.wanted_room = key_bytes + size * _ENTRY_BYTES + front_bytes
            if table.wanted_room > table.room or table.full:
                return f.WANTS_TABLE_ROOM
            near.listed -= size
            count_keys(front, table, words.joined, edges + -2 * size, near.groups + near.listed, size)
        elif first < stop:
            words.found = 0
            search_batch(words, index, stop)
            for i in range(words.found):
                _list_around(words, near, words.hits + i)
            _list_words(words, near, first, words.searched, 0)
        else:
            status = take_chunk(scanner, words, True)
    return status
