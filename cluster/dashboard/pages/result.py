"""The page of one result: its charts, its table and its tree.

The address holds the page's state: `tick` for each click in the tree, `open` for each folder toggled, `from` for the
page of a large folder, `file` and `search` for the two searches, and `page`.
"""

from __future__ import annotations

import os
import tempfile
from collections.abc import Iterator
from dataclasses import replace
from typing import Any, BinaryIO
from urllib.parse import quote, urlencode

from starlette.responses import Response, StreamingResponse

from cluster import config
from cluster.dashboard import tree
from cluster.dashboard.backend import Backend
from cluster.dashboard.cache import OpenResult, SelectionSum
from cluster.dashboard.fields import Fields
from cluster.dashboard.rendering import render
from cluster.options import require_choice
from cluster.output import write_file
from cluster.results.catalogue import Damaged
from cluster.results.listing import ResultState, Summary, list_results

ROWS = 12
DOWNLOADS = ("csv", "tsv", "jsonl", "parquet")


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
    opened, clicks = backend.cache.open(summary.name, summary.catalogue), tuple(query.getlist("tick"))
    shown = backend.cache.show(opened, clicks)
    return render(
        backend,
        "result.html",
        summary=summary,
        catalogue=opened.result.catalogue,
        query=query,
        ticked=opened.ticks(clicks).whole,
        lost=opened.ticks(clicks).lost,
        sums=[operation for operation in backend.sums if operation.page == summary.name],
        shown=shown,
        table=shown.sum and _table(shown.sum, query),
        files=_files(opened, clicks, query) if opened.result.catalogue.by is not None else None,
        downloads={kind: urlencode({"format": kind, "tick": clicks}, doseq=True) for kind in DOWNLOADS},
    )


def download(backend: Backend, query: Fields, name: str) -> Response:
    """Sends every row of the selection, as `cluster show -o` writes it."""
    kind, clicks = query.get("format", "tsv"), tuple(query.getlist("tick"))
    require_choice("the format", kind, DOWNLOADS)
    opened = _opened(backend, name)
    shown = backend.cache.show(opened, clicks)
    if shown.sum and not shown.step and not shown.error:
        ranking = shown.sum.ranking
    else:
        ranking = opened.result.select(opened.ticks(clicks).paths).ranking()
    # Whole before the first byte is sent, so that a failure is an error and never a short file.
    with tempfile.TemporaryDirectory(prefix="cluster-") as folder:
        path = os.path.join(folder, f"counts.{kind}")
        write_file(ranking.batches(), ranking.schema, path)
        headers = {
            "Content-Disposition": f"attachment; filename*=UTF-8''{quote(f'{name}.{kind}')}",
            "Content-Length": str(os.path.getsize(path)),
        }
        return StreamingResponse(_sent(open(path, "rb")), headers=headers, media_type="application/octet-stream")


def parts_of(backend: Backend, name: str, fields: Fields) -> list[str]:
    """Lists the ticked files and folders, as `cluster sum` takes them."""
    return [f"{name}:{path}" for path in _opened(backend, name).ticks(tuple(fields.getlist("tick"))).whole]


def _opened(backend: Backend, name: str) -> OpenResult:
    [summary] = list_results([name])
    return backend.cache.open(summary.name, summary.catalogue)


def _table(summed: SelectionSum, query: Fields) -> dict[str, Any]:
    search = query.get("search", "")
    matches = summed.page(0, 0, search).matches
    pages = max(1, -(-matches // ROWS))
    number = min(max(query.number("page") or 1, 1), pages)
    rows = summed.page((number - 1) * ROWS, ROWS, search).rows
    return {"rows": rows, "matches": matches, "number": number, "pages": pages}


def _files(opened: OpenResult, clicks: tuple[str, ...], query: Fields) -> dict[str, Any]:
    if text := query.text("file"):
        entries, matches = opened.result.search(text, tree.PAGE)
        found = tree.found(entries, opened.ticks(clicks), has_folders=opened.result.index.has_folders)
        return {"lines": list(found), "matches": matches}
    pages = (value.partition(":") for value in query.getlist("from"))
    starts = {folder: int(start[:18]) for start, _, folder in pages if start.isdecimal()}
    lines = tree.lines(opened.children, opened.ticks(clicks), query.getlist("open"), starts)
    return {"lines": list(lines), "matches": None}


def _sent(file: BinaryIO) -> Iterator[bytes]:
    with file:
        while chunk := file.read(config.MIB):
            yield chunk
