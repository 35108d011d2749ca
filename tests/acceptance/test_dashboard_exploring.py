"""The dashboard's pages for exploring a text, in Chromium."""

import json
import os
import re
from functools import partial
from urllib.parse import urlencode
from xml.etree import ElementTree

from playwright.sync_api import expect

import cluster
from cluster.dashboard.cache import ABANDONED_AFTER
from cluster.results.folders import folder_of
from tests.support import stored
from tests.support.harness import until
from tests.support.pages import count, download, expect_rows, follow, press
from tests.support.stores import WebStore

POSTS = [
    ("en", 2020, 5, "the green tea and the <b>green</b> hills"),
    ("en", 2021, 4, "green tea again"),
    ("en", 2021, 1, "green mould"),
    ("fr", 2021, 5, "green rouge rouge"),
]
SVG = "{http://www.w3.org/2000/svg}"


def typed(page, label, text):
    page.get_by_label(label, exact=True).fill(text)
    page.get_by_label(label, exact=True).press("Enter")


def saved_texts(page, title):
    """Saves a chart, checks that it needs no other file, and returns its texts."""
    root = ElementTree.fromstring(download(page, f"Save {title} as SVG"))
    assert (root.tag, root[0].get("fill")) == (f"{SVG}svg", "#fff")
    assert not re.search(r'%"|var\(|href', ElementTree.tostring(root, "unicode"))
    return [text.text for text in root.iter(f"{SVG}text")]


def test_from_the_form_to_contexts_collocates_a_profile_and_a_comparison(shell, visit):
    file = shell.folder / "posts.jsonl"
    file.write_text("\n".join(json.dumps(dict(zip(("lang", "year", "stars", "text"), p, strict=True))) for p in POSTS))
    page, dashboard = visit("-w", 1)
    options = {"by": "lang\nyear", "where": "stars > 3", "stopwords": "en", "match": "[a-z]{3,}", "min_documents": 2}
    count(page, "posts.jsonl", "posts", **options)
    follow(page, "Open posts")
    expect(page.locator(".ranking tbody td")).to_have_text(
        ["1", "green", "4", "3", "266,667", "26.67%", "2", "tea", "2", "2", "133,333", "40.00%"]
    )
    typed(page, "Key matches", "(")
    expect(page.locator("#ranking").get_by_role("alert")).to_contain_text("“Key matches” is not a regular expression")
    typed(page, "Key matches", "t.*")
    expect_rows(page, [("tea", 2)])
    assert download(page) == "tea\t2\t2\n"
    assert "tea" in saved_texts(page, "the top 100")
    typed(page, "Key matches", "")
    expect(page.locator(".tree label").first).to_have_attribute("title", "en")
    page.get_by_role("checkbox", name="en/").click()
    expect_rows(page, [("green", 3), ("tea", 2)])

    follow(page, "green")
    contexts = page.locator(".concordance li")
    expect(contexts.locator(".after")).to_have_text(["tea and the <b>green</b> hills", "</b> hills", "tea again"])
    expect(contexts.locator(".document")).to_have_text(["en/2020", "en/2020", "en/2021"])
    press(page, "Count the pairs")
    expect(page.locator("#collocates")).to_contain_text("posts-pairs")
    pairs = cluster.collocations("posts-pairs", with_word="green", sort="log_dice", stopwords="en")
    expect(page.locator(".scores .key")).to_have_text(pairs["key"].to_pylist())
    follow(page, "green tea")
    expect(contexts.locator("mark")).to_have_text(["green tea"] * 2)

    follow(page, "Profile")
    expect(page.locator("#profile tbody td:nth-of-type(3)")).to_have_text(["9", "3"])
    page.locator("#lengths .chart").press("End")
    expect(page.locator("#tooltip")).to_have_text("5–9 words1 document · 50.00%")
    assert {"2", "5", "10", "words in a document"} <= set(saved_texts(page, "the histogram"))

    follow(page, "Compare with…")
    page.locator("#side-b").get_by_role("checkbox", name="fr/").click()
    expect(page.locator("#keywords-b .key")).to_have_text(["rouge", "green"])
    expect(page.locator("#keywords-a .key")).to_have_text(["b", "tea", "the", "again", "and", "hills"])
    assert {"rouge", "per million in B (posts: fr)"} <= set(saved_texts(page, "the plot"))
    expected = cluster.compare("posts:en", "posts:fr")
    assert [json.loads(line) for line in download(page, "JSONL").splitlines()] == expected.to_pylist()
    page.locator("#frequencies [data-key=rouge]").click()
    expect(contexts.locator("mark")).to_have_text(["rouge"] * 2)

    for key, change, said in ("tea", partial(file.write_text, ""), "has changed"), ("the", file.unlink, "is gone"):
        change()
        page.goto(f"{dashboard.address}/results/posts/word?key={key}")
        expect(page.locator("#contexts").get_by_role("alert")).to_contain_text(f"posts.jsonl it {said}")
    stored.store("old", {"a": {"tea": 1}})
    page.goto(f"{dashboard.address}/results/old/word?key=tea")
    expect(page.locator("#contexts").get_by_role("alert")).to_contain_text("old has no record of the text")

    with WebStore({"notes": b"green tea\ntea\n"}) as web:
        follow(page, "Jobs")
        count(page, f"http://me:hunter2@127.0.0.1:{web.server_port}/bucket/notes?sig=hunter2", "", format="lines")
        expect(page.get_by_role("link", name="Open notes", exact=True)).to_be_visible()
        expect(page.get_by_label("File, folder or glob")).to_have_value("")
        assert "hunter2" not in page.content()
        follow(page, "Open notes")
        expect_rows(page, [("tea", 2), ("green", 1)])
        assert "hunter2" not in page.content() + (folder_of("notes") / "catalogue.json").read_text()
        assert "hunter2" not in str(cluster.result("notes").input_paths())
        follow(page, "tea")
        expect(contexts.locator(".before")).to_have_text(["green", ""])
        assert "hunter2" not in page.content()
        web.files["notes"] = b"black tea\ntea\n"
        page.goto(f"{dashboard.address}/results/notes/word?key=green")
        expect(page.locator("#contexts").get_by_role("alert")).to_contain_text("changed")
        assert "hunter2" not in page.content()


def test_stop_words_come_from_an_ordinary_file_as_it_is_now_and_a_profile_from_files_that_came_back(shell, visit):
    (text := shell.folder / "a.jsonl").write_text('{"text": "sea sea sky", "stars": 1}')
    cluster.count(text, by="stars", name="r", local=True)
    cluster.corpus("r").count_pairs(local=True)
    (stop := shell.folder / "stop").write_text("sea")
    os.mkfifo(shell.folder / "pipe")
    page, dashboard = visit("-w", 1)
    page.goto(f"{dashboard.address}/results/r")
    typed(page, "Stop words", "~/" + os.path.relpath(stop, os.path.expanduser("~")))
    expect_rows(page, [("sky", 1)])
    stop.write_text("sky\n")
    expect_rows(page, [("sea", 2)])

    typed(page, "Stop words", url := f"http://me:hunter2@{dashboard.host}/stop")
    assert "hunter2" not in page.evaluate("location.href")
    for given, said in (url, "takes no URL"), ("pipe", "must be an ordinary file"):
        for path in "/results/r?", "/results/r/word?key=sea&", "/compare/download?a=r&b=r&":
            address = path + urlencode({"stopwords": given})
            until(lambda address=address, said=said: f"“Stop words” {said}" in dashboard.get(address).text)
    page.goto(f"{dashboard.address}/results/r/word?key=sky")
    expect(page.locator(".concordance .document")).to_have_text("1")

    moved = text.rename(shell.folder / "moved")
    follow(page, "Profile")
    expect(page.get_by_role("alert")).to_contain_text("it is gone")
    page.goto("about:blank")
    moved.rename(text)
    page.wait_for_timeout(1100 * ABANDONED_AFTER)  # the page counts as opened anew only after this long
    page.go_back()
    expect(page.locator("#profile tbody td").nth(2)).to_have_text("3")


def test_a_results_page_says_what_is_there_even_in_a_narrow_window(server, visit):
    name, phrase = "a-long-name-" * 8, "كتاب جديد في المكتبة العامة"
    keys = {phrase: 9, "\ufe0f": 8, "\u3164": 7, "\u2800": 6, **{f"w{n:02}": 1 for n in range(30)}}
    stored.store(name, {"some-folder/" * 9 + "report.txt": keys, "b" * 200: {"w00": 1}})
    page, dashboard = visit("--url", server.url)
    page.set_viewport_size({"width": 360, "height": 700})
    page.goto(f"{dashboard.address}/results/{name}?file=report")
    expect(page.locator(".ranking .key").nth(3)).to_have_text("U+2800")
    assert page.locator(".ranking .key").all_inner_texts()[1:3] == ["U+FE0F", "U+3164"]
    along = "label => [0, 5, label.getNumberOfChars() - 1].map((place) => label.getStartPositionOfChar(place).x)"
    first_word, second_word, ellipsis = page.locator(".top-chart .label").first.evaluate(along)
    assert first_word > second_word > ellipsis
    is_cut = "part => part.scrollWidth > part.clientWidth"
    assert [page.locator(f".tree {part}").evaluate(is_cut) for part in (".start", ".end")] == [True, False]

    number = page.get_by_label("Page", exact=True)
    for text, shown, first in ("9999", "3", "25"), ("2.0", "2", "13"), ("-1", "1", "1"):
        typed(page, "Page", text)
        expect(number).to_have_value(shown)
        expect(page.locator(".ranking td").first).to_have_text(first)

    page.locator(".tree input").click()
    page.get_by_role("button", name="Untick all").press("Enter")
    expect(page.get_by_role("button", name="Untick all")).to_have_count(0)
    expect(page.get_by_label("Find in the tree")).to_be_focused()

    page.locator(".top-chart .chart").press("Home")
    expect(page.locator("#tooltip")).to_contain_text("9 times")
    stored.store(name, {"b" * 200: {phrase: 11}, "c": {"x" * 300: 1}}, replace=True)
    expect(page.locator("#tooltip")).to_contain_text("11 times")

    for path in f"/results/{name}/word?key={'x' * 300}&tick=%2B{'b' * 200}", f"/compare?a={name}&b={name}&tick-a=%2Bc":
        page.goto(dashboard.address + path)
        expect(page.locator("#contexts .error, #frequencies")).to_be_visible()
        assert page.evaluate("document.documentElement.scrollWidth") <= 360, path
