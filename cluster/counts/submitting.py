"""The commands on a count: submit or detach it, wait for or resume it, and store its result."""

from __future__ import annotations

import time
from collections.abc import Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import replace
from functools import partial
from typing import TYPE_CHECKING, NamedTuple

from cluster.counts.destination import Destination, reserved
from cluster.counts.passes import Counted, run_count
from cluster.counts.plan import CountRequest, Submission, plan_count, request_of
from cluster.counts.request import CountSpec
from cluster.counts.searching import NothingCounted, check_schemas, find_input, guarded, sum_up
from cluster.errors import ClusterError, MissingField, Refusal, UsageError
from cluster.inputs import report, splits
from cluster.inputs.discovery.search import Found
from cluster.inputs.filesystems.urls import is_concealed, shown
from cluster.model import GroupTotals, Job, Observer, Runner
from cluster.options import Placement, Rows
from cluster.output import write_file
from cluster.output.overwriting import InputMissing, keep_rows, spare_name, vanished
from cluster.output.parts import DraftsLost, PartsFolder, check_output, write_folder
from cluster.output.target import is_folder
from cluster.runtime import operations, private_server, runners
from cluster.runtime.lifecycle import Lifecycle
from cluster.tasks.settings import OVERLAPS, TOKENS_OF_SIZE

if TYPE_CHECKING:
    import pyarrow as pa

    from cluster.results.reserving import Reservation
    from cluster.runtime.remote import RemoteJob


class Ranking(NamedTuple):
    """A finished count. Read `batches` before the `with` block ends."""

    batches: Iterator[pa.RecordBatch]
    schema: pa.Schema
    rows: Rows
    tallies: Mapping[str, int]  # files, bytes, tokens and, if known, distinct keys; and what was skipped
    refusals: Sequence[Refusal]
    notes: Sequence[str]  # what was refused, passed over or skipped, in a few lines
    began: float  # by time.monotonic
    written: bool = False  # to an output folder; `batches` would read it back, all at once
    stored: Sequence[str] = ()  # the names of the results
    group_totals: GroupTotals | None = None  # if the spec asked for them
    unit: str = "word"  # as Rule.unit


@contextmanager
def submit(
    spec: CountSpec, observer: Observer, name: str | None = None, replace: bool = False, *, stem: str | None = None
) -> Iterator[Ranking]:
    """Count, and store the result if it has a `name`. The caller writes an output file; a folder is written here.

    A `stem` in place of a name stores it under the first free one of STEM, STEM-2 and so on.
    """
    began = time.monotonic()
    if spec.search.output is not None:
        check_output(spec.search.output)
    with ExitStack() as stack:
        destination, reservations = _reserve(stack, spec, Destination(spec.search.output, name, replace, stem))
        runner = stack.enter_context(runners.connect(spec.placement, observer))
        request = _request(spec, observer, destination, whole=bool(reservations))
        jobs = stack.enter_context(_lifecycle(runner, request))
        yield _collect(stack, jobs, request, None, observer, spec.search.output, reservations, began)


def detach(spec: CountSpec, observer: Observer) -> str:
    """Start a count that outlives this process, and return the job's id."""
    placement = spec.placement
    if placement.local or not (spec.search.output is None or is_folder(spec.search.output)):
        raise UsageError(
            "--detach needs a server, and leaves an output file to `cluster wait JOB`; leave out -o and --local"
        )
    if spec.search.output is not None:
        check_output(spec.search.output)
    if not runners.given_url(placement):
        if placement.queue != Placement.queue:
            raise UsageError("the private server's workers take tasks from the default queue; leave out --queue")
        private_server.PrivateServer().keep(placement.workers)
        placement = replace(placement, workers=None)
    elif placement.workers:
        raise UsageError("the workers of -w end with this command; with --detach, start them with `cluster worker`")
    with runners.connect_remote(placement, observer) as runner:
        whole = spec.search.output is None  # since `wait` may be asked to store it
        request = _request(spec, observer, Destination(spec.search.output), whole=whole)
        with _lifecycle(runner, request) as jobs:
            if any(is_concealed(source.path) for source in request.sources):
                raise UsageError("a URL's login or query stays with this command, which must wait; leave out --detach")
            check_schemas(request.reading, request.sources, _submission(request).left_out)
            jobs.adopt(job := runner.create(plan_count(request, runner.workers())))
        for note in job.detach():
            observer.note(note)
        return job.id


@contextmanager
def wait(
    job: RemoteJob,
    observer: Observer,
    output: str | None = None,
    name: str | None = None,
    replace: bool = False,
    *,
    resumes: bool = False,
) -> Iterator[Ranking]:
    """Wait for a count that an earlier command started, and collect it. With `resumes`, first do as `resume`.

    With no `name`, it is stored under the one that it was submitted with, if any.
    """
    request = job.plan.request_as(CountRequest)
    if request.submission is None:
        raise UsageError(f"job {job.id} belongs to a watcher, which collects it itself")
    with ExitStack() as stack:
        # First, so that a job is not set going for a name that is taken or a file that can't be written.
        asked = request.destination
        destination, reservations = _reserve(stack, request, asked.overruled(output, name, replace))
        if resumes:
            if output is not None:
                check_output(output)
            resume(job)
        ranking = _take_up(stack, job, observer, destination, reservations)
        if reservations and asked.output and output is None and not request.folder:
            note = f"{shown(asked.output)} was not written; `cluster show` can write it from the result"
            ranking = ranking._replace(notes=[*ranking.notes, note])
        yield ranking


def recorded_name(job: RemoteJob) -> str | None:
    """Returns the name under which a job was submitted to be stored."""
    return request.destination.name if isinstance(request := job.plan.request, CountRequest) else None


def _take_up(
    stack: ExitStack,
    job: RemoteJob,
    observer: Observer,
    destination: Destination,
    reservations: Mapping[str, Reservation],
) -> Ranking:
    began, request, output, name = time.monotonic(), request_of(job.plan), destination.output, destination.name
    submission = _submission(request)
    left_out, recount = submission.left_out, None
    found = Found(list(request.sources), left_out.refusals, list(left_out.passed_over))
    earlier = request.folder
    if output is None and earlier:
        output = earlier.location + "/"
    folder = _folder(output)
    if folder and earlier and folder.location == earlier.location:
        folder = earlier
    elif request.drafts_folder:
        recount = f"the job wrote its rows for {request.drafts_folder.name}, so it is counted again"
    if output is not None:
        check_output(output)
        if submission.guard.leave_out(output, found):
            recount = f"the job has read the earlier ranking in {output}, so it is counted again without"
        submission.guard.check(output, partial(_is_ranking, request, submission.shown))
    if name is not None and (request.rows != Rows() or request.drafts_folder):
        recount = "the job kept only the rows to be printed, so it is counted again to be stored whole"
    # Reducers that were given no folder send their rows here.
    whole = name is not None or not (recount or request.drafts_folder)
    request = request._replace(folder=folder, whole=whole)
    request = request._replace(destination=destination._replace(output=output))
    job.plan = job.plan._replace(destination=str(request.destination))
    jobs = stack.enter_context(_lifecycle(job.runner, request))
    started: Job | None = jobs.adopt(job)
    if recount:
        observer.note(recount)
        jobs.free(job)
        if earlier and earlier != folder:
            earlier.close()
        submission = submission._replace(left_out=Found([], found.refusals, found.passed_over))
        rows = Rows() if whole else submission.shown
        request, started = request._replace(sources=found.sources, rows=rows, submission=submission), None
    return _collect(stack, jobs, request, started, observer, output, reservations, began)


def resume(job: RemoteJob) -> None:
    """Set a stopped or failed job going again. Finished tasks are kept, unless their files have changed."""
    plan = job.plan
    if not job.status().state.is_resumable:
        return
    job.require_own_host()
    if not isinstance(stored := plan.request, CountRequest) or (submission := stored.submission) is None:
        job.resume_unchanged()
        return
    request = request_of(plan)
    spool = submission.spool
    found, guard = guarded(submission.search, lambda search: search.again(request.sources, spool, request.reading))
    guard.named += submission.guard.named
    refused = job.store.outcome().refused_paths
    tasks, changed = splits.recut(
        plan.stages[0].tasks, found.sources, refused, request.reading, request.sizing, job.runner.workers()
    )
    if request.rule.documents:
        tasks = splits.numbering_cut_files(tasks)
    submission = submission._replace(left_out=replace(found, sources=[]), guard=guard)
    # A pruned count reads the files in two stages. Changing a task of the first makes all later stages run again.
    stages = [stage._replace(tasks=tasks) if stage.name in ("bound", "map") else stage for stage in plan.stages]
    plan = plan._replace(stages=stages, request=stored._replace(submission=submission, refusals=()))
    job.resume(plan, [(0, index) for index in changed])


def cancel(job: RemoteJob) -> None:
    """Stop a job, and free all but its record."""
    with suppress(ClusterError):  # freed already, or of another version
        if isinstance(request := job.plan.request, CountRequest) and request.folder:
            request.folder.close()
    operations.cancel(job)


def dismiss(job: RemoteJob) -> None:
    """Cancel a job, and take it off the list that `status` shows."""
    cancel(job)
    job.store.unlist()


def _request(spec: CountSpec, observer: Observer, destination: Destination, *, whole: bool) -> CountRequest:
    search, found, spool, guard = find_input(spec.search, spec.reading, partial(_is_ranking, spec, spec.rows), observer)
    submission = Submission(search, replace(found, sources=[]), spool, spec.rows, guard)
    rows, title = Rows() if whole else spec.rows, spec.search.title()
    request = CountRequest(
        found.sources, spec.rule, spec.reading, rows, spec.sizing, title, destination=destination, submission=submission
    )
    return request._replace(
        folder=_folder(spec.search.output), whole=whole, sizes=spec.sizes, group_totals=spec.group_totals
    )


def _folder(output: str | None) -> PartsFolder | None:
    return PartsFolder.at(output) if output and is_folder(output) else None


@contextmanager
def _lifecycle(runner: Runner, request: CountRequest) -> Iterator[Lifecycle]:
    """Gives the life cycle of a count's jobs. The drafts in its output folder last as long as they do."""
    with Lifecycle(runner, _submission(request).spool) as jobs:
        try:
            if request.folder:
                request.folder.open()
            yield jobs
        finally:
            if request.folder and not jobs.keeps_jobs():
                request.folder.close()


def _reserve(
    stack: ExitStack, asked: CountSpec | CountRequest, wanted: Destination
) -> tuple[Destination, dict[str, Reservation]]:
    return reserved(stack, wanted, asked.rule, asked.sizes, asked.reading, asked.sizing)


def _collect(
    stack: ExitStack,
    jobs: Lifecycle,
    request: CountRequest,
    started: Job | None,
    observer: Observer,
    output: str | None,
    reservations: Mapping[str, Reservation],
    began: float,
) -> Ranking:
    submission = _submission(request)
    for reservation in reservations.values():
        reservation.counting(request.sources)
    check = partial(check_schemas, request.reading, request.sources, submission.left_out)
    counted = stack.enter_context(run_count(jobs, request, observer, started, check))
    from cluster.ranking.sizes import join_sizes

    columns = _columns(request, submission.shown)
    try:
        refusals, notes = sum_up(
            request.sources, submission.left_out, counted.refusals, counted.tallies, request.reading, observer
        )
        if output is not None:
            _keep_earlier_rows(output, request, counted, notes)
    except (NothingCounted, MissingField, InputMissing):
        stack.close()  # there is no result to keep for a later `wait`
        raise
    if not counted.tallies.get(report.FILES):
        counted = counted._replace(sources=[])
        notes.append("there was no input, so the result is empty")
    if request.reading.by:  # the reducers have counted a key once for each group that has it
        counted = counted._replace(tallies={name: n for name, n in counted.tallies.items() if name != "distinct"})
    if reservations:
        from cluster.results.reading import result

        binary = report.binary_files(counted.tallies)
        for reservation, ranking in zip(reservations.values(), counted.rankings, strict=True):
            sources = [each for each in counted.sources if each.name not in binary]
            reservation.store(ranking, sources, refusals, OVERLAPS in counted.tallies, request.reading)
        distinct = sum(result(name).catalogue.distinct for name in reservations)
        counted = counted._replace(tallies={**counted.tallies, "distinct": distinct})
        stored = [result(name).batches(submission.shown, request.reading.by) for name in reservations]
        batches = join_sizes(stored, request.sizes, bool(request.reading.by))
    else:
        batches = _shown(request, counted)
    batches = _split(batches, request)
    if folder := request.folder:
        drafts = counted.drafts or [folder.write(batches, columns)]
        try:
            folder.publish(drafts, whole=not refusals)
        except DraftsLost:
            stack.close()  # a later `wait` would end the same way
            raise
        batches = folder.read()
        if counted.tallies.get(report.FILES) and not (any(d.rows for d in drafts) and counted.tallies.get("tokens")):
            notes.append(report.why_no_rows(request.rule.each(request.sizes)[0], submission.shown, counted.tallies))
    elif counted.tallies.get(report.FILES):
        batches = _explained_if_empty(batches, request, counted.tallies, notes)
    return Ranking(
        batches,
        columns,
        submission.shown,
        counted.tallies,
        refusals,
        notes,
        began,
        folder is not None,
        list(reservations),
        counted.group_totals or None,
        request.rule.unit,
    )


def _shown(request: CountRequest, counted: Counted) -> Iterator[pa.RecordBatch]:
    """Returns the rows to be printed. The job may have kept more."""
    from cluster.ranking.added_columns import with_columns
    from cluster.ranking.filtering import select
    from cluster.ranking.sizes import join_sizes

    rankings, shown, grouped = [], _submission(request).shown, bool(request.reading.by)
    for ranking, rule in zip(counted.rankings, request.rule.each(request.sizes), strict=True):
        if request.rows != shown:
            ranking = select(ranking, shown, rule=rule, grouped=grouped)
        if shown.columns:
            size = rule.window if request.sizes else None
            whole = {("", size): counted.tallies.get(f"{TOKENS_OF_SIZE}{size}" if size else "tokens", 0)}
            ranking = with_columns(ranking, shown.columns, counted.group_totals if grouped else whole, size)
        rankings.append(ranking)
    return join_sizes(rankings, request.sizes, grouped)


def _split(batches: Iterator[pa.RecordBatch], request: CountRequest) -> Iterator[pa.RecordBatch]:
    from cluster.ranking.groups import split_groups

    return (split_groups(batch, request.reading.by) for batch in batches)


def _explained_if_empty(
    batches: Iterator[pa.RecordBatch], request: CountRequest, tallies: Mapping[str, int], notes: list[str]
) -> Iterator[pa.RecordBatch]:
    """The same batches. If they end without a row, a note says why."""
    rows = 0
    for batch in batches:
        rows += len(batch)
        yield batch
    if not rows or not tallies.get("tokens"):
        notes.append(report.why_no_rows(request.rule.each(request.sizes)[0], _submission(request).shown, tallies))


def _keep_earlier_rows(output: str, request: CountRequest, counted: Counted, notes: Sequence[str]) -> None:
    """Raises InputMissing if only the count has shown an input to be missing or empty, and `output` holds rows."""
    shown, tokens = _submission(request).shown, counted.tallies.get("tokens")
    try:
        keep_rows(output, vanished(counted.refusals, request.sources) if tokens else ["the input gave no tokens"])
    except InputMissing as missing:
        if tokens:
            batches, columns = _split(_shown(request, counted), request), _columns(request, shown)
            spare = spare_name(output)
            if counted.drafts:
                (beside := PartsFolder.at(spare)).open()
                beside.publish(counted.drafts, request.folder, whole=False)
            elif request.folder:
                write_folder(batches, columns, spare, whole=False)
            else:
                write_file(batches, columns, spare)
            notes = [*notes, f"what the rest of the input gave is in {spare}"]
        raise InputMissing("\n".join([str(missing), *notes])) from None


def _columns(asked: CountSpec | CountRequest, rows: Rows) -> pa.Schema:
    from cluster.ranking.filtering import schema
    from cluster.ranking.groups import split_schema

    return split_schema(schema(rows, bool(asked.reading.by), bool(asked.sizes)), asked.reading.by)


def _is_ranking(asked: CountSpec | CountRequest, rows: Rows, path: str) -> bool:
    from cluster.output.earlier import is_ranking

    return is_ranking(path, _columns(asked, rows), any_keys=not asked.rule.has_plain_words)


def _submission(request: CountRequest) -> Submission:
    assert request.submission  # only a watcher's request has none
    return request.submission
