"""The pages that read a result's files again: a key's contexts and collocates, and the profile.

Both take a selection as the result's page does. The first also has `key`, `more`, and the options of `collocations`.
"""

from __future__ import annotations

from collections.abc import Callable
from contextlib import suppress
from typing import Any, NamedTuple

import pyarrow as pa
from starlette.responses import Response

import cluster
from cluster import api, config
from cluster.analysis.stats import profiles
from cluster.dashboard import charts
from cluster.dashboard.backend import Backend
from cluster.dashboard.cache import Answer, OpenResult
from cluster.dashboard.fields import Fields
from cluster.dashboard.operations import Operation
from cluster.dashboard.pages.result import opened_result, render_selection
from cluster.dashboard.rendering import figure
from cluster.errors import ClusterError, InputRefused, Refusal
from cluster.results.listing import list_results

CONTEXTS, MORE_CONTEXTS = 20, 500
CONTEXT = 12  # words on each side; the page cuts what does not fit
COLLOCATES = 15
GROUPS = 100
READ_HERE = 256 * config.MIB  # less is read in this process, where it need not wait behind the workers' jobs
PATIENCE = 120.0  # seconds for which a job goes on although no page asks for it, as when its tab is hidden


class Reread(NamedTuple):
    """What reading the files again gave, and the files that could not take part."""

    table: pa.Table
    refusals: list[Refusal]


class Collocates(NamedTuple):
    pairs: str | None  # the result that they come from; None if the pairs have not been counted
    word: str = ""
    words: tuple[str, ...] = ()  # those of the key
    rows: tuple[dict[str, Any], ...] = ()


def word(backend: Backend, query: Fields, name: str) -> Response:
    opened, key = opened_result(backend, name), query.get("key", "")
    top = MORE_CONTEXTS if "more" in query else CONTEXTS
    contexts = _reread(backend, opened, query, "contexts", key=key, context=CONTEXT, top=top + 1)
    request = _pairs_request(opened, query)
    return render_selection(
        backend,
        "word.html",
        opened,
        query,
        key=key,
        top=top,
        contexts=contexts,
        collocates=_collocates(backend, opened, query),
        counting=next((operation for operation in backend.counts if operation.request == request), None),
    )


def profile(backend: Backend, query: Fields, name: str) -> Response:
    opened = opened_result(backend, name)
    stats = _reread(backend, opened, query, "stats")
    table = stats.value.table if stats.value else None
    chart = None if table is None else charts.histogram(profiles.binned(table["histogram"].combine_chunks()))
    if "svg" in query:
        return figure(chart, f"{name}-lengths")
    return render_selection(backend, "profile.html", opened, query, stats=stats, table=table, chart=chart, most=GROUPS)


def count_pairs(backend: Backend, form: Fields) -> None:
    opened = opened_result(backend, form.get("of", ""))
    backend.ensure_server()

    def work(operation: Operation) -> None:
        corpus = cluster.corpus(opened.select(form.clicks()))
        operation.record([corpus.count_pairs(observer=operation, **backend.placement_options()).name])

    backend.counts.start(work, f"the files of {opened.result.name}", _pairs_request(opened, form))


def _pairs_request(opened: OpenResult, fields: Fields) -> str:
    return f"pairs of {opened.result.name} {fields.clicks()}"


def _reread(backend: Backend, opened: OpenResult, query: Fields, method: str, **arguments: Any) -> Answer[Reread]:
    """Calls a method of the selection's corpus in the background."""

    def work(operation: Operation) -> Reread:
        corpus = cluster.corpus(opened.select(query.clicks()))
        placement = {"local": True} if corpus.size <= READ_HERE else backend.placement_options()
        try:
            return Reread(getattr(corpus, method)(observer=operation, **arguments, **placement), [])
        except InputRefused as refused:
            return Reread(refused.table, list(refused.refusals))
        finally:
            for job_id in () if placement.get("local") else operation.job_ids:  # not the user's, to list or resume
                with suppress(ClusterError):
                    backend.on_job(job_id, api.dismiss)

    question = method, query.clicks(), *arguments.values()
    # A profile is slow and stays true of the text as it was counted, unless it lacks files that may have come back.
    return backend.cache.answer(
        opened, question, work, patience=PATIENCE, expires=lambda reread: method == "contexts" or reread.refusals
    )


def _collocates(backend: Backend, opened: OpenResult, query: Fields) -> Answer[Collocates]:
    def work(operation: Operation) -> Collocates:
        selection, paths = opened.select(query.clicks()), opened.ticks(query.clicks()).paths
        pairs = selection if selection.rule.window == 2 else cluster.corpus(selection).pairs(paths)
        if pairs is None:
            return Collocates(None)
        words = tuple(dict.fromkeys(query.get("key", "").split(" ")))
        chosen = query["with"] if query.get("with") in words else words[0]
        options: dict[str, Any] = {"sort": query.get("sort", "log_dice"), "min_count": query.number("min_count")}
        table = cluster.collocations(pairs, with_word=chosen, top=COLLOCATES, stopwords=query.stopwords(), **options)
        return Collocates(pairs.results[0].snapshot.name, chosen, words, tuple(table.to_pylist()))

    stored = [each.catalogue for each in list_results() if each.is_stored and each.catalogue]
    asked = map(query.get, ("key", "with", "sort", "min_count", "stopwords"))
    version = query.stopwords_version(), [catalogue for catalogue in stored if catalogue.rule.window == 2]
    return backend.cache.answer(opened, ("collocates", query.clicks(), *asked), work, version=version)


ACTIONS: dict[str, Callable[[Backend, Fields], object]] = {"count-pairs": count_pairs}
