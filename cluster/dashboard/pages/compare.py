"""The page that compares two selections.

The address names the results as `a` and `b`. Each has a tree whose state is as on a result's page, under names that
end in `-a` or `-b`. The options of `compare` have their own names.
"""

from __future__ import annotations

import os
from collections.abc import Sequence
from functools import partial
from typing import Any, NamedTuple

from starlette.responses import Response

from cluster.analysis.scores.compare import COLUMNS, Comparison
from cluster.dashboard import charts
from cluster.dashboard.backend import Backend
from cluster.dashboard.cache import OpenResult
from cluster.dashboard.fields import Fields
from cluster.dashboard.labels import visible
from cluster.dashboard.operations import Operation
from cluster.dashboard.pages.result import file_lines
from cluster.dashboard.rendering import download_of, render
from cluster.errors import UsageError
from cluster.results.listing import list_results
from cluster.results.selecting import ProgressCallback, silent

KEYWORDS = 20  # of each side
COMMONEST = 700  # of each side, which are plotted behind the keywords


class Side(NamedTuple):
    letter: str
    opened: OpenResult
    clicks: tuple[str, ...]


class Compared(NamedTuple):
    keywords: Sequence[list[dict[str, Any]]]  # this and the next are for each side
    titles: Sequence[str]
    chart: charts.Chart


def show(backend: Backend, query: Fields) -> Response:
    names = [summary.name for summary in list_results() if summary.is_stored and not summary.error]
    sides = [_side(backend, query, letter) for letter in "ab" if query.get(letter) in names]
    answer = None
    if len(sides) == 2 and len({(side.opened, side.opened.ticks(side.clicks).paths) for side in sides}) == 2:
        question = "compare", query["b"], *(side.clicks for side in sides), *query.typed_filters().items()
        answer = sides[0].opened.answer(query, question, partial(_compare, sides, query), sides[1].opened)
    chosen = {side.letter: side for side in sides}
    return render(backend, "compare.html", query=query, names=names, sides=chosen, file_lines=file_lines, answer=answer)


def download(backend: Backend, query: Fields) -> Response:
    """Sends every row, as `cluster compare -o` writes it."""
    comparison = _comparison([_side(backend, query, letter) for letter in "ab"], query)
    return download_of(comparison.batches(), COLUMNS, f"{query['a']}-{query['b']}", query)


def _side(backend: Backend, query: Fields, letter: str) -> Side:
    return Side(letter, backend.cache.open(query.needed(letter, "choose two results")), query.clicks(f"-{letter}"))


def _comparison(sides: Sequence[Side], query: Fields, progress: ProgressCallback = silent) -> Comparison:
    a, b = (side.opened.select(side.clicks) for side in sides)
    return Comparison(a, b, query.filters(), progress)


def _compare(sides: Sequence[Side], query: Fields, operation: Operation) -> Compared:
    comparison = _comparison(sides, query, operation.progress)
    keywords = [table.to_pylist() for table in comparison.keywords(KEYWORDS)]
    others = comparison.commonest(COMMONEST).to_pylist()
    if not (others or any(keywords)):
        raise UsageError("the filters leave no key of either side; loosen them")
    titles = _titles(sides)
    return Compared(keywords, titles, charts.scatter(keywords, others, [f"A ({titles[0]})", f"B ({titles[1]})"]))


def _titles(sides: Sequence[Side]) -> Sequence[str]:
    """Names the sides briefly, by what tells them apart: without the folders that they share, and cut in the middle."""
    ticked = [side.opened.ticked(side.clicks) for side in sides]
    shared = os.path.commonprefix([*ticked[0], *ticked[1]]).rfind("/") + 1  # noqa: RUF071
    titles = []
    for side, paths in zip(sides, ticked, strict=True):
        listed = ", ".join(path[shared:] for path in paths[:2]) + f" and {len(paths) - 2:,} more" * (len(paths) > 2)
        title = visible(side.opened.result.name + f": {listed}" * bool(paths))
        titles.append(title if len(title) <= 50 else f"{title[:18]}…{title[-31:]}")
    return titles
