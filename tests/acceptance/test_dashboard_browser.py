"""The dashboard in Chromium, on a real server and workers."""

import os
import re
import signal

import pytest
from playwright.sync_api import expect

from cluster.dashboard import charts
from cluster.options import Rule
from tests.support import stored
from tests.support.harness import signal_tree
from tests.support.pages import NO_REDIS, count, download, expect_rows, follow, press, rows_in
from tests.support.scenes import Hold, write_corpus


def test_submit_then_read_the_charts_and_the_table(shell, visit):
    expected = write_corpus(shell.folder / "d")
    rows = rows_in(expected)
    (shell.folder / "d" / "latin.txt").write_bytes(b"caf\xe9")
    page, _ = visit(env=NO_REDIS)
    expect(page.get_by_text("No jobs yet")).to_be_visible()
    expect(page).not_to_have_url(re.compile("token"))

    count(page, "d", "a/b")
    expect(page.locator("#submit").get_by_role("alert")).to_contain_text("can't be a name")
    page.get_by_label("Store as").fill("")
    expect(page.locator("#submit").get_by_role("alert")).to_have_count(0)
    press(page, "Count")
    expect(page.locator(".job .note")).to_contain_text("d/latin.txt: line 1: not valid UTF-8")
    expect(page.locator(".job .facts")).to_contain_text(f"{sum(n for _, n in rows):,} words")
    follow(page, "Open d")

    expect(page.locator(".top-chart .label")).to_have_text([key for key, _ in rows[:100]])
    heights = [charts.HIGH - float(p.get_attribute("cy")) for p in page.locator(".top-chart circle").all()[::33]]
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

    page.set_viewport_size({"width": 1000, "height": 400})
    page.evaluate("scrollTo(0, 200)")
    page.evaluate("location.assign('/results')")
    expect(page.locator("#result-d")).to_contain_text("1 file refused")
    page.go_back()
    page.wait_for_function("() => scrollY === 200")
    page.go_back()
    expect(page.get_by_label("File, folder or glob")).to_have_value("d")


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


def test_a_pipeline_is_built_and_says_what_it_waits_for(shell, visit, home):
    for folder in ("inbox", "more"):
        (shell.folder / folder).mkdir()
    (shell.folder / "more" / "b.txt").write_text("sea")
    (home / "cluster.toml").write_text("interval = 0.1\n")
    page, _ = visit("-w", 0)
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
    expect(page.locator("#links")).to_contain_text("Waits for a worker")
    follow(page, "Jobs")
    page.get_by_label("Local workers").fill("1")
    press(page, "Resize")
    expect(page.locator(".workers li")).to_have_count(1)
    follow(page, "Pipeline")
    expect(page.locator("#links")).to_contain_text("3 words in 1 file")
    source.get_by_label("Another folder").fill("more")
    press(source, "Add folder")
    expect(page.locator("#links")).to_contain_text("4 words in 2 files")
    press(source, "Pause")
    expect(page.locator("#links .badge")).to_have_text(["paused", "waiting"])
    press(source, f"Remove the folder {shell.folder / 'more'}")
    expect(page.locator("#links")).to_contain_text("Waits for mail to be resumed")
    press(source, "Resume")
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
from cluster.results.selecting import Selection, silent

def slowly(selection, progress=silent, ranking=Selection.ranking):
    while os.path.exists("slow"):
        progress("adding", 1, 2)
        time.sleep(0.01)
    return ranking(selection, progress=progress)

Selection.ranking = slowly
"""


def test_select_in_the_tree(shell, visit):
    (shell.folder / "sitecustomize.py").write_text(SLOW_SUMS)
    files = {"d/a/1.txt": {"A": 1, "b": 2}, "d/a/2.txt": {"b": 4, "7": 8}, "d/z.txt": {"!": 16}}
    many = {f"d/many/{number:03}.txt": {"m": 1} for number in range(250)}
    stored.store("signs", files | many, rule=Rule(count="chars"))
    path = os.pathsep.join([str(shell.folder), os.environ["PYTHONPATH"]])
    page, dashboard = visit(env=NO_REDIS | {"PYTHONPATH": path})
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


def test_markup_is_shown_as_text(shell, visit):
    word, file, name = "<img/src=x>&amp;\"'", '<b>"bold"&lt;%41+.txt', "<i>50%#?&"
    (shell.folder / "<u>").mkdir()
    (shell.folder / "<u>" / file).write_text(f"{word} {word} <s>x</s>")
    (shell.folder / "<u>" / "other.txt").write_text("other")
    (shell.folder / "<u>" / os.fsdecode(b"<s>\xff.txt")).write_bytes(b"\xff")
    page, _ = visit(env=NO_REDIS)
    injected = page.locator("main, #tooltip").locator("img, b, i, u, s")
    count(page, "<u>", name, pattern=r"\S+")
    expect(page.locator(".job .note")).to_contain_text("<u>/<s>")
    expect(injected).to_have_count(0)
    follow(page, f"Open {name}")

    page.get_by_role("checkbox", name=file).click()
    expect_rows(page, [(word, 2), ("<s>x</s>", 1)])
    expect(page.locator(".top-chart .label").last).to_have_text("<s>x</s>")
    page.locator(".top-chart circle").first.hover()
    expect(page.locator("#tooltip bdi")).to_have_text(word)
    expect(page).to_have_title(f"{name} · cluster")
    expect(injected).to_have_count(0)
