"""Takes the next chunk of a scanner's texts, and finds its tokens."""

from cluster.native.language import (
    I64,
    U8,
    as_i64,
    as_u16,
    copy_bytes,
    inline,
    routine,
    trailing_zeros,
    without_lowest,
)
from cluster.native.vectors import BLOCK, Block, any_high, between, bits, equal, has, load_block, repeat, store_block
from cluster.text import kernels as k
from cluster.text.kernels import ScanState
from cluster.text.kernels.cuts import ESCAPE, colour_size, first_cut, is_zero_width, joins, previous_code
from cluster.text.kernels.edges import find_runs, find_words, kinds_in, leads_in, list_bits, list_edges, mark_new_lines
from cluster.text.kernels.languages import end_elided_words, hide_capital_i
from cluster.text.kernels.search import largest_in_stretch
from cluster.text.kernels.segment import cut_runs
from cluster.text.kernels.sentences import mark_new_sentences
from cluster.text.kernels.unicode import DROPPED, JOINER, LETTER, UNSPACED, decode, kind_of


@inline
def _pad(raw: U8, size: int) -> None:
    for base in range(size, size + k.STRETCH + 1, BLOCK):
        store_block(raw + base, repeat(k.FILLER))


@routine
def gather(scanner: ScanState) -> int:
    """Copies texts into the buffer, each followed by its ending, until a chunk is full."""
    data, offsets, raw = scanner.data, scanner.offsets, scanner.raw
    text, place, size = scanner.text, scanner.place, 0
    while text < scanner.texts and size < k.CHUNK:
        left = taken = offsets[text + 1] - place
        if size + left > k.CHUNK:
            # No need to look further: a token is over the limit, or as much text again is invisible.
            reach = min(left, k.CHUNK + 2 * (scanner.longest + scanner.context))
            taken = first_cut(data + place, left, k.CHUNK - size, reach, scanner.mode, scanner.context)
            if taken == reach < left:
                return k.TOO_LONG
        if size + taken >= scanner.capacity:
            scanner.size = size + taken + 1
            return k.WANTS_BUFFER
        copy_bytes(raw + size, data + place, taken)
        size, place = size + taken, place + taken
        if taken == left:
            raw[size] = scanner.ending
            size, text = size + 1, text + 1
    _pad(raw, size)
    scanner.size, scanner.next_text, scanner.next_place = size, text, place
    return k.DONE


@inline
def _known_letters(block: Block) -> Block:
    """Lead bytes that only letters have, of two bytes each: Latin from U+0100 to U+02BF, and most of Cyrillic."""
    return between(block, 0xC4, 0xCA) | between(block, 0xD0, 0xD1)


@inline
def _known_han(block: Block) -> Block:
    """Lead bytes of U+5000 to U+9FFF, of three bytes each."""
    return between(block, 0xE5, 0xE9)


@inline
def _note_known(raw: U8, kinds: U8, start: int, with_han: bool, pending: I64) -> I64:
    """Notes the kinds that lead bytes tell in a stretch. Lists each block that has other leads, with those."""
    for base in range(start, start + k.STRETCH, BLOCK):
        block, han = load_block(raw + base), repeat(0)
        if with_han:
            han = (
                _known_han(block) | _known_han(load_block(raw + (base - 1))) | _known_han(load_block(raw + (base - 2)))
            )
        store_block(kinds + base, repeat(LETTER) | han & repeat(UNSPACED))
        pending[0], pending[1] = base, bits(leads_in(block) & ~(han | _known_letters(block)))
        pending += 2 * (pending[1] != 0)
    return pending


@inline
def _has_escape(raw: U8, size: int) -> bool:
    escapes = repeat(0)
    for base in range(0, size, BLOCK):
        escapes = escapes | equal(load_block(raw + base), ESCAPE)
    return any_high(escapes)


@routine
def _classify(scanner: ScanState) -> bool:
    """Notes the kind of each character beyond ASCII. Returns whether the default rule would drop any of them."""
    raw, kinds, others = scanner.raw, scanner.kinds, scanner.edges
    pending = last = as_i64(scanner.folded)  # neither it nor the edges are needed yet
    mixed, after_han = 0, False
    for start in range(0, scanner.size, k.STRETCH):
        largest = largest_in_stretch(raw + start)
        if any_high(largest):
            mixed += k.STRETCH
            han = any_high(between(largest, 0xE5, 0xFF))
            if han or after_han:
                last = _note_known(raw, kinds, start, True, last)
            else:
                last = _note_known(raw, kinds, start, False, last)
            after_han = han
    scanner.mixed = 2 * mixed > scanner.size
    seen, end = 0, others
    for i in range((last - pending) >> 1):
        end = list_bits(end, pending[2 * i], pending[2 * i + 1])
    for i in range(end - others):
        place = others[i]
        code, width = decode(raw + place)
        kind = kind_of(code)
        if kind & JOINER:
            repeated = is_zero_width(code) and is_zero_width(previous_code(raw, place))
            kind = DROPPED if repeated else JOINER * joins(raw, place)
        seen |= kind
        as_u16(kinds + place)[0] = as_u16(kinds + (place + width - 2))[0] = kind * 0x0101
    return seen & DROPPED != 0


@routine
def _drop(raw: U8, size: int, kinds: U8, mode: int, colours: bool) -> int:
    """Takes holes out of lines, or invisible characters and colour codes out of words. Returns the new size."""
    kept = resume = 0
    for base in range(0, size, BLOCK):
        block = load_block(raw + base)
        if mode == k.LINES:
            found = bits(equal(block, k.HOLE))
        else:
            found = bits(equal(block, ESCAPE) & repeat(0xFF * colours) | has(kinds_in(block, kinds + base), DROPPED))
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
def mask_tokens(scanner: ScanState) -> int:
    """Sets `masks` and `folded`. It gives the same chunk again until `advance` is called."""
    status = gather(scanner)
    if status != k.DONE:
        return status
    raw, kinds = scanner.raw, scanner.kinds
    size, mode = scanner.size, scanner.mode
    if mode == k.LINES:
        scanner.size = _drop(raw, size, kinds, mode, False)
    elif mode not in (k.MATCHES, k.CHARS):
        invisible = _classify(scanner)
        if mode == k.WORDS and (invisible or _has_escape(raw, size)):
            scanner.size = _drop(raw, size, kinds, mode, True)
            if _classify(scanner):  # zero-width joiners have come together
                scanner.size = _drop(raw, scanner.size, kinds, mode, False)
                _classify(scanner)
    if mode == k.WORDS:
        status = cut_runs(scanner) if find_words(scanner) else k.DONE
        if scanner.elided:
            end_elided_words(scanner)
        if scanner.form & k.DOTLESS:
            hide_capital_i(scanner)
        return status
    find_runs(scanner)
    return k.DONE


@routine
def scan(scanner: ScanState) -> int:
    """Masks the next chunk's tokens, lists their edges, and checks their lengths."""
    status = mask_tokens(scanner)
    if status != k.DONE:
        return status
    edges, mode = scanner.edges, scanner.mode
    scanner.tokens = list_edges(scanner)
    if scanner.breaks == k.LINE_BREAKS:
        if scanner.within_sentences and mode != k.MATCHES:  # `prepare` has made lines of a pattern's sentences
            mark_new_sentences(scanner)
        else:
            mark_new_lines(scanner)
    if scanner.size > scanner.longest:
        for token in range(scanner.tokens):
            if edges[2 * token + 1] - edges[2 * token] > scanner.longest:
                return k.TOO_LONG
    return k.DONE


@inline
def advance(scanner: ScanState) -> None:
    scanner.line_state = scanner.next_line_state
    scanner.text, scanner.place = scanner.next_text, scanner.next_place
    scanner.taken = scanner.scanned = 0
