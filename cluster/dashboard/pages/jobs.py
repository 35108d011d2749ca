"""The page of jobs and workers, and the actions of its forms."""

from __future__ import annotations

import os
from collections.abc import Callable
from contextlib import AbstractContextManager, suppress
from dataclasses import replace

from starlette.responses import JSONResponse, Response

from cluster import api
from cluster.counts.searching import NothingCounted
from cluster.dashboard.backend import Backend
from cluster.dashboard.cards import cards
from cluster.dashboard.fields import Fields
from cluster.dashboard.operations import BEGIN_WITHIN, Operation, Target
from cluster.dashboard.rendering import render
from cluster.errors import ClusterError, UsageError
from cluster.inputs import report
from cluster.options import InputOptions, SizingOptions
from cluster.results.folders import checked_name
from cluster.results.listing import unused_name

LISTED = 8  # jobs that have ended, until all are asked for
SUGGESTED = 50


def show(backend: Backend, query: Fields) -> Response:
    overview = backend.overview()
    every = cards(overview.status.jobs, backend.counts)
    shown = every if "all" in query else every[: LISTED + sum(card.is_active or card.can_resume for card in every)]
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
    by = form.text("by_field") or ("file" if "by_file" in form else None)
    spec = api.CountSpec.of(paths, form.rule() | form.options(InputOptions) | form.options(SizingOptions) | {"by": by})
    target = Target(checked_name(form.text("name") or unused_name(paths[0])), "replace" in form)
    backend.ensure_server()

    def work(operation: Operation) -> None:
        _store(operation, api.submit(replace(spec, placement=backend.placement), operation, *target))

    backend.counts.start(work, spec.search.title(), str(form), target)


def resume(backend: Backend, form: Fields) -> None:
    """Resumes a job. One that was submitted here is then stored under its name; any other waits to be collected."""
    job_id = form.get("job", "")
    targets = (operation.target for operation in backend.counts if operation.job and operation.job.id == job_id)
    _take_up(backend, job_id, next(targets, None))


def collect(backend: Backend, form: Fields) -> None:
    name = checked_name(form.needed("name", "give the result a name"))
    _take_up(backend, form.get("job", ""), Target(name, "replace" in form))


def scale(backend: Backend, form: Fields) -> None:
    workers = form.number("workers")
    if workers is None:
        raise UsageError("give the number of workers")
    # The call lasts until the workers are there, which the page shows as it happens.
    operation = Operation(lambda _: api.scale(workers))
    if operation.wait(BEGIN_WITHIN) and operation.error:
        raise ClusterError(operation.error)


def _take_up(backend: Backend, job_id: str, target: Target | None) -> None:
    def work(operation: Operation) -> None:
        with api.attach(job_id, backend.placement, operation) as job:
            api.resume(job)
            if target:
                _store(operation, api.wait(job, operation, None, *target))
            else:
                job.wait(operation)

    backend.counts.start(work, f"job {job_id}", job_id, target)


def _store(operation: Operation, counting: AbstractContextManager[api.Ranking]) -> None:
    try:
        with counting as ranking:
            listed = report.summarize((), ranking.refusals, {})  # the page has its own list of the refusals
            operation.notes = [note for note in ranking.notes if note not in listed]
            operation.refusals = ranking.refusals
        operation.stored, operation.tallies = ranking.stored, ranking.tallies
    except NothingCounted as error:
        operation.refusals = error.refusals
        if len(error.refusals) > 1:
            raise ClusterError("every file was refused; the job lists them") from None
        raise


ACTIONS: dict[str, Callable[[Backend, Fields], None]] = {
    "submit": submit,
    "resume": resume,
    "collect": collect,
    "stop": lambda backend, form: backend.counts.interrupt(form.get("operation", "")),
    "cancel": lambda backend, form: backend.cancel(form.get("job", "")),
    "dismiss": lambda backend, form: backend.counts.dismiss(form.get("operation", "")),
    "scale": scale,
    "start-server": lambda backend, form: backend.ensure_server(),
}
