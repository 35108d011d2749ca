"""Jobs and workers."""

from __future__ import annotations

import os
from contextlib import AbstractContextManager, suppress
from dataclasses import replace

from starlette.responses import JSONResponse, Response

from cluster import api
from cluster.counts.submitting import NothingCounted
from cluster.dashboard.cards import cards
from cluster.dashboard.desk import Desk
from cluster.dashboard.errands import BEGIN_WITHIN, Errand, Target
from cluster.dashboard.fields import Fields
from cluster.dashboard.rendering import render
from cluster.errors import ClusterError, UsageError
from cluster.results.folders import checked_name
from cluster.results.listing import unused_name

LISTED = 8  # jobs that have ended, until all are asked for
SUGGESTED = 50


def show(desk: Desk, query: Fields) -> Response:
    sight = desk.look()
    every = cards(sight.status.jobs, desk.counts)
    shown = every if "all" in query else every[: LISTED + sum(card.is_active or card.can_resume for card in every)]
    return render(desk, "jobs.html", sight=sight, cards=shown, hidden=len(every) - len(shown))


def suggest(desk: Desk, query: Fields) -> Response:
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


def submit(desk: Desk, form: Fields) -> None:
    paths = [os.path.expanduser(path) for path in form.lines("paths")]
    if not paths or "-" in paths:
        raise UsageError("name a file or folder to count, such as data/")
    order = api.order(
        paths,
        **form.rule(),
        **form.reading(),
        **form.filters(),
        by=form.text("by_field") or ("file" if "by_file" in form else None),
        maps=form.number("maps"),
        reducers=form.number("reducers"),
        split_size=form.text("split_size"),
        memory=form.text("memory"),
    )
    target = Target(checked_name(form.text("name") or unused_name(paths[0])), "replace" in form)
    desk.revive()

    def work(errand: Errand) -> object:
        return _store(errand, api.submit(replace(order, placement=desk.placement), errand, *target))

    desk.counts.start(work, order.search.title(), target)


def resume(desk: Desk, form: Fields) -> None:
    """A count that was submitted here is stored under the name that it was given; any other waits to be collected."""
    job_id = form.get("job", "")
    target = next((errand.target for errand in desk.counts if errand.job and errand.job.id == job_id), None)
    _take_up(desk, job_id, target)


def collect(desk: Desk, form: Fields) -> None:
    name = checked_name(form.needed("name", "give the result a name"))
    _take_up(desk, form.get("job", ""), Target(name, "replace" in form))


def stop(desk: Desk, form: Fields) -> None:
    desk.counts.interrupt(form.get("errand", ""))


def cancel(desk: Desk, form: Fields) -> None:
    desk.cancel(form.get("job", ""))


def dismiss(desk: Desk, form: Fields) -> None:
    desk.counts.dismiss(form.get("errand", ""))


def scale(desk: Desk, form: Fields) -> None:
    workers = form.number("workers")
    if workers is None:
        raise UsageError("give the number of workers")
    # The call lasts until the workers are there, which the page shows as it happens.
    errand = Errand(lambda _: api.scale(workers))
    if errand.wait(BEGIN_WITHIN) and errand.error:
        raise ClusterError(errand.error)


def start_server(desk: Desk, form: Fields) -> None:
    desk.revive()


def _take_up(desk: Desk, job_id: str, target: Target | None) -> None:
    def work(errand: Errand) -> object:
        with api.attach(job_id, desk.placement, errand) as job:
            api.resume(job)
            if target:
                return _store(errand, api.wait(job, errand, None, *target))
            job.wait(errand)
            return None

    desk.counts.start(work, f"job {job_id}", target)


def _store(errand: Errand, counting: AbstractContextManager[api.Ranking]) -> object:
    try:
        with counting as ranking:
            # The page lists the refusals itself.
            errand.notes = [note for note in ranking.notes if not note.startswith("refused ")]
            errand.refusals = ranking.refusals
            return ranking.tallies
    except NothingCounted as error:
        errand.refusals = error.refusals
        if len(error.refusals) > 1:
            raise ClusterError("every file was refused; the job lists them") from None
        raise


ACTIONS = {
    "submit": submit,
    "resume": resume,
    "collect": collect,
    "stop": stop,
    "cancel": cancel,
    "dismiss": dismiss,
    "scale": scale,
    "start-server": start_server,
}
