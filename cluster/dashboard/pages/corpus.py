"""The pages that read a result's files again: a key's contexts and collocates, and the profile.

Both take a selection as the result's page does. The first also has `key` and `more`, and for the collocates `span`,
`least`, `sort` and `stopwords`.
"""

from __future__ import annotations

import re
from collections.abc import Callable
from contextlib import suppress
from functools import partial
from typing import Any, NamedTuple

import pyarrow as pa
from starlette.responses import Response

from cluster import api, config
from cluster.analysis.corpus import Corpus
from cluster.analysis.stats import profiles
from cluster.dashboard import charts
from cluster.dashboard.backend import Backend
from cluster.dashboard.fields import Fields
from cluster.dashboard.operations import Operation
from cluster.dashboard.pages.result import render_selection
from cluster.dashboard.view import ResultView
from cluster.errors import ClusterError, InputRefused, Refusal

CONTEXTS, MORE_CONTEXTS = 20, 500
CONTEXT = 40  # words on each side; a line shows what fits, until it is opened
COLLOCATES, SPAN = 15, 5
GROUPS = 100
READ_HERE = 256 * config.MIB  # less is read in this process, where it need not wait behind the workers' jobs


class Reread(NamedTuple):
    """What reading the files again gave, and the files that could not take part."""

    table: pa.Table
    refusals: list[Refusal]


def word(backend: Backend, query: Fields, name: str) -> Response:
    view, key = ResultView(backend, query, name), query.get("key", "")
    top = MORE_CONTEXTS if "more" in query else CONTEXTS

    def total(operation: Operation) -> object:
        return view.selection.ranking(match=re.escape(key), progress=operation.progress).page().rows

    def collocates(corpus: Corpus, **placement: Any) -> pa.Table:
        return corpus.collocates(
            key,
            span=query.number("span") or SPAN,
            top=COLLOCATES,
            sort=query.get("sort", "log_dice"),
            min_count=query.number("least") or 1,
            stopwords=query.stopwords(),
            **placement,
        )

    return render_selection(
        backend,
        "word.html",
        view,
        key=key,
        top=top,
        span=SPAN,
        total=view.answer(total, "total", key),
        contexts=_reread(backend, view, partial(Corpus.contexts, key=key, context=CONTEXT, top=top + 1), key, top),
        collocates=_reread(backend, view, collocates, key, *map(query.get, ("span", "least", "sort", "stopwords"))),
    )


def profile(backend: Backend, query: Fields, name: str) -> Response:
    stats = _reread(backend, view := ResultView(backend, query, name), Corpus.stats)
    chart = stats.value and charts.histogram(profiles.binned(stats.value.table["histogram"].combine_chunks()))
    return render_selection(backend, "profile.html", view, stats=stats, chart=chart, most=GROUPS)


def _reread(backend: Backend, view: ResultView, ask: Callable[..., pa.Table], *question: object) -> Operation:
    """Asks the selection's corpus in the background."""

    def work(operation: Operation) -> Reread:
        corpus = Corpus(view.selection)
        placement = {"local": True} if corpus.size <= READ_HERE else backend.placement_options()
        try:
            return Reread(ask(corpus, observer=operation, **placement), [])
        except InputRefused as refused:
            return Reread(refused.table, refused.refusals)
        finally:
            for job_id in operation.job_ids - {operation.id}:  # not the user's, to list or resume
                with suppress(ClusterError):
                    backend.on_job(job_id, api.dismiss)

    return view.answer(work, "files", *question, reads_files=True)
