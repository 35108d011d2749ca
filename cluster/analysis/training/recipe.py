"""The checked settings of a training, and the tokenizer.json that they and its merges make."""

from __future__ import annotations

import json
import math
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from fractions import Fraction
from typing import Any

from cluster import config
from cluster.errors import NoResult, UsageError
from cluster.options import Rows, Rule, Sizing
from cluster.options.values import checked_value, groupings_of

_FINEST = 10**6  # weights are exact if they have a common denominator up to this, and are otherwise rounded up to it


class NoSuchGroup(NoResult, UsageError):
    """A weight names a group that the input lacks. For files, that shows only once they are counted."""


@dataclass(frozen=True)
class Recipe:
    rule: Rule
    size: int
    special: tuple[str, ...]
    weights: Mapping[str, Fraction]
    scale: int  # all weights are multiplied by this, which makes them whole
    by: tuple[str, ...]  # empty without weights, as the groups then make no difference
    min_count: int
    memory: int

    @classmethod
    def of(cls, options: Mapping[str, Any], rule: Rule, by: Any) -> Recipe:
        from cluster.text.pieces import BYTE_CHARS

        special, size = checked_value("special", options.get("special") or ()), options.get("size") or 0
        for token in {"", *BYTE_CHARS}.intersection(special):
            raise UsageError(f"\0--special\0 {token!r} is empty or the token of a byte; give a longer one")
        if size < (least := len(special) + 256):
            raise UsageError(f"\0--size\0 must hold the 256 bytes and any special tokens; give {least} or more")
        if (weights := _weights(options.get("weight") or ())) and not by:
            raise UsageError("\0--weight\0 is for groups, and there are none; count the pieces with \0--by\0")
        scale = min(math.lcm(*(each.denominator for each in weights.values())), _FINEST)
        memory = Sizing.of(options).memory if options.get("memory") else config.memory() // 2
        by, min_count = groupings_of(by if weights else None), checked_value("min_count", options.get("min_count") or 0)
        return cls(rule, checked_value("size", size), special, weights, scale, by, min_count, memory)

    @property
    def rows(self) -> Rows:
        """The rows of the count that are needed."""
        return Rows() if self.by else Rows(min_count=self.min_count)

    def factor(self, group: str) -> int:
        return math.ceil(self.scale * self.weights.get(_name_of(group), 1))

    def check_groups(self, groups: Iterable[str]) -> None:
        known = sorted(map(_name_of, groups))
        for name in self.weights.keys() - known:
            raise NoSuchGroup(
                f"\0--weight\0 names {name!r}, which is no group; name one such as {str(known[:10])[1:-1]}"
            )

    def as_json(self, ids: Mapping[str, int], merges: list[tuple[str, str]]) -> str:
        from cluster.text.pieces import PATTERNS

        as_bytes = {"type": "ByteLevel", "add_prefix_space": False, "trim_offsets": True, "use_regex": True}
        pattern = {"Regex": PATTERNS[self.rule.tokens]}
        split = {"type": "Split", "pattern": pattern, "behavior": "Isolated", "invert": False}
        in_steps = {"type": "Sequence", "pretokenizers": [split, as_bytes | {"use_regex": False}]}
        flags = {"single_word": False, "lstrip": False, "rstrip": False, "normalized": False, "special": True}
        tokenizer = {
            "version": "1.0",
            "added_tokens": [{"id": ids[token], "content": token, **flags} for token in self.special],
            "pre_tokenizer": as_bytes if self.rule.tokens == "gpt2" else in_steps,
            "decoder": as_bytes,
            "model": {"type": "BPE", "vocab": ids, "merges": merges},
        }
        return json.dumps(tokenizer, ensure_ascii=False) + "\n"


def _name_of(group: str) -> str:
    return group.replace("\0", ",")  # which parts the values of several --by


def _weights(given: Mapping[str, Any] | str | Iterable[str]) -> dict[str, Fraction]:
    items = map("{0[0]}={0[1]}".format, given.items()) if isinstance(given, Mapping) else given
    weights: dict[str, Fraction] = {}
    for item in checked_value("weight", items):
        try:
            name, number = item.rsplit("=", 1)
            if name in weights or weights.setdefault(name, Fraction(number)) < 0:
                raise ValueError
        except (ValueError, ZeroDivisionError):
            raise UsageError(
                f"\0--weight\0 takes each group once, with a number of 0 or more, as in fr=3 or en=0.5; not {item!r}"
            ) from None
    return weights
