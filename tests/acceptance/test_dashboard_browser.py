"""The dashboard in Chromium, on a real server and workers."""

import os
import re
import signal
from contextlib import suppress

import pytest
from playwright.sync_api import TimeoutError as PlaywrightTimeout
from playwright.sync_api import expect

from cluster.options import Rule
from cluster.results.listing import list_results
from cluster.results.reserving import reserve
from tests.support import stored
from tests.support.harness import ROOT, signal_tree
from tests.support.pages import count, download, expect_rows, follow, press, rows_in
from tests.support.scenes import Hold, write_corpus


def test_submit_then_read_the_charts_and_the_table(shell, visit):
    expected = write_corpus(shell.folder / "d")
    rows = rows_in(expected)
    (shell.folder / "d" / "latin.txt").write_bytes(b"caf\xe9")
    page, _ = visit("-w", 1)
    expect(page.get_by_text("No jobs yet")).to_be_visible()
    expect(page).not_to_have_url(re.compile("token"))

    count(page, "d", "a/b")
    expect(page.locator("#submit").get_by_role("alert")).to_contain_text("can't be a name")
    count(page, "d", "")
    expect(page.locator(".job .reasons")).to_contain_text("d/latin.txt line 1: not valid UTF-8")
    expect(page.locator("#submit").get_by_role("alert")).to_have_count(0)
    follow(page, "Open d")

    expect(page.locator(".top-chart .label")).to_have_text([key for key, _ in rows[:100]])
    heights = [100 - float(p.get_attribute("cy")[:-1]) for p in page.locator(".top-chart circle").all()[::33]]
    assert [h / heights[0] for h in heights] == pytest.approx([n / rows[0][1] for _, n in rows[:100:33]], abs=0.001)
    page.locator(".top-chart circle").nth(2).hover()
    expect(page.locator("#tooltip")).to_contain_text(f"{rows[2][0]}rank 3 · {rows[2][1]} times")
    page.locator(".log-chart .chart").press("End")
    expect(page.locator("#tooltip")).to_contain_text(f"{rows[-1][0]}rank {len(rows)} · {rows[-1][1]} times")

    expect_rows(page, rows[:12])
    page.get_by_label("Next page").focus()
    for start in (12, 24):  # the button keeps the focus while the page changes around it
        page.keyboard.press("Enter")
        expect_rows(page, rows[start : start + 12])
    page.get_by_label("Search the ranking").press_sequentially("МОР")
    expect_rows(page, [row for row in rows if row[0] == "море"])
    assert download(page) == expected


def test_a_job_finishes_though_its_worker_is_killed(shell, server, visit):
    expected, hold = write_corpus(shell.folder / "d"), Hold(shell, "map")
    doomed = server.worker(env=hold.env)
    page, _ = visit("--url", server.url)
    count(page, "d", "words", maps=4)
    worker = page.locator(".workers li", has_text=f"pid {hold.reached()}")
    expect(worker).to_contain_text("map 1/4")
    expect(page.locator(".job .stage").first).to_contain_text("0 of 4 tasks, 1 running")

    signal_tree(doomed, signal.SIGKILL)
    server.worker()
    expect(worker.locator(".badge")).to_have_text("dead")
    page.get_by_text("1 task retried").click()
    expect(page.get_by_text("heartbeat expired")).to_be_visible()
    follow(page, "Open words")
    assert download(page) == expected


def test_stop_resume_cancel_and_resize_on_the_private_server(shell, visit):
    expected, hold = write_corpus(shell.folder / "d"), Hold(shell, "map")
    page, _ = visit("-w", 1, env=hold.env)
    latest = page.locator(".job").first
    count(page, "d", "dropped")
    hold.reached()
    press(latest, "Cancel")
    press(page, "Yes, cancel")
    expect(latest.locator(".badge")).to_have_text("cancelled")

    count(page, "d", "kept")
    press(latest, "Stop")
    expect(latest.locator(".badge")).to_have_text("stopped")
    page.get_by_label("Local workers").fill("2")
    press(page, "Resize")
    expect(page.locator(".workers li")).to_have_count(2)
    hold.release()
    press(latest, "Resume")
    follow(page, "Open kept")
    assert download(page) == expected
    follow(page.get_by_role("navigation"), "Results")
    expect(page.locator(".results tbody th")).to_have_text(["kept"])


def test_build_a_pipeline_and_drop_in_a_file(shell, visit, home):
    for folder in ("inbox", "more"):
        (shell.folder / folder).mkdir()
    (shell.folder / "more" / "b.txt").write_text("sea")
    (home / "cluster.toml").write_text("interval = 0.1\n")
    page, _ = visit("-w", 1)
    follow(page, "Pipeline")
    expect(page.get_by_text("Nothing is watched yet")).to_be_visible()

    new_input, source, counter = page.locator("#new-input"), page.locator("#input-mail"), page.locator("#counter-words")
    new_input.get_by_label("Name", exact=True).fill("mail")
    new_input.get_by_label("Folder", exact=True).fill("inbx")
    press(new_input, "Add input")
    expect(new_input.get_by_role("alert")).to_contain_text("inbx: no such folder")
    new_input.get_by_label("Folder", exact=True).fill("inbox")
    press(new_input, "Add input")
    page.locator("#new-counter").get_by_label("Name", exact=True).fill("words")
    press(page, "Add counter")
    press(source, "words")
    expect(page.locator("#links path")).to_have_count(1)

    (shell.folder / "inbox" / "a.txt").write_text("sea sea sky")
    expect(page.locator("#links")).to_contain_text("3 tokens in 1 file")
    press(source, "Pause")
    expect(page.locator("#links .badge").first).to_have_text("paused")
    source.get_by_label("Another folder").fill("more")
    press(source, "Add folder")
    press(source, "Resume")
    expect(page.locator("#links")).to_contain_text("4 tokens in 2 files")
    press(source, f"Remove the folder {shell.folder / 'more'}")
    follow(counter, "Open result")
    expect_rows(page, [("sea", 2), ("sky", 1)])
    (shell.folder / "inbox" / "c.txt").write_text("sky sky")
    expect_rows(page, [("sky", 3), ("sea", 2)])
    expect(page.locator(".tree label")).to_have_text(["inbox/", "a.txt", "c.txt"])
    follow(page, "sky")
    expect(page.locator(".concordance .source")).to_have_text(["inbox/a.txt", "inbox/c.txt", "inbox/c.txt"])

    follow(page, "Pipeline")
    press(source, "words")
    expect(page.locator("#links path")).to_have_count(0)
    for part in (counter, source):
        press(part, "Remove")
        press(page, "Yes, remove")
        expect(part).to_have_count(0)
    expect(page.get_by_text("Nothing is watched yet")).to_be_visible()


# For the dashboard's process: the sum of a selection stays half done while a file named `slow` exists.
SLOW_SUMS = """
import os, time
from cluster.results.selecting import Selection

def slowly(selection, progress, ranking=Selection.ranking):
    while os.path.exists("slow"):
        progress("adding", 1, 2)
        time.sleep(0.01)
    return ranking(selection, progress=progress)

Selection.ranking = slowly
"""


def test_select_in_the_tree(shell, server, visit):
    (shell.folder / "sitecustomize.py").write_text(SLOW_SUMS)
    files = {"d/a/1.txt": {"A": 1, "b": 2}, "d/a/2.txt": {"b": 4, "7": 8}, "d/z.txt": {"!": 16}}
    many = {f"d/many/{number:03}.txt": {"m": 1} for number in range(250)}
    stored.store("signs", files | many, rule=Rule(count="chars"))
    path = os.pathsep.join([str(shell.folder), os.environ["PYTHONPATH"]])
    page, dashboard = visit("--url", server.url, env={"PYTHONPATH": path})
    page.goto(f"{dashboard.address}/results/signs")
    expect_rows(page, stored.total(files | many))

    def box(name):
        return page.get_by_role("checkbox", name=name, exact=True)

    (shell.folder / "slow").touch()
    box("a/").click()
    expect(page.get_by_label("Summing the selection")).to_be_visible()
    press(page, "Open a")  # the page answers meanwhile
    expect(box("1.txt")).to_be_checked()
    expect(page.get_by_label("Summing the selection")).to_have_attribute("value", "1")
    (shell.folder / "slow").unlink()
    expect_rows(page, [("7", 8), ("b", 6), ("A", 1)])
    expect(page.locator(".classes tr")).to_have_text(
        [re.compile(share) for share in (r"digit\s+8\s+53.33%", r"lower\s+6\s+40.00%", r"upper\s+1\s+6.67%")]
    )
    box("2.txt").click()
    box("z.txt").press("Space")
    expect_rows(page, [("!", 16), ("b", 2), ("A", 1)])
    expect(box("a/")).to_be_checked(indeterminate=True)
    assert download(page) == "!\t16\nb\t2\nA\t1\n"

    press(page, "Open many")
    press(page, "Later entries")
    box("100.txt").click()
    expect(box("099.txt")).to_have_count(0)
    page.get_by_label("Find in the tree").fill("249")
    box("d/many/249.txt").click()
    selected = [("!", 16), ("b", 2), ("m", 2), ("A", 1)]
    expect_rows(page, selected)
    page.reload()
    page.get_by_label("Store the selection as").fill("some")
    press(page, "Store")
    follow(page, "some")
    expect(page.get_by_role("heading", level=1)).to_contain_text("some")
    expect_rows(page, selected)


def test_a_sum_refuses_a_taken_name_and_waits_for_its_parts(server, visit):
    stored.store("books", {"b.txt": {"sea": 2, "sky": 1}})
    late = {"l.txt": {"sky": 5}}
    page, _ = visit("--url", server.url)
    with reserve("letters", Rule(), "file", replace=False) as letters:
        follow(page, "Results")
        expect(page.locator(".results tbody th")).to_have_text(["books", "*letters"])
        page.get_by_label("Add books").check()
        page.get_by_label("Add letters").check()
        page.get_by_label("Sum the ticked results as").fill("books")
        press(page, "Sum")
        expect(page.locator("#sum").get_by_role("alert")).to_contain_text("a result named books exists")
        page.get_by_label("Sum the ticked results as").fill("all")
        press(page, "Sum")
        expect(page.get_by_text("Waiting for parts")).to_be_visible()
        expect(page.get_by_role("progressbar")).to_be_visible()
        letters.store(stored.batches_of(stored.by_file(late), True), stored.sources_of(late))
    expect(page.get_by_role("progressbar")).to_have_count(0)  # the list moves up when the sum's card goes
    follow(page, "all")
    expect_rows(page, [("sky", 6), ("sea", 2)])
    press(page, "Remove")
    press(page, "Yes, remove")
    follow(page, "books")
    expect_rows(page, [("sea", 2), ("sky", 1)])
    follow(page.get_by_role("navigation"), "Results")
    expect(page.locator(".results tbody th")).to_have_text(["books", "letters"])


def test_a_button_pressed_before_the_script_has_come_still_asks_first(server, visit):
    stored.store("books", {"b.txt": {"sea": 2}})
    page, dashboard = visit("--url", server.url)
    expect(page).not_to_have_url(re.compile("token"))
    held = []
    page.route("**/controls.js", lambda route: held.append(route))
    page.goto(f"{dashboard.address}/results/books", wait_until="commit")
    with suppress(PlaywrightTimeout):
        page.get_by_role("button", name="Remove").click(timeout=1000)
    assert [summary.name for summary in list_results()] == ["books"]
    held[0].continue_()
    press(page, "Remove")
    expect(page.get_by_role("button", name="Yes, remove")).to_be_visible()


def test_the_empty_group_can_be_ticked_and_refused_files_are_named(server, visit):
    stored.store("posts", {"": {"sea": 1}, "ann": {"sky": 2}}, by="author", refused=["bad.csv"])
    page, _ = visit("--url", server.url)
    follow(page, "Results")
    expect(page.locator("#result-posts")).to_contain_text("1 file refused")
    follow(page, "posts")
    page.get_by_role("checkbox", name="(none)").click()
    expect_rows(page, [("sea", 1)])
    page.get_by_label("Store the selection as").fill("nameless")
    press(page, "Store")
    follow(page, "nameless")
    expect(page.get_by_role("heading", level=1)).to_contain_text("nameless")
    expect_rows(page, [("sea", 1)])
    page.get_by_text("1 file refused and left out").click()
    expect(page.get_by_text("bad.csv")).to_be_visible()


def test_markup_is_shown_as_text(shell, visit):
    word, file, name = "<img/src=x>&amp;\"'", '<b>"bold"&lt;%41+.txt', "<i>50%#?&"
    (shell.folder / "<u>").mkdir()
    (shell.folder / "<u>" / file).write_text(f"{word} {word} <s>x</s>")
    (shell.folder / "<u>" / "other.txt").write_text("other")
    (shell.folder / "<u>" / os.fsdecode(b"<s>\xff.txt")).write_bytes(b"\xff")
    page, _ = visit("-w", 1)
    injected = page.locator("main, #tooltip").locator("img, b, i, u, s")
    count(page, "<u>", name, pattern=r"\S+")
    expect(page.locator(".job .reasons")).to_contain_text("<u>/<s>")
    expect(injected).to_have_count(0)
    follow(page, f"Open {name}")

    page.get_by_role("checkbox", name=file).click()
    expect_rows(page, [(word, 2), ("<s>x</s>", 1)])
    expect(page.locator(".top-chart .label").last).to_have_text("<s>x</s>")
    page.locator(".top-chart circle").first.hover()
    expect(page.locator("#tooltip bdi")).to_have_text(word)
    expect(page).to_have_title(f"{name} · cluster")
    expect(injected).to_have_count(0)


def test_hindi_labels_stay_apart_and_arabic_paths_keep_their_order_in_a_narrow_window(server, visit):
    stored.store("scripts", {"كتب/عربي.txt": {"किनारे" + chr(0x915 + n): 1 for n in range(35)}})
    page, dashboard = visit("--url", server.url)
    page.set_viewport_size({"width": 360, "height": 700})
    page.goto(f"{dashboard.address}/results/scripts?file=txt")
    expect(page.locator(".top-chart .label")).to_have_count(35)
    first, second = (label.bounding_box() for label in page.locator(".top-chart .label").all()[:2])
    assert first["x"] + first["width"] <= second["x"]
    folder, file = page.locator(".tree bdi").all()
    assert folder.bounding_box()["x"] < file.bounding_box()["x"]
    expect(file).to_have_css("direction", "ltr")


def test_it_says_when_redis_or_the_dashboard_goes_away(shell, server, visit):
    expected = write_corpus(shell.folder / "d")
    page, dashboard = visit("--url", server.url)
    server.kill()
    expect(page.get_by_text("Redis is not answering")).to_be_visible()
    count(page, "d", "words")
    expect(page.locator("#submit").get_by_role("alert")).to_contain_text("can't reach")
    server.start()
    server.worker()
    expect(page.get_by_text("Redis is not answering")).to_have_count(0)
    press(page, "Count")
    follow(page, "Open words")
    assert download(page) == expected
    dashboard.process.terminate()
    expect(page.get_by_text("The dashboard is not answering")).to_be_visible()


def test_a_graph_shows_its_drawing_with_progress(shell, server, visit):
    (shell.folder / "posts.jsonl").write_text('{"author": "a", "text": "x y"}\n')
    page, _ = visit("--url", server.url)
    run = shell.cluster("run", ROOT / "examples" / "words_per_author.py", "-i", "docs=posts.jsonl", "--url", server.url)
    reducer = page.locator(".drawing .reducer")
    expect(reducer).to_contain_text(re.compile(r"Count.*0 of \d+ tasks"))
    expect(reducer.locator("rect").first).to_have_attribute("fill", "#90caf9")
    expect(reducer.locator(".bar")).to_have_attribute("width", "0.0")
    server.worker()
    shell.finish(run)
    expect(reducer).to_contain_text(re.compile(r"(\d+) of \1 tasks"))
    expect(reducer.locator(".bar")).to_have_attribute("width", reducer.locator(".track").get_attribute("width"))


def test_pages_fit_a_narrow_window_in_either_theme_and_need_the_token(server, visit):
    stored.store("a-long-name-" * 8, {"deep/" * 12 + "f.txt": {"x" * 500: 3, **{f"w{n}": 1 for n in range(200)}}})
    page, dashboard = visit("--url", server.url)
    page.set_viewport_size({"width": 360, "height": 700})
    press(page, "Switch between light and dark")
    for path in ("/", "/pipeline", "/results", "/results/" + "a-long-name-" * 8):
        page.goto(dashboard.address + path)
        expect(page.locator("[data-busy]")).to_have_count(0)
        assert page.evaluate("document.documentElement.scrollWidth") <= 360, path
        expect(page.locator("body")).to_have_css("background-color", "rgb(18, 20, 26)")
    page.evaluate("localStorage.clear()")
    assert page.goto(dashboard.address).status == 403
    expect(page.locator("body")).to_contain_text("open the link that `cluster dashboard` printed")
