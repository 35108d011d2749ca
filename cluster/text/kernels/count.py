"""Counts a scanner's texts into a table. A kernel may stop early, to be called again with more memory."""

from cluster.hashtable.kernels import ENTRY_WORDS, FULL, ROOM, SEGMENT_COUNT, WANTED_ROOM
from cluster.native.language import (
    I64,
    address_of,
    as_i64,
    as_u8,
    as_u32,
    count_bits,
    inline,
    kernel,
    load_word,
    without_lowest,
    wrapping_add,
)
from cluster.native.vectors import BLOCK, any_high, bits, equal, load_block
from cluster.text import kernels as k
from cluster.text.kernels.buckets import prune
from cluster.text.kernels.edges import leads_in, list_bits
from cluster.text.kernels.front import count_keys
from cluster.text.kernels.scan import advance, gather, mask_tokens, scan
from cluster.text.kernels.segment import call_at
from cluster.text.kernels.unicode import decode
from cluster.text.kernels.windows import count_windows, is_on_new_line

_ENTRY_BYTES = 8 * (ENTRY_WORDS + 1)  # at most, besides a long key's own
_HUGE_BATCH = 1 << 18  # bytes; tokens are then taken one at a time, as each may be in many windows


@inline
def _room_for(scanner: I64, windows: I64, size: int) -> int:
    """The most bytes that the next tokens can take as keys, or add to a segment."""
    edges = as_u32(scanner[k.EDGES]) + 2 * scanner[k.TAKEN]
    joined = windows[k.CARRIED] + edges[2 * size - 1] - edges[0] + size
    if windows[k.COUNT_BATCH]:  # its keys are normalised, and its entries have an extra word
        joined = k.GROWTH * joined + 8 * size // windows[k.WINDOW] + 8
    return min(size, windows[k.WINDOW]) * joined + size * _ENTRY_BYTES


@kernel
def count_tokens(scanner: I64, windows: I64, front: I64, table: I64, buckets: I64) -> int:
    """Counts the keys of the scanner's texts. `buckets` is 0 unless the count is pruned."""
    front_bytes = _ENTRY_BYTES << 64 - front[k.SHIFT]  # each segment keeps room for an equal amount of these
    while scanner[k.TEXT] < scanner[k.TEXTS] and windows[k.AHEAD]:
        if not scanner[k.SCANNED]:
            is_skipped = address_of(buckets) != 0 and buckets[k.TO_SKIP] != 0
            status = gather(scanner) if is_skipped else scan(scanner)
            if status != k.DONE:
                return status
            if is_skipped:
                buckets[k.TO_SKIP] -= 1
                advance(scanner)
                continue
            if address_of(buckets):
                wanted = scanner[k.TOKENS] if windows[k.AHEAD] < 0 else windows[k.AHEAD]
                prune(scanner, buckets, windows[k.WINDOW], wanted)
                buckets[k.TO_SKIP] = buckets[k.SKIPPED]
            scanner[k.SCANNED] = 1
        while scanner[k.TAKEN] < scanner[k.TOKENS] and windows[k.AHEAD]:
            size = min(scanner[k.TOKENS] - scanner[k.TAKEN], k.BATCH if windows[k.AHEAD] < 0 else windows[k.AHEAD])
            if _room_for(scanner, windows, size) > _HUGE_BATCH:
                size = 1
            table[WANTED_ROOM] = _room_for(scanner, windows, size) + front_bytes // table[SEGMENT_COUNT]
            if table[WANTED_ROOM] > table[ROOM] or table[FULL]:
                return k.WANTS_ROOM
            text, edges = as_u8(scanner[k.FOLDED]), as_u32(scanner[k.EDGES]) + 2 * scanner[k.TAKEN]
            if windows[k.COUNT_BATCH]:
                call_at(windows[k.COUNT_BATCH], windows[k.BATCH_STATE], address_of(scanner), address_of(edges), size)
            elif scanner[k.BREAKS] == k.NO_BREAKS:
                count_keys(front, table, text, edges, as_u32(0), size)
            else:
                count_windows(windows, front, table, text, edges, size, as_u8(scanner[k.NEW_LINES]))
            scanner[k.TAKEN] += size
            if windows[k.AHEAD] > 0:
                windows[k.AHEAD] -= size
        if is_on_new_line(as_u8(scanner[k.NEW_LINES]), scanner[k.SIZE]):
            windows[k.RUN] = 0
        advance(scanner)
    return k.DONE


@kernel
def count_chars(scanner: I64, totals: I64, byte_totals: I64) -> int:
    """Counts characters outside groups, which need no hash table, only a total for each code point."""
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
    """Adds each text's number of tokens. They are listed only where one might be too long."""
    while scanner[k.TEXT] < scanner[k.TEXTS]:
        status = scan(scanner) if scanner[k.CAPACITY] > scanner[k.LONGEST] else mask_tokens(scanner)
        if status != k.DONE:
            return status
        chunk, masks, text, tokens = as_u8(scanner[k.FOLDED]), as_i64(scanner[k.MASKS]), scanner[k.TEXT], 0
        for base in range(0, scanner[k.SIZE], BLOCK):
            starts = masks[base >> 5]
            ends = starts & bits(equal(load_block(chunk + base), k.TEXT_END))
            while ends:
                up_to_end = ends ^ wrapping_add(ends, -1)
                counts[text] += tokens + count_bits(starts & up_to_end) - 1
                starts, ends, text, tokens = starts & ~up_to_end, without_lowest(ends), text + 1, 0
            tokens += count_bits(starts)
        if tokens:
            counts[text] += tokens
        advance(scanner)
    return k.DONE
