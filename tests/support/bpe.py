"""Byte-level BPE, trained plainly. Where `tokenizers` 0.23 is installed, a test holds it to that library's trainer."""

from collections import Counter
from itertools import pairwise

import regex

from tests.support.models import PIECES

_PRINTABLE = [*range(0x21, 0x7F), *range(0xA1, 0xAD), *range(0xAE, 0x100)]
_OTHERS = [byte for byte in range(256) if byte not in _PRINTABLE]
SPELLING = {byte: chr(byte) for byte in _PRINTABLE} | {byte: chr(256 + place) for place, byte in enumerate(_OTHERS)}


def pieces_of(texts, rule="llama3"):
    return Counter(piece for text in texts for piece in regex.findall(PIECES[rule], text))


def train(pieces, size, special=()):
    """Returns the vocabulary and the merges, as tokenizer.json has them."""
    vocabulary = {token: id for id, token in enumerate([*special, *sorted(SPELLING.values())])}
    words, merges = [([SPELLING[byte] for byte in piece.encode()], count) for piece, count in pieces.items()], []
    while len(vocabulary) < size:
        pairs = Counter()
        for tokens, count in words:
            for pair in pairwise(tokens):
                pairs[pair] += count
        if not +pairs:
            break
        best = min(pairs, key=lambda pair: (-pairs[pair], vocabulary[pair[0]], vocabulary[pair[1]]))
        merges.append(list(best))
        vocabulary.setdefault("".join(best), len(vocabulary))
        for tokens, _ in words:
            place = 0
            while place < len(tokens) - 1:
                if tokens[place] == best[0] and tokens[place + 1] == best[1]:
                    tokens[place : place + 2] = ["".join(best)]
                place += 1
    return vocabulary, merges
