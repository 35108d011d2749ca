"""The dashboard's pages for exploring a text, in Chromium."""

import json
import os
import re
from pathlib import Path
from xml.etree import ElementTree

import pytest
from playwright.sync_api import expect

import cluster
from cluster.options import Rule
from cluster.results.folders import folder_of
from tests.support import stored
from tests.support.pages import NO_REDIS, count, download, expect_rows, follow, press, typed
from tests.support.stores import WebStore
from tests.support.watching import write

POSTS = [
    ("en", 2020, 5, "the green tea and the <b>green</b> hills"),
    ("en", 2021, 4, "green tea again"),
    ("en", 2021, 1, "green mould"),
    ("fr", 2021, 5, "green rouge rouge"),
]
SVG = "{http://www.w3.org/2000/svg}"


def saved_texts(page, title):
    """Saves a chart, checks that it needs no other file, and returns its texts."""
    root = ElementTree.fromstring(download(page, f"Save {title} as SVG"))
    assert (root.tag, root[0].get("fill")) == (f"{SVG}svg", "#fff")
    assert not re.search(r'%"|var\(|href', ElementTree.tostring(root, "unicode"))
    return [text.text for text in root.iter(f"{SVG}text")]


def write_records(path, names, rows):
    write(path, "\n".join(json.dumps(dict(zip(names, row, strict=True))) for row in rows))


@pytest.fixture
def opened(shell, visit, monkeypatch):
    """Opens a page of a dashboard that needs no server, and runs in the test's folder."""
    monkeypatch.chdir(shell.folder)
    page, dashboard = visit(env=NO_REDIS)

    def opened(path):
        page.goto(dashboard.address + path)
        return page

    return opened


def test_from_the_form_to_contexts_collocates_a_profile_and_a_comparison(opened):
    write_records(Path("posts.jsonl"), ("lang", "year", "stars", "text"), POSTS)
    options = {"by": "lang\nyear", "where": "stars > 3", "stopwords": "en", "match": "[a-z]{3,}", "min_documents": 2}
    count(page := opened("/"), "posts.jsonl", "posts", **options)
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
    page.get_by_role("checkbox", name="en/").click()
    expect_rows(page, [("green", 3), ("tea", 2)])

    follow(page, "green")
    contexts = page.locator(".concordance li")
    expect(page.locator("#key")).to_contain_text("3 times in 2 documents")
    expect(contexts.locator(".after")).to_have_text(["tea and the <b>green</b> hills", "</b> hills", "tea again"])
    expect(contexts.locator(".document")).to_have_text(["en/2020", "en/2020", "en/2021"])
    expect(page.locator(".scores .key")).to_have_text(["b", "tea", "hills"])
    typed(page, "Span", "1")
    expect(page.locator(".scores .key")).to_have_text(["b", "tea"])

    follow(page, "Profile")
    expect(page.locator("#profile tbody td:nth-of-type(3)")).to_have_text(["9", "3"])
    page.locator("#lengths .chart").press("End")
    expect(page.locator("#tooltip")).to_have_text("5–9 words1 document · 50.00%")
    assert {"2", "5", "10", "words in a document"} <= set(saved_texts(page, "the histogram"))

    follow(page, "Compare with…")
    page.locator("#side-b").get_by_role("checkbox", name="fr/").click()
    expect(page.locator("#frequencies")).to_contain_text("per million in B (posts: fr)")
    expect(page.locator("#keywords-b .key")).to_have_text(["rouge", "green"])
    assert {"rouge", "per million in B (posts: fr)"} <= set(saved_texts(page, "the plot"))
    expected = cluster.compare("posts:en", "posts:fr")
    assert [json.loads(line) for line in download(page, "JSONL").splitlines()] == expected.to_pylist()
    page.locator("#frequencies [data-key=rouge] .label").click()
    expect(contexts.locator("mark")).to_have_text(["rouge"] * 2)


def test_a_result_that_was_counted_from_a_url_can_be_explored_and_keeps_no_login(opened):
    with WebStore({"notes": b"green tea\ntea\n"}) as web:
        url = f"http://me:hunter2@127.0.0.1:{web.server_port}/bucket/notes?sig=hunter2"
        count(page := opened("/"), url, "", format="lines")
        expect(page.get_by_role("link", name="Open notes", exact=True)).to_be_visible()
        expect(page.get_by_label("File, folder or glob")).to_have_value("")
        assert "hunter2" not in page.content()
        follow(page, "Open notes")
        expect_rows(page, [("tea", 2), ("green", 1)])
        assert "hunter2" not in page.content() + (folder_of("notes") / "catalogue.json").read_text()
        typed(page, "Stop words", url)
        assert "hunter2" not in page.evaluate("location.href + JSON.stringify(sessionStorage)")
        assert "hunter2" not in str(cluster.result("notes").input_paths())
        follow(page, "tea")
        expect(page.locator(".concordance .before")).to_have_text(["green", ""])
        expect(page.locator(".scores .key")).to_have_text(["green"])
        web.files["notes"] = b"black tea\ntea\n"
        page.reload()
        expect(page.locator(".unread")).to_contain_text("changed")
        assert "hunter2" not in page.content()


def test_a_reload_shows_the_files_as_they_are_now(opened):
    for name in "abc":
        write(Path(f"d/{name}.txt"), f"sea {name}")
    cluster.count("d", name="r", local=True)
    write(Path("stop"), "b")
    page = opened("/results/r/word?key=sea&stopwords=stop")
    expect(page.locator(".concordance .after")).to_have_text(["a", "b", "c"])
    expect(page.locator(".scores .key")).to_have_text(["a", "c"])
    write(Path("stop"), "c\n")
    expect(page.locator(".scores .key")).to_have_text(["a", "b"])
    os.rename("d/a.txt", "moved")
    write(Path("d/c.txt"), "edited")
    page.reload()
    expect(page.locator(".unread li")).to_have_text(["d/a.txt it is gone", re.compile("d/c.txt it has changed")])
    expect(page.locator(".concordance .after")).to_have_text(["b"])
    follow(page, "Profile")
    expect(page.locator("#profile tbody td").first).to_have_text("1")
    os.rename("moved", "d/a.txt")
    page.reload()
    expect(page.locator("#profile tbody td").first).to_have_text("2")


def test_a_selection_is_judged_by_its_own_files(opened):
    write_records(Path("d/one/a.jsonl"), ("text", "stars"), [("green tea", 5)])
    write_records(Path("d/two/b.jsonl"), ("text",), [("black tea",)])
    cluster.count("d", name="files", by="file", where="stars > 3", local=True)
    cluster.count("d", name="folders", by="folder", local=True)
    page = opened("/results/files/word?key=tea&tick=%2Bd/two")
    expect(page.locator(".word-panels .empty")).to_have_text(["No occurrence was found", "No collocate was found"])
    follow(page, "Profile")
    expect(page.get_by_text("No documents")).to_be_visible()
    os.remove("d/one/a.jsonl")
    page = opened("/results/folders/word?key=tea&tick=%2Bd/two")
    expect(page.locator(".concordance .before")).to_have_text(["black"])
    expect(page.locator(".scores .key")).to_have_text(["black"])
    expect(page.get_by_role("alert")).to_have_count(0)


def test_a_search_says_what_it_looked_for_and_finds_keys_as_they_are_shown(opened):
    stored.store("words", {"a": {"l'hiver": 4, "owl's": 3, "l": 2, "sea": 2, "c": 1}})
    stored.store("signs", {"a": {" ": 3, "\n": 2, "n": 1}}, rule=Rule(count="chars"))
    searches = {
        "words": [("L’", "L'", ["l'hiver", "owl's"]), ("’s", "'s", ["owl's"]), (" sea ", "sea", ["sea"])],
        "signs": [("␣", "␣", ["␣"]), ("\\n", "\\n", ["\\n"])],
    }
    for name, cases in searches.items():
        page = opened(f"/results/{name}?search=c%2B%2B")
        expect(page.locator("#ranking .empty")).to_contain_text("holds “c++”")
        for text, sought, keys in cases:
            typed(page, "Search the ranking", text)
            expect(page.locator(".pager [role=status]")).to_contain_text(f"with “{sought}”")
            expect(page.locator(".ranking .key")).to_have_text(keys)


def test_filters_and_notes_reach_every_part(opened):
    write(Path("d/a.txt"), "sea sky")
    Path("d/bad.txt").write_bytes(b"caf\xe9")
    with pytest.raises(cluster.InputRefused):
        cluster.count("d", name="with", documents=True, local=True)
    stored.store("without", {"a": {"sea": 5, "sun": 1}})
    stored.store("signs", {"a": {"A": 1, "b": 2, "7": 5}}, rule=Rule(count="chars"))

    page = opened("/results/signs?match=[a-zA-Z]")
    expect(page.locator(".classes th")).to_have_text(["lower", "upper"])
    assert {"lower", "upper"} <= set(saved_texts(page, "the classes"))
    expect(opened("/compare?a=with&b=without&match=sea").locator(".downloads")).to_contain_text("passes the filters")
    expect(opened("/results/with/profile").get_by_text("1 file refused and left out")).to_be_visible()
    opened("/results").get_by_label("Add with", exact=True).check()
    page.get_by_label("Add without").check()
    typed(page, "Sum the ticked results as", "both")
    expect(page.locator(".sum")).to_contain_text(re.compile("Stored as both.*left out the column documents", re.DOTALL))
    count(opened("/"), "d/a.txt", "", pattern="[0-9]+")
    expect(page.locator(".job .note")).to_contain_text("“Pattern”")


def test_groups_read_as_the_records_spell_them(opened):
    write_records(Path("a.jsonl"), ("band", "year", "text"), [("AC/DC", 1980, "Rock on"), ("", 2021, "Rock off")])
    cluster.count("a.jsonl", name="r", by=["band", "year"], pattern="[A-Z][a-z]+", local=True)
    page = opened("/results/r")
    expect(page.locator(".tree label")).to_have_text(["(none)/", "AC/DC/"])
    typed(page, "Find in the tree", "ac/dc")
    page.get_by_role("checkbox", name="AC/DC/1980").click()
    expect_rows(page, [("rock", 1)])
    follow(page, "rock")  # which its pattern does not match
    expect(page.locator("#only code")).to_have_text("AC/DC")
    press(page, "Use the whole result")
    expect(page.locator(".concordance .document")).to_have_text(["AC/DC/1980", "(none)/2021"])


def test_a_results_page_says_what_is_there_even_in_a_narrow_window(opened):
    name, phrase = "a-long-name-" * 8, "كتاب جديد في المكتبة العامة"
    keys = {phrase: 9, "\ufe0f": 8, "\u3164": 7, "\u2800": 6, **{f"w{n:02}": 1 for n in range(30)}}
    stored.store(name, {"some-folder/" * 9 + "report.txt": keys, "b" * 200: {"w00": 1}})
    page = opened(f"/results/{name}?file=report")
    page.set_viewport_size({"width": 360, "height": 700})
    press(page, "Switch between light and dark")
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

    word = f"/results/{name}/word?key={'x' * 300}&tick=%2B{'b' * 200}"
    for path in "/", "/pipeline", "/results", f"/results/{name}", word, f"/compare?a={name}&b={name}&tick-a=%2Bc":
        expect(opened(path).locator("h1")).to_be_visible()
        expect(page.locator("[data-busy]")).to_have_count(0)
        expect(page.locator("body")).to_have_css("background-color", "rgb(18, 20, 26)")
        assert page.evaluate("document.documentElement.scrollWidth") <= 360, path
