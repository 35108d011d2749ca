"""The page of the pipeline, and the actions that edit its inputs, counters and links."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any
from urllib.parse import unquote

from starlette.responses import Response

from cluster import watch
from cluster.dashboard.backend import Backend
from cluster.dashboard.fields import Fields
from cluster.dashboard.rendering import render
from cluster.options import FilterOptions, Reading, ReadingOptions, Rule
from cluster.results.listing import list_results


def show(backend: Backend, query: Fields) -> Response:
    stored = {summary.name: summary.catalogue for summary in list_results() if summary.is_stored}
    return render(
        backend, "pipeline.html", pipeline=watch.pipeline_state(), stored=stored, watcher_error=backend.watch()
    )


def add_input(backend: Backend, form: Fields) -> None:
    watch.add_input(form.needed("name", "give the input a name"), form.lines("folder"), **_input_options(form))


def change_input(backend: Backend, form: Fields) -> None:
    watch.change_input(form.get("input", ""), **_input_options(form))


def remove_folder(backend: Backend, form: Fields) -> None:
    watch.remove_folder(form.get("input", ""), unquote(form.get("path", "")))


def _input_options(form: Fields) -> dict[str, Any]:
    reading = Reading.of(form.options(ReadingOptions))
    return {"disk": form.text("disk"), "reading": reading, **form.options(FilterOptions)}


def add_counter(backend: Backend, form: Fields) -> None:
    rule, sizes = Rule.with_sizes(form.rule())
    watch.add_counter(form.needed("name", "give the counter a name"), rule, sizes=sizes)


def _edit(change: Callable[..., None], *names: str) -> Callable[[Backend, Fields], None]:
    return lambda backend, form: change(*(form.needed(name, f"name the {name}") for name in names))


ACTIONS = {
    "add-input": add_input,
    "change-input": change_input,
    "add-counter": add_counter,
    "remove-input": _edit(watch.remove_input, "input"),
    "remove-counter": _edit(watch.remove_counter, "counter"),
    "add-folder": _edit(watch.add_folder, "input", "folder"),
    "remove-folder": remove_folder,
    "link": _edit(watch.link, "input", "counter"),
    "unlink": _edit(watch.unlink, "input", "counter"),
    "pause": _edit(watch.pause, "input"),
    "resume": _edit(watch.resume, "input"),
}
