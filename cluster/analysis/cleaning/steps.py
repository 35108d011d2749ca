"""The steps of a cleaning job, as its options give them. It is light on imports, to report mistakes at once."""

from __future__ import annotations

import math
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, Self

from cluster.analysis.cleaning.kernels import MOST_BINS
from cluster.errors import UsageError
from cluster.options import OPTIONS
from cluster.options.values import Settings

# Why a document is removed, in the order of the steps. The report leaves out the last, which --lenient has skipped.
REASONS = ("where", "short", "overlap", "exact", "near", "empty", "malformed")

# Tallies. The names of the first two go on with a reason.
REMOVED_DOCUMENTS, REMOVED_BYTES = "removed:", "removed bytes:"
DOCUMENTS, TEXT_BYTES, UNCOMPARED = "documents", "text bytes", "uncompared"
DELETED_LINES, LINE_BYTES = "deleted lines", "line bytes"  # the bytes are only of the documents that are kept

MOST_MISSED = 0.003  # of the pairs just at the limit, the share that may have no band in common
MOST_HEADS = 32  # a document is compared with this many of each of its buckets' first documents

_PARTNERS = {"phrases": "overlap", "overlap": "phrases", "phrases_field": "phrases", "phrases_id": "phrases"}


@dataclass(frozen=True)
class CleaningSteps(Settings):
    """The steps but for --where, which belongs to the reading, and the list of phrases."""

    min_words: int | None = None
    duplicates: str | None = None
    similarity: float = 0.8
    repeated_lines: int | None = None

    @classmethod
    def of(cls, options: Mapping[str, Any]) -> Self:
        given = {name for name, value in options.items() if value is not None and (name == "phrases" or value != ())}
        for name in given & _PARTNERS.keys():
            if _PARTNERS[name] not in given:
                raise UsageError(f"\0{OPTIONS[name].flag}\0 needs \0--{_PARTNERS[name]}\0; add that, or leave it out")
        if "similarity" in given and options.get("duplicates") != "near":
            raise UsageError("\0--similarity\0 needs \0--duplicates near\0; add that, or leave it out")
        if not (options.get("where") or given & {"min_words", "overlap", "duplicates", "repeated_lines"}):
            raise UsageError(
                "name what to remove, with \0--duplicates near\0, \0--duplicates exact\0, \0--phrases\0 and "
                "\0--overlap\0, \0--repeated-lines\0, \0--min-words\0 or \0--where\0"
            )
        steps = super().of(options)
        if not 0.5 <= steps.similarity <= 1:
            raise UsageError(f"\0--similarity\0 must be from 0.5 to 1, not {steps.similarity!r}")
        return steps

    @property
    def is_near(self) -> bool:
        return self.duplicates == "near"


def bands_for(similarity: float) -> tuple[int, int]:
    """Returns how many bands a sketch has, and their width: the widest that miss few enough of the similar pairs."""
    for width in range(MOST_BINS, 0, -1):
        missed = max(1 - similarity**width, MOST_MISSED)  # by one band
        if missed < 1 and (bands := math.ceil(math.log(MOST_MISSED, missed))) * width <= MOST_BINS:
            break
    return bands, width
