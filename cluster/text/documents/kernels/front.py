"""Counts keys and their documents in the front cache, as `cluster.text.kernels.front` counts keys alone."""

from cluster.hashtable.kernels import GROUP_SHIFT, SHORT
from cluster.hashtable.kernels.entries import difference, short_words
from cluster.hashtable.kernels.segments import add_key, end_of, extend, segment_for
from cluster.native.language import I64, U8, U32, address_of, as_i64, as_u32, inline, kernel, prefetch, select
from cluster.text import kernels as t
from cluster.text.documents import kernels as k
from cluster.text.kernels.front import slot_of

_ONE_DOCUMENT = 1 << 32  # in an entry's count
_LAST = 2 * k.SLOT_WORDS - 1  # the 32 bits of a slot that hold its last document


@inline
def _push_out(front: I64, table: I64, slot: int) -> I64:
    entry, segment = as_i64(front[t.SLOTS]) + k.SLOT_WORDS * slot, segment_for(table, slot << front[t.SHIFT])
    copy = end_of(segment)
    copy[0], copy[1], copy[2], copy[3], copy[4] = entry[0], entry[1], entry[2], entry[3], entry[4]
    extend(table, segment, select(entry[0] != 0, k.SLOT_WORDS, 0))
    return entry


@inline
def count_keys(state: I64, data: U8, edges: U32, size: int, texts: U32, are_tokens: bool) -> None:
    """Counts up to BATCH keys, each of the text that `texts` gives. Or they `are_tokens`, with the texts' ends."""
    front, table, keys = as_i64(state[k.FRONT]), as_i64(state[k.TABLE]), as_i64(state[k.WORK])
    slots, shift, short, misses = as_i64(front[t.SLOTS]), front[t.SHIFT], table[SHORT], keys + k.KEY_WORDS * t.BATCH
    documents, groups, text, kept = as_u32(state[k.DOCUMENTS]), as_u32(state[k.GROUPS]), state[k.TEXT], 0
    for i in range(size):
        a, b, c = short_words(data + edges[2 * i], edges[2 * i + 1] - edges[2 * i], short)
        if not are_tokens:
            text = texts[i]
        if address_of(groups):
            c |= groups[text] << GROUP_SHIFT
        slot, key, is_end = slot_of(a, b, c, shift), keys + k.KEY_WORDS * kept, are_tokens & (a == t.TEXT_END)
        key[0], key[1], key[2], key[3], key[4], key[5] = slot, a, b, c, documents[text], i
        prefetch(address_of(slots + k.SLOT_WORDS * slot))
        kept, text = kept + 1 - is_end, text + is_end
    count = 0
    for i in range(kept):
        key = keys + k.KEY_WORDS * i
        entry = slots + k.SLOT_WORDS * key[0]
        hit, last = difference(entry, key[1], key[2], key[3]) == 0, as_u32(address_of(entry)) + _LAST
        document = select(hit, key[4], last[0])
        entry[0] += hit + _ONE_DOCUMENT * (document != last[0])
        last[0], misses[count] = document, address_of(key)
        count += 1 - hit
    # A key either hit each time or missed each time, so it still meets its documents in their order.
    for j in range(count):
        key = as_i64(misses[j])
        seen = key[4] << 32 | key[4]
        if key[3] < 0:
            start, group = edges[2 * key[5]], key[3] >> GROUP_SHIFT & 0xFFFFFFFF
            add_key(table, data + start, edges[2 * key[5] + 1] - start, group, 1 + _ONE_DOCUMENT, seen)
        else:
            entry = _push_out(front, table, key[0])
            entry[0], entry[1], entry[2], entry[3], entry[4] = 1 + _ONE_DOCUMENT, key[1], key[2], key[3], seen
    front[t.COUNTED] += kept
    if are_tokens:
        state[k.TEXT] = text


@kernel
def empty_slots(front: I64, table: I64) -> None:
    """Moves the counts to the hash table."""
    for slot in range(1 << 64 - front[t.SHIFT]):
        entry = _push_out(front, table, slot)
        entry[0] = entry[3] = 0
    front[t.COUNTED] = 0
