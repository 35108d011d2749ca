"""Counts a scanner's texts into tables. A kernel may stop before a chunk, to be called again with more memory."""

from cluster.native.language import (
    I64,
    U8,
    U32,
    address_of,
    as_i64,
    as_u8,
    as_u32,
    inline,
    kernel,
    load_word,
    routine,
    select,
)
from cluster.native.vectors import BLOCK, any_high, bits, load_block, store_block
from cluster.text import kernels as k
from cluster.text.kernels.cuts import CR, LF
from cluster.text.kernels.edges import leads_in, list_bits
from cluster.text.kernels.scan import advance, gather, scan
from cluster.text.kernels.table import count_keys, has_room
from cluster.text.kernels.unicode import decode


@kernel
def count_tokens(scanner: I64, words: I64, ids: U32) -> int:
    while scanner[k.TEXT] < scanner[k.TEXTS]:
        status = scan(scanner)
        if status != k.DONE:
            return status
        tokens, edges = scanner[k.TOKENS], as_u32(scanner[k.EDGES])
        if not has_room(words, tokens, scanner[k.SIZE]):
            return k.WANTS_ROOM
        for first in range(0, tokens, k.BATCH):
            count_keys(words, as_u8(scanner[k.FOLDED]), edges + 2 * first, min(k.BATCH, tokens - first), ids)
        advance(scanner)
    return k.DONE


@kernel
def count_chars(scanner: I64, totals: I64, byte_totals: I64) -> int:
    """Characters outside groups need no hash table, only a total for each code point."""
    raw, leads = as_u8(scanner[k.RAW]), as_u32(scanner[k.EDGES])
    while scanner[k.TEXT] < scanner[k.TEXTS]:
        gather(scanner)  # a cut is never far, so it can't fail
        end = leads
        for base in range(0, scanner[k.SIZE], BLOCK):
            # Neighbours add to totals of their own, so that a run of one byte need not wait on itself.
            for place in range(base, base + BLOCK, 8):
                word = load_word(raw + place)
                for lane in range(8):
                    byte_totals[256 * lane + (word >> 8 * lane & 0xFF)] += 1
            if any_high(load_block(raw + base)):
                end = list_bits(end, base, bits(leads_in(load_block(raw + base))))
        for i in range((address_of(end) - address_of(leads)) >> 2):
            totals[decode(raw + leads[i])[0]] += 1
        advance(scanner)
    for lane in range(8):
        for byte in range(0x80):
            totals[byte] += byte_totals[256 * lane + byte]
            byte_totals[256 * lane + byte] = 0
    return k.DONE


@kernel
def count_per_text(scanner: I64, counts: I64) -> int:
    while scanner[k.TEXT] < scanner[k.TEXTS]:
        status = scan(scanner)
        if status != k.DONE:
            return status
        chunk, edges, text = as_u8(scanner[k.FOLDED]), as_u32(scanner[k.EDGES]), scanner[k.TEXT]
        first = 0
        for i in range(scanner[k.TOKENS]):
            if chunk[edges[2 * i]] == k.TEXT_END:
                counts[text] += i - first
                text, first = text + 1, i + 1
        if first < scanner[k.TOKENS]:
            counts[text] += scanner[k.TOKENS] - first
        advance(scanner)
    return k.DONE


@routine
def _identify_groups(state: I64, groups: I64, offsets: I64, texts: int) -> None:
    spans, ids, names = as_u32(state[k.SPANS]), as_u32(state[k.GROUP_IDS]), as_u8(state[k.NAMES]) + offsets[0]
    for first in range(0, texts, k.BATCH):
        size = min(k.BATCH, texts - first)
        for i in range(size):
            spans[2 * i], spans[2 * i + 1] = offsets[first + i] - offsets[0], offsets[first + i + 1] - offsets[0]
        count_keys(groups, names, spans, size, ids + first)
    for i in range(texts):
        state[k.GROUP_RUNS] += ids[i] != state[k.LAST_GROUP]
        state[k.LAST_GROUP] = ids[i]


@inline
def _sort(ids: U32, size: int) -> None:
    """By insertion, with no branch on the values."""
    for last in range(1, size):
        moving = ids[last]
        for place in range(last):
            ids[place], moving = min(ids[place], moving), max(ids[place], moving)
        ids[last] = moving


@routine
def _count_batch(state: I64, table: I64, text: U8, edges: U32, size: int, by_line: bool, group: U32) -> U32:
    """Counts the tuple that ends at each token, where there is one. Returns `group`, moved past each ended text."""
    ids, tuples, spans = as_u32(state[k.IDS]), as_u32(state[k.TUPLES]), as_u32(state[k.SPANS])
    window, grouped, run = state[k.WINDOW], state[k.GROUPED], state[k.RUN]
    width, count = grouped + window, 0
    for i in range(size):
        byte = text[edges[2 * i]]
        run = select((byte == k.TEXT_END) | by_line & ((byte == LF) | (byte == CR)), 0, run + 1)
        start = count * width
        tuples[start] = group[0]
        words = load_block(as_u8(address_of(ids + (k.MOST_WORDS + i + 1 - window))))
        store_block(as_u8(address_of(tuples + (start + grouped))), words)
        spans[2 * count], spans[2 * count + 1] = 4 * start, 4 * (start + width)
        count += run >= window
        group = group + (byte == k.TEXT_END)
    state[k.RUN] = run
    store_block(as_u8(address_of(ids)), load_block(as_u8(address_of(ids + size))))
    if state[k.BAG]:
        for i in range(count):
            _sort(tuples + (i * width + grouped), window)
    count_keys(table, as_u8(address_of(tuples)), spans, count, ids + k.MOST_WORDS)
    return group


@kernel
def count_tuples(scanner: I64, state: I64, words: I64, groups: I64, tuples: I64) -> int:
    while scanner[k.TEXT] < scanner[k.TEXTS] and state[k.AHEAD]:
        status = scan(scanner)
        if status != k.DONE:
            return status
        tokens = scanner[k.TOKENS] if state[k.AHEAD] < 0 else min(scanner[k.TOKENS], state[k.AHEAD])
        room = has_room(words, tokens, scanner[k.SIZE])
        room &= has_room(tuples, tokens, 4 * tokens * (state[k.GROUPED] + state[k.WINDOW]))
        offsets = as_i64(state[k.NAME_OFFSETS]) + scanner[k.TEXT]
        texts = min(scanner[k.NEXT_TEXT] + 1, scanner[k.TEXTS]) - scanner[k.TEXT]
        if state[k.GROUPED]:
            room &= has_room(groups, texts, offsets[texts] - offsets[0])
        if not room:
            return k.WANTS_ROOM
        if state[k.GROUPED]:
            _identify_groups(state, groups, offsets, texts)
        text, group, by_line = as_u8(scanner[k.FOLDED]), as_u32(state[k.GROUP_IDS]), scanner[k.BREAKS] == k.LINE_BREAKS
        for first in range(0, tokens, k.BATCH):
            edges, size = as_u32(scanner[k.EDGES]) + 2 * first, min(k.BATCH, tokens - first)
            count_keys(words, text, edges, size, as_u32(state[k.IDS]) + k.MOST_WORDS)
            group = _count_batch(state, tuples, text, edges, size, by_line, group)
        if state[k.AHEAD] > 0:
            state[k.AHEAD] -= tokens
        advance(scanner)
    return k.DONE
