"""The page of the pipeline, and the actions that edit its inputs, counters and links."""

from __future__ import annotations

from collections.abc import Callable

from starlette.responses import Response

from cluster import watch
from cluster.dashboard.backend import Backend
from cluster.dashboard.fields import Fields
from cluster.dashboard.rendering import render
from cluster.options import FilterOptions, Reading, ReadingOptions, Rule
from cluster.results.listing import list_results


def show(backend: Backend, query: Fields) -> Response:
    stored = {summary.name: summary.catalogue for summary in list_results() if summary.is_stored}
    state = watch.pipeline_state()
    return render(backend, "pipeline.html", pipeline=state, stored=stored, watcher_error=backend.watch())


def add_input(backend: Backend, form: Fields) -> None:
    name, reading = form.needed("name", "give the input a name"), Reading.of(form.options(ReadingOptions))
    watch.add_input(name, form.lines("folder"), disk=form.text("disk"), reading=reading, **form.options(FilterOptions))


def add_counter(backend: Backend, form: Fields) -> None:
    rule, sizes = Rule.with_sizes(form.rule())
    watch.add_counter(form.needed("name", "give the counter a name"), rule, sizes=sizes)


def _edit(change: Callable[..., None], *names: str) -> Callable[[Backend, Fields], None]:
    return lambda backend, form: change(*(form.needed(name, f"name the {name}") for name in names))


ACTIONS = {
    "add-input": add_input,
    "add-counter": add_counter,
    "remove-input": _edit(watch.remove_input, "input"),
    "remove-counter": _edit(watch.remove_counter, "counter"),
    "add-folder": _edit(watch.add_folder, "input", "folder"),
    "remove-folder": _edit(watch.remove_folder, "input", "folder"),
    "link": _edit(watch.link, "input", "counter"),
    "unlink": _edit(watch.unlink, "input", "counter"),
    "pause": _edit(watch.pause, "input"),
    "resume": _edit(watch.resume, "input"),
}
