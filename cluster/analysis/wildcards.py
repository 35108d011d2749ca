"""Cuts a query in which `*` stands for any characters within a word."""

from __future__ import annotations

import unicodedata
from dataclasses import replace
from itertools import count

from cluster import text
from cluster.errors import UsageError
from cluster.options import Rule

_RARE_LETTERS = 0xAB30  # small Latin letters, which no rule changes


def query_words(query: str, rule: Rule) -> list[str]:
    """Returns a query's words in the rule's form, with their stars. Raises UsageError if it has nothing but stars."""
    if rule.pattern is not None and "*" in query:  # a pattern can't judge a word that is only partly spelled
        rule = replace(rule, pattern=None, tokens="whitespace")
    letter = next(each for each in map(chr, count(_RARE_LETTERS)) if each not in query)
    words = text.words_of(query.replace("*", letter), replace(rule, window=1).normalized())
    if "*" not in query:
        return words
    parts = " ".join(words).split(letter)
    if not "".join(parts).strip():
        raise UsageError(f"{query!r} would match every word; put some letters beside the star, as in 'free*'")
    # In a script without spaces, the rule has cut the letter off from the word that its star touches.
    for place, given in enumerate(query.split("*")):
        if given and unicodedata.category(given[0])[0] in "LMN":
            parts[place] = parts[place].lstrip(" ")
        if given and unicodedata.category(given[-1])[0] in "LMN":
            parts[place] = parts[place].rstrip(" ")
    return "*".join(parts).split(" ")
