"""Splits text into tokens and counts them. docs/counting.md states the word rule."""

from __future__ import annotations

import importlib
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from cluster.text.strings import *  # noqa: F403

# Counts can be added only if made under one version. Raise it when the rule or kernels/unicode.txt changes.
RULE_VERSION = "1"

# These load on first use, so that asking for RULE_VERSION imports neither Arrow nor numpy.
_LAZY = {"char_class", "first_bad_byte", "has_unspaced_script", "lower", "tidy", "token_counts", "tokenize", "words_of"}


def __getattr__(name: str) -> Any:
    if name in _LAZY:
        return getattr(importlib.import_module("cluster.text.strings"), name)
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
