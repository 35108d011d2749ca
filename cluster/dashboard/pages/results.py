"""The page that lists the stored results, and the actions that sum and remove them."""

from __future__ import annotations

from collections.abc import Callable

from starlette.responses import Response

from cluster.dashboard.backend import Backend
from cluster.dashboard.fields import Fields
from cluster.dashboard.operations import Operation
from cluster.dashboard.pages.result import parts_of
from cluster.dashboard.rendering import render
from cluster.errors import UsageError
from cluster.results.committing import remove_result
from cluster.results.folders import checked_name
from cluster.results.listing import list_results
from cluster.results.summing import sum_results


def show(backend: Backend, query: Fields) -> Response:
    sums = [operation for operation in backend.sums if operation.running or operation.error]
    results = list_results()
    backend.cache.keep_only({summary.name for summary in results})
    return render(backend, "results.html", results=results, sums=sums)


def add(backend: Backend, form: Fields) -> None:
    """Sums the results that are ticked in the list, or the files that are ticked in the tree of one."""
    parts = parts_of(backend, form["of"], form) if "of" in form else form.getlist("part")
    if not parts:
        raise UsageError("nothing is ticked; tick what the sum should hold")
    name = checked_name(form.needed("name", "give the sum a name"))

    def work(operation: Operation) -> None:
        operation.page = form.get("of")
        sum_results(name, parts, replace="replace" in form, progress=operation.progress)
        operation.record([name])

    backend.sums.start(work, name, str(form))


def give_up(backend: Backend, form: Fields) -> None:
    backend.sums.interrupt(form.get("operation", ""))
    backend.sums.dismiss(form.get("operation", ""))


def remove(backend: Backend, form: Fields) -> str:
    remove_result(form.get("name", ""))
    return "/results"


ACTIONS: dict[str, Callable[[Backend, Fields], object]] = {"sum": add, "give-up": give_up, "remove": remove}
