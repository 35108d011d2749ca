"""On a worker's PYTHONPATH, this holds it at one point of its work, so that a test can strike exactly there.

HOLD names the point. On reaching it the worker writes its process id to HOLD_AT/held, and waits for HOLD_AT/release.
Several entries of the table below may be joined by ", ".
"""

import os
import signal
import time
from pathlib import Path

from cluster import master
from cluster.broker import identity
from cluster.broker.jobs import JobStore
from cluster.scheduler.ledger import Finished
from cluster.tasks import attempt

POINTS, FOLDER = os.environ["HOLD"].split(", "), Path(os.environ["HOLD_AT"])
Context = attempt._WorkerContext


def hold(check=lambda: None):
    if not (FOLDER / "release").exists():
        (FOLDER / "pid").write_text(str(os.getpid()))
        (FOLDER / "pid").rename(FOLDER / "held")
    while not (FOLDER / "release").exists():
        check()
        time.sleep(0.01)


def before(owner, name, action):
    original = getattr(owner, name)

    def hooked(*arguments, **named):
        action(*arguments)
        return original(*arguments, **named)

    setattr(owner, name, hooked)


def in_stage(stage):
    return lambda context, *_: context.task_id[0] == stage and hold(context.check_wanted)


def before_commit(stage):
    stages = {}
    before(JobStore, "assignment", lambda job, name, task: stages.update({name: task[0]}))
    before(JobStore, "report", lambda job, r: isinstance(r, Finished) and stages[r.attempt] == stage and hold())


def on_poison(act):
    before(Context, "open", lambda context, source: "poison" in source.name and act())


def crash():
    raise MemoryError("no room for this one")


def prune_any_input():
    from cluster.counts import plan
    from tests.support.runners import always_pruned

    plan.pruning_for = always_pruned(bits=16)


HOOKS = {
    "taken": lambda: before(JobStore, "assignment", lambda *_: hold()),
    "map": lambda: before(Context, "emit", in_stage(0)),
    "map written": lambda: before_commit(0),
    "reported": lambda: before(master, "advance_in_turn", lambda *_: hold()),
    "reduce": lambda: before(Context, "emit", in_stage(1)),
    "reduce starting": lambda: before(Context, "read", in_stage(1)),
    "reduce written": lambda: before_commit(1),
    "pruned": prune_any_input,
    "pruned map": lambda: before(Context, "emit", in_stage(4)),
    "pruned reduce": lambda: before(Context, "emit", in_stage(5)),
    "last file": lambda: before(Context, "open", lambda c, source: "last" in source.name and hold(c.check_wanted)),
    "die on poison": lambda: on_poison(lambda: os.kill(os.getpid(), signal.SIGKILL)),
    "crash on poison": lambda: on_poison(crash),
    "other host": lambda: setattr(identity, "view", lambda: "another host"),
    "old libraries": lambda: setattr(identity, "version", lambda library: "0.1"),
    "old version": lambda: setattr(identity, "ENGINE", "cluster 0.0.1 with word rule 0"),
}
for point in POINTS:
    HOOKS[point]()
