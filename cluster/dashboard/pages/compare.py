"""The page that compares two selections.

The address names the results as `a` and `b`. Each has a tree whose state is as on a result's page, under names that
end in `-a` or `-b`. The options of `compare` have their own names.
"""

from __future__ import annotations

from collections.abc import Sequence
from functools import partial
from typing import Any, NamedTuple

from starlette.responses import Response

from cluster.analysis.scores.compare import COLUMNS, Comparison
from cluster.dashboard import charts
from cluster.dashboard.backend import Backend
from cluster.dashboard.cache import OpenResult
from cluster.dashboard.fields import Fields
from cluster.dashboard.operations import Operation
from cluster.dashboard.pages.result import file_lines, opened_result
from cluster.dashboard.rendering import download_of, figure, render
from cluster.errors import Refusal, UsageError
from cluster.results.listing import list_results
from cluster.results.selecting import ProgressCallback, silent

KEYWORDS = 20  # of each side
COMMONEST = 700  # of each side, which are plotted behind the keywords


class Side(NamedTuple):
    letter: str
    opened: OpenResult
    clicks: tuple[str, ...]

    @property
    def title(self) -> str:
        ticks = self.opened.ticks(self.clicks)
        paths = [path or "(none)" for path in sorted(ticks.whole)]
        more = f" and {len(paths) - 3:,} more" * (len(paths) > 3)
        return self.opened.result.name + ("" if ticks.paths is None else f": {', '.join(paths[:3])}{more}")


class Compared(NamedTuple):
    keywords: Sequence[list[dict[str, Any]]]  # this and the next two are for each side
    tokens: Sequence[int]
    refusals: Sequence[list[Refusal]]
    chart: charts.Chart


def show(backend: Backend, query: Fields) -> Response:
    names = [summary.name for summary in list_results() if summary.is_stored and not summary.error]
    sides = [_side(backend, query, letter) for letter in "ab" if query.get(letter) in names]
    answer = None
    if len(sides) == 2 and len({(side.opened, side.opened.ticks(side.clicks).paths) for side in sides}) == 2:
        question = "compare", query["b"], *(side.clicks for side in sides), *query.typed_filters().items()
        version = sides[1].opened, query.stopwords_version()
        answer = backend.cache.answer(sides[0].opened, question, partial(_compare, sides, query), version=version)
    if "svg" in query:
        return figure(answer.value.chart if answer and answer.value else None, f"{query.get('a')}-{query.get('b')}")
    trees = {side.letter: file_lines(side.opened, query, f"-{side.letter}") for side in sides}
    chosen = {side.letter: side for side in sides}
    return render(backend, "compare.html", query=query, names=names, sides=chosen, trees=trees, answer=answer)


def download(backend: Backend, query: Fields) -> Response:
    """Sends every row, as `cluster compare -o` writes it."""
    comparison = _comparison([_side(backend, query, letter) for letter in "ab"], query)
    return download_of(comparison.batches(), COLUMNS, f"{query['a']}-{query['b']}", query)


def _side(backend: Backend, query: Fields, letter: str) -> Side:
    return Side(letter, opened_result(backend, query.needed(letter, "choose two results")), query.clicks(f"-{letter}"))


def _comparison(sides: Sequence[Side], query: Fields, progress: ProgressCallback = silent) -> Comparison:
    a, b = (side.opened.select(side.clicks) for side in sides)
    return Comparison(a, b, query.filters(), progress)


def _compare(sides: Sequence[Side], query: Fields, operation: Operation) -> Compared:
    comparison = _comparison(sides, query, operation.progress)
    keywords = [table.to_pylist() for table in comparison.keywords(KEYWORDS)]
    others, both = comparison.commonest(COMMONEST).to_pylist(), (comparison.a, comparison.b)
    if not (others or any(keywords)):
        raise UsageError("the filters leave no key of either side; loosen them")
    chart = charts.scatter(keywords, others, [f"{side.letter.upper()} ({side.title})" for side in sides])
    return Compared(keywords, [side.tokens for side in both], [side.refusals for side in both], chart)
