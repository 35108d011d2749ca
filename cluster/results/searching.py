"""Turns the text of a search into the spellings that a ranking's keys may have for it."""

from __future__ import annotations

import unicodedata
from collections.abc import Iterator
from dataclasses import replace

from cluster import text
from cluster.options import Rule


def spellings(sought: str, rule: Rule) -> Iterator[str]:
    """Yields the text as it was typed, then without the space around it, then as the rule would have counted it.

    The first keeps what the rule would drop, so that `'s` can find the keys that end so.
    """
    yield sought
    yield sought.strip()
    if not (rule.has_plain_words and rule.tokens == "words"):  # other rules leave a text composed as they found it
        yield from (unicodedata.normalize(form, sought.strip()) for form in ("NFC", "NFD"))
    if not rule.has_words or (sought.isascii() and sought.isalpha()):
        return
    words = text.words_of(sought, replace(rule, window=1).normalized())
    yield " ".join(sorted(words) if rule.bag else words)
