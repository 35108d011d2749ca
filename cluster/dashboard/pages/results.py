"""The page that lists the stored results, and the actions that sum and remove them."""

from __future__ import annotations

from collections.abc import Callable

from starlette.responses import Response

from cluster.dashboard.backend import Backend
from cluster.dashboard.fields import Fields
from cluster.dashboard.operations import Operation
from cluster.dashboard.rendering import render
from cluster.dashboard.view import ResultView
from cluster.errors import UsageError
from cluster.results.committing import remove_result
from cluster.results.folders import checked_name, version_of
from cluster.results.listing import list_results
from cluster.results.summing import sum_results


def show(backend: Backend, query: Fields) -> Response:
    results = list_results()
    backend.cache.keep_only({summary.name for summary in results})
    return render(backend, "results.html", results=results)


def add(backend: Backend, form: Fields) -> None:
    """Sums the results that are ticked in the list, or the files that are ticked in the tree of one."""
    parts = form.getlist("part")
    if of := form.get("of"):
        parts = [f"{of}:{path}" for path in ResultView(backend, form, of).ticks.whole]
    if not parts:
        raise UsageError("nothing is ticked; tick what the sum should hold")
    name = checked_name(form.needed("name", "give the sum a name"))

    def work(operation: Operation) -> int | None:
        sum_results(name, parts, replace="replace" in form, progress=operation.progress, note=operation.note)
        return version_of(name)

    backend.sums.start(work, name, form)


def give_up(backend: Backend, form: Fields) -> None:
    backend.sums.interrupt(key := form.get("operation"))
    backend.sums.forget(lambda operation: operation.id == key)


def remove(backend: Backend, form: Fields) -> str:
    remove_result(form.get("name", ""))
    return "/results"


ACTIONS: dict[str, Callable[[Backend, Fields], object]] = {"sum": add, "give-up": give_up, "remove": remove}
