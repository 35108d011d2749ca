"""Finds the queries that hold stars. Each is compared only where the text has its anchor, a few of its own bytes."""

from cluster.analysis.finding import kernels as f
from cluster.analysis.finding.kernels.words import PLACE_BITS, span_of
from cluster.native.language import I64, U8, as_i64, as_u8, inline, routine, trailing_zeros, without_lowest
from cluster.native.vectors import BLOCK, bits, equal, load_block

_STAR = ord("*")


@inline
def _fits(pattern: U8, text: U8, size: int) -> bool:
    """Tests some joined words against a pattern of as many. Both end with a separator."""
    place = seen = resume = 0
    covered = -1  # where the last star's characters end
    while seen < size:
        if pattern[place] == _STAR:
            place, resume, covered = place + 1, place + 1, seen
        elif pattern[place] == text[seen]:
            place, seen = place + 1, seen + 1
        elif covered >= 0 and text[covered] < f.BREAK:
            place, seen, covered = resume, covered + 1, covered + 1
        else:
            return False
    return True


@routine
def search_wildcard(words: I64, wildcard: I64, size: int, hits: I64) -> I64:
    """Finds the matches of one query that end at the next `size` words. Returns the end of the hits."""
    starts, joined = as_i64(words[f.STARTS]), as_u8(words[f.JOINED])
    pattern, length, later = as_u8(wildcard[f.PATTERN]), wildcard[f.PATTERN_WORDS], wildcard[f.WORDS_AFTER_ANCHOR]
    anchor, last = pattern + wildcard[f.ANCHOR], wildcard[f.ANCHOR_SIZE] - 1
    word = words[f.SEARCHED] - later  # the first that may yet hold the anchor of a match
    stop = starts[word + size] & PLACE_BITS
    for base in range(starts[word] & PLACE_BITS, stop, BLOCK):
        same = equal(load_block(joined + base), anchor[0]) & equal(load_block(joined + (base + last)), anchor[last])
        found = bits(same & equal(load_block(joined + (base + last // 2)), anchor[last // 2]))
        while found:
            place, found = base + trailing_zeros(found), without_lowest(found)
            if starts[word] & PLACE_BITS <= place < stop:
                while starts[word] & PLACE_BITS <= place:
                    word += 1
                start, span = span_of(starts, word - 1 + later, length)
                ending, joined[start + span] = joined[start + span], f.SEPARATOR  # a break may follow a match
                if _fits(pattern, joined + start, span + 1):
                    hits[f.QUERY], hits[f.FIRST_WORD] = wildcard[f.QUERY], words[f.DROPPED] + word + later - length
                    hits[f.HIT_TEXT], hits = starts[word - 1] >> f.TEXT_SHIFT, hits + f.HIT_WORDS
                joined[start + span] = ending
    return hits
