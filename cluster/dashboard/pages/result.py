"""The page of one result: its charts, its table and its tree.

The address holds the page's state: `tick` for each click in the tree, `open` for each folder toggled, `from` for the
page of a large folder, `file` and `search` for the two searches, `page`, and the ranking's
filters.
"""

from __future__ import annotations

import math
from collections.abc import Mapping
from dataclasses import replace
from functools import lru_cache
from typing import Any

from starlette.responses import Response

from cluster.dashboard import charts, tree
from cluster.dashboard.backend import Backend
from cluster.dashboard.cache import KEPT, Answer, OpenResult
from cluster.dashboard.fields import Fields
from cluster.dashboard.labels import unspelled
from cluster.dashboard.operations import Operation
from cluster.dashboard.rendering import download_of, render
from cluster.options import Rows
from cluster.ranking import filtering
from cluster.results.catalogue import Damaged
from cluster.results.listing import ResultState, list_results
from cluster.results.selecting import ProgressCallback, Selection

ROWS = 12


class SelectionSum:
    """The sum of a selection, less what `filters` leave out, with its charts. Making one is the slow part."""

    def __init__(self, selection: Selection, filters: Mapping[str, Any], progress: ProgressCallback) -> None:
        self.ranking = ranking = selection.ranking(progress=progress, **filters)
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
            opened = backend.cache.open(name)
            shown = _summed(opened, query)
            table = shown.value and _table(shown.value, query)
            return render_selection(
                backend, "result.html", opened, query, shown=shown, table=table, files=file_lines(opened, query)
            )
        except Damaged as damage:  # inside a file, where a listing does not look
            summary = replace(summary, state=ResultState.DAMAGED, error=str(damage))
    return render(backend, "unready.html", summary=summary)


def render_selection(backend: Backend, template: str, opened: OpenResult, query: Fields, **values: Any) -> Response:
    """Renders a page that extends selection.html."""
    [summary], clicks = list_results([opened.result.name]), query.clicks()
    values |= {"selection": opened.select(clicks), "ticked": opened.ticked(clicks), "lost": opened.ticks(clicks).lost}
    return render(backend, template, query=query, summary=summary, catalogue=opened.result.catalogue, **values)


def download(backend: Backend, query: Fields, name: str) -> Response:
    """Sends every row of the selection that passes the filters, as `cluster show -o` writes it."""
    ranking = backend.cache.open(name).select(query.clicks()).ranking(**query.filters())
    return download_of(ranking.batches(), ranking.schema, name, query)


def file_lines(opened: OpenResult, query: Fields, suffix: str = "") -> dict[str, Any] | None:
    """Returns the lines of a result's tree, if it has one. The names of its state in the address end in `suffix`."""
    if opened.result.catalogue.by is None:
        return None
    ticks = opened.ticks(query.clicks(suffix))
    if text := query.text(f"file{suffix}"):
        entries, matches = opened.result.search(text, tree.PAGE)
        found = tree.found(opened.readable(entries), ticks, has_folders=opened.result.index.has_folders)
        return {"lines": list(found), "matches": matches}
    pages = (value.partition(":") for value in query.getlist(f"from{suffix}"))
    starts = {folder: int(start[:18]) for start, _, folder in pages if start.isdecimal()}
    return {"lines": list(tree.lines(opened.children, ticks, query.getlist(f"open{suffix}"), starts)), "matches": None}


def _summed(opened: OpenResult, query: Fields) -> Answer:
    def work(operation: Operation) -> SelectionSum:
        return SelectionSum(opened.select(query.clicks()), query.filters(), operation.progress)

    return opened.answer(query, ("sum", query.clicks(), *query.typed_filters().items()), work)


def _table(summed: SelectionSum, query: Fields) -> dict[str, Any]:
    typed = query.get("search", "")
    search = unspelled(typed) if summed.page(0, 0, unspelled(typed)).matches else typed
    matches = summed.page(0, 0, search).matches
    pages = max(1, -(-matches // ROWS))
    number = _nearest_page(query.get("page", ""), pages)
    rows = summed.page((number - 1) * ROWS, ROWS, search).rows
    coverage = summed.coverage(tuple(row.rank for row in rows))
    sought = search and summed.searched(search)[0]
    return {"rows": rows, "coverage": coverage, "matches": matches, "number": number, "pages": pages, "sought": sought}


def _nearest_page(typed: str, pages: int) -> int:
    try:
        return math.floor(min(max(float(typed.replace(",", "")), 1), pages))
    except ValueError:
        return 1
