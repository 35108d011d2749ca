"""Loads stop words, in the form that a job's rule gives its keys."""

from __future__ import annotations

import os
from collections.abc import Iterable
from dataclasses import replace

from cluster.errors import Unreadable, UsageError
from cluster.inputs.discovery.lists import read_whole
from cluster.inputs.encodings import marked_encoding
from cluster.inputs.filesystems.urls import concealed, shown
from cluster.messages import marked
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
    package = find_spec("bm25s")
    assert package and package.origin
    listed = runpy.run_path(os.path.join(os.path.dirname(package.origin), "stopwords.py"))[
        f"STOPWORDS_{LANGUAGES[code]}"
    ]
    words = [word for word in listed if f"{word}'t" not in listed]  # `won` is there only as a part of `won't`
    words += _MISSING.get(code, "").split()
    words += [form.format(word) for form in _CONTRACTIONS.get(code, "").split() for word in words]
    words += [f"{word}'" for word in ELIDED_WORDS.get(code, "").split() if code == rule.language]
    # The lists are in lower case, with straight apostrophes, and a rule may keep the text's own spelling.
    capitals = [word.replace("i", "İ").upper() if code == "tr" else word.upper() for word in words]
    spellings = [*words, *capitals, *(capital[0] + word[1:] for capital, word in zip(capitals, words, strict=True))]
    return [*spellings, *(spelling.replace("'", "’") for spelling in spellings if "'" in spelling)]


def _read(path: str | os.PathLike[str]) -> list[str]:
    name = shown(concealed(os.fspath(path)))
    try:
        content = read_whole(path)
        text = content.decode(marked_encoding(content) or "utf-8").removeprefix("\ufeff")
    except OSError as error:
        languages = f"; give a file, or one of the languages {', '.join(LANGUAGES)}" * name.isalpha()
        raise UsageError(f"\0--stopwords\0 {name}: {error.strerror}{languages}") from None
    except Unreadable as error:
        raise UsageError(f"\0--stopwords\0 {name}: {marked(error)}") from None
    except UnicodeError:
        raise UsageError(f"\0--stopwords\0 {name} is not UTF-8; save it as UTF-8") from None
    return text.replace("\r", "\n").split("\n")
