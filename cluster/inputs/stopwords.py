"""Loads stop words, in the form that a job's rule gives its keys."""

from __future__ import annotations

import os
from collections.abc import Iterable
from dataclasses import replace

from cluster.errors import Unreadable, UsageError
from cluster.inputs.discovery.lists import read_whole
from cluster.inputs.encodings import marked_encoding
from cluster.inputs.filesystems.urls import concealed, shown
from cluster.options import Rule

Stopwords = str | os.PathLike[str] | Iterable[str] | None


def load_stopwords(given: Stopwords, rule: Rule, rule_version: str | None = None) -> frozenset[str]:
    """Returns the stop words, given a file's path or the words themselves. `rule_version` is a stored result's."""
    if given is None:
        return frozenset()
    from cluster import text

    lines = _read(given) if isinstance(given, str | os.PathLike) else list(given)
    if rule.count == "chars":
        return frozenset("".join(lines))
    if rule.tokenizer is not None:
        return frozenset(filter(None, lines))  # as the vocabulary spells them, so a stored result needs no tokenizer
    if rule_version == "1" and rule_version != text.rule_version(rule):
        from cluster.text import version1

        return frozenset(version1.words_of("\n".join(lines), rule.keep_case))
    return frozenset(text.words_of("\n".join(lines), replace(rule, window=1).normalized()))


def _read(path: str | os.PathLike[str]) -> list[str]:
    name = shown(concealed(os.fspath(path)))
    try:
        content = read_whole(path)
        text = content.decode(marked_encoding(content) or "utf-8").removeprefix("\ufeff")
    except OSError as error:
        raise UsageError(f"--stopwords {name}: {error.strerror}") from None
    except Unreadable as error:
        raise UsageError(f"--stopwords {name}: {error}") from None
    except UnicodeError:
        raise UsageError(f"--stopwords {name} is not UTF-8; save it as UTF-8") from None
    return text.replace("\r", "\n").split("\n")
