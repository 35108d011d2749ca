"""Counts every word, and the words near each query's matches, as groups of one hash table."""

from cluster.analysis.finding import kernels as f
from cluster.analysis.finding.kernels.queries import search_batch
from cluster.analysis.finding.kernels.words import PLACE_BITS, take_chunk
from cluster.hashtable.kernels import ENTRY_WORDS, FULL, ROOM, SEGMENT_COUNT, WANTED_ROOM
from cluster.native.language import I64, address_of, as_i64, as_u8, as_u32, inline, kernel, routine
from cluster.text import kernels as k
from cluster.text.kernels.front import count_keys

_ENTRY_BYTES = 8 * (ENTRY_WORDS + 1)  # at most, besides a long key's own
_HUGE_BATCH = 1 << 18  # bytes; words are then counted one at a time, as each may be listed many times


@routine
def _list_words(words: I64, near: I64, first: int, stop: int, query: int) -> None:
    """Lists the task's own words from number `first` up to `stop`, to be counted for a query, or with -1 for none."""
    starts, joined = as_i64(words[f.STARTS]) + -words[f.DROPPED], as_u8(words[f.JOINED])
    edges, groups, listed = as_u32(near[f.PLACE_EDGES]), as_u32(near[f.PLACE_GROUPS]), near[f.LISTED]
    group = as_u32(near[f.GROUP_NUMBERS])[query + 1]
    for word in range(max(first, near[f.OWN_FIRST]), min(stop, near[f.OWN_STOP])):
        edges[2 * listed], edges[2 * listed + 1], groups[listed] = starts[word], starts[word + 1] - 1, group
        listed += joined[starts[word] & PLACE_BITS] != k.TEXT_END
    near[f.LISTED] = listed


@inline
def _is_cut_off(words: I64, word: int) -> bool:
    """Whether a break, or the end of a text, keeps a word from the one before it."""
    start = as_u8(words[f.JOINED]) + (as_i64(words[f.STARTS])[word - words[f.DROPPED]] & PLACE_BITS)
    return start[0] == k.TEXT_END or start[-1] == f.BREAK or start[-2] == k.TEXT_END


@inline
def _list_after(words: I64, near: I64, query: int, stop: int) -> None:
    """Lists the places after a query's last match, up to a word before which no later match begins."""
    own = as_i64(near[f.NEIGHBOURS]) + f.NEIGHBOUR_WORDS * query
    first = own[f.NEXT_PLACE]
    while own[f.NEXT_PLACE] < min(stop, own[f.REACH]):
        if _is_cut_off(words, own[f.NEXT_PLACE]):
            own[f.REACH] = 0
        else:
            own[f.NEXT_PLACE] += 1
    _list_words(words, near, first, own[f.NEXT_PLACE], query)


@inline
def _list_around(words: I64, near: I64, query: int, start: int) -> None:
    """Takes a query's next match, and lists the places before it."""
    own = as_i64(near[f.NEIGHBOURS]) + f.NEIGHBOUR_WORDS * query
    _list_after(words, near, query, start)
    first = start
    while first > max(own[f.NEXT_PLACE], start - near[f.SPAN]) and not _is_cut_off(words, first):
        first -= 1
    _list_words(words, near, first, start, query)
    own[f.NEXT_PLACE], own[f.REACH] = start + own[f.LENGTH], start + own[f.LENGTH] + near[f.SPAN]
    own[f.MATCHES] += near[f.OWN_FIRST] <= start < near[f.OWN_STOP]
    if not own[f.IS_OPEN]:
        as_i64(near[f.OPEN])[near[f.OPEN_COUNT]], own[f.IS_OPEN] = query, 1
        near[f.OPEN_COUNT] += 1


@inline
def _list_batch(words: I64, index: I64, hits: I64, near: I64) -> None:
    first, end = words[f.DROPPED] + words[f.SEARCHED], search_batch(words, index, hits)
    stop, open_queries, still_open = words[f.DROPPED] + words[f.SEARCHED], as_i64(near[f.OPEN]), 0
    _list_words(words, near, first, stop, -1)
    while address_of(hits) < address_of(end):
        _list_around(words, near, hits[f.QUERY], hits[f.FIRST_WORD])
        hits = hits + f.HIT_WORDS
    is_text_over = as_u8(words[f.JOINED])[as_i64(words[f.STARTS])[words[f.SEARCHED] - 1] & PLACE_BITS] == k.TEXT_END
    for i in range(near[f.OPEN_COUNT]):
        open_queries[still_open] = query = open_queries[i]
        own = as_i64(near[f.NEIGHBOURS]) + f.NEIGHBOUR_WORDS * query
        _list_after(words, near, query, stop if is_text_over else stop + 1 - own[f.LENGTH])
        own[f.IS_OPEN] = int(own[f.NEXT_PLACE] < own[f.REACH])
        still_open += own[f.IS_OPEN]
    near[f.OPEN_COUNT] = still_open


@kernel
def count_collocates(scanner: I64, words: I64, index: I64, hits: I64, near: I64, front: I64, table: I64) -> int:
    """Searches the scanner's texts, and counts the words that each batch lists."""
    front_bytes = (_ENTRY_BYTES << 64 - front[k.SHIFT]) // table[SEGMENT_COUNT]  # each segment keeps room for these
    while True:
        while near[f.LISTED]:
            size, key_bytes = min(near[f.LISTED], k.BATCH), 0
            edges = as_u32(near[f.PLACE_EDGES]) + 2 * (near[f.LISTED] - size)
            for i in range(size):
                key_bytes += edges[2 * i + 1] - edges[2 * i]
            if key_bytes > _HUGE_BATCH:
                edges, key_bytes, size = edges + 2 * (size - 1), edges[2 * size - 1] - edges[2 * size - 2], 1
            table[WANTED_ROOM] = key_bytes + size * _ENTRY_BYTES + front_bytes
            if table[WANTED_ROOM] > table[ROOM] or table[FULL]:
                return f.WANTS_TABLE_ROOM
            near[f.LISTED] -= size
            groups = as_u32(near[f.PLACE_GROUPS]) + near[f.LISTED]
            count_keys(front, table, as_u8(words[f.JOINED]), edges, groups, size)
        if words[f.ALLOWANCE] < 0:
            return f.TOO_REPETITIVE
        if words[f.SEARCHED] < words[f.HELD]:
            _list_batch(words, index, hits, near)
            continue
        if scanner[k.TEXT] == scanner[k.TEXTS]:
            return k.DONE
        status = take_chunk(scanner, words, True)
        if status != k.DONE:
            return status
