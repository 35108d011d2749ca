"""The scheduler: from a job's ledger, what happened and what can be seen, to what must be done. No I/O, no clock."""

from __future__ import annotations

import re
from collections import Counter
from collections.abc import Iterable, Iterator

from cluster import config
from cluster.model import JobState, Retry
from cluster.scheduler.ledger import (
    Actions,
    Attach,
    Attempt,
    Crashed,
    Event,
    Failed,
    FailedStarts,
    Finished,
    HandedBack,
    Ledger,
    Missing,
    Observation,
    Overflow,
    Resume,
    RqFailure,
    Started,
    Stop,
    TaskId,
)

DIED = "its worker died or was cut off (the heartbeat expired)"
NEVER_STARTED = "it left the queue but never started"
REMEMBERED = 20  # retries, notices and paces; the ledger must not grow with the job


def step(ledger: Ledger, events: Iterable[Event], observed: Observation) -> Actions:
    """Moves the ledger on, in place, and returns what must be done. With no new events, a rerun changes nothing."""
    current = _Step(ledger, observed)
    for event in events:
        current.handle(event)
    if ledger.state is JobState.RUNNING:
        current.check_heartbeats()
        current.give_up_on_repeated_deaths()
    if ledger.state is JobState.RUNNING:
        current.give_up_on_failed_starts()
    if ledger.state is JobState.RUNNING:
        current.settle()
    if ledger.state is JobState.RUNNING and observed.now >= ledger.failed_starts.next_round:
        current.fill_queue()
        current.back_up_stragglers()
    return current.actions


def bits(mask: int) -> Iterator[int]:
    """Yields the numbers of the bits that are set. Arithmetic on a long mask would copy all of it for each."""
    return (one.start() for one in re.finditer("1", f"{mask:b}"[::-1]))


class _Step:
    def __init__(self, ledger: Ledger, observed: Observation) -> None:
        self.ledger, self.observed, self.actions = ledger, observed, Actions()
        self._failed_start: str | None = None  # the cause of the last one that this step found
        self._attempts_at: dict[TaskId, list[str]] = {}  # so that no event costs a pass over all the attempts
        for name, attempt in ledger.attempts.items():
            self._attempts_at.setdefault(attempt.task, []).append(name)

    def handle(self, event: Event) -> None:
        ledger = self.ledger
        match event:
            case Attach():
                ledger.notices, ledger.destination = [], event.destination or ledger.destination
            case Stop():
                if ledger.state is JobState.RUNNING:
                    self._end(JobState.STOPPED)
            case Resume():
                self._resume(event)
            case Missing(attempt=None):
                if ledger.state is JobState.DONE:
                    ledger.state, ledger.ended = JobState.RUNNING, None
                    self._redo_missing(event)
            case _ if event.attempt not in ledger.attempts:
                # Another attempt won, or the task changed since this one was issued.
                if isinstance(event, Finished):
                    self.actions.discard.append(event.output)
            case Started():
                attempt = ledger.attempts[event.attempt]
                attempt.worker, attempt.label, attempt.size = event.worker, event.label, event.size
                attempt.since, attempt.lost = self.observed.now, None
                ledger.failed_starts = FailedStarts()
                self._log(attempt, f"started: {event.label}")
            case Finished():
                ledger.failed_starts = FailedStarts()
                self._finish(event)
            case HandedBack(notice=str(notice)):
                self._decline(event.attempt, notice)
            case HandedBack():
                self._record_retry(ledger.attempts[event.attempt], "its worker handed it back")
                self._forget(event.attempt)
            case Crashed():
                self._lose(ledger.attempts[event.attempt], event.error)
                self._keep_traceback(event.traceback)
            case Failed():
                self._keep_traceback(event.traceback)
                self._fail(event.error)
            case Overflow():
                self._overflow(event)
            case Missing():
                self._redo_missing(event)

    def check_heartbeats(self) -> None:
        """Notices dead workers: an attempt that started and has no heartbeat is lost, and its task runs again."""
        observed = self.observed
        for name, attempt in list(self.ledger.attempts.items()):
            if name in observed.beating:
                attempt.progress = observed.beating[name]
                if attempt.lost:
                    attempt.lost = None
                    self._log(attempt, "is alive after all")
            elif attempt.lost:
                continue
            elif attempt.worker is not None:
                self._lose(attempt, DIED)
                if name in observed.broken:
                    self._keep_traceback(observed.broken[name].traceback)
            elif name in observed.broken:
                self._decline_broken(name, observed.broken[name])
            elif name in observed.queued:
                attempt.since = None
            elif attempt.since is None:
                attempt.since = observed.now
            elif attempt.age(observed.now) > config.HEARTBEAT_TTL:
                self._lose(attempt, NEVER_STARTED)
                self._failed_start = f"{NEVER_STARTED}; see the workers' logs"
        if observed.beating and observed.now - self.ledger.renewed > config.RENEW_EVERY:
            self._renew()

    def give_up_on_repeated_deaths(self) -> None:
        for task, dead in self._deaths().items():
            last = max(dead, key=lambda attempt: attempt.since or 0)
            # A worker that was only paused or cut off gets one more heartbeat's time to show that it is alive.
            may_wake = any(a.lost == DIED and a.age(self.observed.now) < config.HEARTBEAT_TTL for a in dead)
            if len(dead) >= config.MOST_ATTEMPTS and not may_wake and task not in self._busy():
                name = self.ledger.name(task)
                self._fail(f"{name} ({last.label}) failed {len(dead)} times; the last time: {last.lost}")
                return

    def give_up_on_failed_starts(self) -> None:
        """Slows down while attempts end before they start, and fails the job if no worker is likely to do better."""
        ledger, failed = self.ledger, self.ledger.failed_starts
        if not self._failed_start or self.observed.now < failed.next_round:
            return
        # No pause at first: one unfit worker must not hold up the others.
        failed.next_round = self.observed.now + min((2**failed.rounds - 1) / 8, config.LONGEST_PAUSE)
        failed.rounds = min(failed.rounds + 1, config.MOST_ROUNDS)
        # Workers that the submitter starts are fit, but may not have joined yet.
        all_failing = len(failed.workers) >= max(self.observed.workers, 1) and not ledger.width
        most = config.MOST_ROUNDS_ALL_FAILING if all_failing else config.MOST_ROUNDS
        if failed.rounds >= most and not any(attempt.running for attempt in ledger.attempts.values()):
            self._fail(f"no task could be started in {failed.rounds} tries; the last: {self._failed_start}")

    def settle(self) -> None:
        stages = self.ledger.stages
        for number, stage in enumerate(stages):
            readers = [other for other in stages if number in other.needs]
            if stage.complete and not (stage.keep or stage.freed) and all(other.complete for other in readers):
                stage.freed = True
                self.actions.free += self.ledger.tasks_of(number)
        if all(stage.complete for stage in stages):
            self._end(JobState.DONE)

    def fill_queue(self) -> None:
        """Keeps only about one task per worker waiting, so that jobs sharing a queue take turns."""
        waiting = sum(attempt.worker is None and not attempt.lost for attempt in self.ledger.attempts.values())
        room = max(self.observed.workers, self.ledger.width) + 1 - waiting
        lost = {attempt.task for attempt in self.ledger.attempts.values() if attempt.lost} - self._busy()
        for task in self._ready():
            if room <= 0 and not lost:
                return
            if room > 0 or task in lost:  # a lost task has had its turn, and waits for no room
                self._enqueue(task)
                room -= 1
                lost.discard(task)

    def back_up_stragglers(self) -> None:
        live = [attempt for attempt in self.ledger.attempts.values() if not attempt.lost]
        idle = self.observed.workers - len(live) - len(self.observed.queued)
        live_at = Counter(attempt.task for attempt in live)
        for attempt in live:
            paces = self.ledger.stages[attempt.task[0]].paces
            if idle <= 0 or not attempt.running or not paces or live_at[attempt.task] > 1:
                continue
            expected = sorted(paces)[len(paces) // 2] * max(attempt.size, 1)
            if attempt.age(self.observed.now) > max(config.BACKUP_AFTER, config.BACKUP_FACTOR * expected):
                self._record_retry(attempt, "it was slow, so a backup was started")
                self._enqueue(attempt.task)
                idle -= 1

    def _ready(self) -> Iterator[TaskId]:
        held_back = self._busy() | {task for task, dead in self._deaths().items() if len(dead) >= config.MOST_ATTEMPTS}
        stages = self.ledger.stages
        for number, stage in enumerate(stages):
            if all(stages[need].complete for need in stage.needs):
                tasks = ((number, index) for index in bits(stage.everything & ~stage.done))
                yield from (task for task in tasks if task not in held_back)

    def _busy(self) -> set[TaskId]:
        return {attempt.task for attempt in self.ledger.attempts.values() if not attempt.lost}

    def _deaths(self) -> dict[TaskId, list[Attempt]]:
        deaths: dict[TaskId, list[Attempt]] = {}
        for attempt in self.ledger.attempts.values():
            if attempt.lost and attempt.worker is not None:
                deaths.setdefault(attempt.task, []).append(attempt)
        return deaths

    def _finish(self, event: Finished) -> None:
        attempt = self.ledger.attempts[event.attempt]
        spoiled = {(stage, index) for stage, index in event.spoiled}
        self.actions.refusals.update(event.refusals)
        self.actions.pins.update(event.pins)
        self.ledger.refused += len(event.refusals)
        # Even a task that never touched the file may be redoing an earlier run that did, and that others have read.
        self._invalidate(spoiled, {attempt.task[0]} if event.refusals else set())
        if event.attempt not in self.ledger.attempts:
            self._log(attempt, f"met a file that {'grew' if event.pins else 'must be left out'}, and will run again")
            self.actions.discard.append(event.output)
            return
        stage = self.ledger.stages[attempt.task[0]]
        stage.done |= 1 << attempt.task[1]
        stage.size_done += attempt.size
        stage.paces = [*stage.paces, event.seconds / max(attempt.size, 1)][-REMEMBERED:]
        self.actions.outputs.append((attempt.task, event))
        self._log(attempt, f"committed after {event.seconds:.2f} s")
        self._forget_attempts({attempt.task})

    def _invalidate(self, tasks: set[TaskId], stages: set[int]) -> None:
        """Redoes tasks whose input has changed, and whatever was made from the output of theirs and of `stages`."""
        changed = stages | {stage for stage, _ in tasks}
        for number, stage in enumerate(self.ledger.stages):
            if changed.intersection(stage.needs):
                changed.add(number)
                tasks.update(self.ledger.tasks_of(number))
        self._reopen(tasks)

    def _reopen(self, tasks: set[TaskId]) -> None:
        """Makes these tasks run again, along with the freed stages that they read."""
        reopened = {stage for stage, _ in tasks}
        for number, stage in reversed(list(enumerate(self.ledger.stages))):
            wanted = number in reopened or any(number in self.ledger.stages[other].needs for other in reopened)
            if wanted and stage.freed:
                stage.freed = False
                reopened.add(number)
                tasks.update(self.ledger.tasks_of(number))
        for number, index in sorted(tasks):
            stage = self.ledger.stages[number]
            if stage.done >> index & 1:
                # The ledger does not know each task's size; the average serves for a progress bar.
                stage.size_done -= stage.size_done // stage.done.bit_count()
                stage.done ^= 1 << index
                self.actions.outputs.append(((number, index), None))
        self._forget_attempts(tasks)

    def _redo_missing(self, event: Missing) -> None:
        ledger = self.ledger
        ledger.losses += 1
        if ledger.losses > config.MOST_LOSSES:
            self._fail(
                "partial results keep vanishing; is something deleting keys on the server, or files in the scratch?"
            )
            return
        cause = "its output was missing or damaged"
        retries = [Retry(ledger.stages[event.stage].name, index, "", cause) for index in event.tasks]
        ledger.retries = [*ledger.retries, *retries][-REMEMBERED:]
        # Other readers would only report the same gap again.
        self._forget_attempts(
            {a.task for a in ledger.attempts.values() if event.stage in ledger.stages[a.task[0]].needs}
        )
        self._reopen({(event.stage, index) for index in event.tasks})

    def _overflow(self, event: Overflow) -> None:
        ledger = self.ledger
        # On the low side: too few passes fail early, while each one too many costs a scan.
        read = sum(stage.size_done for stage in ledger.stages) + sum(a.size for a in ledger.attempts.values())
        whole = event.held * max(1, sum(stage.size for stage in ledger.stages) / max(read, 1))
        ledger.overflow = event._replace(held=int(whole))
        self._reopen({(number, index) for number, stage in enumerate(ledger.stages) for index in bits(stage.done)})
        self._fail(event.error)

    def _resume(self, event: Resume) -> None:
        ledger = self.ledger
        if not ledger.state.is_resumable:
            return
        grown: set[TaskId] = set()
        for number, (stage, (tasks, size)) in enumerate(zip(ledger.stages, event.shapes, strict=True)):
            grown.update((number, index) for index in range(stage.tasks, tasks))
            stage.tasks, stage.size = tasks, size
        self._invalidate({*event.changed, *grown}, set())
        ledger.stopped_seconds += self.observed.now - (ledger.ended or self.observed.now)
        ledger.state, ledger.error, ledger.overflow, ledger.ended = JobState.RUNNING, None, None, None
        ledger.refused, ledger.losses, ledger.notices = 0, 0, []
        ledger.failed_starts, ledger.traceback = FailedStarts(), None
        self._renew()

    def _end(self, state: JobState, error: str | None = None) -> None:
        self.ledger.state, self.ledger.error, self.ledger.ended = state, error, self.observed.now
        for name in list(self.ledger.attempts):
            self._forget(name)
        self._renew()

    def _fail(self, error: str) -> None:
        self._end(JobState.FAILED, error)

    def _renew(self) -> None:
        self.ledger.renewed, self.actions.renew = self.observed.now, True

    def _enqueue(self, task: TaskId) -> None:
        self.ledger.issued += 1
        self.ledger.stages[task[0]].attempts += 1
        name = f"{self.observed.nonce}-{self.ledger.issued}"
        if self._attempts_at.setdefault(task, []):
            self.actions.urgent.add(name)
        self._attempts_at[task].append(name)
        self.ledger.attempts[name] = Attempt(task)
        self.actions.enqueue[name] = task

    def _lose(self, attempt: Attempt, cause: str) -> None:
        attempt.lost, attempt.since = cause, self.observed.now
        self._record_retry(attempt, cause)

    def _decline(self, name: str, notice: str) -> None:
        """Forgets an attempt whose worker can't do the task, without counting it."""
        self.ledger.stages[self.ledger.attempts[name].task[0]].attempts -= 1
        self._forget(name)
        if notice not in self.ledger.notices:
            self.ledger.notices = [*self.ledger.notices, notice][-REMEMBERED:]

    def _decline_broken(self, name: str, broken: RqFailure) -> None:
        self._failed_start = f"worker {broken.worker} takes no part: {broken.cause}"
        self.ledger.failed_starts.workers.add(broken.worker)
        self._decline(name, self._failed_start)
        self._keep_traceback(broken.traceback)

    def _keep_traceback(self, traceback: str) -> None:
        if traceback and traceback != self.ledger.traceback:
            self.ledger.traceback = traceback
            self.actions.log.append(traceback)

    def _forget(self, name: str) -> None:
        self._attempts_at[self.ledger.attempts.pop(name).task].remove(name)
        self.actions.withdraw.append(name)

    def _forget_attempts(self, tasks: set[TaskId]) -> None:
        for name in [name for task in sorted(tasks) for name in self._attempts_at.get(task, ())]:
            self._forget(name)

    def _record_retry(self, attempt: Attempt, cause: str) -> None:
        retry = Retry(self.ledger.stages[attempt.task[0]].name, attempt.task[1], attempt.worker or "", cause)
        self.ledger.retries = [*self.ledger.retries, retry][-REMEMBERED:]
        self._log(attempt, f"retried: {cause}")

    def _log(self, attempt: Attempt, message: str) -> None:
        where = f" on {attempt.worker}" if attempt.worker else ""
        self.actions.log.append(f"{self.ledger.name(attempt.task)}{where} {message}")
