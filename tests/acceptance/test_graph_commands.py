"""`cluster run` and `cluster draw`, and the examples."""

import json
import math
import signal
import subprocess

import pyarrow.parquet as pq
import pytest

from tests.support.harness import ROOT, until

EXAMPLES = ROOT / "examples"
POSTS = [
    {"id": 1, "author": "Ada", "text": "The engine weaves, the loom weaves."},
    {"id": 2, "author": "Bob", "text": "The loom"},
    {"id": 3, "author": "Ada", "text": "The notes"},
]
HEAD = "from cluster.graph import *\ndocs = Graph.input('docs')\n"


@pytest.fixture(autouse=True)
def posts(tmp_path):
    (tmp_path / "posts.jsonl").write_text("".join(json.dumps(post) + "\n" for post in POSTS))


def records(printed):
    return [json.loads(line) for line in printed.splitlines()]


@pytest.mark.quick
def test_word_count_agrees_with_submit(shell, tmp_path):
    shell.run("run", EXAMPLES / "word_count.py", "--input", "docs=posts.jsonl", "-o", "words.tsv")
    assert (tmp_path / "words.tsv").read_text() == "word\tcount\n" + shell.run(
        "submit", "posts.jsonl", "--local"
    ).stdout


def test_words_per_author_from_standard_input(shell, tmp_path):
    given = (tmp_path / "posts.jsonl").read_text()
    done = shell.run("run", EXAMPLES / "words_per_author.py", "-i", "-", "--as", "jsonl", "--local", input=given)
    assert records(done.stdout) == [{"author": "Ada", "words": 8}, {"author": "Bob", "words": 2}]


def test_tf_idf(shell, tmp_path):
    shell.run("run", EXAMPLES / "tf_idf.py", "--input", "docs=posts.jsonl", "-o", "top.parquet", "--local")
    rare, common = math.log(3), math.log(3 / 2)
    expected = [(1, "weaves", rare / 3), (1, "engine", rare / 6), (1, "loom", common / 6)]
    expected += [(2, "loom", common / 2), (2, "the", 0), (3, "notes", rare / 2), (3, "the", 0)]
    got = [tuple(row.values()) for row in pq.read_table(tmp_path / "top.parquet").to_pylist()]
    assert got == [(id, word, pytest.approx(score)) for id, word, score in expected]


def test_a_windowed_stream_answers_while_its_pipe_is_open(shell):
    process = shell.cluster("run", EXAMPLES / "trending.py", "--input", "lines=-", stdin=subprocess.PIPE)
    process.stdin.write(b"GET a\n" * 60 + b"get b c\n" * 39 + b"put c\n" + b"last\n")
    process.stdin.flush()
    first = [{"word": "get", "count": 99}, {"word": "a", "count": 60}, {"word": "c", "count": 40}]
    until(lambda: process.out.read_text().count("\n") == 3 or process.poll() is not None)
    assert records(process.out.read_text()) == first
    process.stdin.close()
    assert records(shell.finish(process).stdout) == [*first, {"word": "last", "count": 1}]


def test_several_outputs_and_a_module_beside_the_graph(shell, tmp_path):
    (tmp_path / "code").mkdir()
    (tmp_path / "code/sizes.py").write_text("def size(text):\n    return len(text)\n")
    (tmp_path / "code/two.py").write_text(
        f"{HEAD}import sizes\nprint('chatter')\nposts = docs.reduce(Count())\n"
        "letters = docs.map(AddColumn('size', lambda post: sizes.size(post['text']))).reduce(Sum('size'))\n"
    )
    assert "posts, letters" in shell.run("run", "code/two.py", "-i", "posts.jsonl", status=2).stderr
    assert shell.run("run", "code/two.py", "-i", "posts.jsonl", "-o", "out-{name}.jsonl", "-w", "1").stdout == ""
    assert records((tmp_path / "out-posts.jsonl").read_text()) == [{"count": 3}]
    assert records((tmp_path / "out-letters.jsonl").read_text()) == [{"size": 52}]


def test_refused_files_are_named_and_the_rest_are_used(shell, tmp_path):
    (tmp_path / "count.py").write_text(f"{HEAD}graph = docs.reduce(Count())")
    (tmp_path / "bad.jsonl").write_text('{"text": "a"}\n{"text": ')
    done = shell.run("run", "count.py", "-i", "docs=*.jsonl", "--local", status=3)
    assert (records(done.stdout), "refused bad.jsonl" in done.stderr) == ([{"count": 3}], True)
    (tmp_path / "kept.csv").write_text("earlier")
    shell.run("run", "count.py", "-i", "bad.jsonl", "-o", "kept.csv", "--local", status=1)
    (tmp_path / "empty").mkdir()
    assert "no input" in shell.run("run", "count.py", "-i", "empty", "-o", "kept.csv", "--local", status=1).stderr
    assert (tmp_path / "kept.csv").read_text() == "earlier"


@pytest.mark.parametrize(
    ("code", "arguments", "status", "message"),
    [
        ("", [], 2, "add --input docs=PATH"),
        ("", ["-i", "dogs=posts.jsonl"], 2, "the graph's inputs: docs"),
        ("", ["-i", "posts.jsonl", "-o", "posts.jsonl"], 2, "both an input and the output"),
        ("del docs", [], 2, "defines no graph"),
        ("1 / 0", [], 1, 'g.py", line 3'),
        ("graph = docs.map(lambda post: post['id'] / 0)", ["-i", "posts.jsonl"], 1, "post['id'] / 0"),
    ],
)
def test_mistakes(shell, tmp_path, code, arguments, status, message):
    (tmp_path / "g.py").write_text(HEAD + code)
    assert message in shell.run("run", "g.py", "--local", *arguments, status=status).stderr


def test_a_job_outlives_its_submitter(shell, server):
    graph = EXAMPLES / "words_per_author.py"
    submitter = shell.cluster("run", graph, "--input", "docs=posts.jsonl", "--url", server.url)
    until(lambda: "cluster worker" in submitter.err.read_text(), what="the job to wait for a worker")
    submitter.send_signal(signal.SIGKILL)
    (job,) = shell.status("--url", server.url)["jobs"]
    assert [stage["name"] for stage in job["stages"]] == ["1 input", "3 reduce", "4 route", "4 sort"]
    server.worker()
    done = shell.run("wait", job["id"], "--url", server.url)
    assert records(done.stdout) == [{"author": "Ada", "words": 8}, {"author": "Bob", "words": 2}]


# Its last step waits for the file `open`. Each call of its first is noted in `calls`.
GATED = """
import os, time
from cluster.graph import *

here = os.getcwd()

def note(post):
    with open(f"{here}/calls", "a") as calls:
        calls.write("x")
    yield post

def gate(key, posts):
    open(f"{here}/reached", "w").close()
    while not os.path.exists(f"{here}/open"):
        time.sleep(0.02)
    if os.path.exists(f"{here}/broken"):
        raise OSError("broken")
    yield key | {"ids": [post["id"] for post in posts]}

posts = Graph.input("docs").map(note)
graph = posts.reduce(gate, by=["author"]).sort("author")
"""
BY_AUTHOR = [{"author": "Ada", "ids": [1, 3]}, {"author": "Bob", "ids": [2]}]


def at_the_gate(shell, server, *arguments, code=GATED, **options):
    """Returns the submitter and its job's id."""
    (shell.folder / "gated.py").write_text(code)
    server.worker()
    submitter = shell.cluster("run", "gated.py", "--url", server.url, *(arguments or ["-i", "posts.jsonl"]), **options)
    until(lambda: (shell.folder / "reached").exists() or submitter.poll() is not None)
    (job,) = shell.status("--url", server.url)["jobs"]
    assert (job["state"], [stage["done"] for stage in job["stages"]]) == ("running", [1, 0, 0, 0])
    return submitter, job["id"]


def test_an_interrupted_job_resumes_from_its_finished_tasks(shell, server, tmp_path):
    submitter, job = at_the_gate(shell, server)
    submitter.send_signal(signal.SIGINT)
    assert f"cluster resume {job}" in shell.finish(submitter, 130).stderr
    assert "stopped" in shell.run("status", job, "--url", server.url).stdout
    (tmp_path / "open").touch()
    assert records(shell.run("resume", job, "--url", server.url).stdout) == BY_AUTHOR
    assert (tmp_path / "calls").read_text() == "xxx"
    until(lambda: not server.leftovers(), what="the job to be freed")


def test_a_failed_job_over_standard_input_resumes(shell, server, tmp_path, home):
    with (tmp_path / "posts.jsonl").open() as posts:
        submitter, job = at_the_gate(shell, server, "-i", "-", "--as", "jsonl", stdin=posts)
    (tmp_path / "broken").touch()
    (tmp_path / "open").touch()
    assert "OSError: broken" in shell.finish(submitter, 1).stderr
    (tmp_path / "broken").unlink()
    assert records(shell.run("resume", job, "--url", server.url).stdout) == BY_AUTHOR
    assert not list((home / "spool").iterdir())


def test_cancel_ends_the_submitter_and_frees_the_job(shell, server, tmp_path, home):
    with (tmp_path / "posts.jsonl").open() as posts:
        submitter, job = at_the_gate(shell, server, "-i", "-", "--as", "jsonl", stdin=posts)
    assert "cancelled" in shell.run("cancel", job, "--url", server.url).stderr
    ended = shell.finish(submitter, 1)
    assert (ended.stdout, "cancelled" in ended.stderr) == ("", True)
    assert not list((home / "spool").iterdir())
    until(lambda: not server.leftovers(), what="the job to be freed")


def test_wait_collects_several_outputs(shell, server, tmp_path):
    code = GATED + "graph = {'authors': graph, 'posts': posts}"
    submitter, job = at_the_gate(shell, server, "-i", "posts.jsonl", "-o", "first-{name}.jsonl", code=code)
    submitter.kill()
    (tmp_path / "open").touch()
    assert "-o" in shell.run("wait", job, "--url", server.url, status=2).stderr
    shell.run("wait", job, "--url", server.url, "-o", "got-{name}.jsonl")
    assert records((tmp_path / "got-authors.jsonl").read_text()) == BY_AUTHOR
    assert records((tmp_path / "got-posts.jsonl").read_text()) == POSTS


def test_wait_does_not_overwrite_an_input(shell, server, tmp_path):
    submitter, job = at_the_gate(shell, server)
    submitter.kill()
    (tmp_path / "open").touch()
    assert "input" in shell.run("wait", job, "--url", server.url, "-o", "posts.jsonl", status=2).stderr
    assert records((tmp_path / "posts.jsonl").read_text()) == POSTS


def test_a_result_that_could_not_be_written_is_kept(shell, server, tmp_path):
    (tmp_path / "g.py").write_text(HEAD + "graph = docs.map(lambda post: [{'pair': (post['id'], post['author'])}])")
    server.worker()
    failed = shell.run("run", "g.py", "-i", "posts.jsonl", "-o", "pairs.parquet", "--url", server.url, status=1)
    (job,) = shell.status("--url", server.url)["jobs"]
    assert "fits no table" in failed.stderr
    assert f"cluster wait {job['id']}" in failed.stderr
    done = shell.run("wait", job["id"], "--url", server.url)
    assert records(done.stdout) == [{"pair": [post["id"], post["author"]]} for post in POSTS]


@pytest.mark.parametrize("step", ["map(slow)", "map(Filter(slow))", "reduce(slow, by=['text'])"])
def test_an_interrupt_does_not_wait_for_a_batch_of_slow_calls(shell, tmp_path, step):
    (tmp_path / "lines.txt").write_text("".join(f"{n}\n" for n in range(200)))
    slow = "import time\ndef slow(*_):\n    print('called', flush=True)\n    time.sleep(0.2)\n    return []\n"
    (tmp_path / "g.py").write_text(f"{HEAD}{slow}graph = docs.{step}")
    submitter = shell.cluster("run", "g.py", "-i", "lines.txt", "--local", "-r", "1")
    until(lambda: "called" in submitter.err.read_text() or submitter.poll() is not None)
    submitter.send_signal(signal.SIGINT)
    assert shell.finish(submitter, 130).stderr.count("called") < 60


def test_draw(shell, tmp_path):
    assert shell.run("draw", EXAMPLES / "word_count.py").stdout.startswith("flowchart TD\n")
    shell.run("draw", f"{EXAMPLES / 'word_count.py'}:graph", "-o", "graph.svg")
    assert "map LowerCase(text)" in (tmp_path / "graph.svg").read_text()
