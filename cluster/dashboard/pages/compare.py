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
from cluster.dashboard.fields import Fields
from cluster.dashboard.labels import visible
from cluster.dashboard.operations import Operation
from cluster.dashboard.rendering import download_of, render
from cluster.dashboard.view import ResultView
from cluster.errors import UsageError
from cluster.output.figures import first_names
from cluster.results.listing import list_results
from cluster.results.selecting import silent

KEYWORDS = 20  # of each side
COMMONEST = 700  # of each side, which are plotted behind the keywords


class Compared(NamedTuple):
    keywords: Sequence[list[dict[str, Any]]]  # this and the next are for each side
    titles: Sequence[str]
    chart: charts.Chart


def show(backend: Backend, query: Fields) -> Response:
    names = [summary.name for summary in list_results() if summary.is_stored and not summary.error]
    sides = {letter: _side(backend, query, letter) for letter in "ab" if query.get(letter) in names}
    answer = None
    if len({(side.opened, side.ticks.paths) for side in sides.values()}) == 2:
        (a, b), filters = sides.values(), query.typed_filters().items()
        answer = a.answer(partial(_compare, a, b), "compare", b.name, b.clicks, *filters, version=b.opened)
    return render(backend, "compare.html", query=query, names=names, sides=sides, answer=answer)


def download(backend: Backend, query: Fields) -> Response:
    """Sends every row, as `cluster compare -o` writes it."""
    a, b = (_side(backend, query, letter) for letter in "ab")
    comparison = Comparison(a.selection, b.selection, query.filters(), silent)
    return download_of(comparison.batches(), COLUMNS, f"{a.name}-{b.name}", query)


def _side(backend: Backend, query: Fields, letter: str) -> ResultView:
    return ResultView(backend, query, query.needed(letter, "choose two results"), f"-{letter}")


def _compare(a: ResultView, b: ResultView, operation: Operation) -> Compared:
    comparison = Comparison(a.selection, b.selection, a.query.filters(), operation.progress)
    keywords = [table.to_pylist() for table in comparison.keywords(KEYWORDS)]
    others = comparison.commonest(COMMONEST).to_pylist()
    if not (others or any(keywords)):
        raise UsageError("the filters leave no key of either side; loosen them")
    shared = os.path.commonprefix(a.ticked + b.ticked).rfind("/") + 1  # noqa: RUF071
    titles = _title(a, shared), _title(b, shared)
    return Compared(keywords, titles, charts.scatter(keywords, others, *titles))


def _title(side: ResultView, shared: int) -> str:
    """Names a side briefly: without the first `shared` characters of its paths, and cut in the middle."""
    paths = [path[shared:] for path in side.ticked]
    title = visible(f"{side.name}: {first_names(paths, most=2)}" if paths else side.name)
    return title if len(title) <= 50 else f"{title[:18]}…{title[-31:]}"
