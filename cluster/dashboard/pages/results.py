"""The list of stored results, and their sums."""

from __future__ import annotations

from starlette.responses import Response

from cluster.dashboard.desk import Desk
from cluster.dashboard.errands import Errand
from cluster.dashboard.fields import Fields
from cluster.dashboard.pages.result import parts_of
from cluster.dashboard.rendering import render
from cluster.errors import UsageError
from cluster.results.claiming import remove_result
from cluster.results.folders import checked_name
from cluster.results.listing import list_results
from cluster.results.summing import sum_results


def show(desk: Desk, query: Fields) -> Response:
    sums = [errand for errand in desk.sums if errand.running or errand.error]
    results = list_results()
    desk.views.keep_only({summary.name for summary in results})
    return render(desk, "results.html", results=results, sums=sums)


def add(desk: Desk, form: Fields) -> str:
    """Sums the results that are ticked in the list, or the files that are ticked in the tree of one."""
    parts = parts_of(desk, form["of"], form) if "of" in form else form.getlist("part")
    if not parts:
        raise UsageError("nothing is ticked; tick what the sum should hold")
    name = checked_name(form.needed("name", "give the sum a name"))

    def work(errand: Errand) -> None:
        sum_results(name, parts, replace="replace" in form, progress=errand.progress)

    desk.sums.start(work, name)
    return "/results"


def give_up(desk: Desk, form: Fields) -> None:
    desk.sums.interrupt(form.get("errand", ""))
    desk.sums.dismiss(form.get("errand", ""))


def remove(desk: Desk, form: Fields) -> str:
    remove_result(form.get("name", ""))
    return "/results"


ACTIONS = {"sum": add, "give-up": give_up, "remove": remove}
