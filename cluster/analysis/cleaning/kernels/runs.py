"""Turns texts into the 64-bit hashes of their runs of words."""

from cluster.analysis.cleaning.kernels import RUN
from cluster.hashtable.kernels.entries import words_for
from cluster.native.language import I64, U8, U32, inline, kernel, load_word, mix, signed, wrapping_add
from cluster.text import kernels as k
from cluster.text.kernels import ScanState
from cluster.text.kernels.normalise import normalise
from cluster.text.kernels.scan import advance, scan
from cluster.text.kernels.short_words import HIGH_BITS, SALT_A, SALT_B, SHORT, size_masks

_BASE = 0x2D35FF8DCC6C78A3  # of the rolling hash; any odd number
_LEAVING = signed(-pow(_BASE, RUN - 1, 1 << 64) % (1 << 64))


@inline
def _start_of(word: U8, size: int) -> tuple[int, int]:
    """Returns a word's first sixteen bytes, with zeros after its end."""
    masks = size_masks() + 4 * min(size, SHORT)
    return load_word(word) & masks[0], load_word(word + 8) & masks[1]


@kernel
def hash_words(scanner: ScanState, scratch: U32, spelling: U8, hashes: I64, ends: I64) -> int:
    """Writes a hash for each word of the scanner's texts. `ends[i + 1]` gets the number of words up to text i's end."""
    while scanner.text < scanner.texts:
        status = scan(scanner)
        if status != k.DONE:
            return status
        chunk, edges, text = scanner.folded, scanner.edges, scanner.text
        count = ends[text + 1] or ends[text]  # the text may have begun in the last chunk
        for token in range(scanner.tokens):
            word, size = chunk + edges[2 * token], edges[2 * token + 1] - edges[2 * token]
            a, b = _start_of(word, size)
            # The scanner has folded ASCII, except for a capital that comes just before a byte beyond it.
            if (a | b | word[size]) & HIGH_BITS or size > SHORT:
                if word[0] == k.TEXT_END:
                    text += 1
                    ends[text] = count
                    continue
                size = normalise(word, size, spelling, scanner.form, scratch)
                a, b = _start_of(spelling, size)
                if size > SHORT:
                    a = words_for(spelling, size, SHORT, 0)[0]
            hashes[count] = mix(a ^ SALT_A, b ^ SALT_B ^ size << 58)
            count += 1
        if text < scanner.texts:
            ends[text + 1] = count
        advance(scanner)
    return k.DONE


@kernel
def join_runs(hashes: I64, edges: I64, documents: int) -> None:
    """Replaces the hashes of words by those of runs, and moves the documents' edges to match.

    A document with too few words for a run has one of them all.
    """
    count = start = 0
    for document in range(1, documents + 1):
        end, run = edges[document], 0
        last = min(start + RUN, end) - 1  # the word that ends the first run
        for word in range(start, last):
            run = wrapping_add(run * _BASE, hashes[word])
        for word in range(max(last, start), end):
            whole = wrapping_add(run * _BASE, hashes[word])
            run = wrapping_add(whole, hashes[start + word - last] * _LEAVING)
            hashes[count] = whole
            count += 1
        edges[document], start = count, end


@kernel
def drop_repeats(values: I64, size: int) -> int:
    """Keeps one of each of some sorted numbers, which are not none, and returns how many those are."""
    last = 0
    for i in range(size):
        last += values[i] != values[last]
        values[last] = values[i]
    return last + 1
