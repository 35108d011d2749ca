"""`cluster dashboard` as a process and as a web server."""

import json
import os
import signal
import sys
from urllib.parse import urlencode

import pytest

import cluster
from cluster.dashboard.app import ACTIONS, PAGES
from tests.support import stored
from tests.support.browsing import Dashboard
from tests.support.harness import BIN, ROOT, descendants, is_running, until
from tests.support.scenes import Hold, tsv, write_corpus


def stored_tsv(name):
    until(lambda: [summary for summary in cluster.list_results() if summary.name == name and summary.is_stored])
    return tsv(dict(stored.rows_of(cluster.result(name).table())))


def test_every_route_needs_the_token_and_our_own_host_and_origin(shell, server):
    stored.store("books", {"b.txt": {"sea": 2}})
    dashboard = Dashboard(shell, "--url", server.url)
    assert dashboard.host.startswith("127.0.0.1:")

    for path in (path.format(name="books") for path in PAGES):
        allowed, status = dashboard.get(path), 400 if path == "/compare/download" else 200  # that one needs two sides
        assert allowed.status == status
        assert "default-src 'none'" in allowed.headers["Content-Security-Policy"]
        by_link = dashboard.request(f"{path}?token={dashboard.token}")
        assert (by_link.status, by_link.headers["Set-Cookie"]) == (status, None)
        assert dashboard.token not in by_link.text
        for refused in (
            dashboard.request(path),
            dashboard.request(f"{path}?token="),
            dashboard.request(f"{path}?token={dashboard.token[:-1]}"),
            dashboard.request(path, Accept="text/html"),
            dashboard.request(path, **{"X-Cluster-Token": dashboard.token[:-1] + "é"}),
            dashboard.request(f"{path}?token={dashboard.token}", Host="other.invalid"),
            dashboard.request(path, Origin="http://other.invalid", **dashboard.credentials),
        ):
            assert (refused.status, "books" in refused.text) == (403, False)
    assert dashboard.request("/static/controls.js").status == 200
    assert dashboard.request("/static/../results").status == 404
    assert dashboard.request("/no/such/page").status == 403
    assert dashboard.get("/no/such/page").status == dashboard.get("/results/none").status == 404
    assert dashboard.request("/", Host="localhost:9000", **dashboard.credentials).status == 200  # through a tunnel
    assert dashboard.request("/", Connection="Upgrade", Upgrade="websocket").status == 403

    for path in (f"/do/{section}/{name}" for section, names in ACTIONS.items() for name in names):
        form = {"name": "books"}
        assert dashboard.request(path, form, Origin=dashboard.address).status == 403
        for origin in ({"Origin": "null"}, {"Origin": "http://127.0.0.1:1"}):
            assert dashboard.request(path, form, **dashboard.credentials, **origin).status == 403
        assert dashboard.get(f"{path}?name=books").status == 405
        assert dashboard.post(path.removeprefix("/do/")).status in (200, 400)  # an empty form is no fault
    assert stored_tsv("books") == "sea\t2\n"
    assert dashboard.token not in dashboard.process.err.read_text()


@pytest.mark.parametrize(("number", "status"), [(signal.SIGINT, 130), (signal.SIGTERM, 143)])
def test_it_leaves_no_process_behind_even_in_mid_job(shell, number, status):
    write_corpus(shell.folder / "d")
    hold = Hold(shell, "map")
    dashboard = Dashboard(shell, "-w", 1, env=hold.env)
    assert dashboard.post("jobs/submit", paths="d").status == 200
    worker, started = hold.reached(), descendants(dashboard.process.pid)
    assert worker in started
    dashboard.process.send_signal(number)
    shell.finish(dashboard.process, status)
    assert not any(map(is_running, started))
    assert cluster.list_results() == []


def test_it_shares_the_private_server_with_other_commands(shell):
    expected = write_corpus(shell.folder / "d")
    dashboard = Dashboard(shell, "-w", 1)
    shell.run("down")
    until(lambda: "The private server was stopped" in dashboard.get("/").text)
    dashboard.post("jobs/start-server")
    until(lambda: "1 worker on" in dashboard.get("/").text)

    (shell.folder / "d" / "latin.txt").write_bytes(b"caf\xe9")
    job = shell.run("submit", "d", "--detach").stdout.strip()  # which keeps the server, as `up` does
    until(lambda: "Not collected yet" in dashboard.get("/").text)
    assert "1 file refused" in dashboard.get("/").text
    assert dashboard.post("jobs/resume", job=job, name="late").status == 200
    assert stored_tsv("late") == expected
    until(lambda: "d/latin.txt" in dashboard.get("/").text)

    (shell.folder / "posts.jsonl").write_text('{"author": "a", "text": "x y"}\n' * 2)
    shell.run("clean", "posts.jsonl", "--duplicates", "exact", "--to", "kept")
    shell.run("train-tokenizer", "posts.jsonl", "--size", 257, "-o", "t.json")
    shell.run("run", ROOT / "examples" / "words_per_author.py", "-i", "docs=posts.jsonl")
    for said in "1 of 2 documents to remove", "for <bdi>kept", "training: ", "for <bdi>t.json", "━━━━━━━━━━":
        until(lambda said=said: said in dashboard.get("/").text, what=said)
    dashboard.process.terminate()
    shell.finish(dashboard.process, 143)
    assert len(shell.status()["workers"]) == 1


def test_with_no_server_program_it_counts_in_its_own_process(shell, home):
    expected = write_corpus(shell.folder / "d")
    (home / "cluster.toml").write_text("intervall = 1\n")
    dashboard = Dashboard(shell, env={"PATH": os.fspath(BIN)})
    assert "Counting in this process" in dashboard.get("/").text
    assert json.loads(dashboard.get("/paths?path=d/a").text) == ["d/a.txt"]
    assert "must be a whole number" in dashboard.post("jobs/submit", paths="d", ngram="two").text
    assert "name it with" in dashboard.post("jobs/submit", paths="d", replace="on").text
    dashboard.post("jobs/submit", paths="d")
    assert stored_tsv("d") == expected
    dashboard.post("jobs/submit", paths="d", name="sizes", ngram="1-2", within_sentences="on")
    assert stored_tsv("sizes-1") == expected
    until(lambda: "sizes-2</" in dashboard.get("/").text)

    os.mkfifo(shell.folder / "pipe")
    for given, said in (f"http://me:x@{dashboard.host}/stop", "takes no URL"), ("pipe", "must be an ordinary file"):
        for path in "/results/d?", "/results/d/word?key=sea&", "/compare/download?a=d&b=d&":
            address = path + urlencode({"stopwords": given})
            until(lambda address=address, said=said: f"“Stop words” {said}" in dashboard.get(address).text)

    assert "intervall" in dashboard.get("/pipeline").text
    (home / "cluster.toml").write_text('[inputs.i]\nfolders = ["d"]\ncounters = ["c"]\n[counters.c]\n')
    (home / "d").symlink_to(shell.folder / "d")
    until(lambda: "intervall" not in dashboard.get("/pipeline").text)
    assert stored_tsv("c") == expected


# For the dashboard's process: storing takes as long as a file named `slow` exists.
SLOW_STORING = """
import os, time
from cluster.counts.job import CountJob
from cluster.dashboard import backend

def slowly(*arguments, store=CountJob.store):
    while os.path.exists("slow"):
        time.sleep(0.01)
    store(*arguments)

CountJob.store, backend.LEAVE_WITHIN = slowly, 0.1
"""


def test_ctrl_c_lets_a_finished_count_be_stored(shell):
    expected = write_corpus(shell.folder / "d")
    (shell.folder / "sitecustomize.py").write_text(SLOW_STORING)
    (shell.folder / "slow").touch()
    path = os.pathsep.join([str(shell.folder), os.environ["PYTHONPATH"]])
    dashboard = Dashboard(shell, env={"PATH": os.fspath(BIN), "PYTHONPATH": path})
    dashboard.post("jobs/submit", paths="d")
    until(lambda: "Storing the result" in dashboard.get("/").text)
    dashboard.process.send_signal(signal.SIGINT)
    until(lambda: "still storing" in dashboard.process.err.read_text())
    (shell.folder / "slow").unlink()
    shell.finish(dashboard.process, 130)
    assert stored_tsv("d") == expected


def test_each_start_has_an_origin_that_no_earlier_page_could_foresee(shell):
    hosts = set()
    for _ in range(2):
        dashboard = Dashboard(shell, "--host", "localhost", env={"PATH": os.fspath(BIN)})
        assert dashboard.host.startswith("127.0.0.1:") and dashboard.host not in hosts
        hosts.add(dashboard.host)
        dashboard.end()


def test_a_port_that_is_taken_is_named(shell, server):
    assert (
        f"port {server.port}: Address already in use" in shell.run("dashboard", "--port", server.port, status=2).stderr
    )


def test_without_the_extra_one_line_says_how_to_install_it(shell):
    without = "import sys; sys.modules['starlette'] = None; from cluster.cli import main; main()"
    [line] = shell.finish(shell.start(sys.executable, "-c", without, "dashboard"), 1).stderr.splitlines()
    assert "pip install '.[dashboard]'" in line


# For the dashboard's process: it does not wait for its web server, which then ends while the process does.
LATE_SERVER = """
import atexit, time
from cluster.dashboard import serving

serving.LEAVE_WITHIN = 0
atexit.register(time.sleep, 0.5)
"""


def test_a_web_server_that_ends_late_prints_no_traceback(shell):
    (shell.folder / "sitecustomize.py").write_text(LATE_SERVER)
    path = os.pathsep.join([str(shell.folder), os.environ["PYTHONPATH"]])
    dashboard = Dashboard(shell, env={"PATH": os.fspath(BIN), "PYTHONPATH": path})
    assert dashboard.get("/").status == 200
    assert "Traceback" not in dashboard.end()
