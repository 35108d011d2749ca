"""Starts, detaches, waits for, resumes and cancels a job of any kind."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Mapping
from contextlib import ExitStack, contextmanager
from dataclasses import replace
from functools import partial
from typing import TYPE_CHECKING, Any, TypeVar

from cluster.errors import InputRefused, NothingCounted, UsageError
from cluster.inputs.filesystems.urls import is_concealed, shown
from cluster.jobs.destination import Destination
from cluster.jobs.inputs import Inputs
from cluster.jobs.kind import Kind
from cluster.jobs.run import Request, Run
from cluster.jobs.search import Search
from cluster.model import Observer, Runner
from cluster.options import Placement
from cluster.output.target import is_folder
from cluster.runtime import operations, private_server, runners

if TYPE_CHECKING:
    from cluster.runtime.remote import RemoteJob

Returned = TypeVar("Returned")


@contextmanager
def submit(
    kind: Kind, search: Search, place: Placement | Runner, destination: Destination, observer: Observer
) -> Iterator[Run]:
    """Runs a job on what `search` finds, and stores it if it has a name. Write or print its rows in the block."""
    with ExitStack() as stack:
        destination = stack.enter_context(destination.held(kind))
        if isinstance(place, Placement):  # first, so that the workers start during the search
            place = stack.enter_context(runners.connect(search.placed(place), observer))
        request = _request(stack, kind, search, destination, observer, detached=False)
        yield stack.enter_context(concluded(Run(place, request, observer)))


@contextmanager
def concluded(run: Run) -> Iterator[Run]:
    with run:
        for result in run.destination.results.values():
            result.counting(run.sources)
        run.execute()
        run.conclude()
        yield run


def call(
    kind: Kind,
    search: Search,
    options: Mapping[str, Any],
    observer: Observer,
    returned: Callable[[Run | None], Returned],
) -> Returned:
    """Runs a job for a Python function, and returns what `returned` makes of it; None means all files were refused.

    Raises InputRefused, which carries that result, if any file had to be left out.
    """
    try:
        with submit(kind, search, Placement.of(options), Destination.of(options), observer) as run:
            run.rows = list(run.rows)
            run.write()
            result, refusals = returned(run), run.refusals
        for note in run.notes:
            if not note.startswith("refused "):  # the error names those
                observer.note(note)
    except NothingCounted as error:
        result, refusals = returned(None), error.refusals
    if refusals:
        raise InputRefused(refusals, result)
    return result


def detach(kind: Kind, search: Search, placement: Placement, output: str | None, observer: Observer) -> str:
    """Starts a job that outlives this process, and returns the job's id."""
    if placement.local or not (output is None or is_folder(output)):
        raise UsageError(
            "\0--detach\0 needs a server, and leaves an output file to `cluster wait JOB`; "
            "leave out \0-o\0 and \0--local\0"
        )
    with Destination(output).held(kind) as destination, ExitStack() as stack:
        if not runners.given_url(placement):
            if placement.queue != Placement.queue:
                raise UsageError(
                    "the private server's workers take tasks from the default queue; leave out \0--queue\0"
                )
            private_server.PrivateServer().keep(placement.workers)
            placement = replace(placement, workers=None)
        elif placement.workers:
            raise UsageError(
                "the workers of \0-w\0 end with this command; with \0--detach\0, start them with `cluster worker`"
            )
        runner = stack.enter_context(runners.connect_remote(placement, observer))
        run = Run(runner, _request(stack, kind, search, destination, observer, detached=True), observer)
        if any(is_concealed(source.path) for source in run.sources):
            raise UsageError("a URL's login or query stays with this command, which must wait; leave out \0--detach\0")
        if run.refusals and not run.sources:
            run.conclude()  # which raises, where a job would stand as done until somebody waited for it
        run.inputs.check_schemas(kind.reading)
        job = runner.create(run.plan(run.kind.planned(run)))
        run.inputs.spool.leave_to_jobs()
        for note in job.detach():
            observer.note(note)
        return job.id


@contextmanager
def wait(
    job: RemoteJob,
    observer: Observer,
    output: str | None = None,
    name: str | None = None,
    may_replace: bool = False,
    *,
    resumes: bool = False,
) -> Iterator[Run]:
    """Takes up the job of an earlier command, and goes on as `submit` does. With `resumes`, it may have been stopped.

    Whatever can be known to stand in the way of its delivery is raised before the job is touched.
    """
    kind, inputs, asked, title, refused = request_of(job)
    wanted = asked.overruled(output, name, may_replace)
    with replace(wanted, files=kind.files_for(output)).held(kind) as destination:
        if why := kind.why_run_again(destination):
            inputs, refused = inputs.again(), ()
            destination.guard(inputs)
            observer.note(why)
            kind = kind.fitted(destination, inputs.spool, detached=False)
        else:
            if resumes:
                resume(job, destination)
                kind, inputs, _, _, refused = request_of(job)
            destination.guard(inputs)
        job.plan = job.plan._replace(destination=str(destination))
        request = Request(kind, inputs, destination, title, refused)
        with concluded(Run(job.runner, request, observer, job, again=bool(why))) as run:
            if destination.results and asked.output and not destination.output:
                run.notes.append(
                    f"{shown(asked.output)} was not written\0; `cluster show` can write it from the result\0"
                )
            yield run


def resume(job: RemoteJob, destination: Destination | None = None) -> None:
    """Sets a stopped or failed job going again. Finished tasks are kept, unless their files have changed."""
    request = request_of(job)
    if job.status().state.is_resumable:
        job.require_own_host()
        inputs = request.inputs.again()
        if destination:
            destination.guard(inputs)
        refused, workers = job.store.outcome().refused_paths, job.runner.workers()
        stages, changed = request.kind.refitted(job.plan, inputs.found.sources, refused, workers)
        if stages is job.plan.stages:  # they take no new file, so one that was missing at first still is
            inputs = request.inputs
        request = request._replace(inputs=inputs.to_keep(stages), refused=())
        job.resume(job.plan._replace(stages=stages, request=request), changed)


def dismiss(job: RemoteJob) -> None:
    """Cancels a job, and takes it off the list that `status` shows."""
    operations.cancel(job)
    job.store.unlist()


def request_of(job: RemoteJob) -> Request:
    request: Request = job.plan.request
    if owner := request.kind.owner:
        raise UsageError(f"job {job.id} belongs to {owner}, which collects it\0; `cluster cancel {job.id}` frees it\0")
    return request._replace(inputs=request.inputs.with_sources(job.plan.sources()))


def _request(
    stack: ExitStack, kind: Kind, search: Search, destination: Destination, observer: Observer, *, detached: bool
) -> Request:
    inputs = Inputs([(search, kind.reading)])
    stack.enter_context(inputs.spool)
    inputs.find(partial(destination.guard, just_found=True), observer)
    return Request(kind.fitted(destination, inputs.spool, detached=detached), inputs, destination, search.title())
