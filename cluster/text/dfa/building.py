"""Builds a pattern's DFA, by the subset construction over a nondeterministic automaton (NFA).

A DFA state lists the NFA's states in the order in which a backtracking search would try them. Those after a match are
dropped, and so the longest match that remains is the one which that search finds.
"""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import regex

from cluster.text.dfa.syntax import (
    Alternation,
    CharSet,
    Concatenation,
    Expression,
    Lookaround,
    Repetition,
    Unsupported,
)
from cluster.text.kernels import CODES

# These keep the building to some tenths of a second.
MOST_NFA_STATES, MOST_SETS, MOST_CLASSES, MOST_STEPS = 2000, 64, 256, 500_000

_MATCH = 0  # the NFA's last state
_Sets = frozenset[str]  # the patterns of those that hold a character


class Dfa(NamedTuple):
    """Tables for `text/kernels/dfa.py`. Characters that are in the same sets form a class."""

    classes: np.ndarray  # of each code point; line ends are EDGE
    # A row for each state, a column for each class. An entry is twice the start of the next state's row, plus 1 if a
    # match ends before this character. Row 0 is the dead state; it lists the state to start in after each class.
    moves: np.ndarray
    begins: np.ndarray  # for each byte, whether a match can begin with it
    within: np.ndarray  # and whether one can hold it
    required: bytes  # the ASCII characters that every match holds
    looks_behind: bool


class _Nfa:
    """A pattern's nondeterministic automaton.

    Each state is a test and the state that follows it, or no test and several, the preferred one first.
    """

    def __init__(self, expression: Expression) -> None:
        self.states: list[tuple[CharSet | Lookaround | None, list[int]]] = [(None, [])]
        self.start, self._steps = self._before(expression, _MATCH), 0

    def step(self, states: Sequence[int], before: _Sets, after: _Sets) -> tuple[tuple[int, ...], bool]:
        """Returns the states beyond the next character, and whether a match ends before it."""
        reached: dict[int, None] = {}
        waiting, seen = list(reversed(states)), set()
        while waiting and (state := waiting.pop()) != _MATCH:
            self._steps += 1
            if self._steps > MOST_STEPS:
                raise Unsupported
            if state not in seen:
                seen.add(state)
                test, following = self.states[state]
                if isinstance(test, CharSet):
                    reached |= dict.fromkeys(following if test.pattern in after else [])
                elif test is None or (test.pattern in (before if test.behind else after)) == test.wanted:
                    waiting += reversed(following)
        return tuple(reached), state == _MATCH

    def _add(self, test: CharSet | Lookaround | None, following: list[int]) -> int:
        if len(self.states) == MOST_NFA_STATES:
            raise Unsupported
        self.states.append((test, following))
        return len(self.states) - 1

    def _before(self, expression: Expression, then: int) -> int:
        """Returns a state that matches the expression, and goes on to `then`."""
        match expression:
            case Concatenation(parts):
                for part in reversed(parts):
                    then = self._before(part, then)
                return then
            case Alternation(choices):
                starts = [self._before(choice, then) for choice in choices]
                return self._add(None, starts) if len(starts) > 1 else starts[0]
            case Repetition(part, least, most, lazy):
                start = then
                for _ in range(1 if most is None else most - least):
                    fork = self._add(None, [])
                    again = self._before(part, fork if most is None else start)
                    self.states[start := fork][1].extend([then, again] if lazy else [again, then])
                return self._before(Concatenation((part,) * least), start)
        return self._add(expression, [then])


def build_dfa(expression: Expression, alphabet: str | None = None) -> Dfa:
    """Compiles a parsed pattern to a deterministic automaton, or raises Unsupported.

    With an alphabet, which starts with all of ASCII, `classes` has only its characters, and line ends are no EDGE.
    """
    nfa = _Nfa(expression)
    tests = [test for test, _ in nfa.states if test]
    classes, members = _classes(sorted({test.pattern for test in tests}), alphabet)
    looked_back_at = {test.pattern for test in tests if isinstance(test, Lookaround) and test.behind}
    states: list[tuple[tuple[int, ...], _Sets]] = []
    numbers: dict[tuple[tuple[int, ...], _Sets], int] = {}

    def number(nfa_states: tuple[int, ...], after: _Sets) -> int:
        state = nfa_states, after & looked_back_at
        if nfa_states and state not in numbers:
            states.append(state)
            numbers[state] = len(states)
        return numbers.get(state, 0)

    rows, ends = [[number((nfa.start,), sets) for sets in members]], [[False] * len(members)]
    for nfa_states, before in states:  # it grows meanwhile
        steps = [nfa.step(nfa_states, before, sets) for sets in members]
        rows.append([number(reached, sets) for (reached, _), sets in zip(steps, members, strict=True)])
        ends.append([matched for _, matched in steps])
    following, matches = np.array(rows), np.array(ends)
    alone = [code for code in range(0x80) if np.count_nonzero(classes == classes[code]) == 1]
    return Dfa(
        classes,
        (2 * len(members) * following + matches).astype(np.uint32),
        _bytes_of(classes, following[following[0]].max(axis=0) > 0, 0xC2),
        _bytes_of(classes, following[1:].max(axis=0) > 0, 0x80),
        bytes(code for code in alone if not _matches_without(following, matches, classes[code])),
        bool(looked_back_at),
    )


def _classes(patterns: Sequence[str], alphabet: str | None) -> tuple[np.ndarray, list[_Sets]]:
    """Returns each code point's class, and for each class the sets that hold it."""
    if len(patterns) > MOST_SETS:
        raise Unsupported
    everything = alphabet or np.arange(CODES, dtype="<u4").tobytes().decode("utf-32-le", "surrogatepass")
    held = np.zeros(len(everything), np.uint64)  # for each character, a bit for each set that holds it
    for bit, pattern in enumerate(patterns):
        for run in regex.finditer(pattern + "+", everything):
            held[run.start() : run.end()] |= 1 << bit
    if not alphabet:
        held[list(b"\r\n")] = 0
    kinds = sorted({0, *held[np.append(True, held[1:] != held[:-1])].tolist()})  # the first is EDGE
    if len(kinds) > MOST_CLASSES:
        raise Unsupported
    members = [frozenset(each for bit, each in enumerate(patterns) if kind >> bit & 1) for kind in kinds]
    return np.searchsorted(np.array(kinds, np.uint64), held).astype(np.uint8), members


def _bytes_of(classes: np.ndarray, chosen: np.ndarray, first_high: int) -> np.ndarray:
    """Marks the bytes of the chosen classes. If they hold any character beyond ASCII, that is all from `first_high`."""
    marks = np.zeros(256, np.uint8)
    marks[:0x80], marks[first_high:0xF5] = chosen[classes[:0x80]], chosen[classes[0x80:]].any()
    return marks


def _matches_without(following: np.ndarray, matches: np.ndarray, left_out: int) -> bool:
    others, reached = np.delete(following, left_out, axis=1), set(following[0].tolist())
    waiting = list(reached)
    while waiting:
        found = set(others[waiting.pop()].tolist()) - reached - {0}
        reached |= found
        waiting += found
    return bool(matches[list(reached)].any())
