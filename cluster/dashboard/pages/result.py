"""The page of one result: its charts, its table and its tree.

The address holds the page's state: `tick` for each click in the tree, `open` for each folder toggled, `from` for the
page of a large folder, `file` and `search` for the two searches, `page`, and the ranking's
filters. With `svg`, the answer is the chart of that name as a file.
"""

from __future__ import annotations

import math
from dataclasses import replace
from typing import Any

from starlette.responses import Response

from cluster.dashboard import tree
from cluster.dashboard.backend import Backend
from cluster.dashboard.cache import Answer, OpenResult, SelectionSum
from cluster.dashboard.fields import Fields
from cluster.dashboard.rendering import download_of, figure, render
from cluster.errors import UsageError
from cluster.results.catalogue import Damaged
from cluster.results.listing import ResultState, Summary, list_results

ROWS = 12


def show(backend: Backend, query: Fields, name: str) -> Response:
    [summary] = list_results([name])
    if summary.is_stored and not summary.error:
        try:
            return _show_stored(backend, query, summary)
        except Damaged as damage:  # inside a file, where a listing does not look
            summary = replace(summary, state=ResultState.DAMAGED, error=str(damage))
    sums = [operation for operation in backend.sums if operation.running and operation.title == summary.name]
    return render(backend, "unready.html", summary=summary, sums=sums)


def _show_stored(backend: Backend, query: Fields, summary: Summary) -> Response:
    opened = backend.cache.open(summary.name, summary.catalogue)
    try:
        shown = _summed(backend, opened, query)
    except UsageError as error:  # the page stays, so that the filter can be mended
        shown = Answer(None, None, str(error))
    if "svg" in query:
        return figure(shown.value.charts.get(query["svg"]) if shown.value else None, f"{summary.name}-{query['svg']}")
    return render_selection(
        backend,
        "result.html",
        opened,
        query,
        sums=[operation for operation in backend.sums if operation.page == summary.name],
        shown=shown,
        table=shown.value and _table(shown.value, query),
        files=file_lines(opened, query),
    )


def render_selection(backend: Backend, template: str, opened: OpenResult, query: Fields, **values: Any) -> Response:
    """Renders a page that extends selection.html."""
    [summary], ticks = list_results([opened.result.name]), opened.ticks(query.clicks())
    values |= {"summary": summary, "catalogue": opened.result.catalogue, "ticked": ticks.whole, "lost": ticks.lost}
    return render(backend, template, query=query, **values)


def download(backend: Backend, query: Fields, name: str) -> Response:
    """Sends every row of the selection that passes the filters, as `cluster show -o` writes it."""
    opened = opened_result(backend, name)
    shown = _summed(backend, opened, query)
    if shown.value and not shown.running and not shown.error:
        ranking = shown.value.ranking
    else:
        ranking = opened.select(query.clicks()).ranking(**query.filters())
    return download_of(ranking.batches(), ranking.schema, name, query)


def parts_of(backend: Backend, name: str, fields: Fields) -> list[str]:
    """Lists the ticked files and folders, as `cluster sum` takes them."""
    return [f"{name}:{path}" for path in opened_result(backend, name).ticks(fields.clicks()).whole]


def opened_result(backend: Backend, name: str) -> OpenResult:
    [summary] = list_results([name])
    return backend.cache.open(summary.name, summary.catalogue)


def file_lines(opened: OpenResult, query: Fields, suffix: str = "") -> dict[str, Any] | None:
    """Returns the lines of a result's tree, if it has one. The names of its state in the address end in `suffix`."""
    if opened.result.catalogue.by is None:
        return None
    ticks = opened.ticks(query.clicks(suffix))
    if text := query.text(f"file{suffix}"):
        entries, matches = opened.result.search(text, tree.PAGE)
        found = tree.found(entries, ticks, has_folders=opened.result.index.has_folders)
        return {"lines": list(found), "matches": matches}
    pages = (value.partition(":") for value in query.getlist(f"from{suffix}"))
    starts = {folder: int(start[:18]) for start, _, folder in pages if start.isdecimal()}
    return {"lines": list(tree.lines(opened.children, ticks, query.getlist(f"open{suffix}"), starts)), "matches": None}


def _summed(backend: Backend, opened: OpenResult, query: Fields) -> Answer[SelectionSum]:
    return backend.cache.show(opened, query.clicks(), query.stopwords_version(), **query.filters())


def _table(summed: SelectionSum, query: Fields) -> dict[str, Any]:
    search = query.get("search", "")
    matches = summed.page(0, 0, search).matches
    pages = max(1, -(-matches // ROWS))
    number = _nearest_page(query.get("page", ""), pages)
    rows = summed.page((number - 1) * ROWS, ROWS, search).rows
    coverage = summed.coverage(tuple(row.rank for row in rows))
    return {"rows": rows, "coverage": coverage, "matches": matches, "number": number, "pages": pages}


def _nearest_page(typed: str, pages: int) -> int:
    try:
        return math.floor(min(max(float(typed.replace(",", "")), 1), pages))
    except ValueError:
        return 1
