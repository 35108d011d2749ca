"""The page of jobs and workers, and the actions of its forms."""

from __future__ import annotations

import glob
import os
from collections.abc import Callable
from contextlib import AbstractContextManager, suppress

from starlette.responses import JSONResponse, Response

from cluster import api
from cluster.counts.job import CountJob
from cluster.dashboard.backend import Backend
from cluster.dashboard.cards import cards
from cluster.dashboard.fields import Fields
from cluster.dashboard.operations import BEGIN_WITHIN, Operation
from cluster.dashboard.rendering import render
from cluster.errors import ClusterError, UsageError
from cluster.jobs.destination import Destination
from cluster.jobs.run import Run
from cluster.jobs.search import Search
from cluster.model import Receipt
from cluster.options import InputOptions, SizingOptions
from cluster.results.folders import stem_for

LISTED = 8  # jobs that have ended, until all are asked for
SUGGESTED = 50


def show(backend: Backend, query: Fields) -> Response:
    overview = backend.overview()
    every = cards(overview.status.jobs, backend.counts)
    older = [] if "all" in query else [card for card in every if not (card.is_active or card.can_resume)][LISTED:]
    shown = [card for card in every if card not in older]
    return render(backend, "jobs.html", overview=overview, cards=shown, hidden=len(older))


def suggest(backend: Backend, query: Fields) -> Response:
    """Completes a path as a shell would."""
    typed = query.get("path", "")
    folder, names = typed.removesuffix(start := os.path.basename(typed)), []
    with suppress(ValueError):
        names = glob.glob(glob.escape(start) + "*", root_dir=os.path.expanduser(folder))
    paths = [folder + name for name in sorted(filter(str.isprintable, names))[:SUGGESTED]]
    return JSONResponse([f"{path}/" if os.path.isdir(os.path.expanduser(path)) else path for path in paths])


def submit(backend: Backend, form: Fields) -> None:
    paths = [os.path.expanduser(path) for path in form.lines("paths")]
    if not paths or "-" in paths:
        raise UsageError("name a file or folder to count, such as data/")
    filters = form.filters()
    options = form.rule() | form.options(InputOptions) | form.options(SizingOptions) | filters
    options |= {"by": form.lines("by") or ("file" if "by_file" in form else None)}
    count, search, name = CountJob.of(options), Search.of(paths, options), form.text("name")
    stem = None if name or "replace" in form else stem_for(paths[0])
    destination = Destination(None, name, "replace" in form, stem, filters=filters)
    backend.ensure_server()
    backend.counts.start(
        lambda operation: _stored(api.submit(count, search, backend.placement, destination, operation)),
        search.title(),
        form,
    )


def take_up(backend: Backend, form: Fields) -> None:
    """Resumes a job if need be, and stores it under the form's name or its own. With neither, it stays uncollected."""
    job_id, name = form.get("job", ""), form.text("name")

    def work(operation: Operation) -> Receipt | None:
        with api.attach(job_id, backend.placement, operation) as job:
            is_named = name or api.request_of(job).destination.name
            if "name" in form and not is_named:
                raise UsageError("give the result a name")
            operation.update(job.status())  # from here on, its card shows what happens
            if is_named:
                return _stored(api.wait(job, operation, None, name, "replace" in form, resumes=True))
            api.resume(job)
            job.wait(operation)
            return None

    backend.counts.start(work, f"job {job_id}", job_id)


def dismiss(backend: Backend, form: Fields) -> None:
    if form.get("listed"):
        backend.on_job(form.get("job", ""), api.dismiss)
    backend.counts.forget(lambda operation: operation.job.id == form.get("job"))


def scale(backend: Backend, form: Fields) -> None:
    workers = form.number("workers")
    if workers is None:
        raise UsageError("give the number of workers")
    # The call lasts until the workers are there, which the page shows as it happens.
    operation = Operation(lambda _: api.scale(workers))
    if operation.wait(BEGIN_WITHIN) and operation.error:
        raise ClusterError(operation.error)


def _stored(counting: AbstractContextManager[Run]) -> Receipt:
    with counting as run:
        any(map(len, run.rows))  # if there is no row, a note then says why
        run.sum_up()
    return run.receipt()


ACTIONS: dict[str, Callable[[Backend, Fields], None]] = {
    "submit": submit,
    "resume": take_up,
    "stop": lambda backend, form: backend.counts.interrupt(form.get("job")),
    "cancel": lambda backend, form: backend.on_job(form.get("job", ""), api.cancel),
    "dismiss": dismiss,
    "scale": scale,
    "start-server": lambda backend, form: backend.ensure_server(),
}
