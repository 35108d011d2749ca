"""The page of one result: its charts, its table and its tree.

The address holds a selection, and `search`, `page` and the ranking's filters.
"""

from __future__ import annotations

import math
from contextlib import suppress
from dataclasses import replace
from functools import lru_cache, partial
from typing import Any

from starlette.responses import Response

from cluster.dashboard import charts
from cluster.dashboard.backend import Backend
from cluster.dashboard.cache import KEPT
from cluster.dashboard.fields import Fields
from cluster.dashboard.labels import unspelled
from cluster.dashboard.operations import Operation
from cluster.dashboard.rendering import download_of, render
from cluster.dashboard.view import ResultView
from cluster.options import Rows
from cluster.ranking import filtering
from cluster.results.catalogue import Damaged
from cluster.results.listing import ResultState, list_results

ROWS = 12


class SelectionSum:
    """The sum of a selection, less what the filters leave out, with its charts. Making one is the slow part."""

    def __init__(self, view: ResultView, operation: Operation) -> None:
        selection = view.selection
        self.ranking = ranking = selection.ranking(progress=operation.progress, **view.query.filters())
        self.page, self.coverage = lru_cache(KEPT)(ranking.page), lru_cache(KEPT)(ranking.coverage)
        self.searched = lru_cache(KEPT)(ranking.searched)
        self.top = charts.top(self.page(0, charts.TOP).rows, selection.tokens)
        self.ranks = charts.log_log(ranking.sample(), selection.tokens)
        self.classes: dict[str, int] = {}
        if selection.rule.unit == "character":
            batches = filtering.select(ranking.batches(), Rows(classes=True), rule=selection.rule, grouped=False)
            self.classes = {row["key"]: row["count"] for batch in batches for row in batch.to_pylist()}


def show(backend: Backend, query: Fields, name: str) -> Response:
    [summary] = list_results([name])
    if summary.is_stored and not summary.error:
        try:
            view = ResultView(backend, query, name)
            shown = view.answer(partial(SelectionSum, view), "sum", *query.typed_filters().items())
            table = shown.value and _table(shown.value, query)
            return render_selection(backend, "result.html", view, shown=shown, table=table)
        except Damaged as damage:  # inside a file, where a listing does not look
            summary = replace(summary, state=ResultState.DAMAGED, error=str(damage))
    return render(backend, "unready.html", summary=summary)


def render_selection(backend: Backend, template: str, view: ResultView, **values: Any) -> Response:
    """Renders a page that extends selection.html. It can name each attribute of the view."""
    return render(backend, template, view=view, summary=list_results([view.name])[0], **vars(view), **values)


def download(backend: Backend, query: Fields, name: str) -> Response:
    """Sends every row of the selection that passes the filters, as `cluster show -o` writes it."""
    ranking = ResultView(backend, query, name).selection.ranking(**query.filters())
    return download_of(ranking.batches(), ranking.schema, name, query)


def _table(summed: SelectionSum, query: Fields) -> dict[str, Any]:
    typed = query.get("search", "")
    search = unspelled(typed) if summed.page(0, 0, unspelled(typed)).matches else typed
    matches = summed.page(0, 0, search).matches
    number, pages = 1, max(1, math.ceil(matches / ROWS))
    with suppress(ValueError):
        number = math.floor(min(max(float(query.get("page", "").replace(",", "")), 1), pages))
    rows = summed.page((number - 1) * ROWS, ROWS, search).rows
    coverage = summed.coverage(tuple(row.rank for row in rows))
    sought = search and summed.searched(search)[0]
    return {"rows": rows, "coverage": coverage, "matches": matches, "number": number, "pages": pages, "sought": sought}
