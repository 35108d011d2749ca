"""The page of jobs and workers, and the actions of its forms."""

from __future__ import annotations

import os
from collections.abc import Callable
from contextlib import AbstractContextManager, suppress
from urllib.parse import urlencode

from starlette.responses import JSONResponse, Response

from cluster import api
from cluster.counts.job import CountJob
from cluster.dashboard.backend import Backend
from cluster.dashboard.cards import card_key, cards
from cluster.dashboard.fields import Fields
from cluster.dashboard.operations import BEGIN_WITHIN, Operation
from cluster.dashboard.rendering import render
from cluster.errors import ClusterError, NothingCounted, UsageError
from cluster.inputs import report
from cluster.jobs.destination import Destination
from cluster.jobs.run import Run
from cluster.jobs.search import Search
from cluster.options import InputOptions, SizingOptions
from cluster.results.folders import stem_for

LISTED = 8  # jobs that have ended, until all are asked for
SUGGESTED = 50


def show(backend: Backend, query: Fields) -> Response:
    overview = backend.overview()
    every = cards(overview.status.jobs, backend.counts)
    ended = [card.key for card in every if not (card.is_active or card.can_resume)]
    shown = [card for card in every if "all" in query or card.key not in ended[LISTED:]]
    return render(backend, "jobs.html", overview=overview, cards=shown, hidden=len(every) - len(shown))


def suggest(backend: Backend, query: Fields) -> Response:
    """Completes a path as a shell would."""
    typed = query.get("path", "")
    start = os.path.basename(typed)
    folder, names = typed.removesuffix(start), []
    with suppress(OSError, ValueError), os.scandir(os.path.expanduser(folder) or ".") as entries:
        names = [
            entry.name + "/" * entry.is_dir()
            for entry in entries
            if entry.name.startswith(start) and entry.name.isprintable() and (start or entry.name[0] != ".")
        ]
    return JSONResponse([folder + name for name in sorted(names)[:SUGGESTED]])


def submit(backend: Backend, form: Fields) -> None:
    paths = [os.path.expanduser(path) for path in form.lines("paths")]
    if not paths or "-" in paths:
        raise UsageError("name a file or folder to count, such as data/")
    filters = form.filters()
    options = form.rule() | form.options(InputOptions) | form.options(SizingOptions) | filters
    options |= {"by": form.lines("by") or ("file" if "by_file" in form else None)}
    count, search, name = CountJob.of(options), Search.of(paths, options), form.text("name")
    destination = Destination(None, name, "replace" in form, None if name else stem_for(paths[0]))
    backend.ensure_server()

    def work(operation: Operation) -> None:
        operation.view = urlencode(filters)  # what is stored is whole
        _store(operation, api.submit(count, search, backend.placement, destination, operation))

    backend.counts.start(work, search.title(), str(form))


def take_up(backend: Backend, form: Fields) -> None:
    """Resumes a job if need be, and stores it under the form's name or its own. With neither, it stays uncollected."""
    job_id, name = form.get("job", ""), form.text("name")

    def work(operation: Operation) -> None:
        with api.attach(job_id, backend.placement, operation) as job:
            if name or api.request_of(job).destination.name:
                _store(operation, api.wait(job, operation, None, name, "replace" in form, resumes=True))
            elif "name" in form:
                raise UsageError("give the result a name")
            else:
                api.resume(job)
                job.wait(operation)

    backend.counts.start(work, f"job {job_id}", job_id)


def dismiss(backend: Backend, form: Fields) -> None:
    """Takes a card away: its job, if the server lists one, and every operation on that."""
    key = form.get("card", "")
    if "job" in form:
        backend.on_job(key, api.dismiss)
    for operation in backend.counts:
        if card_key(operation) == key:
            backend.counts.dismiss(operation.id)


def scale(backend: Backend, form: Fields) -> None:
    workers = form.number("workers")
    if workers is None:
        raise UsageError("give the number of workers")
    # The call lasts until the workers are there, which the page shows as it happens.
    operation = Operation(lambda _: api.scale(workers))
    if operation.wait(BEGIN_WITHIN) and operation.error:
        raise ClusterError(operation.error)


def _store(operation: Operation, counting: AbstractContextManager[Run]) -> None:
    try:
        with counting as run:
            listed = report.summarize((), run.refusals, {})  # the page has its own list of the refusals
            operation.notes = [note for note in run.notes if note not in listed]
            operation.refusals = run.refusals
        operation.record(list(run.destination.results))
        operation.tallies = run.tallies
    except NothingCounted as error:
        operation.refusals = error.refusals
        if len(error.refusals) > 1:
            raise ClusterError("every file was refused; the job lists them") from None
        raise


ACTIONS: dict[str, Callable[[Backend, Fields], None]] = {
    "submit": submit,
    "resume": take_up,
    "collect": take_up,
    "stop": lambda backend, form: backend.counts.interrupt(form.get("operation", "")),
    "cancel": lambda backend, form: backend.on_job(form.get("job", ""), api.cancel),
    "dismiss": dismiss,
    "scale": scale,
    "start-server": lambda backend, form: backend.ensure_server(),
}
