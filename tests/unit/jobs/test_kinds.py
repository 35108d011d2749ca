"""A kind of job gives only its stages and its collector. This one lists the pieces that its tasks were given."""

from dataclasses import dataclass
from functools import partial

import pytest

from cluster.broker import plans
from cluster.errors import NothingCounted, UsageError
from cluster.inputs import report
from cluster.jobs import driver
from cluster.jobs.destination import Destination
from cluster.jobs.kind import Kind
from cluster.jobs.search import Search
from cluster.model import Attachment, JobKind, Observer, Plan, Stage, Task
from cluster.options import Placement, Reading, Sizing


def list_task(context):
    for source, start, end in context.pieces:
        if b"!" in open(source.path, "rb").read()[start:end]:  # noqa: SIM115
            context.refuse(source, "it shouts", partly_used=False)
        else:
            context.tally(report.FILES)
            context.emit(0, f"{source.name}:{start}".encode())


@dataclass(frozen=True)
class Pieces(Kind):
    name = JobKind.FIND

    def stages(self, maps):
        return [Stage("map", f"{__name__}:list_task", maps, keep=True)]

    def collect(self, job):
        return [bytes(blob).decode() for blob in job.read("map", 0)]


class OneAtATime(Pieces):
    def execute(self, run):
        pieces = []
        for task in self.maps(run):
            if task.pieces[0].source in run.sources:
                pieces += self.collect(job := run.finish(self, partial(self.stages, [task])))
                run.release(job)
        return pieces


@pytest.fixture
def analyse(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)

    def analyse(files, kind=Pieces, output=None):
        for name, text in files.items():
            (tmp_path / name).write_text(text)
        kind, place = kind(Reading(), Sizing(split_size=2)), Placement(local=True, workers=1)
        with driver.submit(kind, Search(list(files)), place, Destination(output), Observer()) as analysed:
            return analysed

    return analyse


def test_blobs_come_in_input_order_without_those_of_a_refused_file(analyse):
    analysed = analyse({"a": "x x ", "b": "x x !!", "c": "x "})
    assert analysed.value == ["a:0", "a:2", "c:0"]
    assert analysed.notes == ["refused b: it shouts"]


def test_a_file_that_a_later_job_refuses_leaves_the_earlier_jobs_too(analyse):
    analysed = analyse({"a": "x x !!", "b": "x x "}, OneAtATime)
    assert analysed.value == ["b:0", "b:2"]
    assert [refusal.name for refusal in analysed.refusals] == ["a"]
    assert analysed.tallies[report.FILES] == 2


def test_it_fails_if_every_file_is_refused(analyse):
    with pytest.raises(NothingCounted, match="it shouts"):
        analyse({"a": "!"})


def test_an_input_is_never_the_output(analyse):
    with pytest.raises(UsageError, match="both an input and the output"):
        analyse({"a.tsv": "x"}, output="a.tsv")


def test_an_attachment_is_stored_once_and_fetched_once():
    attachment, fetched = Attachment(b"many phrases"), []
    fields = plans.encode(Plan([Stage(name, "f", [Task()] * 2, attachment) for name in "ab"], "title"))
    assert sum(b"many phrases" in value for value in fields.values() if isinstance(value, bytes)) == 1
    for task in (0, 0), (0, 1), (1, 0):
        values = [fields[name] for name in plans.fields_for(task)]
        got = plans.assignment(values, frozenset(), {}, lambda name: fetched.append(name) or fields[name])
        assert got.settings.content == b"many phrases"
    assert len(fetched) == 1
