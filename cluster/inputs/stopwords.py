"""Loads stop words, in the form that a job's rule gives its keys."""

from __future__ import annotations

import os
import re
from collections.abc import Iterable
from dataclasses import replace
from typing import Any

from cluster.errors import Unreadable, UsageError
from cluster.inputs.discovery.lists import read_whole, reading_for
from cluster.inputs.encodings import decoded
from cluster.options import Rule
from cluster.options.languages import ELIDED_WORDS

Stopwords = str | os.PathLike[str] | Iterable[str] | None

# By their ISO 639-1 codes, the lists of function words in the package bm25s. Its Chinese and Korean hold others too.
LANGUAGES = {
    "da": "DANISH", "de": "GERMAN", "en": "EN_PLUS", "es": "SPANISH", "fr": "FRENCH", "it": "ITALIAN", "nl": "DUTCH",
    "no": "NORWEGIAN", "pt": "PORTUGUESE", "ru": "RUSSIAN", "sv": "SWEDISH", "tr": "TURKISH",
}  # fmt: skip
# Those lists were made for text that is cut at apostrophes. The default rule keeps `we're` and `c'est` whole.
_CONTRACTIONS = {
    "en": "{}'d {}'ll {}'m {}'re {}'s {}'t {}'ve",
    "fr": "c'{} d'{} j'{} l'{} m'{} n'{} qu'{} s'{} t'{}",
    "it": "all'{} c'{} dall'{} dell'{} dov'{} l'{} nell'{} sull'{} un'{}",
}
_MISSING = {"fr": "a", "ru": "всё её ещё неё"}  # forms of words that they hold


def load_stopwords(given: Stopwords, rule: Rule) -> frozenset[str]:
    """Returns the stop words, given a file, a language or the words."""
    if given is None:
        return frozenset()
    from cluster import text

    if isinstance(given, str) and given in LANGUAGES and not os.path.isfile(given):
        lines = _of_language(given, rule)
    else:
        lines = _read(given) if isinstance(given, str | os.PathLike) else list(given)
    if rule.count == "chars":
        return frozenset("".join(lines))
    if rule.tokenizer is not None or rule.is_pieces:
        return frozenset(filter(None, lines))  # as the vocabulary spells them, so a stored result needs no tokenizer
    return frozenset(text.words_of("\n".join(lines), replace(rule, window=1).normalized()))


def _of_language(code: str, rule: Rule) -> list[str]:
    import runpy
    from importlib.util import find_spec

    if not rule.has_words:
        raise UsageError(f"\0--stopwords\0 {code} lists words, which are not what is counted here; give a file instead")
    # Importing the package would import numba and SciPy.
    package: Any = find_spec("bm25s")
    listed = runpy.run_path(package.origin.replace("__init__.py", "stopwords.py"))[f"STOPWORDS_{LANGUAGES[code]}"]
    words = [word for word in listed if f"{word}'t" not in listed]  # `won` is there only as a part of `won't`
    words += _MISSING.get(code, "").split()
    words += [form.format(word) for form in _CONTRACTIONS.get(code, "").split() for word in words]
    words += [f"{word}'" for word in ELIDED_WORDS.get(code, "").split() if code == rule.language]
    # The lists are in lower case, with straight apostrophes, and a rule may keep the text's own spelling.
    capitals = [word.replace("i", "İ").upper() if code == "tr" else word.upper() for word in words]
    spellings = [*words, *capitals, *(capital[0] + word[1:] for capital, word in zip(capitals, words, strict=True))]
    return [*spellings, *(spelling.replace("'", "’") for spelling in spellings)]


def _read(path: str | os.PathLike[str]) -> list[str]:
    with reading_for("\0--stopwords\0", path, f"give a file, or one of the languages {', '.join(LANGUAGES)}"):
        try:
            return re.split("[\r\n]", decoded(read_whole(path), None, "strict"))
        except UnicodeError:
            raise Unreadable("it is not UTF-8; save it as UTF-8") from None
