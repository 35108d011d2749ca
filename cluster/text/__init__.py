"""Splits text into tokens and counts them. docs/counting.md states the word rule."""

from __future__ import annotations

import importlib
import re
from functools import cache
from typing import TYPE_CHECKING, Any

from cluster.config import ICU_VERSION

if TYPE_CHECKING:
    from cluster.options import Rule
    from cluster.text.strings import *  # noqa: F403

# Counts can be added only if made under one version. Raise a version when its rules or kernels/unicode.txt change.
RULE_VERSION = f"2+icu{ICU_VERSION}"  # of the default rule
_OTHER_RULES_VERSION = "1"

# All that can make a pattern consult Unicode's tables: an escape that may be a class, a flag, or a POSIX class.
_USES_UNICODE = r"\\(?![nrtxuU])[a-zA-Z]|\(\?[a-zA-Z]|\[:"

# These load on first use, so that asking for RULE_VERSION imports neither Arrow nor numpy.
_LAZY = {"char_class", "first_bad_byte", "lower", "tidy", "token_counts", "tokenize", "words_of"}


def rule_version(rule: Rule) -> str:
    """Returns the version under which this release counts by a rule."""
    if rule.tokenizer or re.search(_USES_UNICODE, rule.pattern or ""):
        return f"{_OTHER_RULES_VERSION}+{_library_version(bool(rule.tokenizer))}"
    return RULE_VERSION if rule.has_plain_words and rule.tokens == "words" else _OTHER_RULES_VERSION


@cache
def _library_version(is_model: bool) -> str:
    """Names what a model's tokens or a pattern's classes depend on: the series of `tokenizers`, or regex's Unicode."""
    from importlib import metadata

    if is_model:
        return "tokenizers" + metadata.version("tokenizers").rpartition(".")[0]
    stated = re.search(r"Unicode (\d+\.\d+)", metadata.distribution("regex").read_text("METADATA") or "")
    return f"unicode{stated[1]}" if stated else "regex" + metadata.version("regex")


def __getattr__(name: str) -> Any:
    if name in _LAZY:
        return getattr(importlib.import_module("cluster.text.strings"), name)
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
