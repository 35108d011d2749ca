import errno
import json
import os
import re
import resource
import shutil
import threading
from pathlib import Path

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

import cluster
from cluster import text
from cluster.errors import ClusterError, UsageError
from cluster.options import Rows, Rule
from cluster.results import parquet, summing
from cluster.results.catalogue import Damaged
from cluster.results.committing import remove_result
from cluster.results.folders import NameTaken, NoSuchResult, folder_of
from cluster.results.listing import file_tables, list_results
from cluster.results.reading import result
from cluster.results.reserving import reserve
from cluster.results.selecting import selection
from cluster.results.summing import sum_results
from tests.support.stored import batches_of, by_file, ranked, rows_of, sources_of, store, total

# The names around "data/a" sort between that folder and its files, or just after them.
BOOKS = {
    "data/a/one.txt": {"the": 5, "owl": 2, "é": 2},
    "data/a/deep/two.txt": {"the": 1, "fox": 4},
    "data/a.txt": {"dot": 1},
    "data/a b/x.txt": {"space": 1, "the": 1},
    "data/a0.txt": {"zero": 3},
    "data/empty.txt": {},
    "/abs/z.txt": {"owl": 1},
}
LETTERS = {"data/1900/l.txt": {"dear": 2, "the": 1}, "data/a.txt": {"dot": 2, "dear": 1}}


@pytest.fixture(autouse=True)
def home(tmp_path, monkeypatch):
    monkeypatch.setenv("CLUSTER_HOME", str(tmp_path / "home"))
    monkeypatch.setattr(parquet, "ROW_GROUP_ROWS", 3)


def only(files, *names):
    return {name: files[name] for name in names}


@pytest.mark.parametrize("by", [None, "file"])
def test_a_result_reads_back(by):
    store("books", BOOKS, by)
    books = result("books")
    assert rows_of(books.table()) == total(BOOKS)
    assert rows_of(books.table(top=2)) == [("the", 7), ("fox", 4)]
    assert rows_of(books.table(min_count=4)) == [("the", 7), ("fox", 4)]
    assert rows_of(books.table(totals=True)) == [(21,)]
    assert rows_of(books.table(top=1, stopwords=["The"])) == [("fox", 4)]
    assert (books.catalogue.files, books.catalogue.tokens, books.catalogue.distinct) == (7, 21, 7)


@pytest.mark.parametrize(
    ("under", "names"),
    [
        (["data/a"], ["data/a/one.txt", "data/a/deep/two.txt"]),
        (["./data/a/", "data/a/deep", "data/a/one.txt"], ["data/a/one.txt", "data/a/deep/two.txt"]),
        (["data/a.txt", "data/a0.txt"], ["data/a.txt", "data/a0.txt"]),
        (Path("data/a/one.txt"), ["data/a/one.txt"]),
        ("data/empty.txt", []),
        (["/"], ["/abs/z.txt"]),
        (["."], list(BOOKS)),
        ([], []),
    ],
)
def test_a_selection_holds_each_file_once(under, names):
    store("books", BOOKS)
    assert rows_of(result("books").table(under)) == total(only(BOOKS, *names))
    assert rows_of(result("books").table(under, by="file")) == by_file(only(BOOKS, *names))


def test_mistakes_name_the_way_out():
    store("books", BOOKS)
    store("flat", BOOKS, by=None)
    with pytest.raises(NoSuchResult, match="holds no data/a/on; `cluster tree books`"):
        result("books").table("data/a/on")
    with pytest.raises(NoSuchResult, match="`cluster results`"):
        result("boks")
    with pytest.raises(UsageError, match="by='file'"):
        result("flat").table("data")
    with pytest.raises(UsageError, match="was counted by file"):
        result("books").table(by="author")
    with pytest.raises(UsageError, match="count='chars'"):
        result("books").table(classes=True)


def test_a_part_is_named_by_the_end_of_its_path_if_only_one_has_it():
    store("r", {"x/neg/1.txt": {"bad": 1}, "x/pos/1.txt": {"good": 1}, "x/unneg/2": {"so": 1}, "y/pos": {"fine": 1}})
    keys = {"neg": "bad", "neg/": "bad", "pos/1.txt": "good", "2": "so"}
    assert {end: result("r").table(end)["key"].to_pylist() for end in keys} == {end: [keys[end]] for end in keys}
    with pytest.raises(NoSuchResult, match="2 paths in r end with 'pos', such as 'x/pos' and 'y/pos'"):
        selection("r:pos")
    with pytest.raises(NoSuchResult, match="holds no eg"):
        selection("r:eg")


def test_the_tree_has_totals():
    store("books", BOOKS)
    books = result("books")
    assert [(entry.path, entry.is_folder, entry.files, entry.tokens) for entry in books.children("data")] == [
        ("data/a b", True, 1, 2),
        ("data/a.txt", False, 1, 1),
        ("data/a", True, 2, 14),
        ("data/a0.txt", False, 1, 3),
        ("data/empty.txt", False, 1, 0),
    ]
    assert [entry.path for _, entry in books.walk(depth=1)] == ["/", "data"]
    assert [(level, entry.name) for level, entry in books.walk("/")] == [(1, "abs"), (2, "z.txt")]
    assert sorted(entry.path for _, entry in books.walk() if not entry.is_folder) == sorted(BOOKS)


def test_groups_of_a_field_are_no_folders():
    groups = {"": {"a": 1}, "AC/DC": {"b": 2}, "AC": {"c": 3}}
    store("songs", groups, by="band")
    assert [(entry.name, entry.is_folder) for entry in result("songs").children()] == [
        (n, False) for n in sorted(groups)
    ]
    assert rows_of(result("songs").table("AC")) == [("c", 3)]
    assert rows_of(result("songs").table(by="band")) == by_file(groups)


def test_the_empty_group_can_be_selected():
    store("songs", {"": {"a": 1}, "AC": {"c": 3}}, by="band")
    store("named", {"AC": {"c": 3}}, by="band")
    assert rows_of(result("songs").table("")) == rows_of(sum_results("none", "songs:").table()) == [("a", 1)]
    assert selection(["songs:", "songs"]).tokens == 4
    assert [entry.path for _, entry in result("songs").walk("")] == [""]
    assert [entry.path for _, entry in result("songs").walk()] == ["", "AC"]
    with pytest.raises(NoSuchResult, match="holds no empty group"):
        selection("named:")


def test_files_are_found_by_a_part_of_their_path():
    store("books", BOOKS)
    entries, matches = result("books").search("A/A", limit=2)
    assert ([(entry.path, entry.tokens) for entry in entries], matches) == (
        [("data/a b/x.txt", 2), ("data/a.txt", 1)],
        5,
    )


def test_selections_and_sums_know_which_refused_files_they_lack():
    def lacking(*parts):
        return [refusal.name for refusal in selection(parts).refusals]

    refused = ["data/a/deep/bad", "data/a0", "lost"]
    store("books", BOOKS, refused=refused)
    store("songs", {"AC": {"c": 3}, "DC": {"d": 1}}, by="band", refused=["x.csv"])
    assert lacking("books") == lacking("books:.") == refused
    assert lacking("books:data/a/") == ["data/a/deep/bad"]
    assert lacking("books:data/a.txt") == []
    assert lacking("songs:AC") == ["x.csv"]
    assert sum_results("all", ["books:data/a", "songs"]).refusals == [("data/a/deep/bad", "bad"), ("x.csv", "bad")]
    with pytest.raises(NoSuchResult, match="which was refused: bad"):
        selection("books:./lost")
    store("books", BOOKS, replace=True)
    assert [(one.name, one.refused_files) for one in list_results()] == [("all", 2), ("books", 0), ("songs", 1)]


@pytest.mark.parametrize("under", [None, "big"])
def test_pages_search_and_sample(under):
    words = {f"Wörd{number}": 1000 // number for number in range(1, 41)}
    store("many", {"big/1": words, "big/2": {"wöRd7x": 1}, "small": {"other": 9}})
    rows = ranked(words | {"wöRd7x": 1} | ({} if under else {"other": 9}))
    numbered = [(rank, *row) for rank, row in enumerate(rows, 1)]
    ranking = result("many").select(under).ranking()
    assert ranking.page(4, 10) == (numbered[4:14], len(rows))
    assert ranking.page(40, 10).rows == numbered[40:]
    assert ranking.page(99, 10).rows == []
    sevens = [row for row in numbered if "d7" in row[1]]
    assert ranking.page(0, 10, "WÖRD7") == (sevens, 2)
    assert ranking.page(1, 10, "WÖRD7") == (sevens[1:], 2)
    assert ranking.page(0, 10, ".*") == ([], 0)
    sample = ranking.sample(8)
    assert (sample[0], sample[-1]) == (numbered[0], numbered[-1])
    assert set(sample) < set(numbered)


def test_character_classes_of_a_selection():
    store("chars", {"a": {"A": 1, "b": 3, " ": 2}, "b": {"7": 5, "c": 1}, "c": {"!": 9}}, rule=Rule(count="chars"))
    assert selection(["chars:a", "chars:b"]).classes() == {"digit": 5, "lower": 4, "space": 2, "upper": 1}


def test_a_sum_adds_counts_and_keeps_the_tree():
    store("books", BOOKS)
    store("letters", LETTERS)
    heard = []
    summed = sum_results("all", ["books", "books:data/a", "letters"], progress=lambda *step: heard.append(step))
    expected = BOOKS | LETTERS | {"data/a.txt": {"dot": 3, "dear": 1}}
    assert rows_of(summed.table()) == total(expected)
    assert rows_of(summed.table(by="file")) == by_file(expected)
    assert summed.catalogue.files == len(expected)
    assert ("adding", 14, 14) in heard
    assert ("sorting", 13, 13) in heard
    assert heard[-1] == ("sorting", 8, 8)


def test_a_sum_with_a_part_that_has_no_tree_has_none():
    store("books", BOOKS, by=None)
    store("letters", LETTERS)
    summed = sum_results("all", ["books", "letters:data/1900"])
    assert rows_of(summed.table()) == total(BOOKS | only(LETTERS, "data/1900/l.txt"))
    assert summed.catalogue.by is None


def test_a_sum_needs_an_unused_name_and_one_rule(monkeypatch):
    store("books", BOOKS)
    store("same", LETTERS, rule=Rule(within_lines=True))
    store("pairs", LETTERS, rule=Rule(window=2))
    monkeypatch.setattr(text, "RULE_VERSION", "other")
    store("later", LETTERS)
    with pytest.raises(NameTaken):
        sum_results("pairs", ["books"])
    with pytest.raises(UsageError, match=r"books \(words, v.*\) and pairs \(words, ngram 2, v"):
        sum_results("all", ["books", "pairs"])
    with pytest.raises(UsageError, match=r"version other.* count books again"):
        sum_results("all", ["books", "later"])
    assert [summary.name for summary in list_results()] == ["books", "later", "pairs", "same"]
    assert sum_results("books", ["books", "same"], replace=True).catalogue.tokens == 27


def test_the_list_shows_which_results_have_an_earlier_version_of_their_rule(monkeypatch):
    with monkeypatch.context() as earlier:
        earlier.setattr(text, "RULE_VERSION", "1")
        store("before", LETTERS)
        store("letters", LETTERS, rule=Rule(tokens="letters"))
    store("now", LETTERS)
    listed = [summary.settings for summary in list_results()]
    assert listed == ["words, by file, version 1", "letters, by file", "words, by file"]


def test_a_sum_waits_for_a_part_that_is_being_counted():
    store("books", BOOKS, by=None)
    waiting = threading.Event()
    with reserve("letters", Rule(), None, replace=False) as held:
        options = {"progress": lambda stage, *_: stage == "waiting" and waiting.set()}
        summing = threading.Thread(target=sum_results, args=("all", ["books", "letters"]), kwargs=options)
        summing.start()
        assert waiting.wait(30)
        held.store(batches_of([("new", 99)], False), sources_of(LETTERS))
    summing.join()
    assert rows_of(result("all").table()) == [("new", 99), *total(BOOKS)]


def test_overlapping_sums_into_one_result_lose_nothing(monkeypatch):
    for name in ("all", "one", "two"):
        store(name, {"a": {name: 1}})
    open_writer = summing.open_writer

    def overtaken(*given):
        monkeypatch.setattr(summing, "open_writer", open_writer)
        sum_results("all", ["all", "two"], replace=True)
        return open_writer(*given)

    monkeypatch.setattr(summing, "open_writer", overtaken)
    assert rows_of(sum_results("all", ["all", "one"], replace=True).table()) == [("all", 1), ("one", 1), ("two", 1)]


def test_a_sum_keeps_the_groups_of_a_field_in_any_letter_case():
    for name, by in {"one": "author", "two": "Author", "field": "File", "tree": "file"}.items():
        store(name, {"ann": {"x": 1}}, by=by)
    assert rows_of(sum_results("all", ["one", "two"]).table(by="AUTHOR")) == [("ann", "x", 2)]
    assert sum_results("mixed", ["field", "tree"]).catalogue.by is None


def test_a_result_with_two_names_is_selected_once():
    store("books", BOOKS)
    folder_of("alias").symlink_to("books")  # as Books is on a disk that ignores case
    assert rows_of(selection(["books", "alias:data/a"]).ranked(Rows()).chunks) == total(BOOKS)


def test_what_is_being_counted_is_marked():
    with reserve("pairs", Rule(window=2), "file", replace=False) as held:
        held.counting(sources_of(LETTERS))
        assert [(summary.label, summary.settings) for summary in list_results()] == [
            ("*pairs", "words, ngram 2, by file")
        ]
        assert [table.label for table in file_tables("pairs")] == ["*data/1900/l.txt-arity2", "*data/a.txt-arity2"]
        for action in (result, remove_result, lambda name: store(name, BOOKS, replace=True)):
            with pytest.raises(ClusterError, match="being counted"):
                action("pairs")
        held.store(batches_of(by_file(LETTERS), True), sources_of(LETTERS))
    assert [summary.label for summary in list_results()] == ["pairs"]
    assert [table.label for table in file_tables("pairs")] == ["data/1900/l.txt-arity2", "data/a.txt-arity2"]


def test_an_open_result_outlives_its_replacement_and_removal():
    store("books", BOOKS)
    old = result("books")
    store("books", LETTERS, replace=True)
    assert rows_of(result("books").table()) == total(LETTERS)
    remove_result("books")
    assert not folder_of("books").exists()
    assert rows_of(old.table(by="file")) == by_file(BOOKS)


@pytest.mark.parametrize("failing", [(pa, "OSFile"), (pq.ParquetFile, "read_row_group")])
@pytest.mark.parametrize("number", [errno.EMFILE, errno.ENOMEM, errno.EACCES, errno.EIO, None])
def test_a_failure_of_the_system_is_no_damage(monkeypatch, failing, number):
    def fail(*arguments):
        raise OSError(number, "failed") if number else pa.ArrowMemoryError("malloc failed")

    store("books", BOOKS)
    monkeypatch.setattr(*failing, fail)
    with pytest.raises(ClusterError, match=os.strerror(number or errno.ENOMEM)) as failure:
        result("books").table()
    assert "cluster rm" not in str(failure.value)


def test_more_results_can_be_summed_than_files_can_be_open():
    soft, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
    limit = 2 * len(os.listdir("/dev/fd")) + 60
    names = [f"day{number}" for number in range(limit // 2)]  # of three files each
    store("day", {"a": {"owl": 2}})
    for name in names:
        shutil.copytree(folder_of("day"), folder_of(name))
    resource.setrlimit(resource.RLIMIT_NOFILE, (limit, hard))
    try:
        assert rows_of(sum_results("all", names).table(by="file")) == [("a", "owl", 2 * len(names))]
        chosen = selection(names)
        with pytest.raises(ClusterError, match="ulimit -n") as failure:
            _ = [result(name) for name in names]
    finally:
        resource.setrlimit(resource.RLIMIT_NOFILE, (soft, hard))
    assert not isinstance(failure.value, Damaged)
    store(names[-1], {"a": {"fox": 1}}, replace=True)
    with pytest.raises(ClusterError, match=f"{names[-1]} changed while it was read"):
        chosen.ranked(Rows())


@pytest.mark.parametrize("damage", ["cut", "flip", "delete", "catalogue"])
def test_damage_is_named_and_harms_no_other_result(damage):
    store("books", BOOKS)
    store("letters", LETTERS)
    (ranking,) = folder_of("books").glob("ranking-*")
    content = ranking.read_bytes()
    if damage == "cut":
        ranking.write_bytes(content[:-20])
    elif damage == "flip":
        ranking.write_bytes(content.replace(b"fox", b"fix"))
    elif damage == "delete":
        ranking.unlink()
    else:
        (folder_of("books") / "catalogue.json").write_text("{")
    with pytest.raises(Damaged, match="cluster rm"):
        result("books").table()
    assert [summary.name for summary in list_results()] == ["books", "letters"]
    remove_result("books")
    assert [path.name for path in folder_of("books").parent.iterdir()] == ["letters"]


def test_a_later_format_is_refused_and_left_alone():
    store("books", BOOKS)
    path = folder_of("books") / "catalogue.json"
    record = json.loads(path.read_text())
    path.write_text(json.dumps(record | {"a_later_key": "later-0123456789ab.parquet"}))
    (later := path.with_name("later-0123456789ab.parquet")).touch()
    with pytest.raises(NameTaken):
        store("books", BOOKS)
    assert later.exists()
    assert rows_of(result("books").table()) == total(BOOKS)
    path.write_text(json.dumps({"format": 99}))
    before = sorted(path.parent.iterdir())
    with pytest.raises(ClusterError, match="upgrade"):
        result("books")
    with pytest.raises(NameTaken):
        store("books", BOOKS)
    assert sorted(path.parent.iterdir()) == before


def test_results_of_rule_version_1_keep_their_words_and_add_up_only_among_themselves():
    shutil.copytree(Path(__file__).parents[2] / "fixtures" / "results-format-1", folder_of("x").parent)
    shutil.copytree(folder_of("watched"), folder_of("copy"))
    summed = sum_results("old", ["watched", "copy"])
    assert rows_of(summed.table(stopwords=["東 京", "THE owl", "ran"])) == [("café", 2), ("fox", 2)]
    store("new", BOOKS)
    with pytest.raises(UsageError, match=r"version 1.*version 2.* count old again"):
        sum_results("all", ["old", "new"])
    store("letters", BOOKS, rule=Rule(count="chars"))
    with pytest.raises(UsageError, match="count one again like the other"):  # its watch alone would not do
        sum_results("all", ["old", "letters"])


@pytest.mark.parametrize("rule", [Rule(tokens="alnum"), Rule(count="chars"), Rule(count="lines"), Rule(pattern="a")])
def test_other_rules_are_still_stored_as_version_1(rule):
    store("books", BOOKS, rule=rule)
    assert result("books").catalogue.rule_version == "1"


@pytest.mark.parametrize("pattern", [r"[a-zäö']+", r"[^ \t]+", r"(?<=@)(?:x|\.)", r"[\u0400-\u04ff]+"])
def test_a_pattern_that_spells_its_characters_out_has_no_unicode_version(pattern):
    assert text.rule_version(Rule(pattern=pattern)) == "1"


@pytest.mark.parametrize("pattern", [r"\p{L}", r"\ba", r"[\d]", r"\X", "(?i)k", "(?si:k)", "[[:alpha:]]"])
def test_a_pattern_with_a_class_or_a_flag_has_a_unicode_version(pattern):
    assert text.rule_version(Rule(pattern=pattern)).startswith("1+unicode")


@pytest.mark.parametrize("rule", [{"pattern": r"\w+"}, {"tokenizer": Path(__file__).parents[3] / "examples"}])
def test_counts_under_two_versions_of_a_library_are_not_added(monkeypatch, rule):
    store("new", BOOKS, rule=Rule(**rule))
    assert re.fullmatch(r"1\+(unicode|tokenizers)\d+\.\d+", result("new").catalogue.rule_version)
    with monkeypatch.context() as earlier:
        earlier.setattr(text, "_library_version", lambda _: "another")
        store("old", BOOKS, rule=Rule(**rule))
    with pytest.raises(UsageError, match="count old again"):
        sum_results("all", ["old", "new"])


def test_a_path_in_place_of_a_name_is_told_how_to_get_a_result():
    with pytest.raises(UsageError, match=r"no result is named 'clean/'.*cluster count PATH --name NAME"):
        selection("clean/")


def test_a_result_whose_rule_does_not_mention_sentences_adds_up_with_those_that_cross_them():
    for name, within_sentences in ("old", False), ("new", False), ("sentences", True):
        store(name, {"a": {"x y": 1}}, rule=Rule(tokens="alnum", window=2, within_sentences=within_sentences))
    record = json.loads((path := folder_of("old") / "catalogue.json").read_text())
    del record["rule"]["within_sentences"]
    path.write_text(json.dumps(record | {"format": 1}))
    assert rows_of(sum_results("both", ["old", "new"]).table()) == [("x y", 2)]
    with pytest.raises(UsageError, match="within sentences"):
        sum_results("all", ["old", "sentences"])


def test_results_of_format_1_still_open():
    shutil.copytree(Path(__file__).parents[2] / "fixtures" / "results-format-1", folder_of("x").parent)
    assert rows_of(result("plain").table()) == [("the owl", 2), ("café the", 1), ("owl café", 1)]
    assert result("plain").catalogue.rule == Rule(window=2)

    watched = result("watched")
    expected = [("the", 4), ("owl", 2), ("café", 1), ("fox", 1), ("ran", 1), ("東", 1)]
    assert watched.catalogue.changes
    assert len(watched.catalogue.tables) == 2
    assert rows_of(watched.table()) == expected
    assert rows_of(watched.table("texts/new")) == [("the", 2), ("fox", 1), ("ran", 1), ("東", 1)]
    assert [(entry.name, entry.tokens) for entry in watched.children("texts")] == [("a.txt", 5), ("new", 5)]

    # The recipe that docs/results.md gives for other tools.
    record = json.loads((folder_of("watched") / "catalogue.json").read_text())
    table = pq.read_table([folder_of("watched") / record[key] for key in ("ranking", "changes")])
    assert ranked(dict(rows_of(table.group_by("key").aggregate([("count", "sum")])))) == expected


@pytest.mark.parametrize(
    ("options", "sought", "found"),
    [
        ({}, "L’hiver", ["l'hiver"]),
        ({}, "İnsan", ["insan"]),
        ({}, "Vie\u0323\u0302t", ["việt"]),
        ({}, " sea\u00a0", ["sea"]),
        ({}, "ﬁ\u00adne", ["fine"]),
        ({}, "L’", ["l'hiver", "owl's"]),
        ({}, "’s", ["owl's"]),
        ({}, "s++", []),
        ({}, "'s", ["owl's"]),
        ({}, " ", []),
        ({}, "?!", []),
        ({"ngram": 2}, "Sea,  ﬁne", ["sea fine"]),
        ({"bag": 2}, "sea fine", ["fine sea"]),
        ({"tokens": "whitespace"}, "İnsan ", ["i\u0307nsan"]),
        ({"count": "chars"}, " ", [" "]),
        ({"count": "lines"}, "Vie\u0323\u0302t sea", ["L’hiver İnsan Việt sea fine owl's"]),
    ],
)
def test_a_search_finds_what_the_rule_made_of_the_text(tmp_path, options, sought, found):
    for name, content in {"a": "L’hiver İnsan Việt sea fine owl's", "b": "x"}.items():
        (tmp_path / f"{name}.txt").write_text(content)
    cluster.count([tmp_path / "a.txt", tmp_path / "b.txt"], by="file", name="r", local=True, **options)
    for under in (None, tmp_path / "a.txt"):
        assert [row.key for row in result("r").select(under).ranking().page(search=sought).rows] == found


def test_a_file_is_found_however_its_name_is_composed():
    store("r", {"Vie\u0323\u0302t.txt": {"x": 1}, "İnsan.txt": {"x": 1}})
    assert [result("r").search(text).matches for text in ("việt", "insan", "viet")] == [1, 1, 0]
