"""The checked settings of a training, and the way from counts of pieces to a tokenizer.json."""

from __future__ import annotations

import json
import math
import time
from collections.abc import Collection, Iterable, Iterator, Mapping
from dataclasses import dataclass
from fractions import Fraction
from typing import TYPE_CHECKING, Any

from cluster import config
from cluster.errors import NoResult, UsageError
from cluster.model import JobKind, JobState, JobStatus, Observer, StageStatus
from cluster.options import Rows, Rule, Sizing
from cluster.options.values import checked_value, groupings_of

if TYPE_CHECKING:
    import pyarrow as pa

_FINEST = 10**6  # weights are exact if they have a common denominator up to this, and are otherwise rounded up to it


@dataclass(frozen=True)
class Recipe:
    tokens: str
    size: int
    special: tuple[str, ...]
    weights: Mapping[str, Fraction]
    by: tuple[str, ...]  # empty without weights, as the groups then make no difference
    min_count: int
    memory: int

    @classmethod
    def of(cls, options: Mapping[str, Any]) -> Recipe:
        from cluster.text.pieces import BYTE_CHARS

        if options.get("size") is None:
            raise UsageError("the vocabulary's size is missing; give \0--size 32000\0 or the like")
        size, special = checked_value("size", options["size"]), checked_value("special", options.get("special") or ())
        for token in {"", *BYTE_CHARS}.intersection(special):
            raise UsageError(f"\0--special\0 {token!r} is empty or the token of a byte; give a longer one")
        if size < (least := len(special) + len(BYTE_CHARS)):
            raise UsageError(f"\0--size {size}\0 is below the 256 bytes and any special tokens; give {least} or more")
        weights, by = _weights(options.get("weight") or ()), groupings_of(options.get("by"))
        if weights and not by:
            raise UsageError("\0--weight\0 is for groups, and there are none; count the pieces with \0--by\0")
        min_count = checked_value("min_count", options.get("min_count") or 0)
        return cls(
            options["tokens"],
            size,
            special,
            weights,
            by if weights else (),
            min_count,
            Sizing.of(options).memory if options.get("memory") else config.memory() // 2,
        )

    @property
    def rows(self) -> Rows:
        """The rows of the count that are needed."""
        return Rows(min_count=1 if self.by else max(self.min_count, 1))

    def check_groups(self, groups: Collection[str], error: type[Exception] = UsageError) -> None:
        known = sorted(map(self._name_of, groups))
        for name in sorted(self.weights.keys() - known):
            raise error(f"\0--weight\0 names {name!r}, which is no group; name one such as {str(known[:10])[1:-1]}")

    def train(self, ranking: Iterable[pa.RecordBatch], observer: Observer) -> str:
        """Returns the tokenizer.json for a ranking of pieces, which has groups if there are weights."""
        from cluster.analysis.training.merging import TooManyPieces, learn
        from cluster.ranking.counts import Counts
        from cluster.ranking.summing import rank

        began, scale = time.time(), min(math.lcm(*(each.denominator for each in self.weights.values())), _FINEST)

        def report(done: int, state: JobState = JobState.RUNNING) -> None:
            stage = StageStatus("merge", self.size, done, running=1)
            observer.update(JobStatus("", state, "", JobKind.TRAINING, [stage], began, time.time() - began))

        if self.by:
            rows, rule = Rows(min_count=self.min_count * scale), Rule(tokens=self.tokens)
            ranking = rank(
                self._weighted(ranking, scale), rows, rule=rule, grouped=False, memory=self.memory // 2
            ).chunks
        try:
            tokens, merges = learn(map(Counts.from_arrow, ranking), self.size, self.special, self.memory, report)
        except TooManyPieces as error:
            too_rare, needed = error.args
            raise NoResult(
                f"the pieces don't fit \0--memory\0; drop the rarest with \0--min-count {too_rare // scale + 1}\0"
                + (f", or give \0--memory {needed}M\0" if needed else "")
            ) from None
        report(len(tokens), JobState.DONE)
        if len(tokens) < self.size:
            observer.note(f"no pair is left to merge, so there are {len(tokens):,} tokens, not {self.size:,}")
        return self._as_json(tokens, merges)

    def _name_of(self, group: str) -> str:
        from cluster.ranking.groups import values_of

        return ",".join(values_of(group)) if len(self.by) > 1 else group

    def _weighted(self, ranking: Iterable[pa.RecordBatch], scale: int) -> Iterator[pa.RecordBatch]:
        """Yields the counts without their groups, times their weights and `scale`."""
        from cluster.ranking.counts import Counts

        groups, total = set(), 0
        for part in (part for batch in ranking for part in Counts.from_arrow(batch).by_group()):
            groups.add(group := part.first_group())
            factor = math.ceil(scale * self.weights.get(self._name_of(group), 1))
            if (total := total + factor * int(part.counts.sum())) >= 2**63:
                raise NoResult("the weighted counts pass 64 bits; give smaller or rounder weights")
            yield Counts(None, part.keys, part.counts * factor).to_arrow()
        self.check_groups(groups, NoResult)

    def _as_json(self, tokens: list[str], merges: list[tuple[str, str]]) -> str:
        from cluster.text.pieces import PATTERNS

        as_bytes = {"type": "ByteLevel", "add_prefix_space": False, "trim_offsets": True, "use_regex": True}
        split = {"type": "Split", "pattern": {"Regex": PATTERNS[self.tokens]}, "behavior": "Isolated", "invert": False}
        in_steps = {"type": "Sequence", "pretokenizers": [split, as_bytes | {"use_regex": False}]}
        flags = dict.fromkeys(["single_word", "lstrip", "rstrip", "normalized"], False) | {"special": True}
        tokenizer = {
            "version": "1.0",
            "added_tokens": [{"id": id, "content": token, **flags} for id, token in enumerate(self.special)],
            "normalizer": None,
            "pre_tokenizer": as_bytes if self.tokens == "gpt2" else in_steps,
            "post_processor": None,
            "decoder": as_bytes,
            "model": {"type": "BPE", "vocab": {token: id for id, token in enumerate(tokens)}, "merges": merges},
        }
        return json.dumps(tokenizer, ensure_ascii=False) + "\n"


def _weights(given: Mapping[str, Any] | str | Iterable[str]) -> dict[str, Fraction]:
    items = [f"{name}={value}" for name, value in given.items()] if isinstance(given, Mapping) else given
    weights = {}
    for item in checked_value("weight", items):
        name, equals, number = item.rpartition("=")
        try:
            if not equals or name in weights or Fraction(number) < 0:
                raise ValueError
        except (ValueError, ZeroDivisionError):
            raise UsageError(
                f"\0--weight\0 takes each group once, with a number of 0 or more, as in fr=3 or en=0.5; not {item!r}"
            ) from None
        weights[name] = Fraction(number)
    return weights
