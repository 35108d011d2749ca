"""Counts a scanner's texts into a table. A kernel may stop early, to be called again with more memory."""

from cluster.hashtable.kernels import ENTRY_WORDS, TableState
from cluster.native.language import (
    I64,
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
from cluster.text.kernels import BucketState, FrontCache, ScanState, WindowState
from cluster.text.kernels.buckets import prune
from cluster.text.kernels.changes import count_normalised
from cluster.text.kernels.edges import leads_in, list_bits
from cluster.text.kernels.front import count_keys
from cluster.text.kernels.scan import advance, gather, mask_tokens, scan
from cluster.text.kernels.unicode import decode
from cluster.text.kernels.windows import count_windows, is_on_new_line

_ENTRY_BYTES = 8 * (ENTRY_WORDS + 1)  # at most, besides a long key's own
_HUGE_BATCH = 1 << 18  # bytes; tokens are then taken one at a time, as each may be in many windows


@inline
def _room_for(scanner: ScanState, windows: WindowState, size: int) -> int:
    """The most bytes that the next tokens can take as keys, or add to a segment."""
    edges = scanner.edges + 2 * scanner.taken
    joined = windows.carried + edges[2 * size - 1] - edges[0] + size
    if windows.remembered:  # its keys are normalised, and its entries may have an extra word
        joined = k.GROWTH * joined + 8 * size // windows.window + 8
    return min(size, windows.window) * joined + size * _ENTRY_BYTES


@kernel
def count_tokens(
    scanner: ScanState, windows: WindowState, front: FrontCache, table: TableState, buckets: BucketState
) -> int:
    """Counts the keys of the scanner's texts. `buckets` is 0 unless the count is pruned."""
    front_bytes = _ENTRY_BYTES << 64 - front.shift  # each segment keeps room for an equal amount of these
    while scanner.text < scanner.texts and windows.ahead:
        if not scanner.scanned:
            is_skipped = bool(buckets) and buckets.to_skip != 0
            status = gather(scanner) if is_skipped else scan(scanner)
            if status != k.DONE:
                return status
            if is_skipped:
                buckets.to_skip -= 1
                advance(scanner)
                continue
            if buckets:
                wanted = scanner.tokens if windows.ahead < 0 else windows.ahead
                prune(scanner, buckets, windows.window, wanted)
                buckets.to_skip = buckets.skipped
            scanner.scanned = 1
        while scanner.taken < scanner.tokens and windows.ahead:
            size = min(scanner.tokens - scanner.taken, k.BATCH if windows.ahead < 0 else windows.ahead)
            if _room_for(scanner, windows, size) > _HUGE_BATCH:
                size = 1
            table.wanted_room = _room_for(scanner, windows, size) + front_bytes // table.segment_count
            if table.wanted_room > table.room or table.full:
                return k.WANTS_ROOM
            text, edges = scanner.folded, scanner.edges + 2 * scanner.taken
            if windows.remembered:
                count_normalised(scanner, windows, front, table, edges, size)
            elif scanner.breaks == k.NO_BREAKS:
                count_keys(front, table, text, edges, as_u32(0), size)
            else:
                count_windows(windows, front, table, text, edges, size, scanner.new_lines)
            scanner.taken += size
            if windows.ahead > 0:
                windows.ahead -= size
        if is_on_new_line(scanner.new_lines, scanner.size):
            windows.run = 0
        advance(scanner)
    return k.DONE


@kernel
def count_chars(scanner: ScanState, totals: I64, byte_totals: I64) -> int:
    """Counts characters outside groups, which need no hash table, only a total for each code point."""
    raw, leads = scanner.raw, scanner.edges
    while scanner.text < scanner.texts:
        gather(scanner)  # a cut is never far, so it can't fail
        end = leads
        for base in range(0, scanner.size, BLOCK):
            # Neighbours add to totals of their own, so that a run of one byte need not wait on itself.
            for place in range(base, base + BLOCK, 8):
                word = load_word(raw + place)
                for lane in range(8):
                    byte_totals[256 * lane + (word >> 8 * lane & 0xFF)] += 1
            if any_high(load_block(raw + base)):
                end = list_bits(end, base, bits(leads_in(load_block(raw + base))))
        for i in range(end - leads):
            totals[decode(raw + leads[i])[0]] += 1
        advance(scanner)
    for lane in range(8):
        for byte in range(0x80):
            totals[byte] += byte_totals[256 * lane + byte]
            byte_totals[256 * lane + byte] = 0
    return k.DONE


@kernel
def count_per_text(scanner: ScanState, counts: I64) -> int:
    """Adds each text's number of tokens. They are listed only where one might be too long."""
    while scanner.text < scanner.texts:
        status = scan(scanner) if scanner.capacity > scanner.longest else mask_tokens(scanner)
        if status != k.DONE:
            return status
        chunk, masks, text, tokens = scanner.folded, scanner.masks, scanner.text, 0
        for base in range(0, scanner.size, BLOCK):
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
