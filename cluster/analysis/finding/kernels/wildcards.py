"""Finds the queries that hold stars. Each is compared only where the text has its anchor, a few of its own bytes."""

from cluster.analysis.finding import kernels as f
from cluster.analysis.finding.kernels import Wildcard, WordState
from cluster.analysis.finding.kernels.words import add_hit, place_of, span_of
from cluster.native.language import U8, inline, routine, trailing_zeros, without_lowest
from cluster.native.vectors import BLOCK, bits, equal, load_block

_STAR = ord("*")


@inline
def _fits(pattern: U8, text: U8, size: int) -> bool:
    """Tests some joined words against a pattern of as many. The pattern has a separator after its last."""
    place = seen = resume = 0
    covered = -1  # where the last star's characters end
    while seen <= size:
        if pattern[place] == _STAR:
            place, resume, covered = place + 1, place + 1, seen
        elif pattern[place] == (text[seen] if seen < size else f.SEPARATOR):  # a break may follow a match
            place, seen = place + 1, seen + 1
        elif covered >= 0 and text[covered] < f.BREAK:
            place, seen, covered = resume, covered + 1, covered + 1
        else:
            return False
    return True


@routine
def search_wildcard(words: WordState, wildcard: Wildcard, size: int) -> None:
    """Adds the matches of one query that end at the next `size` words."""
    anchor, last = wildcard.anchor, wildcard.anchor_last
    word = words.searched - wildcard.later  # the first that may yet hold the anchor of a match
    stop = place_of(words, word + size)
    for base in range(place_of(words, word), stop, BLOCK):
        text = words.joined + base
        same = equal(load_block(text), anchor[0]) & equal(load_block(text + last), anchor[last])
        found = bits(same & equal(load_block(text + last // 2), anchor[last // 2]))
        while found:
            place, found = base + trailing_zeros(found), without_lowest(found)
            if place_of(words, word) <= place < stop:
                while place_of(words, word) <= place:
                    word += 1
                final = word - 1 + wildcard.later
                start, span = span_of(words, final, wildcard.words)
                if _fits(wildcard.pattern, words.joined + start, span):
                    add_hit(words, wildcard.query, final, wildcard.words)
