"""Every kind of job, with every destination and every mishap, on a real server and worker."""

import errno
import os
import re
import shutil
import signal
import subprocess
import sys
from contextlib import suppress
from pathlib import Path

import boto3
import pytest

import cluster
from cluster import api, cli
from cluster.broker.relay_queue import RelayQueue
from cluster.errors import ServerFull
from cluster.model import JobState
from cluster.options import Placement
from cluster.results import disk
from cluster.runtime.remote import RemoteJob, RemoteRunner
from tests.support.harness import until
from tests.support.reading import write
from tests.support.scenes import Hold, attempts

WORDS = [f"w{number}" for number in range(60)]
KINDS = {
    "count": "submit {}",
    "stats": "stats {} --by file",
    "find": "find {} --phrases words",
    "find in rounds": "find {} -e tea --context 1 --top 99",
    "graph": "run g.py -i {}",
    "clean": "clean {} --min-words 99",
    "training": "train-tokenizer {} --size 300",
}
# Each destination's options. Only a count can be stored.
DESTINATIONS = {"file": "-o out.csv", "folder": "-o out/", "URL": "-o {}/out.csv", "name": "--name r --replace"}


class Scene:
    """Runs one kind of job to one destination. The commands run in this process, and their tasks on the worker."""

    def __init__(self, kind, destination, server, bucket, monkeypatch, capfd):
        self.kind, self.destination, self.bucket = kind, destination, bucket
        self.server, self.url, self.patch, self.capfd = server, server.url, monkeypatch, capfd
        self.s3 = boto3.Session().client("s3") if destination == "URL" else None
        self.options = DESTINATIONS.get(destination, "").format(bucket)

    def run(self, line, status):
        self.capfd.readouterr()
        ended = cli.run([*line.split(), "--url", self.url])
        self.printed, said = self.capfd.readouterr()
        assert ended == status, (self.destination, line, said)
        return said

    def start(self, *paths, status):
        inputs = (" -i " if self.kind == "graph" else " ").join(paths)
        return self.run(f"{KINDS[self.kind].format(inputs)} {self.options}", status)

    def stopped(self, *more):
        """Returns a job that was interrupted as it began."""
        with self.server.workers_paused(), self.patch.context() as patch, pytest.raises(KeyboardInterrupt):
            patch.setattr(RelayQueue, "announce", lambda _: signal.raise_signal(signal.SIGINT))
            self.start("d", *more, status=None)
        assert self.latest().state is JobState.STOPPED
        return self.latest().id

    def latest(self):
        return api.status(Placement(self.url)).jobs[0]

    def state_of(self, job):
        return api.status(Placement(self.url), job).jobs[0]

    def places(self):
        """Returns the bytes of the destination, and the names of the partial results beside it."""
        if self.destination == "name":
            others = [each.name for each in cluster.list_results() if each.name != "r"]
            return cluster.result("r").table(), others
        if self.destination == "URL":
            s3, name = self.s3, self.bucket.removeprefix("s3://")
            keys = [each["Key"] for each in s3.list_objects_v2(Bucket=name)["Contents"]]
            return s3.get_object(Bucket=name, Key="out.csv")["Body"].read(), [key for key in keys if key != "out.csv"]
        files = sorted(Path("out").glob("[!.]*")) if self.destination == "folder" else [Path("out.csv")]
        return [path.read_bytes() for path in files], list(Path().glob(".partial-*"))


def lay_out():
    for path in ("d", "away", "out", *Path().glob(".partial-*")):
        shutil.rmtree(path) if os.path.isdir(path) else Path(path).unlink(missing_ok=True)
    for number, word in enumerate(WORDS[:25]):
        write(Path(f"d/{number}.txt"), f"tea {word} {' '.join(WORDS)}\n")


def an_input_is_missing_or_empty(scene):
    for path in ("missing", "empty.txt", "mount"):
        assert "is left as it is" in scene.start("d", path, status=1)


def every_file_is_refused(scene):
    assert "refused bad.txt" in scene.start("bad.txt", status=1)
    assert scene.latest().state is JobState.FAILED


def an_input_goes_while_it_runs(scene):
    submit = RemoteRunner.submit
    with scene.patch.context() as patch:
        patch.setattr(RemoteRunner, "submit", lambda *given: Path("d/0.txt").unlink(missing_ok=True) or submit(*given))
        said = scene.start("d", status=1)
    [partial] = scene.places()[1]
    assert "d/0.txt: it has gone" in said and str(partial) in said


def an_input_goes_before_resume(scene):
    job = scene.stopped()
    os.remove("d/1.txt")
    assert "d/1.txt: it has gone" in scene.run(f"resume {job} {scene.options}", 1)
    assert scene.state_of(job).state is JobState.STOPPED
    scene.run(f"cancel {job}", 0)


def the_disk_is_away_at_resume(scene):
    job = scene.stopped()
    os.rename("d", "away")
    os.mkdir("d")
    assert "the job is kept" in scene.run(f"resume {job} {scene.options}", 1)
    os.rename("away", "d")
    scene.run(f"resume {job} {scene.options}", 0)
    assert scene.state_of(job).freed


MISHAPS = [
    the_disk_is_away_at_resume,
    an_input_is_missing_or_empty,
    every_file_is_refused,
    an_input_goes_while_it_runs,
    an_input_goes_before_resume,
]


@pytest.fixture
def scene(shell, server, monkeypatch, capfd):
    monkeypatch.chdir(shell.folder)
    Path("mount").mkdir()
    Path("empty.txt").touch()
    Path("bad.txt").write_bytes(b"caf\xe9\n")
    Path("words").write_text("\n".join(WORDS))
    Path("g.py").write_text("from cluster.graph import *\ngraph = Graph.input('docs').sort('text')\n")
    lay_out()
    return lambda kind, destination, bucket="": Scene(kind, destination, server, bucket, monkeypatch, capfd)


def pairs():
    """Every kind with each of its destinations. URLs cost the most, so `make test` takes them for three kinds."""
    for kind in KINDS:
        for destination in {"count": DESTINATIONS, "training": ["file", "URL"]}.get(kind, ["file", "folder", "URL"]):
            is_long = destination == "URL" and kind not in ("count", "graph", "clean")
            yield pytest.param(kind, destination, marks=[pytest.mark.long] if is_long else [])


@pytest.mark.parametrize(("kind", "destination"), list(pairs()))
def test_earlier_rows_outlast_every_mishap(kind, destination, scene, server, request):
    bucket = request.getfixturevalue("bucket") if destination == "URL" else ""
    server.worker()
    each = scene(kind, destination, bucket)
    each.start("d", status=0)
    rows, _ = each.places()
    for mishap in MISHAPS:
        mishap(each)
        assert each.places()[0] == rows, mishap.__name__
    assert all(job.freed for job in api.status(Placement(server.url)).jobs)


@pytest.mark.parametrize("kind", KINDS)
def test_a_job_that_is_taken_up_stays_until_all_its_rows_are_delivered(kind, scene, server, monkeypatch):
    server.worker()
    (each := scene(kind, "pipe")).start("d", status=0)
    rows, job = each.printed, each.stopped()
    reading, writing = os.pipe()
    os.close(reading)
    with monkeypatch.context() as patch, suppress(BrokenPipeError), open(writing, "w") as closed:
        patch.setattr(sys, "stdout", closed)
        assert f"cluster wait {job}" in each.run(f"resume {job}", 0)
    if kind not in ("graph", "find in rounds", "training"):  # which show every row
        with monkeypatch.context() as patch:
            patch.setattr(sys.stdout, "isatty", lambda: True)
            assert f"cluster wait {job}" in each.run(f"wait {job}", 0)
    each.run(f"wait {job}", 0)
    assert each.printed == rows
    assert "job " in each.run(f"wait {job}", 1)
    assert server.leftovers() == []


def test_a_job_stays_after_head_though_its_rows_fit_the_pipe(scene, server, monkeypatch):
    server.worker()
    (each := scene("count", "pipe")).run("submit d --detach", 0)
    job = each.printed.strip()
    monkeypatch.setattr("cluster.cli.delivery.LEAVING_TAKES", 2000)
    for reader, is_freed in (("head", False), ("cat", True)):
        with subprocess.Popen(reader, stdin=subprocess.PIPE, text=True) as process, monkeypatch.context() as patch:
            patch.setattr(sys, "stdout", process.stdin)
            each.run(f"wait {job}", 0)
        assert each.state_of(job).freed == is_freed


def test_a_job_of_several_passes_stays_until_its_rows_are_delivered(scene, server, monkeypatch):
    server.worker()
    (each := scene("count", "pipe")).start("d", status=0)
    rows, job = each.printed, each.stopped()
    wait = RemoteJob.wait

    def too_large(self, *given):
        if self.id == job:
            raise ServerFull("full", 2)
        return wait(self, *given)

    monkeypatch.setattr(RemoteJob, "wait", too_large)
    with monkeypatch.context() as patch:
        patch.setattr(sys.stdout, "isatty", lambda: True)
        [kept] = re.findall(r"cluster (wait \w+)", each.run(f"resume {job}", 0))
    each.run(kept, 0)
    assert each.printed == rows and server.leftovers() == []


def test_a_detached_job_with_no_file_fails_at_once(scene):
    assert "refused nope" in scene("count", "pipe").run("submit nope --detach", 1)


@pytest.mark.parametrize("piped, other, empty", [(b"", "d", "/dev/fd/"), (b"tea", "mount", "mount")])
def test_a_job_that_read_a_pipe_resumes_and_knows_its_empty_inputs(scene, server, piped, other, empty):
    server.worker()
    reading, writing = os.pipe()
    os.write(writing, piped)
    os.close(writing)
    job = (each := scene("count", "pipe")).stopped(f"/dev/fd/{reading}", other)
    os.close(reading)
    Path("out.csv").write_text("key,count\ntea,1\n")
    assert f"there is no input in {empty}" in each.run(f"resume {job} -o out.csv", 1)
    each.run(f"resume {job}", 0)
    assert f"tea\t{25 + bool(piped)}\n" in each.printed


def test_a_file_that_came_too_late_for_a_resumed_job_is_not_taken_for_read(scene, server):
    server.worker()
    job = (each := scene("stats", "pipe")).stopped("late.txt")
    Path("late.txt").write_text("tea")
    assert "refused late.txt" in each.run(f"resume {job}", 3)


def test_a_file_of_a_later_round_is_missed_at_resume(scene, server):
    server.worker()
    job = (each := scene("find in rounds", "pipe")).stopped("-m", "9")
    os.remove("d/9.txt")
    assert "d/9.txt: it has gone" in each.run(f"resume {job}", 3)


def test_an_empty_result_replaces_no_rows(scene, capfd):
    rows = cluster.count("d", name="r", output="out.csv", local=True).to_pylist()
    written = Path("out.csv").read_bytes()
    cluster.count("empty.txt", name="e", local=True)
    for line in ("show e -o out.csv", "sum r e --replace"):
        assert cli.run(line.split()) == 1 and "the result e is empty" in capfd.readouterr().err
    assert (cluster.result("r").table().to_pylist(), Path("out.csv").read_bytes()) == (rows, written)


def test_finished_parts_outlast_a_recount_that_fails(scene, server):
    server.worker()
    (each := scene("count", "pipe")).run("submit d --detach -o out/", 0)
    job = each.printed.strip()
    until(lambda: each.state_of(job).state, JobState.DONE)
    os.rename("d", "away")
    each.run(f"wait {job} --name x", 1)
    os.rename("away", "d")
    os.remove("d/0.txt")
    assert "d/0.txt" in each.run(f"wait {job} --name x -o other.tsv", 3)
    each.run(f"wait {job}", 0)
    assert cluster.count("out/", field="key", totals=True, local=True)["count"].to_pylist() == [len(WORDS) + 1]
    assert not list(Path("out").glob(".*"))


def test_finished_tasks_outlast_a_resume_while_the_disk_is_away(scene, shell, server):
    hold, each = Hold(shell, "reduce starting"), scene("count", "pipe")
    server.worker(env=hold.env)
    command = shell.cluster("submit", "d", "-m", 3, "-r", 1, "--url", server.url)
    hold.reached()
    command.send_signal(signal.SIGINT)
    shell.finish(command, 130)
    hold.release()
    os.rename("d", "away")
    each.run(f"resume {each.latest().id}", 1)
    os.rename("away", "d")
    each.run(f"resume {each.latest().id}", 0)
    assert attempts(shell.status("--url", server.url)["jobs"][0])[0] == 3


def test_a_range_is_stored_whole_or_not_at_all(scene, monkeypatch):
    cluster.count("d", ngram="1-3", name="x", local=True)
    before, write_draft = [cluster.result(f"x-{size}").table() for size in "123"], disk.write_draft

    def nearly_full(path, text, durable=True):
        if durable and path.parent.name == "x-3":
            raise OSError(errno.ENOSPC, "No space left on device")
        return write_draft(path, text, durable=durable)

    monkeypatch.setattr(disk, "write_draft", nearly_full)
    with pytest.raises(cluster.ClusterError, match="No space"):
        cluster.count("d/0.txt", ngram="1-3", name="x", replace=True, local=True)
    assert [cluster.result(f"x-{size}").table() for size in "123"] == before


def test_a_watcher_replaces_no_result_while_an_input_is_missing(scene):
    earlier = cluster.count("d/0.txt", name="r", local=True)
    os.symlink("nowhere", "d/link")
    for path in Path("d").glob("*.txt"):
        os.utime(path, (0, 0))  # or the watcher would wait for it to settle
    assert cli.run(["watch", "d", "--name", "r", "--replace", "--once", "--local"]) != 0
    assert cluster.result("r").table().to_pylist() == earlier.to_pylist()


def test_the_drafts_of_a_killed_command_go_with_its_server(shell):
    write(shell.folder / "a.txt", "tea")
    shell.run("up", "-w", 0)
    command = shell.cluster("submit", "a.txt", "-o", "out/", "-w", 0)
    until(lambda: shell.status()["jobs"])
    command.kill()
    command.wait()
    assert os.listdir(shell.folder / "out")
    shell.run("down")
    assert os.listdir(shell.folder / "out") == []


def test_python_gets_the_notes_beside_a_refusal(scene, caplog):
    Path("d/a.jsonl").write_text('{"text": "a"}\n{"other": "b"}\n')
    with pytest.raises(cluster.InputRefused):
        cluster.count(["d", "bad.txt"], local=True)
    assert "skipped 1 record" in caplog.text


def test_a_field_is_missing_only_if_all_the_input_lacks_it(scene, caplog):
    Path("a.jsonl").write_text('{"text": "tea"}\n' * 500)
    Path("b.jsonl").write_text('{"text": "tea", "x": 2}\n')
    options = {"phrase": "tea", "context": 1, "top": 3, "maps": 20, "local": True, "workers": 1}
    assert len(cluster.find(["a.jsonl", "b.jsonl"], where="x != 1", **options)) == 3
    assert "in the part of the input that was read, no record has the field 'x'" in caplog.text
    with pytest.raises(cluster.ClusterError, match="no record has the field 'y'"):
        cluster.find(["a.jsonl", "b.jsonl"], where="y != 1", **options | {"top": 999})
    cluster.count(["a.jsonl", "b.jsonl"], where="x != 1", by="file", name="r", local=True)
    assert len(cluster.corpus("r:a.jsonl").contexts("tea", top=3, local=True)) == 3
