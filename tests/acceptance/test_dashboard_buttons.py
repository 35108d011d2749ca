"""The dashboard's buttons do what they say, also when pressed twice, after a restart, or while something is broken."""

import os
import re
import resource
import shutil
import signal
import socket
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, contextmanager, suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from socketserver import BaseRequestHandler, ThreadingTCPServer

import pytest
from playwright.sync_api import TimeoutError as PlaywrightTimeout
from playwright.sync_api import expect

import cluster
from cluster import api, watch
from cluster.model import Observer
from cluster.options import Placement, Rule
from cluster.results.folders import folder_of
from cluster.results.reserving import reserve
from cluster.runtime.private_server import PrivateServer
from tests.support import stored
from tests.support.browsing import Dashboard
from tests.support.firefox import Firefox
from tests.support.harness import signal_tree, until
from tests.support.pages import NO_REDIS, PATIENCE, count, download, expect_rows, follow, press, rows_in
from tests.support.watching import configure, write


def rows(name):
    return stored.rows_of(cluster.result(name).table())


def names():
    return [summary.name for summary in cluster.list_results()]


def double_click(page, button, until_seen):
    """The second click comes after the page has answered the first, when another button may be in that place."""
    button.hover()
    for number in (1, 2):
        page.mouse.down(click_count=number)
        page.mouse.up(click_count=number)
        expect(until_seen).to_be_visible()
    page.evaluate("import('/static/live.js').then((live) => live.refresh())")
    expect(page.locator("form[aria-busy]")).to_have_count(0)


@contextmanager
def serving(server):
    server.daemon_threads = True
    threading.Thread(target=server.serve_forever, args=[0.01]).start()
    try:
        yield f"http://127.0.0.1:{server.server_address[1]}"
    finally:
        server.shutdown()
        server.server_close()


def neighbour(heard):
    """Another web server on this host. It notes every request."""

    class Handler(BaseHTTPRequestHandler):
        def do_GET(self):
            heard.append(f"{self.path}\n{self.headers}")
            self.send_response(200)
            self.send_header("Content-Type", "text/html")
            self.end_headers()
            self.wfile.write(b"<title>neighbour</title>")

        def log_message(self, *_):
            pass

    return serving(ThreadingHTTPServer(("127.0.0.1", 0), Handler))


def tunnel(dashboard):
    """Forwards another port to the dashboard, as `ssh -L` does."""

    def copy(source, sink):
        with suppress(OSError):
            while data := source.recv(65536):
                sink.sendall(data)
            sink.shutdown(socket.SHUT_WR)

    class Handler(BaseRequestHandler):
        def handle(self):
            with socket.create_connection(dashboard.host.split(":")) as far:
                threading.Thread(target=copy, args=[self.request, far], daemon=True).start()
                copy(far, self.request)

    return serving(ThreadingTCPServer(("127.0.0.1", 0), Handler))


def check_that_a_neighbour_learns_nothing(tab, dashboard):
    """`tab` is on one of the dashboard's pages, and goes from there to the same path on another port."""
    with neighbour(heard := []) as address:
        tab.evaluate("(address) => setTimeout(() => location.assign(address + location.pathname))", address)
        expect(tab).to_have_title("neighbour")
        seen = tab.evaluate("JSON.stringify([document.cookie, document.referrer, name, localStorage, sessionStorage])")
        answer = tab.evaluate(
            "(there) => fetch(there, {credentials: 'include'}).then((answer) => answer.text(), () => 'refused')",
            f"{dashboard.address}/results",
        )
    assert heard and dashboard.token not in f"{heard}{seen}"
    assert answer == "refused"


def test_the_token_reaches_no_other_port_and_serves_tabs_reloads_and_tunnels(visit):
    stored.store("books", {"b.txt": {"sea": 2}})
    page, dashboard = visit(env=NO_REDIS)
    expect(page).to_have_url(f"{dashboard.address}/")
    addresses = []
    page.context.on("request", lambda request: addresses.append(f"{request.url} {request.headers.get('referer')}"))

    tab = page.context.new_page()
    tab.goto(f"{dashboard.address}/results/books?token=old")
    expect_rows(tab, [("sea", 2)])
    tab.reload()
    expect(tab).to_have_title("books · cluster")
    expect(tab.locator("#pages [aria-current]")).to_have_text("Results")
    assert download(tab) == "sea\t2\n"
    check_that_a_neighbour_learns_nothing(tab, dashboard)
    tab.go_back()
    expect_rows(tab, [("sea", 2)])
    assert dashboard.token not in str(addresses)
    assert page.context.cookies() == []

    held = []  # a button that is pressed before the script has come must not act without asking
    page.route("**/controls.js", lambda route: held.append(route))
    page.goto(f"{dashboard.link.replace('/?', '/results/books?')}", wait_until="commit")
    with suppress(PlaywrightTimeout):
        page.get_by_role("button", name="Remove").click(timeout=500)
    assert names() == ["books"]
    held[0].continue_()

    with tunnel(dashboard) as address:
        tab.goto(f"{address}/results/books")
        expect(tab.get_by_role("alert")).to_contain_text("This needs the token")
        tab.goto(f"{address}/results/books?token={dashboard.token}")
        press(tab, "Remove")
        press(tab, "Yes, remove")
        expect(tab.get_by_text("No results yet")).to_be_visible()


def test_ticks_sums_and_damage_with_redis_down_and_then_a_full_disk(shell, server, visit):
    words = {"owl": 4, "sea": 1}
    files = {"a.txt": words, "b.txt": {"sea": 5}, "c.txt": {"sky": 7}}
    for name in ("books", "cut", "garbled"):
        stored.store(name, files)
    os.truncate(next(folder_of("cut").glob("ranking-*")), 100)
    with next(folder_of("garbled").glob("ranking-*")).open("r+b") as file:
        file.write(b"PAR1" + b"\xff" * 40)
    page, dashboard = visit("--url", server.url)
    server.kill()
    page.goto(f"{dashboard.address}/results/books")
    expect(page.get_by_text("Redis is not answering")).to_be_visible()

    page.goto(f"{dashboard.address}/results/books?tick=%2Bc.txt")
    expect_rows(page, [("sky", 7)])
    page.get_by_label("Store the selection as").fill("cut")
    press(page, "Store")
    expect(page.locator("#keep").get_by_role("alert")).to_have_text(re.compile("exists; .* or add “Replace”$"))
    page.get_by_label("Store the selection as").fill("sky")
    press(page, "Store")
    expect(page.locator("#tree")).to_contain_text("Stored as sky")
    del files["c.txt"]
    stored.store("books", files, replace=True)
    expect(page.locator("#lost")).to_contain_text("c.txt")
    expect(page.get_by_text("The ticked files hold no words")).to_be_visible()
    press(page, "Show the whole result")
    expect_rows(page, stored.total(files))

    follow(page.get_by_role("navigation"), "Results")
    expect(page.locator("#result-cut .badge")).to_have_text("damaged")
    for name in ("cut", "garbled"):
        follow(page, name)
        expect(page.locator(".error")).to_contain_text(f"the result {name} is damaged")
        press(page, "Remove")
        press(page, "Yes, remove")
    with reserve("late", Rule(), "file", replace=False):
        page.get_by_label("Add late").check()
        page.get_by_label("Sum the ticked results as").fill("all")
        press(page, "Sum")
        expect(page.locator("#list .sum").last).to_contain_text("Waiting for parts")
        expect(page.locator("#result-late th")).to_have_text("*late")
    expect(page.locator("#list .sum .error")).to_contain_text("no result is named late")
    assert names() == ["books", "sky"]

    # From here on the dashboard can write no byte to any file.
    resource.prlimit(dashboard.process.pid, resource.RLIMIT_FSIZE, (0, resource.RLIM_INFINITY))
    page.goto(f"{dashboard.address}/results/books")
    expect_rows(page, stored.total(files))
    assert rows_in(download(page)) == stored.total(files)
    page.get_by_role("checkbox", name="b.txt").click()
    expect(page.locator("#ranking .error")).to_contain_text("File too large; make room")
    page.get_by_label("Store the selection as").fill("sky")
    page.locator("#keep").get_by_label("Replace").check()
    press(page, "Store")
    expect(page.locator("#tree .error")).to_contain_text("can't store sky")
    assert rows("sky") == [("sky", 7)]
    resource.prlimit(dashboard.process.pid, resource.RLIMIT_FSIZE, (resource.RLIM_INFINITY,) * 2)
    press(page, "Store")
    expect(page.locator("#tree")).to_contain_text("Stored as sky")
    until(lambda: rows("sky") == [("sea", 5)])  # the line above may be that of the first sum
    assert download(page) == "sea\t5\n"
    dashboard.process.terminate()
    expect(page.get_by_text("The dashboard is not answering")).to_be_visible()


def test_cards_tell_what_became_of_jobs_over_stops_restarts_and_a_lost_server(shell, server, visit):
    write(shell.folder / "d" / "a.txt", "sea sea sky")
    counts, where = [("sea", 2), ("sky", 1)], Placement(server.url)
    page, dashboard = visit("--url", server.url)

    def card(text):
        return page.locator(".job", has_text=text)

    count(page, "d", "", maps=0)
    page.get_by_text("More options").click()
    press(page, "Count")
    expect(page.locator("#submit").get_by_role("alert")).to_contain_text("“Map tasks” must be a whole number, 1 or")
    count(page, "d", "", maps="", stopwords="en")
    expect(card("for the result d (")).to_contain_text(re.compile("words, by file.*waits for a worker", re.DOTALL))
    press(card("for the result d ("), "Stop")
    expect(card("for the result d (").locator(".badge")).to_have_text("stopped")
    [automatic] = api.status(where).jobs

    stored.store("kept", {"a": {"old": 1}})
    commands = [
        shell.cluster("submit", "d", "--url", server.url, "--name", *options)
        for options in (["typed", "-o", "typed.tsv"], ["kept", "--replace"])
    ]
    for command in commands:
        until(lambda command=command: "waits for a worker" in command.err.read_text())
        command.send_signal(signal.SIGINT)
        shell.finish(command, 130)
    stored.store("kept", {"a": {"newer": 1}}, replace=True)
    dashboard.end()
    worker = shell.cluster("worker", "--url", server.url)
    page, dashboard = visit("--url", server.url)
    expect(page.locator("#server")).to_contain_text("1 worker on")

    page.get_by_label("File, folder or glob").fill("d")
    double_click(page, page.get_by_role("button", name="Count"), page.get_by_role("link", name="Open d"))
    assert names() == ["d", "kept"]
    press(page.locator(f"#job-{automatic.id}"), "Resume")
    press(card("for the result typed"), "Resume")
    press(card("for the result kept"), "Resume")
    expect(card("for the result kept")).to_contain_text("kept was stored after this job was submitted")
    expect(card("for the result kept").locator(".badge")).to_have_text("stopped")
    expect(card("for the result d-2").get_by_role("link")).to_have_text("Open d-2")
    expect(card("for the result d-2").get_by_role("link")).to_have_attribute("href", "/results/d-2?stopwords=en")
    expect(card("for the result typed").get_by_role("link")).to_have_text("Open typed")
    expect(card("for the result typed")).to_contain_text("typed.tsv was not written")
    assert [rows(name) for name in ("d", "d-2", "typed", "kept")] == [counts] * 3 + [[("newer", 1)]]
    card("for the result kept").get_by_text("Resume under another name").click()
    card("for the result kept").get_by_label("Replace").check()
    press(card("for the result kept"), "Resume and store")
    expect(card("for the result kept").get_by_role("link")).to_have_text("Open kept")
    assert rows("kept") == counts

    [resumed] = api.status(where, automatic.id).jobs
    assert resumed.stopped_seconds > 0
    with api.attach(automatic.id, where, Observer()) as job:
        assert resumed.created + resumed.stopped_seconds + resumed.seconds == pytest.approx(job.store.ended(), abs=1e-3)
    cluster.remove_result("typed")
    stored.store("kept", {"a": {"newest": 1}}, replace=True)
    expect(page.get_by_role("link", name="Open ")).to_have_text(["Open d-2", "Open d"])

    write(shell.folder / "posts.jsonl", '{"text": "a"}\n')
    count(page, "posts.jsonl", "", field="body")
    expect(card("posts.jsonl").locator(".badge")).to_have_text("failed")
    dashboard.end()
    page, dashboard = visit("--url", server.url)  # the cards come from the jobs' records
    expect(page.locator(".job .badge")).to_have_text(["failed"] + ["done"] * 4)
    expect(card("posts.jsonl").get_by_role("alert")).to_contain_text("body")
    expect(card("for the result d-2").get_by_role("link")).to_have_attribute("href", "/results/d-2?stopwords=en")
    press(card("posts.jsonl"), "Dismiss")
    expect(card("posts.jsonl")).to_have_count(0)

    watch.Watcher(where).watch(shell.folder / "d", "watched").catch_up()
    assert rows("watched") == counts
    assert [job.title for job in api.status(where).jobs] == ["d"] * 4

    signal_tree(worker, signal.SIGKILL)
    for name in "dropped", "lost":
        count(page, "d", name)
        press(card(f"for the result {name}"), "Stop")
    press(card("for the result dropped"), "Cancel")
    press(page, "Yes, cancel")
    expect(card("for the result dropped").locator(".badge")).to_have_text("cancelled")
    server.kill()
    expect(page.get_by_text("Redis is not answering")).to_be_visible()
    server.start()
    expect(card("for the result lost")).to_contain_text(re.compile("failed.*no longer holds this job", re.DOTALL))
    expect(page.get_by_text("Redis is not answering")).to_have_count(0)


def test_a_stopped_job_outlasts_the_dashboard_and_a_running_one_ends_with_the_server(shell, visit):
    write(shell.folder / "d" / "a.txt", "sea sea sky")
    page, dashboard = visit("-w", 0)
    count(page, "d", "kept")
    expect(page.get_by_text("waits for a worker")).to_be_visible()
    press(page, "Stop")
    expect(page.locator(".job .badge")).to_have_text("stopped")
    with ThreadPoolExecutor() as threads:
        assert {answer.status for answer in threads.map(lambda _: dashboard.post("jobs/submit", paths="d"), "ab")} == {
            200
        }
    running, stopped = until(lambda: len(jobs := api.status(Placement()).jobs) > 1 and jobs)
    said = dashboard.end()
    assert f"cancelled job {running.id}" in said and f"`cluster resume {stopped.id}`" in said

    shell.run("resume", stopped.id, "-w", 1)
    assert (names(), rows("kept")) == (["kept"], [("sea", 2), ("sky", 1)])
    until(lambda: PrivateServer().state(), None)

    page, _ = visit("-w", 0)
    count(page, "d", "lost")
    expect(page.locator(".job", has_text="waits for a worker").get_by_role("button", name="Stop")).to_be_visible()
    api.down()
    expect(page.locator(".job .badge")).to_have_text("failed", timeout=PATIENCE / 2)  # and not by giving up on Redis
    expect(page.locator(".job")).to_contain_text("was stopped, and its jobs went with it")
    press(page, "Dismiss")
    expect(page.get_by_text("No jobs yet")).to_be_visible()


def test_the_pipelines_buttons_after_a_restart_in_another_folder(shell, visit, monkeypatch, home):
    here, there = shell.folder, shell.folder / "elsewhere"
    for path in ("inA/a.txt", "elsewhere/inA/b.txt", "third/c.txt", "top/d.txt", "top/sub/e.txt"):
        write(here / path, path[-5])
    (here / "top" / "sub" / "f.txt").write_bytes(b"caf\xe9")
    configure("interval = 0.05\nsettle = 0\n")
    monkeypatch.chdir(here)
    for counter in ("one", "two"):
        watch.add_counter(counter)
    watch.add_input("mail", ["inA", there / "inA", "third"], counters="one")
    watch.add_input("parent", "top", counters="two")
    watch.add_input("sub", "top/sub", counters="two")
    page, _ = visit(env=NO_REDIS, cwd=there)
    follow(page, "Pipeline")
    mail, parent, sub = (page.locator(f"#input-{name}") for name in ("mail", "parent", "sub"))

    def keys_become(name, wanted):
        until(lambda: name in names() and cluster.list_results([name])[0].is_stored)
        until(lambda: [key for key, _ in rows(name)], wanted)

    keys_become("one", ["a", "b", "c"])
    first = mail.get_by_role("button", name=f"Remove the folder {here / 'inA'}")
    double_click(page, first, mail.locator(".folders li:first-child", has_text="elsewhere"))
    assert watch.pipeline_state().inputs[0].paths == [str(there / "inA"), str(here / "third")]
    keys_become("one", ["b", "c"])

    keys_become("two", ["d", "e"])
    double_click(page, sub.get_by_role("button", name="Pause"), sub.get_by_role("button", name="Resume"))
    assert watch.pipeline_state().inputs[2].paused
    press(parent, "Remove")
    expect(page.get_by_role("dialog")).to_contain_text("Its files leave the results of two")
    press(page, "Keep it")
    press(parent, "two")
    keys_become("two", ["e"])

    press(sub, "Resume")
    expect(page.locator("#counter-two")).to_contain_text("“Encoding”")
    sub.get_by_text("Options", exact=True).click()
    sub.get_by_label("Encoding").fill("cp1252")
    press(sub, "Save")
    expect(sub.locator("summary")).to_have_text("Options: encoding cp1252")
    expect(sub.get_by_label("Encoding")).to_have_value("cp1252")
    keys_become("two", ["café", "e"])

    press(mail, "Remove")
    expect(page.get_by_role("dialog")).to_contain_text("It is the only input of one, whose counts stay as they are")
    expect(page.get_by_role("dialog")).not_to_contain_text("leave")
    press(page, "Yes, remove")
    until(lambda: cluster.list_results(["one"])[0].state, "ready")
    keys_become("one", ["b", "c"])
    expect(page.locator("#links")).to_contain_text("Link an input to it; until then its counts stay")

    watch.add_counter("sizes", sizes=range(1, 3))
    press(page.locator("#counter-sizes-2"), "Remove")
    expect(page.get_by_role("dialog")).to_contain_text("Remove the counters sizes-1, sizes-2?")
    press(page, "Keep it")

    configure("intervall = 1\n")
    expect(page.locator("#mistake")).to_contain_text(re.compile("intervall is unknown.*goes on as shown", re.DOTALL))
    write(here / "top" / "sub" / "g.txt", "g")
    expect(page.locator("#links")).to_contain_text("3 words in 3 files")


def test_firefox_counts_reads_and_downloads(shell):
    if not (program := shutil.which("firefox-esr")):
        pytest.skip("needs firefox-esr on PATH: apt install firefox-esr")
    write(shell.folder / "d" / "a.txt", "sea sea sky")
    write(shell.folder / "d" / "b.txt", "sky sky море")
    dashboard = Dashboard(shell, env=NO_REDIS)
    with closing(Firefox(shell, program)) as firefox, neighbour(heard := []) as address:
        firefox.goto(dashboard.link)
        firefox.type("#submit [name=paths]", "d")
        firefox.click("#submit .primary")
        firefox.click(".job a.button")
        until(lambda: firefox.texts(".ranking .key"), ["sky", "sea", "море"])
        firefox.click("[data-tick][value$='b.txt']")
        until(lambda: firefox.texts(".top-chart .label"), ["sky", "море"])
        firefox.click("[data-download*=tsv]")
        until(
            lambda: {file.name: file.read_text() for file in firefox.downloads.glob("*.tsv")},
            {"d.tsv": "sky\t2\nморе\t1\n"},
        )
        firefox.click("nav [href='/pipeline']")
        until(lambda: firefox.texts(".empty h3"), ["Nothing is watched yet"])
        firefox.goto(address)
        assert firefox.evaluate("[document.title, document.cookie, localStorage.length]") == ["neighbour", "", 0]
    assert heard and dashboard.token not in str(heard)
