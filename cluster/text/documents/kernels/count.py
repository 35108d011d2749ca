"""Turns a batch of tokens into final keys, and counts those. A document that has `The` and `the` holds one key."""

from cluster.hashtable.kernels.entries import entry_at, fetch_entry, words_in
from cluster.native import language as op
from cluster.native.language import I64, U8, U32, address_of, as_i64, as_u8, as_u32, kernel, routine
from cluster.text import kernels as t
from cluster.text.documents import kernels as k
from cluster.text.documents.kernels.changes import next_change, normalised
from cluster.text.kernels.front import count_in_front
from cluster.text.kernels.windows import carry, is_on_new_line, join, sort_bags


@routine
def _count(state: I64, data: U8, edges: U32, size: int, new_lines: U8) -> None:
    """Counts the windows that end at some normalised tokens."""
    windows = as_i64(state[k.WINDOWS])
    spans, texts, count = as_u32(windows[t.SPANS]), as_u32(windows[t.GROUPS]), 0
    if windows[t.WINDOW] == 1:  # the tokens are the keys, but for the ends of texts
        text = state[k.TEXT]
        for i in range(size):
            is_end = data[edges[2 * i]] == t.TEXT_END
            as_i64(address_of(spans))[count], texts[count] = as_i64(address_of(edges))[i], text
            count, text = count + 1 - is_end, text + is_end
        state[k.TEXT] = text
    else:
        windows[t.GROUP] = state[k.TEXTS] + 4 * state[k.TEXT]  # so that each window's text is listed as its group
        count = join(windows, data, edges, size, new_lines)
        state[k.TEXT] = as_u32(windows[t.GROUP])[0]
        if windows[t.BAG]:
            sort_bags(windows, count, True)
        data = as_u8(windows[t.BAGS if windows[t.BAG] else t.JOINED])
    documents, all_documents, groups = as_u32(state[k.KEY_DOCUMENTS]), as_u32(state[k.DOCUMENTS]), state[k.GROUPS]
    for i in range(count):
        documents[i] = all_documents[texts[i]]
    for i in range(count if groups else 0):
        texts[i] = as_u32(groups)[texts[i]]
    front, table = as_i64(state[k.FRONT]), as_i64(state[k.TABLE])
    count_in_front(front, table, data, spans, texts if groups else as_u32(0), documents, count, 1)
    if windows[t.WINDOW] > 1:
        carry(windows, size)


@kernel
def count_batch(state: I64, scanner: I64, edges: U32, size: int) -> None:
    """Counts some of a chunk's tokens. It normalises them in place, or counts one by itself if it grows."""
    data, form, new_lines = as_u8(scanner[t.FOLDED]), scanner[t.FORM], as_u8(scanner[t.NEW_LINES])
    end, counted, token = edges[2 * size - 1], 0, 0
    while form and token < size:
        place = next_change(data, edges[2 * token], end, form)
        if place >= end:
            break
        while edges[2 * token + 1] <= place:
            token += 1
        start, stop = edges[2 * token], edges[2 * token + 1]
        if start <= place:
            word, length = normalised(state, data + start, stop - start, form)
            if length <= stop - start:
                op.copy_bytes(data + start, word, length)
                edges[2 * token + 1] = start + length
            else:
                _count(state, data, edges + 2 * counted, token - counted, new_lines)
                state[k.LONE_EDGES], state[k.LONE_NEW_LINE] = length << 32, is_on_new_line(new_lines, start)
                lone_edges, new_line = address_of(state + k.LONE_EDGES), address_of(state + k.LONE_NEW_LINE)
                _count(state, word, as_u32(lone_edges), 1, as_u8(new_line))
                counted = token + 1
            token += 1
    _count(state, data, edges + 2 * counted, size - counted, new_lines)


@kernel
def list_documents(items: I64, size: int, seen: I64) -> None:
    """Writes each listed entry's first and last document, as the halves of a word."""
    for row in range(size):
        fetch_entry(items, min(row + 24, size - 1))
        seen[row] = entry_at(items, row)[words_in(entry_at(items, row))]
