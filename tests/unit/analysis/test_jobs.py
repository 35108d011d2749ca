"""The life of an analysis, shown with one that lists the pieces that its tasks were given."""

from dataclasses import dataclass

import pytest

from cluster.analysis import jobs
from cluster.broker import plans
from cluster.counts.request import Search
from cluster.counts.searching import NothingCounted
from cluster.errors import UsageError
from cluster.inputs import report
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
class Pieces(jobs.Analysis):
    kind = JobKind.FIND
    wanted: int = 0

    def stages(self, maps):
        return [Stage("map", f"{__name__}:list_task", maps, keep=True)]

    def collect(self, job, outcome, earlier):
        return [*(earlier or []), *(bytes(blob).decode() for blob in job.read("map", 0))]

    @property
    def stops_early(self):
        return self.wanted > 0

    def is_enough(self, value):
        return len(value) >= self.wanted


@pytest.fixture
def analyse(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)

    def analyse(files, wanted=0, output=None):
        for name, text in files.items():
            (tmp_path / name).write_text(text)
        analysis, search = Pieces(Reading(), Sizing(split_size=2), wanted), Search(list(files), output=output)
        with jobs.run(analysis, search, Placement(local=True, workers=1), Observer()) as analysed:
            return analysed

    return analyse


def test_blobs_come_in_input_order_without_those_of_a_refused_file(analyse):
    analysed = analyse({"a": "x x ", "b": "x x !!", "c": "x "})
    assert analysed.value == ["a:0", "a:2", "c:0"]
    assert analysed.notes == ["refused b: it shouts"]


def test_a_job_that_has_enough_leaves_the_rest_unread(analyse):
    analysed = analyse({"a": "x " * 20, "b": "!"}, wanted=2)
    assert analysed.value == [f"a:{start}" for start in range(0, 10, 2)]
    assert not analysed.refusals


def test_a_file_that_a_later_round_refuses_leaves_the_earlier_rounds_too(analyse):
    analysed = analyse({"a": "x x !!", "b": "x x "}, wanted=9)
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
