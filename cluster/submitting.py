"""The life of a count as a user sees it: submitted or detached, waited for or resumed, stored and collected."""

from __future__ import annotations

import os
import shlex
import tempfile
import time
from collections.abc import Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import replace
from typing import TYPE_CHECKING, NamedTuple

from cluster import planning, runners, server
from cluster.counting import Counted, CountRequest, plan_count, request_of, run_count
from cluster.errors import ClusterError, ServerFull, UsageError
from cluster.inputs import report
from cluster.inputs.finding import Found, require_not_input
from cluster.model import Job, Observer, Plan, Refusal, Runner
from cluster.options import Placement, Rows
from cluster.order import Order, Search
from cluster.output import check_target
from cluster.spools import Spool

if TYPE_CHECKING:
    import pyarrow as pa

    from cluster.remote import RemoteJob
    from cluster.results.storing import Reservation

UNSPACED = "Thai, Lao, Khmer and Myanmar put no spaces between words, so their runs were counted as phrases"


class Ranking(NamedTuple):
    """A finished count. Read `batches` before the `with` block ends."""

    batches: Iterator[pa.RecordBatch]
    schema: pa.Schema
    rows: Rows
    tallies: Mapping[str, int]  # files, bytes, tokens and distinct, before any filter; and what was skipped
    refusals: Sequence[Refusal]
    notes: Sequence[str]  # what was refused, passed over or skipped, in a few lines
    began: float  # by time.monotonic


class _Memo(NamedTuple):
    """What a later command needs to finish a job as its submitter would have."""

    search: Search
    left_out: Found  # with no sources: the plan has them
    spool: Spool
    shown: Rows


class NothingCounted(ClusterError):
    """Every file was refused."""

    def __init__(self, notes: Sequence[str], refusals: Sequence[Refusal]) -> None:
        super().__init__("\n".join(notes))
        self.refusals = list(refusals)


@contextmanager
def submit(order: Order, observer: Observer, name: str | None = None, replace: bool = False) -> Iterator[Ranking]:
    """Count, and store the result if it has a `name`. Writing `order.search.output` is left to the caller."""
    began = time.monotonic()
    if order.search.output is not None:
        check_target(order.search.output)
    with ExitStack() as stack:
        reservation = _reserve(stack, order, name, replace)
        runner = stack.enter_context(runners.connect(order.placement, observer))
        request = _request(order, whole=name is not None, options=_destination(order.search.output, name, replace))
        stack.enter_context(_removed_with_job(request.memo.spool, runner))
        yield _collect(stack, runner, request, None, observer, order.search.output, name, reservation, began)


def detach(order: Order, observer: Observer) -> str:
    """Start a count that outlives this process, and return the job's id."""
    placement = order.placement
    if order.search.output is not None or placement.local:
        raise UsageError(
            "--detach needs a server, and leaves the output to `cluster wait JOB`; leave out -o and --local"
        )
    if not runners.given_url(placement):
        if placement.queue != Placement.queue:
            raise UsageError("the private server's workers take tasks from the default queue; leave out --queue")
        server.PrivateServer().keep(placement.workers)
        placement = replace(placement, workers=None)
    elif placement.workers:
        raise UsageError("the workers of -w end with this command; with --detach, start them with `cluster worker`")
    with runners.connect_remote(placement, observer) as runner:
        request = _request(order, whole=True)  # since `wait` may be asked to store it
        try:
            job = runner.create(plan_count(request, runner.workers()))
        except BaseException:
            request.memo.spool.remove()
            raise
        for note in job.detach():
            observer.note(note)
        return job.id


@contextmanager
def wait(
    job: RemoteJob, observer: Observer, output: str | None = None, name: str | None = None, replace: bool = False
) -> Iterator[Ranking]:
    """Wait for a count that an earlier command started, and collect it."""
    began, request = time.monotonic(), request_of(job.plan)
    if request.memo is None:
        raise UsageError(f"job {job.id} belongs to a watcher, which collects it itself")
    if output is not None:
        check_target(output)
        require_not_input(output, (source.path for source in request.sources))
    with ExitStack() as stack:
        reservation = _reserve(stack, request, name, replace)
        stack.enter_context(_removed_with_job(request.memo.spool, job.runner))
        started: tuple[Job, Plan] | None = job, job.plan
        if name is not None and request.rows != Rows():
            observer.note("the job kept only the rows to be printed, so it is counted again to be stored whole")
            job.free()
            request, started = request._replace(rows=Rows()), None
        yield _collect(stack, job.runner, request, started, observer, output, name, reservation, began)


def resume(job: RemoteJob) -> None:
    """Set a stopped or failed job going again. Finished tasks are kept, unless their files have changed."""
    plan = job.plan
    if job.status().state not in ("stopped", "failed"):
        return
    job.require_own_host()
    if plan.kind != "count" or plan.request.memo is None:
        job.resume_unchanged()
        return
    request, [mapping, reducing] = request_of(plan), plan.stages
    found = request.memo.search.again(request.sources, request.memo.spool, request.reading)
    refused = job.store.outcome().refused_paths
    tasks, changed = planning.recut(
        mapping.tasks, found.sources, refused, request.reading, request.sizing, job.runner.workers()
    )
    memo = request.memo._replace(left_out=replace(found, sources=[]))
    plan = plan._replace(
        stages=[mapping._replace(tasks=tasks), reducing], request=plan.request._replace(memo=memo, refusals=())
    )
    job.resume(plan, [(0, index) for index in changed])


def _request(order: Order, *, whole: bool, options: str = "") -> CountRequest:
    spool = Spool()
    try:
        search = order.search.repeatable(spool)
        found = search.run(spool, order.reading)
    except BaseException:
        spool.remove()
        raise
    memo = _Memo(search, replace(found, sources=[]), spool, order.rows)
    rows, title = Rows() if whole else order.rows, order.search.title()
    return CountRequest(found.sources, order.rule, order.reading, rows, order.sizing, title, options=options, memo=memo)


def _destination(output: str | None, name: str | None, may_replace: bool) -> str:
    options = [*(["-o", output] if output else []), *(["--name", name] if name else [])]
    return shlex.join([*options, *(["--replace"] if may_replace else [])])


def _reserve(stack: ExitStack, asked: Order | CountRequest, name: str | None, may_replace: bool) -> Reservation | None:
    if name is None:
        if may_replace:
            raise UsageError("--replace replaces a stored result; name it with --name")
        return None
    from cluster.results.storing import reserve

    return stack.enter_context(
        reserve(name, asked.rule, asked.reading.by, replace=may_replace, memory=asked.sizing.memory)
    )


def _collect(
    stack: ExitStack,
    runner: Runner,
    request: CountRequest,
    started: tuple[Job, Plan] | None,
    observer: Observer,
    output: str | None,
    name: str | None,
    reservation: Reservation | None,
    began: float,
) -> Ranking:
    memo: _Memo = request.memo
    if reservation:
        reservation.counting(request.sources)
    counted = stack.enter_context(run_count(runner, request, observer, started))
    from cluster.ranking.filtering import schema, select

    refusals = sorted({*memo.left_out.refusals, *counted.refusals})
    notes = report.summarize(memo.left_out.passed_over, refusals, counted.tallies)
    for line in report.unabridged(memo.left_out.passed_over, refusals, counted.tallies):
        observer.log(line)
    grouped = request.reading.by is not None
    columns = schema(memo.shown, grouped)
    if not counted.tallies.get(report.FILES):
        try:
            if refusals:
                raise NothingCounted(notes, refusals)
            _keep_earlier_rows(output, counted, columns)
            counted = counted._replace(sources=[])
        except ClusterError:
            stack.close()  # there is no result to keep for a later `wait`
            raise
        notes.append("there was no input, so the result is empty")
    if counted.tallies.get("unspaced") and request.rule.count == "words":
        notes.append(UNSPACED)
    if reservation and name:
        from cluster.results.reading import result

        binary = report.binary_files(counted.tallies)
        reservation.store(counted.batches, [each for each in counted.sources if each.name not in binary], refusals)
        batches = result(name).batches(memo.shown, request.reading.by)
    elif request.rows != memo.shown:
        batches = select(counted.batches, memo.shown, rule=request.rule, grouped=grouped)
    else:
        batches = counted.batches
    if counted.tallies.get(report.FILES):
        batches = _explained_if_empty(batches, request, counted.tallies, notes)
    return Ranking(batches, columns, memo.shown, counted.tallies, refusals, notes, began)


def _explained_if_empty(
    batches: Iterator[pa.RecordBatch], request: CountRequest, tallies: Mapping[str, int], notes: list[str]
) -> Iterator[pa.RecordBatch]:
    """The same batches. If they end without a row, a note says why."""
    rows = 0
    for batch in batches:
        rows += len(batch)
        yield batch
    if not rows or not tallies.get("tokens"):
        notes.append(report.why_no_rows(request.rule, request.memo.shown, tallies))


def _keep_earlier_rows(output: str | None, counted: Counted, columns: pa.Schema) -> None:
    """A mistyped or unmounted folder must not wipe out yesterday's counts."""
    from cluster.output import write_file

    if output is None or not os.path.isfile(output):
        return
    with tempfile.TemporaryDirectory() as folder:
        empty = os.path.join(folder, os.path.basename(output))
        write_file([], columns, empty)
        if os.path.getsize(output) > os.path.getsize(empty):
            raise ClusterError(f"there was no input, so {output} is left as it is; check the paths, or remove it")


@contextmanager
def _removed_with_job(spool: Spool, runner: Runner) -> Iterator[Spool]:
    try:
        yield spool
    except (BrokenPipeError, UsageError, NothingCounted, ServerFull):
        spool.remove()
        raise
    except BaseException:
        if not runner.outlives_caller():
            spool.remove()
        raise
    spool.remove()
