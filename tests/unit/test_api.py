"""What Python's functions add to a count: words, totals and progress; and the examples of docs/python.md."""

import doctest
import io
import re
from collections import Counter

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import cluster
from cluster.output import progress
from tests.support.harness import ROOT


def test_the_examples_of_the_guide_give_what_it_shows(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    blocks = re.findall(r"^```pycon\n(.*?)^```", (ROOT / "docs/python.md").read_text(), re.MULTILINE | re.DOTALL)
    examples = doctest.DocTestParser().get_doctest("\n".join(blocks), {}, "python.md", None, 0)
    failed, tried = doctest.DocTestRunner(optionflags=doctest.NORMALIZE_WHITESPACE).run(examples)
    assert tried > 10 and not failed


RULES = [{}, {"tokens": "whitespace", "keep_case": True}, {"pattern": r"\w+"}, {"count": "chars"}, {"count": "lines"}]
RULES += [{"bag": 3}, {"ngram": 2, "within_sentences": True}, {"ngram": 2, "count": "chars", "within_lines": True}]


@settings(max_examples=40)
@given(st.lists(st.sampled_from("aB’ .\n世界\u0301\ud83d"), max_size=20).map("".join), st.sampled_from(RULES))
def test_the_words_of_a_text_are_those_that_a_count_finds(text, rule):
    counted = cluster.count(texts=[text], **rule).to_pydict()
    assert Counter(cluster.words(text, **rule)) == dict(zip(counted["key"], counted["count"], strict=True))


def test_phrases_come_in_order():
    assert cluster.words("c b a\nd", ngram="1-2", within_lines=True) == ["c", "b", "a", "d", "c b", "b a"]
    assert cluster.words("c b a. " * 9000, bag=2, within_sentences=True) == ["b c", "a b"] * 9000


def test_totals_are_of_the_whole_job_and_of_its_table_alone(tmp_path):
    (tmp_path / "a.txt").write_text("a b a")
    table = cluster.count(tmp_path, top=1, local=True)
    assert cluster.totals(table) == {"tokens": 3, "distinct": 2, "files": 1, "bytes": 5}
    with pytest.raises(cluster.UsageError, match="has no totals"):
        cluster.totals(table.replace_schema_metadata())


def test_texts_that_are_given_as_paths_are_told_their_argument():
    with pytest.raises(cluster.InputRefused, match=r"no such file.*as `texts`"):
        cluster.count(["the cat sat", "the end"], local=True)


@pytest.mark.parametrize(
    ("is_terminal", "after", "wanted", "is_drawn"),
    [(True, 0, True, True), (False, 0, True, False), (True, 60, True, False), (True, 0, False, False)],
)
def test_a_bar_is_drawn_only_for_someone_who_waits(monkeypatch, is_terminal, after, wanted, is_drawn):
    monkeypatch.setattr("sys.stderr", screen := io.StringIO())
    monkeypatch.setattr(screen, "isatty", lambda: is_terminal)
    monkeypatch.setattr(progress, "BAR_AFTER", after)
    cluster.count(texts=["a b"], progress=wanted)
    assert ("map:" in screen.getvalue()) == is_drawn == bool(screen.getvalue())
    assert not screen.getvalue().rstrip("\r").rpartition("\r")[2].strip()  # it is wiped at the end
