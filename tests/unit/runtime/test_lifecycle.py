"""What becomes of a job and its spool, for each way that waiting or collecting can end."""

from contextlib import nullcontext
from unittest.mock import Mock

import pytest

from cluster.errors import JobFailed, MissingField, ServerFull
from cluster.runtime.lifecycle import Lifecycle
from cluster.runtime.spools import Spool


@pytest.mark.parametrize(("lasting", "resumable"), [(True, True), (True, False), (False, True)])
@pytest.mark.parametrize(
    ("step", "error", "worth_keeping"),
    [
        ("collect", None, False),
        ("collect", BrokenPipeError(), False),
        ("collect", OSError(), True),
        ("wait", KeyboardInterrupt(), True),
        ("wait", JobFailed(), True),
        ("wait", ServerFull("full"), False),
        ("wait", MissingField(), False),
        ("wait", ZeroDivisionError(), False),
    ],
)
def test_a_job_and_its_spool_are_kept_only_for_a_later_command(step, error, worth_keeping, lasting, resumable):
    job, observer = Mock(wait=Mock(side_effect=error if step == "wait" else None)), Mock()
    runner = Mock(submit=lambda plan: job, outlives_caller=lambda: lasting)
    with pytest.raises(type(error)) if error else nullcontext(), Spool() as spool:
        folder = spool.make()
        with (
            Lifecycle(runner, spool, resumable=resumable) as jobs,
            jobs.collect(jobs.submit(None), Mock(side_effect=error), observer),
        ):
            job.free.assert_not_called()
    kept = worth_keeping and lasting and resumable
    assert (job.free.call_count, folder.exists()) == (0 if kept else 1, kept)
    assert observer.note.called == (kept and step == "collect")


def test_the_spool_stays_for_a_job_whose_submission_was_interrupted():
    runner, spool = Mock(submit=Mock(side_effect=KeyboardInterrupt), outlives_caller=lambda: True), Spool()
    folder = spool.make()
    with pytest.raises(KeyboardInterrupt), Lifecycle(runner, spool) as jobs:
        jobs.submit(None)
    assert folder.exists()
