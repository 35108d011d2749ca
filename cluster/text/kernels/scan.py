"""Takes the next chunk of a scanner's texts, and finds its tokens."""

from cluster.native.language import (
    I64,
    U8,
    U32,
    address_of,
    as_i64,
    as_u8,
    as_u16,
    as_u32,
    copy_bytes,
    inline,
    routine,
    trailing_zeros,
    without_lowest,
)
from cluster.native.vectors import BLOCK, Block, any_high, between, bits, equal, has, load_block, repeat, store_block
from cluster.text import kernels as k
from cluster.text.kernels.cuts import ESCAPE, colour_size, first_cut
from cluster.text.kernels.edges import find_runs, find_words, kinds_in, leads_in, list_bits
from cluster.text.kernels.unicode import ALPHANUMERIC, DROPPED, HAN, JOINER, KATAKANA, LETTER, decode, kind_of


@inline
def _pad(raw: U8, size: int) -> None:
    store_block(raw + size, repeat(k.FILLER))
    raw[size + BLOCK] = k.FILLER


@routine
def gather(scanner: I64) -> int:
    """Copies texts into the buffer, each followed by its ending, until a chunk is full."""
    data, offsets, raw = as_u8(scanner[k.DATA]), as_i64(scanner[k.OFFSETS]), as_u8(scanner[k.RAW])
    text, place, size = scanner[k.TEXT], scanner[k.PLACE], 0
    while text < scanner[k.TEXTS] and size < k.CHUNK:
        left = taken = offsets[text + 1] - place
        if size + left > k.CHUNK:
            # No need to look further: a token is over the limit, or as much text again is invisible.
            reach = min(left, k.CHUNK + 2 * (scanner[k.LONGEST] + scanner[k.CONTEXT]))
            taken = first_cut(data + place, left, k.CHUNK - size, reach, scanner[k.MODE], scanner[k.CONTEXT])
            if taken == reach < left:
                return k.TOO_LONG
        if size + taken >= scanner[k.CAPACITY]:
            scanner[k.SIZE] = size + taken + 1
            return k.WANTS_BUFFER
        copy_bytes(raw + size, data + place, taken)
        size, place = size + taken, place + taken
        if taken == left:
            raw[size] = scanner[k.ENDING]
            size, text = size + 1, text + 1
    _pad(raw, size)
    scanner[k.SIZE], scanner[k.NEXT_TEXT], scanner[k.NEXT_PLACE] = size, text, place
    return k.DONE


@inline
def _known_letters(block: Block) -> Block:
    """Lead bytes that only letters have, of two bytes each: Latin from U+0100 to U+02BF, and most of Cyrillic."""
    return between(block, 0xC4, 0xCA) | between(block, 0xD0, 0xD1)


@inline
def _known_han(block: Block) -> Block:
    """Lead bytes of U+5000 to U+9FFF, of three bytes each."""
    return between(block, 0xE5, 0xE9)


@routine
def _classify(raw: U8, size: int, kinds: U8, others: U32) -> bool:
    """Notes the kind of each character beyond ASCII. Returns whether the default rule may have something to drop.

    The commonest are known by their lead bytes, a block at a time. The `others` are listed, and then looked up.
    """
    seen, end = 0, others
    for base in range(0, size, BLOCK):
        block = load_block(raw + base)
        escapes = equal(block, ESCAPE)
        if any_high(block | escapes):
            seen |= DROPPED * any_high(escapes)
            first, second = load_block(raw + (base - 1)), load_block(raw + (base - 2))
            han = _known_han(block) | _known_han(first) | _known_han(second)
            store_block(kinds + base, repeat(LETTER) | han & repeat(HAN))
            leads = bits(leads_in(block) & ~(han | _known_letters(block)))
            if leads:
                end = list_bits(end, base, leads)
    for i in range((address_of(end) - address_of(others)) >> 2):
        place = others[i]
        code, width = decode(raw + place)
        kind = kind_of(code)
        seen |= kind
        if kind & JOINER:
            # It counts only if a word can go on after it.
            after = kind_of(decode(raw + (place + width))[0])
            kind = JOINER if after & ALPHANUMERIC and not after & (HAN | KATAKANA) else 0
        as_u16(address_of(kinds + place))[0] = as_u16(address_of(kinds + (place + width - 2)))[0] = kind * 0x0101
    return seen & DROPPED != 0


@routine
def _drop(raw: U8, size: int, kinds: U8, mode: int) -> int:
    """Takes holes out of lines, or invisible characters and colour codes out of words. Returns the new size."""
    kept = resume = 0
    for base in range(0, size, BLOCK):
        block = load_block(raw + base)
        if mode == k.LINES:
            found = bits(equal(block, k.HOLE))
        else:
            found = bits(equal(block, ESCAPE) | has(kinds_in(block, kinds + base), DROPPED))
        while found:
            place = base + trailing_zeros(found)
            found = without_lowest(found)
            dropped = colour_size(raw + place, size - place) if raw[place] == ESCAPE else 1
            if place > resume > 0:
                copy_bytes(raw + kept, raw + resume, place - resume)
            kept, resume = kept + place - resume, place + dropped
    if resume > kept:
        copy_bytes(raw + kept, raw + resume, size - resume)
    size -= resume - kept
    _pad(raw, size)
    return size


@routine
def scan(scanner: I64) -> int:
    """Sets TOKENS, EDGES and FOLDED. It gives the same chunk again until `advance` is called."""
    status = gather(scanner)
    if status != k.DONE:
        return status
    raw, kinds, edges = as_u8(scanner[k.RAW]), as_u8(scanner[k.KINDS]), as_u32(scanner[k.EDGES])
    size, mode = scanner[k.SIZE], scanner[k.MODE]
    if mode == k.LINES:
        scanner[k.SIZE] = _drop(raw, size, kinds, mode)
    elif mode not in (k.MATCHES, k.CHARS) and _classify(raw, size, kinds, edges) and mode == k.WORDS:
        scanner[k.SIZE] = _drop(raw, size, kinds, mode)
        _classify(raw, scanner[k.SIZE], kinds, edges)
    end = find_words(scanner) if mode == k.WORDS else find_runs(scanner)
    scanner[k.TOKENS] = (address_of(end) - address_of(edges)) >> 3
    if size > scanner[k.LONGEST]:
        for token in range(scanner[k.TOKENS]):
            if edges[2 * token + 1] - edges[2 * token] > scanner[k.LONGEST]:
                return k.TOO_LONG
    return k.DONE


@inline
def advance(scanner: I64) -> None:
    scanner[k.TEXT], scanner[k.PLACE] = scanner[k.NEXT_TEXT], scanner[k.NEXT_PLACE]
