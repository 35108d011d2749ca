"""The pure scheduler, against a model of workers and a server that misbehave in every way."""

import copy
from collections import Counter

from hypothesis import settings
from hypothesis import strategies as st
from hypothesis.stateful import RuleBasedStateMachine, initialize, invariant, precondition, rule

from cluster import config
from cluster.model import Plan, Stage, Task
from cluster.scheduler.ledger import (
    Actions,
    Crashed,
    Finished,
    HandedBack,
    Ledger,
    Missing,
    Observation,
    Resume,
    RqFailure,
    Started,
    Stop,
)
from cluster.scheduler.scheduling import step


def ledger_of(maps, reducers):
    stages = [Stage("map", "", [Task()] * maps), Stage("reduce", "", [Task()] * reducers, needs=("map",), keep=True)]
    return Ledger.of(Plan(stages, "test"), width=1, now=0)


class Server:
    """What the store would hold; a restart goes back to a copy of it."""

    def __init__(self, ledger):
        self.ledger, self.queue, self.reports, self.beats = ledger, {}, [], {}
        self.outputs = {}  # each committed task's run
        self.commits = Counter()  # less those that were undone


class World:
    def __init__(self, maps, reducers):
        self.server, self.now, self.serial = Server(ledger_of(maps, reducers)), 0.0, 0
        self.runs = []  # attempts that some worker has started, dead or alive

    def fresh(self):
        self.serial += 1
        return f"n{self.serial}"

    def advance(self, *asked, workers=3):
        server = self.server
        beating = {name: 0 for name, ends in server.beats.items() if ends > self.now}
        view = Observation(self.now, self.fresh(), workers, beating, frozenset(server.queue))
        actions = step(server.ledger, [*server.reports, *asked], view)
        server.reports = []
        for task, finished in actions.outputs:
            server.commits[task] += 1 if finished else -1
            server.outputs[task] = finished and finished.output
        assert not set(actions.discard) & set(server.outputs.values())
        for name in actions.withdraw:
            server.queue.pop(name, None)
        for stage, _ in actions.enqueue.values():
            assert stage == 0 or (server.ledger.stages[0].complete and not server.ledger.stages[0].freed)
        server.queue.update(actions.enqueue)
        return actions

    def start(self, name):
        self.runs.append((name, self.server.queue.pop(name)))
        self.server.reports.append(Started(name, "worker", "a.txt", 1))
        self.beat(name)

    def beat(self, name):
        self.server.beats[name] = self.now + config.HEARTBEAT_TTL

    def report(self, report):
        self.server.beats.pop(report.attempt, None)
        self.server.reports.append(report)

    def finish(self, name, **more):
        self.report(Finished(name, self.fresh(), 1.0, **more))

    def wait(self, seconds, alive=()):
        for _ in range(seconds):
            self.now += 1
            for name in alive:
                self.beat(name)
            self.advance()


class AnyOrder(RuleBasedStateMachine):
    @initialize(maps=st.integers(0, 5), reducers=st.integers(1, 3))
    def begin(self, maps, reducers):
        self.world = World(maps, reducers)
        self.world.advance()
        self.observed = copy.deepcopy(self.world.server)

    @rule(workers=st.integers(0, 6))
    def advance(self, workers):
        self.world.advance(workers=workers)

    @rule(seconds=st.sampled_from([1, 4, 7, 30]))
    def time_passes(self, seconds):
        self.world.now += seconds
        self.world.advance()

    @precondition(lambda self: self.world.server.queue)
    @rule(data=st.data(), swallowed=st.sampled_from([False, False, False, True]))
    def take(self, data, swallowed):
        name = data.draw(st.sampled_from(sorted(self.world.server.queue)))
        self.world.server.queue.pop(name) if swallowed else self.world.start(name)

    @precondition(lambda self: self.world.runs)
    @rule(data=st.data(), what=st.sampled_from(["finish"] * 5 + ["beat", "crash", "back", "refuse", "missing"]))
    def work(self, data, what):
        """Runs are never removed, so any of them may wake, or end twice."""
        world = self.world
        name, task = data.draw(st.sampled_from(world.runs[::-1]))
        maps = range(world.server.ledger.stages[0].tasks)
        some = data.draw(st.lists(st.sampled_from(maps), min_size=1, unique=True)) if maps else []
        if what == "beat":
            world.beat(name)
        elif what == "crash":
            world.report(Crashed(name, "boom"))
        elif what == "back":
            world.report(HandedBack(name))
        elif what == "refuse" and task[0] == 0:
            world.finish(name, refusals={"a": ("a", "bad")}, spoiled=[(0, index) for index in some])
        elif what == "missing" and task[0] == 1 and some:
            world.report(Missing(name, 0, some))
        else:
            world.finish(name)

    @rule(restart=st.booleans())
    def save_or_restart(self, restart):
        if restart:
            self.world.server = copy.deepcopy(self.observed)
        else:
            self.observed = copy.deepcopy(self.world.server)

    @rule(more=st.integers(0, 1))
    def stop_and_resume(self, more):
        self.world.advance(Stop())
        self.resume(more)

    def resume(self, more=0):
        maps, reducers = (stage.tasks for stage in self.world.server.ledger.stages)
        self.world.advance(Resume([(maps + more, 0), (reducers, 0)], []))

    @invariant()
    def done_tasks_have_exactly_one_commit(self):
        server = self.world.server
        for number, stage in enumerate(server.ledger.stages):
            for index in range(stage.tasks):
                assert server.commits[number, index] == stage.done >> index & 1

    def teardown(self):
        """Once things calm down, the job ends."""
        if not hasattr(self, "world"):
            return
        world = self.world
        for _ in range(60):
            world.wait(7)
            self.resume()
            for name in list(world.server.queue):
                world.start(name)
                world.finish(name)
            if world.server.ledger.state == "done":
                break
        assert world.server.ledger.state == "done"
        assert set(world.server.commits.values()) == {1}
        assert len(world.server.commits) == sum(stage.tasks for stage in world.server.ledger.stages)
        assert not world.server.queue
        assert not world.server.ledger.attempts


TestAnyOrder = AnyOrder.TestCase
TestAnyOrder.settings = settings(max_examples=150, stateful_step_count=60)


def started(world):
    world.advance()
    name = next(iter(world.server.queue))
    world.start(name)
    world.advance()
    return name


def test_a_step_with_nothing_new_does_nothing():
    world = World(3, 2)
    started(world)
    before = copy.deepcopy(world.server.ledger)
    assert world.advance() == Actions()
    assert world.server.ledger == before


def test_a_death_is_noticed_as_soon_as_the_heartbeat_expires():
    world = World(1, 1)
    started(world)
    world.wait(5)
    assert not world.server.queue
    world.wait(1)
    assert list(world.server.queue.values()) == [(0, 0)]


def test_the_fourth_death_fails_the_job_and_names_the_file():
    world = World(1, 1)
    for _ in range(4):
        assert world.server.ledger.state == "running"
        started(world)
        world.wait(13)
    assert world.server.ledger.state == "failed"
    assert "a.txt" in world.server.ledger.error
    assert world.server.ledger.stages[0].attempts == 4


def test_an_attempt_whose_worker_is_alive_after_all_does_not_count():
    world = World(1, 1)
    names = []
    for _ in range(4):
        names.append(started(world))
        world.wait(7)
    world.wait(60, alive=names[:1])
    assert world.server.ledger.state == "running"
    world.finish(names[0])
    world.advance()
    assert world.server.ledger.stages[0].complete


def test_a_long_healthy_task_is_left_alone():
    world = World(1, 1)
    name = started(world)
    world.wait(4000, alive=[name])
    assert world.server.ledger.stages[0].attempts == 1
    assert world.server.ledger.renewed > 0


def test_a_straggler_gets_one_backup_and_the_first_commit_wins():
    world = World(2, 1)
    slow, quick = started(world), started(world)
    world.finish(quick)
    world.wait(30, alive=[slow])
    [backup] = world.server.queue
    world.start(backup)
    world.finish(backup)
    world.finish(slow)
    actions = world.advance()
    assert [finished.attempt for _, finished in actions.outputs] == [backup]
    assert len(actions.discard) == 1


def test_only_about_a_task_per_worker_waits_in_the_queue():
    world = World(10_000, 1)
    world.advance(workers=5)
    assert len(world.server.queue) == 6


def test_a_lost_task_goes_to_the_front_of_a_full_queue():
    world = World(100, 1)
    started(world)
    world.now += config.HEARTBEAT_TTL
    actions = world.advance()
    assert [actions.enqueue[name] for name in actions.urgent] == [(0, 0)]


def break_every_attempt(world, workers, seconds, alive=()):
    """One worker takes all that is enqueued, and RQ fails it. Returns how many attempts that cost."""
    server, issued = world.server, world.server.ledger.issued
    server.ledger.width = 0
    while world.now < seconds and server.ledger.state == "running":
        world.now += 0.125
        broken = {name: RqFailure("unfit", "it can't") for name in server.queue}
        view = Observation(world.now, world.fresh(), workers, dict.fromkeys(alive, 0), broken=broken)
        server.queue = step(server.ledger, [], view).enqueue
    return server.ledger.issued - issued


def test_a_job_fails_soon_if_no_worker_can_start_its_tasks():
    world = World(100, 1)
    assert break_every_attempt(world, workers=1, seconds=3600) < 20
    assert 15 <= world.now < 20
    assert world.server.ledger.error.endswith("worker unfit takes no part: it can't")


def test_a_worker_that_may_only_be_busy_is_waited_for_but_not_for_ever():
    world = World(100, 1)
    assert break_every_attempt(world, workers=2, seconds=3600) <= 3 * config.MOST_ROUNDS
    assert 500 < world.now < 700
    assert world.server.ledger.state == "failed"


def test_an_unfit_worker_neither_fails_nor_delays_a_job_that_another_works_on():
    world = World(100, 1)
    name = started(world)
    break_every_attempt(world, workers=2, seconds=1000, alive=[name])
    world.finish(name)
    assert world.advance().enqueue


def test_attempts_that_keep_leaving_the_queue_without_starting_fail_the_job():
    world = World(1, 1)
    for _ in range(config.MOST_ROUNDS + 1):
        world.server.queue.clear()
        world.wait(13)
    assert "never started" in world.server.ledger.error
