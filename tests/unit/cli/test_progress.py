"""What the bars on a terminal say beside each stage."""

import sys

from cluster.cli import progress
from cluster.model import JobKind, JobState, JobStatus, StageStatus


def test_a_stage_that_ended_between_two_looks_is_shown_as_done(monkeypatch, capsys):
    monkeypatch.setattr(sys.stderr, "isatty", lambda: True)
    monkeypatch.setenv("TERM", "xterm")
    monkeypatch.setattr(progress, "SHOW_AFTER", 0)
    stages = [StageStatus("select", 1, done=1), StageStatus("map", 4, running=2), StageStatus("reduce", 2)]
    with progress.Progress() as bars:
        bars.update(JobStatus("id", JobState.RUNNING, "title", JobKind.COUNT, stages, 0, 0))
        select, mapping, reducing = capsys.readouterr().err.splitlines()
    assert ("done" in select, "2 running" in mapping, "waiting" in reducing) == (True, True, True)
