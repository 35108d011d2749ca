"""Takes one request from its first job to its delivery, and decides which jobs are then kept or freed."""

from __future__ import annotations

import shlex
import time
from collections import Counter
from collections.abc import Callable, Sequence
from contextlib import AbstractContextManager, ExitStack, suppress
from dataclasses import replace
from typing import Any, NamedTuple

from cluster.errors import (
    ClusterError,
    InputMissing,
    MissingField,
    NoResult,
    NothingCounted,
    Refusal,
    ServerError,
    ServerFull,
    ServerLost,
)
from cluster.inputs import report
from cluster.jobs.destination import Destination
from cluster.jobs.inputs import Inputs
from cluster.messages import Message, marked
from cluster.model import Job, Observer, Plan, Receipt, Runner, Stage
from cluster.output.figures import size_text
from cluster.results.folders import version_of


class Request(NamedTuple):
    """What a job is asked. The server keeps it, so that a later `wait` or `resume` does as the submitter would have."""

    kind: Any  # a `Kind`, whose module imports this one
    inputs: Inputs
    destination: Destination
    title: str
    refused: Sequence[Refusal] = ()  # by its earlier jobs


class _InputChanged(Exception):
    """A file that an earlier job of the run has used is now refused, or has grown."""


class Run(AbstractContextManager["Run"]):
    """The jobs that serve one request, and their result. Read `rows` before the `with` block ends.

    `earlier` is the job of an earlier command. It is waited for, or with `again` done anew.
    """

    def __init__(
        self, runner: Runner, request: Request, observer: Observer, earlier: Job | None = None, *, again: bool = False
    ) -> None:
        self.runner, self.observer, self.began = runner, observer, time.monotonic()
        self.kind, self.inputs, self.destination, self._title, refused = request
        self.refused, left_out = list(refused), dict(refused)  # by the tasks
        self.sources = [source for source in self.inputs.found.sources if source.name not in left_out]
        self.tallies: Counter[str] = Counter()
        self.notes: list[str] = []
        self.figures: list[str] = []  # from `sum_up`
        self.value: Any = None  # from the kind's `execute`
        self.rows: Any = ()  # from the kind's `rows`
        self.read_all = True  # a kind that stops early says so here
        self.delivered = True  # whoever shows only some of the rows says so here
        self.closing = ExitStack()  # for what the rows are read from
        self.is_taken_up, self._again = earlier is not None, again
        self._started = None if again else earlier
        self._jobs = [earlier] if earlier else []  # those not yet freed
        self._latest = earlier  # its record gets the receipt
        self._used: set[str] = set()  # the paths that released jobs have read
        self._in_doubt = False  # a submission was cut short, and its job may be on the server

    @property
    def refusals(self) -> list[Refusal]:
        refused = (Refusal(name, self._in_own_terms(reason)) for name, reason in self.refused)
        return sorted({*self.inputs.found.refusals, *refused})

    def execute(self) -> None:
        while True:
            with suppress(_InputChanged):
                self.value = self.kind.execute(self)
                return
            self._used.clear()
            self.tallies.clear()

    def plan(self, stages: Sequence[Stage]) -> Plan:
        destination = replace(self.destination, results={})
        request = Request(self.kind, self.inputs.to_keep(stages), destination, self._title, tuple(self.refused))
        options = shlex.join(["-o", destination.output]) if destination.output else ""
        stages = [stage._replace(memory=self.kind.sizing.memory) for stage in stages]
        plan = Plan(stages, self._title, request, self.kind.name, options=options, spool=self.inputs.spool.folder)
        return self.kind.described(plan._replace(destination=str(destination)))

    def finish(self, kind: Any, stages: Callable[[], Sequence[Stage]]) -> Job:
        """Submits a job, unless one was taken up, and waits for it. A run that starts again does so as `kind`."""

        def meanwhile() -> None:
            self.inputs.check_schemas(kind.reading)
            kind.prepare()

        self.kind = kind
        job, self._started = self._started or self._submit(self.plan(stages())), None
        try:
            outcome = job.wait(self.observer, meanwhile)
        except Exception as error:
            if isinstance(error, ServerFull) or not isinstance(error, ClusterError):  # resuming would end the same way
                self.free(job, error)
            raise
        self.refused += outcome.refusals
        self.tallies.update(outcome.tallies)
        if outcome.refusals or outcome.pins:
            rest = (source for source in self.sources if source.path not in outcome.refused_paths)
            self.sources = [source.with_pins(outcome.pins) for source in rest]
        if not self._used.isdisjoint([*outcome.refused_paths, *outcome.pins]):
            self.free(job)
            raise _InputChanged
        return job

    def release(self, job: Job) -> None:
        """Frees a job whose result has been taken, to make room for the run's next."""
        self._used.update(job.plan.sources())
        self.free(job)

    def free(self, job: Job, error: Exception | None = None) -> None:
        self._jobs.remove(job)
        job.free(error)

    def conclude(self) -> None:
        """Sums up what was left out, and stores the result if it has a name. Raises if it may not be delivered."""
        found, refusals = self.inputs.found, self.refusals
        notes = report.summarize(found.passed_over, refusals, self.tallies)
        for line in report.unabridged(found.passed_over, refusals, self.tallies):
            self.observer.log(line)
        self.notes = [Message(self._in_own_terms(note)) for note in notes]
        if refusals and not self.tallies[report.FILES]:
            raise NothingCounted(self.notes, refusals, self.value)
        try:
            notes = self.inputs.check_fields(self.kind.reading, self.tallies, refusals)
        except MissingField as error:
            if self.read_all:
                raise MissingField(self._in_own_terms(error)) from None
            notes = [f"in the part of the input that was read, {self._in_own_terms(error).splitlines()[-1]}"]
        self.notes += notes if self.tallies[report.FILES] else ["there was no input, so the result is empty"]
        try:
            self.destination.keep_rows([*self.inputs.lacking(self.refused), *self.kind.empty_inputs(self)])
        except InputMissing as error:
            if self.kind.has_rows(self):
                with self.destination.spare().held(self.kind) as self.destination:
                    self._store()
                    self.write()
                self.notes.append(f"what the rest of the input gave is in {self.destination}")
            raise InputMissing("\n".join(map(marked, [error, *self.notes]))) from None
        self.kind.commit(self)
        self._store()

    def write(self) -> bool:
        """Writes the rows where `-o` asks, and returns whether it does."""
        for table, output in self.destination.outputs.items():
            self.notes += self.kind.write(self, table, output)
        return bool(self.destination.outputs)

    def sum_up(self) -> None:
        """Works out the figures of the summary. Call it once the rows have been delivered."""
        read = [report.files_read(self.tallies), size_text(self.tallies[report.BYTES])]
        self.figures = [*read, *self.kind.figures(self)]

    def receipt(self, error: Exception | None = None) -> Receipt:
        stored = {} if error else {name: version_of(name) for name in self.destination.results}
        notes = list(map(Message, self.notes))
        return Receipt(self.figures, notes, stored, self.destination.filters, Message(error) if error else None)

    def _in_own_terms(self, message: object) -> str:
        text = marked(message)
        for term, own in self.kind.terms().items():
            text = text.replace(term, own)
        return text

    def _store(self) -> None:
        if results := list(self.destination.results.values()):
            from cluster.results.reserving import commit_all

            self.kind.store(self, results)
            commit_all(results)
        self.rows = self.kind.rows(self)

    def _submit(self, plan: Plan) -> Job:
        try:
            self._jobs.append(job := self.runner.submit(plan))
        except (KeyboardInterrupt, ServerLost):
            self._in_doubt = True
            raise
        self._latest = job
        return job

    def __exit__(self, kind: object, error: BaseException | None, traceback: object) -> None:
        closed = isinstance(error, BrokenPipeError)  # the reader has all that it wants
        failure = error if isinstance(error, Exception) and not closed else None
        keeps_all = bool(error) and not closed and not isinstance(error, NoResult)
        keeps_all = keeps_all and not self.kind.owner and self.runner.outlives_caller()
        undelivered = (closed or not self.delivered) and not self.destination.results
        lacks_files = self._again and bool(failure or self.refusals)
        # The first is the job that was taken up; or, if that made way for further passes, the last of those.
        first = self._jobs[:1] if self.is_taken_up and (undelivered or lacks_files) else []
        kept = list(self._jobs) if keeps_all else first
        try:
            with suppress(ClusterError):  # the server is gone, and the jobs will expire
                for job in [job for job in self._jobs if job not in kept]:
                    self.free(job, failure)
                if self._latest and self.value is not None and error is failure and not isinstance(error, ServerError):
                    self._latest.record(self.receipt(failure))
        finally:
            self.closing.close()
            if kept or (keeps_all and self._in_doubt):
                self.inputs.spool.leave_to_jobs()
            else:
                self.inputs.spool.remove()
        if kept and (self.value is not None or self._again):
            self.observer.note(f"the result is kept for a day\0; `{kept[0].command('wait')}` collects it\0")
