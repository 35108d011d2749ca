"""Splits text into tokens and counts them. docs/counting.md states the word rule."""

from __future__ import annotations

import importlib
from typing import TYPE_CHECKING, Any

from cluster.config import ICU_VERSION

if TYPE_CHECKING:
    from cluster.options import Rule
    from cluster.text.strings import *  # noqa: F403

# Counts can be added only if made under one version. Raise a version when its rules or kernels/unicode.txt change.
RULE_VERSION = f"2+icu{ICU_VERSION}"  # of the default rule
_OTHER_RULES_VERSION = "1"

# These load on first use, so that asking for RULE_VERSION imports neither Arrow nor numpy.
_LAZY = {"char_class", "first_bad_byte", "lower", "tidy", "token_counts", "tokenize", "words_of"}


def rule_version(rule: Rule) -> str:
    """Returns the version under which this release counts by a rule."""
    is_default = rule.has_plain_words and rule.tokens == "words"
    return RULE_VERSION if is_default else _OTHER_RULES_VERSION


def __getattr__(name: str) -> Any:
    if name in _LAZY:
        return getattr(importlib.import_module("cluster.text.strings"), name)
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
