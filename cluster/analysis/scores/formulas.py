"""The measures of keyness and of association, as docs/questions.md gives them. Each takes and gives whole columns."""

from __future__ import annotations

import numpy as np
from numpy.typing import ArrayLike


def per_million(count: ArrayLike, tokens: int) -> np.ndarray:
    return _real(count) * 1e6 / tokens


def keyness(a: ArrayLike, b: ArrayLike, tokens_a: int, tokens_b: int) -> np.ndarray:
    """Rayson and Garside's log-likelihood, over a key's counts in two corpora."""
    a, b = _real(a), _real(b)
    share = (a + b) / float(tokens_a + tokens_b)
    excess = (a * tokens_b - b * tokens_a) / float(tokens_a + tokens_b)
    return np.maximum(2 * (_term(a, excess, share * tokens_a) + _term(b, -excess, share * tokens_b)), 0)


def log_ratio(a: ArrayLike, b: ArrayLike, tokens_a: int, tokens_b: int) -> np.ndarray:
    """The binary logarithm of the ratio of a key's two relative frequencies. A count of 0 is taken as 0.5."""
    return np.log2(np.maximum(_real(a), 0.5) * tokens_b / (np.maximum(_real(b), 0.5) * tokens_a))


# In the rest, a pair was counted `count` times among `total` pairs, of which `first` have its first word first and
# `second` its second word second.


def pmi(count: ArrayLike, first: ArrayLike, second: ArrayLike, total: float) -> np.ndarray:
    """Pointwise mutual information, in bits."""
    return np.log2(_real(count) * total / (_real(first) * second))


def t_score(count: ArrayLike, first: ArrayLike, second: ArrayLike, total: float) -> np.ndarray:
    return (_real(count) - _real(first) * second / total) / np.sqrt(_real(count))


def log_likelihood(count: ArrayLike, first: ArrayLike, second: ArrayLike, total: float) -> np.ndarray:
    """Dunning's G², over the four cells of the pair's contingency table."""
    count, first, second = _real(count), _real(first), _real(second)
    excess, not_first, not_second = count - first * second / total, total - first, total - second
    both = _term(count, excess, first * second / total)
    only_first = _term(first - count, -excess, first * not_second / total)
    only_second = _term(second - count, -excess, not_first * second / total)
    neither = _term(total - (first + second) + count, excess, not_first * not_second / total)
    return np.maximum(2 * (both + (only_first + only_second) + neither), 0)


def log_dice(count: ArrayLike, first: ArrayLike, second: ArrayLike, total: float) -> np.ndarray:
    """Rychlý's logDice, which is 14 at most and does not depend on `total`."""
    return 14 + np.log2(2 * _real(count) / (_real(first) + second))


def _term(observed: np.ndarray, excess: np.ndarray, expected: np.ndarray) -> np.ndarray:
    """Returns O ln(O / E), or 0 where O is. It takes O − E as well, since O / E loses its digits in a large cell."""
    with np.errstate(divide="ignore", invalid="ignore"):
        return np.where(observed > 0, observed * np.log1p(excess / expected), 0)


def _real(column: ArrayLike) -> np.ndarray:
    return np.asarray(column, np.float64)
