"""Runs a pattern's DFA over texts."""

from __future__ import annotations

from functools import lru_cache

import numpy as np

from cluster import native
from cluster.native.library import address
from cluster.text import kernels as k
from cluster.text.dfa.building import Dfa, build_dfa
from cluster.text.dfa.required import required_part
from cluster.text.dfa.syntax import Unsupported, parse

# A search starts anew at each character, so a long stretch that nearly matches costs the square of its length.
STEPS_PER_BYTE, LEAST_STEPS = 200, 1_000_000
_SAMPLE = 4096  # bytes, by which the rarest required character is chosen


@lru_cache(maxsize=8)
def dfa_for(pattern: str, *, only_required: bool = False) -> Dfa | None:
    """Returns the automaton of a pattern or of its `required_part`, if there is one."""
    try:
        return build_dfa(required_part(parse(pattern)) if only_required else parse(pattern))
    except (Unsupported, RecursionError):
        return None


def state_of(dfa: Dfa) -> np.ndarray:
    """Returns what the kernels take. It is good for as long as the automaton lives."""
    state = np.zeros(k.DFA_FIELDS, np.int64)
    state[[k.CLASSES, k.MOVES, k.BEGINS, k.WITHIN]] = [*map(address, (dfa.classes, dfa.moves, dfa.begins, dfa.within))]
    state[k.REQUIRED] = -1
    return state


def keep_matches(
    dfa: Dfa, data: np.ndarray, offsets: np.ndarray, with_line_ends: bool, spans: int = 0
) -> tuple[np.ndarray, np.ndarray] | None:
    """Does as `Matcher.keep_matches`, or returns None if that takes too many steps. `spans` is for MATCH_SPANS."""
    size, sample = int(offsets[-1] - offsets[0]), data[offsets[0] :][:_SAMPLE].tobytes()
    kept, ends = np.empty(2 * size + k.PADDING, np.uint8), np.zeros(len(offsets), np.int64)
    state = state_of(dfa)
    state[k.REQUIRED] = min(dfa.required, key=sample.count, default=-1)
    state[[k.LOOKS_BEHIND, k.WITH_LINE_ENDS]] = dfa.looks_behind, with_line_ends
    state[[k.STEPS_LEFT, k.MATCH_SPANS]] = LEAST_STEPS + STEPS_PER_BYTE * size, spans
    native.load(k.__name__).keep_matches(state, data, offsets, len(offsets) - 1, kept, ends)
    return (kept, ends) if state[k.STEPS_LEFT] >= 0 else None
