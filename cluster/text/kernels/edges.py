"""Finds where tokens start and end, 64 bytes at a time: each test of a block becomes an integer, a bit for a byte."""

from cluster.native.language import (
    U8,
    U32,
    as_i64,
    below,
    constant,
    inline,
    routine,
    shift_right,
    trailing_zeros,
    without_lowest,
    wrapping_add,
)
from cluster.native.vectors import (
    BLOCK,
    Block,
    any_high,
    between,
    bits,
    copy_eight_plus,
    equal,
    has,
    load_block,
    repeat,
    store_block,
)
from cluster.text.kernels import (
    ALNUM,
    CHARS,
    LETTERS,
    LINE_BREAKS,
    LOWER,
    NO_BREAKS,
    TEXT_END,
    WHITESPACE,
    ScanState,
)
from cluster.text.kernels.cuts import (
    COMMA,
    CR,
    FULL_STOP,
    NINE,
    QUOTE,
    ZERO,
    ascii_alnum,
    ascii_letters,
    is_ascii_alnum,
    is_digit,
    joins,
    line_ends,
)
from cluster.text.kernels.unicode import ALPHANUMERIC, HEBREW, JOINER, LETTER, MARK, NUMBER, SPACE, UNSPACED

TAB, BLANK, APOSTROPHE, UNDERSCORE, CAPITAL_A, CAPITAL_Z = b"\t '_AZ"

_SET_BITS = [[bit for bit in range(8) if byte >> bit & 1] for byte in range(256)]
_places_of_bits = constant(U32, [places + [0] * (8 - len(places)) for places in _SET_BITS])
_places_in_halves = constant(U32, [sorted(bit % 4 for bit in places) + [0] * (8 - len(places)) for places in _SET_BITS])
_counts_of_bits = constant(U8, [len(places) for places in _SET_BITS])


@inline
def leads_in(block: Block) -> Block:
    """Finds the first byte of each character beyond ASCII."""
    return between(block, 0xC0, 0xF4)


@inline
def fold(block: Block, case_bit: int) -> Block:
    """Lowers ASCII, unless `case_bit` is 0."""
    return block | between(block, CAPITAL_A, CAPITAL_Z) & repeat(case_bit)


@inline
def kinds_in(block: Block, kinds: U8) -> Block:
    """Gives the kind of each byte beyond ASCII, and 0 for the others."""
    return load_block(kinds) & between(block, 0x80, 0xF4)


@inline
def _text_ends(block: Block, breaks: int) -> int:
    return 0 if breaks == NO_BREAKS else bits(equal(block, TEXT_END))


@inline
def spread(seeds: int, body: int, carry: int) -> int:
    """In each run of `body`, the bits from the first seed on. `carry` is a seed from the block before."""
    seeds |= carry & body
    return (wrapping_add(body, seeds) ^ body) & body | seeds  # adding a seed carries through its run


@inline
def list_bits(places: U32, base: int, mask: int) -> U32:
    """Writes the place of each set bit, with no branch to mispredict. Returns the end of the list."""
    for offset in range(0, BLOCK, 8):
        byte = shift_right(mask, offset) & 0xFF
        copy_eight_plus(places, _places_of_bits() + 8 * byte, base + offset)
        places += _counts_of_bits()[byte]
    return places


@inline
def _write_edges(edges: U32, base: int, starts: int, ends: int) -> U32:
    if not starts & ends:
        return list_bits(edges, base, starts | ends)
    # Tokens touch, so some places are written twice.
    for offset in range(0, BLOCK, 4):
        both = shift_right(starts, offset) & 0xF | (shift_right(ends, offset) & 0xF) << 4
        copy_eight_plus(edges, _places_in_halves() + 8 * both, base + offset)
        edges += _counts_of_bits()[both]
    return edges


@inline
def _may_follow_joiner(byte: int, kind: int) -> bool:
    return is_ascii_alnum(byte) | below(byte - 0x80, 0x75) & (kind & ALPHANUMERIC != 0) & (kind & UNSPACED == 0)


@routine
def find_words(scanner: ScanState) -> bool:
    """Finds tokens by the default rule, once dropped characters are gone. Returns whether any is a run left to cut."""
    raw, kinds, folded, masks = scanner.raw, scanner.kinds, scanner.folded, scanner.masks
    breaks, mixed, case_bit = scanner.breaks, scanner.mixed, 0x20 if scanner.form & LOWER else 0
    in_word = in_digits = in_run = 0  # the last bit of the previous block's masks
    last_seeds = any_runs = 0
    for base in range(0, scanner.size + 1, BLOCK):
        block, following = load_block(raw + base), raw[base + BLOCK]
        capitals, letters = between(block, CAPITAL_A, CAPITAL_Z), ascii_alnum(block)
        starts = runs = marks = glue = doubtful = 0  # glue is what stays inside a word that has reached it
        if mixed or any_high(block) or following >= 0x80:
            # A mark may yet make İ of I, which is not lowered as I is. Export lowers whatever is left here.
            capitals = capitals & ~between(load_block(raw + (base + 1)), 0xCC, 0xF4)
            kind = kinds_in(block, kinds + base)
            letters = letters | has(kind, LETTER | NUMBER)
            marks, glue = bits(has(kind, MARK)), bits(has(kind, MARK | JOINER))
            if in_run or any_high(has(kind, UNSPACED | HEBREW)):
                unspaced, doubtful = bits(has(kind, UNSPACED)), bits(equal(block, QUOTE))
                letters, marks, glue = letters & ~has(kind, UNSPACED), marks & ~unspaced, glue & ~unspaced
                runs = spread(unspaced, unspaced | marks, in_run)
                starts, any_runs = runs & ~(runs << 1 | in_run), any_runs | runs
        store_block(folded + base, block | capitals & repeat(case_bit))
        seeds, digits = bits(letters), bits(between(block, ZERO, NINE))
        joiners = bits(equal(block, APOSTROPHE) | equal(block, UNDERSCORE))
        points = bits(equal(block, FULL_STOP) | equal(block, COMMA))
        glue |= joiners & (shift_right(seeds | marks, 1) | _may_follow_joiner(following, kinds[base + BLOCK]) << 63)
        glue |= points & (digits << 1 | in_digits) & (shift_right(digits, 1) | is_digit(following) << 63)
        # Points that seem to lie between single letters, as in U.S. The block's last byte has no more bits to go by.
        after_single = (seeds << 1 | shift_right(last_seeds, 63)) & ~(seeds << 2 | shift_right(last_seeds, 62))
        doubtful |= points & ~glue & after_single & ~shift_right(~seeds, 1) & ~shift_right(seeds, 2)
        while doubtful:
            glue |= joins(raw, base + trailing_zeros(doubtful)) << trailing_zeros(doubtful)
            doubtful = without_lowest(doubtful)
        words, alone = spread(seeds, seeds | glue, in_word), _text_ends(block, breaks)
        starts |= words & ~(words << 1 | in_word) | alone
        masks[base >> 5], masks[(base >> 5) + 1] = starts, words | runs | alone
        in_word, in_digits, in_run = shift_right(words, 63), shift_right(digits, 63), shift_right(runs, 63)
        last_seeds = seeds
    return any_runs != 0


@inline
def _inside_tokens(block: Block, kinds: U8, mode: int, breaks: int, mixed: int) -> Block:
    if mode in (ALNUM, LETTERS):
        inside = ascii_alnum(block) if mode == ALNUM else ascii_letters(block)
        if mixed or any_high(block):
            return inside | has(kinds_in(block, kinds), ALPHANUMERIC if mode == ALNUM else LETTER | MARK)
        return inside
    text = between(block, 0, 0xF4)
    if mode == WHITESPACE:
        return text & ~(between(block, TAB, CR) | equal(block, BLANK) | has(kinds_in(block, kinds), SPACE))
    return text if mode == CHARS and breaks != LINE_BREAKS else text & ~line_ends(block)


@routine
def find_runs(scanner: ScanState) -> None:
    """Finds tokens by any rule but the default."""
    raw, kinds, folded, masks = scanner.raw, scanner.kinds, scanner.folded, scanner.masks
    mode, breaks, case_bit = scanner.mode, scanner.breaks, 0x20 if scanner.form & LOWER else 0
    mixed, in_run = scanner.mixed, 0
    for base in range(0, scanner.size + 1, BLOCK):
        block = load_block(raw + base)
        store_block(folded + base, fold(block, case_bit))
        runs, alone = bits(_inside_tokens(block, kinds + base, mode, breaks, mixed)), _text_ends(block, breaks)
        continued = bits(between(block, 0x80, 0xBF)) if mode == CHARS else runs << 1 | in_run
        starts, tokens = runs & ~continued | alone, runs | alone
        masks[base >> 5], masks[(base >> 5) + 1] = starts, tokens
        in_run = shift_right(runs, 63)


@routine
def list_edges(scanner: ScanState) -> int:
    """Lists where tokens start and end, from the masks. Returns the number of tokens."""
    masks, edges, in_token = scanner.masks, scanner.edges, 0
    for base in range(0, scanner.size + 1, BLOCK):
        starts, tokens = masks[base >> 5], masks[(base >> 5) + 1]
        edges = _write_edges(edges, base, starts, (tokens << 1 | in_token) & (~tokens | starts))
        in_token = shift_right(tokens, 63)
    return (edges - scanner.edges) >> 1


@routine
def mark_new_lines(scanner: ScanState) -> None:
    raw, masks, new_lines, carry = scanner.raw, scanner.masks, as_i64(scanner.new_lines), 0
    for base in range(0, scanner.size + 1, BLOCK):
        after_ends = spread(bits(line_ends(load_block(raw + base))), ~masks[(base >> 5) + 1], carry)
        new_lines[base >> 6], carry = after_ends << 1 | carry, shift_right(after_ends, 63)
